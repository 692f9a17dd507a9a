"""A pull in words: its progress, its result, and what went wrong."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tracemine.text import count, excerpt
from tracemine.workflows.intake.pulling import Progress

_MOST_LISTED = 10


@contextmanager
def showing_progress() -> Iterator[Callable[[Progress], None]]:
    """Yield a function that draws a bar, if there is a terminal to draw it on."""
    if not sys.stderr.isatty():
        yield lambda progress: None
        return
    from rich import progress as bars

    from tracemine.report.terminal import console

    columns = bars.BarColumn(), bars.MofNCompleteColumn(), "traces", bars.TimeElapsedColumn()
    with bars.Progress(*columns, console=console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda now: bar.update(task, completed=now.traces, total=now.expected or None)


def pull_lines(result: Progress) -> list[str]:
    if result.traces:
        lines = [
            f"Pulled {count(result.traces, 'trace')} ({result.changed:,} new or changed), "
            f"{count(result.observations, 'observation')} and {count(result.scores, 'score')}, {result.window}."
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
        "Try an earlier --since, such as `tracemine pull --since 30d`, or fewer filters.",
    ]


def pull_problems(result: Progress) -> list[str]:
    lines = [
        f"Not fetched: {excerpt(id)}: {excerpt(why, 200)}" for id, why in list(result.missed.items())[:_MOST_LISTED]
    ]
    if lines:
        lines.append(
            f"{count(len(result.missed), 'trace')} could not be fetched. Pull again, or download each in Langfuse and "
            "`tracemine import` it."
        )
    if result.error:
        lines.append(f"Error: {result.error}")
        if result.traces:
            lines.append("What was pulled is kept, and the same command continues from there.")
    return lines


def pull_json(result: Progress) -> dict[str, Any]:
    counts = {key: getattr(result, key) for key in ("traces", "changed", "observations", "scores")}
    missed = [{"id": trace_id, "reason": reason} for trace_id, reason in result.missed.items()]
    return {**counts, **vars(result.window), "missed": missed, "error": result.error}
