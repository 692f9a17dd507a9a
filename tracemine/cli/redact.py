"""tracemine redact"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tracemine.cli.output import note
from tracemine.text import printable

app = typer.Typer(add_completion=False)


@app.command()
def redact(
    file: Annotated[Path | None, typer.Argument(metavar="FILE", help="Without it, standard input.")] = None,
    keep: Annotated[list[str] | None, typer.Option(metavar="VALUE", help="Leave this value as it is.")] = None,
    replace: Annotated[list[str] | None, typer.Option(metavar="OLD=NEW", help="Choose a value's stand-in.")] = None,
) -> None:
    """Replace personal data in text, JSON or JSONL.

    The output has the shape of the input, and each line of JSONL is a document of its own.
    Detection can miss things, so read the result before you share it.

    \b
    Example:
      tracemine redact chat.json --keep "Acme Ltd" > chat.redacted.json
    """
    from tracemine.config import load_project
    from tracemine.privacy.files import documents_in
    from tracemine.redact import Redactor

    settings, chosen = load_project().settings.redact, replacements(replace)
    is_terminal = sys.stdout.isatty()
    if file is None and sys.stdin.isatty():
        note("Reading standard input; end it with Ctrl-D.")
    for document in documents_in(file):
        redacted = Redactor(settings, keep or (), chosen).redact(document)
        shown = printable(redacted) if is_terminal else redacted
        # As bytes, so that line endings stay as they were.
        sys.stdout.buffer.write(shown.encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()


def replacements(options: list[str] | None) -> dict[str, str]:
    """Return the stand-ins that --replace chose."""
    pairs = [option.partition("=") for option in options or ()]
    if not all(old.strip() and new for old, _, new in pairs):
        raise typer.BadParameter("write it as OLD=NEW", param_hint="--replace")
    return {old: new for old, _, new in pairs}
