"""What every command shares: the --json flag, and plain lines that need no import of rich."""

import gc
import json
import os
import sys
from threading import Timer
from typing import Annotated, Any, NoReturn

import typer

from tracemine.text import printable

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document, for programs.")]
MaxCost = Annotated[float | None, typer.Option(min=0, metavar="USD", help="Stop before the model costs more.")]


def say(line: str = "", color: str | None = None) -> None:
    """Print a line of the result."""
    typer.secho(printable(line), fg=color)


def note(line: str, color: str | None = None) -> None:
    """Print progress, a warning or an error, on stderr."""
    typer.secho(printable(line), fg=color, err=True)


def print_json(document: Any) -> None:
    indent = 2 if sys.stdout.isatty() else None
    # ASCII escapes keep control codes in trace text from reaching the terminal.
    typer.echo(json.dumps(document, indent=indent, default=lambda time: time.isoformat()))


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


_SECONDS_TO_EXIT = 3


def exit_despite_threads(code: int) -> NoReturn:
    """Exit, leaving exit handlers a moment to flush. Python would wait for a thread that is still asking a model."""
    if sys.stderr is sys.__stderr__:
        timer = Timer(_SECONDS_TO_EXIT, os._exit, [code])
        timer.daemon = True
        timer.start()
        # Searching all that a run has made for cycles, only to exit, takes up to a tenth of its time.
        gc.freeze()
    raise typer.Exit(code)
