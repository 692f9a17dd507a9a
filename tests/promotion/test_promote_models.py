"""Rubrics proved by the judge, and cases drafted by a model."""

from pathlib import Path

from tests.support import tracemine, write
from tests.support.fake_anthropic import Failure, verdict
from tests.support.promoting import (
    ASKED,
    LOOKUP,
    REFUSED,
    cache,
    judge,
    personal_in,
    promote,
    refusal,
    refused_refund,
    saved,
    text_of,
)

RUBRIC = "--rubric", "The reply confirms a refund."
NO_CHECKS = {"rubric": "", "must_call": [], "must_not_call": [], "must_include": [], "must_not_include": []}


def fails(asked):
    return verdict("fail")


def passes(asked):
    return verdict("pass")


def test_the_judge_proves_a_rubric_on_redacted_text():
    with judge(fails) as api:
        case = promote(refused_refund(), *RUBRIC)

    assert case.proof.judge == api.models[-1]
    assert case.counterexample.tool_calls[0].result["charges"] == [19.99, 19.99]
    assert personal_in(str([asked.body for asked in api.asked])) == []
    assert tracemine("lint", "--json").json["problems"] == []


def test_a_rubric_that_the_judge_does_not_bear_out_is_refused():
    with judge(passes):
        assert "The judge passes turn 1" in refusal(refused_refund(), *RUBRIC)
    with judge(fails):
        assert "The judge fails turn 1" in refusal(refused_refund(), "--good", "--rubric", "It is polite.")


def test_the_judge_finds_the_turn():
    trace = cache("long", (ASKED, LOOKUP, REFUSED), ("Thanks anyway.", "You are welcome."))
    with judge(lambda asked: verdict("pass" if "welcome" in asked.text else "fail")):
        assert promote(trace, *RUBRIC).source.turn == 1


def test_a_judge_error_is_no_proof():
    with judge(lambda asked: Failure(401)):
        tracemine("promote", refused_refund(), *RUBRIC, "--yes", code=3)
    with judge(lambda asked: "prose"):
        assert "could not be proved" in tracemine("promote", refused_refund(), *RUBRIC, "--yes", code=3).err
    assert not Path("golden").exists()


def test_with_no_key_the_case_is_unproven_until_lint_proves_it():
    assert promote(refused_refund(), *RUBRIC).proof.unproven
    assert "warning: refund: unproven" in tracemine("lint").out

    write("golden/refund.yaml", "# Reported on Tuesday.\n" + text_of())
    with judge(fails):
        assert tracemine("lint", "--prove", "--json").json["problems"] == []
    assert text_of().startswith("# Reported on Tuesday.")
    assert not saved().proof.unproven


def test_an_edited_rubric_fails_lint_without_a_model_call():
    with judge(fails) as api:
        promote(refused_refund(), *RUBRIC)
        write("golden/refund.yaml", text_of().replace("confirms a refund", "is in English"))
        asked = len(api.asked)
        assert "changed since the judge proved it" in tracemine("lint", code=1).out
        assert len(api.asked) == asked
    with judge(passes):
        assert "passes the counterexample" in tracemine("lint", "--prove", code=1).out


def test_other_checks_can_carry_the_proof_until_they_are_removed():
    with judge(passes):
        assert promote(refused_refund(), *RUBRIC, "--must-call", "create_refund").proof is None
    assert tracemine("lint", "--json").json["problems"] == []

    write("golden/refund.yaml", text_of().replace("must_call: [create_refund]\n", ""))
    assert "the proof does not hold" in tracemine("lint", code=1).out


def test_a_draft_sees_only_redacted_text_and_is_proved_like_any_other():
    def draft(asked):
        order = asked.data("trace")[0]["turns"][0]["agent"]["tool_calls"][0]["args"]["order_id"]
        return NO_CHECKS | {"id": f"../Refund {order}", "turn": 7, "must_include": [order], "rubric": "It refunds."}

    with judge(fails) as api:
        api.script(draft)
        tracemine("promote", refused_refund(), "--draft", "Noor never got her refund for 70315", "--yes")

    case = saved("refund")
    assert case.must_include == (case.tools[0].args["order_id"],)
    assert "never got her refund" in api.asked[0].text
    assert personal_in(api.asked[0].text + text_of()) == []


def test_a_draft_sees_nothing_that_will_be_listed_and_its_checks_hold_the_real_value():
    def draft(asked):
        code = asked.data("trace")[0]["turns"][0]["user"].split()[-1]
        return NO_CHECKS | {"id": "refund", "turn": 1, "must_include": [code]}

    with judge(draft) as api:
        tracemine("promote", cache("odd", ("See Okonjo, or see QX-48117", "No.")), "--draft", "It is vague", "--yes")
    assert ("Okonjo" in api.asked[0].text, "48117" in api.asked[0].text) == (False, False)
    assert (saved().must_include, set(saved().review)) == (("QX-48117",), {"Okonjo", "QX-48117"})


def test_a_draft_that_proves_nothing_is_refused():
    assert "ANTHROPIC_API_KEY" in refusal(refused_refund(), "--draft", "no refund")
    with judge(lambda asked: NO_CHECKS | {"id": "x", "turn": 1, "must_call": ["lookup_order"]}):
        assert "do not fail" in refusal(refused_refund(), "--draft", "no refund")
