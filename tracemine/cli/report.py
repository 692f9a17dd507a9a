from importlib import import_module
from pathlib import Path
from typing import Annotated, Literal

import typer

from tracemine.cli.output import JsonFlag, note, print_json
from tracemine.errors import InputError

app = typer.Typer(add_completion=False)

_FORMATS = {".html": "html", ".htm": "html", ".md": "markdown", ".markdown": "markdown", ".xml": "junit"}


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
    from tracemine.cases.saving import replace_file
    from tracemine.config import load_project
    from tracemine.report.contents import gather

    chosen = form or (_FORMATS.get(output.suffix.lower()) if output else "markdown")
    if not chosen:
        raise InputError(f"Cannot tell the format of {output}. End its name in .html, .md or .xml, or give --format.")
    contents = gather(load_project(), run, conversations=chosen == "html")
    text = import_module(f"tracemine.report.{chosen}").render(contents)
    if output:
        replace_file(output, text)
        note(f"Wrote {output}.")
    if as_json:
        print_json(contents.summary.as_json())
    elif not output:
        typer.echo(text, nl=False)
