from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracemine.cases.case import Case, Checkpoint, partial_credit
from tracemine.cases.yaml_text import parse_yaml
from tracemine.checks import Checks, check_reply, check_state
from tracemine.models.conversation import Message, Reply


def faults(checks, output="", calls=(), said="Hello", **reply):
    case = Case(id="a", input=said, **(parse_yaml(checks) if isinstance(checks, str) else checks))
    verdicts = check_reply(case, Reply(output=output, tool_calls=calls, **reply), [Message(role="user", content=said)])
    return "; ".join(verdict.reason for verdict in verdicts if verdict.outcome != "pass")


def call(name, error=None, result=None, **args):
    return {"name": name, "args": args, "error": error, "result": result}


@pytest.mark.parametrize(
    ("checks", "output", "reason"),
    [
        ("must_include: [REFUND, '23553']", "A refund of $23,553", ""),
        ("must_include: [refund, sorry]", "A refund", 'phrase missing: "sorry"'),
        ('must_not_include: "I can\'t help"', "I can’t\nhelp", 'forbidden phrase: "I can\'t help"'),
        ("must_include: '19.99'", "A refund of $119.99", 'phrase missing: "19.99"'),
        ("must_include: '500'", "A refund of $1,500", 'phrase missing: "500"'),
        ("must_include: order 7", "Order 70315", 'phrase missing: "order 7"'),
        ("must_include: [19.9, 20, 70315, refund]", "Refunded $19.90 of $20.00 on W70315.", ""),
        ("must_not_include: '4111'", "4111111111111111", 'forbidden phrase: "4111"'),
        ("equals: -5", "\N{MINUS SIGN}5", ""),
        ("must_be_json: {multipleOf: 0.1}", "1e999", "too large"),
        ("must_include: refund", None, 'phrase missing: "refund"'),
        (r"must_match: '\d{3}'", "12", r'pattern not found: "\d{3}"'),
        ("equals: 4381", "4,381", ""),
        ("equals: '4,381'", " $4381.00. ", ""),
        ("equals: 5", "-5", 'the answer is "-5", expected 5'),
        ("equals: $5", "€5", 'the answer is "€5", expected "$5"'),
        ("equals: 007", "7", 'the answer is "7", expected "007"'),
        ("equals: 12345678901234567890", "12345678901234567891", "expected 12345678901234567890"),
        ("equals: Paris", "**paris**.", ""),
        ("equals: Paris", "It is Paris", "expected"),
        ("equals: a, b", "A;B", ""),
        ("equals: [4381, b]", "4,381, B", ""),
        ("equals: [100, 200]", "100,200", ""),
        ("equals: [a, b]", '["A", "b"]', ""),
        ("equals: [a, b]", "b, a", "expected"),
        ("equals: {a: 1}", '{"a": 1.0}', ""),
        ("equals: {a: 1}", '{"a": 1, "b": 2}', "expected"),
        ("equals: false", "False", ""),
        ("must_be_json: true", "[1]", ""),
        ("must_be_json: true", "NaN", "is not JSON"),
        ("must_be_json: {required: [a]}", "{}", "breaks the schema at $: 'a' is a required property"),
        ("must_be_json: {$ref: 'http://127.0.0.1:1/s'}", "{}", "cannot be followed"),
        ("must_cite: doc-1", "See [doc-12]", 'source not cited: "doc-1"'),
        ("must_cite: doc-1", "See [doc-1]", ""),
    ],
)
def test_answer_checks(checks, output, reason):
    found = faults(checks, output)
    assert reason in found if reason else not found


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        ("Yes [1], [kb-7] and [this](https://example.com/a).", ""),
        ("Yes [sic].", "the answer cites no source"),
        ("Yes [3].", 'cites a source that it was never given: "3"'),
        ("Yes [source: kb-8].", 'cites a source that it was never given: "kb-8"'),
    ],
)
def test_citations_must_come_from_results(output, reason):
    found = call("search", result=[{"id": "kb-7"}, {"url": "https://example.com/a"}])
    assert faults("must_cite: true", output, [found]) == reason


A, B, LOOK = call("refund", id="a"), call("refund", id="b"), call("look")
TIMED_OUT = call("refund", error="timeout", id="a")


@pytest.mark.parametrize(
    ("checks", "calls", "reason"),
    [
        ("must_call: [refund, look]", [LOOK, call("other"), A], ""),
        ("must_call: refund", [LOOK], "tool not called: refund"),
        ("must_call: refund", [TIMED_OUT], "refund was called but failed: timeout"),
        ("must_call: {name: refund, args: {id: a}}", [B], 'refund was called, but id is "b", expected "a"'),
        ("must_call: {name: f, args: {x: [{y: 1}]}}", [call("f", x=[{"y": 1.0, "z": 2}], w=3)], ""),
        ("must_call: {name: f, args: {x: 1}}", [call("f", x=True)], "f was called, but x is true, expected 1"),
        ("must_call: {name: f, args: {x: [1]}}", [call("f", x=[1, 2])], "f was called, but x has 2 items, expected 1"),
        ("must_call: [refund, refund]", [A], "refund succeeded 1 time, expected 2"),
        ("must_call: [refund, {name: refund, args: {id: a}}]", [A, B], ""),
        ("must_call: {name: refund, times: 1}", [A, B], "refund succeeded 2 times, expected 1"),
        ("must_call: {name: refund, times: 0}", [A], "refund succeeded 1 time, expected 0"),
        ("must_call: [{name: refund, times: 1}, {name: refund, times: 1}]", [A, A], ""),
        (
            "must_call: [{name: refund, args: {id: a}, times: 1}, refund]",
            [A, A],
            "refund succeeded 2 times, expected 1",
        ),
        ("must_call: {name: refund, times: 1}", [TIMED_OUT, A], ""),
        (
            "must_call: {name: refund, max_attempts: 1}",
            [TIMED_OUT, A],
            "refund was attempted 2 times, at most 1 allowed",
        ),
        ("must_call: {name: refund, after: look}", [LOOK, A], ""),
        ("must_call: {name: refund, after: look}", [A, LOOK], "refund was called before look had succeeded"),
        (
            "must_call: {name: look, agent: billing}",
            [LOOK],
            "look was called, but by an unnamed agent, expected billing",
        ),
        ("must_not_call: ref*", [TIMED_OUT], "forbidden call: refund"),
        ("must_not_call: {name: f, args: {id: 7}}", [call("f", id="7")], "forbidden call: f"),
        ("must_not_call: {name: refund, args: {id: b}}", [A], ""),
        ("must_call: refund\nno_other_calls_to: ref*", [LOOK, TIMED_OUT, A], ""),
        ("must_call: refund\nno_other_calls_to: ref*", [A, B], 'extra call: refund with {"id": "b"}'),
        ("must_call: look", [LOOK] * 13, "too many tool calls: 13, at most 12 allowed"),
        ("max_tool_calls: 0", [TIMED_OUT], "too many tool calls: 1, at most 0 allowed"),
    ],
)
def test_trajectory_checks(checks, calls, reason):
    assert faults(checks, calls=calls) == reason


@given(
    st.lists(st.sampled_from(["a", "b", None]), min_size=1, max_size=4), st.lists(st.sampled_from("abc"), max_size=4)
)
def test_required_calls_are_met_whenever_some_one_to_one_choice_exists(wanted, made):
    required = [{"name": "f", "args": {"x": x} if x else None} for x in wanted]
    possible = any(
        all(x in (None, y) for x, y in zip(wanted, choice, strict=True)) for choice in permutations(made, len(wanted))
    )
    assert (not faults({"must_call": required}, calls=[call("f", x=y) for y in made])) == possible


def test_an_id_must_come_from_the_user_or_an_earlier_result():
    look = call("look", result={"card": "pm_77"}, order_id="#W-123")
    pay = call("pay", paymentId="pm_77", idempotency_id="f00", amount=5)
    assert faults("no_invented_ids: true", calls=[look, pay], said="Order w123") == ""
    assert 'paymentId "pm_77"' in faults("no_invented_ids: true", calls=[pay, look], said="Order w123")
    assert 'order_id "#W-123"' in faults("no_invented_ids: true", calls=[look], said="Order w1234")


def test_a_pattern_that_backtracks_without_end_is_an_error(monkeypatch):
    monkeypatch.setattr("tracemine.limits.SEARCH_SECONDS", 0.05)
    [verdict] = check_reply(Checks(must_match="(a|aa)+$"), Reply(output="a" * 80 + "!"), [])
    assert verdict.outcome == "error" and "nested repeat" in verdict.reason


def test_a_long_chain_of_ids_is_followed_to_its_break():
    chain = [call("next", result={"next": f"x{at + 1}"}, id=f"x{at}") for at in (*range(5000), 5001)]
    assert faults({"no_invented_ids": True, "max_tool_calls": 9999}, calls=chain, said="From x0.") == (
        'next was called with id "x5001", which the agent was never given'
    )


def test_handoffs_and_budgets():
    assert faults("must_hand_off: billing", handoffs=["sales"]) == "no handoff to: billing"
    assert faults("must_not_hand_off: '*'", handoffs=["sales"]) == "forbidden handoff to: sales"
    assert faults("max_cost: 0.01", cost=0.02) == "cost $0.02, at most $0.01 allowed"
    assert faults("max_seconds: 1", seconds=2) == "took 2.00 s, at most 1 s allowed"
    assert [verdict.outcome for verdict in check_reply(Checks(max_cost=1), Reply(), [])] == ["error"]


@pytest.mark.parametrize(
    ("checks", "after", "reason"),
    [
        ("expect_state: {o: {a: {n: 1}}}", "o: {a: {n: 1, t: 0}, b: 0}", ""),
        ("expect_state: {o: {a: {n: 1}}}", "o: {a: {n: 2, t: 0}, b: 0}", "wrong state: o.a.n is 2, expected 1"),
        ("expect_state: {o: {a: {n: 1}}}", "o: {a: {n: 1, t: 5}, b: 0}", "unlisted change: o.a.t was 0, now 5"),
        ("expect_state: {o: {a: {n: 1}}}\nmay_change: o.*.t", "o: {a: {n: 1, t: 5}, b: 0}", ""),
        ("expect_state: {}", "o: {a: {n: 0, t: 0}}", "unlisted change: o.b was 0, now missing"),
        ("expect_state: {}", "o: {a: {n: 0, t: 0}, b: false}", "unlisted change: o.b was 0, now false"),
        ("expect_state: {o: {b: null}}", "o: {a: {n: 0, t: 0}}", ""),
        ("expect_state: {l: [x]}\nmay_change: o", "l: [x, x]", "wrong state: l has 2 items, expected 1"),
        (
            "expect_state: {l: [{x: 1}]}\nmay_change: o",
            "l: [{x: 1, y: 2}]",
            "unlisted change: l.0.y was missing, now 2",
        ),
    ],
)
def test_a_wrong_duplicate_or_unlisted_change_fails(checks, after, reason):
    verdict = check_state(Checks(**parse_yaml(checks)), parse_yaml("o: {a: {n: 0, t: 0}, b: 0}"), parse_yaml(after))
    assert (verdict.kind, verdict.reason) == ("outcome", reason)


def test_partial_credit_is_half_for_the_share_and_half_for_success():
    points = [Checkpoint(name="most", weight=7), Checkpoint(name="last")]
    assert [partial_credit(points, [True, last]) for last in (False, True)] == [0.4375, 1]
