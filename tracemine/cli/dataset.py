"""tracemine dataset"""

from dataclasses import asdict
from typing import Annotated

import typer

from tracemine.cli.output import JsonFlag, note, print_json, say
from tracemine.text import count

app = typer.Typer(add_completion=False)


@app.command()
def dataset(
    name: Annotated[str, typer.Option(help="The dataset, which is made if need be.")] = "tracemine-golden",
    as_json: JsonFlag = False,
) -> None:
    """Mirror golden/ to a Langfuse dataset.

    Each case becomes an item, linked to the trace that it came from. The item of a deleted case is archived.

    \b
    Example:
      tracemine dataset --name support-golden
    """
    from tracemine.config import load_project
    from tracemine.workflows.pushing.dataset import mirror

    done = mirror(load_project(), name)
    if done.unlinked:
        note(f"Not linked to a source trace, which is in another project: {', '.join(done.unlinked)}", "yellow")
    if done.left:
        note(f"Left as they are, since this checkout's history does not have them: {', '.join(done.left)}")
    if as_json:
        print_json(asdict(done))
    else:
        written = count(len(done.written), "case")
        say(
            f"{name}: {written} written, {len(done.unchanged):,} unchanged, {len(done.archived):,} archived\n{done.url}"
        )
