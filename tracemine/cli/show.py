"""tracemine show"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from tracemine.cli.output import JsonFlag, note, print_json

if TYPE_CHECKING:
    from tracemine.models.trace import Score, Trace

app = typer.Typer(add_completion=False)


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
    from tracemine import export
    from tracemine.config import load_project
    from tracemine.store.cache import get_scores

    project = load_project()
    trace = export.whole_conversation(project, export.find_trace(project, reference))
    with export.open_cache(project) as db:
        scores = get_scores(db, trace.id)
    if redact:
        from tracemine.redact import Redactor

        redactor = Redactor(project.settings.redact)
        redactor.learn([[score.value, score.comment] for score in scores])
        trace = redactor.redact_model(trace)
        scores = [
            score.model_copy(update={name: redactor.redact(getattr(score, name)) for name in ("value", "comment")})
            for score in scores
        ]
        note("Read it before you share it: redaction can miss things.")
    if as_json:
        print_json(_document(trace, scores))
    else:
        from tracemine.report.conversation import trace_page
        from tracemine.report.terminal import console

        console().print(trace_page(trace, scores, folded=not full))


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
