"""What a reader finds behind a run's link, and what stays out of production's way."""

import shutil
import sys
from pathlib import Path

import httpx
import pytest

from tests.support import query, tracemine, write
from tests.support.fake_langfuse import Fault, writes
from tests.support.fake_langfuse.server import PUBLIC_KEY, SECRET_KEY
from tests.support.langfuse_rows import ago, cached_ids, trace_id, trace_rows
from tests.support.pushing import BROKEN, CASE, FIXED, LIVE, SOURCE, connected, trial_traces
from tracemine.config import load_project
from tracemine.delivery.push import BRIEF, pushing
from tracemine.langfuse_api.client import LangfuseError


def page(langfuse):
    return writes.experiment_page(langfuse, list(langfuse.store["experiments"])[-1])


def test_the_page_shows_question_expectation_answer_verdict_and_cost(langfuse, agent):
    write("golden/refund.yaml", CASE | {"history": [{"role": "user", "content": "Hello"}]})
    write("golden/told.yaml", {"id": "told", "input": "Well?", "must_include": ["help"], "reference": "I will help."})
    agent.reply = BROKEN | {"cost": 0.25, "usage": {"prompt_tokens": 1200, "completionTokens": 30, "details": {}}}

    tracemine("run", code=1)

    assert page(langfuse)["refund"] == {
        "input": "I was charged twice.",
        "expectedOutput": "must include: refunded\nmust call: create_refund",
        "output": "I cannot help.",
        "scores": {"tracemine.verdict": "fail: tool not called: create_refund"},
        "cost": 0.25,
    }
    told = page(langfuse)["told"]
    assert (told["expectedOutput"], told["scores"]) == ("I will help.", {"tracemine.verdict": "pass"})
    root = trial_traces(langfuse)[0][0]
    assert (root["type"], root["model"], root["usageDetails"]) == ("GENERATION", "m-1", {"input": 1200, "output": 30})


def test_an_agents_own_spans_give_the_cost_and_its_calls_show_once(langfuse, agent):
    late = []

    def instrumented(request):
        _, trace, parent, _ = agent.headers[-1]["traceparent"].split("-")
        top, tool, model = trace_rows("own", 0, traceId=trace, isRootObservation=False)
        top["parentObservationId"], tool["name"] = parent, "create_refund"
        arrive([top, tool, model | {"totalCost": 0.5, "usageDetails": {"input": 70, "output": 7}}])
        return FIXED

    agent.reply, arrive = instrumented, langfuse.add
    tracemine("run")
    assert page(langfuse)["refund"]["cost"] == 0.5
    arrive = late.extend
    tracemine("run")
    langfuse.add(late)

    assert [[row["name"] for row in rows if row["type"] == "TOOL"] for rows in trial_traces(langfuse)] == [
        ["create_refund"]
    ] * 2


def test_an_agent_may_say_which_tools_it_traces(langfuse, agent):
    calls = [{"name": "lookup_order"}, {"name": "create_refund"}]
    agent.reply = FIXED | {"tool_calls": calls, "traced_tools": ["create_refund"], "cost": 0.1}

    tracemine("run")

    [(root, tool)] = trial_traces(langfuse)
    assert (tool["name"], root["metadata"]["tool_calls"]) == ("lookup_order", [{"name": "create_refund"}])


def test_our_own_spans_are_not_taken_for_the_agents(langfuse, agent):
    for _ in range(2):
        tracemine("run", code=1)

    assert [[row["type"] for row in rows] for rows in trial_traces(langfuse)] == [["SPAN", "TOOL"]] * 2


@pytest.mark.parametrize("name", ["tracemine-golden", "support/golden"])
def test_a_run_on_any_machine_belongs_to_the_mirrored_dataset(langfuse, agent, name):
    tracemine("dataset", "--name", name)
    datasets = langfuse.store["datasets"]
    datasets["another team's"] = datasets[name] | {"id": "theirs", "name": "another team's"}
    shutil.rmtree(".tracemine", ignore_errors=True)

    tracemine("run", code=1)

    assert [experiment["datasetId"] for experiment in langfuse.store["experiments"].values()] == [datasets[name]["id"]]


def test_a_run_that_was_finished_days_after_its_trials_shows_its_pass_rate(langfuse, agent):
    tracemine("run", "--no-push", code=1)
    query("UPDATE trials SET record = json_set(record, '$.started_at', ?)", ago(3 * 24 * 60))

    tracemine("push")

    url, since = f"{langfuse.url}/api/public/experiments", {"fromStartTime": ago(10_000)}
    [experiment] = httpx.get(url, params=since, auth=(PUBLIC_KEY, SECRET_KEY), verify=False).json()["data"]
    assert [score["name"] for score in experiment["scores"]] == ["tracemine.pass_rate"]


def test_reads_that_fail_hold_back_no_trial(langfuse, agent):
    langfuse.fault = lambda request: Fault(500) if request.path.startswith("/v2/") else None

    assert "6 scores, 1 trace delivered" in tracemine("run", code=1).err


@pytest.mark.parametrize("legacy", [False, True], ids=["v4", "v3"])
@pytest.mark.parametrize("known_from", ["history", "Langfuse"])
def test_a_trial_that_the_agent_traced_as_traffic_is_not_pulled(monkeypatch, agent, legacy, known_from):
    def unaware(request):
        langfuse.add(trace_rows("trial", 0, request["input"], FIXED["output"]))
        langfuse.add(trace_rows("someone else", 0))
        langfuse.add(trace_rows("same words, earlier", 5, request["input"], FIXED["output"]))
        return FIXED

    agent.reply = unaware
    with connected(monkeypatch, legacy=legacy) as langfuse:
        tracemine("run", *(["--no-push"] if known_from == "history" else []))
        if known_from == "Langfuse":
            shutil.rmtree(".tracemine")
        assert "Left out 1 trace" in tracemine("pull").out

    assert cached_ids() == {SOURCE["trace_id"], trace_id("someone else"), trace_id("same words, earlier")}


@pytest.mark.parametrize("pushed", [[], ["--no-push"]])
def test_real_users_who_ask_a_trials_question_meanwhile_are_pulled(monkeypatch, agent, pushed):
    def popular(request):
        langfuse.add(trace_rows("trial", 0, request["input"], FIXED["output"]))
        langfuse.add(trace_rows("told otherwise", 0, request["input"], "Which of your two cards was charged?"))
        for number in (1, 2):
            langfuse.add(trace_rows(f"told the same {number}", number / 4, request["input"], FIXED["output"]))
        return FIXED

    agent.reply = popular
    with connected(monkeypatch) as langfuse:
        tracemine("run", *pushed)
        assert "Left out 1 trace" in tracemine("pull").out

    assert cached_ids() == set(map(trace_id, ("source", "told otherwise", "told the same 1", "told the same 2")))


def test_a_trials_separate_stages_and_dressed_up_reply_are_not_pulled(monkeypatch, agent):
    def scattered(request):
        langfuse.add(trace_rows("trial", 0, request["input"], "I have refunded it, שלום!"))
        # Its model call starts after the root, and must not lie in the future when the pull begins.
        call = trace_rows("router", 0.005, request["input"], "billing")[-1]
        langfuse.add([call | {"parentObservationId": None, "isRootObservation": True}])
        langfuse.add(trace_rows("stage", 0, request["input"], "Why two charges?", traceName="rewrite"))
        return FIXED

    agent.reply = scattered
    with connected(monkeypatch) as langfuse:
        tracemine("run")
        assert "Left out 3 traces" in tracemine("pull").out


def test_an_agent_is_told_the_environment_of_trials(langfuse, agent, monkeypatch):
    tracemine("run", code=1)
    assert agent.headers[0]["baggage"] == "langfuse_environment=sdk-experiment"

    monkeypatch.delenv("AGENT_URL")
    monkeypatch.setenv("LANGFUSE_TRACING_ENVIRONMENT", "production")
    write("agent.py", "import json, os\nprint(json.dumps({'output': os.environ['LANGFUSE_TRACING_ENVIRONMENT']}))\n")
    write("tracemine.toml", f'{LIVE}command = ["{Path(sys.executable).as_posix()}", "agent.py"]\n')
    tracemine("run", code=1)

    assert page(langfuse)["refund"]["output"] == "sdk-experiment"


def test_an_outage_early_in_a_run_does_not_keep_it_from_the_mirrored_dataset(langfuse, agent):
    tracemine("dataset")
    run_id = tracemine("run", "--no-push", "--json", code=1).json["run_id"]

    with pushing(load_project(), BRIEF) as push:
        langfuse.fault = lambda request: Fault(401) if "datasets" in request.path or "otel" in request.path else None
        with pytest.raises(LangfuseError):
            push.send_early(run_id, [("refund", 1)], may_trace=False)
        langfuse.fail()
        assert push.deliver().is_complete

    [experiment], [dataset] = (langfuse.store[kind].values() for kind in ("experiments", "datasets"))
    assert experiment["datasetId"] == dataset["id"]
