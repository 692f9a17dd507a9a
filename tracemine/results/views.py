"""One trial, and the trend over runs, drawn for the terminal."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from tracemine.cases.case import Case
from tracemine.models.run import DETERMINISTIC, ERROR, HUMAN, Run, Trial, Verdict, place_of
from tracemine.results.history import History, Point
from tracemine.results.statistics import Totals
from tracemine.results.summary import COLORS, fault_words, first_fault, model, percent, prompt, seconds
from tracemine.terminal import conversation, displayable
from tracemine.text import as_text, dollars, excerpt

_FOLDED_STATE = 300

_BAR = 10


def trial_page(run: Run, case: Case, trial: Trial, *, folded: bool = True) -> Group:
    title = f"{trial.outcome.upper()} {case.id}  trial {trial.number}  run {run.id}  sha {run.commit}"
    blocks: list[RenderableType] = [displayable(title, f"bold {COLORS[trial.outcome]}"), _facts(trial), Text()]
    if case.history:
        blocks += [Text("── the case's history ──", "dim"), conversation(case.history, folded=folded), Text()]
        blocks.append(Text("── this trial ──", "dim"))
    blocks += [conversation(trial.messages, folded=folded), Text()]
    for name, state in (("before", trial.state_before), ("after", trial.state_after)):
        if state is not None:
            blocks.append(displayable(f"State {name:6}  {excerpt(state, _FOLDED_STATE) if folded else as_text(state)}"))
    blocks += map(_verdict, trial.verdicts)
    if not trial.verdicts or trial.graded_by == HUMAN:
        blocks.append(displayable(f"{trial.graded_by}: {trial.reason}", COLORS[trial.outcome]))
    return Group(*blocks)


def trend_table(history: History, *, one_case: bool) -> Table:
    rows = [_row(point, point.run.id in history.pareto, one_case) for point in history.points]
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0))
    names = [name for name in rows[0] if any(row[name].plain not in ("", "-") for row in rows)]
    for name in names:
        table.add_column(name, no_wrap=name not in ("prompt", "model", "note"), overflow="fold")
    for row in rows:
        table.add_row(*(row[name] for name in names))
    return table


def _facts(trial: Trial) -> Text:
    facts: list[object] = [f"{trial.started_at:%Y-%m-%d %H:%M:%S} UTC"]
    if reply := trial.reply:
        facts += [
            reply.model,
            reply.prompt_version and f"prompt {reply.prompt_version}",
            reply.seconds is not None and seconds(reply.seconds),
            *(f"{used:,} {name}" for name, used in (reply.usage or {}).items() if isinstance(used, int)),
            reply.cost is not None and dollars(reply.cost),
            reply.handoffs and f"handed to {', '.join(reply.handoffs)}",
        ]
    facts.append(trial.credit is not None and f"credit {trial.credit:.2f}")
    return displayable(" · ".join(excerpt(str(fact), 200) for fact in facts if fact), "dim")


def _verdict(verdict: Verdict) -> Text:
    judge = "" if verdict.graded_by in (DETERMINISTIC, ERROR) else f"{verdict.graded_by}: "
    criterion = f' "{verdict.criterion}"' if verdict.criterion else ""
    words = f"{verdict.kind:10}  {place_of(verdict)}{verdict.check}{criterion}  {judge}{verdict.reason}"
    return Text.assemble((f"{verdict.outcome:5}  ", COLORS[verdict.outcome]), displayable(words.rstrip()))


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
        "commit": run.commit if run.git_sha else "",
        "prompt": prompt(run),
        "model": model(run),
        "pass": str(figures.tally),
        "rate": percent(figures.tally),
        "95% interval": "" if one_case else f"{low:.0%}–{high:.0%}",
        "trend": "",
        "cost": dollars(figures.cost),
        "p50": seconds(figures.latency(50)),
        "": "*" if on_front and not one_case else "",
        "note": ", ".join(notes),
    }
    bar = Text.assemble(("█" * filled, "yellow" if figures.errors else "green"), ("░" * (_BAR - filled), "red"))
    return {name: displayable(cell) for name, cell in cells.items()} | {"trend": bar}
