from typing import Annotated

import typer

from tracemine.cli.output import JsonFlag, note, print_json, say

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

    The text is removed from the file and its search index, with your notes on it, even after it has expired. Labels,
    cases and Langfuse are left as they are; the cases that were made from it are named.

    \b
    Example:
      tracemine forget 4bf92f35
      tracemine forget --user customer-1042
    """
    from tracemine import export
    from tracemine.config import load_project
    from tracemine.errors import InputError
    from tracemine.text import count, excerpt

    if not (traces or user or everything):
        raise InputError("Say what to forget: a trace, --user ID or --all.")
    forgotten = export.forget(load_project(), traces or (), user or (), everything)
    if json:
        print_json({"forgotten": forgotten.traces, "cases": forgotten.cases, "unattributed": forgotten.unattributed})
    elif forgotten.traces:
        say(f"Erased {count(len(forgotten.traces), 'trace')}. Langfuse keeps its own copy until you delete it there.")
        if forgotten.cases:
            say(f"Read these cases, which came from them, and edit or delete each: {', '.join(forgotten.cases)}")
    elif not forgotten.unknown:
        say("No cached trace matches. --user takes the user id exactly as Langfuse shows it.")
    if forgotten.unattributed:
        note(
            "These traces have a note or a case, but whose they were is not known here. Look them up in Langfuse, and "
            f"`tracemine forget` any that are this user's: {' '.join(forgotten.unattributed)}",
            "yellow",
        )
    if forgotten.unknown:
        raise InputError(
            f"Not in the cache: {excerpt(', '.join(forgotten.unknown))}. `tracemine traces` lists what is."
        )
