"""The ranking that the cache stores: each trace's signals and their sum, corrected by the team's labels, in groups."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from tracemine.store import labels, ranking
from tracemine.store.database import Database, transaction
from tracemine.traces.phrases import words
from tracemine.triage.ranking.measures import NAMES, REMARKS, WEIGHTS
from tracemine.triage.ranking.peers import Floats, by_agent, embed, narrowed, peer_signals, standardised, unit
from tracemine.triage.ranking.profile import Profile, keywords, profile
from tracemine.triage.ranking.signals import KINDS, SHORT, STRONG, VAGUE, Signal, score_signals

_NO_SIGNAL = -2.0
"""The log-odds that a trace with no signal is bad: about one in eight."""
_READ = {False: 2.5, True: -1.0}
"""What a model's verdict adds. It overlooks more faults than it invents, so "served" counts for less."""
_COLUMN = {kind: column for column, kind in enumerate(KINDS)}

VECTOR = np.dtype(
    [
        ("asked", "i1", 256),
        ("said", "i1", 128),
        ("tools", "i1", 64),
        ("subjects", "i1", 64),
        ("signals", "i1", 32),
        ("writes", "<u4"),
        ("measures", "i1", 32),
    ]
)
"""A trace's vector as it is stored. The first four parts are unit vectors, and `writes` is a hash."""
SIGNAL_SCALE = 16
_MOST_BY_DEGREE = 1.5
"""The most that all the measures together may add or take away, so that a plain fault or a complaint outranks them."""

MOST_EXAMPLES = 500
"""Scoring costs one comparison an example a trace, so only the newest labels teach."""

_UNEXPLAINED = "Unexplained failure"
"""Never split by topic: these traces have no symptom in common, so a word that some share is chance."""
_FEWEST = 3
_MOST_TOPICS = 12

BATCH = 1500
"""A trace is compared with at most this many others, which keeps the work linear and the memory flat."""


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
    # Short ones have too few words to collide often in a narrow vector, which is much quicker.
    width = 1024 if any(profile.turns > SHORT for profile in profiles) else 256
    requests = embed([profile.asked for profile in profiles], width, unique=0.25)
    subjects = _telling_subjects(profiles)
    signals = peer_signals(profiles, _with_openings(profiles, requests), subjects)
    asked, said = narrowed(requests, 256), embed([profile.said for profile in profiles], 128)
    measures = np.zeros((len(profiles), len(NAMES)))
    for rows in by_agent(profiles):
        measures[rows] = standardised([profiles[row] for row in rows], asked[rows], said[rows])
    weights = np.zeros((len(profiles), 32))
    for row, found in zip(weights, signals, strict=True):
        for signal in found:
            row[_COLUMN[signal.kind]] += signal.weight
    # Five judges that dislike one answer are not five faults.
    weights = weights.clip(-1.5, 4)
    vectors = np.zeros(len(profiles), VECTOR)
    vectors["asked"] = np.rint(127 * asked)
    vectors["said"] = np.rint(127 * said)
    vectors["tools"] = np.rint(127 * embed([profile.tools or {""} for profile in profiles], 64))
    # Each id is hashed four ways, or two traces with one id each would too often collide.
    vectors["subjects"] = np.rint(127 * embed([[way + key for key in ids for way in "abcd"] for ids in subjects], 64))
    vectors["signals"] = np.rint(SIGNAL_SCALE * weights)
    vectors["writes"] = [crc32(ascii(sorted(profile.writes)).encode()) for profile in profiles]
    vectors["measures"][:, : len(NAMES)] = np.rint(SIGNAL_SCALE * measures)
    shares = measures * [WEIGHTS[name] for name in NAMES]
    by_degree = _MOST_BY_DEGREE * np.tanh(shares.sum(axis=1) / _MOST_BY_DEGREE)
    # Looking ordinary is no excuse for a plain fault.
    by_degree[(weights.max(axis=1) >= 2) & (by_degree < 0)] = 0
    priors = (_NO_SIGNAL + weights.sum(axis=1) + by_degree).tolist()
    causes = list(map(_cause, profiles, signals))
    for at, column in np.argwhere((measures >= 2) & (by_degree[:, None] > 0.5)).tolist():
        signals[at].append(Signal("long", shares[at, column], REMARKS.get(NAMES[column], "")))
    blobs = vectors.view(f"V{VECTOR.itemsize}").tolist()
    return list(map(Ranked, priors, map(_reasons, signals), causes, blobs))


class Example(NamedTuple):
    prior: float
    vector: bytes
    bad: bool


class Learner:
    """Gaussian process classification around the prior.

    A label moves the traces that resemble the labelled one, and only as far as the prior was wrong about it. With no
    labels the order is the prior's, and there is nothing to tune.
    """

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
        asked, said, tools, subjects, signals, measures = (
            parts[name] @ self._known[name].T for name in ("asked", "said", "tools", "subjects", "signals", "measures")
        )
        same_writes = parts["writes"][:, None] == self._known["writes"]
        # Each term is one thing that labels can teach: the failure rate, what each signal and measure is worth here,
        # which tools, answers and requests go wrong, and that the same changes for one request get the same verdict.
        kernel = 1 + signals / 4 + measures / 5 + tools + 2 * said + 2 * asked**2
        kernel += same_writes * asked * (2 + 8 * subjects)
        # Once one attempt at a request is known to be right, an attempt that changed other things is probably wrong.
        is_disputed = parts["signals"][:, [_COLUMN["disagreement"]]] > 0
        contradicts = (4 * asked - 0.5).clip(0, 1) * (is_disputed & (subjects > 0.4) & ~same_writes & ~self._bad)
        return kernel, contradicts


def likeness(vector: bytes, others: Sequence[bytes]) -> list[float]:
    """Return how like one trace's request each of the others' is, from 0 to 1."""
    asked = _parts([vector, *others])["asked"]
    return list((asked[1:] @ asked[0]).tolist())


def name_groups(suspects: Iterable[tuple[int, str | None, str]], usual: Sequence[str]) -> dict[int, str]:
    """Return the group of each (number, cause, request). `usual` is a sample of everyone's requests.

    A cause such as "Repeats create_refund" is a group as it stands. A symptom such as "Refuses" may be several bugs, so
    it is split by what the users were asking about.
    """
    groups: dict[int, str] = {}
    vague: dict[str, dict[int, set[str]]] = defaultdict(dict)
    for number, cause, request in suspects:
        cause = cause or _UNEXPLAINED
        groups[number] = cause.removesuffix(VAGUE)
        if cause.endswith(VAGUE):
            vague[groups[number]][number] = _topic_words(request)
    seen = Counter(chain.from_iterable(map(_topic_words, usual)))
    shares = {word: times / len(usual) for word, times in seen.items()}
    for symptom, requests in vague.items():
        for topic, numbers in _topics(requests, shares):
            groups |= dict.fromkeys(numbers, f"{symptom} when asked about “{topic}”")
    return groups


def rank_new(cache: Database, numbers: Sequence[int]) -> None:
    """Find and store the signals of these traces. Each batch is kept, should the work be interrupted."""
    highest = ranking.highest_scores(cache)
    size = math.ceil(len(numbers) / math.ceil(len(numbers) / BATCH))
    for start in range(0, len(numbers), size):
        new = numbers[start : start + size]
        # A few new traces need others to be compared with, and may change what is usual among those.
        batch = [*new, *ranking.nearby(cache, new[0], (BATCH - size) // 2)] if size < BATCH / 2 else new
        profiles = {
            (number, trace.id): profile(trace, score_signals(scores, highest))
            for number, trace, scores in ranking.read_traces(cache, batch)
        }
        rows = [
            (*key, found.prior, found.cause, profiles[key].headline, profiles[key].intent, found.reasons, found.vector)
            for key, found in zip(profiles, rank(list(profiles.values())), strict=True)
        ]
        with transaction(cache):
            ranking.save_findings(cache, rows)


def learn(
    cache: Database, history: Database, verdicts: Mapping[str, bool], served: Mapping[str, bool] | None = None
) -> list[tuple[float, str | None, int]]:
    """Return every trace's suspicion, group and number. `verdicts` says which traces are bad, oldest label first.

    `served` is a model's word on whether each user was served. It moves that trace alone, and is never a label.
    """
    read = {trace_id: _READ[was_served] for trace_id, was_served in (served or {}).items()}
    shifts = {number: read[trace_id] for trace_id, number in ranking.numbers_of(cache, read).items()}
    numbers = ranking.numbers_of(cache, verdicts)
    learner = Learner(_examples(cache, history, verdicts, numbers, read))
    suspicions: dict[int, float] = {}
    for batch in ranking.features(cache):
        ranked, priors, vectors = zip(*batch, strict=True)
        shifted = [prior + shifts.get(number, 0) for number, prior in zip(ranked, priors, strict=True)]
        suspicions.update(zip(ranked, learner.suspicions(shifted, vectors), strict=True))
    suspicions |= {number: float(verdicts[trace_id]) for trace_id, number in numbers.items()}
    # It takes a few good labels on traces like it to clear one that has a cause.
    suspects = {number for number in ranking.with_a_cause(cache) if suspicions.get(number, 0) >= 0.15}
    suspects |= {number for number, suspicion in suspicions.items() if suspicion > 0.5}
    usual = [headline for *_, headline in ranking.causes(cache, ranking.random_sample(cache, BATCH))]
    groups = name_groups(ranking.causes(cache, suspects), usual)
    return [(suspicion, groups.get(number), number) for number, suspicion in suspicions.items()]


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


def _parts(vectors: Sequence[bytes]) -> dict[str, Any]:
    # A label keeps its trace's vector, which lacks the measures if it is older than they are. Zero is the usual.
    packed = np.frombuffer(b"".join(vector.ljust(VECTOR.itemsize, b"\0") for vector in vectors), VECTOR)
    parts = {name: packed[name] / np.float32(127) for name in ("asked", "said", "tools", "subjects")}
    scaled = {name: packed[name] / np.float32(SIGNAL_SCALE) for name in ("signals", "measures")}
    return parts | scaled | {"writes": packed["writes"]}


def _chance(log_odds: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)


def _topic_words(request: str) -> set[str]:
    return set(keywords(words(request)).values())


def _topics(requests: dict[int, set[str]], shares: dict[str, float]) -> Iterator[tuple[str, list[int]]]:
    """Take out, one after another, the requests that share a word far more often than everyone's requests do."""
    for _ in range(_MOST_TOPICS):
        counts = Counter(chain.from_iterable(requests.values()))
        excess = {word: times - 1.5 * len(requests) * shares.get(word, 0) for word, times in counts.items()}
        word = max(sorted(excess), key=excess.__getitem__, default="")
        if counts[word] < max(_FEWEST, len(requests) / 10) or excess[word] < 1:
            return
        yield word, [number for number, request in requests.items() if word in request]
        requests = {number: request for number, request in requests.items() if word not in request}


def _examples(
    cache: Database,
    history: Database,
    verdicts: Mapping[str, bool],
    numbers: Mapping[str, int],
    read: Mapping[str, float],
) -> list[Example]:
    newest = list(verdicts)[-MOST_EXAMPLES:]
    wanted = [numbers[trace_id] for trace_id in newest if trace_id in numbers]
    cached = {number: (prior, vector) for batch in ranking.features(cache, wanted) for number, prior, vector in batch}
    known = {at: cached.get(numbers.get(at, 0)) or labels.kept_features(history, at) for at in newest}
    return [Example(kept[0] + read.get(at, 0), kept[1], verdicts[at]) for at, kept in known.items() if kept]
