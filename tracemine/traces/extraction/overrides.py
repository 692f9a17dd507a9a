"""The JMESPath expressions in [pull], for traces whose parts are somewhere that no rule would look."""

from typing import Any

from tracemine.config import PullSettings
from tracemine.errors import InputError
from tracemine.text import as_text
from tracemine.traces.extraction.calls import paired
from tracemine.traces.extraction.dialects import read_parts
from tracemine.traces.extraction.dialects.parts import Call, Part, Said, call, last_words, user_turns
from tracemine.traces.extraction.tree import Step
from tracemine.traces.extraction.values import unpacked

_PARTS = ("request", "answer", "history", "tool_calls")


def _document(steps: list[Step]) -> dict[str, Any]:
    """Return what an expression searches: the root's fields, and those of each step under `observations`."""
    rows = [
        {"name": s.name, "type": s.row.type, "input": s.input, "output": s.output, "metadata": s.row.metadata}
        for s in steps
    ]
    return rows[0] | {"observations": rows}


def overridden(
    settings: PullSettings,
    steps: list[Step],
    history: list[Part],
    request: str | None,
    parts: list[Part],
    found_in: dict[str, str],
) -> tuple[list[Part], str | None, list[Part]]:
    """Return the history, the request and what follows it, each replaced where its expression finds something."""
    found = {name: _search(name, text, steps) for name in _PARTS if (text := getattr(settings, name))}
    found = {name: value for name, value in found.items() if value is not None}
    found_in.update({name: f"[pull] {name} = {getattr(settings, name)}" for name in found})
    if "history" in found:
        history = paired(read_parts(unpacked(found["history"]), "user"))
    if "request" in found:
        turns = user_turns(read_parts(found["request"], "user"))
        request = turns[max(turns)] if turns else as_text(found["request"])
    answer = last_words(parts)
    if "tool_calls" in found:
        parts = [*_calls(unpacked(found["tool_calls"])), *([Said("assistant", answer)] if answer else [])]
    if "answer" in found:
        text = last_words(read_parts(found["answer"], "assistant")) or as_text(found["answer"])
        parts = [*(parts[:-1] if answer else parts), Said("assistant", text)]
    return history, request, parts


def _search(name: str, expression: str, steps: list[Step]) -> Any:
    import jmespath
    from jmespath.exceptions import JMESPathError, JMESPathTypeError

    try:
        return jmespath.search(expression, _document(steps))
    except (JMESPathTypeError, TypeError):
        return None  # This trace has another shape than the expression expects.
    except JMESPathError as error:
        raise InputError(f"[pull] {name} is not valid JMESPath: {error}\nCorrect it in tracemine.toml.") from None


def _calls(value: Any) -> list[Part]:
    items = value if isinstance(value, list) else [value]
    parts = paired(part for item in items for part in read_parts(item, "assistant") or call(item))
    return [part for part in parts if isinstance(part, Call)]
