"""Traces and failure modes as tables, and as a Markdown digest to be shared."""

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
from tracemine.triage.labelling import Triage
from tracemine.triage.modes import Mode, Overview

if TYPE_CHECKING:
    from tracemine.redact import Redactor

_BARS = "▁▂▃▄▅▆▇█"
_ARROWS = {"rising": " ↑", "falling": " ↓"}


def sparkline(mode: Mode) -> str:
    top = max(mode.shares)
    bars = (_BARS[round(share / top * (len(_BARS) - 1))] if share else "·" for share in mode.shares)
    return "".join(bars) + _ARROWS.get(mode.trend, "")


def heat(suspicion: float) -> str:
    """Return the style in which to show a suspicion."""
    return "red" if suspicion >= 0.5 else "yellow" if suspicion >= 0.3 else "dim"


def trace_table(entries: Sequence[ListedTrace]) -> Table:
    table = _table("trace", "suspicion", "request, and why it is suspect")
    for entry in entries:
        lines = [displayable(entry.request or "(no request found)")]
        lines += [displayable(f"- {reason}", "dim") for reason in entry.reasons[:3]]
        suspicion = Text(entry.label or f"{entry.suspicion:.0%}", heat(entry.suspicion))
        table.add_row(displayable(short_id(entry.id)), suspicion, Text("\n").join(lines))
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


def markdown_digest(triage: Triage, overview: Overview) -> str:
    """Return the digest, with all that comes from a trace redacted."""
    from tracemine.redact import Redactor
    from tracemine.results import report

    days = "{:%Y-%m-%d} to {:%Y-%m-%d}".format(*overview.span) if overview.span else "no traces"
    rows = []
    for mode in overview.modes:
        redactor = Redactor(triage.project.settings.redact)
        trace = cache.get_trace(triage.cache, mode.typical.id)
        # The whole trace is redacted before its request is cut short, since half of a value is not recognised.
        messages = redactor.redact_model(trace).messages[trace.inherited :] if trace else ()
        request = next((message.content for message in messages if message.role == "user"), None)
        typical = f"{excerpt(request or '', 120)} ({short_id(mode.typical.id)})"
        counts = f"{len(mode.numbers):,}", f"{mode.confirmed:,}"
        cells = _impersonal(mode.name, redactor), *counts, sparkline(mode), ", ".join(mode.cases) or "none", typical
        rows.append(map(report.literal, cells))
    parts = [
        f"# Triage digest: {days}",
        " ".join(totals(overview)),
        report.table(("Failure mode", "Traces", "Labelled bad", "Trend", "Golden case", "Typical request"), rows),
        "The personal values that were detected have been replaced by stand-ins.",
    ]
    return "\n\n".join(parts) + "\n"


def _table(*columns: str) -> Table:
    table = Table(box=None, pad_edge=False, expand=True)
    for column in columns:
        table.add_column(column, no_wrap=True, ratio=1 if column == columns[-1] else None)
    return table


def _impersonal(name: str, redactor: "Redactor") -> str:
    """Return a mode's name redacted. Its topic is one lower-case word, which may be a piece of a name or an address."""
    personal = words(" ".join(change.original for change in redactor.changes))
    return str(redactor.redact(re.sub("“(.*?)”", lambda topic: "“…”" if topic[1] in personal else topic[0], name)))
