"""Traces and groups as tables, and as a Markdown digest to be shared."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rich.table import Table
from rich.text import Text

from tracemine.models.trace import ListedTrace
from tracemine.store import cache, ranking
from tracemine.terminal import displayable
from tracemine.text import count, excerpt
from tracemine.traces.phrases import words
from tracemine.triage.groups import Group, Overview
from tracemine.triage.labelling import Triage

if TYPE_CHECKING:
    from tracemine.redact import Redactor

_BARS = "▁▂▃▄▅▆▇█"
_ARROWS = {"rising": " ↑", "falling": " ↓"}


def sparkline(group: Group) -> str:
    top = max(group.shares)
    bars = (_BARS[round(share / top * (len(_BARS) - 1))] if share else "·" for share in group.shares)
    return "".join(bars) + _ARROWS.get(group.trend, "")


def heat(suspicion: float) -> str:
    """Return the style in which to show a suspicion."""
    return "red" if suspicion >= 0.5 else "yellow" if suspicion >= 0.3 else "dim"


def trace_table(entries: Sequence[ListedTrace]) -> Table:
    table = _table("trace", "suspicion", "request, and why it is suspect")
    for entry in entries:
        lines = [displayable(entry.request or "(no request found)")]
        lines += [displayable(f"# {entry.mode}", "cyan")] if entry.filed_by else []
        lines += [displayable(f"- {reason}", "dim") for reason in entry.reasons[:3]]
        suspicion = Text(entry.label or f"{entry.suspicion:.0%}", heat(entry.suspicion))
        table.add_row(displayable(short_id(entry.id)), suspicion, Text("\n").join(lines))
    return table


def group_table(groups: Sequence[Group]) -> Table:
    table = _table("traces", "trend", "golden case", "group, and a typical trace")
    for group in groups:
        typical = displayable(f"{short_id(group.typical.id)}  {group.typical.headline}", "dim")
        cases = displayable("\n".join(group.cases[:2]), "green") if group.cases else Text("none", "yellow")
        table.add_row(f"{len(group.numbers):6,}", sparkline(group), cases, displayable(f"{group.name}\n") + typical)
    return table


def short_id(trace_id: str) -> str:
    """Return enough of a random id to name the trace in a command, and any other id whole."""
    return trace_id[:12] if re.fullmatch(r"(?!0000)[0-9a-f]{32}", trace_id) else trace_id


def totals(overview: Overview) -> Iterator[str]:
    suspects = sum(len(group.numbers) for group in overview.groups)
    groups = count(len(overview.groups), "group")
    yield f"{suspects:,} of {count(overview.traces, 'trace')} are suspect, in {groups}."
    if overview.groups:
        yield f"Golden cases cover {overview.covered} of them ({overview.covered / len(overview.groups):.0%})."
    if overview.failure_rate.read:
        yield f"{overview.failure_rate}."


def group_json(triage: Triage, group: Group) -> dict[str, Any]:
    fields = {key: value for key, value in group._asdict().items() if key not in ("numbers", "typical")}
    traces = [entry.id for entry in ranking.entries(triage.cache, group.numbers)]
    return fields | {"count": len(traces), "typical": group.typical.id, "traces": traces}


def markdown_digest(triage: Triage, overview: Overview) -> str:
    """Return the digest, with all that comes from a trace redacted."""
    from tracemine.redact import Redactor
    from tracemine.results import report
    from tracemine.triage.modes.report import as_markdown
    from tracemine.triage.modes.trends import trends

    days = "{:%Y-%m-%d} to {:%Y-%m-%d}".format(*overview.span) if overview.span else "no traces"
    rows = []
    for group in overview.groups:
        redactor = Redactor(triage.project.settings.redact)
        trace = cache.get_trace(triage.cache, group.typical.id)
        # The whole trace is redacted before its request is cut short, since half of a value is not recognised.
        messages = redactor.redact_model(trace).messages[trace.inherited :] if trace else ()
        request = next((message.content for message in messages if message.role == "user"), None)
        typical = f"{excerpt(request or '', 120)} ({short_id(group.typical.id)})"
        counts = f"{len(group.numbers):,}", f"{group.confirmed:,}"
        cells = _impersonal(group.name, redactor), *counts, sparkline(group), ", ".join(group.cases) or "none", typical
        rows.append(map(report.literal, cells))
    named = trends(triage.modes)
    parts = [
        f"# Triage digest: {days}",
        *(("## Failure modes", *as_markdown(triage.project, named)) if named.modes else ()),
        "## Suspects in the cache, grouped automatically",
        " ".join(totals(overview)),
        report.table(("Group", "Traces", "Labelled bad", "Trend", "Golden case", "Typical request"), rows),
        "The personal values that were detected have been replaced by stand-ins.",
    ]
    return "\n\n".join(parts) + "\n"


def _table(*columns: str) -> Table:
    table = Table(box=None, pad_edge=False, expand=True)
    for column in columns:
        table.add_column(column, no_wrap=True, ratio=1 if column == columns[-1] else None)
    return table


def _impersonal(name: str, redactor: "Redactor") -> str:
    """Return a group's name redacted. Its topic is one lower-case word, which may be part of a name or an address."""
    personal = words(" ".join(change.original for change in redactor.changes))
    return str(redactor.redact(re.sub("“(.*?)”", lambda topic: "“…”" if topic[1] in personal else topic[0], name)))
