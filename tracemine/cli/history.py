from typing import Annotated

import typer

from tracemine.cli.output import JsonFlag, note, print_json, say

app = typer.Typer(add_completion=False)


@app.command()
def history(
    case: Annotated[str | None, typer.Option(metavar="ID", help="Follow one case.")] = None,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="How many of the latest runs; 0 for all.")] = 20,
    as_json: JsonFlag = False,
) -> None:
    """Show the pass rate by run and commit.

    \b
    Example:
      tracemine history --case refund-double-charge
    """
    from tracemine.config import load_project
    from tracemine.workflows.results.history import history as read_history

    found = read_history(load_project(), limit, case)
    if as_json:
        print_json(found.as_json())
    elif not found.points:
        say("There are no runs yet. Start one with `tracemine run`.")
    else:
        from tracemine.report.terminal import console
        from tracemine.report.trend import trend_table

        console().print(trend_table(found, one_case=bool(case)))
        if found.pareto and not case:
            say("* Pareto front: no other run of the same cases is as good on success, cost and latency at once.")
    for warning in found.warnings:
        note(warning, "yellow")
