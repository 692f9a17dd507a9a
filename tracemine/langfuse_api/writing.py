"""Sending scores, spans and comments, and reading what the server said about each.

Langfuse has no call that makes an experiment: it assembles one from the OpenTelemetry spans of the trials.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic_core import to_json

from tracemine.cases.case import Case
from tracemine.langfuse_api import ids
from tracemine.langfuse_api.client import Client, explanation, instant
from tracemine.models.conversation import to_chat
from tracemine.models.run import Run, Trial, final_verdict
from tracemine.text import excerpt

_EPOCH = datetime.fromtimestamp(0, UTC)

Texts = dict[str, str | None]

_TRACE_CHARACTERS = 800_000
"""The text of one trial, shared among its inputs and outputs, so that even at four bytes each it fits one request."""
_MILLISECOND = 1_000_000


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
    client.post("/otel/v1/traces", _otlp_request(spans), {"x-langfuse-ingestion-version": "4"}, retry=retry)


def send_comment(client: Client, project_id: str | None, trace_id: str, content: str) -> None:
    """Comment on a trace unless that comment is there. Comments have no id of ours, so one is never retried blind."""
    subject = {"objectType": "TRACE", "objectId": trace_id}
    there = _entries(client.get("/comments", {**subject, "limit": 100}), "data")
    if all(comment.get("content") != content for comment in there):
        client.post("/comments", to_json({"projectId": project_id, **subject, "content": content}), retry=False)


class Experiment:
    """A run, whose model and trials come redacted. `scrub` takes the project's own keys even out of a case's text."""

    def __init__(self, run: Run, scrub: Callable[[str], str]) -> None:
        self._scrub = scrub
        model = excerpt(run.agent_model or "unknown-model", 200)
        name = f"{ids.commit_name(run)} {model} {run.started_at:%Y-%m-%d %H:%M:%S}"
        self._on_every_span = _attributes(
            {
                "langfuse.environment": ids.ENVIRONMENT,
                "langfuse.experiment.id": ids.experiment_id(run.id),
                "langfuse.experiment.name": name,
                "langfuse.experiment.dataset.id": "tracemine-golden",
                "langfuse.experiment.metadata.run_id": run.id,
                "langfuse.experiment.metadata.commit": run.git_sha,
                "langfuse.experiment.metadata.model": model,
                # A server without experiments still shows the run in one place, as a session.
                "session.id": ids.experiment_id(run.id),
            }
        )

    def spans(self, trace_id: str, case: Case, trial: Trial) -> bytes:
        """Return the trial's root span and one span a tool call, as JSON with commas between."""
        reply, root_id = trial.reply, ids.root_span_id(trace_id)
        calls = reply.tool_calls if reply else ()
        room = _TRACE_CHARACTERS // (3 * len(calls) + 4)
        start = round(trial.started_at.timestamp() * 1000) * _MILLISECOND
        # An experiment has one row an item, and comparing two runs pairs their rows by this id.
        item_id = case.id if trial.number == 1 else f"{case.id}#{trial.number}"
        shared = self._on_every_span + _attributes(
            {"langfuse.experiment.item.id": item_id, "langfuse.experiment.item.root_observation_id": root_id}
        )

        def text(value: Any) -> str | None:
            if value is None:
                return None
            whole = self._scrub(value if isinstance(value, str) else to_json(value).decode())
            return whole if len(whole) <= room else f"{whole[:room]}… [cut; `tracemine trial` shows the rest]"

        def span(span_id: str, name: str | None, times: tuple[int, int], error: str | None, own: Texts) -> Any:
            return {
                "traceId": trace_id,
                "spanId": span_id,
                **({} if span_id == root_id else {"parentSpanId": root_id}),
                "name": name,
                "kind": 1,
                "startTimeUnixNano": str(times[0]),
                "endTimeUnixNano": str(times[1]),
                "attributes": shared + _attributes(own),
                **({"status": {"code": 2, "message": text(error)}} if error else {}),
            }

        end = start + max(round((reply.seconds or 0) * 1e9) if reply else 0, len(calls) * _MILLISECOND)
        about = {
            "langfuse.observation.input": text(_input(case, trial)),
            "langfuse.observation.output": text(reply and reply.output),
            "langfuse.experiment.item.expected_output": text(case.reference),
            "langfuse.experiment.item.metadata.source_trace_id": case.source.trace_id if case.source else None,
        }
        # From the verdicts, which a review leaves alone, so that sending again changes nothing.
        outcome, _, reason = final_verdict(trial.verdicts) if trial.verdicts else ("error", "", trial.reason)
        spans = [span(root_id, case.id, (start, end), reason if outcome == "error" else None, about)]
        for index, call in enumerate(calls):
            # An agent reports the order of its calls and not their times.
            moment = start + index * _MILLISECOND
            about = {
                "langfuse.observation.type": "tool",
                "langfuse.observation.input": text(call.args),
                "langfuse.observation.output": text(call.result),
            }
            spans.append(span(ids.digest(trace_id, index)[:16], text(call.name), (moment, moment), call.error, about))
        return to_json(spans)[1:-1]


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


def _otlp_request(spans: list[bytes]) -> bytes:
    return (
        b'{"resourceSpans":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"tracemine"}}]},'
        b'"scopeSpans":[{"scope":{"name":"tracemine"},"spans":[%b]}]}]}' % b",".join(spans)
    )


def _input(case: Case, trial: Trial) -> Any:
    """Return the conversation up to the last thing that the user said, or just those words if there was no more."""
    last = max((index for index, message in enumerate(trial.messages) if message.role == "user"), default=-1)
    said = (*case.history, *trial.messages[: last + 1])
    return to_chat(said) if case.history or last > 0 else said[0].content if said else case.input


def _attributes(texts: Texts) -> list[dict[str, Any]]:
    return [{"key": key, "value": {"stringValue": text}} for key, text in texts.items() if text is not None]
