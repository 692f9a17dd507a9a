"""The whole loop against a Langfuse server: `pytest -m live` for the one that LANGFUSE_BASE_URL names.

It leaves traces, four experiments and a dataset behind, so give it the keys of a scratch project.
"""

import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

import httpx
import pytest
import yaml

from tests.support import query, tracemine, write
from tests.support.langfuse_rows import ago
from tests.support.pushing import BROKEN, FIXED, connected, http_agent
from tracemine.langfuse_api import ids
from tracemine.models.run import TRIAL_ENVIRONMENT

# A process of its own, because Langfuse() takes over the tracing of the process that makes it.
SEED = """
import sys
from langfuse import Langfuse
client = Langfuse(environment=sys.argv[1])
for answer in ("I cannot help.", "I refunded it."):
    request = [{"role": "user", "content": "I was charged twice. Write to dana.levi@example.org."}]
    with client.start_as_current_observation(name="chat", input=request) as root:
        with client.start_as_current_observation(name="lookup_order", as_type="tool", input={"latest": True}) as tool:
            tool.update(output={"charges": [19.99, 19.99]})
        root.update(output=answer, metadata={"note": "long " * 100})
        print(root.trace_id)
client.shutdown()
"""
# What an agent that ignores traceparent does: it traces a trial as ordinary traffic.
ECHO = """
import sys
from langfuse import Langfuse
client = Langfuse(environment=sys.argv[1])
with client.start_as_current_observation(name="chat", input=sys.argv[2]) as root:
    root.update(output=sys.argv[3])
client.shutdown()
"""
INSTRUMENTED = """
from langfuse import get_client, observe

@observe(as_type="tool")
def create_refund():
    return {"ok": True}

@observe()
def answer(request):
    spend = {"usage_details": {"input": 70, "output": 7}, "cost_details": {"total": 0.5}}
    with get_client().start_as_current_observation(name="model", as_type="generation", **spend):
        result = create_refund()
    return {"output": "I refunded it.", "tool_calls": [{"name": "create_refund", "result": result}]}
"""
SPEND = {"usage": {"prompt_tokens": 120, "completion_tokens": 30}, "cost": 0.25}


@pytest.mark.live
def test_the_loop_on_a_real_server(monkeypatch):
    if not all(os.environ.get(f"LANGFUSE_{name}") for name in ("BASE_URL", "PUBLIC_KEY", "SECRET_KEY")):
        pytest.skip("set LANGFUSE_BASE_URL, LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY")
    # A self-hosted server shows a write within about ten seconds, and Cloud may take ten minutes.
    on_cloud = "cloud.langfuse.com" in os.environ["LANGFUSE_BASE_URL"]
    go_round_the_loop(monkeypatch, pause=3, patience=900 if on_cloud else 120)


def test_the_loop_on_a_loopback_server_that_lags(monkeypatch):
    with connected(monkeypatch) as langfuse:
        Path("golden/refund.yaml").unlink()
        langfuse.store["settings"]["lag"] = 0.1
        go_round_the_loop(monkeypatch, pause=0.05, patience=20)


def go_round_the_loop(monkeypatch, pause, patience):
    environment = f"live-{uuid4().hex[:8]}"
    since = (datetime.now(UTC) - timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
    write("tracemine.toml", '[agent]\ntools = "live"\n')
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)

    def eventually(expected, read, *args):
        deadline = time.monotonic() + patience
        while (found := read(*args)) != expected and time.monotonic() < deadline:
            time.sleep(pause)
        assert found == expected

    def pulled():
        tracemine("pull", "--environment", environment, code=None)
        listed = [trace["id"] for trace in tracemine("traces", "--limit", 0, "--json", code=None).json]
        return {trace_id: len(tracemine("show", trace_id, "--json").json["tool_calls"]) for trace_id in listed}

    def on_source(name):
        scores = get("/v3/scores", traceId=bad, name=f"tracemine.{name}")
        return [(score["value"], score["environment"]) for score in scores]

    def items(run_id):
        rows = get(
            "/experiment-items", fromStartTime=since, experimentId=ids.experiment_id(run_id), fields="core,io,scores"
        )
        return {
            row["experimentItemId"]: (
                (row["input"], row["expectedOutput"], row["output"]),
                {score["name"]: score["value"] for score in row["scores"]},
            )
            for row in rows
        }

    def feedback():
        pulled()
        return query("SELECT value FROM scores WHERE name = 'helpful'", database="traces")

    def experiment(run_id):
        rows = get("/experiments", fromStartTime=since, id=ids.experiment_id(run_id), fields="core,scores")
        return [
            (row["datasetId"], row["itemCount"], {score["name"]: score["value"] for score in row["scores"]})
            for row in rows
        ]

    bad, good = subprocess.check_output([sys.executable, "-c", SEED, environment], text=True).split()
    eventually({bad: 1, good: 1}, pulled)
    assert all("long " * 100 in tree for (tree,) in query("SELECT observations FROM trees", database="traces"))
    for helpful in (1, 0):
        score = {"id": f"{environment}-helpful", "traceId": good, "name": "helpful", "dataType": "BOOLEAN"}
        event = {"id": uuid4().hex, "type": "score-create", "timestamp": ago(0), "body": score | {"value": helpful}}
        ask("POST", "/ingestion", json={"batch": [event]})
        eventually([(helpful,)], feedback)

    tracemine("promote", bad, "--id", "refund", "--must-call", "create_refund", "--must-include", "refunded", "--yes")
    assert "dana.levi" not in Path("golden/refund.yaml").read_text(encoding="utf-8")
    tracemine("label", "bad", bad, "--note", "no refund")
    assert tracemine("dataset", "--name", environment, "--json").json["written"] == ["refund"]
    dataset_id = ask("GET", f"/v2/datasets/{environment}")["id"]
    question = yaml.safe_load(Path("golden/refund.yaml").read_text(encoding="utf-8"))["input"]

    with http_agent(monkeypatch) as agent:
        assert tracemine("doctor", "--json").json["ok"]
        for agent.reply, passes in ((BROKEN | SPEND, False), (FIXED | SPEND, True)):
            run_id = tracemine(
                "run", "golden/refund.yaml", "--trials", 2, "--no-push", "--json", code=int(not passes)
            ).json["run_id"]
            pushed = tracemine("push", "--json").json
            assert pushed["delivered"] >= 9
            assert pushed["traces"]["delivered"] == 2

            eventually([(passes, environment)], on_source, "case_passes")
            scores = {f"tracemine.{name}": passes for name in ("passed", "answer", "trajectory")}
            scores["tracemine.verdict"] = "pass" if passes else "fail: tool not called: create_refund"
            texts = question, "must include: refunded\nmust call: create_refund", agent.reply["output"]
            eventually(dict.fromkeys(("refund", "refund#2"), (texts, scores)), items, run_id)
            eventually((("sdk-experiment", 0.25, 120), 1, ["tracemine.verdict"]), first_trial, run_id, since)
            rates = {"tracemine.pass_rate": passes, "tracemine.pass_hat_2": passes}
            eventually([(dataset_id, 2, rates)], experiment, run_id)

        def echoing(request):
            subprocess.check_call([sys.executable, "-c", ECHO, environment, request["input"], FIXED["output"]])
            return FIXED

        verified = tracemine("push", "--verify", "--wait", patience, "--json").json
        assert (verified["accepted"], verified["visible"], verified["traces"]["visible"]) == (22, 22, 4)
        agent.reply = echoing
        tracemine("run")
        eventually(1, lambda: tracemine("pull", "--environment", environment, "--json").json["trials"])

    monkeypatch.delenv("AGENT_URL")
    write("instrumented.py", INSTRUMENTED)
    write("tracemine.toml", '[agent]\ntools = "live"\npython = "instrumented:answer"\n')
    run_id = tracemine("run", "--json").json["run_id"]
    eventually((("sdk-experiment", 0.5, 70), 1, ["tracemine.verdict"]), first_trial, run_id, since)

    eventually([("bad", environment)], on_source, "label")
    assert ["`refund`" in row["content"] for row in get("/comments", objectType="TRACE", objectId=bad)] == [True]

    assert tracemine("dataset", "--name", environment, "--json").json["unchanged"] == ["refund"]
    assert [item["sourceTraceId"] for item in get("/dataset-items", datasetName=environment)] == [bad]
    Path("golden/refund.yaml").unlink()
    write("golden/other.yaml", {"id": "other", "input": "42", "must_include": ["42"]})
    assert tracemine("dataset", "--name", environment, "--json").json["archived"] == ["refund"]
    assert [item["input"] for item in get("/dataset-items", datasetName=environment)] == [{"input": "42"}]

    tracemine("pull", "--since", "1h", "--environment", TRIAL_ENVIRONMENT, code=None)
    assert pulled().keys() == {bad, good}


def first_trial(run_id, since):
    trace_id = ids.trial_trace_id(run_id, "refund", 1)
    rows = get("/v2/observations", traceId=trace_id, fromStartTime=since, fields="basic,usage")
    if not (root := next((row for row in rows if row["id"] == ids.root_span_id(trace_id)), None)):
        return None
    shown = get("/v3/scores", traceId=trace_id, observationId=root["id"])
    return (
        (*{row["environment"] for row in rows}, root["totalCost"], root["usageDetails"].get("input")),
        sum(row["type"] == "TOOL" for row in rows),
        [score["name"] for score in shown],
    )


def get(path, **params):
    return ask("GET", path, params=params)["data"]


def ask(method, path, **options):
    """Use plain HTTP, so that tracemine is not the judge of its own writes."""
    keys = os.environ["LANGFUSE_PUBLIC_KEY"], os.environ["LANGFUSE_SECRET_KEY"]
    url = f"{os.environ['LANGFUSE_BASE_URL'].rstrip('/')}/api/public{path}"
    options |= {"auth": keys, "timeout": 60, "verify": url.startswith("https")}
    while (reply := httpx.request(method, url, **options)).status_code == 429:
        time.sleep(float(reply.headers["Retry-After"]))
    return reply.raise_for_status().json()
