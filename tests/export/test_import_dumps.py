"""Files that no export makes: what an SDK sent, and what a script printed."""

from datetime import UTC, datetime, timedelta, timezone
from pprint import pformat

import pytest

from tests.support import query, tracemine, write

ASK, REPLY, AT = "When do you open?", "We open at nine.", "2026-03-01T09:00:00+00:00"


def event(kind, **body):
    return {"id": f"{kind}-{body.get('id')}", "type": kind, "timestamp": AT, "body": body}


EVENTS = [
    event("trace-create", id="t1", name="chat", input=ASK, metadata={"a": 1}),
    event("generation-create", id="g1", traceId="t1", input=ASK, model="m"),
    event("sdk-log", log="flushed"),
    event("generation-update", id="g1", output=REPLY, endTime=AT, model=None),
    event("trace-create", id="t1", userId="dana"),
    event("score-create", traceId="t1", name="mood", value="glad"),
]


@pytest.mark.parametrize("lines", [[{"batch": EVENTS}], [{"batch": EVENTS[:2]}, {"batch": EVENTS[2:]}], EVENTS])
def test_ingestion_events_add_up_to_their_rows(lines):
    write("sent.jsonl", lines)
    tracemine("import", "sent.jsonl")
    shown = tracemine("show", "t1", "--json").json
    assert [shown[key] for key in ("request", "answer", "model", "user_id")] == [ASK, REPLY, "m", "dana"]
    assert [tuple(row) for row in query("SELECT name, value FROM scores", database="traces")] == [("mood", "glad")]


ROW = {"id": "o1", "trace_id": "t1", "start_time": datetime(2026, 3, 1, 9, tzinfo=UTC), "input": ASK, "output": REPLY}
WEST = ROW | {"start_time": datetime(2026, 3, 1, 4, tzinfo=timezone(timedelta(hours=-5)))}
FIELDS = [f"{key}={value!r}".replace("datetime.timezone.utc", "TzInfo(UTC)") for key, value in ROW.items()]
VIEW = f"ObservationsView({', '.join(FIELDS)}, type=<ObservationType.SPAN: 'SPAN'>)"


@pytest.mark.parametrize(
    "saved",
    [
        repr([ROW]),
        pformat({"data": [WEST]}, indent=2),
        f"{VIEW}\r\n\r\n{VIEW}\r\n",
        " ".join(FIELDS),
        f"data=[{VIEW}] meta=MetaResponse(page=1)",
        [{"observations": [VIEW]}],
    ],
)
def test_rows_that_python_printed_are_read(saved):
    write("dump.json", saved)
    tracemine("import", "dump.json")
    shown = tracemine("show", "t1", "--json").json
    assert (shown["request"], shown["answer"], shown["started_at"]) == (ASK, REPLY, AT)
