"""tracemine triage"""

from typing import TYPE_CHECKING, Annotated

import typer

from tracemine.cli.output import is_interactive, say

if TYPE_CHECKING:
    from tracemine.config import Project

app = typer.Typer(add_completion=False)


@app.command()
def triage(
    search: Annotated[str, typer.Option(metavar="TEXT", help="Start with this search, as in `tracemine traces`.")] = "",
) -> None:
    """Read, label and promote traces, full screen.

    The most suspicious come first, one of each failure mode before any repeats. Press ? for the keys.

    \b
    Example:
      tracemine triage --search env:production
    """
    from tracemine.config import load_project
    from tracemine.errors import InputError

    if not is_interactive():
        raise InputError("triage needs a terminal. In a script, use `tracemine traces`, `label` and `promote`.")
    sit(load_project(), search)


def sit(project: "Project", search: str = "") -> None:
    """Run the screen until the person quits, then say what they did."""
    from tracemine.cli.label import share_labels
    from tracemine.errors import InputError
    from tracemine.triage import open_triage
    from tracemine.tui.triage import TriageApp
    from tracemine.workflows.triaging.sitting import Sitting

    with open_triage(project) as opened:
        sitting = Sitting(opened)
        if not sitting.standing.order:
            raise InputError("No traces are cached. Get some with `tracemine pull` or `tracemine import FILE`.")
        TriageApp(sitting, search).run()
    if given := sitting.given():
        say(f"Labelled {', '.join(f'{times:,} {mark}' for mark, times in given.most_common())}.")
    if (rate := sitting.failure_rate()).read:
        say(f"{rate}.")
    share_labels(project)
