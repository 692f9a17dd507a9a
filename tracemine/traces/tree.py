"""A trace's observations as one tree of steps, in the order in which they ran."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from tracemine.models.trace import Observation, trace_row_id
from tracemine.text import as_text
from tracemine.traces.dialects import read_parts
from tracemine.traces.dialects.otel import unflattened
from tracemine.traces.dialects.parts import Part, Said, label
from tracemine.traces.dialects.prose import react
from tracemine.traces.values import first, payload, unpacked

# Where instrumentation leaves a side that Langfuse did not map: whole in one attribute, or flattened under a prefix.
_ATTRIBUTES = {
    "input": (
        *("gen_ai.input.messages", "gen_ai.tool.call.arguments", "input.value", "gen_ai.prompt", "ai.prompt.messages"),
        *("ai.prompt", "ai.toolCall.args", "traceloop.entity.input", "gcp.vertex.agent.tool_call_args"),
        *("gcp.vertex.agent.llm_request", "tool_arguments", "lk.function_tool.arguments", "lk.user_input"),
        *("lk.chat_ctx", "mlflow.spanInputs", "input"),
    ),
    "output": (
        *("gen_ai.output.messages", "gen_ai.tool.call.result", "output.value", "gen_ai.completion"),
        *("ai.response.toolCalls", "ai.response.text", "ai.response.object", "ai.toolCall.result"),
        *("traceloop.entity.output", "gcp.vertex.agent.tool_response", "gcp.vertex.agent.llm_response"),
        *("tool_response", "final_result", "lk.function_tool.output", "lk.response.text", "mlflow.spanOutputs"),
        "output",
    ),
}
_PREFIXES = {
    "input": ("llm.input_messages.", "gen_ai.prompt."),
    "output": ("llm.output_messages.", "gen_ai.completion."),
}
_TOOL_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "lk.function_tool.name")
_KINDS = ("openinference.span.kind", "traceloop.span.kind", "langsmith.span.kind", "gen_ai.operation.name")
_TYPES = {"tool": "TOOL", "execute_tool": "TOOL", "llm": "GENERATION", "chat": "GENERATION"}
_TYPES |= {"agent": "AGENT", "invoke_agent": "AGENT"}
_ASIDES = ("EVALUATOR", "GUARDRAIL", "EMBEDDING", "RETRIEVER")


class Step:
    """An observation in its place. Its payloads are parsed when first asked for, since most never are."""

    def __init__(self, row: Observation, parent: "Step | None") -> None:
        self.row = row
        self.parent = parent
        self.name = row.name or ""
        self.attributes = _attributes(row.metadata)
        self.type = row.type
        if self.attributes and self.type in ("SPAN", "CHAIN", "EVENT"):
            kind = (label(self.attributes, _KINDS) or "").lower()
            self.type = "TOOL" if self.tool_name else _TYPES.get(kind, self.type)
        self.aside: bool = parent is not None and (parent.aside or self.type in _ASIDES)
        """It scores, screens or searches, and takes no part in the conversation."""
        self.tool: Step | None = parent and (parent if parent.type == "TOOL" else parent.tool)
        """The tool inside which it ran."""
        self.agent: str | None = self._agent_name() or (parent.agent if parent else None)

    def __str__(self) -> str:
        return f"{self.row.type.lower()} {self.name or self.row.id}"

    @property
    def tool_name(self) -> str | None:
        return label(self.attributes, _TOOL_NAMES)

    @cached_property
    def input(self) -> Any:
        return self._side("input", self.row.input)

    @cached_property
    def output(self) -> Any:
        return self._side("output", self.row.output)

    @cached_property
    def heard(self) -> list[Part]:
        """The messages in its input. All that a model is sent is a message, even bare text."""
        parts = read_parts(self.input, "user") or self._flattened("input", "user")
        if not parts and self.type == "GENERATION" and isinstance(self.input, str):
            return [Said("user", self.input)]
        return parts

    @cached_property
    def spoke(self) -> list[Part]:
        """The messages in its output. All that a model returns is a message, even bare text or JSON."""
        parts = read_parts(self.output, "assistant") or self._flattened("output", "assistant")
        if not parts and self.type == "GENERATION" and isinstance(self.output, str | int | float):
            return react([Said("assistant", as_text(self.output))])
        return parts

    def lineage(self) -> list["Step"]:
        """Return the steps from the root down to this one."""
        steps = [self]
        while (parent := steps[-1].parent) is not None:
            steps.append(parent)
        return steps[::-1]

    def _side(self, side: str, logged: Any) -> Any:
        value = payload(logged if logged is not None else first(self.attributes, _ATTRIBUTES[side]))
        return None if value in ("", "null", "None", "undefined") else value

    def _flattened(self, side: str, role: str) -> list[Part]:
        for prefix in _PREFIXES[side]:
            if flat := {k.removeprefix(prefix): v for k, v in self.attributes.items() if k.startswith(prefix)}:
                return read_parts(payload(as_text(unflattened(flat))), role)
        return []

    def _agent_name(self) -> str | None:
        named = self.attributes and label(self.attributes, ("gen_ai.agent.name", "agent.name", "agent_name"))
        return named or (self.name.removeprefix("invoke_agent ") if self.type == "AGENT" else None)


def in_order(observations: Sequence[Observation]) -> list[Step]:
    """Return each observation once, parents before children and siblings by time. Orphans become roots."""
    rows = {row.id: row for row in observations}
    top = rows.get(trace_row_id(observations[0].trace_id))
    children: dict[str | None, list[Observation]] = {}
    ordered = sorted(rows.values(), key=_moment)
    for row in ordered:
        parent_id = row.parent_id if row.parent_id in rows else top.id if top and row is not top else None
        children.setdefault(parent_id, []).append(row)
    seen: set[str] = set()
    # Rows whose parents form a loop are reached from no root, so every row is tried as one.
    return [step for row in (*children.get(None, ()), *ordered) for step in _descend(row, children, seen)]


def _moment(row: Observation) -> tuple[Any, ...]:
    return row.started_at, row.ended_at or row.started_at, row.id


def _descend(root: Observation, children: dict[str | None, list[Observation]], seen: set[str]) -> Iterator[Step]:
    stack: list[tuple[Observation, Step | None]] = [(root, None)]
    while stack:
        row, parent = stack.pop()
        if row.id not in seen:
            seen.add(row.id)
            yield (step := Step(row, parent))
            stack += [(child, step) for child in reversed(children.get(row.id, ()))]


def _attributes(metadata: Any) -> dict[str, Any]:
    """Return the span's attributes, which v3 nests in the metadata and v4 flattens into it."""
    if not isinstance(metadata, dict):
        return {}
    if isinstance(nested := unpacked(metadata.get("attributes")), dict):
        return nested
    return {key[11:]: value for key, value in metadata.items() if key.startswith("attributes.")}
