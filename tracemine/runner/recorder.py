"""Keeping each trial as it ends. The history then owes Langfuse its scores."""

from collections import Counter, deque
from collections.abc import Callable
from threading import Lock
from typing import NamedTuple

from tracemine.cases.case import Case
from tracemine.config import Project
from tracemine.models.run import Run, Trial
from tracemine.privacy.secrets import secrets_of
from tracemine.store import runs
from tracemine.store.database import Database, transaction


class _Entry(NamedTuple):
    trial: Trial
    is_graded: bool
    """It does not wait for the judge."""
    is_watched: bool


class Recorder:
    """Thread-safe. A trial is committed before its worker begins another, with any others that have ended meanwhile."""

    def __init__(self, project: Project, db: Database, run: Run, stored: Callable[[Trial, bool], None]) -> None:
        self.run = run
        self.tally = Counter(runs.get_outcomes(db, run.id).values())
        self._db, self._stored = db, stored
        self._secrets = secrets_of(project)
        self._lock = Lock()
        self._ended: deque[_Entry] = deque()
        # A prompt's run knows its models beforehand, and may have several.
        self._model_named, self._closed = bool(run.options.regrade or run.options.prompt), False

    def add(self, case: Case, trial: Trial, *, is_watched: bool, is_graded: bool = True) -> None:
        self._ended.append(_Entry(self._secrets.remove(trial, case), is_graded, is_watched))
        with self._lock:
            if self._ended:
                self._announce(self._save([self._ended.popleft() for _ in range(len(self._ended))]))

    def amend(self, case: Case, number: int, change: Callable[[Trial], Trial]) -> None:
        """Replace a trial. One that waits for the judge goes on waiting unless it can no longer pass."""
        with self._lock:
            with transaction(self._db):
                old, is_graded = runs.take_trial(self._db, self.run.id, case.id, number)
                trial = self._secrets.remove(change(old), case)
                self.tally[old.outcome] -= is_graded
                saved = self._save([_Entry(trial, is_graded or trial.outcome != "pass", True)])
            self._announce(saved)

    def close(self) -> None:
        """Let no worker that is still going touch the database again."""
        with self._lock:
            self._closed = True

    def _save(self, entries: list[_Entry]) -> list[_Entry]:
        """Store them, and return those that are graded."""
        if self._closed:
            return []
        for trial, is_graded, _ in entries:
            if not is_graded:
                runs.save_unjudged(self._db, trial)
            elif not self._model_named and trial.reply and trial.reply.model:
                runs.name_model(self._db, self.run.id, trial.reply.model)
                self._model_named = True
        graded = [entry for entry in entries if entry.is_graded]
        runs.save_trials(self._db, [entry.trial for entry in graded])
        return graded

    def _announce(self, entries: list[_Entry]) -> None:
        for trial, _, is_watched in entries:
            self.tally[trial.outcome] += 1
            self._stored(trial, not is_watched)
