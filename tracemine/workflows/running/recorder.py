"""Keeping each trial as it ends, together with the scores that Langfuse is owed for it."""

import time
from collections import Counter, deque
from threading import Event, Lock

from tracemine import push
from tracemine.config import Project
from tracemine.models.case import Case
from tracemine.models.run import Run, Trial
from tracemine.privacy.secrets import secrets_of
from tracemine.store import runs
from tracemine.store.database import Database, transaction

_COMMITS_AT_ONCE = 100
_COMMITS_A_SECOND = 200
_INSTANT = 0.005


class Recorder:
    """Thread-safe.

    A trial is committed before its worker begins another. Only trials so quick or so many that committing each would
    cost more than playing it wait for the next `flush`.
    """

    def __init__(self, project: Project, db: Database, run: Run) -> None:
        self.run = run
        self.tally = Counter(runs.get_outcomes(db, run.id).values())
        self._db = db
        self._secrets = secrets_of(project)
        self._lock = Lock()
        self._between_commits = Event()
        self._between_commits.set()
        self._waiting: deque[Trial] = deque()
        self._began, self._commits = time.monotonic(), 0
        self._model_named, self._closed = bool(run.options.regrade), False

    def add(self, case: Case, trial: Trial) -> None:
        self._waiting.append(self._secrets.remove(trial, case))
        is_instant = trial.reply and (trial.reply.seconds or 0) < _INSTANT
        earned = 0 if is_instant else _COMMITS_A_SECOND * (time.monotonic() - self._began)
        if self._commits < _COMMITS_AT_ONCE + earned:
            self._commits += 1
            self.flush()
        elif not self._between_commits.is_set():
            # Busy workers would starve a commit. They wait here rather than at the lock, where they would form a queue.
            self._between_commits.wait()

    def add_unjudged(self, case: Case, trial: Trial) -> None:
        trial = self._secrets.remove(trial, case)
        with self._lock:
            if not self._closed:
                runs.save_unjudged(self._db, trial)

    def flush(self) -> None:
        with self._lock:
            self._between_commits.clear()
            try:
                self._commit()
            finally:
                self._between_commits.set()

    def close(self) -> None:
        """Commit what waits, and let no worker that is still going touch the database again."""
        try:
            self.flush()
        finally:
            with self._lock:
                self._closed = True

    def _commit(self) -> None:
        if self._closed or not (trials := list(self._waiting)):
            return
        with transaction(self._db):
            runs.save_trials(self._db, trials)
            push.queue_run(self._db, self.run.id)
            if not self._model_named and (models := [t.reply.model for t in trials if t.reply and t.reply.model]):
                runs.name_model(self._db, self.run.id, models[0])
                self._model_named = True
        self.tally.update(self._waiting.popleft().outcome for _ in trials)
