"""The whole loop against a Langfuse server: `pytest -m live` for the one that LANGFUSE_BASE_URL names.

It leaves traces, two experiments and a dataset behind, so give it the keys of a scratch project.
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

from tests.support import tracemine, write
from tests.support.pushing import BROKEN, FIXED, connected, http_agent
from tracemine.langfuse_api import ids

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
        root.update(output=answer)
        print(root.trace_id)
client.shutdown()
"""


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
        tracemine("pull", "--since", "1h", "--environment", environment, code=None)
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
            row["experimentItemId"]: (row["output"], {score["name"]: score["value"] for score in row["scores"]})
            for row in rows
        }

    def experiment(run_id):
        rows = get("/experiments", fromStartTime=since, id=ids.experiment_id(run_id), fields="core,scores")
        return [(row["itemCount"], {score["name"]: score["value"] for score in row["scores"]}) for row in rows]

    bad, good = subprocess.check_output([sys.executable, "-c", SEED, environment], text=True).split()
    eventually({bad: 1, good: 1}, pulled)

    tracemine("promote", bad, "--id", "refund", "--must-call", "create_refund", "--must-include", "refunded", "--yes")
    assert "dana.levi" not in Path("golden/refund.yaml").read_text(encoding="utf-8")
    tracemine("label", "bad", bad, "--note", "no refund")

    with http_agent(monkeypatch) as agent:
        assert tracemine("doctor", "--json").json["ok"]
        for agent.reply, passes in ((BROKEN, False), (FIXED, True)):
            run_id = tracemine(
                "run", "golden/refund.yaml", "--trials", 2, "--no-push", "--json", code=int(not passes)
            ).json["run_id"]
            pushed = tracemine("push", "--json").json
            assert pushed["delivered"] >= 9
            assert pushed["traces"]["delivered"] == 2

            eventually([(passes, environment)], on_source, "case_passes")
            scores = {f"tracemine.{name}": passes for name in ("passed", "answer", "trajectory")}
            eventually(dict.fromkeys(("refund", "refund#2"), (agent.reply["output"], scores)), items, run_id)
            rates = {"tracemine.pass_rate": passes, "tracemine.pass_hat_2": passes}
            eventually([(2, rates)], experiment, run_id)

    eventually([("bad", environment)], on_source, "label")
    assert ["`refund`" in row["content"] for row in get("/comments", objectType="TRACE", objectId=bad)] == [True]
    verified = tracemine("push", "--verify", "--wait", patience, "--json").json
    assert (verified["accepted"], verified["visible"], verified["traces"]["visible"]) == (18, 18, 4)

    assert tracemine("dataset", "--name", environment, "--json").json["written"] == ["refund"]
    assert tracemine("dataset", "--name", environment, "--json").json["unchanged"] == ["refund"]
    assert [item["sourceTraceId"] for item in get("/dataset-items", datasetName=environment)] == [bad]
    Path("golden/refund.yaml").unlink()
    write("golden/other.yaml", {"id": "other", "input": "42", "must_include": ["42"]})
    assert tracemine("dataset", "--name", environment, "--json").json["archived"] == ["refund"]
    assert [item["input"] for item in get("/dataset-items", datasetName=environment)] == [{"input": "42"}]

    tracemine("pull", "--since", "1h", "--environment", ids.ENVIRONMENT, code=None)
    assert pulled().keys() == {bad, good}


def get(path, **params):
    """Read with plain HTTP, so that tracemine is not the judge of its own writes."""
    keys = os.environ["LANGFUSE_PUBLIC_KEY"], os.environ["LANGFUSE_SECRET_KEY"]
    url = f"{os.environ['LANGFUSE_BASE_URL'].rstrip('/')}/api/public{path}"
    while (
        reply := httpx.get(url, params=params, auth=keys, timeout=60, verify=url.startswith("https"))
    ).status_code == 429:
        time.sleep(float(reply.headers["Retry-After"]))
    return reply.raise_for_status().json()["data"]
