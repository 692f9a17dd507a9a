from typing import Annotated

import typer

from tracemine.cli.output import JsonFlag, print_json, say
from tracemine.errors import UnfinishedError

app = typer.Typer(add_completion=False)


@app.command()
def compare(
    a: Annotated[str, typer.Argument(help="A run id, a commit or branch, baseline, previous or latest.")] = "previous",
    b: Annotated[str, typer.Argument(help="The same. Differences are B minus A.")] = "latest",
    as_json: JsonFlag = False,
) -> None:
    """Tell what changed between two runs, and whether it is noise.

    \b
    Example:
      tracemine compare baseline latest
    """
    from tracemine.config import load_project
    from tracemine.report.comparison import comparison_lines
    from tracemine.workflows.results.compare import compare as compare_runs

    comparison = compare_runs(load_project(), a, b)
    if as_json:
        print_json(comparison.as_json())
    else:
        for line in comparison_lines(comparison):
            say(*line)
    if not comparison.pairs:
        raise UnfinishedError("No case is the same in both. Run the same cases on each side, then compare those runs.")
