"""A project with a loopback Langfuse and an agent whose behaviour a test can change."""

import json
from contextlib import contextmanager
from types import SimpleNamespace

from tests.support import Handler, serve, write
from tests.support.fake_langfuse.server import PROJECT_ID
from tests.support.langfuse_rows import langfuse, trace_id, trace_rows

SOURCE = {"trace_id": trace_id("source"), "project": PROJECT_ID, "environment": "production"}
CASE = {
    "id": "refund",
    "input": "I was charged twice.",
    "must_call": ["create_refund"],
    "must_include": ["refunded"],
    "source": SOURCE,
}
LIVE = '[agent]\ntools = "live"\n'
BROKEN = {"output": "I cannot help.", "tool_calls": [{"name": "lookup_order", "error": "timed out"}], "model": "m-1"}
FIXED = {
    "output": "I refunded it. שלום",
    "tool_calls": [{"name": "create_refund", "args": {"amount": 19.99}, "result": {"ok": True}}],
    "model": "m-1",
}


@contextmanager
def http_agent(monkeypatch):
    """Yield an agent that gives its `reply`, or HTTP 500 for None, and keeps the headers of each request."""
    agent = SimpleNamespace(reply=BROKEN, headers=[])

    class Agent(Handler):
        def do_POST(self):
            agent.headers.append(self.headers)
            request = json.loads(self.body())
            reply = agent.reply(request) if callable(agent.reply) else agent.reply
            self.reply(200 if reply else 500, reply)

        do_GET = do_HEAD = do_OPTIONS = do_POST

    with serve(Agent) as url:
        monkeypatch.setenv("AGENT_URL", url)
        yield agent


@contextmanager
def connected(monkeypatch, **options):
    """Yield a loopback Langfuse whose keys are set, holding the trace that the one golden case came from."""
    monkeypatch.setattr("tracemine.delivery.push.BACKOFF", (0, 0, 0))
    write("golden/refund.yaml", CASE)
    write("tracemine.toml", LIVE)
    with langfuse(trace_rows("source"), **options) as fake:
        yield fake


def named(fake, name):
    return [score for score in fake.scores.values() if score["name"] == f"tracemine.{name}"]


def values(fake):
    """Return each score's value by name, where there is one score of each name."""
    return {score["name"].removeprefix("tracemine."): score["value"] for score in fake.scores.values()}


def posts(fake, path):
    return [request for request in fake.requests if (request.method, request.path) == ("POST", path)]


def trial_traces(fake):
    return [rows for trace, rows in fake.traces.items() if trace.startswith("7ace7e57")]
