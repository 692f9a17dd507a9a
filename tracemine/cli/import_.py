"""tracemine import"""

from pathlib import Path
from typing import Annotated

import typer

from tracemine.cli.output import JsonFlag, note, print_json, say

app = typer.Typer(add_completion=False)


@app.command()
def import_(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Export files, folders of them, or - for standard input.")
    ],
    as_json: JsonFlag = False,
) -> None:
    """Read traces from Langfuse export files.

    It takes trace downloads, API pages, SDK dumps, and batch and blob-storage exports: JSON, JSONL, CSV or Parquet,
    gzipped or not. A bad row is reported and the rest are kept, with exit code 3.

    \b
    Example:
      tracemine import trace-4bf92f35.json exports/
    """
    from tracemine.config import load_project
    from tracemine.errors import Exit, InputError
    from tracemine.text import count
    from tracemine.triage import refresh
    from tracemine.workflows.intake.importing import import_files

    project = load_project()
    imported = import_files(project, files)
    for problem in imported.problems:
        note(problem, "yellow")
    if imported.bad_rows > len(imported.problems):
        note(f"... and {imported.bad_rows - len(imported.problems):,} more.", "yellow")
    if imported.trials:
        note(f"Left out {count(len(imported.trials), 'trace')} of tracemine's own runs.")
    if not (imported.traces or imported.scores or imported.trials):
        raise InputError("Nothing could be imported. The formats that `import` reads are listed in docs/traces.md.")
    refresh(project)
    traces, changed = len(imported.traces), len(imported.changed)
    if as_json:
        counts = {name: getattr(imported, name) for name in ("observations", "scores", "bad_rows", "problems")}
        print_json({"traces": traces, "changed": changed, **counts})
    else:
        held = f"{count(imported.observations, 'observation')}, {count(imported.scores, 'score')}"
        say(f"Imported {count(traces, 'trace')} ({held}); {changed:,} new or changed.")
        note("Next: `tracemine triage`, or `tracemine traces` for a list.")
    if imported.bad_rows:
        note(
            f"{count(imported.bad_rows, 'problem')}; the rest was kept. Importing again after a fix is safe.", "yellow"
        )
        raise typer.Exit(Exit.UNFINISHED)
