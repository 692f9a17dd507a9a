"""Each failure mode's rate by week and by release, and whether it has changed by more than chance.

Rates come from the random sample alone, since the suspects that were read would inflate them.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import Literal, NamedTuple

from tracemine.results.statistics import Interval, wilson
from tracemine.store import tally
from tracemine.store.tally import Examined, Filing
from tracemine.triage.modes.filing import Modes

Status = Literal["new", "growing", "back", "falling", "fixed", "no clear trend"]

_LATELY = 4
_BEFORE = 8
"""In weeks: the longest stretch that counts as now, and how much of the past it is compared with."""


class Period(NamedTuple):
    name: str
    found: int
    """Every trace of the mode, suspects included. It is no rate."""
    sampled: int
    hits: int
    """The sampled traces that are filed under the mode."""
    undecided: int
    """The sampled traces that may yet be: failures that are not filed, and those that nobody could judge."""

    @property
    def interval(self) -> Interval:
        return wilson(self.hits, self.sampled)[0], wilson(self.hits + self.undecided, self.sampled)[1]


class Trend(NamedTuple):
    name: str
    sentence: str
    by_people: int
    by_model: int
    cases: list[str]
    weeks: list[Period]
    """Named by their Monday, in UTC."""
    releases: list[Period]

    @property
    def status(self) -> Status:
        return status(self.weeks)


class Trends(NamedTuple):
    modes: list[Trend]
    """The most often found first."""
    sampled: int
    unfiled: int
    """Failures that are under no mode."""
    unlisted: list[str]
    """Names that traces are filed under, and that modes.yaml lacks."""


def trends(modes: Modes) -> Trends:
    triage, catalogue = modes.triage, modes.catalogue
    triage.refresh()
    tally.update(triage.cache, triage.history)
    held, examined = tally.filings(triage.history), tally.examined(triage.history)
    renamed = {filing: modes.renamed(filing) for filing in {Filing(), *held.values()}}
    undecided = {filing: modes.undecided(filing) for filing in renamed.values()}
    good = {tally.key_of(trace_id) for trace_id, label in triage.labels().items() if label.verdict == "good"}
    made = {tally.key_of(trace_id): cases for trace_id, cases in triage.cases().items()}
    weeks, releases = _Periods(), _Periods()
    filers: Counter[tuple[str | None, bool]] = Counter()
    cases = {name: list(mode.cases) for name, mode in catalogue.items()}
    for trace in examined:
        filing = Filing(offered=None) if trace.trace in good else renamed[held.get(trace.trace, Filing())]
        is_sound = trace.trace in good or (trace.bad is False and not filing.mode)
        open_to = [] if is_sound else undecided[filing]
        weeks.add(str(trace.day - timedelta(trace.day.weekday())), trace, filing.mode, open_to)
        if trace.release:
            releases.add(trace.release, trace, filing.mode, open_to)
        if filing.mode or trace.bad:
            filers[filing.mode, filing.is_a_persons] += 1
        if filing.mode:
            cases[filing.mode] += made.get(trace.trace, ())
    found = [
        Trend(
            name,
            mode.sentence,
            by_people=filers[name, True],
            by_model=filers[name, False],
            cases=list(dict.fromkeys(cases[name])),
            weeks=weeks.of(name),
            releases=releases.of(name),
        )
        for name, mode in catalogue.items()
    ]
    return Trends(
        modes=sorted(found, key=lambda trend: -trend.by_people - trend.by_model),
        sampled=sum(trace.drawn for trace in examined),
        unfiled=filers[None, False],
        unlisted=sorted({filing.mode for filing, now in renamed.items() if filing.mode and not now.mode}),
    )


def status(weeks: Sequence[Period]) -> Status:
    """Name a change only where two 95% intervals do not overlap, which allows for trying a few stretches."""
    seen = [at for at, week in enumerate(weeks) if week.found]
    if not seen:
        return "no clear trend"

    def when_seen(last: int) -> Sequence[Period]:
        return weeks[max(seen[0], last + 1 - _LATELY) : last + 1]

    if _is_below(weeks[seen[-1] + 1 :], when_seen(seen[-1])):
        return "fixed"
    found: set[Status] = set()
    for cut in range(max(1, len(weeks) - _LATELY), len(weeks)):
        before, now, earlier = weeks[max(0, cut - _BEFORE) : cut], weeks[cut:], [at for at in seen if at < cut]
        quiet = weeks[earlier[-1] + 1 : cut] if earlier else ()
        if quiet and _is_below(quiet, now) and _is_below(quiet, when_seen(earlier[-1])):
            found.add("back")
        elif _is_below(before, now):
            found.add("growing" if earlier else "new")
        elif _is_below(now, before):
            found.add("falling")
    # A mode that came and went within the stretches is told by its latest week.
    if "falling" in found and _is_below(weeks[-1:], weeks[-2:-1]):
        return "falling"
    order: tuple[Status, ...] = ("back", "new", "growing", "falling")
    return next((word for word in order if word in found), "no clear trend")


def _is_below(these: Sequence[Period], those: Sequence[Period]) -> bool:
    return _pooled(these).interval[1] < _pooled(those).interval[0]


def _pooled(periods: Sequence[Period]) -> Period:
    return Period("", *(sum(period[1:][field] for period in periods) for field in range(4)))


class _Periods:
    def __init__(self) -> None:
        self._counts: defaultdict[str, Counter[tuple[str, str | None]]] = defaultdict(Counter)

    def add(self, period: str, trace: Examined, mode: str | None, open_to: Sequence[str]) -> None:
        counts = self._counts[period]
        counts["found", mode] += 1
        if trace.drawn:
            counts["sampled", None] += 1
            # One that was filed before its mode was split may belong to either part.
            counts["undecided" if open_to else "hits", mode] += 1
            counts.update(("undecided", name) for name in open_to)

    def of(self, mode: str) -> list[Period]:
        return [
            Period(
                name, counts["found", mode], counts["sampled", None], counts["hits", mode], counts["undecided", mode]
            )
            for name, counts in self._counts.items()
        ]
