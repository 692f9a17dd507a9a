"""The commands that fill and empty the trace cache."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tracemine.cli.output import JsonFlag, note, print_json, say
from tracemine.text import count, excerpt

if TYPE_CHECKING:
    from tracemine.export import Progress

app = typer.Typer(add_completion=False)


class Level(StrEnum):
    DEBUG = "DEBUG"
    DEFAULT = "DEFAULT"
    WARNING = "WARNING"
    ERROR = "ERROR"


@app.command()
def pull(
    since: Annotated[
        str | None, typer.Option(metavar="7d|DATE", help="An age (30m, 12h, 7d, 2w), or a date or time in UTC.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="1d|DATE", help="Stop before this time. Default: now.")] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Only traces with this name.")] = None,
    tag: Annotated[
        list[str] | None, typer.Option("--tag", metavar="TAG", help="Only traces with this tag. Repeatable.")
    ] = None,
    user: Annotated[str | None, typer.Option(metavar="ID", help="Only this end user's traces.")] = None,
    session: Annotated[str | None, typer.Option(metavar="ID", help="Only this session's traces.")] = None,
    environment: Annotated[
        list[str] | None,
        typer.Option("--environment", "--env", metavar="NAME", help="Only this environment. Repeatable."),
    ] = None,
    release: Annotated[str | None, typer.Option(metavar="NAME", help="Only traces of this release.")] = None,
    level: Annotated[
        Level | None, typer.Option(case_sensitive=False, help="Only traces with an observation at this level.")
    ] = None,
    score: Annotated[
        str | None,
        typer.Option(metavar="TEST", help="Only traces with a score: NAME, 'stars<3' or 'user-feedback=false'."),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Stop at the newest N traces; 0 is all.")
    ] = None,
    sample: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Keep this share of traces, such as 0.01.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Fetch traces and their scores from Langfuse.

    With no --since, it continues from the last pull that had the same filters, or takes the last 7 days.

    \b
    Example:
      tracemine pull
      tracemine pull --since 30d --level error
      tracemine pull --score 'user-feedback=false' --limit 200
    """
    from datetime import UTC, datetime

    from tracemine import export
    from tracemine.config import load_project
    from tracemine.errors import Exit, InputError
    from tracemine.traces.selection import Filters, ScoreFilter, parse_time
    from tracemine.triage import labelling

    if sample is not None and not 0 < sample <= 1:
        raise InputError("--sample is a share above 0 and up to 1, such as 0.01. For a number of traces, use --limit.")
    project = load_project()
    settings, now = project.settings.pull, datetime.now(UTC)
    filters = Filters(
        name=name or settings.name,
        tags=tuple(sorted(tag or settings.tags)),
        user=user,
        session=session,
        environments=tuple(sorted(environment or settings.environments)),
        release=release,
        level=level and level.value,
        score=None if score is None else ScoreFilter.parse(score),
        sample=sample,
    )
    start, end = (None if text is None else parse_time(text, now) for text in (since, until))
    request = export.Request(start, end, filters, limit or None)
    with showing_progress() as report:
        result = export.pull(project, request, report)
    if result.changed > 2000:
        note("Ranking the new traces.")
    labelling.refresh(project)
    if json:
        print_json(pull_json(result))
    for line in pull_lines(result):
        (note if json else say)(line)
    for line in (problems := pull_problems(result)):
        note(line, "red")
    if problems:
        raise typer.Exit(Exit.UNFINISHED)


_MOST_LISTED = 10


@contextmanager
def showing_progress() -> Iterator[Callable[["Progress"], None]]:
    """Yield a function that draws a bar, if there is a terminal to draw it on."""
    if not sys.stderr.isatty():
        yield lambda progress: None
        return
    from rich import progress as bars

    from tracemine.terminal import console

    columns = bars.BarColumn(), bars.MofNCompleteColumn(), "traces", bars.TimeElapsedColumn()
    with bars.Progress(*columns, console=console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda now: bar.update(task, completed=now.traces, total=now.expected or None)


def pull_lines(result: "Progress") -> list[str]:
    trials = [_trials_line(sorted(result.trials))] if result.trials else []
    if result.traces:
        lines = [
            f"Pulled {count(result.traces, 'trace')} ({result.changed:,} new or changed), "
            f"{count(result.observations, 'observation')} and {count(result.scores, 'score')}, {result.window}.",
            *trials,
        ]
        if not result.has_scores:
            lines.append("This server does not list scores, so user feedback and shared labels may be missing.")
        return lines if result.error else [*lines, "Next: tracemine triage"]
    if result.error or result.missed:
        return []
    project = f"project {result.project}" if result.project else "the project"
    return [
        f"No {'new ' if result.continued else ''}traces in {project} at {result.url}",
        f"  window   {result.window}",
        f"  filters  {result.filters}",
        f"  API      /api/public{result.route}",
        *trials,
        "Try an earlier --since, such as `tracemine pull --since 30d`, or fewer filters.",
    ]


def _trials_line(trace_ids: list[str]) -> str:
    named = ", ".join(map(excerpt, trace_ids[:3])) + (" and more, which --json lists" if trace_ids[3:] else "")
    return (
        f"Left out {count(len(trace_ids), 'trace')} that the agent made in trials: {named}. "
        "`tracemine show ID` fetches one."
    )


def pull_problems(result: "Progress") -> list[str]:
    lines = [
        f"Not fetched: {excerpt(id)}: {excerpt(why, 200)}" for id, why in list(result.missed.items())[:_MOST_LISTED]
    ]
    if lines:
        lines.append(
            f"{count(len(result.missed), 'trace')} could not be fetched. Pull again, or download each in Langfuse and "
            "`tracemine import` it."
        )
    lines += result.gaps
    if result.error:
        lines.append(f"Error: {result.error}")
        if result.traces:
            lines.append("What was pulled is kept, and the same command continues from there.")
    return lines


def pull_json(result: "Progress") -> dict[str, Any]:
    counts = {key: getattr(result, key) for key in ("traces", "changed", "observations", "scores", "gaps")}
    counts |= {"trials": len(result.trials), "left_out": sorted(result.trials)}
    missed = [{"id": trace_id, "reason": reason} for trace_id, reason in result.missed.items()]
    return {**counts, **vars(result.window), "missed": missed, "error": result.error}


@app.command("import")
def import_(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Export files, folders of them, or - for standard input.")
    ],
    as_json: JsonFlag = False,
) -> None:
    """Read traces from Langfuse export files.

    It takes trace downloads, API pages, SDK dumps, and batch and blob-storage exports: JSON, JSONL, CSV or Parquet,
    gzipped or not. A bad row is reported and the rest are kept, with exit code 3.

    \b
    Example:
      tracemine import trace-4bf92f35.json exports/
    """
    from tracemine.config import load_project
    from tracemine.errors import Exit, InputError
    from tracemine.export import import_files
    from tracemine.text import count
    from tracemine.triage.labelling import refresh

    project = load_project()
    imported = import_files(project, files)
    for problem in imported.problems:
        note(problem, "yellow")
    if imported.bad_rows > len(imported.problems):
        note(f"... and {imported.bad_rows - len(imported.problems):,} more.", "yellow")
    if imported.trials:
        note(f"Left out {count(len(imported.trials), 'trace')} of tracemine's own runs.")
    if left_out := imported.experiments - imported.traces:
        note(f"Left out {count(len(left_out), 'trace')} of experiments and judges. Export them alone to import them.")
    if not (imported.traces or imported.scores or imported.trials):
        raise InputError("Nothing could be imported. The formats that `import` reads are listed in docs/traces.md.")
    refresh(project)
    traces, changed = len(imported.traces), len(imported.changed)
    if as_json:
        counts = {name: getattr(imported, name) for name in ("observations", "scores", "bad_rows", "problems")}
        print_json({"traces": traces, "changed": changed, **counts})
    else:
        held = f"{count(imported.observations, 'observation')}, {count(imported.scores, 'score')}"
        say(f"Imported {count(traces, 'trace')} ({held}); {changed:,} new or changed.")
        note("Next: `tracemine triage`, or `tracemine traces` for a list.")
    if imported.bad_rows:
        note(
            f"{count(imported.bad_rows, 'problem')}; the rest was kept. Importing again after a fix is safe.", "yellow"
        )
        raise typer.Exit(Exit.UNFINISHED)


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

    It erases each trace's text and your notes on it. It erases the notes even if the trace has expired. Labels, cases
    and Langfuse are left as they are, and it names the cases that were made from these traces.

    \b
    Example:
      tracemine forget 4bf92f35
      tracemine forget --user customer-1042
    """
    from tracemine.config import load_project
    from tracemine.errors import InputError
    from tracemine.store import retention
    from tracemine.text import count, excerpt

    if not (traces or user or everything):
        raise InputError("Say what to forget: a trace, --user ID or --all.")
    forgotten = retention.forget(load_project(), traces or (), user or (), everything)
    if json:
        in_git = {"cases": forgotten.cases, **({"prompts": forgotten.prompts} if forgotten.prompts else {})}
        print_json({"forgotten": forgotten.traces, **in_git, "unattributed": forgotten.unattributed})
    elif forgotten.traces:
        say(f"Erased {count(len(forgotten.traces), 'trace')}. Langfuse keeps its own copy until you delete it there.")
        if forgotten.cases:
            say(f"Read these cases, which came from them, and edit or delete each: {', '.join(forgotten.cases)}")
        if forgotten.prompts:
            say(f"Likewise their prompts, which no other case uses: {', '.join(forgotten.prompts)}")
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
