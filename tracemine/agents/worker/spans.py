"""Noticing which of its tools an agent traces to Langfuse itself, so that the push does not show a call twice."""

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

KEY = "traced_tools"
EVERY_TOOL = "*"

_MARKS = {
    "langfuse.observation.type": "tool",
    "openinference.span.kind": "TOOL",
    "gen_ai.operation.name": "execute_tool",
}
_MOST_NAMES = 200
_watched: dict[int, set[str]] = {}


@contextmanager
def span_names(traceparent: str) -> Iterator[set[str]]:
    """Yield a set that fills with the names of the trace's spans, and EVERY_TOOL once one is marked as a tool's."""
    if "langfuse" not in sys.modules or "opentelemetry.sdk.trace" not in sys.modules:
        yield set()
        return
    _watch()
    trace_id = int(traceparent.split("-")[1], 16)
    try:
        yield _watched.setdefault(trace_id, set())
    finally:
        _watched.pop(trace_id, None)


def noted(result: Any, names: set[str], request: dict[str, Any]) -> Any:
    """Return an agent's reply with those names in it. A hook or a check is given no tools, and its result stays."""
    return result | {KEY: sorted(names)} if names and isinstance(result, dict) and "tools_url" in request else result


@functools.cache
def _watch() -> None:
    # A span processor would need the provider, which Langfuse makes only in the middle of the first call.
    from opentelemetry.sdk.trace import Span

    end = Span.end

    @functools.wraps(end)
    def watched(span: Any, *args: Any, **kwargs: Any) -> None:
        if (names := _watched.get(span.context.trace_id)) is not None:
            if any(span.attributes.get(key) == value for key, value in _MARKS.items()):
                names.add(EVERY_TOOL)
            elif len(names) < _MOST_NAMES:
                names.add(str(span.name))
        end(span, *args, **kwargs)

    Span.end = watched  # type: ignore[method-assign, assignment]
