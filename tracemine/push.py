"""What Langfuse is told about each trial, run, label, review and promotion.

Each function writes to the outbox inside its caller's transaction, so a result is never kept without its scores.
delivery.py sends what is queued here.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic_core import to_json

from tracemine import redact
from tracemine.config import Project
from tracemine.langfuse_api import ids, links
from tracemine.models.case import Case, Source
from tracemine.models.results import CaseResult, Tally, TrialResult
from tracemine.models.run import Run, Trial
from tracemine.models.trace import Trace
from tracemine.models.verdict import HUMAN, Outcome, Verdict
from tracemine.stats.totals import Totals
from tracemine.store import outbox, results, runs
from tracemine.store.database import Database, open_database
from tracemine.store.outbox import Item, milliseconds
from tracemine.text import printable

_COMMENT_CHARACTERS = 4000
_DATA_TYPES = {bool: "BOOLEAN", float: "NUMERIC", str: "CATEGORICAL"}


def queue_trials(db: Database, project: Project, run: Run, trials: Sequence[tuple[Case, Trial]]) -> None:
    """Queue each trial's trace and its scores."""
    chosen = ((case, trial) for case, trial in trials if _is_wanted(project, trial.outcome == "pass"))
    outbox.put(db, (item for case, trial in chosen for item in _trial_items(project, case, trial)))


def queue_run_end(db: Database, project: Project, run: Run) -> None:
    """Queue a finished run's own scores, and one on the trace that each of its cases came from."""
    run = runs.get_run(db, run.id)
    cases = results.case_results(db, run.id)
    outbox.put(db, _run_scores(project, run, Totals(cases)))
    _queue_source_scores(db, project, run, cases, amending=bool(run.options.get("regrade")))


def queue_review(
    db: Database, project: Project, run_id: str, case_id: str, number: int, passed: bool | None, note: str | None
) -> None:
    """Queue a person's verdict, or None for one taken back, and all that it changes. Store the verdict first."""
    run, case = runs.get_run(db, run_id), outbox.played(db, run_id, case_id, number)[0]
    trial = next(trial for trial in runs.get_trials(db, run_id, case_id) if trial.number == number)
    trace_id = ids.trial_trace_id(run_id, case_id, number)
    if _is_wanted(project, trial.outcome == "pass") or outbox.get(db, trace_id):
        # A trial goes to whichever project the keys name, which need not be the one that holds the conversation.
        note = note and redact.beyond_case(project.settings.redact, case).redact(note)
        value = ids.CLEARED if passed is None else "pass" if passed else "fail"
        review = _trial_score(project, trial, trace_id, "review", value, note)
        outbox.put(db, [*_trial_items(project, case, trial), review])
    if run.finished_at:
        cases = results.case_results(db, run_id)
        outbox.put(db, _run_scores(project, run, Totals(cases)))
        _queue_source_scores(db, project, run, [one for one in cases if one.id == case_id], amending=True)


def queue_label(
    db: Database, project: Project, trace: Trace, label: Literal["good", "bad"] | None, note: str | None
) -> None:
    """Queue a triage label, or None for one taken back."""
    if not project.settings.push.labels:
        return
    if note and not trace.project_id:
        # A note may go as written only to the project that already holds the conversation.
        redactor = redact.Redactor(project.settings.redact)
        redactor.redact_trace(trace)
        note = redactor.redact(note)
    source = Source(trace_id=trace.id, project=trace.project_id, environment=trace.environment)
    score_id, now = ids.digest("label", trace.id), milliseconds(datetime.now(UTC))
    body = _score(project, score_id, "label", label or ids.CLEARED, note, _on_source(source, now))
    outbox.put(db, [Item(score_id, "score", now, None, trace.project_id, body)])


def forget_notes(db: Database, trace_ids: Iterable[str]) -> None:
    """Erase the outbox's copy of the notes on these production traces."""
    outbox.erase_comments(db, [ids.digest("label", trace_id) for trace_id in trace_ids])


def queue_promotion(db: Database, project: Project, case: Case) -> None:
    """Queue one comment on the trace that a new case came from."""
    if case.source and project.settings.push.comments:
        body = [case.source.trace_id, f"Promoted to the tracemine case `{case.id}`."]
        comment_id, now = ids.digest("comment", case.source.trace_id, case.id), milliseconds(datetime.now(UTC))
        outbox.put(db, [Item(comment_id, "comment", now, None, case.source.project, to_json(body).decode())])


def trial_links(project: Project, run_id: str) -> dict[tuple[str, int], str]:
    """Return the page in Langfuse of each delivered trial, by case and number. It asks no server."""
    with open_database(project.state, "history") as db:
        if not (home := outbox.get_links(db, run_id)):
            return {}
        traces = outbox.delivered_traces(db, run_id)
    return {tuple(json.loads(item.body)): links.trace_url(home.base_url, item.id, home.project_id) for item in traces}


def _is_wanted(project: Project, passed: bool) -> bool:
    wanted = project.settings.push.trials
    return wanted == "all" or (wanted == "failed" and not passed)


def _trial_items(project: Project, case: Case, trial: Trial) -> Iterator[Item]:
    trace_id, at = ids.trial_trace_id(trial.run_id, trial.case_id, trial.number), milliseconds(trial.started_at)
    reference = to_json([trial.case_id, trial.number]).decode()
    yield Item(trace_id, "trace", at, trial.run_id, case.source.project if case.source else None, reference)
    if trial.outcome == "error":
        return
    yield _trial_score(project, trial, trace_id, "passed", trial.outcome == "pass", _reason(trial))
    if project.settings.push.kind_scores:
        for kind, (outcome, reason) in _by_kind(trial).items():
            if outcome != "error":
                yield _trial_score(project, trial, trace_id, kind, outcome == "pass", reason)


def _by_kind(trial: Trial) -> dict[str, tuple[Outcome, str]]:
    """Return the outcome of each kind of check, with the reason for its first failure."""
    kinds: dict[str, tuple[Outcome, str]] = {}
    for verdict in trial.verdicts:
        word = trial if trial.graded_by == HUMAN and verdict.check == "rubric" else verdict
        so_far = kinds.get(verdict.kind, ("pass",))[0]
        if so_far == "pass" or (so_far, word.outcome) == ("error", "fail"):
            kinds[verdict.kind] = word.outcome, _reason(word)
    return kinds


def _reason(word: Trial | TrialResult | Verdict) -> str:
    """A person's reason is their note as they wrote it, which leaves only redacted, on tracemine.review."""
    return "reviewed by a person" if word.graded_by == HUMAN else word.reason


def _trial_score(project: Project, trial: Trial, trace_id: str, name: str, value: bool | str, why: str | None) -> Item:
    score_id = f"{trace_id}-{name}"
    body = _score(project, score_id, name, value, why, {"traceId": trace_id, "environment": ids.ENVIRONMENT})
    # An experiment leaves out scores dated over a day from their trace, so even a late review takes the trial's time.
    return Item(score_id, "score", milliseconds(trial.started_at), trial.run_id, None, body)


def _run_scores(project: Project, run: Run, totals: Totals) -> Iterator[Item]:
    if not _is_wanted(project, totals.tally.passed == totals.tally.trials):
        return
    low, high = totals.interval
    counts = f"{totals.tally} trials passed, {totals.errors} errored; 95% interval {low:.3f} to {high:.3f}"
    scores = [("pass_rate", totals.tally.rate, counts)]
    for k, rate in list(totals.pass_hat_k.items())[1:]:
        scores.append((f"pass_hat_{k}", rate, f"The chance that {k} trials of a case all pass"))
    experiment = ids.experiment_id(run.id)
    for name, value, comment in scores:
        score_id, target = f"{experiment}-{name}", {"datasetRunId": experiment, "environment": ids.ENVIRONMENT}
        body = _score(project, score_id, name, float(value), comment, target)
        yield Item(score_id, "score", milliseconds(run.finished_at or run.started_at), run.id, None, body)


def _queue_source_scores(db: Database, project: Project, run: Run, cases: list[CaseResult], *, amending: bool) -> None:
    """Say whether each case passes. A verdict that amends an earlier run never displaces that of a later run."""
    if not project.settings.push.source_scores:
        return
    played, sources = run, outbox.sources(db, run.id)
    while regraded := played.options.get("regrade"):
        played = runs.get_run(db, regraded)
    at = milliseconds(played.finished_at or played.started_at)
    for case in cases:
        could_pass = case.terms.are_met_by(Tally(case.tally.passed + case.errors, case.tally.trials))
        if not (source := sources.get(case.id)) or could_pass != case.passed:
            continue
        score_id = ids.digest("case_passes", source.trace_id, case.id)
        if amending and (latest := outbox.get(db, score_id)) and json.loads(latest.body)["metadata"]["as_of"] > at:
            continue
        why = next((f": {_reason(trial)}" for trial in case.trials if trial.outcome == "fail"), "")
        comment = f"{case.id} passed {case.tally} at {ids.commit_name(played)}, in run {run.id}{why}"
        body = _score(project, score_id, "case_passes", case.passed, comment, _on_source(source, at))
        outbox.put(db, [Item(score_id, "score", at, run.id, source.project, body)])


def _on_source(source: Source, at: int) -> dict[str, Any]:
    """The whole team writes to a production trace's scores, and as_of tells whose word is the latest."""
    return {"traceId": source.trace_id, "environment": source.environment or "default", "metadata": {"as_of": at}}


def _score(
    project: Project, score_id: str, name: str, value: bool | float | str, comment: str | None, target: dict[str, Any]
) -> str:
    body = {
        "id": score_id,
        "name": ids.SCORE_PREFIX + name,
        "dataType": _DATA_TYPES[type(value)],
        "value": int(value) if isinstance(value, bool) else value,
        # Left out, an earlier version's comment would stay; null clears it.
        "comment": printable(redact.without_secrets(comment, project.env))[:_COMMENT_CHARACTERS] if comment else None,
        **target,
    }
    return to_json(body).decode()
