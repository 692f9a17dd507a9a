"""The commands that run cases and read their trials."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tracemine.cli import judge
from tracemine.cli.output import JsonFlag, is_interactive, note, print_json, say
from tracemine.errors import Exit, InputError
from tracemine.text import count, dollars

if TYPE_CHECKING:
    from tracemine.config import Project
    from tracemine.delivery.head_start import HeadStart
    from tracemine.runner.run import Listener, Options, Ran


app = typer.Typer(add_completion=False)
app.add_typer(judge.app, name="judge")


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
    prompt: Annotated[
        str | None,
        typer.Option(
            "--prompt", metavar="PROMPT", help="Test a prompt with no agent: recorded, a file, or langfuse:NAME@LABEL."
        ),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model for --prompt; by default production's.")
    ] = None,
    variables: Annotated[
        list[str] | None, typer.Option("--var", metavar="NAME=VALUE", help="Fill a {{variable}} in the prompt.")
    ] = None,
    record: Annotated[
        bool, typer.Option("--record", help="Add missing results to the cases, from the cache or a tool that reads.")
    ] = False,
    invent: Annotated[bool, typer.Option("--invent", help="With --record, have a model make up the rest.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Finish an interrupted run.")] = False,
    failed: Annotated[bool, typer.Option("--failed", help="Only the cases that did not pass in the last run.")] = False,
    regrade: Annotated[
        str | None, typer.Option(metavar="RUN", help="Apply today's checks to a run's stored answers.")
    ] = None,
    batch: Annotated[bool, typer.Option("--batch", help="Judge through the Batch API: half price, but slow.")] = False,
    max_cost: Annotated[
        float | None, typer.Option(min=0, metavar="USD", help="Cap what tracemine itself spends on models.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count the trials and estimate the cost.")] = False,
    no_push: Annotated[bool, typer.Option("--no-push", help="Keep the scores for a later push.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print only the headline and what went wrong.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run the cases against the agent, and gate on them.

    Exits 0 if the gate holds, 1 if it fails, 2 for bad input, and 3 if errors leave it undecided.

    \b
    Example:
      tracemine run --set smoke --trials 3
      tracemine run golden/refund-double-charge.yaml --prompt recorded --trials 5
    """
    from tracemine.cli.output import exit_despite_threads
    from tracemine.config import load_project
    from tracemine.delivery.head_start import HeadStart
    from tracemine.results.summary import summary_lines
    from tracemine.runner import run as running

    project = load_project()
    if not all("=" in pair for pair in variables or ()):
        raise InputError("Write --var as NAME=VALUE.")
    values = {name.strip(): value for name, _, value in (pair.partition("=") for pair in variables or ())}
    flags = paths or (), tags or (), trials, concurrency, tools, resume, failed, regrade, batch, max_cost
    options = running.Options(*flags, prompt=prompt, model=model, variables=values)
    if invent and not record:
        raise InputError("--invent goes with --record.")
    if dry_run:
        _preview(project, options, as_json)
        return
    pushes = bool(project.langfuse) and not no_push
    try:
        with closing(HeadStart(project)) as head_start:
            with watching(note, quiet) as listener:
                heard = listener._replace(stored=head_start.take) if pushes else listener
                ran, gaps = (
                    _record(project, options, listener, invent)
                    if record
                    else (running.run(project, options, heard), {})
                )
            summary = ran.summary
            extra = {**gaps, **_remarks(ran, quiet), **(_push(ran, quiet, head_start) if pushes else {})}
    except KeyboardInterrupt:
        # After a hang-up there is no terminal to tell.
        with suppress(OSError):
            note(
                "Interrupted. The trials that ended are stored; the same command with --resume does the rest.", "yellow"
            )
        exit_despite_threads(Exit.INTERRUPTED)
    if as_json:
        print_json({**summary.as_json(), **extra})
    else:
        for line, color in summary_lines(summary, quiet=quiet):
            say(line, color)
    if ran.stopped:
        note(f"Error: {ran.stopped}\nThen the same command with --resume does the rest.", "red")
    exit_despite_threads(ran.exit_code)


def _record(project: "Project", options: "Options", listener: "Listener", invent: bool) -> tuple["Ran", dict[str, Any]]:
    """Say what became of each miss, and return the same as a key for --json."""
    from tracemine.promotion.filling.rounds import run_and_record

    recorded = run_and_record(project, options, listener, invent=invent)
    for line in recorded.lines():
        listener.note(line)
    return recorded.ran, {"gaps": [gap._asdict() for gap in recorded.gaps]}


def _preview(project: "Project", options: "Options", as_json: bool) -> None:
    from tracemine.runner.run import preview

    plan, estimate, scripts, cost = preview(project, options)
    trials = sum(trials for _, trials in plan)
    if as_json:
        of_prompt = {"prompt": scripts.tested.name, "models": scripts.models, "prompt_cost": cost} if scripts else {}
        print_json({"cases": len(plan), "trials": trials, "judge_cost": estimate.as_json(), **of_prompt})
        return
    say(f"Would run {count(trials, 'trial')} of {count(len(plan), 'case')}.")
    if scripts:
        price = "cost unknown (see [judge.prices])" if cost is None else f"about {dollars(cost)}"
        say("\n".join([f"prompt {scripts.tested.name} on {', '.join(scripts.models)}: {price}", *scripts.notes]))
    say("\n".join(estimate.lines()))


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


def _push(ran: "Ran", quiet: bool, head_start: "HeadStart") -> dict[str, Any]:
    """Deliver what a few seconds allow, and return the counts as a key for --json."""
    from tracemine.delivery.push import delivery_lines

    done = head_start.finish()
    counts = done.as_json()
    if not quiet or counts["waiting"] or counts["rejected"]:
        note("\n".join(delivery_lines(done, ran.run.id)))
    return {"push": counts}


@contextmanager
def watching(note: Callable[[str], None], quiet: bool) -> Iterator["Listener"]:
    """Yield a listener that shows a run on stderr."""
    from tracemine.runner.run import Listener

    if quiet or not sys.stderr.isatty():
        yield Listener(note=note)
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    from tracemine.terminal import console, displayable

    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
    with Progress(*columns, console=console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)

        def progress(tally: Counter[str], total: int) -> None:
            counts = "  ".join(f"{tally[outcome]} {outcome}" for outcome in ("pass", "fail", "error") if tally[outcome])
            bar.update(task, completed=tally.total(), total=total, description=counts)

        yield Listener(progress, lambda line: bar.console.print(displayable(line)))


@app.command()
def trial(
    case_id: Annotated[str, typer.Argument(metavar="CASE", help="The case's id.")],
    number: Annotated[
        int | None, typer.Argument(metavar="N", min=1, help="Which trial; by default the first that did not pass.")
    ] = None,
    run: Annotated[
        str | None, typer.Option("--run", metavar="RUN", help="By default the latest with this case.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Show long values whole.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Read one trial: its conversation and every verdict.

    \b
    Example:
      tracemine trial refund-double-charge
    """
    from tracemine.config import load_project
    from tracemine.store.database import open_database
    from tracemine.store.runs import find_trial

    with open_database(load_project().state, "history") as db:
        found_in, case, found = find_trial(db, run, case_id, number)
    if as_json:
        print_json(
            {
                **found.model_dump(mode="json"),
                "git_sha": found_in.git_sha,
                "case": case.model_dump(mode="json", exclude_unset=True),
            }
        )
    else:
        from tracemine.results.views import trial_page
        from tracemine.terminal import console

        console().print(trial_page(found_in, case, found, folded=not full))


@app.command()
def review(
    run: Annotated[str | None, typer.Argument(help="A run id or a commit. By default, the last week's runs.")] = None,
    passes: Annotated[int, typer.Option(min=0, help="How many random passes join the failures.")] = 10,
    export: Annotated[bool, typer.Option("--export", help="Add your answers to judge-labels.jsonl, redacted.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Grade what the judge graded, without seeing its verdict.

    Your answer becomes the trial's verdict, and a label for `tracemine judge calibrate`. With --json, the queue is
    printed instead of opened.

    \b
    Example:
      tracemine review
      tracemine review --export
    """
    from tracemine.cases.files import shown_path
    from tracemine.cli.triage import share_labels
    from tracemine.config import load_project
    from tracemine.judge.review import Reviewing, export_labels
    from tracemine.store.database import open_database

    project = load_project()
    if export:
        path, added, total = export_labels(project)
        if as_json:
            print_json({"path": str(path), "added": added, "labels": total})
        elif added:
            say(f"Added {count(added, 'label')} to {shown_path(path)}, which has {total:,}.")
            say("Redaction can miss things, so read the new lines before you commit them.")
        else:
            say("There is no new label to export. `tracemine review` makes them.")
        return
    with open_database(project.state, "history") as db:
        reviewing = Reviewing(project, db, run, passes)
        if as_json:
            questions = (
                (item, reviewing.question(item).model_dump(exclude_defaults=True)) for item in reviewing.waiting
            )
            print_json(
                [{"id": item.key, "case_id": item.judged.case_id, "question": asked} for item, asked in questions]
            )
            return
        if not reviewing.waiting:
            say("No verdict of the judge waits for review. For more, name an older run or raise --passes.")
            return
        if not is_interactive():
            raise InputError("review needs a terminal. In a script, `tracemine review --json` lists what waits.")
        from tracemine.tui.review import ReviewApp

        ReviewApp(reviewing).run()
    if answered := len(reviewing.answered):
        say(f"Saved {count(answered, 'answer')}; the judge agreed with {reviewing.agreed}.")
        say("`tracemine judge calibrate` measures the judge by them; `tracemine review --export` shares them.")
        share_labels(project)


@app.command(context_settings={"allow_interspersed_args": False})
def mcp(
    command: Annotated[list[str], typer.Argument(help="What starts the real stdio server.")],
    prefix: Annotated[
        str, typer.Option(metavar="TEXT", help="What the agent puts before this server's tool names in its traces.")
    ] = "",
) -> None:
    """Stand in for an MCP server under replay.

    Put it before the server's command in your agent's settings. The real server lists its tools, and their calls are
    served from the case. With live tools, or outside tracemine, everything is passed on.

    \b
    Example:
      tracemine mcp -- node shop-server.js
    """
    from tracemine.agents.mcp.proxy import Proxy

    raise typer.Exit(Proxy(command, prefix).serve())


@app.command()
def pre_push(
    folder: Annotated[Path, typer.Argument(help="The folder that holds tracemine.toml.")] = Path(),
    hook: Annotated[Path | None, typer.Option(metavar="FILE", help="The hook script that calls this.")] = None,
) -> None:
    """Run the smoke set on the commits being pushed.

    The hook that `tracemine init --hook` writes calls this. By hand it tests HEAD, without your uncommitted changes.

    \b
    Example:
      tracemine pre-push
    """
    from tracemine.setup.hook import gate, pushed

    refs = b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
    if code := gate(folder, pushed(refs.decode(errors="replace"), hook), note):
        raise typer.Exit(code)
    if hook:
        # Git's list can be read only once, and the rest of the hook may need it, as Git LFS does. The hook evaluates
        # this. Quoted, nothing in it is expanded, and a line of four fields cannot end it.
        typer.echo(b"exec <<'REFS'\n%b\nREFS" % refs.rstrip(b"\n") if refs.strip() else b"")
