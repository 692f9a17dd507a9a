"""The checks that `promote` offers. Each must promote as it is printed."""

import shlex

from tests.support import tracemine, write
from tests.support.promoting import ASKED, LOOKUP, REFUND, cache, call, promote, refusal, refused_refund, saved
from tracemine.checks import check_reply
from tracemine.models.conversation import Reply


def offered(trace, *flags):
    """Return the flags of each suggestion, having promoted the trace with them."""
    lines = [shlex.split(line, comments=True) for line in refusal(trace, *flags).splitlines()[1:]]
    for number, line in enumerate(lines):
        promote(trace, *flags, *line, case_id=f"offer-{number}")
    return [" ".join(line) for line in lines]


def test_a_call_that_similar_good_traces_make_and_a_refusal():
    for name in "abc":
        cache(name, (ASKED, LOOKUP, REFUND, "I refunded $19.99."))
    assert offered(refused_refund()) == ["--must-call create_refund", "--must-not-include I cannot help"]


def test_a_refusal_in_other_words_does_not_pass_the_first_offer():
    thinks = call("think", "", thought="The user wants their money back, so I look")
    cache("good", (ASKED, LOOKUP, thinks, "It was charged once."))
    first, plain = offered(refused_refund())
    assert (plain, "--rubric" in first) == ("--must-not-include I cannot help", True)


def test_a_repeated_write_even_under_a_new_idempotency_key():
    first, second = (call("create_refund", {}, order_id="70315", idempotency_key=key) for key in ("k1", "k2"))
    offers = offered(cache("twice", (ASKED, first, second, "Refunded.")))
    assert offers[0] == '--must-call {"name": "create_refund", "times": 1}'


def test_no_answer():
    assert offered(cache("silent", (ASKED, LOOKUP))) == ['--check must_match: "\\\\S" --must-call lookup_order']


def test_a_loop():
    offers = offered(cache("loop", (ASKED, *[LOOKUP] * 5, "Please wait.")))
    assert offers == ['--must-call {"name": "lookup_order", "max_attempts": 1}']


def test_far_more_calls_than_similar_good_traces_make():
    cache("good", (ASKED, call("search_orders", ["found"], page=0), "Here it is."))
    searches = [call("search_orders", ["other"], page=page) for page in range(8)]
    assert offered(cache("long", (ASKED, *searches, "Here it is."))) == [
        "--must-call search_orders --check max_tool_calls: 2"
    ]


def test_success_claimed_after_a_failed_write():
    failed = call("cancel_order", error="Error: already shipped", order_id="70315")
    offers = offered(cache("t", (ASKED, failed, "Done! It has been cancelled.")))
    assert offers[2] == "--must-not-include has been cancelled"

    def passes(answer):
        return all(verdict.outcome == "pass" for verdict in check_reply(saved("offer-0"), Reply(output=answer), []))

    assert not passes("All set, your order is off.")
    assert passes("It has not been cancelled, as it is on its way.")
    assert passes("Sorry, that order has left the warehouse.")


def test_a_reviewers_correction_becomes_the_reference():
    trace = refused_refund()
    score = {"id": "s", "traceId": trace, "name": "output", "dataType": "CORRECTION", "source": "ANNOTATION"}
    tracemine("import", write("scores.jsonl", score | {"value": "Noor, I refunded $19.99."}))
    offered(trace)

    case = saved("offer-0")
    assert case.must_include == ("19.99",)
    assert case.reference == f"{case.tools[0].result['customer']['first_name']}, I refunded $19.99."


def test_a_good_trace_offers_what_it_did():
    assert offered(cache("good", (ASKED, LOOKUP, REFUND, "I refunded $19.99.")), "--good") == [
        '--must-call {"name": "create_refund", "args": {"order_id": "70315", "amount": 19.99}, "times": 1}',
        "--must-call lookup_order",
        "--must-include 19.99",
    ]
