"""Keeping a command's output and exit its own, while the user's Python code runs in the same process."""

import os
import sys
from threading import Timer
from typing import NoReturn, TextIO

import typer

_SECONDS_TO_EXIT = 3


def reserve_stdout() -> TextIO:
    """Return the real stdout. Whatever else prints from now on, a C library or a child process too, goes to stderr."""
    real: TextIO = sys.stdout
    real.flush()
    if real is sys.__stdout__:
        real = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace")
        os.dup2(2, 1)
    sys.stdout = sys.stderr
    return real


def exit_despite_threads(code: int) -> NoReturn:
    """Exit, leaving exit handlers a moment to flush. Python would wait for ever on an agent's hung thread."""
    if sys.stderr is sys.__stderr__:
        timer = Timer(_SECONDS_TO_EXIT, os._exit, [code])
        timer.daemon = True
        timer.start()
    raise typer.Exit(code)
