from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tracemine.cli.output import JsonFlag, note, print_json, say
from tracemine.errors import Exit
from tracemine.text import count

if TYPE_CHECKING:
    from tracemine.config import Project
    from tracemine.run import Options, Ran

app = typer.Typer(add_completion=False)


@app.command()
def run(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="PATH", help="Case files or folders; golden/ if none.")
    ] = None,
    tags: Annotated[
        list[str] | None, typer.Option("--set", metavar="TAG", help="Only cases with this tag; repeatable.")
    ] = None,
    trials: Annotated[
        int, typer.Option(min=1, max=1000, metavar="N", help="Trials of each case that sets no count.")
    ] = 1,
    concurrency: Annotated[
        int | None, typer.Option(min=1, max=1024, metavar="N", help="Trials at a time; 4 by default.")
    ] = None,
    tools: Annotated[
        Literal["replay", "live"] | None,
        typer.Option(help="The agent fetches recorded results (replay), or its tools are safe to call (live)."),
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish an interrupted run.")] = False,
    failed: Annotated[bool, typer.Option("--failed", help="Only the cases that did not pass in the last run.")] = False,
    regrade: Annotated[
        str | None, typer.Option(metavar="RUN", help="Apply today's checks to a run's stored answers.")
    ] = None,
    batch: Annotated[bool, typer.Option("--batch", help="Judge through the Batch API: half price, but slow.")] = False,
    max_cost: Annotated[
        float | None, typer.Option(min=0, metavar="USD", help="Stop before the judge spends more.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count the trials and estimate the judge's cost.")] = False,
    no_push: Annotated[bool, typer.Option("--no-push", help="Leave the scores in the outbox.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print only the headline and what went wrong.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run the cases against the agent, and gate on them.

    Exits 0 if the gate holds, 1 if it fails, 2 for bad input, and 3 if errors leave it undecided.

    \b
    Example:
      tracemine run --set smoke --trials 3
    """
    from tracemine import run as running
    from tracemine.agents.endpoint import vet_agent_url
    from tracemine.cli.process import exit_despite_threads, interruptible, reserve_stdout
    from tracemine.config import load_project
    from tracemine.report.progress import watching
    from tracemine.report.run import summary_lines
    from tracemine.workflows.results.summary import summarise

    project = load_project()
    options = running.Options(
        paths or (), tags or (), trials, concurrency, tools, resume, failed, regrade, batch, max_cost
    )
    if dry_run:
        _preview(project, options, as_json)
        return
    if not regrade and (notice := vet_agent_url(project, tools)):
        note(notice, "yellow")
    out = reserve_stdout()
    try:
        with interruptible(), watching(note, quiet) as listener:
            ran = running.run(project, options, listener)
        summary = summarise(project, ran.run.id)
        extra = {**_remarks(ran, quiet), **({} if no_push else _push(project, ran, quiet))}
    except KeyboardInterrupt:
        # After a hang-up there is no terminal to tell.
        with suppress(OSError):
            note(
                "Interrupted. The trials that ended are stored; the same command with --resume does the rest.", "yellow"
            )
        exit_despite_threads(Exit.INTERRUPTED)
    if as_json:
        print_json({**summary.as_json(), **extra}, out)
    else:
        for line, color in summary_lines(summary, quiet=quiet):
            say(line, color, out)
    if ran.stopped:
        note(f"Error: {ran.stopped}\nThen the same command with --resume does the rest.", "red")
    exit_despite_threads(Exit.UNFINISHED if ran.stopped else summary.exit_code)


def _preview(project: "Project", options: "Options", as_json: bool) -> None:
    from tracemine.run import preview

    plan, estimate = preview(project, options)
    trials = sum(trials for _, trials in plan)
    if as_json:
        print_json({"cases": len(plan), "trials": trials, "judge_cost": estimate.as_json()})
    else:
        for line in (f"Would run {count(trials, 'trial')} of {count(len(plan), 'case')}.", *estimate.lines()):
            say(line)


def _remarks(ran: "Ran", quiet: bool) -> dict[str, Any]:
    """Say what was left out and what the judge cost, and return the same as keys for --json."""
    excluded = ran.run.options.excluded
    lines = [f"Left out {count(cases, 'case')}: {why}." for why, cases in Counter(excluded.values()).items()]
    keys = {"excluded": excluded, "stopped": ran.stopped}
    if ran.judge:
        lines += ran.judge.spend.lines()
        keys["judge_cost"] = ran.judge.spend.as_json()
    if ran.judge and ran.run.judge_version and (notice := ran.judge.calibration_notice()):
        lines.append(notice)
    if lines and not quiet:
        note("\n".join(lines))
    return keys


def _push(project: "Project", ran: "Ran", quiet: bool) -> dict[str, Any]:
    """Deliver what a few seconds allow, and return the counts as a key for --json."""
    if not project.langfuse:
        return {}
    from tracemine.report.delivery import delivery_lines
    from tracemine.workflows.pushing import delivery

    done = delivery.deliver(project, patience=delivery.BRIEF)
    counts = done.as_json()
    if not quiet or counts["waiting"] or counts["rejected"]:
        note("\n".join(delivery_lines(done, ran.run.id)))
    return {"push": counts}
