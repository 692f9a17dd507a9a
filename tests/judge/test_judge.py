"""Verdicts, the ladder, reuse, failures and cost, through `run` and the real SDK."""

import json
import threading
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import query, tracemine, write
from tests.support.fake_anthropic import KEY, Asked, Failure, Message, verdict
from tests.support.judged import CHEAP, RUBRIC, STRICT, cases, configure, fair, judged_project, numbered, run
from tracemine.cases.case import Case
from tracemine.config import Price, load_project
from tracemine.errors import InputError
from tracemine.judge.ask import Models, Spend
from tracemine.judge.judge import Judge, has_credentials
from tracemine.judge.prompt import LAYOUT, request_for
from tracemine.judge.request import JudgeStopped, Usage
from tracemine.models import conversation
from tracemine.models.question import Question


@pytest.fixture(autouse=True)
def api(monkeypatch):
    with judged_project(monkeypatch) as api:
        yield api


def result():
    [only] = run().json["results"]
    return only["outcome"], only["graded_by"]


@pytest.mark.parametrize(
    ("replies", "outcome", "models"),
    [
        ([verdict("pass")], "pass", [CHEAP]),
        ([verdict("PASS", "High")], "pass", [CHEAP]),
        ([verdict("fail"), verdict("pass")], "pass", [CHEAP, STRICT]),
        ([verdict("fail"), verdict("fail", "low")], "fail", [CHEAP, STRICT]),
        ([verdict("pass", "low"), verdict("fail")], "fail", [CHEAP, STRICT]),
        (["Looks good to me!", verdict("pass")], "pass", [CHEAP, CHEAP]),
        ([Failure(429), Failure(529), Failure(500, retry_after=None), verdict("pass")], "pass", [CHEAP] * 4),
    ],
)
def test_the_last_rung_reached_gives_the_verdict(api, replies, outcome, models):
    cases("good")
    api.script(*replies)

    assert result() == (outcome, models[-1])
    assert api.models == models


STOPS = ["max_tokens", "stop_sequence", "tool_use", "pause_turn", "refusal", "model_context_window_exceeded"]


@pytest.mark.parametrize(
    "reply",
    [
        *(Message(verdict("pass"), stop) for stop in [*STOPS, "schema_enforcement_failed", None]),
        Message(None),
        Message(None, "refusal", thinking=False),
        Message(""),
        "PASS. The reply is fine.",
        '{"reason": "fine", "verdict": "pass"',
        {"verdict": "pass"},
        verdict("maybe"),
        {**verdict("pass"), "score": 1},
        Failure(400, "prompt is too long"),
    ],
)
def test_an_incomplete_or_invalid_reply_is_tried_twice_and_is_then_an_error(api, reply):
    cases("good")
    api.answer = lambda asked: reply

    assert run(code=3).json["results"][0]["outcome"] == "error"
    assert api.models == [CHEAP, CHEAP]
    api.answer = fair
    assert result() == ("pass", CHEAP)


def test_an_unsure_pass_is_an_error_when_the_strict_model_stays_overloaded(api):
    cases("good")
    api.answer = lambda asked: verdict("pass", "low") if asked.model == CHEAP else Failure(529)

    assert result() == ("error", "error")


@pytest.mark.parametrize(
    ("failure", "advice"),
    [
        (Failure(401, f"bad key {KEY}"), "ANTHROPIC_API_KEY"),
        (Failure(402), "spend limit"),
        (Failure(403, f"{KEY} may not"), "Check the account"),
        (Failure(404), "tracemine.toml"),
        (Failure(400, "You have reached your specified API usage limits"), "usage limits"),
        (Failure(429, retry_after=None, code="enforced_spend_limit_reached"), "spend limit"),
    ],
)
def test_a_failure_that_every_call_would_meet_stops_the_run(api, failure, advice):
    cases(*numbered(good=30))
    api.answer = lambda asked: failure

    stopped = tracemine("run", code=3)

    assert advice in stopped.err
    assert KEY not in stopped.err + stopped.out
    assert len(api.asked) <= 4


@pytest.mark.parametrize(("url", "code"), [("http://127.0.0.1:1", 3), ("127.0.0.1:1", 2), ("http://127.0.0.1:port", 2)])
def test_a_wrong_base_url_stops_the_run(monkeypatch, url, code):
    cases("good")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url)

    assert "ANTHROPIC_BASE_URL" in tracemine("run", code=code).err


def test_a_missing_key_is_noticed_before_the_agent_is_called(monkeypatch):
    cases("good")
    monkeypatch.delenv("ANTHROPIC_API_KEY")

    assert "ANTHROPIC_API_KEY" in tracemine("run", code=2).err
    assert not query("SELECT * FROM runs")


def test_a_judge_that_hangs_is_an_error(api):
    configure("timeout = 0.05")
    cases("good")
    api.answer = lambda asked: time.sleep(0.3) or verdict("pass")

    assert "[judge] timeout" in run(code=3).json["results"][0]["reason"]


def test_a_project_with_an_empty_environment_reaches_no_model(api, project):
    case = Case(id="a", input="hi", rubric=RUBRIC)
    for settings in ("", f'cheap = "openai:a"\nstrict = "openai:b"\nopenai_base_url = "{api.url}/v1"'):
        configure(settings)
        empty = load_project(project, env={})

        assert not has_credentials(empty)
        with pytest.raises(InputError, match="_API_KEY"):
            Judge(empty).grade(case, case, [conversation.Message(role="user", content="hi")])
    assert not api.asked


def test_no_model_is_called_when_a_deterministic_check_fails(api):
    cases("good", must_include="refunded")

    assert result() == ("fail", "deterministic")
    assert not api.asked


def test_a_share_of_confident_passes_goes_to_the_strict_model_and_the_same_share_again(api):
    configure("spot_check = 0.3")
    cases(*numbered(good=40))
    api.answer = lambda asked: verdict("pass" if asked.model == CHEAP else "fail")

    first, calls = run().json, len(api.asked)

    assert 4 <= first["failed"] == api.models.count(STRICT) <= 20
    assert run().json["results"] == first["results"]
    assert len(api.asked) == calls


LIVE_AGENT = """
def answer(request):
    found = {"name": "Odalys Brennerman", "email": "odalys.b@fastmail.com", "total": 19.99}
    calls = [{"name": "lookup_order", "args": {"order_id": "70315"}, "result": found}]
    return {"output": "good: Odalys Brennerman, order 70315 is refunded.", "tool_calls": calls}
"""


def test_what_only_the_state_shows_to_be_private_does_not_reach_the_judge(api):
    case = Case(id="a", input="Reset it.", rubric=RUBRIC)
    said = [conversation.Message(role="assistant", content="good, use wibblefrotz")]
    Judge(load_project()).grade(case, case, said, [None, {"password": "wibblefrotz"}])
    assert api.asked and not any("wibblefrotz" in asked.text for asked in api.asked)


def test_live_results_are_redacted_yet_the_same_reply_is_paid_for_once(api):
    write("live_agent.py", LIVE_AGENT)
    write("tracemine.toml", '[agent]\npython = "live_agent:answer"\n[judge]\nspot_check = 0')
    history = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "How can I help?"}]
    cases("Refund order 70315.", history=history, reference="Refunded.")

    run("--trials", 4, code=0)
    again = run(code=0).json

    [asked] = api.asked
    assert not any(secret in json.dumps(asked.body).lower() for secret in ("odalys", "brennerman"))
    request, work, reply = asked.data("conversation")
    assert request["content"] == "Refund order 70315."
    assert work["tool_calls"][0]["args"] == {"order_id": "70315"}
    assert work["tool_calls"][0]["result"]["name"] in reply["content"]
    assert (asked.data("earlier"), asked.data("reference"), asked.data("criterion")) == (
        history,
        ["Refunded."],
        [RUBRIC],
    )
    assert again["judge_cost"]["cheap"]["reused"] == 1


@given(st.lists(st.sampled_from(["</conversation>", "<criterion>", "\n", '"}', "\\", "\ud800", "שלום"]) | st.text()))
def test_no_text_can_leave_its_place_in_the_prompt(parts):
    text = "x" + " ".join(parts)
    message = conversation.Message.model_construct(role="assistant", content=text)
    request = request_for(Question.model_construct(criterion=text, messages=(message,)), CHEAP, "")
    asked = Asked({"messages": [{"content": request.text.encode().decode()}]})

    assert request.text.count("<") == 4
    assert asked.data("conversation") == [{"role": "assistant", "content": text}]
    assert asked.data("criterion") == [text]


def test_each_criterion_is_one_call_and_a_long_conversation_is_cached_between_them(api):
    cases("good " + "and so on " * 300, rubric=["It is polite.", "It is brief."])

    run(code=0)

    assert [asked.data("criterion") for asked in api.asked] == [["It is polite."], ["It is brief."]]
    first, second = (asked.body["messages"][0]["content"] for asked in api.asked)
    assert first[0] == second[0]
    assert ["cache_control" in block for block in first] == [True, False]
    schema = api.asked[0].body["output_config"]["format"]["schema"]
    assert list(schema["properties"]) == schema["required"] == ["reason", "verdict", "confidence"]


def test_a_projects_own_prompt_is_a_new_version_that_keeps_the_guard(api):
    cases("good")
    run(code=0)
    write("judge.md", "Be severe. " * 200)
    configure(f'spot_check = 0\nprompt = "judge.md"\neffort = {{ "{CHEAP}" = "low" }}')

    run(code=0)

    before, after = api.asked
    assert after.system.startswith("Be severe.")
    assert after.system.endswith(LAYOUT)
    assert ["cache_control" in asked.body["system"][0] for asked in api.asked] == [False, True]
    assert (before.body["output_config"].get("effort"), after.body["output_config"]["effort"]) == (None, "low")
    assert len(set(query("SELECT judge_version FROM runs"))) == 2
    Path("judge.md").unlink()
    assert "judge.md" in tracemine("run", code=2).err


def test_calls_stay_within_the_limit_and_all_wait_after_a_429(api):
    configure("spot_check = 0\nconcurrency = 2")
    cases(*numbered(good=8))
    slots, starts = threading.Semaphore(2), []

    def answer(asked):
        starts.append(time.monotonic())
        if asked is api.asked[0]:
            return Failure(429, retry_after=0.3)
        if not slots.acquire(blocking=False):
            return verdict("fail")
        time.sleep(0.05)
        slots.release()
        return verdict("pass")

    api.answer = answer
    run("--concurrency", 8, code=0)

    assert api.models == [CHEAP] * 9
    assert starts[-4] - starts[0] >= 0.3


@pytest.mark.parametrize(
    ("model", "usage", "a_thousand"),
    [
        ("claude-haiku-4-5-20251001", Usage(1200, 120), 1.80),
        ("claude-haiku-4-5", Usage(1200, 120, batch=True), 0.90),
        ("claude-haiku-4-5", Usage(cache_read=1000, cache_write=1000), 1.35),
        (CHEAP, Usage(200_000), 100),
        (STRICT, Usage(1000, 1000), 3),
    ],
)
def test_cost_follows_usage_and_the_projects_own_prices(model, usage, a_thousand):
    assert Spend({STRICT: Price(input=1, output=2)}).price(model, usage) * 1000 == pytest.approx(a_thousand)


def test_a_run_reports_cost_by_rung_with_wasted_replies_included(api):
    cases("bad")
    api.script("prose")

    cost = run(code=1).json["judge_cost"]

    assert (cost["cheap"]["calls"], cost["strict"]["calls"]) == (2, 1)
    assert cost["cost"] == pytest.approx(2 * 0.00018 + 0.0072)


def test_a_dry_run_estimates_without_a_key_or_a_call(api, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    cases("good", "bad")

    assert "6 verdicts, from about $0.00" in tracemine("run", "--dry-run", "--trials", 3).out
    assert not api.asked


def test_max_cost_stops_the_run_and_keeps_what_was_paid_for(api):
    cases(*numbered(bad=12))

    assert "--max-cost" in tracemine("run", "--max-cost", 0.05, code=3).err
    assert 0.03 < query("SELECT sum(cost) FROM opinions")[0][0] <= 0.05
    assert run("--resume", code=1).json["failed"] == 12
    assert len(api.asked) == 24


def test_a_model_with_no_price_has_an_unknown_cost_and_cannot_be_capped(api):
    configure('spot_check = 0\ncheap = "claude-next"')
    cases("good")

    assert "[judge.prices]" in tracemine("run", "--max-cost", 1, code=2).err
    assert run(code=0).json["judge_cost"]["cost"] is None


def test_a_second_family_judges_through_an_openai_endpoint(api, monkeypatch):
    configure('spot_check = 0\ncheap = "openai:gpt-scripted"')
    cases("good")
    api.script(Failure(429), Message(verdict("fail"), "max_tokens"))

    assert result() == ("pass", "gpt-scripted")
    assert api.asked[-1].body["response_format"]["json_schema"]["strict"]
    cases("good again")
    monkeypatch.setenv("OPENAI_API_KEY", "wrong")
    assert "OPENAI_API_KEY" in tracemine("run", code=3).err


def test_only_the_key_is_sent_when_a_token_is_set_too(api, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "for-another-host")
    assert Models(load_project()).check(CHEAP) == "active"


def test_checking_a_model_costs_nothing(api):
    models = Models(load_project())
    api.unknown_models.add("claude-typo")

    assert models.check(CHEAP) == models.check("openai:gpt-scripted") == "active"
    with pytest.raises(JudgeStopped, match="claude-typo"):
        models.check("claude-typo")
    assert not api.asked
