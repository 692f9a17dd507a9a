"""Ranking a batch of traces before any label: each one's signals, their sum, and the vector that learning reads."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple
from zlib import crc32

import numpy as np

from tracemine.traces.ranking.peers import peer_signals
from tracemine.traces.ranking.profile import Profile
from tracemine.traces.ranking.signals import KINDS, STRONG, VAGUE, Signal
from tracemine.traces.ranking.vectors import Floats, embed, narrowed, unit

_NO_SIGNAL = -2.0
"""The log-odds that a trace with no signal is bad: about one in eight."""
_COLUMN = {kind: column for column, kind in enumerate(KINDS)}

VECTOR = np.dtype(
    [
        ("asked", "i1", 256),
        ("said", "i1", 128),
        ("tools", "i1", 64),
        ("subjects", "i1", 64),
        ("signals", "i1", 32),
        ("writes", "<u4"),
    ]
)
"""A trace's vector as it is stored. The first four parts are unit vectors, and `writes` is a hash."""
SIGNAL_SCALE = 16


class Ranked(NamedTuple):
    prior: float
    """The log-odds that the trace is bad, before any label."""
    reasons: list[str]
    """The weightiest first."""
    cause: str | None
    """What went wrong, when the signals are strong enough to say."""
    vector: bytes


def rank(profiles: Sequence[Profile]) -> list[Ranked]:
    if not profiles:
        return []
    # Two requests that differ only in an order number are of one kind.
    requests = embed([profile.asked for profile in profiles], 1024, unique=0.25)
    subjects = _telling_subjects(profiles)
    beside_peers = peer_signals(profiles, _with_openings(profiles, requests), subjects)
    signals = [own.signals + more for own, more in zip(profiles, beside_peers, strict=True)]
    weights = np.zeros((len(profiles), 32))
    for row, found in zip(weights, signals, strict=True):
        for signal in found:
            row[_COLUMN[signal.kind]] += signal.weight
    # Five judges that dislike one answer are not five faults.
    weights = weights.clip(-1.5, 4)
    vectors = np.zeros(len(profiles), VECTOR)
    vectors["asked"] = np.rint(127 * narrowed(requests, 256))
    vectors["said"] = np.rint(127 * embed([profile.said for profile in profiles], 128))
    vectors["tools"] = np.rint(127 * embed([profile.tools or {""} for profile in profiles], 64))
    # Each id is hashed four ways, or two traces with one id each would too often collide.
    vectors["subjects"] = np.rint(127 * embed([[way + key for key in ids for way in "abcd"] for ids in subjects], 64))
    vectors["signals"] = np.rint(SIGNAL_SCALE * weights)
    vectors["writes"] = [crc32(ascii(sorted(profile.writes)).encode()) for profile in profiles]
    priors = (_NO_SIGNAL + weights.sum(axis=1)).tolist()
    blobs = vectors.view(f"V{VECTOR.itemsize}").tolist()
    return list(map(Ranked, priors, map(_reasons, signals), map(_cause, profiles, signals), blobs))


def _with_openings(profiles: Sequence[Profile], requests: Floats) -> Floats:
    """Give the first message half of the say: it is the only one that the agent's own conduct has not shaped."""
    if all(profile.opening is profile.asked for profile in profiles):
        return requests
    return unit(np.hstack([requests, embed([profile.opening for profile in profiles], 1024, unique=0.25)]))


def _telling_subjects(profiles: Sequence[Profile]) -> list[set[str]]:
    """Leave out the ids that much of the traffic has, such as a tenant's, which tell no two requests apart."""
    seen = Counter(chain.from_iterable(profile.subjects for profile in profiles))
    common = {subject for subject, times in seen.items() if times > max(20, len(profiles) / 10)}
    return [profile.subjects - common for profile in profiles]


def _reasons(signals: Sequence[Signal]) -> list[str]:
    return [signal.reason for signal in sorted(signals, key=lambda signal: -signal.weight) if signal.reason]


def _cause(profile: Profile, signals: Sequence[Signal]) -> str | None:
    named = [signal for signal in signals if signal.cause and signal.reason and signal.weight > 0]
    if strong := [signal for signal in named if signal.weight >= STRONG]:
        cause = min(strong, key=lambda signal: _COLUMN[signal.kind]).cause
    elif named and sum(signal.weight for signal in signals) >= STRONG:
        cause = max(named, key=lambda signal: signal.weight).cause
    else:
        return None
    if not cause.endswith(VAGUE):
        return cause
    # What the agent left out, or last did, tells one bug from another with the same symptom.
    if skipped := next((signal.cause for signal in signals if signal.kind == "missing_call"), None):
        return f"{cause.removesuffix(VAGUE)} and {skipped[0].lower()}{skipped[1:]}"
    return f"{cause.removesuffix(VAGUE)} after {profile.last_tool}" if profile.last_tool else cause
