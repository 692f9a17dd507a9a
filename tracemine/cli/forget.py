from typing import Annotated

import typer

from tracemine.cli.output import JsonFlag, print_json, say

app = typer.Typer(add_completion=False)


@app.command()
def forget(
    traces: Annotated[list[str] | None, typer.Argument(metavar="TRACE", help="Ids, prefixes or URLs.")] = None,
    user: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Every trace of this end user. Repeatable.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="The whole cache.")] = False,
    json: JsonFlag = False,
) -> None:
    """Erase traces, or an end user's data, from the cache.

    The text is removed from the file and its search index, with your notes on it. Labels, cases and Langfuse are
    left as they are.

    \b
    Example:
      tracemine forget 4bf92f35
      tracemine forget --user customer-1042
    """
    from tracemine import export
    from tracemine.config import load_project
    from tracemine.errors import InputError
    from tracemine.text import count

    if not (traces or user or everything):
        raise InputError("Say what to forget: a trace, --user ID or --all.")
    forgotten = export.forget(load_project(), traces or (), user or (), everything)
    if json:
        print_json({"forgotten": forgotten})
    elif forgotten:
        say(f"Erased {count(len(forgotten), 'trace')}. Langfuse keeps its own copy until you delete it there.")
    else:
        say("No cached trace matches. --user takes the user id exactly as Langfuse shows it.")
