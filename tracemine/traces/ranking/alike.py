"""Finding the traces whose users wanted the same thing, however they put it."""

import math
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from statistics import median
from typing import NamedTuple

from tracemine.models.conversation import Message
from tracemine.traces.ranking.profile import keywords, words
from tracemine.traces.ranking.signals import READ

_CLOSE = 0.5

Vector = dict[str, float]


class Intent(NamedTuple):
    stems: tuple[str, ...]
    tools: tuple[str, ...]


def stems(text: str) -> tuple[str, ...]:
    return tuple(keywords(words(text[:READ])))


def asked(messages: Iterable[Message]) -> str:
    return " ".join(message.content for message in messages if message.role == "user" and message.content)


def intent(messages: Iterable[Message], tools: Iterable[str]) -> Intent:
    return Intent(stems(asked(messages)), tuple({sys.intern(name) for name in tools}))


def alike(source: Intent, traces: Mapping[int, Intent]) -> list[int]:
    """Return the traces like the source.

    One request shows only one way to ask. The traces that are close to it, or that call its most telling tool, show
    the others, and their words are added to the query (Rocchio's relevance feedback).
    """
    frequency = Counter(chain(source.stems, *(trace.stems for trace in traces.values())))
    rarity = {stem: math.log(1 + len(traces) / times) for stem, times in frequency.items()}

    def vector(of: Intent) -> Vector:
        length = math.hypot(*(rarity[stem] for stem in of.stems)) or 1
        return {stem: rarity[stem] / length for stem in of.stems}

    def scores(query: Vector) -> dict[int, float]:
        return {n: sum(query.get(stem, 0) * x for stem, x in vector(trace).items()) for n, trace in traces.items()}

    def centre(numbers: Collection[int]) -> Vector:
        total = dict.fromkeys(rarity, 0.0)
        for stem, x in chain.from_iterable(vector(traces[number]).items() for number in numbers):
            total[stem] += x / len(numbers)
        return total

    close = {number for number, score in scores(vector(source)).items() if score >= _CLOSE}
    callers = [{number for number, trace in traces.items() if tool in trace.tools} for tool in source.tools]
    seeds = min((found for found in callers if 2 < len(found) < len(traces) / 2), key=len, default=close)
    if not 2 < len(seeds) < len(traces) / 2:
        return sorted(close)
    ours, others = centre(seeds), centre(traces.keys() - seeds)
    found = scores({stem: ours[stem] - others[stem] for stem in rarity})
    typical = median(found[number] for number in seeds)
    # Wording that the source shares with a trace may be only a greeting, so even a close one must lean the right way.
    return [number for number, score in found.items() if score >= (0 if number in close else typical / 3)]
