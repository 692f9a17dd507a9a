"""The figures that describe a set of case results."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from math import ceil
from statistics import fmean
from typing import get_args

from tracemine.models.results import CaseResult, Tally
from tracemine.models.tags import tag_key
from tracemine.models.verdict import Kind
from tracemine.stats import intervals


class Figures:
    """What the counts alone tell: all that the history shows of a run."""

    def __init__(
        self, tallies: Sequence[Tally], errors: int, costs: Iterable[float | None], seconds: Iterable[float | None]
    ) -> None:
        """Take each case's tally, and each trial's cost and time where they are known."""
        self.tallies, self.errors = tallies, errors
        self._seconds = sorted(taken for taken in seconds if taken is not None)
        reported = [cost for cost in costs if cost is not None]
        self.cost = sum(reported) if reported else None
        """What the agent reported spending, on failures too."""
        self.tally = Tally(sum(case.passed for case in tallies), sum(case.trials for case in tallies))
        self.failed = self.tally.trials - self.tally.passed - errors

    @cached_property
    def interval(self) -> intervals.Interval:
        return intervals.clustered(self.tallies)

    @property
    def cost_per_success(self) -> float | None:
        return self.cost / self.tally.passed if self.cost is not None and self.tally.passed else None

    def latency(self, percentile: int) -> float | None:
        """Return the seconds within which that share of the trials was answered."""
        return self._seconds[ceil(len(self._seconds) * percentile / 100) - 1] if self._seconds else None


class Totals(Figures):
    def __init__(self, cases: Sequence[CaseResult]) -> None:
        self.cases = cases
        self.trials = [trial for case in cases for trial in case.trials]
        super().__init__(
            [case.tally for case in cases],
            errors=sum(case.errors for case in cases),
            costs=(trial.cost for trial in self.trials),
            seconds=(trial.seconds for trial in self.trials),
        )

    @property
    def pass_at_k(self) -> dict[int, float]:
        return {k: intervals.pass_at_k(self.tallies, k) for k in self._depths}

    @property
    def pass_hat_k(self) -> dict[int, float]:
        return {k: intervals.pass_hat_k(self.tallies, k) for k in self._depths}

    @property
    def flaky(self) -> list[CaseResult]:
        """The cases that both passed and failed."""
        return [case for case in self.cases if 0 < case.tally.passed < case.tally.trials - case.errors]

    @cached_property
    def by_tag(self) -> dict[str, "Totals"]:
        tagged = defaultdict(list)
        spelt: dict[str, str] = {}
        for case in self.cases:
            for tag in {spelt.setdefault(tag_key(tag), tag) for tag in case.terms.tags}:
                tagged[tag].append(case)
        return {tag: Totals(tagged[tag]) for tag in sorted(tagged)}

    @cached_property
    def by_kind(self) -> dict[str, Tally]:
        """For each kind of check, the trials that passed all of that kind, out of those that were given one."""
        tried, passed = Counter[str](), Counter[str]()
        for checks, alike in Counter(trial.checks for trial in self.trials).items():
            for kind in {kind for _, kind, _ in checks}:
                tried[kind] += alike
                passed[kind] += alike * all(outcome == "pass" for _, of, outcome in checks if of == kind)
        return {kind: Tally(passed[kind], tried[kind]) for kind in get_args(Kind) if tried[kind]}

    @property
    def credit(self) -> float | None:
        """The mean partial credit over the cases that have checkpoints. Their errored trials earn none."""
        scored = [case for case in self.cases if any(trial.credit is not None for trial in case.trials)]
        return fmean(trial.credit or 0 for case in scored for trial in case.trials) if scored else None

    @property
    def _depths(self) -> range:
        # Past the fewest trials that any case had, the estimators would have to leave that case out.
        return range(1, min((tally.trials for tally in self.tallies), default=0) + 1)


def pareto_front(points: Sequence[Sequence[float]]) -> list[bool]:
    """Mark each point that no other matches in every measure and beats in one. Lower is better."""
    return [
        not any(other != point and all(a <= b for a, b in zip(other, point, strict=True)) for other in points)
        for point in points
    ]
