"""Correcting the ranking by the team's labels.

This is Gaussian process classification around the prior: a label moves the traces that resemble the labelled one, and
only as far as the prior was wrong about it. With no labels the order is the prior's, and there is nothing to tune.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracemine.traces.ranking.rank import SIGNAL_SCALE, VECTOR
from tracemine.traces.ranking.vectors import Floats

MOST_EXAMPLES = 500
"""Scoring costs one comparison an example a trace, so only the newest labels teach."""


class Example(NamedTuple):
    prior: float
    vector: bytes
    bad: bool


class Learner:
    def __init__(self, examples: Sequence[Example]) -> None:
        self._known = _parts([example.vector for example in examples])
        self._bad = np.array([example.bad for example in examples], dtype=bool)
        priors = np.array([example.prior for example in examples])
        kernel, _ = self._compare(self._known)
        self._pulls = np.zeros(len(examples))
        for _ in range(20):  # Newton's method, in half steps because a full one can overshoot a confident prior.
            shift = kernel @ self._pulls
            chance = _chance(priors + shift)
            slope = chance * (1 - chance)
            goal = np.linalg.solve(np.eye(len(examples)) + slope[:, None] * kernel, slope * shift + self._bad - chance)
            self._pulls = (self._pulls + goal) / 2

    def suspicions(self, priors: Sequence[float], vectors: Sequence[bytes]) -> list[float]:
        """Return the chance that each trace is bad."""
        kernel, contradicts = self._compare(_parts(vectors))
        log_odds = np.array(priors) + kernel @ self._pulls + 2 * contradicts.max(axis=1, initial=0)
        return list(_chance(log_odds).tolist())

    def _compare(self, parts: dict[str, Any]) -> tuple[Floats, Floats]:
        """Return how much each trace resembles each example, and how far it contradicts each good one."""
        asked, said, tools, subjects, signals = (
            parts[name] @ self._known[name].T for name in ("asked", "said", "tools", "subjects", "signals")
        )
        same_writes = parts["writes"][:, None] == self._known["writes"]
        # Each term is one thing that labels can teach: the failure rate, what each signal is worth here, which tools,
        # answers and requests go wrong, and that the same changes for the same request deserve the same verdict.
        kernel = 1 + signals / 4 + tools + 2 * said + 2 * asked**2 + same_writes * asked * (2 + 8 * subjects)
        # Once one attempt at a request is known to be right, an attempt that changed other things is probably wrong.
        contradicts = (4 * asked - 0.5).clip(0, 1) * ((subjects > 0.4) & ~same_writes & ~self._bad)
        return kernel, contradicts


def likeness(vector: bytes, others: Sequence[bytes]) -> list[float]:
    """Return how like one trace's request each of the others' is, from 0 to 1."""
    asked = _parts([vector, *others])["asked"]
    return list((asked[1:] @ asked[0]).tolist())


def _parts(vectors: Sequence[bytes]) -> dict[str, Any]:
    packed = np.frombuffer(b"".join(vectors), VECTOR)
    parts = {name: packed[name] / np.float32(127) for name in ("asked", "said", "tools", "subjects")}
    return parts | {"signals": packed["signals"] / np.float32(SIGNAL_SCALE), "writes": packed["writes"]}


def _chance(log_odds: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)
