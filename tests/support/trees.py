"""Observation trees written as nested calls, and the messages of OpenAI chat that most tests put in them."""

import json
from datetime import UTC, datetime, timedelta
from itertools import count

from tracemine.config import PullSettings
from tracemine.traces.extraction import extract
from tracemine.traces.rows import observation

START = datetime(2026, 3, 1, tzinfo=UTC)


def span(name, input=None, output=None, *children, type="SPAN", attributes=None, **fields):
    if attributes:
        fields["metadata"] = {f"attributes.{key}": value for key, value in attributes.items()}
    return {"type": type, "name": name, "input": input, "output": output, **fields}, children


def generation(input=None, output=None, *children, name="chat", **fields):
    return span(name, input, output, *children, type="GENERATION", **fields)


def tool(name, input=None, output=None, *children, **fields):
    return span(name, input, output, *children, type="TOOL", **fields)


def agent(name, input=None, output=None, *children, **fields):
    return span(name, input, output, *children, type="AGENT", **fields)


def rows(*roots, trace_id="trace-1", minute=0):
    """Return the rows of the observations API, newest first."""
    clock, made = count(minute * 60), []

    def visit(node, parent):
        fields, children = node
        row = {"id": f"o{len(made)}", "traceId": trace_id, "parentObservationId": parent}
        made.append(row)
        row["startTime"] = (START + timedelta(seconds=next(clock))).isoformat()
        for child in children:
            visit(child, fields.get("id", row["id"]))
        row["endTime"] = (START + timedelta(seconds=next(clock))).isoformat()
        row.update(fields)
        for side in ("input", "output"):
            row[side] = row[side] if isinstance(row[side], str | None) else json.dumps(row[side])

    for root in roots:
        visit(root, None)
    return made[::-1]


def read(*roots, **settings):
    return extract([observation(row) for row in rows(*roots)], PullSettings(**settings))


def user(text):
    return {"role": "user", "content": text}


def assistant(text, *calls):
    return {"role": "assistant", "content": text, "tool_calls": list(calls)}


def call(id, name, **args):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}


def result(id, content):
    return {"role": "tool", "tool_call_id": id, "content": content}


def calls_of(trace):
    return [(made.name, made.args, made.error or made.result) for made in trace.tool_calls]
