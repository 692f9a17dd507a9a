"""The week at a glance: each failure mode with its trend and its golden cases, and the true failure rate."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from tracemine.stats.intervals import Interval, wilson
from tracemine.store import ranking
from tracemine.store.labels import Mark
from tracemine.store.ranking import Entry
from tracemine.triage import Triage

_PERIODS = 8
SAMPLE = 1000
"""The most traces that the random sample holds."""

Trend = Literal["rising", "falling", "no clear trend"]


class Mode(NamedTuple):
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
    modes: list[Mode]
    """The largest first."""
    traces: int
    span: tuple[datetime, datetime] | None
    failure_rate: FailureRate

    @property
    def covered(self) -> int:
        return sum(bool(mode.cases) for mode in self.modes)


def overview(triage: Triage, only: set[int] | None = None) -> Overview:
    """Return the modes of all traces, or of these."""
    times = {number: at for number, at in ranking.start_times(triage.cache).items() if only is None or number in only}
    period = {number: at * _PERIODS // len(times) for at, number in enumerate(sorted(times, key=times.__getitem__))}
    traffic = Counter(period.values())
    marks, cases = marks_by_number(triage), triage.cases()
    found = []
    for name, numbers in ranking.modes(triage.cache).items():
        if not (entries := ranking.entries(triage.cache, [number for number in numbers if number in times])):
            continue
        counts = Counter(period[entry.number] for entry in entries)
        mode = Mode(
            name=name,
            numbers=[entry.number for entry in entries],
            typical=_typical(entries),
            confirmed=sum(marks.get(entry.number) == "bad" for entry in entries),
            cases=[case for entry in entries for case in cases.get(entry.id, ())],
            first_seen=min(entry.started_at for entry in entries),
            last_seen=max(entry.started_at for entry in entries),
            shares=[counts[at] / traffic[at] for at in sorted(traffic)],
            trend=_trend(counts, traffic),
        )
        found.append(mode)
    return Overview(
        modes=sorted(found, key=lambda mode: -len(mode.numbers)),
        traces=len(times),
        span=(min(times.values()), max(times.values())) if times else None,
        failure_rate=failure_rate([n for n in ranking.random_sample(triage.cache, SAMPLE) if n in times], marks),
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
    """Return the trace whose request shares the most words with the others', of the more suspicious half."""
    likely = sorted(entries, key=lambda entry: -entry.suspicion)[: min(100, len(entries) // 2 + 1)]
    bags = [set(entry.headline.lower().split()) for entry in likely]
    seen = Counter(word for bag in bags for word in bag)
    return max(
        zip(likely, bags, strict=True), key=lambda pair: sum(map(seen.__getitem__, pair[1])) / (len(pair[1]) + 5)
    )[0]


def _trend(counts: Counter[int], traffic: Counter[int]) -> Trend:
    """Name a change only when it is too large for chance: a trace is as likely to be in either half of the traffic."""
    later, all_later = (sum(counter[at] for at in range(_PERIODS // 2, _PERIODS)) for counter in (counts, traffic))
    low, high = wilson(later, counts.total())
    expected = all_later / traffic.total()
    return "rising" if low > expected else "falling" if high < expected else "no clear trend"
