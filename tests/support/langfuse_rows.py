"""Invented rows in the shape that Langfuse returns, and a project pointed at a loopback server that holds them."""

import json
import os
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from hashlib import md5
from unittest.mock import patch

from tests.support import query
from tests.support.fake_langfuse import FakeLangfuse


@contextmanager
def langfuse(rows=(), **options):
    """Serve the rows, with the keys in the environment and no pause between retries."""
    with (
        FakeLangfuse(rows, **options) as fake,
        patch.dict(os.environ, fake.env),
        patch("tracemine.langfuse_api.client.BACKOFF", (0, 0, 0)),
    ):
        yield fake


def cached_ids():
    return {row[0] for row in query("SELECT id FROM traces", database="traces")}


def trace_id(name):
    return md5(str(name).encode()).hexdigest()


def ago(minutes):
    return (datetime.now(UTC) - timedelta(minutes=minutes)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def trace_rows(name, minutes=120, request="Where is my order?", answer="It shipped.", result="shipped", **shared):
    """Return the root, tool and generation rows of a trace that began so many minutes ago."""
    common = {"traceId": trace_id(name), "projectId": "demo-project", "environment": "production", "level": "DEFAULT"}
    common |= {"traceName": "support", "userId": "", "sessionId": "", "tags": [], "parentObservationId": "root"}
    steps = [
        {"id": "root", "type": "AGENT", "name": "agent", "parentObservationId": None, "input": request},
        {"id": "tool", "type": "TOOL", "name": "lookup_order", "input": '{"order": 7}', "output": json.dumps([result])},
        {
            "id": "model",
            "type": "GENERATION",
            "name": "reply",
            "input": json.dumps([{"role": "user", "content": request}]),
        },
    ]
    return [
        common
        | {"startTime": ago(minutes - index / 600), "endTime": ago(minutes - 0.01), "isRootObservation": index == 0}
        | {"output": answer}
        | step
        | shared
        for index, step in enumerate(steps)
    ]


def traces(count):
    """Return the rows of traces named 0, 1, ..., a minute apart and newest first."""
    return [row for number in range(count) for row in trace_rows(number, 120 + number, f"Where is order {number}?")]


def give_score(fake, trace, name, value, minutes=60):
    data_type = {bool: "BOOLEAN", str: "CATEGORICAL"}.get(type(value), "NUMERIC")
    score = {"id": f"{name}-{trace}", "name": name, "value": value, "dataType": data_type, "source": "API"}
    fake.scores[score["id"]] = score | {"timestamp": ago(minutes), "subject": {"kind": "trace", "id": trace_id(trace)}}
