"""Redacting a run's trials while it waits for the agent, which is most of what its push would have to do afterwards.

Nothing is sent until the run ends: a late tool call can still turn a pass into an error, and Langfuse takes back no
span or score.
"""

import time
from collections import Counter
from contextlib import ExitStack
from importlib import import_module

from tracemine.cases.case import Case
from tracemine.config import Project
from tracemine.models.run import Trial
from tracemine.results.redacting import TrialRedactor
from tracemine.store import outbox, runs
from tracemine.store.database import Database, open_database

_SECONDS_A_STEP = 0.04
"""The run keeps its deadlines on the same thread."""
_MOST_CHARACTERS = 20_000_000


class HeadStart(ExitStack):
    def __init__(self, project: Project) -> None:
        super().__init__()
        self._project, self._redactor = project, TrialRedactor(project)
        self._db: Database | None = None
        self._last = self._characters = 0
        self._ready: dict[tuple[str, str, int], tuple[Trial, Trial]] = {}

    def step(self, tally: Counter[str], total: int) -> None:
        """Take in some of the trials that were stored since the last step."""
        if not 0 < tally.total() < total or self._project.settings.push.trials != "all":
            return
        if self._db is None:
            self._db = self.enter_context(open_database(self._project.state, "history"))
            self._last = outbox.last_trial(self._db) - tally.total()
            import_module("tracemine.delivery.push")
        deadline = time.monotonic() + _SECONDS_A_STEP
        for position, size, *key in outbox.trials_after(self._db, self._last, 200):
            self._last, self._characters = position, self._characters + size
            if self._characters < _MOST_CHARACTERS:
                case, trial = runs.get_trial(self._db, *key)
                self._ready[trial.run_id, trial.case_id, trial.number] = trial, self._redactor.trial(case, trial)
            if time.monotonic() > deadline:
                break

    def shown(self, case: Case, trial: Trial) -> Trial:
        """Return the trial redacted, doing that now unless it was done before and the trial has not changed."""
        then, shown = self._ready.pop((trial.run_id, trial.case_id, trial.number), (None, None))
        return shown if shown and then == trial else self._redactor.trial(case, trial)
