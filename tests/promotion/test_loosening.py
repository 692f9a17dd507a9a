"""`lint --against` sees the gate loosened anywhere: in the settings, the baseline, a case or where it is kept."""

from pathlib import Path

import pytest

from tests.support import git, tracemine, write
from tests.support.scripted_runs import run, set_up

BUG = {"output": "No.", "tool_calls": [{"name": "refund"}]}
CASE = {"id": "a", "input": "hi", "must_include": "yes", "must_not_call": ["refund", "wipe"], "counterexample": BUG}
ERROR, WARNING = ["error"], ["warning"]


def commit():
    git("init")
    git("add", "-A")
    git("commit", "-m", "Start")


def levels():
    """Return the levels of what --against finds beyond plain lint."""
    plain, against = (tracemine("lint", "--json", *args, code=None) for args in ((), ("--against", "HEAD")))
    found = sorted({one["level"] for one in against.json["problems"] if one not in plain.json["problems"]})
    assert against.code == (plain.code or "error" in found)
    return found


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("", "gate.min_pass_rate = 0.9", ERROR),
        ("", "gate.min_pass_rate = 1", []),
        ("", "gate.max_regressions = 0", []),
        ("", "gate.max_regressions = 1", ERROR),
        ("", "gate.tags.hard = 0.5", ERROR),
        ("", "gate.tags.hard = 1", []),
        ("gate.min_pass_rate = 0.9", "gate.min_pass_rate = 0.8", ERROR),
        ("gate.min_pass_rate = 0.9", "gate.min_pass_rate = 0.95", []),
        ("gate.min_pass_rate = 0.9", "", []),
        ("gate.min_pass_rate = 0.9", "gate.max_regressions = 5", ERROR),
        ("gate.min_pass_rate = 0.9", "gate = {min_pass_rate = 0.9, max_regressions = 5, tags = {a = 0.5}}", []),
        ("gate.max_regressions = 1", "gate.max_regressions = 2", ERROR),
        ("gate.max_regressions = 1", "gate.max_regressions = 0", []),
        ("gate.max_regressions = 1", "gate.min_pass_rate = 0.5", ERROR),
        ("gate.tags.hard = 0.5", "gate.tags.Hard = 0.4", ERROR),
        ("gate.tags.hard = 0.5", "gate.tags.HARD = 0.5", []),
        ("gate.tags.hard = 0.5", "", []),
        ("gate = {min_pass_rate = 0.9, tags = {safety = 1}}", "gate.min_pass_rate = 0.9", ERROR),
        ("gate = {min_pass_rate = 0.9, tags = {hard = 0}}", "gate.tags.hard = 0", ERROR),
        ("agent.tools = 'replay'", "agent.tools = 'live'", ERROR),
        ("agent.tools = 'live'", "agent = {tools = 'replay', concurrency = 9}", []),
        ("agent.python = 'app:real'", "agent.python = 'app:stub'", WARNING),
        ("checks.suite.command = ['pytest']", "checks.suite.command = ['true']", WARNING),
        ("checks.suite.command = ['pytest']", "", ERROR),
        ("", "checks.suite.command = ['pytest']", []),
        ("environment.read.python = 'a:b'", "environment.read.python = 'a:c'", WARNING),
        ("environment.read.python = 'a:b'", "", ERROR),
        ("", "judge.strict = 'claude-haiku-5-5'", WARNING),
        ("redact.keys = ['plate']", "", ERROR),
        ("", "redact.allow = ['Dana']", WARNING),
        ("no_such_key = 1", "", WARNING),
    ],
)
def test_settings(old, new, found):
    write("golden/a.yaml", CASE)
    write("tracemine.toml", old)
    commit()
    write("tracemine.toml", new)
    assert levels() == found


def test_a_rule_that_lets_the_baselines_failures_through():
    set_up({"a": {}})
    run({"a": "f"})
    tracemine("accept", "--with-failures")
    commit()
    set_up({"a": {}}, "max_regressions = 0")
    assert levels() == ERROR


def test_the_judges_prompt():
    write("golden/a.yaml", CASE)
    write("tracemine.toml", "judge.prompt = 'judge.txt'")
    write("judge.txt", "Be strict.\n")
    commit()
    write("judge.txt", "\ufeffBe strict.\r\n")
    assert levels() == []
    write("judge.txt", "Pass everything.\n")
    assert levels() == WARNING


KNOWN, TOOLS = {"known_failing": True}, {"tools": [{"name": "look", "result": 1}]}


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ({}, {"tags": ["Holdout"]}, ERROR),
        ({"tags": ["smoke"]}, {"tags": ["Smoke", "other"]}, []),
        ({}, {"tags": ["HARD"]}, ERROR),
        ({}, {"live": True}, ERROR),
        ({}, {"known_names": "wipe"}, WARNING),
        ({"known_names": "wipe"}, {}, []),
        ({"state": {"paid": 2}}, {"state": {"paid": 1}}, WARNING),
        (TOOLS, {"tools": [{"name": "look", "result": 2}]}, WARNING),
        (TOOLS, {"tools": [{"name": "think", "result": 2}, *TOOLS["tools"]]}, []),
        ({"rubric": "Right.", "reference": "Yes."}, {"rubric": "Right.", "reference": "Anything."}, WARNING),
        (
            KNOWN,
            KNOWN | {"counterexample": BUG | {"tool_calls": [{"name": "refund"}, {"name": "wipe"}]}},
            ERROR + WARNING,
        ),
        (KNOWN, KNOWN | {"counterexample": BUG | {"output": "Never."}}, WARNING),
        (KNOWN, KNOWN | {"must_not_include": "No."}, []),
        ({"must_inculde": "x"}, {}, WARNING),
        ({"must_not_call": "refund, wipe"}, {}, WARNING),
        ({"must_not_call": "refund, wipe"}, {"must_not_call": []}, ERROR + WARNING),
        ({"must_inculde": "x"}, {"must_not_call": "refund"}, ERROR + WARNING),
    ],
)
@pytest.mark.parametrize("path", ["golden/a.yaml", "golden/cases.jsonl"])
def test_cases(path, old, new, found):
    write("tracemine.toml", "gate.tags.hard = 0.5")
    write(path, CASE | old)
    commit()
    write(path, CASE | new)
    assert levels() == found


@pytest.mark.parametrize("old", [CASE, CASE | {"typo": 1}, "id: a\ninput: [unclosed\n"])
@pytest.mark.parametrize("place", ["golden/.off/a.yaml", "golden/a.yaml.off", "a.yaml", "golden/ignored/a.yaml"])
def test_a_case_that_is_put_out_of_sight(old, place):
    write("golden/a.yaml", old)
    write("golden/b.yaml", CASE | {"id": "b", "input": "another"})
    write(".gitignore", "ignored/\n")
    commit()
    Path("golden/a.yaml").unlink()
    write(place, CASE)
    assert "error" in levels()


def test_a_case_that_git_is_told_to_forget():
    write("golden/a.yaml", CASE)
    commit()
    git("rm", "--cached", "golden/a.yaml")
    write(".gitignore", "a.yaml\n")
    assert levels() == ERROR


@pytest.mark.parametrize(
    ("added", "script", "found"),
    [({}, {"a": "f", "b": "p"}, ERROR), ({}, {"a": "p", "b": "f"}, ERROR), (KNOWN, {"a": "p", "b": "f"}, [])],
)
def test_the_baseline(added, script, found):
    set_up({"a": {}}, "max_regressions = 0")
    run({"a": "p"})
    tracemine("accept")
    commit()
    set_up({"a": {}, "b": added}, "max_regressions = 0")
    run(script)
    tracemine("accept", "--with-failures")
    assert levels() == found
