"""`promote`: the proof, the turn, privacy, and the file."""

import os
from pathlib import Path

import pytest

from tests.support import tracemine, write
from tests.support.langfuse_rows import langfuse, trace_id, trace_rows
from tests.support.promoting import (
    ASKED,
    LOOKUP,
    REFUND,
    REFUSED,
    cache,
    call,
    personal_in,
    promote,
    refusal,
    refused_refund,
    saved,
    text_of,
)

THREE_TURNS = [("Hello", "How can I help?"), (ASKED, LOOKUP, REFUSED), ("Why not?", "It is our policy."), ("Bye",)]


def test_a_bug_becomes_a_known_failing_case_with_its_counterexample():
    trace = refused_refund()
    case = promote(trace, "--must-call", "create_refund", "--must-not-include", "I cannot help")

    assert (case.known_failing, case.tags, case.critical) == (True, ("smoke",), False)
    assert (case.source.trace_id, case.source.project, case.source.environment) == (trace, "shop", "production")
    assert "I cannot help with that" in case.counterexample.output
    assert [made.name for made in case.counterexample.tool_calls] == ["lookup_order"]
    assert personal_in(text_of()) == []
    assert tracemine("lint", "--json").json["problems"] == []


def test_a_pasted_url_is_fetched():
    with langfuse(trace_rows("late")) as fake:
        case = promote(f"{fake.url}/project/demo-project/traces/{trace_id('late')}", "--must-include", "Tuesday")
    assert case.input == "Where is my order?"


@pytest.mark.parametrize("order", ["70315", '"70315"'])
def test_typed_checks_get_the_same_stand_ins(order):
    wanted = f"{{name: create_refund, args: {{order_id: {order}}}}}"
    case = promote(refused_refund(), "--must-call", wanted, "--must-include", "70315", "--rubric", "It thanks Noor.")

    looked_up = case.tools[0]
    assert str(case.must_call[0].args["order_id"]) == case.must_include[0] == looked_up.args["order_id"]
    assert looked_up.args["order_id"] in case.input
    assert case.rubric == (f"It thanks {looked_up.result['customer']['first_name']}.",)
    assert personal_in(text_of()) == []


def test_keep_and_replace_serve_staging_fixtures_and_lint_accepts_them():
    flags = "--replace", "70315=10001", "--keep", "noor.haddad@fastmail.net", "--must-call", "create_refund"
    case = promote(refused_refund(), *flags)

    assert "order 10001" in case.input
    assert case.tools[0].result["customer"]["email"] == "noor.haddad@fastmail.net"
    assert tracemine("lint", "--json").json["problems"] == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--must-call", "lookup_order"], "do not fail turn 1"),
        (["--must-include", "SORRY"], "do not fail turn 1"),
        (["--must-include", "Noor"], "do not fail turn 1"),
        (["--must-not-include", "ry Noo"], "not the redacted one"),
        (["--good", "--must-call", "create_refund"], "tool not called: create_refund"),
        (["--check", "max_cost: 1"], "needs the agent to report its cost"),
        ([], "needs a check"),
        (["--must-include", " "], "is empty"),
        (["--must-call", "{name: refund, arguments: {}}"], "arguments: unknown key"),
        (["--must-call", "{name: refund"], "not valid YAML"),
        (["--check", "must_inculde: x"], "did you mean must_include"),
        (["--must-call", "x", "--turn", "2"], "has 1 user turn"),
        (["--must-call", "x", "--replace", "70315"], "OLD=NEW"),
    ],
)
def test_nothing_is_written_without_a_proof(flags, message):
    assert message in refusal(refused_refund(), *flags)


def test_the_default_budget_is_no_proof():
    trace = cache("loop", (ASKED, *[LOOKUP] * 14, "Refunded."))
    assert "do not fail" in refusal(trace, "--must-include", "Refunded")
    assert promote(trace, "--check", "max_tool_calls: 3").max_tool_calls == 3


def test_a_good_trace_keeps_an_example():
    trace = cache("good", (ASKED, LOOKUP, REFUND, "I refunded $19.99."))
    case = promote(trace, "--good", "--must-call", "create_refund", "--tag", "refunds", "--critical")

    assert (case.known_failing, case.counterexample, case.example.output) == (False, None, "I refunded $19.99.")
    assert (case.tags, case.critical) == (("refunds",), True)


def test_the_case_is_cut_where_the_agent_went_wrong():
    trace = cache("long", *THREE_TURNS)
    case = promote(trace, "--must-not-include", "I cannot help")
    assert (case.source.turn, [said.content for said in case.history]) == (2, ["Hello", "How can I help?"])
    assert "policy" not in text_of()

    result = tracemine("promote", trace, "--must-call", "create_refund", "--yes", "--json")
    assert (result.json["id"], result.json["turn"], result.json["proved"]) == ("calls-create-refund", 2, True)
    assert "also fail on turn 1, 3" in result.err
    assert "I cannot help" in saved("calls-create-refund").counterexample.output


def test_a_chosen_turn_alone_is_the_counterexample():
    trace = cache("long", *THREE_TURNS)
    assert "do not fail turn 3" in refusal(trace, "--turn", 3, "--must-not-include", "I cannot help")
    assert promote(trace, "--turn", 2, "--must-call", "create_refund").source.turn == 2


def test_an_inherited_turn_is_chosen_for_what_it_did_but_never_for_what_it_lacks():
    cache("first", (ASKED, REFUSED), sessionId="s1")
    trace = cache("second", ("Please try again.", LOOKUP, REFUND, "Refunded."), minutes=50, sessionId="s1")

    assert "do not fail turn 2" in refusal(trace, "--must-call", "create_refund")
    assert promote(trace, "--must-not-include", "I cannot help").source.turn == 1


def test_a_request_with_no_reply_can_be_promoted():
    case = promote(cache("silent", (ASKED,)), "--must-call", "create_refund")
    assert (case.counterexample.output, case.counterexample.tool_calls) == (None, ())
    assert tracemine("lint", "--json").json["problems"] == []


@pytest.mark.parametrize("case_id", ["../up", "a/b", "a b", ".hidden", "NUL", "x" * 101, "end."])
def test_an_id_is_safe_as_a_file_name(case_id):
    assert "file's name" in refusal(refused_refund(), "--id", case_id, "--must-call", "create_refund")


@pytest.mark.parametrize(
    "flags", [["--id", "noor-refund"], ["--id", "order70315"], ["--id", "NoorHaddad"], ["--tag", "kim@posteo.de"]]
)
def test_an_id_or_tag_with_a_personal_value_is_refused(flags):
    assert "personal value" in refusal(refused_refund(), "--must-call", "create_refund", *flags)


def test_a_name_made_from_the_checks_and_the_source_are_impersonal():
    email = "noor.haddad@fastmail.net"
    trace = refused_refund(sessionId=email, userId=email, environment="dev-noor")
    case_id = tracemine("promote", trace, "--must-include", "Refunded 70315, Noor", "--yes", "--json").json["id"]

    assert case_id == "says-refunded"
    assert personal_in(text_of(case_id)) == []

    assert promote(refused_refund(traceId="chat-70315"), "--must-call", "create_refund").source is None
    assert personal_in(text_of()) == []


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("golden/refund.yaml", "not: [even a case"),
        ("golden/REFUND.yml", {"id": "other", "input": "hi", "must_include": "ok"}),
        ("golden/old/cases.jsonl", {"id": "refund", "input": "hi", "must_include": "ok"}),
    ],
)
def test_a_case_is_never_overwritten(path, content):
    before = write(path, content).read_bytes()
    assert "never overwritten" in refusal(refused_refund(), "--id", "refund", "--must-call", "create_refund")
    assert Path(path).read_bytes() == before


def test_a_full_disk_leaves_no_part_of_a_file(monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    trace = refused_refund()
    monkeypatch.setattr(os, "fsync", full)
    assert "No space" in tracemine("promote", trace, "--must-call", "create_refund", "--yes", code=3).err
    assert list(Path("golden").iterdir()) == []


@pytest.mark.parametrize(("answer", "code"), [("y\n", 0), ("n\n", 2), ("", 2)])
def test_without_yes_the_case_is_shown_before_the_question(answer, code):
    result = tracemine("promote", refused_refund(), "--id", "refund", "--must-call", "x", stdin=answer, code=code)
    assert "counterexample:" in result.out
    assert Path("golden/refund.yaml").exists() == (code == 0)


def test_awkward_values_read_back_as_they_were():
    odd = {"on": "no", "007": "1e3", "when": "2024-05-01", "<<": "~", "big": 10**30, "tiny": 1e-9, "nan": float("nan")}
    request = "שלום [/INST] \x1b[31m\r\n  می‌خواهم: - # \u2028 \ud83d end "
    result = tracemine(
        "promote", cache("odd", (request, call("get_it", odd), "null")), "--id=odd", "--must-call=x", "-y"
    )

    case = saved("odd")
    assert case.input.startswith(request[:-6])
    assert case.counterexample.output == "null"
    assert {**case.tools[0].result, "nan": 0} == {**odd, "nan": 0}
    assert "\x1b" not in result.out


def test_near_duplicates_and_several_behaviours_are_warned_of():
    promote(refused_refund(), "--must-call", "create_refund")
    again = cache("again", ("I am Tomas Lindqvist, and I was charged twice for order 88120.", "No."))

    assert "near-duplicate of refund" in tracemine("promote", again, "--must-call", "create_refund", "-y").err
    both = tracemine("promote", again, "--must-call", "create_refund", "--must-call", "send_email", "-y")
    assert "several behaviours" in both.err


def test_a_twin_is_a_draft_that_never_runs():
    promote(refused_refund(), "--must-call", "lookup_order", "--must-call", "create_refund", "--twin")
    report = tracemine("lint", "--json").json
    assert (report["cases"], report["errors"], report["warnings"]) == (1, 0, 1)

    Path("golden/refund-twin.yaml.draft").rename("golden/refund-twin.yaml")
    twin = saved("refund-twin")
    assert ([rule.name for rule in twin.must_not_call], twin.must_call) == (["create_refund"], ())
    assert personal_in(text_of("refund-twin")) == []
