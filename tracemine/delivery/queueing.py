"""Queueing what Langfuse is told about each run, review, label and promotion. push.py sends it.

Each function writes inside its caller's transaction, so a result is never kept without what is owed for it.
"""

import json
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal

from pydantic_core import to_json

from tracemine.config import Project
from tracemine.langfuse_api import ids
from tracemine.models.case import Case, Source
from tracemine.privacy.secrets import secrets_of
from tracemine.store import outbox, runs
from tracemine.store.database import Database
from tracemine.store.outbox import Item, milliseconds
from tracemine.text import printable

if TYPE_CHECKING:
    from tracemine.models.trace import Trace


def queue_run(db: Database, run_id: str) -> None:
    """Note that a run has new trials or has finished. itemise.py makes that into scores when they are to be sent."""
    outbox.owe(db, run_id)


def queue_review(
    db: Database, project: Project, run_id: str, case_id: str, number: int, passed: bool | None, note: str | None
) -> None:
    """Queue a person's verdict, or None for one taken back, and every score that it changes."""
    from tracemine.results.redacting import redactor_for

    queue_run(db, run_id)
    if project.settings.push.trials == "none":
        return
    case, trial = runs.get_trial(db, run_id, case_id, number)
    if note:
        # A trial goes to whichever project the keys name, which need not be the one that holds the conversation.
        note = redactor_for(project, case, runs.get_trials(db, run_id, case_id)).redact(note)
    trace_id = ids.trial_trace_id(run_id, case_id, number)
    score_id, value = f"{trace_id}-review", ids.CLEARED if passed is None else "pass" if passed else "fail"
    # An experiment leaves out scores dated over a day from their trace, so even a late review takes the trial's time.
    at = milliseconds(trial.started_at)
    body = score_json(score_id, "review", value, note, on_trial(trace_id))
    outbox.put(db, [Item(score_id, "score", at, run_id, None, body)])


def queue_label(
    db: Database, project: Project, trace: "Trace", label: Literal["good", "bad"] | None, note: str | None
) -> None:
    """Queue a triage label, or None for one taken back."""
    if not project.settings.push.labels:
        return
    note = secrets_of(project).remove(note)
    if note and not trace.project_id:
        from tracemine.redact import Redactor

        # A note may go as written only to the project that already holds the conversation.
        redactor = Redactor(project.settings.redact)
        redactor.redact_model(trace)
        note = redactor.redact(note)
    source = Source(trace_id=trace.id, project=trace.project_id, environment=trace.environment)
    score_id, now = ids.digest("label", trace.id), milliseconds(datetime.now(UTC))
    body = score_json(score_id, "label", label or ids.CLEARED, note, on_source(source, now))
    outbox.put(db, [Item(score_id, "score", now, None, trace.project_id, body)])


def queue_promotion(db: Database, project: Project, case: Case) -> None:
    """Queue one comment on the trace that a new case came from."""
    if case.source and project.settings.push.comments:
        body = json.dumps({"traceId": case.source.trace_id, "content": f"Promoted to the tracemine case `{case.id}`."})
        comment_id, now = ids.digest("comment", case.source.trace_id, case.id), milliseconds(datetime.now(UTC))
        outbox.put(db, [Item(comment_id, "comment", now, None, case.source.project, body)])


_COMMENT_CHARACTERS = 4000
_DATA_TYPES = {bool: "BOOLEAN", float: "NUMERIC", str: "CATEGORICAL"}


def score_json(score_id: str, name: str, value: bool | float | str, comment: str | None, target: dict[str, Any]) -> str:
    """Return the score's body. The caller has already redacted the comment."""
    body = {
        "id": score_id,
        "name": ids.SCORE_PREFIX + name,
        "dataType": _DATA_TYPES[type(value)],
        "value": int(value) if isinstance(value, bool) else value,
        # Left out, an earlier version's comment would stay; null clears it.
        "comment": printable(comment[:_COMMENT_CHARACTERS]) if comment else None,
        **target,
    }
    return to_json(body).decode()


def on_trial(trace_id: str) -> dict[str, Any]:
    return {"traceId": trace_id, "environment": ids.ENVIRONMENT}


def on_run(run_id: str) -> dict[str, Any]:
    return {"datasetRunId": ids.experiment_id(run_id), "environment": ids.ENVIRONMENT}


def on_source(source: Source, as_of: int) -> dict[str, Any]:
    """The whole team writes to a production trace's scores, and `as_of` tells whose word is the latest."""
    return {"traceId": source.trace_id, "environment": source.environment or "default", "metadata": {"as_of": as_of}}
