"""Sorting suspicious traces into failure modes.

A cause such as "Repeats create_refund" is a mode as it stands. A symptom such as "Refuses" may be several bugs, so it
is split by what the users were asking about.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from tracemine.traces.ranking.profile import keywords, words
from tracemine.traces.ranking.signals import VAGUE

_UNEXPLAINED = f"Unexplained failure{VAGUE}"
_FEWEST = 3
_MOST_TOPICS = 12


def name_modes(suspects: Iterable[tuple[int, str | None, str]], usual: Sequence[str]) -> dict[int, str]:
    """Return the mode of each (number, cause, request). `usual` is a sample of everyone's requests."""
    modes: dict[int, str] = {}
    vague: dict[str, dict[int, set[str]]] = defaultdict(dict)
    for number, cause, request in suspects:
        cause = cause or _UNEXPLAINED
        modes[number] = cause.removesuffix(VAGUE)
        if cause.endswith(VAGUE):
            vague[modes[number]][number] = _topic_words(request)
    seen = Counter(chain.from_iterable(map(_topic_words, usual)))
    shares = {word: times / len(usual) for word, times in seen.items()}
    for symptom, requests in vague.items():
        for topic, numbers in _topics(requests, shares):
            modes |= dict.fromkeys(numbers, f"{symptom} when asked about “{topic}”")
    return modes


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
