"""tracemine traces"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracemine.cli.output import JsonFlag, note, print_json, say

if TYPE_CHECKING:
    from tracemine.triage import Triage

app = typer.Typer(add_completion=False)


@app.command()
def traces(
    search: Annotated[
        str, typer.Option(metavar="TEXT", help='Words, "phrases", and filters: user: session: env: release: name: is:')
    ] = "",
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="How many to list; 0 is all.")] = 20,
    group: Annotated[bool, typer.Option("--group", help="List failure modes, and which have a golden case.")] = False,
    digest: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the failure modes as Markdown, redacted.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List cached traces, most suspicious first.

    \b
    Example:
      tracemine traces --search "refund env:production"
      tracemine traces --group --digest week.md
    """
    from tracemine.config import load_project
    from tracemine.store import ranking
    from tracemine.triage import open_triage

    with open_triage(load_project()) as triage:
        triage.refresh()
        found = triage.search(search)
        if not ranking.in_order(triage.cache, 1):
            note("No traces are cached. Get some with `tracemine pull` or `tracemine import FILE`.")
        elif found == set():
            note("No cached trace matches. Try fewer words, or pull a longer window.")
        if group or digest:
            _list_modes(triage, found, limit, digest, as_json)
        else:
            _list_traces(triage, found, limit, as_json)


def _list_traces(triage: "Triage", found: set[int] | None, limit: int, as_json: bool) -> None:
    from tracemine.store import ranking
    from tracemine.store.labels import Label

    most = min(limit, 2**31) or None
    order = ranking.in_order(triage.cache, most if found is None else None)
    entries = ranking.entries(triage.cache, [number for number in order if found is None or number in found][:most])
    labels, unlabelled = triage.labels(), Label()
    if as_json:
        print_json(
            [
                {
                    "id": entry.id,
                    "suspicion": entry.suspicion,
                    "reasons": entry.reasons,
                    "mode": entry.mode,
                    "label": labels.get(entry.id, unlabelled).mark,
                    "note": labels.get(entry.id, unlabelled).note or None,
                    "started_at": entry.started_at,
                    "request": entry.headline,
                }
                for entry in entries
            ]
        )
    elif entries:
        from tracemine.report.listing import trace_table
        from tracemine.report.terminal import console

        console().print(trace_table(entries, labels))
        note("Read one with `tracemine show TRACE`, or work through them with `tracemine triage`.")


def _list_modes(triage: "Triage", found: set[int] | None, limit: int, digest: Path | None, as_json: bool) -> None:
    from tracemine.report import listing
    from tracemine.report.terminal import console
    from tracemine.workflows.triaging.modes import overview

    week = overview(triage, found)
    if digest:
        from tracemine.cases.saving import replace_file
        from tracemine.report.digest import markdown_digest

        replace_file(digest, markdown_digest(triage, week))
        note(f"Wrote {digest}. Read it before you share it: redaction can miss things.")
    listed = week.modes[: limit or None]
    if as_json:
        print_json([listing.mode_json(triage, mode) for mode in listed])
    elif week.traces:
        if listed:
            console().print(listing.mode_table(listed))
        if len(listed) < len(week.modes):
            say(f"... and {len(week.modes) - len(listed)} more, which --limit 0 lists.")
        say(" ".join(listing.totals(week)))
