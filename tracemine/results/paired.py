"""Whether two runs of the same cases differ by more than noise."""

from collections import Counter
from collections.abc import Sequence
from math import lcm
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from tracemine.models.results import Tally
from tracemine.results.statistics import Interval

_RESAMPLES = 10_000
_FINEST_STEP = 840
"""Differences are exact in steps of 1/840, which covers any mix of 1 to 8 trials; finer ones are rounded."""


class Paired(NamedTuple):
    difference: float
    interval: Interval
    p_value: float

    @property
    def verdict(self) -> Literal["better", "worse", "inconclusive"]:
        if self.p_value >= 0.05 or self.interval[0] <= 0 <= self.interval[1]:
            return "inconclusive"
        return "better" if self.difference > 0 else "worse"


def compare_pairs(pairs: Sequence[tuple[Tally, Tally]]) -> Paired:
    """Return the mean change in pass rate from the first of each pair to the second. Each pair is one case."""
    if not pairs:
        return Paired(0.0, (-1.0, 1.0), 1.0)
    changes = [after.rate - before.rate for before, after in pairs]
    steps = min(lcm(*(tally.trials for pair in pairs for tally in pair)), _FINEST_STEP)
    return Paired(round(fmean(changes), 12), _bootstrap(changes), _sign_flip([round(c * steps) for c in changes]))


def _bootstrap(changes: Sequence[float]) -> Interval:
    """Resample whole cases, after adding half a fix and half a regression.

    Without those, a few cases that all stayed the same would yield an interval of no width.
    """
    weights = Counter({-1.0: 1, 1.0: 1}) + Counter([*changes, *changes])
    values, shares = np.array(sorted(weights.items())).T
    size = len(changes) + 1
    draws = np.random.default_rng(0).multinomial(size, shares / shares.sum(), _RESAMPLES)
    low, high = np.quantile(draws @ values / size, [0.025, 0.975])
    return min(round(float(low), 12), fmean(changes)), max(round(float(high), 12), fmean(changes))


def _sign_flip(changes: Sequence[int]) -> float:
    """Return the exact two-sided chance of so large a total if each change were as likely to go the other way.

    With one trial a case this is McNemar's exact test.
    """
    sizes = Counter(abs(change) for change in changes if change)
    if not (total := sum(map(abs, changes))):
        return 1.0
    # The distribution of the sum of the gains, through its Fourier transform: one factor a changed case.
    angles = -2j * np.pi * np.fft.rfftfreq(total + 1)
    transform = np.ones_like(angles)
    for size, alike in sizes.items():
        transform *= ((1 + np.exp(angles * size)) / 2) ** alike
    tail = np.fft.irfft(transform, total + 1)[: (total - abs(sum(changes))) // 2 + 1].sum()
    return float(np.clip(round(2 * tail, 12), 1e-12, 1))
