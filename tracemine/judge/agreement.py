"""How well a judge agrees with people, and whether that is good enough to gate on."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from tracemine.models.question import Fitness
from tracemine.results.statistics import Interval, wilson

FEWEST_LABELS = 30
FEWEST_OF_A_KIND = 10
MOST_DISAGREEMENT = 0.10
LEAST_KAPPA = 0.6
"""Where failures are rare, a judge that passes everything disagrees little. Its kappa is 0."""


class Share(NamedTuple):
    part: int
    whole: int

    @property
    def rate(self) -> float | None:
        return self.part / self.whole if self.whole else None

    @property
    def interval(self) -> Interval:
        return wilson(self.part, self.whole)

    def as_json(self) -> dict[str, Any]:
        return {"count": self.part, "of": self.whole, "rate": self.rate, "interval": self.interval}


class Agreement:
    """A pass is the positive. A judge's error stays in every denominator, as a disagreement."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Take the right outcome and the judge's, for each label."""
        cells = Counter(pairs)
        self._right = Counter(right for right, _ in cells.elements())
        self._judged = Counter(judged for _, judged in cells.elements())
        self.labels, self.errors = cells.total(), self._judged["error"]
        self.true_positive = Share(cells["pass", "pass"], self._right["pass"])
        self.true_negative = Share(cells["fail", "fail"], self._right["fail"])
        self.disagreement = Share(self.labels - self.true_positive.part - self.true_negative.part, self.labels)

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa, which is undefined when both sides always say the same one thing."""
        by_chance = sum(self._right[outcome] * self._judged[outcome] for outcome in ("pass", "fail"))
        room = self.labels**2 - by_chance
        return 1 - self.disagreement.part * self.labels / room if room else None

    @property
    def fitness(self) -> Fitness:
        if self.labels < FEWEST_LABELS or min(self._right["pass"], self._right["fail"]) < FEWEST_OF_A_KIND:
            return "too few labels"
        agrees = (self.disagreement.rate or 0) <= MOST_DISAGREEMENT and (self.kappa or 0) >= LEAST_KAPPA
        return "fit to gate" if agrees else "unfit"

    def as_json(self) -> dict[str, Any]:
        return {
            "labels": self.labels,
            "errors": self.errors,
            "disagreement": self.disagreement.as_json(),
            "true_positive": self.true_positive.as_json(),
            "true_negative": self.true_negative.as_json(),
            "kappa": self.kappa,
        }
