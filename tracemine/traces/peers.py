"""The signs of failure that show only beside other traces."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from tracemine.text import count
from tracemine.traces.phrases import is_escalation, is_write
from tracemine.traces.profile import Profile
from tracemine.traces.signals import SHORT, Signal
from tracemine.traces.vectors import Floats, nearest

_PEERS = 10
_ALIKE = 0.25
"""The least similarity at which two requests are of one kind."""
_FEW = 4
"""Fewer traces than this set no norm."""


def peer_signals(profiles: Sequence[Profile], requests: Floats) -> list[list[Signal]]:
    """Return the signals of each profile. `requests` holds a vector for each."""
    found = [list(signals) for signals in _outliers(profiles)]
    tools = set(chain.from_iterable(profile.tools for profile in profiles))
    if not tools:
        return found
    can_write = any(map(is_write, tools))
    sound = [all(signal.weight < 1.5 for signal in profile.signals) for profile in profiles]
    for profile, signals, near in zip(profiles, found, nearest(requests, _PEERS), strict=True):
        # The turn that asks "are you sure?" is no model for the turn that follows the yes.
        near = [(at, similarity) for at, similarity in near if profiles[at].earlier_turns == profile.earlier_turns]
        peers = [profiles[at] for at, similarity in near if similarity >= _ALIKE and sound[at]]
        signals += _unusual_tools(profile, peers)
        attempts = [(profiles[at], similarity) for at, similarity in near if _same_subject(profile, profiles[at])]
        signals += _disputed_writes(profile, attempts)
        if can_write and profile.deed and not any(map(is_write, profile.tools)):
            reason = f'the agent said "{profile.deed}" but called no tool that changes anything'
            signals.append(Signal("false_success", 2, reason, "Claims a change that it never made"))
    return found


def _unusual_tools(profile: Profile, peers: Sequence[Profile]) -> Iterator[Signal]:
    """Compare the tools that a trace called with those of sound traces that had the same kind of request."""
    if len(peers) < _FEW or all(peer.tools == profile.tools for peer in peers):
        return
    calls = Counter(chain.from_iterable(peer.tools for peer in peers))
    weight = 1.5 if profile.turns <= SHORT else 0.5
    usual = [name for name, times in calls.items() if times >= 0.75 * len(peers) and not is_escalation(name)]
    if missing := [name for name in usual if name not in profile.tools]:
        name = max(missing, key=lambda name: (is_write(name), calls[name], name))
        reason = f"{calls[name]} of {len(peers)} similar traces call {name}; this one didn't"
        yield Signal("missing_call", weight, reason, f"Skips {name}")
    if odd := [name for name, _ in profile.writes if name not in calls]:
        reason = f"none of {len(peers)} similar traces calls {min(odd)}; this one did"
        yield Signal("odd_call", weight, reason, f"Calls {min(odd)} unexpectedly")


def _same_subject(ours: Profile, theirs: Profile) -> bool:
    shared = len(ours.subjects & theirs.subjects)
    apart = ours.session is None or ours.session != theirs.session
    return apart and 3 * shared > min(len(ours.subjects), len(theirs.subjects))


def _disputed_writes(profile: Profile, alike: Sequence[tuple[Profile, float]]) -> Iterator[Signal]:
    """Compare what a trace changed with what other attempts at the same request changed.

    There is usually one right set of changes and many wrong ones, so attempts that agree are likelier to be right.
    """
    attempts = [(peer, similarity**4) for peer, similarity in alike if similarity > _ALIKE / 2]
    # The rest of the weight goes to a guess, for a request that was made once: each change is a chance to go wrong.
    doubt = _ALIKE**4
    total = doubt + sum(weight for _, weight in attempts)
    if changes := len(profile.writes):
        names = ", ".join(sorted({name for name, _ in profile.writes}))
        reason = f"it made {count(changes, 'change')} ({names})"
        yield Signal("writes", min(changes, 3) * (0.125 + 0.25 * doubt / total), reason if changes > 1 else "")
    if differing := [(peer, weight) for peer, weight in attempts if peer.writes != profile.writes]:
        closest = max(differing, key=lambda attempt: attempt[1])[0]
        how, mode = _difference(profile, closest)
        share = sum(weight for _, weight in differing) / total
        reason = f"{len(differing)} of {count(len(attempts), 'other attempt')} at this request ended otherwise: {how}"
        yield Signal("disagreement", 3 * share, reason if share > 0.25 else "", mode)


def _difference(ours: Profile, theirs: Profile) -> tuple[str, str]:
    extra, lacking = ({name for name, _ in a.writes - b.writes} for a, b in ((ours, theirs), (theirs, ours)))
    if both := extra & lacking:
        return f"other arguments to {min(both)}", f"Disputed arguments to {min(both)}"
    if extra:
        return f"without this call to {min(extra)}", f"Calls {min(extra)} unexpectedly"
    return f"with a call to {min(lacking)}", f"Skips {min(lacking)}"


def _outliers(profiles: Sequence[Profile]) -> Iterator[list[Signal]]:
    lengths = np.array([profile.length for profile in profiles])
    deviations = np.clip((lengths - lengths.mean()) / max(lengths.std(), 0.5), -1.5, 2).tolist()
    usual = int(np.median([profile.messages for profile in profiles]))
    slow = _multiples([profile.seconds for profile in profiles])
    costly = _multiples([profile.cost for profile in profiles])
    for profile, deviation, slower, dearer in zip(profiles, deviations, slow, costly, strict=True):
        reason = f"it is long: {profile.messages} messages, where {usual} is usual"
        signals = [Signal("long", deviation / 2, reason if deviation > 1 and profile.messages > usual else "", "Long")]
        if slower:
            reason = f"it took {profile.seconds:.0f} s, {slower:.0f} times the usual"
            signals.append(Signal("slow", 1.5 if slower >= 10 else 0.5, reason, "Slow"))
        if dearer:
            reason = f"it cost {dearer:.0f} times the usual"
            signals.append(Signal("costly", 1.5 if dearer >= 10 else 0.5, reason, "Costly"))
        yield signals


def _multiples(amounts: Sequence[float | None]) -> list[float]:
    """Return how many times the median each amount is, or 0 where it is not far outside the usual spread."""
    known = [amount for amount in amounts if amount and 0 < amount < 1e15]
    if len(known) < _FEW:
        return [0] * len(amounts)
    median, upper = np.quantile(known, [0.5, 0.75]).tolist()
    fence = max(4 * median, upper * (upper / median) ** 2)
    return [amount / median if amount and fence < amount < 1e15 else 0 for amount in amounts]
