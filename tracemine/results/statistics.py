"""The figures that describe a set of case results, and their 95% intervals."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from math import ceil, comb, sqrt
from statistics import fmean
from typing import get_args

from tracemine.cases.case import tag_key
from tracemine.cases.results import CaseResult, Tally
from tracemine.models.run import CheckKind

Z = 1.959964
_IMAGINED = 8

Interval = tuple[float, float]


def wilson(successes: float, total: float) -> Interval:
    """Return the Wilson score interval, which stays sensible near 0, near 1 and for small totals."""
    if not total:
        return 0.0, 1.0
    rate, pull = successes / total, Z * Z / total
    centre, half = rate + pull / 2, sqrt(max(0.0, pull * rate * (1 - rate)) + pull * pull / 4)
    return (centre - half) / (1 + pull) if rate > 0 else 0.0, (centre + half) / (1 + pull) if rate < 1 else 1.0


def clustered(cases: Sequence[Tally]) -> Interval:
    """Return an interval for the pass rate that treats each case's trials as one cluster.

    It is Wilson's, at the number of independent trials that would vary as much as these cases do. That number lies
    between the count of cases (trials always agree) and the count of trials (they are as good as new cases).
    """
    if not (trials := sum(case.trials for case in cases)):
        return 0.0, 1.0
    rate = sum(case.passed for case in cases) / trials
    fewest = trials**2 / sum(case.trials**2 for case in cases)
    spread = sum((case.passed - rate * case.trials) ** 2 for case in cases) / trials**2
    # Few cases understate the spread, so a few more are imagined whose trials all agree.
    variance = (spread * len(cases) + _IMAGINED * rate * (1 - rate) / fewest) / (len(cases) + _IMAGINED - 1)
    size = min(max(rate * (1 - rate) / variance, fewest), trials) if variance else fewest
    return wilson(rate * size, size)


def pass_at_k(cases: Sequence[Tally], k: int) -> float:
    """Return the chance that at least one of k trials passes, averaged over cases."""
    return 1 - pass_hat_k([Tally(case.trials - case.passed, case.trials) for case in cases], k)


def pass_hat_k(cases: Sequence[Tally], k: int) -> float:
    """Return the chance that all of k trials pass, averaged over cases. Each needs k trials or more."""
    return sum(alike * comb(c, k) / comb(n, k) for (c, n), alike in Counter(cases).items()) / len(cases)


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
    def interval(self) -> Interval:
        return clustered(self.tallies)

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
        return {k: pass_at_k(self.tallies, k) for k in self._depths}

    @property
    def pass_hat_k(self) -> dict[int, float]:
        return {k: pass_hat_k(self.tallies, k) for k in self._depths}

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
        return {kind: Tally(passed[kind], tried[kind]) for kind in get_args(CheckKind) if tried[kind]}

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
