"""The figures that describe a set of case results."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from math import ceil
from statistics import fmean
from typing import get_args

from tracemine.models.results import CaseResult, Tally
from tracemine.models.verdict import Kind
from tracemine.stats import intervals


class Totals:
    def __init__(self, cases: Sequence[CaseResult]) -> None:
        self.cases = cases
        self.trials = [trial for case in cases for trial in case.trials]
        self._tallies = [case.tally for case in cases]
        self.tally = Tally(sum(tally.passed for tally in self._tallies), len(self.trials))
        self.errors = sum(case.errors for case in cases)
        self.failed = self.tally.trials - self.tally.passed - self.errors

    @cached_property
    def interval(self) -> intervals.Interval:
        return intervals.clustered(self._tallies)

    @property
    def pass_at_k(self) -> dict[int, float]:
        return {k: intervals.pass_at_k(self._tallies, k) for k in self._depths}

    @property
    def pass_hat_k(self) -> dict[int, float]:
        return {k: intervals.pass_hat_k(self._tallies, k) for k in self._depths}

    @property
    def flaky(self) -> list[CaseResult]:
        """The cases that both passed and failed."""
        return [case for case in self.cases if 0 < case.tally.passed < case.tally.trials - case.errors]

    @cached_property
    def by_tag(self) -> dict[str, "Totals"]:
        tagged = defaultdict(list)
        for case in self.cases:
            for tag in case.terms.tags:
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
    def cost(self) -> float | None:
        """What the agent reported spending, on failures too."""
        costs = [trial.cost for trial in self.trials if trial.cost is not None]
        return sum(costs) if costs else None

    @property
    def cost_per_success(self) -> float | None:
        return self.cost / self.tally.passed if self.cost is not None and self.tally.passed else None

    @property
    def credit(self) -> float | None:
        """The mean partial credit over the cases that have checkpoints. Their errored trials earn none."""
        scored = [case for case in self.cases if any(trial.credit is not None for trial in case.trials)]
        return fmean(trial.credit or 0 for case in scored for trial in case.trials) if scored else None

    def latency(self, percentile: int) -> float | None:
        """Return the seconds within which that share of the trials was answered."""
        seconds = sorted(trial.seconds for trial in self.trials if trial.seconds is not None)
        return seconds[ceil(len(seconds) * percentile / 100) - 1] if seconds else None

    @property
    def _depths(self) -> range:
        # Past the fewest trials that any case had, the estimators would have to leave that case out.
        return range(1, min((tally.trials for tally in self._tallies), default=0) + 1)


def pareto_front(points: Sequence[Sequence[float]]) -> list[bool]:
    """Mark each point that no other matches in every measure and beats in one. Lower is better."""
    return [
        not any(other != point and all(a <= b for a, b in zip(other, point, strict=True)) for other in points)
        for point in points
    ]
