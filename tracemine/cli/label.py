"""tracemine label"""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tracemine.cli.output import JsonFlag, note, print_json, say

if TYPE_CHECKING:
    from tracemine.config import Project

app = typer.Typer(add_completion=False)


@app.command()
def label(
    verdict: Annotated[
        Literal["good", "bad", "clear"],
        typer.Argument(metavar="VERDICT", case_sensitive=False, help="clear takes a label back."),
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
    from tracemine import export, triage
    from tracemine.config import load_project
    from tracemine.text import count

    project = load_project()
    traces = {trace.id: trace for trace in (export.find_trace(project, reference) for reference in references)}
    mark = None if verdict == "clear" else verdict
    triage.label(project, list(traces.values()), mark, remark)
    if as_json:
        print_json([{"id": trace_id, "label": mark} for trace_id in traces])
    else:
        say(f"Labelled {count(len(traces), 'trace')} {mark}." if mark else f"Cleared {count(len(traces), 'label')}.")
    share_labels(project)


def share_labels(project: "Project") -> None:
    """Send the labels to Langfuse, if that takes only a moment. Otherwise they wait in the outbox."""
    if project.langfuse:
        from tracemine.report.delivery import delivery_lines
        from tracemine.workflows.pushing import delivery

        for line in delivery_lines(delivery.deliver(project, patience=delivery.BRIEF)):
            note(line)
