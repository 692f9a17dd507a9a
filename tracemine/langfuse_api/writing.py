"""Sending scores, spans and comments, and reading what the server said about each.

Langfuse has no call that makes an experiment: it assembles one from the OpenTelemetry spans of the trials.
"""

from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic_core import to_json

from tracemine.cases.case import Case
from tracemine.checks import Checks
from tracemine.langfuse_api import ids
from tracemine.langfuse_api.client import Client, explanation, instant
from tracemine.models.conversation import Reply, to_chat
from tracemine.models.run import TRIAL_ENVIRONMENT, Run, Trial, final_verdict
from tracemine.models.trace import Observation
from tracemine.text import as_text, excerpt
from tracemine.traces.rows import field_name

_EPOCH = datetime.fromtimestamp(0, UTC)

Texts = dict[str, str | None]

_TRACE_CHARACTERS = 800_000
"""The text of one trial, shared among its inputs and outputs, so that even at four bytes each it fits one request."""
_MILLISECOND = 1_000_000
_TOKENS = {
    "input": ("input", "inputtokens", "prompttokens", "requesttokens", "prompttokencount"),
    "output": ("output", "outputtokens", "completiontokens", "responsetokens", "candidatestokencount"),
    "cache_read_input_tokens": ("cachereadinputtokens",),
    "cache_creation_input_tokens": ("cachecreationinputtokens",),
    "total": ("total", "totaltokens", "totaltokencount"),
}
"""The names that Langfuse has prices for, each with the ways that agents spell it."""
_ANCHOR = "-first"


class Refusal(NamedTuple):
    reason: str
    is_final: bool


def is_final(status: Any) -> bool:
    """Whether the fault lies with what was sent, so that sending it again is no use."""
    return status in (400, 409, 413, 422)


def score_event(score_id: str, at: int, body: str, first_at: int | None = None) -> bytes:
    """Wrap a score for /ingestion. A retry repeats this to the byte, and a new version has a new id and time.

    Langfuse dates a score by the oldest event that it still has, and stores another copy when that date moves. So a
    change comes with one more event, at the time `first_at` under which the score is stored.
    """
    event_id = _event_id(score_id, at)
    events = [(event_id + _ANCHOR, first_at), (event_id, at)] if first_at and first_at < at else [(event_id, at)]
    return ",".join(
        f'{{"id":"{id}","type":"score-create","timestamp":"{_time(time)}","body":{body}}}' for id, time in events
    ).encode()


def is_superseded(sent: dict[str, Any], stored: dict[str, Any]) -> bool:
    """Tell whether the server holds a later word on a score that the whole team writes to."""
    match sent.get("metadata"), stored.get("metadata"):
        case {"as_of": int(ours)}, {"as_of": int(theirs)}:
            return theirs > ours
    return False


def send_scores(
    client: Client, versions: Sequence[tuple[str, int]], events: list[bytes], retry: bool
) -> list[Refusal | None]:
    """Send the events for these score ids and times. An event counts as accepted only if the reply lists it so."""
    reply = client.post("/ingestion", b'{"batch":[%b]}' % b",".join(events), retry=retry)
    answers: dict[str, Refusal | None] = {str(entry.get("id")): None for entry in _entries(reply, "successes")}
    answers |= {str(entry.get("id")): _refusal(entry) for entry in _entries(reply, "errors")}
    unanswered = Refusal("Langfuse's reply did not mention it", is_final=False)
    sent = (_event_id(*version) for version in versions)
    return [answers.get(event_id, unanswered) or answers.get(event_id + _ANCHOR) for event_id in sent]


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

    def __init__(self, run: Run, scrub: Callable[[str], str], dataset_id: str | None) -> None:
        self._scrub = scrub
        model = excerpt(run.agent_model or "unknown-model", 200)
        prompt = run.options.prompt.name if run.options.prompt else None
        name = f"{f'prompt {prompt}' if prompt else ids.commit_name(run)} {model} {run.started_at:%Y-%m-%d %H:%M:%S}"
        self._on_every_span = _attributes(
            {
                "langfuse.environment": TRIAL_ENVIRONMENT,
                "langfuse.experiment.id": ids.experiment_id(run.id),
                "langfuse.experiment.name": name,
                "langfuse.experiment.dataset.id": dataset_id or ids.DATASET,
                "langfuse.experiment.metadata.run_id": run.id,
                "langfuse.experiment.metadata.commit": run.git_sha,
                "langfuse.experiment.metadata.model": model,
                "langfuse.experiment.metadata.prompt": prompt,
                # A server without experiments still shows the run in one place, as a session.
                "session.id": ids.experiment_id(run.id),
            }
        )

    def spans(
        self,
        trace_id: str,
        case: Case,
        trial: Trial,
        agents_own: Sequence[Observation],
        traced: Collection[str],
    ) -> bytes:
        """Return the root, and a span for each call that the agent does not trace, as JSON joined by commas."""
        reply, root_id = trial.reply, ids.root_span_id(trace_id)
        calls = reply.tool_calls if reply else ()
        room = _TRACE_CHARACTERS // (3 * len(calls) + 6)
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
        question, conversation = _input(case, trial)
        listed = [call.model_dump(exclude_defaults=True) for call in calls if call.name in traced]
        about = {
            "langfuse.observation.input": text(question),
            "langfuse.observation.output": text(reply and reply.output),
            "langfuse.observation.metadata.conversation": text(conversation),
            "langfuse.observation.metadata.tool_calls": text(listed or None),
            **_spend(reply or Reply(), agents_own, root_id),
            "langfuse.experiment.item.expected_output": text(case.reference or _expected(case)),
            "langfuse.experiment.item.metadata.source_trace_id": case.source.trace_id if case.source else None,
        }
        # From the verdicts, which a review leaves alone, so that sending again changes nothing.
        outcome, _, reason = final_verdict(trial.verdicts) if trial.verdicts else ("error", "", trial.reason)
        spans = [span(root_id, case.id, (start, end), reason if outcome == "error" else None, about)]
        for index, call in enumerate(call for call in calls if call.name not in traced):
            # An agent reports the order of its calls and not their times.
            moment = start + index * _MILLISECOND
            about = {
                "langfuse.observation.type": "tool",
                "langfuse.observation.input": text(call.args),
                "langfuse.observation.output": text(call.result),
            }
            spans.append(span(ids.call_span_id(trace_id, index), text(call.name), (moment, moment), call.error, about))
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


def _input(case: Case, trial: Trial) -> tuple[str | None, Any]:
    """Return the user's words, which read best in a table, and the conversation up to them if there was more."""
    turns = [index for index, message in enumerate(trial.messages) if message.role == "user"]
    question = "\n\n".join(trial.messages[index].content or "" for index in turns) or case.input
    said = (*case.history, *trial.messages[: max(turns, default=-1) + 1])
    return question, to_chat(said) if case.history or len(said) > 1 else None


def _expected(case: Case) -> str:
    """Return the case's checks, one a line."""
    parts: list[tuple[str, Checks]] = [
        ("", case),
        *((f"after “{excerpt(turn.input, 40)}”, ", turn) for turn in case.turns),
        *((f"{checkpoint.name}: ", checkpoint) for checkpoint in case.checkpoints),
    ]
    lines = []
    for place, checks in parts:
        for key, value in checks.model_dump(
            mode="json", include=set(checks.named_checks), exclude_defaults=True
        ).items():
            items = value if isinstance(value, list) else [value]
            words = (item["name"] if isinstance(item, dict) and [*item] == ["name"] else item for item in items)
            lines.append(f"{place}{key.replace('_', ' ')}: {', '.join(map(as_text, words))}")
    return "\n".join(lines)


def _spend(reply: Reply, agents_own: Sequence[Observation], root_id: str) -> Texts:
    """Return the tokens and cost for the root, since an experiment does not count those on the agent's own spans."""
    counts = {field_name(key): used for key, used in (reply.usage or {}).items() if type(used) is int and used >= 0}
    usage = {name: counts[key] for name, keys in _TOKENS.items() for key in keys if key in counts}
    cost = reply.cost
    # A span ends after its children, so once the agent's outermost has come the sums are whole.
    if any(row.parent_id == root_id for row in agents_own):
        cost = sum(row.cost or 0 for row in agents_own) or None if cost is None else cost
        sides = sum(row.input_tokens or 0 for row in agents_own), sum(row.output_tokens or 0 for row in agents_own)
        usage = usage or {name: used for name, used in zip(("input", "output"), sides, strict=True) if used}
    if not usage and cost is None:
        return {}
    return {
        "langfuse.observation.type": "generation",
        # Given a model and no counts, Langfuse would make some up from the question and the answer.
        "langfuse.observation.model.name": excerpt(reply.model, 200) if usage and reply.model else None,
        "langfuse.observation.usage_details": to_json(usage).decode() if usage else None,
        "langfuse.observation.cost_details": None if cost is None else to_json({"total": cost}).decode(),
    }


def _attributes(texts: Texts) -> list[dict[str, Any]]:
    return [{"key": key, "value": {"stringValue": text}} for key, text in texts.items() if text is not None]
