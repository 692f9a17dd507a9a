"""Scripted turns, the simulated user, checkpoints, and the judge's part in a run."""

import json

import pytest

from tests.support import query, tracemine
from tests.support.fake_anthropic import Failure, FakeAnthropic, verdict
from tests.support.running import cases, http_agent, outcomes, reasons

NO_SPOT_CHECK = "[judge]\nspot_check = 0"


@pytest.fixture
def api(monkeypatch):
    with FakeAnthropic() as api:
        for name, value in api.env.items():
            monkeypatch.setenv(name, value)
        yield api


def ok(request):
    return {"output": f"ok {request['input']}"}


def careful(request):
    if request["input"] == "Yes":
        return {"output": "ok, refunded", "tool_calls": [{"name": "refund", "result": 1}], "cost": 0.25}
    return {"output": "Shall I refund 19.99?", "tool_calls": [{"name": "lookup"}], "cost": 0.5}


ASKS_FIRST = {
    "input": None,
    "must_include": ["19.99", "refunded"],
    "equals": "ok, refunded",
    "turns": [{"input": "Refund me", "must_not_call": "refund"}, {"input": "Yes", "must_call": "refund"}],
}


def test_each_turn_is_checked_alone_and_the_case_over_all_of_them():
    cases(ASKS_FIRST)
    with http_agent(careful) as seen:
        assert tracemine("run", "--json").json["cost"] == 0.75

    assert [message["role"] for message in seen[1]["messages"]] == ["user", "assistant", "tool", "assistant", "user"]
    assert seen[0]["trial_id"] == seen[1]["trial_id"]


def test_an_agent_that_refunds_before_it_asks_fails_that_turn_also_when_regraded():
    cases(ASKS_FIRST)
    with http_agent(lambda request: careful({"input": "Yes"})):
        played = reasons(tracemine("run", "--json", code=1))

    assert played == reasons(tracemine("run", "--regrade", "latest", "--json", code=1))
    assert played == ["turn 1: forbidden call: refund"]


def test_a_turns_rubric_is_judged_on_the_conversation_up_to_that_turn(api):
    cases({"input": "first", "turns": [{"input": "second", "rubric": "Polite."}, {"input": "third"}]})
    with http_agent(ok, NO_SPOT_CHECK):
        tracemine("run")

    [asked] = api.asked
    assert "ok second" in asked.text
    assert "third" not in asked.text


def test_seven_of_eight_checkpoints_fail_with_partial_credit():
    points = [{"name": "reply", "must_include": "ok", "weight": 7}, {"name": "notify", "must_call": "send"}]
    cases({"checkpoints": points}, {"checkpoints": points[:1]})
    with http_agent(ok):
        results = tracemine("run", "--json", code=1).json["results"]

    assert [(row["outcome"], round(row["credit"], 2)) for row in results] == [("fail", 0.44), ("pass", 1)]
    assert results[0]["reason"] == "checkpoint notify: tool not called: send"


def test_a_checkpoints_rubric_earns_credit_even_when_the_trial_has_failed(api):
    points = [{"name": "tone", "rubric": "Polite."}, {"name": "act", "must_call": "send", "rubric": "Sends."}]
    cases({"checkpoints": points, "rubric": "Whole."})
    with http_agent(ok, NO_SPOT_CHECK):
        [row] = tracemine("run", "--json", code=1).json["results"]

    assert (row["credit"], row["graded_by"], len(api.asked)) == (0.25, "deterministic", 1)


def says(message):
    return {"done": not message, "message": message}


def test_a_simulated_user_talks_until_done_and_sees_neither_checks_nor_tools(api):
    api.script(says("Refund me"), says("Yes"), says(""))
    cases({"input": None, "must_call": "refund", "user": {"goal": "Get the money back."}})
    with http_agent(careful) as seen:
        tracemine("run")

    assert [request["input"] for request in seen] == ["Refund me", "Yes"]
    assert "Get the money back." in api.asked[2].system
    assert "ok, refunded" in api.asked[2].text
    assert "lookup" not in json.dumps(api.asked[2].body)


def test_a_simulated_user_stops_at_its_turn_limit(api):
    api.answer = lambda asked: says("And?")
    cases({"user": {"goal": "Chat.", "max_turns": 3}})
    with http_agent(ok) as seen:
        tracemine("run")

    assert [request["input"] for request in seen] == ["hi", "And?", "And?"]


def test_what_a_live_tool_revealed_is_hidden_from_the_simulated_user_but_not_from_the_agent(api):
    api.answer = lambda asked: says(f"Yes, {asked.data('conversation')[-1]['content'].split()[-1]}")
    cases({"user": {"goal": "Confirm.", "max_turns": 2}})
    with http_agent(lambda request: {"output": "ok, shall I write to dana.levi@fastmail.com"}) as seen:
        tracemine("run")

    assert "dana.levi" not in api.asked[0].text
    assert seen[1]["input"] == "Yes, dana.levi@fastmail.com"


@pytest.mark.parametrize("reply", ["prose", says(""), {"done": False, "message": " "}])
def test_a_simulated_user_that_fails_is_an_error_and_not_the_agents(api, reply):
    api.answer = lambda asked: reply
    cases({"input": None, "user": {"goal": "Chat."}})
    with http_agent(ok):
        assert reasons(tracemine("run", "--json", code=3))[0].startswith("the simulated user failed")


def test_only_a_trial_that_passes_its_other_checks_reaches_the_judge(api):
    api.answer = lambda asked: verdict("fail" if "rude" in asked.text else "pass")
    rubric = {"rubric": "Polite."}
    cases(rubric, {**rubric, "input": "rude"}, {**rubric, "input": "skipped", "must_call": "send"})
    with http_agent(ok, NO_SPOT_CHECK):
        result = tracemine("run", code=1)

    assert query("SELECT passed, graded_by, judge_passed FROM results ORDER BY case_id") == [
        (1, "claude-haiku-5-5", 1),
        (0, "claude-opus-5-5", 0),
        (0, "deterministic", None),
    ]
    assert not any("skipped" in asked.text for asked in api.asked)
    assert "never been calibrated" in result.err
    assert query("SELECT * FROM unjudged_trials") == []


def test_a_refused_key_stops_the_run_and_resuming_judges_the_answer_already_given(api):
    api.script(Failure(401))
    cases(*[{"rubric": "Polite.", "input": str(number)} for number in range(5)])
    with http_agent(ok, NO_SPOT_CHECK) as seen:
        assert "ANTHROPIC_API_KEY" in tracemine("run", "--concurrency", 1, code=3).err
        assert len(seen) == 1

        assert outcomes(tracemine("run", "--resume", "--json")) == ["pass"] * 5

    assert len(seen) == 5


def test_max_cost_stops_the_run(api):
    cases(*[{"rubric": "Polite.", "input": str(number)} for number in range(20)])
    with http_agent(ok, NO_SPOT_CHECK):
        result = tracemine("run", "--max-cost", 0.001, "--concurrency", 1, "--json", code=3)

    assert len(api.asked) == result.json["passed"] < 20
    assert "--max-cost" in result.err


def test_batch_plays_every_trial_and_then_judges_them_together(api):
    cases(*[{"rubric": "Polite.", "input": str(number)} for number in range(6)])
    with http_agent(ok, NO_SPOT_CHECK):
        assert outcomes(tracemine("run", "--batch", "--json")) == ["pass"] * 6

    assert len(api.batches) == 1
    assert sum(not asked.batch for asked in api.asked) <= 1


def test_trial_shows_the_whole_record():
    cases({**ASKS_FIRST, "history": [{"role": "user", "content": "[/INST] \x1b[2J"}], "must_call": "notify"})
    with http_agent(lambda request: {**careful(request), "model": "m-1", "usage": {"input_tokens": 600}}):
        tracemine("run", code=1)

    page, record = tracemine("trial", "c0").out, tracemine("trial", "c0", 1, "--run", "latest", "--json").json

    for part in ("FAIL c0  trial 1", "1,200 input_tokens", "[/INST]", "lookup", "turn 2: must_call", "called: notify"):
        assert part in page
    assert "\x1b" not in page
    assert [turn["reply"]["cost"] for turn in record["turns"]] == [0.5, 0.25]
    assert "no trial 2" in tracemine("trial", "c0", 2, code=2).err
    assert "No run has a trial" in tracemine("trial", "c9", code=2).err
