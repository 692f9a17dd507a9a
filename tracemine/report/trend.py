"""The history as a table with a bar a run."""

from rich.table import Table
from rich.text import Text

from tracemine.report.run import commit, fault_words, first_fault, model, seconds
from tracemine.report.terminal import displayable
from tracemine.stats.totals import Totals
from tracemine.text import dollars, excerpt
from tracemine.workflows.results.history import History, Point

_BAR = 10


def trend_table(history: History, *, one_case: bool) -> Table:
    rows = [_row(point, point.run.id in history.pareto, one_case) for point in history.points]
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0))
    names = [name for name in rows[0] if any(row[name].plain not in ("", "-") for row in rows)]
    for name in names:
        table.add_column(name, no_wrap=name not in ("model", "note"), overflow="fold")
    for row in rows:
        table.add_row(*(row[name] for name in names))
    return table


def _row(point: Point, on_front: bool, one_case: bool) -> dict[str, Text]:
    run, _, figures = point
    rate, (low, high) = figures.tally.rate, figures.interval
    filled = int(rate * _BAR)
    notes = ["unfinished"] if not run.finished_at else [f"{figures.errors} errored"] if figures.errors else []
    if isinstance(figures, Totals) and (trial := first_fault(figures.cases[0])):
        notes = [excerpt(fault_words(trial), 100)]
    if run.options.regrade or run.options.rerun:
        notes.append("regraded" if run.options.regrade else "failures only")
    cells = {
        "run": run.id,
        "commit": commit(run) if run.git_sha else "",
        "model": model(run),
        "pass": str(figures.tally),
        "rate": f"{rate:.1%}",
        "95% interval": "" if one_case else f"{low:.0%}–{high:.0%}",
        "trend": "",
        "cost": dollars(figures.cost),
        "p50": seconds(figures.latency(50)),
        "": "*" if on_front and not one_case else "",
        "note": ", ".join(notes),
    }
    bar = Text.assemble(("█" * filled, "yellow" if figures.errors else "green"), ("░" * (_BAR - filled), "red"))
    return {name: displayable(cell) for name, cell in cells.items()} | {"trend": bar}
