"""A run as Markdown, short enough for a pull request."""

import re
from collections.abc import Iterable, Sequence

from tracemine.report import comparison, run
from tracemine.report.contents import Contents
from tracemine.text import excerpt, printable

_MOST_ROWS = 50


def render(contents: Contents) -> str:
    summary, totals = contents.summary, contents.summary.totals
    parts = [
        f"## tracemine: {totals.tally} pass ({totals.tally.rate:.1%})",
        f"**The gate {literal(run.gate_words(summary))}.**",
        table(("Figure", "Value"), [(name, literal(value)) for name, value in run.figures(totals)]),
    ]
    faults = [
        (
            fault.outcome.upper(),
            f"[{literal(case.id)}]({link})" if (link := trials[fault.number - 1].link) else literal(case.id),
            literal(excerpt(run.fault_words(fault), 300) + run.remarks(result)),
        )
        for case, result, trials in contents.cases
        if (fault := run.first_fault(result))
    ]
    if faults:
        parts += ["### What did not pass", table(("Outcome", "Case", "Why"), faults)]
    if compared := contents.comparison:
        parts += [f"### Since {literal(compared.a)}", comparison.conclusion(compared)]
        if flips := [(way, literal(case), counts) for way, case, counts in comparison.flips(compared)]:
            parts.append(table(("Change", "Case", "Passes"), flips))
        parts += [f"Not paired, {why}: {literal(ids)}" for why, ids in comparison.unpaired(compared)]
    setup = [(name, literal(excerpt(value, 300))) for name, value in contents.setup.items()]
    return "\n\n".join([*parts, "### What was run", table(("Setting", "Value"), setup)]) + "\n"


def literal(text: str) -> str:
    """Return Markdown that shows the text on one line, and cannot become a tag, a link, a mention or a new cell."""
    line = " ".join(printable(text).split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    line = re.sub(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)
    # A comment breaks up what GitHub would link or notify.
    return re.sub(r"@(?=\w)|:(?=//)|www(?=\.)", r"\g<0><!---->", line)


def table(header: Sequence[str], rows: Sequence[Iterable[str]]) -> str:
    """Return a table of cells that are Markdown already."""
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows[:_MOST_ROWS])]
    return "\n".join(lines) + (f"\n\nAnd {len(rows) - _MOST_ROWS:,} more." if len(rows) > _MOST_ROWS else "")
