"""The week at a glance: each group with its trend and its golden cases, and the true failure rate."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Literal, NamedTuple

from tracemine.results.statistics import Interval, wilson
from tracemine.store import ranking
from tracemine.store.labels import Mark
from tracemine.store.ranking import Entry
from tracemine.triage.labelling import Triage

_PERIODS = 8
_FEWEST_FOR_A_TREND = 6
"""Five traces all fall in one half by chance one time in sixteen."""
SAMPLE = 1000
"""The most traces that the random sample holds."""

Trend = Literal["rising", "falling", "no clear trend"]


class Group(NamedTuple):
    name: str
    numbers: list[int]
    typical: Entry
    confirmed: int
    """How many of its traces a person has labelled bad."""
    cases: list[str]
    """The golden cases that were made from its traces."""
    first_seen: datetime
    last_seen: datetime
    shares: list[float]
    """Its share of the traffic in each of several periods, which hold equally many traces."""
    trend: Trend


class FailureRate(NamedTuple):
    bad: int
    read: int

    @property
    def interval(self) -> Interval:
        return wilson(self.bad, self.read)

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.bad} of {self.read} random traces are bad, so {low:.0%} to {high:.0%} of all (95% interval)"


class Overview(NamedTuple):
    groups: list[Group]
    """The largest first."""
    traces: int
    span: tuple[datetime, datetime] | None
    failure_rate: FailureRate

    @property
    def covered(self) -> int:
        return sum(bool(group.cases) for group in self.groups)


def overview(triage: Triage, only: set[int] | None = None) -> Overview:
    """Return the groups of all traces, or of these."""
    db = triage.cache
    timeline = [number for number in ranking.by_start(db) if only is None or number in only]
    place = dict(zip(timeline, range(len(timeline)), strict=True))
    # Period p holds the places from ceil(p * traces / _PERIODS) on.
    traffic = [end - start for start, end in pairwise(-(-p * len(timeline) // _PERIODS) for p in range(_PERIODS + 1))]
    marks, cases = marks_by_number(triage), triage.cases()
    cases_of = {number: cases[trace_id] for trace_id, number in ranking.numbers_of(db, cases).items()}
    found = []
    for name, members in ranking.groups(db).items():
        if not (numbers := [number for number in members if number in place]):
            continue
        counts = Counter(place[number] * _PERIODS // len(timeline) for number in numbers)
        first_seen, last_seen = ranking.span(
            db, min(numbers, key=place.__getitem__), max(numbers, key=place.__getitem__)
        )
        group = Group(
            name=name,
            numbers=numbers,
            typical=_typical(ranking.entries(db, numbers[: min(5, len(numbers) // 2 + 1)])),
            confirmed=sum(marks.get(number) == "bad" for number in numbers),
            cases=[case for number in numbers for case in cases_of.get(number, ())],
            first_seen=first_seen,
            last_seen=last_seen,
            shares=[counts[period] / traces for period, traces in enumerate(traffic) if traces],
            trend=_trend(counts, traffic),
        )
        found.append(group)
    return Overview(
        groups=sorted(found, key=lambda group: -len(group.numbers)),
        traces=len(timeline),
        span=ranking.span(db, timeline[0], timeline[-1]) if timeline else None,
        failure_rate=failure_rate([number for number in ranking.random_sample(db, SAMPLE) if number in place], marks),
    )


def marks_by_number(triage: Triage) -> dict[int, Mark]:
    marks = {trace_id: label.mark for trace_id, label in triage.labels().items() if label.mark}
    return {number: marks[trace_id] for trace_id, number in ranking.numbers_of(triage.cache, marks).items()}


def failure_rate(sample: Sequence[int], marks: Mapping[int, Mark]) -> FailureRate:
    """Count the sample up to its first unread trace. Past that, it is mostly suspects that have labels."""
    read: Counter[Mark] = Counter()
    for number in sample:
        if number not in marks:
            break
        read[marks[number]] += 1
    return FailureRate(read["bad"], read["bad"] + read["good"])


def _typical(entries: Sequence[Entry]) -> Entry:
    """Return the trace whose request shares the most words with the others'."""
    bags = {entry.number: set(entry.headline.lower().split()) for entry in entries}
    seen = Counter(word for bag in bags.values() for word in bag)
    return max(entries, key=lambda entry: sum(seen[w] for w in bags[entry.number]) / (len(bags[entry.number]) + 5))


def _trend(counts: Counter[int], traffic: Sequence[int]) -> Trend:
    """Name a change only when it is too large for chance: a trace is as likely to be in either half of the traffic."""
    if counts.total() < _FEWEST_FOR_A_TREND:
        return "no clear trend"
    low, high = wilson(sum(counts[period] for period in range(_PERIODS // 2, _PERIODS)), counts.total())
    expected = sum(traffic[_PERIODS // 2 :]) / sum(traffic)
    return "rising" if low > expected else "falling" if high < expected else "no clear trend"
