"""The routes that read: health, projects, observations and scores, and the older ones that a v3 server has instead."""

import base64
import json
import operator
from bisect import bisect_left
from datetime import UTC, datetime
from itertools import chain

from tests.support.fake_langfuse.server import PROJECT_ID, Refused, invalid, route
from tracemine.text import decoded

FIELD_GROUPS = {
    "core": "id traceId startTime endTime projectId parentObservationId type latency timeToFirstToken",
    "basic": "name level statusMessage version environment bookmarked public userId sessionId isRootObservation",
    "time": "completionStartTime createdAt updatedAt",
    "io": "input output",
    "metadata": "metadata",
    "model": "model internalModelId modelParameters modelId inputPrice outputPrice totalPrice",
    "usage": "usageDetails inputUsage outputUsage totalUsage costDetails inputCost outputCost totalCost "
    "usagePricingTierId usagePricingTierName",
    "prompt": "promptId promptName promptVersion",
    "trace_context": "traceName tags release",
}
SCORE_GROUPS = {
    "core": "id projectId name source timestamp environment createdAt updatedAt dataType value",
    "details": "comment configId metadata",
    "annotation": "authorUserId queueId",
    "subject": "subject",
}
COLUMNS = {
    **dict.fromkeys(("id", "traceId", "type", "name", "traceName", "environment", "level"), "string"),
    **dict.fromkeys(("version", "userId", "sessionId", "model", "parentObservationId", "experimentId"), "string"),
    "tags": "arrayOptions",
    "startTime": "datetime",
    "latency": "number",
    "isRootObservation": "boolean",
}
PLAIN = ("traceId", "name", "type", "level", "userId", "sessionId", "version", "parentObservationId")
OPERATORS = {
    "=": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "any of": lambda cell, values: bool(_members(cell) & set(values)),
    "none of": lambda cell, values: not _members(cell) & set(values),
    "all of": lambda cell, values: _members(cell) >= set(values),
}
SCORE_FILTERS = ("id", "name", "source", "dataType", "environment", "configId", "queueId", "authorUserId")
SCORE_TARGETS = ("traceId", "sessionId", "experimentId", "observationId")


@route("GET", "/health")
def health(fake, request):
    return {"status": "OK", "version": fake.version}


@route("GET", "/projects")
def projects(fake, request):
    organization = {"id": "demo-org", "name": "Demo Org"}
    return {"data": [{"id": PROJECT_ID, "name": "support-agent", "organization": organization, "metadata": {}}]}


@route("GET", "/v2/observations")
def observations(fake, request):
    if fake.legacy:
        raise Refused(404, "The observations v2 API is only available in a v4 write mode.", "LangfuseNotFoundError")
    limit, cursor, conditions = _limit(request, 1000), _cursor(request), _conditions(request)
    if fake.empty_pages and not cursor.get("paused"):
        return {"data": [], "meta": {"cursor": _encoded(cursor | {"paused": True})}}
    # Kept between pages, so that paging through many rows does not sort them each time.
    if (query := str(conditions)) not in fake.queries:
        fake.queries[query] = sorted(_matching(fake, conditions), key=_position)
    rows = fake.queries[query]
    end = len(rows)
    if "lastId" in cursor:
        end = bisect_left(
            rows, (_time(cursor["lastStartTimeTo"]), cursor["lastTraceId"], cursor["lastId"]), key=_position
        )
    page = rows[max(0, end - limit) : end][::-1]
    keys = _keys(FIELD_GROUPS, request.param("fields", "basic"))
    meta = {}
    if page and end > limit:
        last = page[-1]
        meta["cursor"] = _encoded(
            {"lastStartTimeTo": last["startTime"], "lastTraceId": last["traceId"], "lastId": last["id"]}
        )
    unset = dict.fromkeys(("modelId", "inputPrice", "outputPrice", "totalPrice"))
    data = [unset | {key: value for key, value in row.items() if key in keys} for row in page]
    whole = request.param("expandMetadata", "").split(",")
    for row in data if fake.cuts_metadata else ():
        if isinstance(row.get("metadata"), dict):
            row["metadata"] = {key: value if key in whole else _cut(value) for key, value in row["metadata"].items()}
    return {"data": data, "meta": meta}


def _cut(value):
    text = value if isinstance(value, str) else json.dumps(value)
    return text[:200] if len(text) > 200 else value


@route("GET", "/v3/scores")
def scores(fake, request):
    if fake.version.startswith("3."):
        return 404, b"<!DOCTYPE html>"
    if "value" in request.query and "dataType" not in request.query:
        raise invalid("value", "value requires a single dataType")
    known = {*SCORE_FILTERS, *SCORE_TARGETS, "value", "fields", "limit", "cursor", "fromTimestamp", "toTimestamp"}
    if unknown := request.query.keys() - known:
        raise invalid("", f"Unrecognized keys: {sorted(unknown)}")
    if set(request.param("fields", "core").split(",")) - SCORE_GROUPS.keys():
        raise invalid("fields", "Invalid option")
    targets = [name for name in SCORE_TARGETS[:3] if name in request.query]
    if len(targets) > 1 or ("observationId" in request.query and targets != ["traceId"]):
        raise invalid("", "At most one of traceId, sessionId, experimentId; observationId requires traceId")
    limit, cursor, found = _limit(request, 100), _cursor(request), _scores(fake, request)
    if cursor:
        found = [
            score for score in found if _score_position(score) < (_time(cursor["lastTimestamp"]), cursor["lastId"])
        ]
    page, meta = found[:limit], {"limit": limit}
    if len(found) > limit:
        meta["cursor"] = _encoded({"v": 1, "lastTimestamp": page[-1]["timestamp"], "lastId": page[-1]["id"]})
    keys = _keys(SCORE_GROUPS, request.param("fields", ""))
    return {"data": [{key: value for key, value in score.items() if key in keys} for score in page], "meta": meta}


@route("GET", "/v2/scores")
def legacy_scores(fake, request):
    _require_legacy(fake)
    return numbered_page(request, [_legacy_score(score) for score in _scores(fake, request)])


@route("GET", "/traces")
def legacy_traces(fake, request):
    _require_legacy(fake)
    found = [
        trace
        for trace in map(_legacy_trace, fake.traces.values())
        if _in_window(request, trace["timestamp"])
        and all(trace[key] in request.query.get(key, [trace[key]]) for key in ("name", "userId", "sessionId"))
        and trace["environment"] in request.query.get("environment", [trace["environment"]])
        and set(trace["tags"]) >= {tag for given in request.query.get("tags", []) for tag in given.split(",")}
    ]
    total = sum(len(trace["observations"]) for trace in found) if fake.unmerged else None
    return numbered_page(request, sorted(found, key=lambda trace: _time(trace["timestamp"]), reverse=True), total)


@route("GET", "/traces/([^/]+)")
def legacy_trace(fake, request, trace_id):
    _require_legacy(fake)
    if not (rows := fake.traces.get(trace_id)):
        raise Refused(404, f"Trace {trace_id} not found within authorized project", "LangfuseNotFoundError")
    of_the_trace = ("traceName", "tags", "release", "userId", "sessionId", "isRootObservation", "totalCost")
    embedded = [
        {key: decoded(value) if value != "" else None for key, value in row.items() if key not in of_the_trace}
        | ({"calculatedTotalCost": row["totalCost"]} if "totalCost" in row else {})
        for row in rows
    ]
    its_scores = [_legacy_score(score) for score in fake.scores.values() if _target(score, "traceId") == trace_id]
    return _legacy_trace(rows) | {"observations": embedded, "scores": its_scores}


def _conditions(request):
    """Return (column, operator, value) for the filter, and for each plain parameter that it does not displace."""
    for name, allowed in {"level": "DEBUG DEFAULT WARNING ERROR", "isRootObservation": "true false"}.items():
        if request.param(name) not in (None, *allowed.split()):
            raise invalid(name, "Invalid option")
    if request.param("parseIoAsJson") == "true" or len(request.query.get("traceId", [])) > 1:
        raise invalid("", "Invalid input")
    plain = [(name, "=", request.param(name)) for name in PLAIN if name in request.query]
    if root := request.param("isRootObservation"):
        plain.append(("isRootObservation", "=", root == "true"))
    if environments := request.query.get("environment"):
        plain.append(("environment", "any of", ",".join(environments).split(",")))
    for name, comparison in (("fromStartTime", ">="), ("toStartTime", "<")):
        if bound := request.param(name):
            if datetime.fromisoformat(bound).tzinfo is None:
                raise invalid(name, "Invalid ISO datetime")
            plain.append(("startTime", comparison, _time(bound)))
    given = _filter(request.param("filter", "[]"))
    return given + [condition for condition in plain if condition[0] not in {column for column, _, _ in given}]


def _filter(text):
    try:
        entries = json.loads(text)
    except ValueError:
        raise Refused(400, "Invalid JSON in filter parameter") from None
    if not isinstance(entries, list) or any(e["operator"] not in OPERATORS or e["value"] == [] for e in entries):
        raise invalid("filter", "Invalid input")
    for entry in entries:
        if not entry["type"].startswith(COLUMNS.get(entry["column"], "?")):
            raise Refused(400, f"Column {entry['column']} does not match a UI / CH table mapping.")
    return [(e["column"], e["operator"], _time(e["value"]) if e["type"] == "datetime" else e["value"]) for e in entries]


def _matching(fake, conditions):
    rows = chain.from_iterable(fake.traces.values())
    for column, comparison, value in conditions:
        if column == "traceId" and comparison in ("=", "any of"):
            rows = chain.from_iterable(fake.traces.get(trace_id, ()) for trace_id in _members(value))
    rows = (row for row in rows if row["traceId"] not in (fake.before_v4 or ()))
    return (row for row in rows if all(OPERATORS[how](_cell(row, column), value) for column, how, value in conditions))


def _cell(row, column):
    if column == "isRootObservation":
        return row.get(column, not row.get("parentObservationId"))
    if column == "latency":
        return row.get(column) or 0
    return _time(row[column]) if column == "startTime" else row.get(column)


def _scores(fake, request):
    """An earlier version of a score shows to a read that the newer ones do not match."""
    found = [*chain.from_iterable(fake.store["earlier"].values()), *fake.scores.values()]
    if value := request.param("value"):
        found = [score for score in found if score["value"] == json.loads(value)]
    if score_ids := request.param("scoreIds"):
        found = [score for score in found if score["id"] in score_ids.split(",")]
    if request.query.keys() & {"fromTimestamp", "toTimestamp"}:
        found = [score for score in found if _in_window(request, score["timestamp"])]
    for name in request.query.keys() & {*SCORE_FILTERS, *SCORE_TARGETS}:
        wanted = set(request.param(name).split(","))
        found = [s for s in found if (_target(s, name) if name in SCORE_TARGETS else s.get(name)) in wanted]
    return sorted({score["id"]: score for score in found}.values(), key=_score_position, reverse=True)


def _target(score, name):
    subject = score["subject"]
    return subject["id"] if name == f"{subject['kind']}Id" else subject.get(name)


def _legacy_score(score):
    value = score["value"]
    old = {key: score[key] for key in score.keys() - {"subject"}}
    old |= {key: _target(score, key) for key in ("traceId", "observationId")}
    if isinstance(value, bool):
        return old | {"value": int(value), "stringValue": str(value)}
    return old | ({"value": 0, "stringValue": value} if isinstance(value, str) else {"stringValue": None})


def _legacy_trace(rows):
    first = min(rows, key=lambda row: (not _cell(row, "isRootObservation"), _position(row)))
    is_root = _cell(first, "isRootObservation")
    return {
        "id": first["traceId"],
        "name": first.get("traceName"),
        "timestamp": first["startTime"],
        "tags": sorted({tag for row in rows for tag in row.get("tags", [])}),
        **{key: decoded(first.get(key)) if is_root else None for key in ("input", "output", "metadata")},
        **{
            key: next((row[key] for row in rows if row.get(key)), None)
            for key in ("projectId", "environment", "release", "version", "userId", "sessionId")
        },
        "latency": first.get("latency"),
        "totalCost": sum(row.get("totalCost") or 0 for row in rows),
        "observations": [row["id"] for row in rows],
    }


def _require_legacy(fake):
    if not fake.legacy and fake.before_v4 is None:
        raise Refused(
            404, "This endpoint is not available on deployments running in Langfuse v4 events_only mode.", None
        )


def numbered_page(request, items, total=None):
    limit, page, total = _limit(request, 100), int(request.param("page", 1)), total or len(items)
    meta = {"page": page, "limit": limit, "totalItems": total, "totalPages": -(-total // limit)}
    return {"data": items[(page - 1) * limit : page * limit], "meta": meta}


def _in_window(request, time):
    since, until = request.param("fromTimestamp"), request.param("toTimestamp")
    return (not since or _time(since) <= _time(time)) and (not until or _time(time) < _time(until))


def _limit(request, most):
    limit = request.param("limit", "50")
    if not limit.isdigit() or int(limit) > most:
        raise invalid("limit", f"Expected a number from 0 to {most}")
    return int(limit)


def _cursor(request):
    try:
        return json.loads(base64.b64decode(request.param("cursor", _encoded({}))))
    except ValueError:
        raise Refused(400, "Invalid cursor format") from None


def _encoded(cursor):
    return base64.b64encode(json.dumps(cursor, separators=(",", ":")).encode()).decode()


def _keys(groups, asked):
    return {key for group in ("core", *asked.split(",")) for key in groups.get(group, "").split()}


def _members(value):
    return set(value) if isinstance(value, list) else {value}


def _position(row):
    return _time(row["startTime"]), row["traceId"], row["id"]


def _score_position(score):
    return _time(score["timestamp"]), score["id"]


def _time(text):
    time = datetime.fromisoformat(text)
    return time if time.tzinfo else time.replace(tzinfo=UTC)
