"""A run's results without their conversations: what the statistics and the gate are computed from."""

from collections.abc import Sequence
from typing import NamedTuple

from tracemine.models.verdict import Kind, Outcome


class Tally(NamedTuple):
    """Passes out of tries. An error is a try, and is not a pass."""

    passed: int
    trials: int

    @property
    def rate(self) -> float:
        return self.passed / self.trials if self.trials else 0.0

    def __str__(self) -> str:
        return f"{self.passed}/{self.trials}"


class Terms(NamedTuple):
    """What a case asks of the gate."""

    tags: tuple[str, ...] = ()
    critical: bool = False
    known_failing: bool = False
    threshold: float = 1

    def are_met_by(self, tally: Tally) -> bool:
        return tally.rate >= (1 if self.critical else self.threshold)


class TrialResult(NamedTuple):
    number: int
    outcome: Outcome
    graded_by: str
    reason: str
    checks: tuple[tuple[str, Kind, Outcome], ...] = ()
    """The name, kind and outcome of each verdict."""
    seconds: float | None = None
    cost: float | None = None
    credit: float | None = None


class CaseResult:
    def __init__(self, id: str, terms: Terms, trials: Sequence[TrialResult]) -> None:
        """The trials are all that the run planned: one that never ran is an error."""
        self.id, self.terms, self.trials = id, terms, trials
        outcomes = [trial.outcome for trial in trials]
        self.tally = Tally(outcomes.count("pass"), len(outcomes))
        self.errors = outcomes.count("error")
        self.passed = terms.are_met_by(self.tally)
