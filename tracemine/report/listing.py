"""Traces and failure modes as tables."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.table import Table
from rich.text import Text

from tracemine.report.terminal import displayable
from tracemine.store import ranking
from tracemine.store.labels import Label
from tracemine.store.ranking import Entry
from tracemine.text import count
from tracemine.triage import Triage
from tracemine.workflows.triaging.modes import Mode, Overview

_BARS = "▁▂▃▄▅▆▇█"
_ARROWS = {"rising": " ↑", "falling": " ↓"}


def sparkline(mode: Mode) -> str:
    top = max(mode.shares)
    bars = (_BARS[round(share / top * (len(_BARS) - 1))] if share else "·" for share in mode.shares)
    return "".join(bars) + _ARROWS.get(mode.trend, "")


def heat(suspicion: float) -> str:
    """Return the style in which to show a suspicion."""
    return "red" if suspicion >= 0.5 else "yellow" if suspicion >= 0.3 else "dim"


def trace_table(entries: Sequence[Entry], labels: Mapping[str, Label]) -> Table:
    table = _table("trace", "suspicion", "request, and why it is suspect")
    for entry in entries:
        mark = labels.get(entry.id, Label()).mark
        lines = [displayable(entry.headline or "(no request found)")]
        lines += [displayable(f"- {reason}", "dim") for reason in entry.reasons[:3]]
        standing = Text(mark or f"{entry.suspicion:.0%}", heat(entry.suspicion))
        table.add_row(displayable(short_id(entry.id)), standing, Text("\n").join(lines))
    return table


def mode_table(modes: Sequence[Mode]) -> Table:
    table = _table("traces", "trend", "golden case", "failure mode, and a typical trace")
    for mode in modes:
        typical = displayable(f"{short_id(mode.typical.id)}  {mode.typical.headline}", "dim")
        cases = displayable("\n".join(mode.cases[:2]), "green") if mode.cases else Text("none", "yellow")
        table.add_row(f"{len(mode.numbers):6,}", sparkline(mode), cases, displayable(f"{mode.name}\n") + typical)
    return table


def short_id(trace_id: str) -> str:
    """Return enough of a random id to name the trace in a command, and any other id whole."""
    return trace_id[:12] if re.fullmatch(r"(?!0000)[0-9a-f]{32}", trace_id) else trace_id


def totals(overview: Overview) -> Iterator[str]:
    suspects = sum(len(mode.numbers) for mode in overview.modes)
    modes = count(len(overview.modes), "failure mode")
    yield f"{suspects:,} of {count(overview.traces, 'trace')} are suspect, in {modes}."
    if overview.modes:
        yield f"Golden cases cover {overview.covered} of them ({overview.covered / len(overview.modes):.0%})."
    if overview.failure_rate.read:
        yield f"{overview.failure_rate}."


def mode_json(triage: Triage, mode: Mode) -> dict[str, Any]:
    fields = {key: value for key, value in mode._asdict().items() if key not in ("numbers", "typical")}
    traces = [entry.id for entry in ranking.entries(triage.cache, mode.numbers)]
    return fields | {"count": len(traces), "typical": mode.typical.id, "traces": traces}


def _table(*columns: str) -> Table:
    table = Table(box=None, pad_edge=False, expand=True)
    for column in columns:
        table.add_column(column, no_wrap=True, ratio=1 if column == columns[-1] else None)
    return table
