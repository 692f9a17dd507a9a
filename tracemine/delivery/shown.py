"""Stored trials as Langfuse may see them. Redaction is most of a push's work, so each is redacted once."""

from typing import NamedTuple

from tracemine.cases.case import Case
from tracemine.config import Project
from tracemine.models.run import Trial
from tracemine.results.redacting import TrialRedactor
from tracemine.store import runs
from tracemine.store.database import Database

_MOST_CHARACTERS = 20_000_000


class Shown(NamedTuple):
    case: Case
    trial: Trial
    """Both redacted."""
    traced_tools: set[str]


class ShownTrials:
    def __init__(self, project: Project, db: Database) -> None:
        self.redactor, self._db = TrialRedactor(project), db
        self._kept: dict[tuple[str, str, int], tuple[runs.TrialRow, Shown]] = {}
        self._characters = 0

    @property
    def has_room(self) -> bool:
        return self._characters < _MOST_CHARACTERS

    def get(self, run_id: str, case_id: str, number: int, *, keep: bool = True) -> Shown:
        """Return a trial as it stands now, which a late call or a review may have changed since it was kept."""
        key = run_id, case_id, number
        row, (then, shown) = runs.trial_row(self._db, *key), self._kept.pop(key, (None, None))
        self._characters -= then.size if then else 0
        if not shown or then != row:
            case, trial = row.parsed()
            traced = {name for turn in trial.testimony for name in turn.traced_tools}
            shown = Shown(self.redactor.case(case), self.redactor.trial(case, trial), traced)
        if keep and self.has_room:
            self._kept[key] = row, shown
            self._characters += row.size
        return shown
