"""Sending scores, spans and comments, and reading what the server said about each."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic_core import to_json

from tracemine.langfuse_api import otlp
from tracemine.langfuse_api.client import Client, explanation, instant
from tracemine.text import excerpt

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


def send_scores(
    client: Client, versions: Sequence[tuple[str, int]], events: list[bytes], retry: bool
) -> list[Refusal | None]:
    """Send the events for these score ids and times. An event counts as accepted only if the reply lists it so."""
    reply = client.post("/ingestion", b'{"batch":[%b]}' % b",".join(events), retry=retry)
    answers: dict[str, Refusal | None] = {str(entry.get("id")): None for entry in _entries(reply, "successes")}
    answers |= {str(entry.get("id")): _refusal(entry) for entry in _entries(reply, "errors")}
    unanswered = Refusal("Langfuse's reply did not mention it", is_final=False)
    return [answers.get(_event_id(*version), unanswered) for version in versions]


def send_spans(client: Client, spans: list[bytes], retry: bool) -> None:
    client.post("/otel/v1/traces", otlp.request(spans), {"x-langfuse-ingestion-version": "4"}, retry=retry)


def send_comment(client: Client, project_id: str | None, trace_id: str, content: str) -> None:
    """Comment on a trace unless that comment is there. Comments have no id of ours, so one is never retried blind."""
    subject = {"objectType": "TRACE", "objectId": trace_id}
    there = _entries(client.get("/comments", {**subject, "limit": 100}), "data")
    if all(comment.get("content") != content for comment in there):
        client.post("/comments", to_json({"projectId": project_id, **subject, "content": content}), retry=False)


def _event_id(score_id: str, at: int) -> str:
    return f"{score_id}-{at}"


@lru_cache(maxsize=16)
def _time(at: int) -> str:
    return instant(_EPOCH + timedelta(milliseconds=at))


def _entries(reply: Any, key: str) -> list[dict[str, Any]]:
    entries = reply.get(key) if isinstance(reply, dict) else None
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []


def _refusal(entry: dict[str, Any]) -> Refusal:
    return Refusal(excerpt(f"{entry.get('status')} {explanation(entry)}", 300), is_final(entry.get("status")))
