"""Keeping each trial as it ends, together with the scores that Langfuse is owed for it."""

from collections import Counter
from collections.abc import Callable, Iterable
from threading import Lock
from typing import NamedTuple

from tracemine.cases.case import Case
from tracemine.config import Project
from tracemine.delivery import queueing
from tracemine.models.run import Run, Trial
from tracemine.privacy.secrets import secrets_of
from tracemine.store import runs
from tracemine.store.database import Database, transaction

Key = tuple[str, int]
"""A case's id and a trial number."""


class _Entry(NamedTuple):
    trial: Trial
    is_graded: bool
    """It does not wait for the judge."""
    is_watched: bool


class Recorder:
    """Thread-safe. A trial is committed before its worker begins another.

    A pass that a late call could still undo has not ended, so it is held until it is released. If the run is cut short
    before that, resuming plays it again.
    """

    def __init__(self, project: Project, db: Database, run: Run, stored: Callable[[Trial, bool], None]) -> None:
        self.run = run
        self.tally = Counter(runs.get_outcomes(db, run.id).values())
        self._db, self._stored = db, stored
        self._secrets = secrets_of(project)
        self._lock = Lock()
        self._held: dict[Key, _Entry] = {}
        # A prompt's run knows its models beforehand, and may have several.
        self._model_named, self._closed = bool(run.options.regrade or run.options.prompt), False

    def add(self, case: Case, trial: Trial, *, is_watched: bool, is_graded: bool = True) -> None:
        entry = _Entry(self._secrets.remove(trial, case), is_graded, is_watched)
        with self._lock:
            self._keep(entry, may_hold=is_watched)

    def amend(self, case: Case, number: int, change: Callable[[Trial], Trial]) -> None:
        """Replace a trial. One that waits for the judge goes on waiting unless it can no longer pass."""
        with self._lock, transaction(self._db):
            held = self._held.get((case.id, number))
            old, is_graded = held[:2] if held else runs.take_trial(self._db, self.run.id, case.id, number)
            trial = self._secrets.remove(change(old), case)
            self.tally[old.outcome] -= is_graded and not held
            self._keep(_Entry(trial, is_graded or trial.outcome != "pass", True), may_hold=bool(held))

    def release(self, keys: Iterable[Key]) -> None:
        with self._lock:
            self._save([self._held.pop(key) for key in keys if key in self._held])

    def close(self) -> None:
        """Let no worker that is still going touch the database again."""
        with self._lock:
            self._closed = True

    def _keep(self, entry: _Entry, *, may_hold: bool) -> None:
        key = entry.trial.case_id, entry.trial.number
        if may_hold and entry.trial.outcome == "pass":
            self._held[key] = entry
        else:
            self._held.pop(key, None)
            self._save([entry])

    def _save(self, entries: list[_Entry]) -> None:
        if self._closed or not entries:
            return
        graded = [entry.trial for entry in entries if entry.is_graded]
        with transaction(self._db):
            for trial in (entry.trial for entry in entries if not entry.is_graded):
                runs.save_unjudged(self._db, trial)
            runs.save_trials(self._db, graded)
            queueing.queue_run(self._db, self.run.id)
            for trial in graded:
                if not self._model_named and trial.reply and trial.reply.model:
                    runs.name_model(self._db, self.run.id, trial.reply.model)
                    self._model_named = True
        for trial, is_graded, is_watched in entries:
            if is_graded:
                self.tally[trial.outcome] += 1
                self._stored(trial, not is_watched)
