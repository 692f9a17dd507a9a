"""The commands that say what went wrong: a model's readings, and the team's failure modes."""

from typing import TYPE_CHECKING, Annotated

import typer

from tracemine.cli.output import JsonFlag, is_interactive, note, print_json, say

if TYPE_CHECKING:
    from tracemine.triage.labelling import Triage
    from tracemine.triage.reading import Reader

MaxCost = Annotated[float | None, typer.Option(min=0, metavar="USD", help="Stop before the model costs more.")]
_SHOWN = 10


def read(
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="How many unread traces to read; 0 is all.")] = 200,
    search: Annotated[str, typer.Option(metavar="TEXT", help="Read only these, as in `tracemine traces`.")] = "",
    max_cost: MaxCost = None,
    batch: Annotated[bool, typer.Option("--batch", help="Use the Batch API: half price, but slow.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="State the cost, and send nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="In a terminal, do not ask first.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Have a model read traces and say what went wrong.

    The cheap model reads redacted traces: the most suspicious and a random sample, by turns. Its verdicts move the
    ranking and show in triage, and are never labels. After an interruption, the same command goes on.

    \b
    Example:
      tracemine read --limit 100 --max-cost 0.50
    """
    from tracemine.config import load_project
    from tracemine.errors import Exit, InputError
    from tracemine.judge.ask import Models
    from tracemine.judge.request import JudgeStopped
    from tracemine.store import ranking
    from tracemine.triage.labelling import open_triage
    from tracemine.triage.reading import Reader

    project = load_project()
    models, stopped = Models(project, max_cost), None
    with open_triage(project) as triage:
        triage.refresh()
        if not ranking.in_order(triage.cache, 1):
            raise InputError("No traces are cached. Get some with `tracemine pull` or `tracemine import FILE`.")
        if not dry_run:
            models.require(project.settings.judge.cheap)
        reader = Reader(triage, models, limit, triage.search(search))
        estimate = {"model": reader.model, "traces": len(reader), "estimate": reader.estimate(batch)}
        note(reader.announcement(batch) if len(reader) else "No unread trace is cached, or none matches.")
        if dry_run:
            if as_json:
                print_json(estimate)
            return
        if len(reader) and is_interactive() and not (yes or typer.confirm("Send them?", default=True, err=True)):
            raise InputError("Nothing was sent.")
        try:
            reader.read(batch, note)
        except JudgeStopped as error:
            stopped = error
        triage.refresh()
        errors = _report_readings(triage, reader, estimate if as_json else None)
    if stopped:
        raise stopped
    if errors:
        raise typer.Exit(Exit.UNFINISHED)


def _report_readings(triage: "Triage", reader: "Reader", document: dict[str, object] | None) -> int:
    """Print what was read, as JSON if there is a document to add to. Return how many traces got no answer."""
    from tracemine.store import readings
    from tracemine.text import count, dollars
    from tracemine.triage.listing import short_id
    from tracemine.triage.reading import Agreement

    found = {key: one for key, one in readings.of(triage.cache, reader.answers).items() if one.served}
    errors = {trace_id: answer.error for trace_id, answer in reader.answers.items() if not answer.value}
    agreement, cost = Agreement.of(triage), reader.models.spend.cost
    for trace_id, error in list(errors.items())[:_SHOWN]:
        note(f"Not read: {short_id(trace_id)}: {error}", "red")
    if errors:
        note(f"{count(len(errors), 'trace')} got no answer. The next `tracemine read` asks again.", "red")
    if document:
        listed = [{"id": trace_id, **reading._asdict()} for trace_id, reading in found.items()]
        failed = [{"id": trace_id, "error": error} for trace_id, error in errors.items()]
        print_json({**document, "cost": cost, "readings": listed, "errors": failed, "agreement": agreement.as_json()})
        return len(errors)
    faults = {trace_id: reading.fault for trace_id, reading in found.items() if reading.served == "no"}
    for trace_id, fault in list(faults.items())[:_SHOWN]:
        say(f"{short_id(trace_id)}  {fault}")
    if found:
        unclear = sum(reading.served == "unclear" for reading in found.values())
        price = "" if cost is None else f" for {dollars(cost)}"
        say(f"Read {count(len(found), 'trace')}{price}: {len(faults):,} not served, {unclear:,} unclear.")
    for line in agreement.lines():
        say(line)
    if faults:
        note("Next: `tracemine triage` to check them, and `tracemine modes` for rates, which these counts are not.")
    return len(errors)
