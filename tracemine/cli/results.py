"""The commands that follow the results."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tracemine.cli.output import JsonFlag, note, print_json, say
from tracemine.errors import Exit, InputError, UnfinishedError
from tracemine.text import count, excerpt

if TYPE_CHECKING:
    from tracemine.results.report import Format


app = typer.Typer(add_completion=False)


@app.command()
def history(
    case: Annotated[str | None, typer.Option(metavar="ID", help="Follow one case.")] = None,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="How many of the latest runs; 0 for all.")] = 20,
    as_json: JsonFlag = False,
) -> None:
    """Show the pass rate by run and commit.

    \b
    Example:
      tracemine history --case refund-double-charge
    """
    from tracemine.config import load_project
    from tracemine.results.history import history as read_history

    found = read_history(load_project(), limit, case)
    if as_json:
        print_json(found.as_json())
    elif not found.points:
        say("There are no runs yet. Start one with `tracemine run`.")
    else:
        from tracemine.results.views import trend_table
        from tracemine.terminal import console

        console().print(trend_table(found, one_case=bool(case)))
        if found.pareto and not case:
            say("* Pareto front: no other run of the same cases is as good on success, cost and latency at once.")
    for warning in found.warnings:
        note(warning, "yellow")


@app.command()
def compare(
    a: Annotated[str, typer.Argument(help="A run id, a commit or branch, baseline, previous or latest.")] = "previous",
    b: Annotated[str, typer.Argument(help="The same. Differences are B minus A.")] = "latest",
    as_json: JsonFlag = False,
) -> None:
    """Tell what changed between two runs, and whether it is noise.

    \b
    Example:
      tracemine compare baseline latest
    """
    from tracemine.config import load_project
    from tracemine.results.compare import compare as compare_runs
    from tracemine.results.compare import comparison_lines

    comparison = compare_runs(load_project(), a, b)
    if as_json:
        print_json(comparison.as_json())
    else:
        for line in comparison_lines(comparison):
            say(*line)
    if not comparison.pairs:
        raise UnfinishedError("No case is the same in both. Run the same cases on each side, then compare those runs.")


_FORMATS: dict[str, "Format"] = {
    ".html": "html",
    ".htm": "html",
    ".md": "markdown",
    ".markdown": "markdown",
    ".xml": "junit",
}


@app.command()
def report(
    run: Annotated[str | None, typer.Argument(help="A run id or commit; the latest by default.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="A .html, .md or .xml file. Without it, standard output."),
    ] = None,
    form: Annotated[
        Literal["html", "markdown", "junit"] | None,
        typer.Option("--format", case_sensitive=False, help="By default, what the file's name says, or Markdown."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a run as HTML, Markdown or JUnit.

    \b
    Example:
      tracemine report --output report.html
    """
    from tracemine.cases.writing import replace_file
    from tracemine.config import load_project
    from tracemine.results.report import write

    chosen = form or (_FORMATS.get(output.suffix.lower()) if output else "markdown")
    if not chosen:
        raise InputError(f"Cannot tell the format of {output}. End its name in .html, .md or .xml, or give --format.")
    text, summary = write(load_project(), run, chosen, all_reasons=as_json)
    if output:
        replace_file(output, text)
        note(f"Wrote {output}.")
    if as_json:
        print_json(summary.as_json())
    elif not output:
        typer.echo(text, nl=False)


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
    from tracemine.results.accept import accept as accept_run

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
    for case in accepted.to_vet:
        say(f"Git passes over {excerpt(case, 200)} until you have looked at its list: tracemine vet", "yellow")
    say("Read the changes in golden/, then commit them.")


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
    from tracemine.delivery import dry_run as listing
    from tracemine.delivery import verify
    from tracemine.delivery.push import deliver, delivery_lines
    from tracemine.delivery.queueing import itemise
    from tracemine.store import outbox, results
    from tracemine.store.database import open_database

    if dry_run + discard + (retry or read_back) > 1:
        raise InputError("--dry-run and --discard each go alone. Leave out the other options.")
    project = load_project()
    with open_database(project.state, "history") as db:
        run_id = results.find_run(db, run) if run else None
        itemise(db, project)
        if dry_run:
            for part in (listing.as_json if as_json else listing.as_lines)(db, run_id):
                say(part)
            return
        if discard:
            note(f"Discarded {count(outbox.discard(db, run_id), 'item')}.")
        if retry:
            outbox.retry(db, run_id)
    done = deliver(project, run_id)
    if read_back and not done.problem:
        note(f"Reading back, for up to {wait} seconds.")
        verify.verify(project, run_id, done, wait)
    if as_json:
        print_json(done.as_json())
    else:
        say("\n".join(delivery_lines(done)) or "Nothing waits for Langfuse.")
    raise typer.Exit(Exit.OK if done.is_complete else Exit.UNFINISHED)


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
    from tracemine.delivery.dataset import mirror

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
