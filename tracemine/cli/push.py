"""tracemine push"""

import json
from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from tracemine.cli.output import JsonFlag, note, print_json, say
from tracemine.errors import Exit, InputError
from tracemine.text import count

if TYPE_CHECKING:
    from tracemine.store.outbox import Item
    from tracemine.workflows.pushing.delivery import Delivery

app = typer.Typer(add_completion=False)


@app.command()
def push(
    run: Annotated[str | None, typer.Argument(metavar="RUN", help="Only this run: an id or a commit.")] = None,
    read_back: Annotated[bool, typer.Option("--verify", help="Then read back what was accepted.")] = False,
    wait: Annotated[int, typer.Option(min=0, metavar="SECONDS", help="How long --verify keeps looking.")] = 30,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List what would go, and send nothing.")] = False,
    retry: Annotated[bool, typer.Option("--retry", help="Also send what was rejected or is missing.")] = False,
    discard: Annotated[bool, typer.Option("--discard", help="Give up on all that is undelivered.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Send Langfuse the scores and traces that wait.

    Sending again never makes a duplicate. Exits 3 while any is undelivered.

    \b
    Example:
      tracemine push --verify
    """
    from tracemine.config import load_project
    from tracemine.report.delivery import delivery_lines
    from tracemine.store import outbox, results
    from tracemine.store.database import open_database
    from tracemine.workflows.pushing import delivery, verify
    from tracemine.workflows.pushing.itemise import itemise

    if dry_run + discard + (retry or read_back) > 1:
        raise InputError("--dry-run and --discard each go alone. Leave out the other options.")
    project = load_project()
    with open_database(project.state, "history") as db:
        run_id = results.find_run(db, run) if run else None
        itemise(db, project)
        if dry_run:
            _show(outbox.waiting(db, run_id), delivery.Delivery(undelivered=outbox.undelivered(db, run_id)), as_json)
            return
        if discard:
            note(f"Discarded {count(outbox.discard(db, run_id), 'item')}.")
        if retry:
            outbox.retry(db, run_id)
    done = delivery.deliver(project, run_id)
    if read_back and not done.problem:
        note(f"Reading back, for up to {wait} seconds.")
        verify.verify(project, run_id, done, wait)
    if as_json:
        print_json(done.as_json())
    else:
        say("\n".join(delivery_lines(done)) or "Nothing waits for Langfuse.")
    raise typer.Exit(Exit.OK if done.is_complete else Exit.UNFINISHED)


def _show(items: "list[Item]", standing: "Delivery", as_json: bool) -> None:
    from tracemine.report.delivery import amounts, item_line

    if as_json:
        print_json(standing.as_json() | {"items": [item._asdict() | {"body": json.loads(item.body)} for item in items]})
    else:
        say("\n".join([*map(item_line, items), f"Would send {amounts(Counter(item.kind for item in items))}."]))
