from enum import StrEnum
from typing import Annotated

import typer

from tracemine.cli.output import JsonFlag, note, print_json, say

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

    from tracemine import export, triage
    from tracemine.config import load_project
    from tracemine.errors import Exit, InputError
    from tracemine.langfuse_api.client import require_keys
    from tracemine.report.pull import pull_json, pull_lines, pull_problems, showing_progress
    from tracemine.traces.selection import Filters, ScoreFilter, parse_time
    from tracemine.workflows.intake import pulling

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
    request = pulling.Request(start, end, filters, limit or None)
    keys = require_keys(project)
    with export.open_cache(project) as db, showing_progress() as report:
        result = pulling.pull(keys, db, export.extractor(project), request, report)
    if result.changed > 2000:
        note("Ranking the new traces.")
    triage.refresh(project)
    if json:
        print_json(pull_json(result))
    for line in pull_lines(result):
        (note if json else say)(line)
    for line in (problems := pull_problems(result)):
        note(line, "red")
    if problems:
        raise typer.Exit(Exit.UNFINISHED)
