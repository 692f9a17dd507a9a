"""The failure modes as lines for a terminal, as JSON, and as Markdown for the digest."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

from tracemine.config import MODES_FILE, Project
from tracemine.text import count, excerpt
from tracemine.triage.modes.catalogue import redacting
from tracemine.triage.modes.trends import Period, Trend, Trends

COLORS = {"new": "red", "growing": "red", "back": "red", "falling": "green", "fixed": "green"}
_LATEST = 4


def rate(period: Period) -> str:
    return "{:.0%}–{:.0%}".format(*period.interval).replace("%–", "–") if period.sampled else "no sample"


def headline(trend: Trend) -> str:
    filed = count(trend.by_people + trend.by_model, "trace")
    return f"{trend.status} · {filed}" + (f", {trend.by_model:,} filed by a model" if trend.by_model else "")


def latest_weeks(trend: Trend, most: int = _LATEST) -> str:
    return " · ".join(f"{date.fromisoformat(week.name):%b %d} {rate(week)}" for week in trend.weeks[-most:])


def summary(trend: Trend) -> Iterator[str]:
    yield trend.sentence
    if trend.weeks:
        yield f"week of  {latest_weeks(trend)}"
    if trend.releases:
        yield "release  " + " · ".join(f"{excerpt(one.name, 42)} {rate(one)}" for one in trend.releases[-_LATEST:])
    yield f"cases    {', '.join(trend.cases) or 'none'}"


def period_lines(title: str, periods: Sequence[Period]) -> Iterator[str]:
    width = max(len(name) for name in (title, *(period.name for period in periods)))
    yield f"{title:{width}}  {'rate':>9}  {'in sample':>11}  undecided  found"
    for one in periods:
        sample = f"{one.hits} of {one.sampled}"
        yield f"{one.name:{width}}  {rate(one):>9}  {sample:>11}  {one.undecided:9}  {one.found:5}"


def footnotes(found: Trends) -> Iterator[str]:
    if found.sampled:
        yield f"Rates are 95% intervals for the share of what was pulled, from {count(found.sampled, 'random trace')}."
    else:
        yield "A rate needs random traces: run `tracemine read`, or label ten rows marked random in triage."
    if found.unfiled:
        yield f"Under no mode so far: {count(found.unfiled, 'failure')}."


def unlisted(found: Trends) -> str:
    names = excerpt(", ".join(found.unlisted), 200)
    advice = "A teammate may have yet to commit them. If one was renamed by hand, list its old name under `was`."
    return f"Traces are filed under modes that {MODES_FILE} lacks: {names}. {advice}"


def as_json(trend: Trend, traces: list[str]) -> dict[str, Any]:
    def periods(some: list[Period]) -> list[dict[str, Any]]:
        return [
            {**one._asdict(), "rate": one.hits / one.sampled if one.sampled else None, "interval": one.interval}
            for one in some
        ]

    totals = {"status": trend.status, "count": trend.by_people + trend.by_model, "traces": traces}
    return {**trend._asdict(), **totals, "weeks": periods(trend.weeks), "releases": periods(trend.releases)}


def as_markdown(project: Project, found: Trends) -> list[str]:
    """Return paragraphs. Names and sentences come from git, so only the releases need redacting."""
    from tracemine.results.report import literal, table

    first = found.modes[0]
    about = [(one.name, one.sentence, headline(one), ", ".join(one.cases) or "none") for one in found.modes]
    parts = [table(("Failure mode", "What goes wrong", "Trend", "Golden case"), [map(literal, row) for row in about])]
    for title, field in (("Week of", "weeks"), ("Release", "releases")):
        if periods := getattr(first, field)[-2 * _LATEST :]:
            names = [period.name if field == "weeks" else redacting(project)(period.name) for period in periods]
            rows = [[literal(one.name), *map(rate, getattr(one, field)[-len(periods) :])] for one in found.modes]
            parts.append(table((title, *map(literal, names)), rows))
    return [*parts, " ".join(footnotes(found))]
