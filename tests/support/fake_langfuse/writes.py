"""The routes that take scores and spans, and the experiments that are assembled from spans.

As on the real server, a reply says only that an item was queued. `fake.store["settings"]` makes that matter: "lag" is
the seconds until it can be read, and "drop" is a test on a score's body for those that are accepted and never stored.
"""

import base64
import json
import re
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from tests.support.fake_langfuse.server import PROJECT_ID, Refused, invalid, route

LARGEST_BODY = 4.5 * 1024 * 1024
VALUE_RULES = {
    "NUMERIC": lambda value: type(value) in (int, float),
    "BOOLEAN": lambda value: type(value) in (int, float) and value in (0, 1),
    "CATEGORICAL": lambda value: isinstance(value, str),
    "CORRECTION": lambda value: isinstance(value, str),
    "TEXT": lambda value: isinstance(value, str) and 0 < len(value) <= 500,
}
_METADATA = "observation.metadata."
TARGETS = {"traceId": "trace", "sessionId": "session", "datasetRunId": "experiment"}


@route("POST", "/ingestion")
def ingestion(fake, request):
    if len(request.body) > LARGEST_BODY:
        return 413, b"Body exceeded 4.5mb limit"
    try:
        batch = request.json["batch"]
    except ValueError:
        return 400, b"Invalid JSON"
    except KeyError:
        return 400, {"message": "Invalid request data", "errors": ["Invalid input: expected array, received undefined"]}
    reply, accepted = {"successes": [], "errors": []}, []
    for event in batch:
        if fault := _event_fault(event):
            error = {"status": 400, "message": "Invalid request data", "error": json.dumps([{"message": fault}])}
            reply["errors"].append({"id": event.get("id", "unknown"), **error})
        else:
            reply["successes"].append({"id": event["id"], "status": 201})
            accepted.append(event)
    _after_the_lag(fake, _merge, _upload(fake, accepted))
    return 207, reply


@route("POST", "/scores")
def post_score(fake, request):
    if not isinstance(body := request.json, dict):
        raise invalid("", "Invalid input: expected object, received array")
    if fault := _score_fault(body) or (body.get("source", "API") != "API" and "Invalid source"):
        raise invalid("value", fault)
    body.setdefault("id", str(uuid4()))
    _after_the_lag(fake, _merge, _upload(fake, [{"id": str(uuid4()), "timestamp": now(), "body": body}]))
    return {"id": body["id"]}


@route("POST", "/otel/v1/traces")
def otel(fake, request):
    if len(request.body) > LARGEST_BODY:
        return 413, b"Body exceeded 4.5mb limit"
    if request.headers["Content-Type"] not in ("application/json", "application/x-protobuf"):
        return 400, {"error": "Invalid content type"}
    try:
        export = request.json if request.headers["Content-Type"] == "application/json" else _protobuf(request.body)
    except ValueError:
        return 400, {"error": "Failed to parse OTel JSON Trace"}
    if not (spans := spans_in(export)):
        return {}
    if not all(span.get("traceId") and span.get("spanId") for span in spans):
        return 400, {"error": "Invalid OTLP trace export: traceId and spanId are required on every span."}
    _after_the_lag(fake, _store_spans, spans)
    return {"name": "otel-ingestion-job"}


@route("GET", "/experiments")
def experiments(fake, request):
    found = []
    for experiment_id, experiment in _experiments(fake, request, "id"):
        subject, items = {"kind": "experiment", "id": experiment_id}, fake.store["items", experiment_id].values()
        last = max((item["startTime"] for item in items), default=now())
        scores = [score for score in fake.scores.values() if score["subject"] == subject and _is_near(score, last)]
        found.append({**experiment, "itemCount": len(items), "scores": scores})
    return {"data": found, "meta": {}}


@route("GET", "/experiment-items")
def experiment_items(fake, request):
    found = []
    for experiment_id, _ in _experiments(fake, request, "experimentId"):
        for item in fake.store["items", experiment_id].values():
            if request.param("experimentItemId", item["experimentItemId"]) == item["experimentItemId"]:
                found.append({**item, "scores": [score for score in fake.scores.values() if _is_on(score, item)]})
    return {"data": sorted(found, key=lambda item: item["startTime"], reverse=True), "meta": {}}


def spans_in(export):
    scopes = (scope for resource in export.get("resourceSpans", []) for scope in resource["scopeSpans"])
    return [span for scope in scopes for span in scope["spans"]]


def attributes(span):
    return {entry["key"]: _plain(entry["value"]) for entry in span.get("attributes", [])}


def parsed(value):
    """The server stores a string that spells JSON as that JSON."""
    with suppress(ValueError, TypeError):
        return json.loads(value)
    return value


def now():
    return _stamp(datetime.now(UTC))


def _after_the_lag(fake, store, items):
    def later():
        with fake._lock:
            store(fake, items)

    if lag := fake.store["settings"].get("lag"):
        threading.Timer(lag, later).start()
    else:
        store(fake, items)


def _event_fault(event):
    if not isinstance(event.get("id"), str) or event.get("type") != "score-create":
        return "Event type not accepted"
    if not re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)", event.get("timestamp", "")):
        return "Invalid ISO datetime"
    return _score_fault(event["body"])


def _score_fault(body):
    if not isinstance(body.get("name"), str):
        return "Invalid input: expected string, received undefined"
    if not VALUE_RULES[_data_type(body)](body.get("value")):
        return f"Invalid value for data type {_data_type(body)}"
    if sum(bool(body.get(key)) for key in TARGETS) != 1:
        return "Provide exactly one of the following: traceId (with optional observationId), sessionId or datasetRunId."
    return None


def _data_type(body):
    return body.get("dataType") or ("CATEGORICAL" if isinstance(body.get("value"), str) else "NUMERIC")


def store_scores(fake, events):
    _merge(fake, _upload(fake, events))


def _upload(fake, events):
    """Keep the events, as the server does before it replies, and return those that were kept."""
    drop = fake.store["settings"].get("drop", lambda body: False)
    kept = [
        e for e in events if e["body"].get("id") and e["body"].get("source") != "ANNOTATION" and not drop(e["body"])
    ]
    for event in kept:
        fake.store["events"].setdefault(event["body"]["id"], {})[event["id"]] = event
    return kept


def _merge(fake, events):
    """Replay all the events for each score. `store["copies"]` has the storage keys under which it was ever written.

    An event that names a config is passed over, as one is whose config does not exist.
    """
    for score_id in dict.fromkeys(event["body"]["id"] for event in events):
        known = fake.store["events"][score_id]
        # Of two events at one time, the one whose id sorts first has the last word.
        history = sorted(sorted(known.values(), key=lambda e: e["id"], reverse=True), key=lambda e: e["timestamp"])
        if not (history := [earlier for earlier in history if not earlier["body"].get("configId")]):
            continue
        score = fake.scores.get(score_id) or _new_score(history[0])
        for body in (earlier["body"] for earlier in history):
            data_type = _data_type(body)
            score = score | {
                "name": "output" if data_type == "CORRECTION" else body["name"],
                "dataType": data_type,
                "value": bool(body["value"]) if data_type == "BOOLEAN" else body["value"],
                "comment": body.get("comment", score["comment"]),
                "metadata": score["metadata"] | {key: parsed(v) for key, v in (body.get("metadata") or {}).items()},
            }
        score |= {"timestamp": max(score["timestamp"], history[0]["timestamp"]), "updatedAt": now()}
        if old := fake.scores.get(score_id):
            fake.store["earlier"].setdefault(score_id, []).append(old)
        fake.scores[score_id] = score
        fake.store["copies"].setdefault(score_id, set()).add((score["name"], score["timestamp"][:10]))


def grow_old(fake):
    """Move every score back by months, and expire its events as a lifecycle rule on the bucket does."""
    for score in fake.scores.values():
        score["timestamp"] = _stamp(datetime.fromisoformat(score["timestamp"]) - timedelta(days=90))
        fake.store["copies"][score["id"]] = {(score["name"], score["timestamp"][:10])}
    fake.store["events"].clear()
    fake.store["earlier"].clear()


def experiment_page(fake, experiment_id):
    """Return what the page shows of each item: only the scores on its root, and only the experiment's spans' cost."""
    return {
        item["experimentItemId"]: {
            **{key: item[key] for key in ("input", "expectedOutput", "output")},
            "scores": {s["name"]: s["value"] for s in fake.scores.values() if s["subject"]["id"] == item["id"]},
            "cost": sum(row.get("totalCost") or 0 for row in fake.traces[item["traceId"]] if row.get("experimentId")),
        }
        for item in fake.store["items", experiment_id].values()
    }


def _new_score(event):
    body = event["body"]
    subject = next({"kind": kind, "id": body[key]} for key, kind in TARGETS.items() if body.get(key))
    if body.get("observationId"):
        subject = {"kind": "observation", "id": body["observationId"], "traceId": body["traceId"]}
    environment = re.sub(r"^langfuse[-_]?", "", (body.get("environment") or "").lower())[:40]
    return {
        "id": body["id"],
        "projectId": PROJECT_ID,
        "source": body.get("source", "API"),
        "timestamp": event["timestamp"],
        "environment": environment if re.fullmatch(r"[a-z0-9_-]+", environment) else "default",
        "createdAt": now(),
        "subject": subject,
        "metadata": {},
        **dict.fromkeys(("comment", "configId", "authorUserId", "queueId")),
    }


def _store_spans(fake, spans):
    for span in spans:
        given = {key.removeprefix("langfuse."): value for key, value in attributes(span).items()}
        row = _observation(span, given)
        if any(key.startswith(("gen_ai.", "openinference.")) for key in given):
            # The real server keeps another library's attributes so, and fills input and output too.
            row["metadata"]["attributes"] = attributes(span)
        fake.add([row])
        if experiment_id := row["experimentId"]:
            about = {"name": given["experiment.name"], "datasetId": given.get("experiment.dataset.id")}
            fake.store["experiments"][experiment_id] = {"id": experiment_id, **about}
            if given.get("experiment.item.root_observation_id") == row["id"]:
                fake.store["items", experiment_id][row["id"]] = {
                    **{key: row[key] for key in ("id", "traceId", "startTime", "level", "environment", "experimentId")},
                    **{key: row[key] or "" for key in ("input", "output")},
                    "experimentItemId": given["experiment.item.id"],
                    "expectedOutput": given.get("experiment.item.expected_output", ""),
                }


def _observation(span, given):
    status, is_root = span.get("status", {}), not span.get("parentSpanId") or bool(given.get("internal.is_app_root"))
    start, end = (datetime.fromtimestamp(int(span[f"{key}TimeUnixNano"]) / 1e9, UTC) for key in ("start", "end"))
    return {
        "id": span["spanId"],
        "traceId": span["traceId"],
        "projectId": PROJECT_ID,
        "parentObservationId": span.get("parentSpanId") or None,
        "isRootObservation": is_root,
        "type": given.get("observation.type", "span").upper(),
        "name": span["name"],
        "traceName": given.get("trace.name", span["name"] if is_root else None),
        "startTime": _stamp(start),
        "endTime": _stamp(end),
        "updatedAt": now(),
        "latency": (end - start).total_seconds(),
        "level": given.get("observation.level", "ERROR" if status.get("code") == 2 else "DEFAULT"),
        "statusMessage": given.get("observation.status_message", status.get("message", "")),
        "environment": given.get("environment", "default"),
        "input": given.get("observation.input"),
        "output": given.get("observation.output"),
        "metadata": {key.removeprefix(_METADATA): parsed(v) for key, v in given.items() if key.startswith(_METADATA)},
        "model": given.get("observation.model.name", ""),
        "usageDetails": json.loads(given.get("observation.usage_details", "{}")),
        "totalCost": json.loads(given.get("observation.cost_details", "{}")).get("total"),
        "userId": given.get("user.id", ""),
        "sessionId": given.get("session.id", ""),
        "tags": given.get("trace.tags", []),
        "experimentId": given.get("experiment.id"),
    }


def _experiments(fake, request, id_parameter):
    if fake.legacy:
        raise Refused(404, "The experiments API is only available in a v4 write mode.", "LangfuseNotFoundError")
    if not request.param("fromStartTime"):
        raise invalid("fromStartTime", "Invalid input: expected string, received undefined")
    wanted = request.param(id_parameter)
    return [(key, value) for key, value in fake.store["experiments"].items() if not wanted or key in wanted.split(",")]


def _is_on(score, item):
    return score["subject"]["id"] in (item["id"], item["traceId"]) and _is_near(score, item["startTime"])


def _is_near(score, start):
    return abs(datetime.fromisoformat(score["timestamp"]) - datetime.fromisoformat(start)) <= timedelta(days=1)


def _protobuf(body):
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    export = MessageToDict(ExportTraceServiceRequest.FromString(body), use_integers_for_enums=True)
    for span in spans_in(export):
        span |= {key: base64.b64decode(span[key]).hex() for key in span.keys() & {"traceId", "spanId", "parentSpanId"}}
    return export


def _plain(value):
    if "arrayValue" in value:
        return [_plain(member) for member in value["arrayValue"].get("values", [])]
    return next(iter(value.values()), None)


def _stamp(moment):
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
