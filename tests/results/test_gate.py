import json

import pytest

from tests.support import git, query, tracemine, write
from tests.support.scripted_runs import run, set_up

KNOWN, HALF = {"known_failing": True}, "min_pass_rate = 0.5"


@pytest.mark.parametrize(
    ("gate", "first", "script", "code"),
    [
        ("", {}, "pp pp", 0),
        ("", {}, "pf pp", 1),
        ("", {}, "pe pp", 3),
        ("", {}, "fe pp", 1),
        ("", {"threshold": 0.5}, "pf pp", 0),
        ("", {"threshold": 0.5}, "fe pp", 3),
        ("", {"threshold": 0.5, "critical": True}, "pf pp", 1),
        ("", {"threshold": 0.5}, "px pp", 1),
        ("", {**KNOWN, "critical": True}, "x p", 1),
        ("", KNOWN, "e p", 0),
        ("", KNOWN, "e", 3),
        (HALF, {}, "f p", 0),
        (HALF, {}, "f f p", 1),
        (HALF, {}, "f e p", 3),
        (HALF, {"critical": True}, "f p", 1),
        (HALF, {}, "x p", 1),
        ("tags = {hard = 0}", {"tags": ["Hard"]}, "f p", 0),
        ("tags = {hard = 0}", {"tags": ["hard"]}, "p f", 1),
        (HALF + "\ntags = {safety = 1}", {"tags": ["safety"]}, "f p", 1),
        ("max_regressions = 0", {}, "f p", 1),
    ],
)
def test_the_gate(gate, first, script, code):
    steps = dict(zip("abc", script.split(), strict=False))
    set_up({case: first if case == "a" else {} for case in steps}, gate)
    assert run(steps).code == code


def test_a_run_ends_on_its_headline_and_failures():
    set_up({"a": {}, "b": {"must_call": ["create_refund"]}})
    git("init")
    git("commit", "--allow-empty", "-m", "Start")
    *_, headline, failure = run({"a": "p", "b": "p"}, code=1).out.splitlines()
    assert headline.split("  ")[1:] == [f"sha {git('rev-parse', '--short=7', 'HEAD')}", "model m-1", "1/2 pass (50.0%)"]
    assert failure == "FAIL b  deterministic: tool not called: create_refund"


def test_the_figures_count_errors_and_the_cost_of_failures():
    set_up({"a": {"tags": ["x"]}, "b": {}})
    right, wrong = {"output": "right", "cost": 1}, {"output": "wrong", "cost": 2}
    found = run({"a": [right, wrong], "b": [right, "e"]}, "--json").json
    assert [found[key] for key in ("cases", "trials", "passed", "failed", "errors")] == [2, 4, 2, 1, 1]
    assert (found["pass_rate"], found["cost_per_success"]) == (0.5, 2)
    assert (found["pass_at_k"], found["pass_hat_k"]) == ({"1": 0.5, "2": 1}, {"1": 0.5, "2": 0})
    assert found["by_kind"] == {"answer": {"passed": 2, "trials": 3}, "trajectory": {"passed": 3, "trials": 3}}
    assert (found["flaky"], found["by_tag"]["x"]["pass_rate"]) == ({"a": {"passed": 1, "trials": 2}}, 0.5)


def test_five_of_sixty_broken_blocks_although_it_is_not_significant(project):
    cases = [f"c{number}" for number in range(61)]
    set_up({case: {} for case in cases}, "max_regressions = 1")
    before = dict.fromkeys(cases, "p") | {"c60": "f"}
    run(before)
    tracemine("accept")
    for file in (project / ".tracemine").iterdir():
        file.unlink()

    run(before | {"c0": "f"}, code=0)
    assert "5 regressions from the baseline" in run(before | dict.fromkeys(cases[:5], "f"), code=1).out
    compared = tracemine("compare", "baseline", "latest", "--json").json
    assert (compared["p_value"], compared["verdict"]) == (0.0625, "inconclusive")


def test_accept_closes_a_fixed_bug_and_keeps_its_redacted_reply(project):
    set_up({"other": {}})
    path = write(
        "golden/bug.yaml", "# From the outage.\nid: bug\nknown_failing: true\ninput: bug\nmust_include: right\n"
    )
    run({"bug": "f", "other": "p"}, code=0)
    run({"bug": "f"}, path, code=1)
    assert "FIXED bug" in run({"bug": [{"output": "right, dana.cohen@gmail.com"}], "other": "p"}, code=0).out

    assert tracemine("accept", "--json").json["cleared"] == ["bug"]

    text = path.read_text()
    assert text.startswith("# From the outage.\nid: bug\ninput: bug\n")
    assert "example:" in text and "cohen" not in text
    tracemine("lint")
    assert tracemine("compare", "baseline", "latest", "--json").json["cases"] == 2
    run({"bug": "f", "other": "p"}, code=1)


def nested(levels):
    return [nested(levels - 1)] if levels else "x"


@pytest.mark.parametrize(
    ("case", "replies", "example"),
    [
        ({"turns": [{"input": "a"}], "equals": "right"}, [{"output": "Sure?"}, "p"], "right"),
        ({"turns": [{"input": "a"}]}, ["p", {"output": "Bye"}], "right\n\nBye"),
        ({"must_match": r"\w+@gmail"}, [{"output": "right, dana.cohen@gmail.com"}], None),
        ({}, [{"output": "right", "tool_calls": [{"name": "look", "result": nested(97)}]}], None),
    ],
)
def test_accept_keeps_only_an_example_that_lint_would_pass(project, case, replies, example):
    set_up({"a": {**KNOWN, **case}})
    write("script.json", {"a": replies})
    tracemine("run")

    accepted = tracemine("accept", "--json").json

    assert (accepted["cleared"], accepted["without_example"]) == (["a"], [] if example else ["a"])
    assert json.loads((project / "golden/cases.jsonl").read_text()).get("example", {}).get("output") == example
    tracemine("lint")


def test_accepting_one_set_keeps_the_rest_of_the_baseline(project):
    set_up({"a": {"tags": ["smoke"]}, "b": {}})
    run({"a": "f", "b": "p"})
    tracemine("accept", "--with-failures")
    run({"a": "p"}, "--set", "smoke")
    tracemine("accept")
    cases = json.loads((project / "golden/baseline.json").read_text())["cases"]
    assert {case: kept["passed"] for case, kept in cases.items()} == {"a": True, "b": True}


def test_an_errored_or_unfinished_run_is_no_baseline(project):
    set_up({"a": {}})
    run({"a": "e"})
    assert "1 errored trial" in tracemine("accept", code=3).err
    run({"a": "p"})
    query("UPDATE runs SET finished_at = NULL")
    assert "--resume" in tracemine("accept", code=3).err
    assert not (project / "golden/baseline.json").exists()


def test_a_set_that_has_no_case_is_not_green_beside_one_that_has():
    set_up({"a": {"tags": ["smoke"]}, "b": {"tags": ["safety"]}})
    run({"a": "p", "b": "p"}, "--set", "smoke", "--set", "Safety", code=0)
    assert "no case tagged saftey was run" in run({"a": "p", "b": "f"}, "--set", "smoke", "--set", "saftey", code=3).out
