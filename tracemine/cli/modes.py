"""The commands that say what went wrong: a model's readings, and the team's failure modes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracemine.cli.output import JsonFlag, MaxCost, is_interactive, note, print_json, say
from tracemine.cli.triage import share_labels, write_digest

if TYPE_CHECKING:
    from tracemine.judge.ask import Models
    from tracemine.models.trace import Trace
    from tracemine.triage.labelling import Triage
    from tracemine.triage.modes.filing import Modes
    from tracemine.triage.modes.sorting import Proposer, Sorter
    from tracemine.triage.reading import Reader

DryRun = Annotated[bool, typer.Option("--dry-run", help="State the cost, and send nothing.")]
Name = Annotated[str, typer.Argument(metavar="MODE", help="A mode's name, or the start of it.")]
_TRACES = typer.Argument(metavar="TRACE", help="Ids, unique prefixes or Langfuse URLs.")
_SHOWN = 10

app = typer.Typer(add_completion=False)
modes_app = typer.Typer(add_completion=False, rich_markup_mode=None)
app.add_typer(modes_app, name="modes")


@app.command()
def read(
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="How many unread traces to read; 0 is all.")] = 200,
    search: Annotated[str, typer.Option(metavar="TEXT", help="Read only these, as in `tracemine traces`.")] = "",
    max_cost: MaxCost = None,
    batch: Annotated[bool, typer.Option("--batch", help="Use the Batch API: half price, but slow.")] = False,
    dry_run: DryRun = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="In a terminal, do not ask first.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Have a model read traces and say what went wrong.

    The cheap model reads redacted traces, alternating between the most suspicious and a random sample. Its verdicts
    move the ranking and show in triage, but never count as labels. It files the failures under the team's modes.
    After an interruption, repeat the command to finish.

    \b
    Example:
      tracemine read --limit 100 --max-cost 0.50
    """
    from tracemine.config import load_project
    from tracemine.errors import Exit, InputError
    from tracemine.judge.ask import Models
    from tracemine.judge.request import JudgeStopped
    from tracemine.store import ranking, tally
    from tracemine.triage.labelling import open_triage
    from tracemine.triage.modes.sorting import Sorter
    from tracemine.triage.reading import Reader

    project = load_project()
    models, stopped, errors = Models(project, max_cost), None, 0
    with open_triage(project) as triage:
        triage.refresh()
        if not ranking.in_order(triage.cache, 1):
            raise InputError("No traces are cached. Get some with `tracemine pull` or `tracemine import FILE`.")
        if not dry_run:
            models.require(project.settings.judge.cheap)
        reader = Reader(triage, models, limit, triage.search(search))
        estimate = {"model": reader.model, "traces": len(reader), "estimate": reader.estimate(batch)}
        note(reader.announcement(batch) if len(reader) else "No unread trace is cached, or none matches.")
        if triage.modes.catalogue:
            note("It will then file each failure under a mode, in one short call for each.")
        if dry_run:
            if as_json:
                print_json(estimate)
            return
        must_ask = is_interactive() and not yes and (len(reader) or Sorter(triage.modes, models))
        if must_ask and not typer.confirm("Send them?", default=True, err=True):
            raise InputError("Nothing was sent.")
        try:
            reader.read(batch, note)
            if sorter := Sorter(triage.modes, models):
                _announce(sorter, "file")
                sorter.sort()
                errors = _report_sorting(sorter)
        except JudgeStopped as error:
            stopped = error
        triage.refresh()
        tally.update(triage.cache, triage.history)
        errors += _report_readings(triage, reader, estimate if as_json else None)
        has_modes = bool(triage.modes.catalogue)
    if has_modes:
        share_labels(project)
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
        modes = {trace_id: filing.mode for trace_id, filing in triage.modes.filings(found).items()}
        listed = [
            {"id": trace_id, **reading._asdict(), "mode": modes.get(trace_id)} for trace_id, reading in found.items()
        ]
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


@modes_app.callback(invoke_without_command=True)
def _modes(
    context: typer.Context,
    digest: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write it as Markdown, redacted.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Follow the team's failure modes, week by week.

    They are named in modes.yaml. Each is shown with its rate by week and by release, the cases that cover it, and
    whether it is new, growing, fixed or back.

    \b
    Example:
      tracemine modes --digest week.md
    """
    if context.invoked_subcommand:
        return
    from tracemine.triage.groups import overview
    from tracemine.triage.modes import report
    from tracemine.triage.modes.trends import trends

    with _opened() as modes:
        found, members = trends(modes), modes.members()
        if digest:
            write_digest(modes.triage, overview(modes.triage), digest)
    if found.unlisted:
        note(report.unlisted(found), "yellow")
    if as_json:
        print_json([report.as_json(trend, members[trend.name]) for trend in found.modes])
    elif found.modes:
        for trend in found.modes:
            say(f"{trend.name}: {report.headline(trend)}", report.COLORS.get(trend.status))
            say("".join(f"  {line}\n" for line in report.summary(trend)))
        say("\n".join(report.footnotes(found)))
    if not found.modes:
        note("No failure mode has a name yet. Press f in `tracemine triage`, or run `tracemine modes propose`.")


@modes_app.command()
def show(name: Name, as_json: JsonFlag = False) -> None:
    """Show one mode's rate in every week and release.

    \b
    Example:
      tracemine modes show "False success"
    """
    import shlex

    from tracemine.triage.modes import report
    from tracemine.triage.modes.trends import trends

    with _opened() as modes:
        name = modes.catalogue.find(name)
        trend, members = next(one for one in trends(modes).modes if one.name == name), modes.members()[name]
    if as_json:
        print_json(report.as_json(trend, members))
        return
    say(f"{name}: {report.headline(trend)}", report.COLORS.get(trend.status))
    say(f"{trend.sentence}\nCases: {', '.join(trend.cases) or 'none'}")
    for title, periods in (("week of", trend.weeks), ("release", trend.releases)):
        if periods:
            say("\n" + "\n".join(report.period_lines(title, periods)))
    note("\nIts cached traces: " + shlex.join(["tracemine", "traces", "--search", f'mode:"{name}"']))


@modes_app.command()
def add(
    name: Annotated[str, typer.Argument(metavar="NAME", help='A few words, or "" to use the start of SENTENCE.')],
    sentence: Annotated[
        str, typer.Argument(metavar="SENTENCE", help='What goes wrong, or "" to use the note on the first trace.')
    ],
    references: Annotated[list[str] | None, _TRACES] = None,
    as_json: JsonFlag = False,
) -> None:
    """Name a mode, and file traces under it.

    \b
    Example:
      tracemine modes add "False success" "Says that it is done, though the tool failed." 4bf92f35
    """
    with _opened() as modes:
        traces = _found(modes, references)
        name = modes.make(name, sentence, traces)
        for trace in traces:
            modes.file(trace, name)
        _report_mode(modes, "Added", name, traces, as_json)


@modes_app.command()
def file(name: Name, references: Annotated[list[str], _TRACES], as_json: JsonFlag = False) -> None:
    """File traces under a mode, and label them bad.

    \b
    Example:
      tracemine modes file "False success" 4bf92f35 c36a17af
    """
    with _opened() as modes:
        _file(modes, modes.catalogue.find(name), references, as_json)


@modes_app.command()
def unfile(references: Annotated[list[str], _TRACES], as_json: JsonFlag = False) -> None:
    """Say that traces belong to none of the modes.

    \b
    Example:
      tracemine modes unfile 4bf92f35
    """
    with _opened() as modes:
        _file(modes, None, references, as_json)


@modes_app.command()
def rename(
    name: Name,
    new: Annotated[str, typer.Argument(metavar="NAME")],
    sentence: Annotated[str, typer.Option(metavar="TEXT", help="Reword it too.")] = "",
    as_json: JsonFlag = False,
) -> None:
    """Rename a mode. Its counts follow it.

    \b
    Example:
      tracemine modes rename "False success" "Hides a failure"
    """
    with _opened() as modes:
        _report_mode(modes, "Renamed it to", modes.rename(name, new, sentence), [], as_json)


@modes_app.command()
def merge(name: Name, into: Annotated[str, typer.Argument(metavar="INTO")], as_json: JsonFlag = False) -> None:
    """Make one mode part of another.

    \b
    Example:
      tracemine modes merge "Hides a timeout" "False success"
    """
    with _opened() as modes:
        _report_mode(modes, "Merged it into", modes.catalogue.merge(name, into), [], as_json)


@modes_app.command()
def split(
    name: Name,
    new: Annotated[str, typer.Argument(metavar="NAME", help="The name of the part.")],
    sentence: Annotated[str, typer.Argument(metavar="SENTENCE", help="What goes wrong in it.")],
    references: Annotated[list[str] | None, _TRACES] = None,
    as_json: JsonFlag = False,
) -> None:
    """Name part of a mode, and move traces to it.

    \b
    Example:
      tracemine modes split "False success" "Hides a timeout" "Says that it is done after a timeout." 4bf92f35
    """
    with _opened() as modes:
        traces = _found(modes, references)
        _report_mode(modes, "Split off", modes.split(name, new, sentence, traces), traces, as_json)


@modes_app.command()
def nearest(references: Annotated[list[str] | None, _TRACES] = None, as_json: JsonFlag = False) -> None:
    """Offer a mode for unfiled failures, with no model.

    \b
    Example:
      tracemine modes nearest
    """
    from tracemine.triage.listing import short_id

    with _opened() as modes:
        modes.triage.refresh()
        given = [trace.id for trace in _found(modes, references)]
        found = modes.nearest(given or [key for key, filing in modes.failures().items() if not filing.mode])
    offers = {key: [pair for pair in ranked[:3] if pair[1]] for key, ranked in found.items()}
    if as_json:
        listed = {key: [{"name": name, "likeness": alike} for name, alike in pairs] for key, pairs in offers.items()}
        print_json([{"id": key, "modes": pairs} for key, pairs in listed.items()])
        return
    for key, pairs in offers.items():
        say(f"{short_id(key)}  {pairs[0][0] if pairs else '(none is near)'}")
    note("Accept one with `tracemine modes file MODE TRACE`." if offers else "No failure waits to be filed.")


@modes_app.command()
def sort(max_cost: MaxCost = None, dry_run: DryRun = False, as_json: JsonFlag = False) -> None:
    """Have a model file the unfiled failures.

    \b
    Example:
      tracemine modes sort --max-cost 0.10
    """
    from tracemine.errors import Exit
    from tracemine.judge.ask import Models
    from tracemine.triage.modes.sorting import Sorter

    with _opened() as modes:
        models = Models(modes.triage.project, max_cost)
        sorter = Sorter(modes, models)
        if not sorter:
            note("No failure with a note or a reading waits to be filed, or there is no mode yet.")
        elif _may_ask(sorter, "file", models, dry_run):
            sorter.sort()
            _report_sorting(sorter)
            share_labels(modes.triage.project)
    if as_json:
        filed = [{"id": key, "mode": name} for key, name in sorter.filed.items()]
        errors = [{"id": key, "error": error} for key, error in sorter.errors.items()]
        print_json({"estimate": sorter.estimate(), "cost": models.spend.cost, "filed": filed, "errors": errors})
    if sorter.errors:
        raise typer.Exit(Exit.UNFINISHED)


@modes_app.command()
def propose(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Add every proposal, without asking.")] = False,
    max_cost: MaxCost = None,
    dry_run: DryRun = False,
    as_json: JsonFlag = False,
) -> None:
    """Have a model propose modes from notes and readings.

    \b
    Example:
      tracemine modes propose
    """
    from tracemine.errors import InputError
    from tracemine.judge.ask import Models
    from tracemine.text import count
    from tracemine.triage.modes.sorting import Proposer

    with _opened() as modes:
        models, listed = Models(modes.triage.project, max_cost), []
        if not (proposer := Proposer(modes, models)):
            raise InputError("No unfiled failure has a note or a reading. Run `tracemine read`, or write notes first.")
        for name, sentence, traces in proposer.propose() if _may_ask(proposer, "look at", models, dry_run) else ():
            (note if as_json else say)(f"{name} ({count(len(traces), 'trace')})\n  {sentence}")
            if added := yes or (is_interactive() and not as_json and typer.confirm("Add it?", default=True)):
                name = modes.catalogue.add(name, sentence)
                for trace in traces:
                    modes.file(trace, name, proposer.model)
            listed.append({"name": name, "sentence": sentence, "traces": [one.id for one in traces], "added": added})
    if as_json:
        print_json({"estimate": proposer.estimate(), "cost": models.spend.cost, "modes": listed})
    if any(one["added"] for one in listed):
        note("Read modes.yaml before you commit it. `tracemine modes sort` files the other failures.")
        share_labels(modes.triage.project)
    elif not dry_run:
        note("Nothing was added. `tracemine modes add NAME SENTENCE` keeps one." if listed else "It proposes none.")


@contextmanager
def _opened() -> Iterator["Modes"]:
    from tracemine.config import load_project
    from tracemine.triage.labelling import open_triage

    with open_triage(load_project()) as triage:
        yield triage.modes


def _found(modes: "Modes", references: list[str] | None) -> list["Trace"]:
    from tracemine.export import find_trace

    traces = (find_trace(modes.triage.project, reference) for reference in references or ())
    found = list({trace.id: trace for trace in traces}.values())
    modes.triage.refresh()
    return found


def _file(modes: "Modes", name: str | None, references: list[str], as_json: bool) -> None:
    from tracemine.text import count

    for trace in (traces := _found(modes, references)):
        modes.file(trace, name)
    if as_json:
        print_json([{"id": trace.id, "mode": name} for trace in traces])
    else:
        say(f"Filed {count(len(traces), 'trace')} under {name or 'no mode'}.")
    share_labels(modes.triage.project)


def _report_mode(modes: "Modes", done: str, name: str, traces: list["Trace"], as_json: bool) -> None:
    sentence = modes.catalogue[name].sentence
    if as_json:
        print_json({"name": name, "sentence": sentence, "filed": [trace.id for trace in traces]})
    else:
        say(f"{done} {name}: {sentence}")
        note("Read modes.yaml before you commit it: redaction can miss things.")
    if traces:
        share_labels(modes.triage.project)


def _announce(job: "Sorter | Proposer", verb: str) -> None:
    from tracemine.text import count
    from tracemine.triage.reading import priced

    failures = count(len(job), "failure")
    note(f"{job.model} will {verb} {failures}, from redacted notes and readings, {priced(job.estimate())}.")


def _may_ask(job: "Sorter | Proposer", verb: str, models: "Models", dry_run: bool) -> bool:
    from tracemine.errors import InputError

    try:
        if not dry_run:
            models.require(job.model)
    except InputError as error:
        raise InputError(f"{error}\nWith no model, `tracemine modes nearest` offers a mode for each failure.") from None
    _announce(job, verb)
    return not dry_run


def _report_sorting(sorter: "Sorter") -> int:
    """Say what was filed, and return how many failures got no answer."""
    from tracemine.text import count

    fitting = sum(map(bool, sorter.filed.values()))
    note(f"Filed {count(fitting, 'failure')}; {len(sorter.filed) - fitting:,} fit no mode.")
    if sorter.errors:
        why = next(iter(sorter.errors.values()))
        note(f"{count(len(sorter.errors), 'failure')} got no answer ({why}). `tracemine modes sort` asks again.", "red")
    return len(sorter.errors)
