"""The signs of failure that show only beside other traces."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from tracemine.text import count
from tracemine.traces.phrases import is_write
from tracemine.traces.profile import Profile, keywords
from tracemine.traces.signals import SHORT, Signal
from tracemine.traces.vectors import Floats, nearest

_PEERS = 10
_ALIKE = 0.25
"""The least similarity at which two requests are of one kind."""
_FEW = 4
"""Fewer traces than this set no norm."""


class _Cue(NamedTuple):
    traces: int
    """How many sound traces have the word in their request."""
    calls: Counter[str]
    usual: list[str]


def peer_signals(profiles: Sequence[Profile], requests: Floats) -> list[list[Signal]]:
    """Return the signals of each profile. `requests` holds a vector for each."""
    # What is long or slow depends on the agent, where it has enough traces to say.
    sizes = Counter(profile.name for profile in profiles)
    agents = defaultdict(list)
    for at, profile in enumerate(profiles):
        agents[profile.name if sizes[profile.name] >= 20 else None].append(at)
    found: list[list[Signal]] = [[] for _ in profiles]
    for positions in agents.values():
        for at, signals in zip(positions, _outliers([profiles[at] for at in positions]), strict=True):
            found[at] = signals
    tools = set(chain.from_iterable(profile.tools for profile in profiles))
    if not tools:
        return found
    can_write = any(map(is_write, tools))
    sound = [all(signal.weight < 1.5 for signal in profile.signals) for profile in profiles]
    topics = [keywords(p.asked) if p.turns <= SHORT and not p.asks_back else {} for p in profiles]
    cues = _cues([(topic, p.tools) for topic, p in compress(zip(topics, profiles, strict=True), sound) if topic])
    for profile, topic, signals, near in zip(profiles, topics, found, nearest(requests, _PEERS), strict=True):
        # The turn that asks "are you sure?" is no model for the turn that follows the yes.
        near = [(at, similarity) for at, similarity in near if profiles[at].earlier_turns == profile.earlier_turns]
        peers = [profiles[at] for at, similarity in near if similarity >= _ALIKE and sound[at]]
        signals += _odd_call(profile, peers)
        signals += _missing_call(profile, {word: cues[stem] for stem, word in topic.items() if stem in cues})
        attempts = [(profiles[at], similarity) for at, similarity in near if _same_subject(profile, profiles[at])]
        signals += _disputed_writes(profile, attempts)
        if can_write and profile.deed and not any(map(is_write, profile.tools)):
            reason = f'the agent said "{profile.deed}" but called no tool that changes anything'
            signals.append(Signal("false_success", 2, reason, "Claims a change that it never made"))
    return found


def _cues(requests: Sequence[tuple[Iterable[str], frozenset[str]]]) -> dict[str, _Cue]:
    """Find the words after which sound traces usually call a tool that most others do not."""
    having = defaultdict(list)
    for stems, called in requests:
        for stem in stems:
            having[stem].append(called)
    overall = Counter(chain.from_iterable(called for _, called in requests))
    cues = {}
    for stem, tools in having.items():
        if _FEW < len(tools) < len(requests) / 2:
            calls = Counter(chain.from_iterable(tools))
            elsewhere = {name: (overall[name] - calls[name]) / (len(requests) - len(tools)) for name in calls}
            usual = [name for name in calls if calls[name] / len(tools) >= 0.6 + elsewhere[name] and calls[name] > _FEW]
            if usual:
                cues[stem] = _Cue(len(tools), calls, usual)
    return cues


def _missing_call(profile: Profile, cues: dict[str, _Cue]) -> Iterator[Signal]:
    missing = [
        (is_write(name), cue.calls[name] / (cue.traces + 5), word, name)
        for word, cue in cues.items()
        for name in cue.usual
        # A trace that called a tool which is rare after the word was probably asked for something else.
        if name not in profile.tools and all(cue.calls[called] >= cue.traces / 4 for called in profile.tools)
    ]
    if not missing:
        return
    _, _, word, name = max(missing)
    cue = cues[word]
    reason = f"{cue.calls[name]} of {cue.traces} similar traces (“{word}”) call {name}; this one didn't"
    claimed = profile.claims_success and is_write(name) and not profile.writes
    weight = 2.5 if claimed else 1.5 if cue.calls[name] >= 0.85 * cue.traces else 0.75
    yield Signal("missing_call", weight, reason, f"Skips {name}")


def _odd_call(profile: Profile, peers: Sequence[Profile]) -> Iterator[Signal]:
    odd = [name for name, _ in profile.writes if not any(name in peer.tools for peer in peers)]
    if odd and len(peers) >= _FEW:
        reason = f"none of {len(peers)} similar traces calls {min(odd)}; this one did"
        yield Signal("odd_call", 1.5 if profile.turns <= SHORT else 0.5, reason, f"Calls {min(odd)} unexpectedly")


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
