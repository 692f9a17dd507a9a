"""tracemine scan"""

from typing import Annotated

import typer

from tracemine.cli.output import JsonFlag, note, print_json, say

app = typer.Typer(add_completion=False)


@app.command()
def scan(
    reference: Annotated[str, typer.Argument(metavar="CASE", help="A case's id, or its file.")],
    as_json: JsonFlag = False,
) -> None:
    """Find where else a case's failure happened.

    Applies the checks that don't depend on the case's own values to the cached traces that are like its source.

    \b
    Example:
      tracemine scan refund-double-charge
    """
    from tracemine.config import load_project
    from tracemine.report.recurrence import scan_json, scan_lines
    from tracemine.workflows.triaging.scan import find_case, scan

    project = load_project()
    found = scan(project, find_case(project, reference))
    if not found.scanned:
        note("No traces are cached. Get some with `tracemine pull` or `tracemine import FILE`.")
    if as_json:
        print_json(scan_json(found))
    else:
        for line in scan_lines(found):
            say(line)
