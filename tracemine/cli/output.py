"""What every command shares: the --json flag, and plain lines that need no import of rich."""

import json
import sys
from typing import Annotated, Any, TextIO

import typer

from tracemine.text import printable

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document, for programs.")]


def say(line: str = "", color: str | None = None, file: TextIO | None = None) -> None:
    """Print a line of the result."""
    typer.secho(printable(line), fg=color, file=file)


def note(line: str, color: str | None = None) -> None:
    """Print progress, a warning or an error, on stderr."""
    typer.secho(printable(line), fg=color, err=True)


def print_json(document: Any, file: TextIO | None = None) -> None:
    indent = 2 if (file or sys.stdout).isatty() else None
    # ASCII escapes keep control codes in trace text from reaching the terminal.
    typer.echo(json.dumps(document, indent=indent, default=lambda time: time.isoformat()), file)


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()
