"""Queueing what Langfuse is told about each run, review, label and promotion. workflows/pushing/ sends it.

Each function writes inside its caller's transaction, so a result is never kept without what is owed for it.
"""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal

from tracemine.config import Project
from tracemine.langfuse_api import ids, links
from tracemine.langfuse_api.scores import on_source, on_trial, score_json
from tracemine.models.case import Case, Source
from tracemine.privacy.secrets import secrets_of
from tracemine.store import outbox, runs
from tracemine.store.database import Database, open_database
from tracemine.store.outbox import Item, milliseconds

if TYPE_CHECKING:
    from tracemine.models.trace import Trace


def queue_run(db: Database, run_id: str) -> None:
    """Note that a run has new trials or has finished. itemise.py makes that into scores when they are to be sent."""
    outbox.owe(db, run_id)


def queue_review(
    db: Database, project: Project, run_id: str, case_id: str, number: int, passed: bool | None, note: str | None
) -> None:
    """Queue a person's verdict, or None for one taken back, and every score that it changes."""
    from tracemine.workflows.results.redacting import redactor_for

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


def forget_notes(db: Database, trace_ids: Iterable[str]) -> None:
    """Erase the outbox's copy of the notes on these production traces."""
    outbox.erase_comments(db, [ids.digest("label", trace_id) for trace_id in trace_ids])


def queue_promotion(db: Database, project: Project, case: Case) -> None:
    """Queue one comment on the trace that a new case came from."""
    if case.source and project.settings.push.comments:
        body = json.dumps({"traceId": case.source.trace_id, "content": f"Promoted to the tracemine case `{case.id}`."})
        comment_id, now = ids.digest("comment", case.source.trace_id, case.id), milliseconds(datetime.now(UTC))
        outbox.put(db, [Item(comment_id, "comment", now, None, case.source.project, body)])


def trial_links(project: Project, run_id: str) -> dict[tuple[str, int], str]:
    """Return the page in Langfuse of each delivered trial, by case and number. It asks no server."""
    with open_database(project.state, "history") as db:
        traces = outbox.delivered_traces(db, run_id)
    return {tuple(json.loads(body)): links.trace_url(url, trace_id, home) for trace_id, body, url, home in traces}
