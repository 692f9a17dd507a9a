"""A Langfuse project over plain HTTP, so that tracemine is not the judge of its own writes."""

import os
import re
import time
from contextlib import contextmanager
from uuid import uuid4

import httpx
import pytest

from tests.support.langfuse_rows import ago, langfuse
from tracemine.delivery import mainline
from tracemine.hosts import LANGFUSE, Sources, base_url
from tracemine.langfuse_api import ids

_SWAYS_A_TEST = re.compile(r"(LANGFUSE|LF|OTEL|ANTHROPIC|OPENAI|AGENT|TRACEMINE|GIT)_")


@contextmanager
def real_server(monkeypatch):
    """Yield the project that the environment names, with nothing else left there to sway a test."""
    names = {
        "LANGFUSE_BASE_URL": LANGFUSE.hosts,
        "LANGFUSE_PUBLIC_KEY": ("LANGFUSE_PUBLIC_KEY", "LF_PUBLIC_KEY"),
        "LANGFUSE_SECRET_KEY": LANGFUSE.keys,
    }
    given = {name: Sources(os.environ, {}).first(*spellings)[1] for name, spellings in names.items()}
    if not all(given.values()):
        (pytest.fail if any(given.values()) else pytest.skip)(f"set {', '.join(given)}")
    given["LANGFUSE_BASE_URL"] = base_url(given["LANGFUSE_BASE_URL"])
    for name in (*filter(_SWAYS_A_TEST.match, os.environ), *mainline._PULL_REQUEST, *mainline._BRANCH):
        monkeypatch.delenv(name, raising=False)
    for name, value in (given | {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1", "GIT_CONFIG_GLOBAL": os.devnull}).items():
        monkeypatch.setenv(name, value)
    # A self-hosted server shows a write within about ten seconds. Cloud may take ten minutes, and limits requests.
    pause, patience = (10, 900) if "cloud.langfuse.com" in given["LANGFUSE_BASE_URL"] else (1, 180)
    yield Server(pause, patience, is_real=True)


@contextmanager
def loopback_server(legacy):
    with langfuse(legacy=legacy, version="4.16.0") as fake:
        fake.store["settings"]["lag"], fake.unmerged = 0.1, True
        yield Server(pause=0.05, patience=20, is_real=False)


class Server:
    def __init__(self, pause, patience, is_real):
        self.pause, self.patience, self.is_real = pause, patience, is_real
        self.url = os.environ["LANGFUSE_BASE_URL"]
        self._keys = os.environ["LANGFUSE_PUBLIC_KEY"], os.environ["LANGFUSE_SECRET_KEY"]
        self.environment = f"live-{uuid4().hex[:8]}"
        """This test's own, which keeps it apart from earlier tests and from other traffic."""
        self.since = ago(60)
        self.project_id = self.get("/projects")[0]["id"]
        self.is_legacy = self._send("GET", "/v2/observations", params={"fromStartTime": ago(0)}).status_code == 404

    def eventually(self, expected, read, *args, **options):
        deadline = time.monotonic() + self.patience
        while (found := read(*args, **options)) != expected and time.monotonic() < deadline:
            time.sleep(self.pause)
        assert found == expected, f"expected {expected!r}, but found {found!r}"

    def ask(self, method, path, **options):
        reply = self._send(method, path, **options)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text[:500]}"
        return reply.json()

    def get(self, path, **params):
        return self.ask("GET", path, params=params)["data"]

    def values(self, **filters):
        return [score["value"] for score in self.get("/v3/scores", limit=100, **filters)]

    def rows(self, trace_id):
        """Return a trace's observations, each with its `cost`."""
        if self.is_legacy:
            reply = self._send("GET", f"/traces/{trace_id}")
            rows = [] if reply.status_code == 404 else reply.raise_for_status().json()["observations"]
        else:
            rows = self.get("/v2/observations", traceId=trace_id, fromStartTime=self.since, fields="basic,usage")
        return [row | {"cost": row.get("calculatedTotalCost" if self.is_legacy else "totalCost")} for row in rows]

    def trial(self, run_id, case_id="refund", number=1):
        """Return what a trial's trace shows, or None until its root is there."""
        trace_id = ids.trial_trace_id(run_id, case_id, number)
        rows = self.rows(trace_id)
        if not (root := next((row for row in rows if row["id"] == ids.root_span_id(trace_id)), None)):
            return None
        usage = root["usageDetails"] or {}
        return {
            "environments": {row["environment"] for row in rows},
            "tools": [row["name"] for row in rows if row["type"] == "TOOL"],
            "spend": (root["cost"] or 0, usage.get("input", 0), usage.get("output", 0)),
            "on the root": self.values(traceId=trace_id, observationId=root["id"]),
        }

    def score(self, event_id, timestamp, **body):
        event = {"id": event_id, "type": "score-create", "timestamp": timestamp, "body": {"dataType": "BOOLEAN"} | body}
        assert not self.ask("POST", "/ingestion", json={"batch": [event]})["errors"]

    def trace(self, question, minutes_ago, tags=()):
        """Send a trace of one span, and return its id."""
        texts = {"environment": self.environment, "observation.input": question, "observation.output": "It shipped."}
        values = {key: {"stringValue": text} for key, text in texts.items()}
        if tags:
            values["trace.tags"] = {"arrayValue": {"values": [{"stringValue": tag} for tag in tags]}}
        start = str(time.time_ns() - minutes_ago * 60 * 10**9)
        span = {"traceId": uuid4().hex, "spanId": uuid4().hex[:16], "name": "chat", "kind": 1}
        span |= {"startTimeUnixNano": start, "endTimeUnixNano": start}
        span["attributes"] = [{"key": f"langfuse.{key}", "value": value} for key, value in values.items()]
        export = {
            "resourceSpans": [
                {"resource": {"attributes": []}, "scopeSpans": [{"scope": {"name": "test"}, "spans": [span]}]}
            ]
        }
        self.ask("POST", "/otel/v1/traces", json=export, headers={"x-langfuse-ingestion-version": "4"})
        return span["traceId"]

    def _send(self, method, path, **options):
        options |= {"auth": self._keys, "timeout": 60, "verify": self.url.startswith("https")}
        while (reply := httpx.request(method, f"{self.url}/api/public{path}", **options)).status_code == 429:
            time.sleep(float(reply.headers.get("Retry-After", 60)))
        return reply
