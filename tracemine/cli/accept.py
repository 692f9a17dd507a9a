from typing import Annotated

import typer

from tracemine.cli.output import JsonFlag, print_json, say
from tracemine.text import count, excerpt

app = typer.Typer(add_completion=False)


@app.command()
def accept(
    run: Annotated[str | None, typer.Argument(help="A run id or commit; the latest by default.")] = None,
    with_failures: Annotated[
        bool, typer.Option("--with-failures", help="Accept the cases that newly fail, as failing.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Make a run the baseline, and close the bugs that it fixed.

    \b
    Example:
      tracemine accept && git add golden
    """
    from tracemine.cases.files import shown_path
    from tracemine.config import load_project
    from tracemine.workflows.results.accept import accept as accept_run

    accepted = accept_run(load_project(), run, with_failures=with_failures)
    if as_json:
        print_json({**accepted._asdict(), "baseline": str(accepted.baseline)})
        return
    passing = count(len(accepted.passing), "passing case")
    say(f"Wrote {shown_path(accepted.baseline)} from run {accepted.run_id}, with {passing}.")
    if accepted.failing:
        say(f"Accepted as failing ({len(accepted.failing)}): {excerpt(', '.join(accepted.failing), 300)}", "yellow")
    for case in accepted.cleared:
        name = excerpt(case, 200)
        if case in accepted.without_example:
            say(f"{name} is no longer known_failing. Its reply, redacted, would not pass lint as an example.", "yellow")
        else:
            say(f"{name} is no longer known_failing, and keeps the passing reply as its example.", "green")
    for case, why in accepted.still_open.items():
        say(f"{excerpt(case, 200)} passed, but stays known_failing: {why}.", "yellow")
    say("Read the changes in golden/, then commit them.")
