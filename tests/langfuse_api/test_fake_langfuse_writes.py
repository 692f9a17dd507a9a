"""The loopback Langfuse takes writes as a real 4.16 server was recorded taking them, and we send what that accepted."""

import json
import os
import subprocess
import sys
from importlib.metadata import version

import httpx
import pytest

from tests.support import shared, tracemine, write
from tests.support.fake_langfuse import FakeLangfuse
from tests.support.fake_langfuse.server import PUBLIC_KEY, SECRET_KEY
from tests.support.fake_langfuse.writes import attributes, spans_in
from tests.support.pushing import CASE, connected, http_agent, posts

SCENARIOS = """scores-ingestion-success scores-ingestion-partial-failure scores-ingestion-boolean-true
    scores-ingestion-missing-id scores-environment scores-resend-same scores-resend-changed scores-resend-other-date
    scores-resend-other-fields experiment-otlp otlp-edge-cases datasets comments"""
# What depends on the moment of reading, and routes that tracemine never uses.
NOT_MODELLED = ("at once", "earlier version", "legacy", "no experiment", "observations")
UNSTABLE = {"createdAt", "updatedAt", "message", "error", "errors", "endTime"}


def recorded(name):
    return json.loads(shared(f"langfuse/recorded/{name}.json").read_text(encoding="utf-8"))["exchanges"]


def essence(path, body):
    """Return the part of a reply that does not depend on the clock, on generated ids or on wording."""
    rows = body.get("data") if isinstance(body.get("data"), list) else [body]
    if path.endswith("/ingestion"):
        return [sorted((entry["id"], entry["status"]) for entry in body[key]) for key in ("successes", "errors")]
    if path.endswith("/otel/v1/traces"):
        return body.get("name")
    if "/experiment" in path:
        keys = ("id", "name", "itemCount", "datasetId", "experimentItemId", "traceId", "level", "environment")
        return sorted(str([row.get(key) for key in keys]) for row in rows)
    generated = {"datasetId"} if "/dataset-items" in path or "/scores" in path else {"id"}
    kept = [{key: row[key] for key in row.keys() - UNSTABLE - generated} for row in rows]
    return sorted(kept, key=lambda row: row.get("id", ""))


@pytest.mark.parametrize("scenario", SCENARIOS.split())
def test_writes_match_the_recording(scenario):
    seeded = recorded("observations-all-fields")[0]["response"]["body"]["data"]
    exchanges = [
        exchange
        for exchange in recorded(scenario)
        if not exchange.get("trimmed")
        and not any(word in exchange["label"] for word in NOT_MODELLED)
        and not exchange["request"]["path"].endswith("/observations")
    ]
    assert len(exchanges) > 1
    with FakeLangfuse(seeded) as fake, httpx.Client(auth=(PUBLIC_KEY, SECRET_KEY), verify=False) as client:
        for exchange in exchanges:
            request, real, label = exchange["request"], exchange["response"], exchange["label"]
            body = request.get("body")
            reply = client.request(
                request["method"],
                fake.url + request["path"],
                params=request["query"],
                content=body if isinstance(body, str | None) else json.dumps(body),
                headers={name: value for name, value in request["headers"].items() if name.lower() == "content-type"},
            )

            assert reply.status_code == real["status"], label
            if reply.is_success:
                assert essence(request["path"], reply.json()) == essence(request["path"], real["body"]), label
            if reply.is_success and "/experiment" in request["path"] and "scores" in request["query"].get("fields", ""):
                ours, theirs = (
                    [{s["id"] for s in row["scores"]} for row in b["data"]] for b in (reply.json(), real["body"])
                )
                assert ours == theirs, label


def shapes(value, path=""):
    """Return each path in a JSON document with the type of what is there."""
    if isinstance(value, dict):
        return {shape for key in value.keys() - {"metadata"} for shape in shapes(value[key], f"{path}.{key}")}
    if isinstance(value, list):
        return {shape for member in value for shape in shapes(member, f"{path}[]")}
    return {(path, type(value))}


def test_what_we_send_has_the_shape_that_the_real_server_accepted(monkeypatch):
    with connected(monkeypatch) as langfuse, http_agent(monkeypatch):
        write("golden/refund.yaml", CASE | {"reference": "I refunded it."})
        tracemine("run", "--trials", 2, code=1)
    accepted = [
        exchange["request"]
        for name in ("experiment-otlp", "scores-ingestion-success", "scores-resend-other-fields")
        for exchange in recorded(name)
    ]

    for path in ("/ingestion", "/otel/v1/traces"):
        theirs = [request["body"] for request in accepted if request["path"].endswith(path)]
        assert shapes([request.json for request in posts(langfuse, path)]) <= shapes(theirs)
    real_root, real_tool = spans_in(theirs[0])[:2]
    root, tool = spans_in(posts(langfuse, "/otel/v1/traces")[0].json)[:2]
    optional = {"langfuse.experiment.description", "langfuse.experiment.metadata.commit"}
    assert attributes(real_root).keys() - optional <= attributes(root).keys()
    assert attributes(real_tool).keys() - optional - {"langfuse.observation.input"} <= attributes(tool).keys()


@pytest.mark.skipif(version("langfuse").startswith("3."), reason="the real server was recorded with later SDKs")
def test_the_real_sdk_fares_as_it_did_on_the_real_server():
    """Its experiment is stored, and its scores, which it sends as an array, are refused."""
    script = """
from langfuse import Evaluation, Langfuse
client = Langfuse()
client.run_experiment(
    name="sdk", data=[{"input": "a"}, {"input": "b"}], task=lambda item, **_: "ok",
    evaluators=[lambda **_: Evaluation(name="exact", value=1.0)],
)
client.shutdown()
"""
    with FakeLangfuse() as fake:
        subprocess.run([sys.executable, "-c", script], env=os.environ | fake.env, check=True, capture_output=True)

    [experiment_id] = fake.store["experiments"]
    assert sorted(item["input"].strip('"') for item in fake.store["items", experiment_id].values()) == ["a", "b"]
    assert posts(fake, "/scores")
    assert not fake.scores
