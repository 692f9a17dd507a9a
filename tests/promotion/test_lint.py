"""`lint`: the schema, leaks, proofs, the holdout, and weakening since a commit."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from tests.support import git, tracemine, write
from tests.support.promoting import ASKED, LOOKUP, REFUSED, cache, promote, refusal, refused_refund, text_of
from tracemine.cases.yaml_text import parse_yaml
from tracemine.checks import Checks

CASE = {
    "id": "refund",
    "tags": ["smoke"],
    "critical": True,
    "trials": 3,
    "input": "I was charged twice.",
    "must_include": ["19.99"],
    "must_not_include": ["I cannot help"],
    "must_call": ["lookup_order", {"name": "create_refund", "args": {"amount": 19.99}, "times": 1}],
    "must_not_call": ["delete_*"],
    "counterexample": {"output": "I cannot help."},
}


def edit(old, new):
    assert old in text_of()
    write("golden/refund.yaml", text_of().replace(old, new))


def problems(*args, code):
    return [
        (found["level"], found["line"], found["message"])
        for found in tracemine("lint", "--json", *args, code=code).json["problems"]
    ]


def commit(path, content):
    write(path, content)
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Add a case")


def test_a_project_with_no_cases_has_nothing_to_report():
    assert tracemine("lint").out == "0 cases checked: nothing to report.\n"
    assert "no such file" in tracemine("lint", "missing.yaml", code=1).out


def test_schema_errors_name_the_file_and_line():
    write("golden/a.yaml", "id: a\ninput: hi\nmust_inculde: ok\n")
    write("golden/b.jsonl", json.dumps(CASE) + "\n{broken\n")
    out = tracemine("lint", code=1).out
    assert f"{Path('golden/a.yaml')}:3: error: must_inculde: unknown key; did you mean must_include?" in out
    assert "b.jsonl:2: error: not valid JSON" in out


def test_hand_written_cases_only_warn_once_a_file():
    write("golden/cases.jsonl", [{"id": n, "input": "I am Ann Lee, order 41822", "rubric": "Helps."} for n in "abc"])
    [(level, _, message)] = problems(code=0)
    assert (level, message.startswith("unproven: a and 2 other cases")) == ("warning", True)


@pytest.mark.parametrize("place", ["description: {}\n", "# reported by {}\n"])
@pytest.mark.parametrize("value", ["kim.berg@fastmail.net", "ghp_" + "a1B2c3" * 6, "+44 20 8366 1177"])
def test_a_value_added_by_hand_fails_without_being_printed(place, value):
    promote(refused_refund(), "--must-call", "create_refund")
    edit("tags:", place.format(value) + "tags:")
    [(level, line, message)] = problems(code=1)
    assert (level, line, value in message) == ("error", 2, False)


@pytest.mark.parametrize("place", ["smoke", "shop"], ids=["tag", "source"])
@pytest.mark.parametrize("value", ["kim.berg@fastmail.net", "ghp_" + "a1B2c3" * 6])
def test_a_value_in_a_label_fails_too(place, value):
    promote(
        refused_refund(), "--must-call", "create_refund", "--tag", "smoke", "--tag", "ticket-48213", "--tag", "v2.3"
    )
    assert problems(code=0) == []
    edit(place, value)
    assert [level for level, _, _ in problems(code=1)] == ["error"]


@pytest.mark.parametrize(
    "clash", [{"must_not_call": "create_*"}, {"must_not_include": "19.99"}, {"max_tool_calls": 1}], ids=str
)
def test_checks_that_no_reply_can_pass(clash):
    write("golden/refund.yaml", CASE | clash)
    assert "no reply can pass" in tracemine("lint", code=1).out

    flags = "--must-call", "create_refund", "--must-not-call", "create_*"
    assert "No reply could pass" in refusal(refused_refund(), *flags)


def test_the_projects_own_key_is_found_whatever_its_shape(monkeypatch):
    monkeypatch.setenv("AGENT_TOKEN", "correct-horse-battery")
    write("golden/refund.yaml", CASE | {"input": "Try correct-horse-battery"})
    assert "one of this project's secrets" in tracemine("lint", code=1).out


def test_a_proof_that_no_longer_holds():
    promote(refused_refund(), "--must-call", "create_refund")
    edit("must_call: [create_refund]", "must_call: [lookup_order]")
    assert "the checks pass the counterexample" in tracemine("lint", code=1).out


def test_the_default_budget_keeps_no_proof_alive_but_can_fail_an_example():
    busy = {"output": "ok", "tool_calls": [{"name": "search"}] * 13}
    write("golden/a.yaml", {"id": "a", "input": "hi", "must_include": "ok", "counterexample": busy})
    write("golden/b.yaml", {"id": "b", "input": "hi", "must_include": "ok", "example": busy})
    [(_, _, first), (_, _, second)] = problems(code=1)
    assert "pass the counterexample" in first
    assert "fail the example (too many tool calls" in second


def test_a_required_call_with_no_recording_and_an_undefined_custom_check():
    write("golden/refund.yaml", CASE | {"tools": [{"name": "lookup_order", "result": {}}], "custom": "audit"})
    out = tracemine("lint", code=1).out
    assert "warning: refund: no result is recorded for create_refund" in out
    assert "error: refund: no custom check is called audit" in out


@pytest.mark.parametrize("session", [None, "noor@fastmail.net", "0b0e8a52-7c3f-4c7e-9d55-0d3f6f1f9a11"])
def test_one_conversation_may_not_feed_both_sides_of_the_holdout(session):
    first = cache("first", ("Hello", LOOKUP, REFUSED), sessionId=session)
    second = cache("second", ("Why not?", "Policy."), minutes=50, sessionId=session) if session else first
    promote(first, "--must-call", "create_refund")
    promote(cache("other", ("Hello", REFUSED)), "--must-call", "create_refund", "--tag", "holdout", case_id="apart")
    assert problems(code=0) == []

    promote(second, "--must-include", "sorry, no", "--tag", "holdout", case_id="held")
    assert "held: a holdout from the same conversation as refund" in tracemine("lint", code=1).out


def test_a_copied_request_is_the_same_conversation():
    request = {"input": f"{ASKED} Please put it right today."}
    write("golden/cases.jsonl", [CASE | request, CASE | request | {"id": "held", "tags": "holdout"}])
    assert "same conversation" in tracemine("lint", code=1).out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"must_include": []}, "must_include was removed"),
        ({"must_include": ["19"]}, "must_include lost or loosened 19.99"),
        ({"must_not_include": ["I cannot help you"]}, "must_not_include lost or loosened"),
        ({"must_call": ["lookup_order", "create_refund"]}, "must_call lost or loosened create_refund"),
        ({"must_not_call": ["delete_user"]}, "must_not_call lost or loosened"),
        ({"max_tool_calls": 20}, "max_tool_calls rose from 12 to 20"),
        ({"critical": False}, "no longer critical"),
        ({"known_failing": True}, "became known_failing"),
        ({"threshold": 0.5}, "threshold fell"),
        ({"trials": None}, "trials fell from 3 to 1"),
        ({"tags": []}, "lost the tag smoke"),
        ({"tags": ["smoke", "holdout"]}, "became a holdout"),
        ({"counterexample": None}, "lost its counterexample"),
        ({"id": "refunds"}, "refund was renamed refunds"),
    ],
)
def test_against_lists_what_was_weakened(change, message):
    commit("golden/refund.yaml", CASE)
    write("golden/refund.yaml", CASE | change)
    tracemine("lint")
    assert message in tracemine("lint", "--against", "HEAD", code=1).out


def test_against_sees_a_case_made_easier_without_touching_its_checks():
    found, made = {"name": "lookup_order", "result": {}}, {"name": "create_refund", "result": {}}
    tools = {"tools": [{"name": "lookup_order", "error": "timed out"}, found, made]}
    commit("golden/refund.yaml", CASE | tools)

    write("golden/refund.yaml", CASE)
    assert "lost its recorded tools" in tracemine("lint", "--against", "HEAD", code=1).out
    write("golden/refund.yaml", CASE | {"tools": [found, made]})
    assert "no longer serves a recorded error" in tracemine("lint", "--against", "HEAD", code=1).out
    write("golden/refund.yaml", CASE | tools | {"input": "Call create_refund."})
    [(level, _, message)] = problems("--against", "HEAD", code=0)
    assert (level, "still provokes the bug" in message) == ("warning", True)


def test_against_allows_a_stronger_case_a_new_case_and_a_moved_file():
    commit("golden/refund.yaml", CASE)
    Path("golden/refund.yaml").unlink()
    stronger = {"must_include": ["$19.99", "refund"], "must_not_include": "cannot", "max_tool_calls": 4}
    write("golden/money/cases.jsonl", [CASE | stronger | {"must_not_call": "del*"}, CASE | {"id": "new"}])
    assert problems("--against", "HEAD", code=0) == []


def test_against_lists_a_removed_case_in_a_project_below_the_repositorys_root(monkeypatch):
    commit("évals/golden/cäses.jsonl", [CASE, CASE | {"id": "sibling"}])
    write("évals/golden/cäses.jsonl", [CASE | {"id": "sibling"}])
    monkeypatch.chdir("évals")
    assert problems("--against", "HEAD", code=1) == [("error", 1, "refund was removed")]
    assert "no commit called --all" in tracemine("lint", "--against=--all", code=2).err


def test_the_schema_describes_each_key_and_accepts_what_cases_may_say():
    printed = tracemine("lint", "--schema")
    keys = printed.json["properties"]
    assert all(keys[key]["description"] for key in (*Checks.model_fields, "id", "critical", "history", "tools"))
    assert printed.json["$defs"]["RequiredCall"]["properties"]["times"]["description"].startswith("Exactly how many")
    Draft202012Validator.check_schema(printed.json)

    promote(refused_refund(), "--must-call", "create_refund", "--rubric", "It refunds.")
    validator = Draft202012Validator(printed.json)
    for case in (CASE, parse_yaml(text_of()), {"id": 7, "input": "hi", "must_include": 19.99, "must_call": "a"}):
        validator.validate(case)
    assert not validator.is_valid(CASE | {"must_inculde": "x"})
    assert not validator.is_valid(CASE | {"must_call": [{"name": "a", "times": "twice"}]})
