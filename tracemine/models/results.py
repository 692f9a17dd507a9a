"""A run's results without their conversations: what the statistics and the gate are computed from."""

from collections.abc import Sequence
from typing import NamedTuple

from tracemine.models.run import CheckKind, Outcome

_BLOCKING = {
    "must_not_call": "a forbidden call",
    "no_other_calls_to": "a forbidden call",
    "expect_state": "a wrong state",
}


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
    named: bool = False
    """Its file was named for the run."""

    @property
    def excuses_its_bug(self) -> bool:
        return self.known_failing and not self.named


class TrialResult(NamedTuple):
    number: int
    outcome: Outcome
    graded_by: str
    reason: str
    checks: tuple[tuple[str, CheckKind, Outcome], ...] = ()
    """The name, kind and outcome of each verdict."""
    seconds: float | None = None
    cost: float | None = None
    credit: float | None = None
    beyond_the_bug: tuple[str, ...] = ()
    """In a known_failing case, the failed checks that its counterexample does not account for."""


class CaseResult:
    """How a case came out. The gate, the reports, `accept` and the scores all read it here."""

    def __init__(self, id: str, terms: Terms, trials: Sequence[TrialResult]) -> None:
        """The trials are all that the run planned: one that never ran is an error."""
        self.id, self.terms, self.trials = id, terms, trials
        outcomes = [trial.outcome for trial in trials]
        self.tally = Tally(outcomes.count("pass"), len(outcomes))
        self.errors = outcomes.count("error")
        failed = [trial for trial in trials if trial.outcome == "fail"]
        self.blockers, fails = self._weigh([[name for name, _, word in t.checks if word == "fail"] for t in failed])
        """What counts against the case whatever the thresholds."""
        self.outcome: Outcome = "fail" if fails else "error" if self.errors else "pass"
        """A fail even if every errored trial had passed; short of that, any error leaves it undecided."""
        self.passed = self.outcome == "pass"
        if terms.excuses_its_bug:
            self.blockers, fails = self._weigh([trial.beyond_the_bug for trial in failed if trial.beyond_the_bug])
        self.set_aside = terms.excuses_its_bug and not self.passed and not fails
        """It did not pass, and all that kept it from passing is its known bug, or errors."""

    def _weigh(self, failures: Sequence[Sequence[str]]) -> tuple[list[str], bool]:
        """Take the failed checks of each failed trial. Return the blockers, and whether the case is lost."""
        blockers = list(dict.fromkeys(_BLOCKING[name] for checks in failures for name in checks if name in _BLOCKING))
        if failures and self.terms.critical:
            blockers.append("a critical failure")
        at_best = Tally(len(self.trials) - len(failures), len(self.trials))
        return blockers, bool(blockers) or at_best.rate < self.terms.threshold
