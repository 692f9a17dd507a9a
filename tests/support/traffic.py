"""Production traffic for the triage tests: single conversations written in a line, and the demo's week."""

import json
from datetime import UTC, datetime, timedelta

from tests.support import tracemine, write
from tracemine.demo.traffic import samples

START = datetime(2026, 3, 2, tzinfo=UTC)


def call(name, result="ok", error=None, **args):
    return {"name": name, "args": args, "result": result, "error": error}


def talk(trace_id, *steps, minute=0, seconds=2, **fields):
    """Return the rows of one trace. Text steps are the user and the agent by turns; the others are calls."""
    messages, roles = [], ["user", "assistant"]
    at = START + timedelta(minutes=minute)
    shared = {
        "traceId": trace_id,
        "startTime": at.isoformat(),
        "endTime": (at + timedelta(seconds=seconds)).isoformat(),
    }
    for index, step in enumerate(steps):
        if isinstance(step, str):
            messages.append({"role": roles[0], "content": step})
            roles.reverse()
            continue
        function = {"name": step["name"], "arguments": json.dumps(step["args"])}
        content = f"Error: {step['error']}" if step["error"] else json.dumps(step["result"])
        messages.append({"role": "assistant", "tool_calls": [{"id": f"c{index}", "function": function}]})
        messages.append({"role": "tool", "tool_call_id": f"c{index}", "content": content})
    root = {"id": f"{trace_id}-root", "type": "AGENT", "name": "agent", "traceName": "agent"}
    sides = {"input": json.dumps({"messages": messages[:1]}), "output": json.dumps({"messages": messages[1:]})}
    return [{**shared, **root, **sides, **fields}]


def score(trace_id, name, value, **fields):
    kind = "BOOLEAN" if isinstance(value, bool) else "CATEGORICAL" if isinstance(value, str) else "NUMERIC"
    row = {"id": f"{trace_id}-{name}", "traceId": trace_id, "name": name, "value": value, "dataType": kind}
    return [{**row, "source": "API", "timestamp": START.isoformat(), **fields}]


def load(*traces):
    tracemine("import", write("rows.jsonl", [row for rows in traces for row in rows]))


def load_demo():
    """Import the demo's week, and return the ids of the traces with each planted bug."""
    week, bugs = samples(START), {}
    load(*(sample.rows for sample in week))
    for sample in week:
        if sample.bug:
            bugs.setdefault(sample.bug, set()).add(sample.trace_id)
    return bugs


def ranked(*options):
    return {trace["id"]: trace for trace in tracemine("traces", "--json", "--limit", 0, *options).json}
