"""What every dialect is read into: a flat run of things said, calls and results."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any

from tracemine.text import as_text
from tracemine.traces.values import first, media_marker, parsed

Node = dict[str, Any]

_IDS = ("tool_call_id", "call_id", "toolCallId", "tool_use_id", "toolUseId", "callId", "tool_id", "id")
_NAMES = ("tool_name", "toolName", "name", "function_name", "tool")
_ARGS = ("arguments", "args", "input", "tool_input", "toolInput", "tool_kwargs", "tool_args", "parameters")
_RESULTS = ("result", "output", "response", "content", "tool_output", "responseData", "text")


@dataclass(slots=True)
class Said:
    role: str
    """system, user or assistant."""
    text: str
    is_whole: bool = False
    """It is all the text of a message, and not one block that the next continues."""


@dataclass(slots=True)
class Result:
    value: Any
    call_id: str | None = None
    name: str | None = None
    failed: bool = False


@dataclass(slots=True, eq=False)
class Call:
    name: str
    args: Any = None
    id: str | None = None
    result: Result | None = None
    agent: str | None = None
    opens_message: bool = False
    """The model asked for it after seeing earlier results, not together with the call before it."""


@dataclass(slots=True)
class Definition:
    """A tool that the model was offered."""

    tool: Any

    @property
    def name(self) -> str:
        """What two spellings of one definition share."""
        held = self.tool.get("function", self.tool) if isinstance(self.tool, dict) else None
        return (isinstance(held, dict) and label(held, ("name",))) or as_text(self.tool)


Part = Said | Call | Result | Definition
Parts = list[Part] | None
"""None means "not mine", and an empty list "mine, with nothing to keep", as for reasoning."""
Walk = Callable[[Any, str], Parts]
"""Reads a nested value in any dialect, given the role of whoever is speaking."""


def kind_of(node: Node) -> str:
    """Return a node's type, with `tool-call`, `tool_call` and `ToolCall` spelt alike."""
    kind = node.get("type") or node.get("part_kind") or node.get("block_type") or node.get("$type")
    return _squeezed(kind[:80]) if isinstance(kind, str) else ""


@lru_cache(maxsize=1024)
def _squeezed(kind: str) -> str:
    return kind.replace("_", "").replace("-", "").lower()


def label(node: Node, keys: tuple[str, ...]) -> str | None:
    return value if isinstance(value := first(node, keys), str) else None


def call(node: Any, call_id: str | None = None) -> list[Part]:
    """Read a call, with its result if it holds one. Dialects mark calls differently, but name their fields alike."""
    if not isinstance(node, dict) or not (name := label(node, _NAMES)):
        return []
    call_id = call_id or label(node, _IDS)
    outcome = first(node, ("error", "result", "output", "tool_output", "toolOutput", "observation"))
    ended = None if outcome is None else Result(outcome, call_id, failed=bool(node.get("error")))
    return [Call(name, parsed(first(node, _ARGS)), call_id, ended)]


def result(node: Any, *, failed: bool = False) -> list[Part]:
    """Read a tool's result, likewise."""
    if not isinstance(node, dict):
        return []
    failed = failed or node.get("status") in ("error", "failed") or True in (node.get("is_error"), node.get("isError"))
    return [Result(first(node, _RESULTS), label(node, _IDS), label(node, _NAMES), failed)]


def media(role: str, kind: Any, data: Any = None) -> list[Part]:
    """Read a file. Data URLs and Langfuse's media tokens are markers already."""
    data = data if isinstance(data, str) else ""
    if data.startswith("["):
        return [Said(role, data)]
    return [Said(role, media_marker(as_text(kind), "" if "://" in data[:12] else data))]


def user_turns(parts: list[Part]) -> dict[int, str]:
    """Return what the user said, by its position among the parts."""
    return {index: part.text for index, part in enumerate(parts) if isinstance(part, Said) and part.role == "user"}


def is_reply(part: Part) -> bool:
    return isinstance(part, Call) or (isinstance(part, Said) and part.role == "assistant")


def last_words(parts: list[Part]) -> str | None:
    """Return the assistant's text that the parts end on."""
    last = next((part for part in reversed(parts) if isinstance(part, Said | Call)), None)
    return last.text if isinstance(last, Said) and last.role == "assistant" and last.text.strip() else None


def joined(parts: list[Part], *, streamed: bool = False) -> list[Part]:
    """Make one text of each run of blocks, or of the chunks of a stream."""
    merged: list[Part] = []
    for role, run in groupby(parts, lambda p: p.role if isinstance(p, Said) and (streamed or not p.is_whole) else None):
        if role:
            merged.append(Said(role, ("" if streamed else "\n").join(p.text for p in run if isinstance(p, Said))))
        else:
            merged += run
    return merged
