"""Queueing what Langfuse is told about each run, review, label and promotion. push.py sends it.

Each `queue_` function writes inside its caller's transaction, so a result is never kept without what is owed for it.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, Literal

from pydantic_core import to_json

from tracemine.cases.case import Case, Source
from tracemine.cases.results import CaseResult
from tracemine.config import Project
from tracemine.delivery.shown import ShownTrials
from tracemine.langfuse_api import ids
from tracemine.models.run import HUMAN, TRIAL_ENVIRONMENT, Outcome, Run
from tracemine.privacy.secrets import secrets_of
from tracemine.results.redacting import redactor_for
from tracemine.results.statistics import Totals
from tracemine.store import outbox, results, runs
from tracemine.store.database import Database, run_lock, transaction, try_lock
from tracemine.store.outbox import Item, milliseconds
from tracemine.text import excerpt, printable

if TYPE_CHECKING:
    from tracemine.models.trace import Trace

_COMMENT_CHARACTERS = 4000
_DATA_TYPES = {bool: "BOOLEAN", float: "NUMERIC", str: "CATEGORICAL"}


def queue_run(db: Database, run_id: str) -> None:
    """Note that a run has finished or changed, as a new trial does by itself. `itemise` makes the scores."""
    outbox.owe(db, run_id)


def queue_review(
    db: Database, project: Project, run_id: str, case_id: str, number: int, passed: bool | None, note: str | None
) -> None:
    """Queue a person's verdict, or None for one taken back, and every score that it changes."""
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
    body = _score_json(score_id, "review", value, note, _on_trial(trace_id))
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
    body = _score_json(score_id, "label", label or ids.CLEARED, note, _on_source(source, now))
    outbox.put(db, [Item(score_id, "score", now, None, trace.project_id, body)])


def queue_mode(db: Database, project: Project, trace: "Trace", mode: str | None, model: str | None) -> None:
    """Queue the failure mode that a person or a model filed a trace under, or None for one taken back."""
    if project.settings.push.labels:
        name = (ids.MODEL_MODE if model else ids.MODE).removeprefix(ids.SCORE_PREFIX)
        source = Source(trace_id=trace.id, project=trace.project_id, environment=trace.environment)
        score_id, now = ids.digest(name, trace.id), milliseconds(datetime.now(UTC))
        body = _score_json(score_id, name, mode or ids.CLEARED, model, _on_source(source, now))
        outbox.put(db, [Item(score_id, "score", now, None, trace.project_id, body)])


def queue_promotion(db: Database, project: Project, case: Case) -> None:
    """Queue one comment on the trace that a new case came from."""
    if case.source and project.settings.push.comments:
        body = json.dumps({"traceId": case.source.trace_id, "content": f"Promoted to the tracemine case `{case.id}`."})
        comment_id, now = ids.digest("comment", case.source.trace_id, case.id), milliseconds(datetime.now(UTC))
        outbox.put(db, [Item(comment_id, "comment", now, None, case.source.project, body)])


def itemise(db: Database, project: Project) -> None:
    Itemiser(db, project, ShownTrials(project, db)).put_owed()


def is_shared(score: Item) -> bool:
    """Tell whether a score is on a production trace, where the whole team writes to it."""
    return '"as_of":' in score.body


def _score_json(
    score_id: str, name: str, value: bool | float | str, comment: str | None, target: dict[str, Any]
) -> str:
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


def _on_trial(trace_id: str) -> dict[str, Any]:
    return {"traceId": trace_id, "environment": TRIAL_ENVIRONMENT}


def _on_root(trace_id: str) -> dict[str, Any]:
    return _on_trial(trace_id) | {"observationId": ids.root_span_id(trace_id)}


def _on_run(run_id: str) -> dict[str, Any]:
    return {"datasetRunId": ids.experiment_id(run_id), "environment": TRIAL_ENVIRONMENT}


def _on_source(source: Source, as_of: int) -> dict[str, Any]:
    """The whole team writes to a production trace's scores, and `as_of` tells whose word is the latest."""
    return {"traceId": source.trace_id, "environment": source.environment or "default", "metadata": {"as_of": as_of}}


class Itemiser:
    """Puts into the outbox the traces and scores of runs.

    Their ids and times derive from stored results, so making them again changes only what a review or a resume changed.
    """

    def __init__(self, db: Database, project: Project, trials: ShownTrials) -> None:
        self.notices: set[str] = set()
        """Of what was left out."""
        self._db, self._settings, self._shown = db, project.settings.push, trials
        self._state = project.state
        self._sources_of = lru_cache(maxsize=1)(partial(outbox.sources, db))
        self._early: set[int] = set()
        """A hash of each trial as it stood when it was queued early."""

    def put_early(self, run_id: str, trials: Sequence[tuple[str, int]]) -> None:
        """Queue some trials of a run that is still going."""
        rows = [row for trial in trials for row in outbox.graded(self._db, run_id, *trial)]
        items = list(self._trials(run_id, rows))
        with transaction(self._db):
            outbox.put(self._db, items)
        self._early.update(hash((run_id, *row)) for row in rows)

    def put_owed(self) -> None:
        """Queue the rest. A run that is going sends its own, since only it knows which trials may yet change."""
        for run_id in outbox.owed(self._db):
            with transaction(self._db):
                if self._is_going(run := runs.get_run(self._db, run_id)):
                    self.notices.add(f"Run {run_id} is still going, so its results are left until it ends.")
                else:
                    self._put_run(run)
                    outbox.paid(self._db, run_id)

    def _is_going(self, run: Run) -> bool:
        if run.finished_at or not (lock := run_lock(self._state, run.id)).exists():
            return False
        with try_lock(lock) as is_free:
            return not is_free

    def _put_run(self, run: Run) -> None:
        rows = outbox.graded(self._db, run.id)
        left = [row for row in rows if hash((run.id, *row)) not in self._early]
        outbox.put(self._db, trials := list(self._trials(run.id, left)))
        if run.finished_at:
            cases = results.case_results(self._db, run.id)
            # With no trace there is no experiment for a run's scores to be on.
            if trials or len(left) < len(rows):
                # An experiment leaves out scores dated over a day from its last trial, and a batch can take longer.
                at = milliseconds(max(datetime.fromisoformat(started_at) for *_, started_at, _ in rows))
                outbox.put(self._db, _run_scores(run.id, Totals(cases), at))
            if self._settings.source_scores and not run.options.prompt:
                outbox.put(self._db, list(self._source_scores(run, cases)))

    def _trials(self, run_id: str, rows: Iterable[Any]) -> Iterator[Item]:
        wanted, sources = self._settings.trials, self._sources_of(run_id)
        for case_id, number, outcome, graded_by, reason, started_at, verdicts in rows:
            trace_id, is_reviewed = ids.trial_trace_id(run_id, case_id, number), graded_by == HUMAN
            is_notable = wanted == "failed" and (outcome != "pass" or is_reviewed)
            # A trial that was ever queued has its scores kept true, whatever the settings are now.
            if not (wanted == "all" or is_notable or outbox.get(self._db, trace_id)):
                continue
            at, source = milliseconds(datetime.fromisoformat(started_at)), sources.get(case_id)
            origin = source.project if source else None
            yield Item(trace_id, "trace", at, run_id, origin, to_json([case_id, number]).decode())
            # An error gets no score, but one that was given before a review or a late call cannot be deleted.
            if outcome == "error" and not outbox.get(self._db, f"{trace_id}-verdict"):
                continue
            if reason or _has_reasons(verdicts):
                shown = self._shown.get(run_id, case_id, number).trial
                reason, verdicts = shown.reason, to_json(shown.verdicts).decode()
            kinds = _by_kind(verdicts, outcome if is_reviewed else None) if self._settings.kind_scores else {}
            target = _on_trial(trace_id)
            for name, (word, why) in {"passed": (outcome, _reason(graded_by, reason)), **kinds}.items():
                score_id = f"{trace_id}-{name}"
                if word != "error" or outbox.get(self._db, score_id):
                    body = _score_json(score_id, name, word == "pass", why, target)
                    yield Item(score_id, "score", at, run_id, None, body)
            # An experiment's page shows only the scores on an item's root, and shows their values but no comments.
            score_id, why = f"{trace_id}-verdict", _reason(graded_by, reason)
            verdict = printable(f"fail: {excerpt(why, 120)}") if outcome == "fail" and why else outcome
            body = _score_json(score_id, "verdict", verdict, why, _on_root(trace_id))
            yield Item(score_id, "score", at, run_id, None, body)

    def _source_scores(self, run: Run, cases: Sequence[CaseResult]) -> Iterator[Item]:
        """Say whether each case passes, as of when the agent answered: a regrade or a review is no newer than that."""
        played, sources = run, self._sources_of(run.id)
        while regraded := played.options.regrade:
            played = runs.get_run(self._db, regraded)
        if unmerged := played.options.unmerged or run.options.unmerged:
            if sources:
                self.notices.add(f"tracemine.case_passes is left as it was, since {unmerged}.")
            return
        at = milliseconds(played.finished_at or played.started_at)
        for case in cases:
            if not (source := sources.get(case.id)) or case.outcome == "error":
                continue
            if case.passed and not run.options.can_show_fixed(case.id):
                continue
            score_id = ids.digest("case_passes", source.trace_id, case.id)
            if (latest := outbox.get(self._db, score_id)) and self._is_later(latest, run, at):
                continue
            failed = (
                self._shown.get(run.id, case.id, one.number).trial for one in case.trials if one.outcome == "fail"
            )
            why = next((f": {_reason(one.graded_by, one.reason)}" for one in failed), "")
            comment = f"{case.id} passed {case.tally} at {ids.commit_name(played)}, in run {run.id}{why}"
            body = _score_json(score_id, "case_passes", case.passed, comment, _on_source(source, at))
            yield Item(score_id, "score", at, run.id, source.project, body)

    def _is_later(self, score: Item, run: Run, as_of: int) -> bool:
        """Of two gradings of the same answers, the one that began later has the newer checks."""
        if (theirs := json.loads(score.body)["metadata"]["as_of"]) != as_of:
            return bool(theirs > as_of)
        return runs.get_run(self._db, str(score.run_id)).started_at > run.started_at


def _run_scores(run_id: str, totals: Totals, at: int) -> Iterator[Item]:
    low, high = totals.interval
    counts = f"{totals.tally} trials passed, {totals.errors} errored; 95% interval {low:.3f} to {high:.3f}"
    scores = [("pass_rate", totals.tally.rate, counts)]
    for k, rate in list(totals.pass_hat_k.items())[1:]:
        scores.append((f"pass_hat_{k}", rate, f"The chance that {k} trials of a case all pass"))
    for name, value, comment in scores:
        score_id = f"{ids.experiment_id(run_id)}-{name}"
        body = _score_json(score_id, name, float(value), comment, _on_run(run_id))
        yield Item(score_id, "score", at, run_id, None, body)


# Most trials of a run share a few lists of verdicts, so each is read once.
@lru_cache(maxsize=1024)
def _by_kind(verdicts: str | None, review: Outcome | None) -> dict[str, tuple[Outcome, str]]:
    """Return the outcome of each kind of check, with the reason for its first failure."""
    kinds: dict[str, tuple[Outcome, str]] = {}
    for verdict in results.reviewed(verdicts, review):
        so_far = kinds.get(verdict["kind"], ("pass",))[0]
        if so_far == "pass" or (so_far, verdict["outcome"]) == ("error", "fail"):
            kinds[verdict["kind"]] = verdict["outcome"], _reason(verdict.get("graded_by"), verdict.get("reason", ""))
    return kinds


@lru_cache(maxsize=1024)
def _has_reasons(verdicts: str | None) -> bool:
    return any(verdict.get("reason") for verdict in json.loads(verdicts or "[]"))


def _reason(graded_by: str | None, reason: str) -> str:
    """A person's reason is their note as they wrote it, which leaves only redacted, on tracemine.review."""
    return "reviewed by a person" if graded_by == HUMAN else reason
