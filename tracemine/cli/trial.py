from typing import Annotated

import typer

from tracemine.cli.output import JsonFlag, print_json

app = typer.Typer(add_completion=False)


@app.command()
def trial(
    case_id: Annotated[str, typer.Argument(metavar="CASE", help="The case's id.")],
    number: Annotated[
        int | None, typer.Argument(metavar="N", min=1, help="Which trial; by default the first that did not pass.")
    ] = None,
    run: Annotated[
        str | None, typer.Option("--run", metavar="RUN", help="By default the latest with this case.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Show long values whole.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Read one trial: its conversation and every verdict.

    \b
    Example:
      tracemine trial refund-double-charge
    """
    from tracemine.config import load_project
    from tracemine.store.database import open_database
    from tracemine.store.runs import find_trial

    with open_database(load_project().state, "history") as db:
        found_in, case, found = find_trial(db, run, case_id, number)
    if as_json:
        print_json(
            {
                **found.model_dump(mode="json"),
                "git_sha": found_in.git_sha,
                "case": case.model_dump(mode="json", exclude_unset=True),
            }
        )
    else:
        from tracemine.report.terminal import console
        from tracemine.report.trial import trial_page

        console().print(trial_page(found_in, case, found, folded=not full))
