"""Keeping each trial as it ends, together with the scores that Langfuse is owed for it."""

from collections import Counter
from collections.abc import Callable
from threading import Lock

from tracemine.cases.case import Case
from tracemine.config import Project
from tracemine.delivery import queueing
from tracemine.models.run import Run, Trial
from tracemine.privacy.secrets import secrets_of
from tracemine.store import runs
from tracemine.store.database import Database, transaction


class Recorder:
    """Thread-safe. A trial is committed before its worker begins another."""

    def __init__(self, project: Project, db: Database, run: Run) -> None:
        self.run = run
        self.tally = Counter(runs.get_outcomes(db, run.id).values())
        self._db = db
        self._secrets = secrets_of(project)
        self._lock = Lock()
        # A prompt's run knows its models beforehand, and may have several.
        self._model_named, self._closed = bool(run.options.regrade or run.options.prompt), False

    def add(self, case: Case, trial: Trial) -> None:
        trial = self._secrets.remove(trial, case)
        with self._lock:
            if not self._closed:
                with transaction(self._db):
                    self._save(trial)

    def add_unjudged(self, case: Case, trial: Trial) -> None:
        trial = self._secrets.remove(trial, case)
        with self._lock:
            if not self._closed:
                runs.save_unjudged(self._db, trial)

    def amend(self, case: Case, number: int, change: Callable[[Trial], Trial]) -> None:
        """Replace a stored trial. One that waits for the judge goes on waiting unless it can no longer pass."""
        with self._lock, transaction(self._db):
            stored, is_graded = runs.take_trial(self._db, self.run.id, case.id, number)
            trial = self._secrets.remove(change(stored), case)
            self.tally[stored.outcome] -= is_graded
            if is_graded or trial.outcome != "pass":
                self._save(trial)
            else:
                runs.save_unjudged(self._db, trial)

    def close(self) -> None:
        """Let no worker that is still going touch the database again."""
        with self._lock:
            self._closed = True

    def _save(self, trial: Trial) -> None:
        runs.save_trials(self._db, [trial])
        queueing.queue_run(self._db, self.run.id)
        if not self._model_named and trial.reply and trial.reply.model:
            runs.name_model(self._db, self.run.id, trial.reply.model)
            self._model_named = True
        self.tally[trial.outcome] += 1
