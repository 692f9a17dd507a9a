"""Sending scores, spans and comments, and reading what the server said about each."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic_core import to_json

from tracemine.langfuse_api import otlp
from tracemine.langfuse_api.client import Client
from tracemine.text import decoded, excerpt

_EPOCH = datetime.fromtimestamp(0, UTC)


class Refusal(NamedTuple):
    reason: str
    is_final: bool


def is_final(status: Any) -> bool:
    """Whether the fault lies with what was sent, so that sending it again is no use."""
    return status in (400, 409, 413, 422)


def score_event(score_id: str, at: int, body: str) -> bytes:
    """Wrap a score for /ingestion. A retry repeats this to the byte, and a new version has a new id and time."""
    return (
        f'{{"id":"{_event_id(score_id, at)}","type":"score-create","timestamp":"{_time(at)}","body":{body}}}'.encode()
    )


def send_scores(client: Client, versions: Sequence[tuple[str, int]], events: list[bytes]) -> list[Refusal | None]:
    """Send the events for these score ids and times. An event counts as accepted only if the reply lists it so."""
    reply = client.post("/ingestion", b'{"batch":[%b]}' % b",".join(events))
    answers: dict[str, Refusal | None] = {str(entry.get("id")): None for entry in _entries(reply, "successes")}
    answers |= {str(entry.get("id")): _refusal(entry) for entry in _entries(reply, "errors")}
    unanswered = Refusal("Langfuse's reply did not mention it", is_final=False)
    return [answers.get(_event_id(*version), unanswered) for version in versions]


def send_spans(client: Client, spans: list[bytes]) -> None:
    client.post("/otel/v1/traces", otlp.request(spans), {"x-langfuse-ingestion-version": "4"})


def send_comment(client: Client, project_id: str, trace_id: str, content: str) -> None:
    """Comment on a trace unless that comment is there. Comments have no id of ours, so one is never retried blind."""
    subject = {"objectType": "TRACE", "objectId": trace_id}
    there = _entries(client.get("/comments", {**subject, "limit": 100}), "data")
    if all(comment.get("content") != content for comment in there):
        client.post("/comments", to_json({"projectId": project_id, **subject, "content": content}), retry=False)


def _event_id(score_id: str, at: int) -> str:
    return f"{score_id}-{at}"


@lru_cache(maxsize=16)
def _time(at: int) -> str:
    return (_EPOCH + timedelta(milliseconds=at)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _entries(reply: Any, key: str) -> list[dict[str, Any]]:
    entries = reply.get(key) if isinstance(reply, dict) else None
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []


def _refusal(entry: dict[str, Any]) -> Refusal:
    issues = [issue.get("message") for issue in _entries({"error": decoded(entry.get("error"))}, "error")]
    reason = ": ".join(str(part) for part in (entry.get("message"), *(issues or [entry.get("error")])) if part)
    return Refusal(excerpt(f"{entry.get('status')} {reason}", 300), is_final(entry.get("status")))
