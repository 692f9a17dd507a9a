"""The JMESPath expressions in [pull], for traces whose parts are somewhere that no rule would look."""

from typing import Any

from tracemine.config import PullSettings
from tracemine.errors import InputError
from tracemine.text import as_text
from tracemine.traces.calls import paired
from tracemine.traces.dialects import read_parts
from tracemine.traces.dialects.parts import Call, Part, Result, Said, call
from tracemine.traces.ends import last_words, text_at, user_turns
from tracemine.traces.tree import Step
from tracemine.traces.values import first, unpacked

_PARTS = ("request", "answer", "history", "tool_calls")


def document(steps: list[Step]) -> dict[str, Any]:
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
        messages = read_parts(found["request"], "user")
        turns = user_turns(messages)
        request = text_at(messages, turns[-1]) if turns else as_text(found["request"])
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
        return jmespath.search(expression, document(steps))
    except (JMESPathTypeError, TypeError):
        return None  # This trace has another shape than the expression expects.
    except JMESPathError as error:
        raise InputError(f"[pull] {name} is not valid JMESPath: {error}\nCorrect it in tracemine.toml.") from None


def _calls(value: Any) -> list[Part]:
    parts: list[Part] = []
    for item in value if isinstance(value, list) else [value]:
        read = call(item) or read_parts(item, "assistant")
        if len(read) == 1 and isinstance(read[0], Call) and isinstance(item, dict):
            outcome = first(item, ("error", "result", "output"))
            read[0].result = read[0].result if outcome is None else Result(outcome, failed=bool(item.get("error")))
        parts += read
    return [part for part in paired(parts) if isinstance(part, Call)]
