"""Traces that are unusually long, slow or costly."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from tracemine.traces.ranking.profile import Profile
from tracemine.traces.ranking.signals import VAGUE, Signal

_ENOUGH = 20
"""An agent with this many traces is compared with itself alone."""


def outlier_signals(profiles: Sequence[Profile]) -> list[list[Signal]]:
    sizes = Counter(profile.name for profile in profiles)
    agents = defaultdict(list)
    for at, profile in enumerate(profiles):
        agents[profile.name if sizes[profile.name] >= _ENOUGH else None].append(at)
    found: dict[int, list[Signal]] = {}
    for positions in agents.values():
        found.update(zip(positions, _outliers([profiles[at] for at in positions]), strict=True))
    return [found[at] for at in range(len(profiles))]


def _outliers(profiles: Sequence[Profile]) -> Iterator[list[Signal]]:
    lengths = np.array([profile.length for profile in profiles])
    deviations = np.clip((lengths - lengths.mean()) / max(lengths.std(), 0.5), -1.5, 2).tolist()
    usual = int(np.median([profile.messages for profile in profiles]))
    slow = _multiples([profile.seconds for profile in profiles])
    costly = _multiples([profile.cost for profile in profiles])
    for profile, deviation, slower, dearer in zip(profiles, deviations, slow, costly, strict=True):
        reason = f"it is long: {profile.messages} messages, where {usual} is usual"
        signals = [
            Signal("long", deviation / 2, reason if deviation > 1 and profile.messages > usual else "", "Runs long")
        ]
        if profile.messages >= max(30, 10 * usual):
            signals = [Signal("long", 2, reason, "Runs long")]
        if slower:
            reason = f"it took {profile.seconds:.0f} s, {slower:.0f} times the usual"
            signals.append(Signal("slow", 1.5 if slower >= 10 else 1, reason, f"Is slow{VAGUE}"))
        if dearer:
            reason = f"it cost {dearer:.0f} times the usual"
            signals.append(Signal("costly", 1.5 if dearer >= 10 else 1, reason, f"Is costly{VAGUE}"))
        yield signals


def _multiples(amounts: Sequence[float | None]) -> list[float]:
    """Return how many times the median each amount is, or 0 where it is not far outside the usual spread."""
    known = [amount for amount in amounts if amount and 0 < amount < 1e15]
    if len(known) < 4:
        return [0] * len(amounts)
    median, upper = np.quantile(known, [0.5, 0.75]).tolist()
    fence = max(4 * median, upper * (upper / median) ** 2)
    return [amount / median if amount and fence < amount < 1e15 else 0 for amount in amounts]
