"""Rows as each Langfuse server, SDK and export spells them, turned into observations and scores."""

import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from tracemine.errors import InputError
from tracemine.limits import MB
from tracemine.models.base import explain
from tracemine.models.trace import Observation, Score, trace_row_id
from tracemine.text import as_text, load_json, storable
from tracemine.traces.arguments import spaced
from tracemine.traces.values import first, parsed, unpacked

Row = dict[str, Any]

PRINTED_BYTES = 8 * MB
"""The longest Python repr that is read as rows. Parsing one takes many times its size in memory."""

_CONTAINERS = {"data", "traces", "observations", "scores"}
_EMBEDDED = ("observations", "scores", "children")
_PAYLOADS = ("input", "output", "metadata")
_NOT_SCORES = {*_PAYLOADS, *_EMBEDDED, "tags", "tracetags", "toolcalls", "toolcallnames", "tooldefinitions"}
_OWNERS = ("traceId", "trace_id", "id")
_NULLS = (None, "", "\\N")  # ClickHouse writes \N in a CSV file.
_EVENT = re.compile(r"([a-z]+)-(?:create|update|log)")
_DECIMAL_COMMA = re.compile(r"(?<=^0),|,(?!\d{3}$)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[,.'\s]\d{3})+")
_YEAR_FIRST = re.compile(r"^(\d{4})[/.](\d\d)[/.](\d\d)")


class RowError(InputError):
    """A row that cannot be read. The message names the field and never quotes trace text."""


def observation(row: Row) -> Observation:
    """Return the observation in a row. Raises RowError."""
    return _observation(_fields(row))


def score(row: Row) -> Score | None:
    """Return the score in a row, or None when it is not on a trace. Raises RowError."""
    return _score(_fields(row))


def unpack(document: Any) -> Iterator[Observation | Score]:
    """Yield all that a row, a page, a trace or a download holds. Raises RowError at the first bad row."""
    for row in rows_in(document):
        yield from read_row(row)


def rows_in(document: Any, inherited: Row | None = None) -> Iterator[Any]:
    """Yield each row of a document for `read_row`, so that a bad one need not cost the others."""
    document = parsed(document, PRINTED_BYTES) if isinstance(document, str) else document
    if isinstance(document, list):
        for item in document:
            yield from rows_in(item, inherited)
    elif not isinstance(document, dict) or ("body" in document and Events.kind(document)):
        yield document
    elif _is_row(document):
        yield (row := inherited | document if inherited else document)
        if "timestamp" in row or not row.keys().isdisjoint(_EMBEDDED):
            yield from _embedded(row)
    elif held := [value for key, value in document.items() if _holds_rows(value) or _is_container(key, value)]:
        trace = document.get("trace")
        owner = trace.get("id") if isinstance(trace, dict) else first(document, _OWNERS)
        yield from rows_in(held, {"traceId": owner} if owner else inherited)
    else:
        yield document


def read_row(row: Any) -> list[Observation | Score]:
    """Return the observation, trace or score that a row is, with any scores in its columns. Raises RowError."""
    if not isinstance(row, dict):
        raise RowError("not a Langfuse observation, trace or score")
    fields = _fields(row)
    if "starttime" in fields or ("traceid" in fields and "type" in fields and "datatype" not in fields):
        read = _observation(fields)
    elif "datatype" in fields or "value" in fields or "stringvalue" in fields:
        return [found] if (found := _score(fields)) else []
    elif "timestamp" in fields and ("id" in fields or "traceid" in fields) and "body" not in fields:
        read = _trace(fields)
    else:
        raise RowError("not a Langfuse observation, trace or score: it needs an id and a startTime or timestamp")
    # Only a batch export has a column of comments.
    return [read, *_score_columns(row, read)] if "comments" in row else [read]


class Events:
    """What an SDK sends to /ingestion. A row is the sum of its events, which may lie far apart."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str], tuple[int, Row]] = {}

    @staticmethod
    def kind(row: Any) -> str | None:
        is_event = isinstance(row, dict) and "body" in row and isinstance(row["body"], dict)
        return found[1] if is_event and (found := _EVENT.fullmatch(str(row.get("type")))) else None

    def add(self, event: Row, line: int) -> None:
        kind, body = str(self.kind(event)), {key: value for key, value in event["body"].items() if value is not None}
        blank = {"id": event.get("id"), "timestamp": event.get("timestamp")}
        if kind == "score":
            blank["dataType"] = "CATEGORICAL" if isinstance(body.get("value"), str) else "NUMERIC"
        elif kind != "trace":
            blank = {"startTime": event.get("timestamp"), "type": kind}
        if kind != "sdk":
            key = kind if "timestamp" in blank else "", str(body.get("id", event.get("id")))
            row = self._rows.setdefault(key, (line, blank))[1]
            metadata = _mapping(row.get("metadata")) | _mapping(body.get("metadata"))
            row |= body | ({"metadata": metadata} if metadata else {})

    def rows(self) -> Iterator[tuple[int, Row]]:
        yield from self._rows.values()


@lru_cache(maxsize=1024)
def field_name(key: str) -> str:
    """Return a key with `traceId`, `trace_id` and `Trace ID` spelt alike."""
    return re.sub(r"[\W_]", "", key).lower()


def _embedded(row: Row) -> Iterator[Any]:
    """Yield the rows inside a trace, under any key, or inside an observation. They need not repeat whose they are."""
    is_trace = "timestamp" in row and row.keys().isdisjoint(("startTime", "start_time", "value"))
    for key in row if is_trace else _EMBEDDED:
        if key in row and key not in _PAYLOADS and _holds_rows(held := parsed(row[key])):
            owner = {"traceId": first(row, _OWNERS)}
            yield from rows_in(held, owner if is_trace else owner | {"parentId": row.get("id")})


def _is_row(node: Row) -> bool:
    if "startTime" in node or "start_time" in node:
        return "id" in node or not node.keys().isdisjoint(("span_id", "spanId", "observation_id", "observationId"))
    if "id" not in node:
        return "timestamp" in node and "input" in node and first(node, _OWNERS) is not None
    return ("timestamp" in node or "value" in node) and not isinstance(node.get("traces"), list)


def _is_container(key: str, value: Any) -> bool:
    return key in _CONTAINERS and isinstance(value, list)


def _holds_rows(value: Any) -> bool:
    """Tell the rows in a dump, under whatever keys its author chose, from the notes around them."""
    if isinstance(value, list):
        return any(_holds_rows(parsed(item)) for item in value)
    return isinstance(value, dict) and (_is_row(value) or any(map(_holds_rows, value.values())))


def _fields(row: Row) -> Row:
    """Return the fields that are set, under their `field_name`."""
    try:
        to_json(row, fallback=str)
    except ValueError:
        row = storable(row)
    return {field_name(key): value for key, value in row.items() if value not in _NULLS}


def _observation(fields: Row) -> Observation:
    get = fields.get
    parent = first(fields, ("parentobservationid", "parentspanid", "parentid"))
    usage = _mapping(get("usagedetails")) or _mapping(get("usage"))
    cost = first(fields, ("totalcost", "calculatedtotalcost")) or _mapping(get("costdetails")).get("total")
    own_id = first(fields, ("id", "observationid", "spanid"))
    for value, spelling in ((own_id, "id"), (get("traceid"), "traceId"), (get("starttime"), "startTime")):
        if value is None:
            raise RowError(f"{spelling} is missing")
    try:
        return Observation(
            id=own_id,
            trace_id=fields["traceid"],
            parent_id=parent,
            is_root=parent is None or get("isrootobservation") in (True, "true", "True", "TRUE"),
            type=str(get("type", "SPAN")).upper().removeprefix("OBSERVATIONTYPE."),
            name=get("name"),
            started_at=_time(fields["starttime"], "startTime"),
            ended_at=_time(fields["endtime"], "endTime") if "endtime" in fields else None,
            updated_at=_time(fields["updatedat"], "updatedAt") if "updatedat" in fields else None,
            level=str(get("level", "DEFAULT")).upper().removeprefix("OBSERVATIONLEVEL."),
            status_message=get("statusmessage"),
            input=as_text(fields["input"]) if "input" in fields else None,
            output=as_text(fields["output"]) if "output" in fields else None,
            metadata=_metadata(get("metadata")),
            model=first(fields, ("model", "providedmodelname")),
            input_tokens=_tokens(usage, "input", get("inputusage") or get("prompttokens")),
            output_tokens=_tokens(usage, "output", get("outputusage") or get("completiontokens")),
            cost=_number(cost, "totalCost") or None,
            project_id=get("projectid"),
            environment=get("environment"),
            trace_name=get("tracename"),
            user_id=get("userid"),
            session_id=get("sessionid"),
            release=get("release"),
            tags=_tags(first(fields, ("tags", "tracetags"))),
        )
    except ValidationError as error:
        raise RowError(explain(error)) from None


def _trace(fields: Row) -> Observation:
    """Return a v3 trace as the root row that Langfuse itself makes of it on moving to v4."""
    trace_id = first(fields, ("id", "traceid"))
    own = {"id": trace_row_id(trace_id), "traceid": trace_id, "starttime": fields["timestamp"]}
    return _observation(fields | own | {"tracename": fields.get("name"), "level": "DEFAULT", "type": "SPAN"})


def _score(fields: Row) -> Score | None:
    subject = _mapping(fields.get("subject"))
    trace_id = fields.get("traceid") or subject.get("id" if subject.get("kind") == "trace" else "traceId")
    if not trace_id:
        return None
    data_type = str(fields.get("datatype", "NUMERIC")).upper()
    value: Any
    if data_type == "BOOLEAN":
        value = str(first(fields, ("value", "stringvalue"))).lower() in ("1", "1.0", "true")
    elif data_type == "NUMERIC":
        value = _number(fields.get("value"), "value")
    else:
        value = as_text(first(fields, ("longstringvalue", "stringvalue", "value")) or "")
    named = {key: fields[key] for key in ("id", "name", "source", "comment") if key in fields}
    # A changed score keeps its first timestamp. Our own say when they were made, which may be long before they arrived.
    own = _mapping(fields.get("metadata")) if str(fields.get("name")).startswith("tracemine.") else {}
    changed = own.get("as_of") or first(fields, ("updatedat", "timestamp"))
    timestamp = _time(changed, "timestamp") if changed else None
    try:
        return Score(**named, trace_id=trace_id, value=value, data_type=data_type, timestamp=timestamp)
    except ValidationError as error:
        raise RowError(explain(error)) from None


def _score_columns(row: Row, owner: Observation) -> Iterator[Score]:
    """Yield the scores of a batch export, which has a column for each name, holding a list of values."""
    for name, cell in row.items():
        if field_name(name) not in _NOT_SCORES and isinstance(values := unpacked(cell), list):
            for value in storable(values):
                if isinstance(value, str) or _number(value, name) is not None:
                    yield Score(
                        id=storable(f"{name}={value}"),
                        trace_id=owner.trace_id,
                        name=storable(name),
                        value=value,
                        data_type="CATEGORICAL" if isinstance(value, str) else "NUMERIC",
                        timestamp=owner.started_at,
                    )


def _time(value: Any, field: str) -> datetime:
    try:
        if isinstance(value, datetime):
            time = value
        elif isinstance(value, str) and ("-" in value or not value.replace(".", "", 1).isdecimal()):
            time = _written_time(value)
        else:
            # Seconds, or a thousandth, millionth or billionth of one, since 1970.
            time = datetime.fromtimestamp(next(s for n in range(4) if 1e9 <= (s := float(value) / 1000**n) < 1e10), UTC)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, TypeError, OverflowError, StopIteration):
        raise RowError(f"{field} is not a time such as 2026-01-31T09:30:00Z; export the file again") from None


def _written_time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        # The v3 batch export wraps each time in quotes of its own.
        return datetime.fromisoformat(_YEAR_FIRST.sub(r"\1-\2-\3", text.strip('" ').removesuffix(" UTC")))


def _metadata(value: Any) -> Any:
    """Return metadata as JSON values within the nesting limit, whichever parser it came from."""
    if value and not isinstance(value, str):
        return load_json(to_json(value, fallback=str), salvage=True) or None
    return unpacked(value) or None


def _mapping(value: Any) -> Row:
    return value if isinstance(value := unpacked(value), dict) else {}


def _number(value: Any, field: str) -> float | None:
    """Return a number, or None for what holds no figure, such as n/a. Raises RowError for a figure that is unclear."""
    if value is None:
        return None
    try:
        # A spreadsheet may write a decimal comma. Before exactly three digits it could as well mark thousands.
        number = float(_DECIMAL_COMMA.sub(".", value.strip("$ ")) if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        if isinstance(value, str) and any(map(str.isdigit, value)):
            raise RowError(f"{field} is ambiguous or not a number; write it like 1250 or 1.25") from None
        return None
    return number if math.isfinite(number) else None


def _tokens(usage: Row, side: str, total: Any) -> int | None:
    """Return one side's tokens. Langfuse lists cached and reasoning tokens apart, under keys that name the side."""
    if not (usage or total):
        return None
    if isinstance(total, str) and _THOUSANDS.fullmatch(total):
        total = re.sub(r"\D", "", total)  # A count is whole, so its marks can only group thousands.
    amounts = (amount for key, amount in usage.items() if {side, "cost"} & {*spaced(key).split()} == {side})
    tokens = _number(total, f"{side}Usage") or sum(_number(amount, "usageDetails") or 0 for amount in amounts)
    return int(tokens) if 0 < tokens < 1e12 and tokens == int(tokens) else None


def _tags(value: Any) -> tuple[str, ...]:
    value = unpacked(value)
    if isinstance(value, str):
        return tuple(filter(None, (tag.strip(" '") for tag in value.strip("[]").split(","))))
    return tuple(map(as_text, value)) if isinstance(value, list) else ()
