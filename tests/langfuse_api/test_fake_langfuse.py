"""The loopback Langfuse's read side answers as a real 4.16 server was recorded answering."""

import json

import httpx
import pytest

from tests.support import shared
from tests.support.fake_langfuse import FakeLangfuse
from tests.support.fake_langfuse.server import PUBLIC_KEY, SECRET_KEY
from tracemine.traces import rows

KEYS = {
    "no Authorization header": None,
    "no credentials": None,
    "wrong secret key": (PUBLIC_KEY, "wrong"),
    "keys swapped": (SECRET_KEY, PUBLIC_KEY),
    "wrong public key, right secret key": ("wrong", SECRET_KEY),
}
SCENARIOS = """health projects auth-401 legacy-routes scores-read observations-all-fields observations-errors
    observations-field-groups observations-filters observations-level-error observations-limit observations-no-root
    observations-paging observations-roots observations-roots-io observations-session observations-trace-any-of"""


def recorded(name):
    return json.loads(shared(f"langfuse/recorded/{name}.json").read_text(encoding="utf-8"))["exchanges"]


def replayable(exchange):
    """Leave out writes, shortened replies, and the routes and filters that tracemine never uses."""
    request = exchange["request"]
    on_text = any(f'"column":"{column}"' in request["query"].get("filter", "") for column in ("input", "metadata"))
    on_value = request["query"].keys() & {"value", "valueMax"}
    unused = request["path"].removeprefix("/api/public") in ("/observations", "/sessions", "/scores")
    return request["method"] == "GET" and not (exchange.get("trimmed") or on_text or on_value or unused)


def comparable(body):
    """The real server breaks ties between start times by a hash, so only the order of the times is compared."""
    data = body.get("data")
    if not (data and "startTime" in data[0]):
        return body
    # It also gives a latency of 0 as null under some field groups.
    data = [row | {"latency": row["latency"] or 0} for row in data]
    untied = [row for row in data if not body["meta"] or row["startTime"] != data[-1]["startTime"]]
    return [row["startTime"] for row in data], sorted(untied, key=lambda row: row["id"]), body["meta"].keys()


@pytest.fixture(scope="module")
def server():
    with FakeLangfuse(recorded("observations-all-fields")[0]["response"]["body"]["data"]) as fake:
        bodies = [exchange["response"]["body"] for exchange in recorded("scores-read")]
        fake.scores = {s["id"]: s for body in bodies for s in body.get("data", []) if "queueId" in s}
        with httpx.Client(base_url=fake.url, verify=False) as client:
            yield client


@pytest.mark.parametrize("scenario", SCENARIOS.split())
def test_reads_match_the_recording(server, scenario):
    exchanges = list(filter(replayable, recorded(scenario)))
    assert exchanges
    for exchange in exchanges:
        request, real, label = exchange["request"], exchange["response"], exchange["label"]
        reply = server.get(request["path"], params=request["query"], auth=KEYS.get(label, (PUBLIC_KEY, SECRET_KEY)))

        assert reply.status_code == real["status"], label
        if reply.is_success:
            assert comparable(reply.json()) == comparable(real["body"]), label
        else:
            assert type(reply.json().get("error")) is type(real["body"].get("error")), label


def test_a_v3_trace_reads_as_the_recorded_one_does():
    real = next(
        exchange["response"]["body"] for exchange in recorded("legacy-mode") if exchange["label"] == "one trace"
    )
    shared_by_rows = {key: real[key] for key in ("userId", "sessionId", "tags")} | {"traceName": real["name"]}
    with FakeLangfuse([row | shared_by_rows for row in real["observations"]], legacy=True) as fake:
        ours = httpx.get(
            f"{fake.url}/api/public/traces/{real['id']}", auth=(PUBLIC_KEY, SECRET_KEY), verify=False
        ).json()

    def read(trace):
        return [row.model_dump(exclude={"updated_at", "cost"}) for row in rows.unpack(trace | {"scores": []})]

    assert read(ours) == read(real)
