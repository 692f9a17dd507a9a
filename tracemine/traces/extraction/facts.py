"""What a trace says besides its conversation: whose it is, what the model was given, what it cost, what failed."""

import re
from typing import Any

from tracemine.text import as_text
from tracemine.traces.extraction.dialects import read_preamble
from tracemine.traces.extraction.dialects.envelopes import definitions
from tracemine.traces.extraction.dialects.parts import Definition, Said
from tracemine.traces.extraction.tree import Step
from tracemine.traces.extraction.values import first

_LABELS = ("project_id", "environment", "user_id", "session_id", "release")
_TOOL_LISTS = ("gen_ai.tool.definitions", "ai.prompt.tools")
_SYSTEM_PROMPTS = ("gen_ai.system_instructions", "system_prompt")
_CUT_OFF = re.compile(r"""[rR]easons?\\?["']: ?["']?\[?\\?["'](?i:length|max_tokens|max_output_tokens)\b""")


def facts(steps: list[Step], last: Step | None) -> dict[str, Any]:
    """Return the fields of a Trace that come straight from its rows. `last` is the generation that ended it."""
    rows = [step.row for step in steps]
    started_at = min(row.started_at for row in rows)
    return {
        "id": rows[0].trace_id,
        "started_at": started_at,
        "name": next((row.trace_name for row in rows if row.trace_name), rows[0].name),
        **{name: next(filter(None, (getattr(row, name) for row in rows)), None) for name in _LABELS},
        "tags": tuple(dict.fromkeys(tag for row in rows for tag in row.tags)),
        "model": (last and last.row.model) or next((row.model for row in rows if row.model), None),
        **{name: _total(steps, name) for name in ("input_tokens", "output_tokens", "cost")},
        "seconds": max(((row.ended_at - started_at).total_seconds() for row in rows if row.ended_at), default=None),
        "errors": _errors(steps),
        "cut_off": bool(last and _CUT_OFF.search(f"{last.row.output} {last.row.metadata}")),
        "complete": not any(step.is_running or _is_orphan(step) for step in steps),
    }


def preamble(steps: list[Step]) -> tuple[str | None, tuple[Any, ...]]:
    """Return the system prompt and the tool definitions, each from the first of these steps that has it."""
    system, tools = None, ()
    for step in dict.fromkeys(steps):
        parts = [*step.heard, *definitions(first(step.attributes, _TOOL_LISTS))]
        for place in (None if step.heard else step.input, step.row.metadata):
            parts += read_preamble(place) if isinstance(place, dict) else []
        if isinstance(step.output, dict) and step.output.get("object") == "response":
            parts += read_preamble(step.output)
        parts += read_preamble({"system": first(step.attributes, _SYSTEM_PROMPTS)}) if step.attributes else []
        prompts = dict.fromkeys(part.text for part in parts if isinstance(part, Said) and part.role == "system")
        system = system or "\n\n".join(prompts) or None
        tools = tools or tuple({as_text(p.tool): p.tool for p in parts if isinstance(p, Definition)}.values())
    return system, tools


def _total(steps: list[Step], name: str) -> Any:
    """Return the sum of a figure, leaving out a step whose own figure covers those inside it."""
    total = 0
    covering: set[Step | None] = set()
    for step in reversed(steps):
        if step in covering:
            covering.add(step.parent)
        elif amount := getattr(step.row, name):
            total += amount
            covering.add(step.parent)
    return total or None


def _errors(steps: list[Step]) -> tuple[str, ...]:
    failed = [step for step in steps if step.row.level == "ERROR" and step.type != "TOOL" and not step.tool]
    # One exception marks every step that it passes through.
    named = {step.row.status_message or step.name: step for step in failed}
    return tuple(f"{step.name}: {step.row.status_message or 'failed'}" for step in named.values())


def _is_orphan(step: Step) -> bool:
    return not step.row.is_root and (step.parent is None or step.parent.row.id != step.row.parent_id)
