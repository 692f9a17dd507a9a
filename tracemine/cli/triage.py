"""The commands that find the bugs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tracemine.cli.output import JsonFlag, MaxCost, is_interactive, note, print_json, say
from tracemine.errors import Exit

if TYPE_CHECKING:
    from tracemine.config import Project
    from tracemine.models.trace import Score, Trace
    from tracemine.triage.groups import Overview
    from tracemine.triage.labelling import Triage


app = typer.Typer(add_completion=False)


@app.command()
def triage(
    search: Annotated[str, typer.Option(metavar="TEXT", help="Start with this search, as in `tracemine traces`.")] = "",
) -> None:
    """Read, label and promote traces, full screen.

    One trace from each group of suspects comes first, and then the rest by suspicion. Press ? for the keys.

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
    from tracemine.errors import InputError
    from tracemine.store import tally
    from tracemine.triage.labelling import open_triage
    from tracemine.triage.worklist import Worklist
    from tracemine.tui.triage import TriageApp

    with open_triage(project) as opened:
        worklist = Worklist(opened)
        if not worklist.ranking.order:
            raise InputError("No traces are cached. Get some with `tracemine pull` or `tracemine import FILE`.")
        # A mistake in either is said here, where it can be read, and not from inside the screen.
        opened.search(search)
        len(opened.modes.catalogue)
        TriageApp(worklist, search).run()
        tally.update(opened.cache, opened.history)
    if given := worklist.given():
        say(f"Labelled {', '.join(f'{times:,} {mark}' for mark, times in given.most_common())}.")
    if (rate := worklist.failure_rate()).read:
        say(f"{rate}.")
    share_labels(project)


@app.command()
def traces(
    search: Annotated[
        str, typer.Option(metavar="TEXT", help='Words, "phrases", -negations and filters, such as tool: mode: is:')
    ] = "",
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="How many to list; 0 is all.")] = 20,
    group: Annotated[bool, typer.Option("--group", help="List the suspects in automatic groups.")] = False,
    digest: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the failure modes and groups as Markdown, redacted.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List cached traces, most suspicious first.

    \b
    Example:
      tracemine traces --search "refund env:production"
      tracemine traces --group --digest week.md
    """
    from tracemine.config import load_project
    from tracemine.store import ranking
    from tracemine.triage.labelling import most_suspicious, open_triage

    project = load_project()
    listed = [] if group or digest else most_suspicious(project, search, limit)
    if not listed:
        with open_triage(project) as triage:
            triage.refresh()
            found = triage.search(search)
            if not ranking.in_order(triage.cache, 1):
                note("No traces are cached. Get some with `tracemine pull` or `tracemine import FILE`.")
            elif found == set():
                note("No cached trace matches. Try fewer words, or pull a longer window.")
            if group or digest:
                _list_groups(triage, found, limit, digest, as_json)
                return
    if as_json:
        print_json(list(map(vars, listed)))
    elif listed:
        from tracemine.terminal import console
        from tracemine.triage.listing import trace_table

        console().print(trace_table(listed))
        note("Read one with `tracemine show TRACE`, or work through them with `tracemine triage`.")


def _list_groups(triage: "Triage", found: set[int] | None, limit: int, digest: Path | None, as_json: bool) -> None:
    from tracemine.terminal import console
    from tracemine.triage import listing
    from tracemine.triage.groups import overview

    week = overview(triage, found)
    if digest:
        write_digest(triage, week, digest)
    listed = week.groups[: limit or None]
    if as_json:
        print_json([listing.group_json(triage, group) for group in listed])
    elif week.traces:
        if listed:
            console().print(listing.group_table(listed))
        if len(listed) < len(week.groups):
            say(f"... and {len(week.groups) - len(listed)} more, which --limit 0 lists.")
        say(" ".join(listing.totals(week)))


@app.command()
def show(
    reference: Annotated[str, typer.Argument(metavar="TRACE", help="An id, a unique prefix or a Langfuse URL.")],
    redact: Annotated[bool, typer.Option("--redact", help="Replace personal data and secrets with stand-ins.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Print the system prompt and every value whole.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Read one trace as a conversation.

    \b
    Example:
      tracemine show 4bf92f35 --redact
    """
    from tracemine.api import load_trace
    from tracemine.config import load_project
    from tracemine.store import readings
    from tracemine.store.cache import get_scores
    from tracemine.store.retention import open_cache

    project = load_project()
    trace = load_trace(reference, project=project)
    with open_cache(project) as db:
        scores = get_scores(db, trace.id)
        reading = readings.of(db, [trace.id]).get(trace.id)
    if redact:
        from tracemine.redact import Redactor

        redactor = Redactor(project.settings.redact)
        redactor.learn([[score.value, score.comment] for score in scores])
        trace = redactor.redact_model(trace)
        scores = [
            score.model_copy(update={name: redactor.redact(getattr(score, name)) for name in ("value", "comment")})
            for score in scores
        ]
        reading = reading and reading._replace(
            sentence=redactor.redact(reading.sentence), rubric=redactor.redact(reading.rubric)
        )
        note("Read it before you share it: redaction can miss things.")
    if as_json:
        print_json(_document(trace, scores) | {"reading": reading._asdict() if reading and reading.served else None})
    else:
        from tracemine.terminal import console, trace_page

        console().print(trace_page(trace, scores, folded=not full))
        if reading and reading.fault:
            say(f"{reading.model} read: {reading.fault}", "yellow")


def _document(trace: "Trace", scores: list["Score"]) -> dict[str, Any]:
    from tracemine.models.conversation import to_chat

    return {
        "id": trace.id,
        "request": trace.request,
        "answer": trace.answer,
        "history": to_chat(trace.history),
        "messages": to_chat(trace.messages),
        "tool_calls": [call.model_dump() for call in trace.tool_calls],
        **trace.model_dump(exclude={"messages", "inherited"}),
        "scores": [score.model_dump(exclude={"id", "trace_id"}) for score in scores],
    }


@app.command()
def label(
    verdict: Annotated[
        Literal["good", "bad", "deferred", "clear"],
        typer.Argument(
            metavar="VERDICT", case_sensitive=False, help="deferred leaves it for later; clear takes it back."
        ),
    ],
    references: Annotated[list[str], typer.Argument(metavar="TRACE", help="Ids, unique prefixes or Langfuse URLs.")],
    remark: Annotated[str | None, typer.Option("--note", metavar="TEXT", help="What was right or wrong.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say whether production traces are good or bad.

    The ranking learns from each label, and Langfuse carries it to the rest of the team.

    \b
    Example:
      tracemine label bad 4bf92f35 --note "refunded the wrong charge"
    """
    from tracemine import export
    from tracemine.config import load_project
    from tracemine.text import count
    from tracemine.triage import labelling

    project = load_project()
    traces = {trace.id: trace for trace in (export.find_trace(project, reference) for reference in references)}
    mark = None if verdict == "clear" else verdict
    labelling.label(project, list(traces.values()), mark, remark)
    if as_json:
        print_json([{"id": trace_id, "label": mark} for trace_id in traces])
    else:
        say(f"Labelled {count(len(traces), 'trace')} {mark}." if mark else f"Cleared {count(len(traces), 'label')}.")
    share_labels(project)


def write_digest(triage: "Triage", week: "Overview", path: Path) -> None:
    from tracemine.cases.writing import replace_file
    from tracemine.triage.listing import markdown_digest

    replace_file(path, markdown_digest(triage, week))
    note(f"Wrote {path}. Read it before you share it: redaction can miss things.")


def share_labels(project: "Project") -> None:
    """Send labels and filings to Langfuse, if that takes only a moment. Otherwise they wait in the outbox."""
    if project.langfuse:
        from tracemine.delivery import push
        from tracemine.delivery.push import delivery_lines

        for line in delivery_lines(push.deliver(project, patience=push.BRIEF)):
            note(line)


@app.command()
def scan(
    reference: Annotated[str, typer.Argument(metavar="CASE", help="A case's id, or its file.")],
    judge: Annotated[bool, typer.Option("--judge", help="Have the judge apply the rubric to redacted traces.")] = False,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="The most traces to judge; 0 is all.")] = 100,
    max_cost: MaxCost = None,
    as_json: JsonFlag = False,
) -> None:
    """Find where else a case's failure happened.

    It finds the cached traces whose users wanted the same thing, and applies the checks that hold for any user.

    \b
    Example:
      tracemine scan refund-double-charge
    """
    from tracemine.config import load_project
    from tracemine.triage.scan import find_case, scan, scan_json, scan_lines

    project = load_project()
    found = scan(project, find_case(project, reference))
    if judge:
        from tracemine.cli.judge import paid_judge
        from tracemine.triage.scan_rubric import with_rubric

        with paid_judge(max_cost) as paid:
            found = with_rubric(found, paid, limit, note)
    if not found.scanned:
        note("No traces are cached. Get some with `tracemine pull` or `tracemine import FILE`.")
    if as_json:
        print_json(scan_json(found))
    else:
        for line in scan_lines(found):
            say(line)
    if found.unjudged:
        raise typer.Exit(Exit.UNFINISHED)
