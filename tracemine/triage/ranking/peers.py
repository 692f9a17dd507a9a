"""The signs of failure that show only beside other traces."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, compress
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from tracemine.text import count
from tracemine.traces.phrases import is_escalation, is_write
from tracemine.triage.ranking.profile import Profile, keywords
from tracemine.triage.ranking.signals import ENDS_ON_A_CALL, SHORT, STRONG, VAGUE, Signal

Floats = NDArray[np.float32]

ENOUGH = 20
"""An agent with this many traces is compared with itself alone."""

_PEERS = 10
_SAMPLE = 400
_ALIKE = 0.25
"""The least similarity at which two requests are of one kind."""
_CLOSE = 0.5
"""The least at which two long conversations took the same course."""
_SAME = 0.3
"""The least at which two long conversations about the same ids are attempts at one task."""
_FEW = 4
"""Fewer traces than this set no norm."""


def embed(bags: Sequence[Collection[str]], width: int, unique: float = 1) -> Floats:
    """Return a unit vector a bag, in which a word counts for more the fewer bags have it (hashed tf-idf).

    A word's column and sign come from its hash alone, so vectors from different batches can be compared.
    `unique` scales the words that only one bag has.
    """
    frequency = Counter(chain.from_iterable(bags))
    index = {word: position for position, word in enumerate(frequency)}
    hashes = np.array([crc32(word.encode(errors="replace")) for word in frequency], dtype=np.int64)
    counts = np.array(list(frequency.values()))
    weights = np.log(1 + len(bags) / counts) * np.where(counts > 1, 1, unique) * np.where(hashes >> 31, 1, -1)
    used = np.fromiter(map(index.__getitem__, chain.from_iterable(bags)), dtype=np.int64)
    rows = np.repeat(np.arange(len(bags)), [len(bag) for bag in bags])
    cells = np.bincount(rows * width + hashes[used] % width, weights[used], len(bags) * width)
    return unit(cells.astype(np.float32).reshape(len(bags), width))


def narrowed(vectors: Floats, width: int) -> Floats:
    """Return what `embed` would have given for a smaller width that divides the present one."""
    return unit(vectors.reshape(len(vectors), -1, width).sum(axis=1))


def unit(vectors: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    scaled: Floats = vectors / np.maximum(lengths, np.float32(1e-6))[:, None]
    return scaled


def nearest(vectors: Floats, rows: list[int], most: int) -> list[list[tuple[int, float]]]:
    """Return for each of these rows the others that are most like it, each with its similarity."""
    similarity = vectors[rows] @ vectors.T
    similarity[np.arange(len(rows)), rows] = -1
    most = min(most, len(vectors))
    best = np.argpartition(similarity, -most, axis=1)[:, -most:]
    pairs = zip(best.tolist(), np.take_along_axis(similarity, best, axis=1).tolist(), strict=True)
    return [list(zip(*pair, strict=True)) for pair in pairs]


def by_agent(profiles: Sequence[Profile]) -> list[list[int]]:
    """Return the positions of each agent's traces. Agents with few traces are taken together."""
    sizes = Counter(profile.name for profile in profiles)
    agents = defaultdict(list)
    for at, profile in enumerate(profiles):
        agents[profile.name if sizes[profile.name] >= ENOUGH else None].append(at)
    return list(agents.values())


def own_signals(profiles: Sequence[Profile]) -> list[list[Signal]]:
    """Return what each trace shows by itself. An agent whose work is its calls, such as a coder, owes no answer."""
    sizes = Counter(profile.name for profile in profiles)
    silent = Counter(profile.name for profile in profiles if ENDS_ON_A_CALL in profile.signals)
    doers = {name for name, times in silent.items() if times > max(_FEW, 2 / 3 * sizes[name])}
    return [[signal for signal in p.signals if signal != ENDS_ON_A_CALL or p.name not in doers] for p in profiles]


def standardised(profiles: Sequence[Profile], requests: Floats, answers: Floats) -> Floats:
    """Return how far each of one agent's traces is above the usual in every measure, in standard deviations."""
    own = np.array([profile.measures for profile in profiles], dtype=np.float32)
    steps = np.array([profile.measures.steps for profile in profiles], dtype=np.float32)
    tools = embed([profile.sequence for profile in profiles], 64)
    # What a request usually gets is the mean over a sample of the other traces, in which the most alike have most say.
    sample = np.arange(0, len(profiles), 1 + len(profiles) // _SAMPLE)
    say = np.square(np.square((requests @ requests[sample].T).clip(0))) + np.float32(1e-6)
    say[sample, np.arange(len(sample))] = 1e-12
    say /= say.sum(axis=1, keepdims=True)
    endings = Counter(profile.ending for profile in profiles)
    table = np.column_stack(
        [
            own,
            abs(steps - steps.mean()),
            abs(steps - say @ steps[sample]),
            *(-np.einsum("ij,ij->i", say @ vectors[sample], vectors) for vectors in (tools, answers)),
            -np.log([endings[profile.ending] for profile in profiles], dtype=np.float32),
        ]
    )
    # Where nearly all traces are the same, a trifling difference must not look like a great one.
    deviations = (table - table.mean(axis=0)) / np.maximum(table.std(axis=0), 0.05)
    trusted: Floats = deviations.clip(-2.5, 2.5) * np.float32(min(1, len(profiles) / ENOUGH))
    return trusted


def peer_signals(profiles: Sequence[Profile], requests: Floats, subjects: Sequence[set[str]]) -> list[list[Signal]]:
    """Return the signals of each profile. `requests` holds a vector for each, and `subjects` its telling ids."""
    found = own_signals(profiles)
    sound = [all(signal.weight < STRONG for signal in signals) for signals in found]
    for positions in by_agent(profiles):
        for at, signals in zip(positions, _outliers([profiles[at] for at in positions]), strict=True):
            found[at] += signals
    if not (tools := set(chain.from_iterable(profile.tools for profile in profiles))):
        return found

    # Finding neighbours is the costly part, and a short trace with no change to compare is served by its key words.
    changed = set(chain.from_iterable(compress(subjects, (profile.writes for profile in profiles))))
    rows = [at for at, p in enumerate(profiles) if p.writes or p.turns > SHORT or not changed.isdisjoint(subjects[at])]
    for row, near in zip(rows, nearest(requests, rows, _PEERS), strict=True):
        profile = profiles[row]
        # The turn that asks "are you sure?" is no model for the turn that follows the yes.
        near = [(at, likeness) for at, likeness in near if profiles[at].earlier_turns == profile.earlier_turns]
        peers = [profiles[at] for at, likeness in near if likeness >= _ALIKE and sound[at]]
        attempts = [
            (profiles[at], likeness)
            for at, likeness in near
            if _same_task(profile, profiles[at], likeness, not subjects[row].isdisjoint(subjects[at]))
        ]
        close = [profiles[at] for at, likeness in near if likeness >= _CLOSE and sound[at]]
        found[row] += [*_odd_call(profile, peers), *_skipped_step(profile, close), *_disputed_writes(profile, attempts)]

    topics = [keywords(p.asked) if p.turns <= SHORT and not p.asks_back else {} for p in profiles]
    cues = _cues([(topic, p.tools) for topic, p in compress(zip(topics, profiles, strict=True), sound) if topic])
    writes, can_write = Counter(chain.from_iterable(p.writes for p in profiles)), any(map(is_write, tools))
    for profile, topic, signals in zip(profiles, topics, found, strict=True):
        signals += _missing_call(profile, {word: cues[stem] for stem, word in topic.items() if stem in cues})
        # Each change is a chance to go wrong, unless other traces vouch for it by making the very same one.
        if lone := sorted(write[0] for write in profile.writes if writes[write] == 1):
            reason = f"it made {len(lone)} changes that no other trace made ({', '.join(dict.fromkeys(lone))})"
            signals.append(Signal("writes", min(len(lone), 3) / 3, reason if len(lone) > 1 else ""))
        if can_write and profile.deed and not any(map(is_write, profile.tools)):
            reason = f'the agent said "{profile.deed}" but called no tool that changes anything'
            signals.append(Signal("false_success", 2, reason, "Claims a change that it never made"))
    return found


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


class _Cue(NamedTuple):
    traces: int
    """How many sound traces have the word in their request."""
    calls: Counter[str]
    usual: list[str]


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


def _skipped_step(profile: Profile, close: Sequence[Profile]) -> Iterator[Signal]:
    """Find a missing call in a long conversation, which has too many words for one of them to be a cue."""
    calls = Counter(name for peer in close for name in peer.tools - profile.tools if not is_escalation(name))
    usual = [
        (is_write(name), times, name) for name, times in calls.items() if times > _FEW and times >= 0.75 * len(close)
    ]
    if usual and profile.turns > SHORT:
        _, times, name = max(usual)
        reason = f"{times} of {len(close)} similar traces call {name}; this one didn't"
        yield Signal("missing_call", STRONG, reason, f"Skips {name}")


def _odd_call(profile: Profile, peers: Sequence[Profile]) -> Iterator[Signal]:
    odd = [name for name, _ in profile.writes if not any(name in peer.tools for peer in peers)]
    if odd and len(peers) >= _FEW:
        reason = f"none of {len(peers)} similar traces calls {min(odd)}; this one did"
        yield Signal("odd_call", 1.5 if profile.turns <= SHORT else 0.5, reason, f"Calls {min(odd)} unexpectedly")


def _never_began(profile: Profile) -> bool:
    """Tell whether a long conversation ended before any id was given, so that ids cannot show what it was about."""
    return profile.turns > SHORT and not profile.subjects and not profile.writes


def _same_task(ours: Profile, theirs: Profile, likeness: float, share_an_id: bool) -> bool:
    if ours.session and ours.session == theirs.session:
        return False
    if not share_an_id:
        stalled = (_never_began(ours) and theirs.subjects) or (_never_began(theirs) and ours.subjects)
        return bool(stalled) and likeness > _CLOSE
    # In a short request, one other word makes another task. A long conversation never runs the same way twice.
    return likeness >= _SAME if max(ours.turns, theirs.turns) > SHORT else ours.asked == theirs.asked


def _disputed_writes(profile: Profile, alike: Sequence[tuple[Profile, float]]) -> Iterator[Signal]:
    """Compare what a trace changed with what other attempts at the same request changed.

    There is usually one right set of changes and many wrong ones, so attempts that agree are likelier to be right.
    """
    best = max((likeness for _, likeness in alike), default=0)
    attempts = [(peer, likeness**4) for peer, likeness in alike if likeness > 0.6 * best]
    # One fairly similar attempt is imagined to agree, so that the same customer's other errands cannot convict.
    total = 0.4**4 + sum(weight for _, weight in attempts)
    if differing := [(peer, weight) for peer, weight in attempts if peer.writes != profile.writes]:
        closest = max(differing, key=lambda attempt: attempt[1])[0]
        how, cause = _difference(profile, closest)
        share = sum(weight for _, weight in differing) / total
        reason = f"{len(differing)} of {count(len(attempts), 'other attempt')} at this request differ; one {how}"
        yield Signal("disagreement", 3 * share, reason if share > 0.25 else "", cause)


def _difference(ours: Profile, theirs: Profile) -> tuple[str, str]:
    """Return what the other attempt did, and the name of this one's fault."""
    extra, lacking = dict(sorted(ours.writes - theirs.writes)), dict(sorted(theirs.writes - ours.writes))
    if name := min(extra.keys() & lacking.keys(), default=None):
        keys = sorted({key for key, _ in set(extra[name]) ^ set(lacking[name])})
        return f"gave {name} different {', '.join(keys[:3])}", f"Disputed arguments to {name}"
    if extra:
        return f"left out this {min(extra)}", f"Calls {min(extra)} unexpectedly"
    return f"also called {min(lacking)}", f"Skips {min(lacking)}"
