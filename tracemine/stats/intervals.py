"""95% intervals for rates."""

from collections import Counter
from collections.abc import Sequence
from math import comb, sqrt

from tracemine.models.results import Tally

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
