"""How large, deep and slow an input may be. Anything past these is refused; docs/configuration.md lists them."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

MB = 1024 * 1024

NESTING = 100
"""Levels of JSON or YAML in a case, an agent's reply or a document to redact."""
CASE_BYTES = 16 * MB
"""One YAML case file, its text once aliases are expanded, or one line of a JSONL case file."""
CASES_BYTES = 512 * MB
"""One JSONL case file."""
CASE_VALUES = 1_000_000
"""Values in one case once its YAML aliases are expanded."""
REPLY_BYTES = 16 * MB
"""One reply from an agent or an environment hook, or one request to the replay server."""
REPLAYED_CALLS = 1_000
"""Tool calls that the replay server answers in one turn of a trial."""
SEARCH_SECONDS = 5
"""One search of an answer for a pattern, or for all the patterns of a schema."""
ROW_BYTES = 128 * MB
"""One row of an export file, after gzip."""
TRACE_BYTES = 256 * MB
"""All the observations of one trace."""
REDACT_BYTES = 64 * MB
"""One document given to `tracemine redact`."""


def too_deep(value: object, levels: int = NESTING) -> bool:
    """Tell whether a JSON value is nested past the limit."""
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return levels < 0 or any(too_deep(child, levels - 1) for child in children)


def in_time(seconds: float, call: Callable[[], T]) -> T:
    """Return what the call returns, or raise TimeoutError. HTTP timeouts cover neither DNS nor a reply that drips."""
    from concurrent.futures import Future
    from threading import Thread

    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    return outcome.result(seconds)
