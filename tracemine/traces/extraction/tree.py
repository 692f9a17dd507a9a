"""A trace's observations as one tree of steps, in the order in which they ran."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from tracemine.models.trace import Observation, trace_row_id
from tracemine.text import as_text
from tracemine.traces.arguments import naming
from tracemine.traces.extraction.dialects import read_history, read_parts, read_preamble
from tracemine.traces.extraction.dialects.parts import Call, Part, Said, is_reply, label, user_turns
from tracemine.traces.extraction.dialects.plain import REQUEST_WORDS, headline, react, stood_for
from tracemine.traces.extraction.dialects.vendors import unflattened
from tracemine.traces.values import first, parsed, payload, unpacked

# Where instrumentation leaves a side that Langfuse did not map: whole in one attribute, or flattened under a prefix.
_ATTRIBUTES = {
    "input": (
        *("gen_ai.input.messages", "gen_ai.tool.call.arguments", "input.value", "gen_ai.prompt", "ai.prompt.messages"),
        *("ai.prompt", "ai.toolCall.args", "traceloop.entity.input", "gcp.vertex.agent.tool_call_args"),
        *("gcp.vertex.agent.llm_request", "tool_arguments", "lk.function_tool.arguments", "lk.user_input"),
        *("lk.chat_ctx", "spring.ai.tool.call.arguments", "mlflow.spanInputs", "input"),
    ),
    "output": (
        *("gen_ai.output.messages", "gen_ai.tool.call.result", "output.value", "gen_ai.completion"),
        *("ai.response.toolCalls", "ai.response.text", "ai.response.object", "ai.toolCall.result"),
        *("traceloop.entity.output", "gcp.vertex.agent.tool_response", "gcp.vertex.agent.llm_response"),
        *("tool_response", "final_result", "lk.function_tool.output", "lk.response.text", "mlflow.spanOutputs"),
        *("lk.response.function_calls", "spring.ai.tool.call.result", "output"),
    ),
}
_PREFIXES = {
    "input": ("llm.input_messages.", "gen_ai.prompt."),
    "output": ("llm.output_messages.", "gen_ai.completion."),
}
_TOOL_NAMES = (
    "gen_ai.tool.name",
    "tool.name",
    "ai.toolCall.name",
    "lk.function_tool.name",
    "spring.ai.tool.definition.name",
)
TOOL_PREFIX = re.compile(
    r"\W*(?:execute_tool |(?:ai\.)?tool[ _.-]?call[ :.]|(?:agent|llm|assistant|skill|local|builtin)[ _.-]tool[:./]"
    r"|(?:(?:call|execut|run|us|mcp|invok)[a-z]*[ _.])?"
    r"(?:tool(?:[ _-](?:use|exec\w*|result))? ?(?:[:./]|- )|(?:mcp|function|fn)(?:[ _-](?:call|result))?:)) *(?=\S)",
    re.IGNORECASE,
)
_AFFIXED = re.compile(
    r"tool[_-](?!(?:calls?|calling\w*|use|node|loop|exec\w*|select\w*|rout\w+|choice|decision|plan\w*|results?|round\w*"
    r"|discovery|registry|setup|\d+|calls[_-].*|(?:call[_-])?(?:detected|selected|loaded|registered|skipped))$)\w"
    r"|(?!(?:select|choose|pick|route|decide|find|get|load|register|execute|exec|run|call|invoke|dispatch|handle|use)_tool)"
    r"[a-z]\w*_tool$",
    re.IGNORECASE,
)
DISPATCHER = re.compile(
    r"(?:\w+\.)?_?(?:(?:execute|exec|run|call|invoke|dispatch|handle|use|mcp)[ _.-]?)?tool"
    r"(?:[ _.-]?(?:call|use|execut(?:e|ion)|invo(?:ke|cation)|request|trigger|start|result|response|end"
    r"|complete|finish)(?:e?d)?){0,2}"
    r"|(?:execute|dispatch)(?:[ _-](?:action|function))?|(?:call|run)[ _-](?:action|function)|function[ _-]call",
    re.IGNORECASE,
)
_names_a_step_before = naming(r"(?:select|rout|validat|approv|permission|policy|guard|plan|pars|deci|authori|audit)\w*")
_TOOL_KEYS = ("tool_name", "toolName", "tool", "function_name")
_NAMES_ITS_TOOL = re.compile(r"""["'](?:tool|function)(?:_name|Name)?["']: ?["']""")
_ARGUMENT_KEYS = ("arguments", "args", "tool_input", "tool_args", "parameters", "params", "input")
# A graph raises these to pause, or to pass control on.
_INTERRUPT = re.compile(r"\b(?:Graph|Node)Interrupt\b|\bInterrupt\(value=")
_CONTROL_FLOW = re.compile(rf"{_INTERRUPT.pattern}|\bParentCommand\b|^Command\(")
_KINDS: tuple[str, ...] = ("openinference.span.kind", "traceloop.span.kind", "langsmith.span.kind")
_KINDS += ("gen_ai.operation.name", "mlflow.spanType")
_TYPES = {"tool": "TOOL", "execute_tool": "TOOL", "agent": "AGENT", "invoke_agent": "AGENT"}
_TYPES |= dict.fromkeys(("llm", "chat", "chat_model"), "GENERATION")
_ASIDES = ("EVALUATOR", "GUARDRAIL", "EMBEDDING", "RETRIEVER")


class Step:
    """An observation in its place. Its payloads are parsed when first asked for, since most never are."""

    def __init__(self, row: Observation, parent: "Step | None", is_leaf: bool) -> None:
        self.row = row
        self.parent = parent
        self.is_leaf = is_leaf
        self.name = row.name or ""
        self.attributes = _attributes(row.metadata)
        self.type = row.type
        if self.type in ("SPAN", "CHAIN", "EVENT"):
            kind = (label(self.attributes, _KINDS) or "").strip('"').lower() if self.attributes else ""
            self.type = "TOOL" if self.tool_name or TOOL_PREFIX.match(self.name) else _TYPES.get(kind, self.type)
            if self.type in ("SPAN", "EVENT") and parent and self._is_a_tool_by_hand():
                self.type = "TOOL"
        self.aside: bool = parent is not None and (parent.aside or self.type in _ASIDES)
        """It scores, screens or searches, and takes no part in the conversation."""
        self.tool: Step | None = parent and (parent if parent.type == "TOOL" else parent.tool)
        """The tool inside which it ran."""
        self.agent: str | None = self._agent_name() or (parent.agent if parent else None)

    def __str__(self) -> str:
        return f"{self.row.type.lower()} {self.name or self.row.id}"

    @property
    def tool_name(self) -> str | None:
        return label(self.attributes, _TOOL_NAMES) if self.attributes else None

    @property
    def failed(self) -> bool:
        return self.row.level == "ERROR" and not _CONTROL_FLOW.search(self.row.status_message or "")

    @property
    def waits(self) -> bool:
        """Whether it stopped the run to ask a person."""
        status, output = self.row.status_message, self.row.output
        if self.type == "GENERATION" and isinstance(output, str) and "mcp_approval_request" in output:
            return any(isinstance(part, Call) and not part.result for part in self.spoke)
        is_a_graph = self.parent is None or self.row.is_root or (self.type == "CHAIN" and self.parent.type != "CHAIN")
        if is_a_graph and isinstance(self.output, dict) and self.output.get("__interrupt__"):
            return True
        return bool(status and _INTERRUPT.search(status))

    @cached_property
    def dispatched(self) -> tuple[str, Any] | None:
        """The tool that it ran and, if given beside that, the arguments, where its own name does not tell."""
        metadata = self.row.metadata if isinstance(self.row.metadata, dict) else {}
        named = label(metadata, _TOOL_KEYS) or (metadata.get("node_type") == "tool" and label(metadata, ("node_name",)))
        is_dispatcher = DISPATCHER.fullmatch(self.name)
        if not is_dispatcher and not (self.is_leaf and _NAMES_ITS_TOOL.search(self.row.input or "", 0, 300)):
            # Metadata may be handed down from a step above, so only a tool of its own is taken at its word.
            is_own = self.row.type == "TOOL" and not self.tool and named == label(metadata, _TOOL_KEYS[:2])
            return (named, None) if named and (is_own or named in self.name) else None
        given = self.input if isinstance(self.input, dict) else {}
        values = given["args"] if isinstance(given.get("args"), list) else []
        fields = given["kwargs"] if isinstance(given.get("kwargs"), dict) and "args" in given else given
        lead = values[0] if values and isinstance(values[0], str) and " " not in values[0] else None
        lead = lead if "tool" in self.name.lower() or "function" in self.name.lower() else None
        named = named or lead or label(fields, _TOOL_KEYS)
        held = (parsed(value) for value in (*values[1:], *(fields.get(key) for key in _ARGUMENT_KEYS)))
        args = next((value for value in held if isinstance(value, dict)), None)
        named = named or (args is not None and label(fields, ("name", "function")))
        return (
            (named, args)
            if named and (is_dispatcher or named in self.name or (args is not None and self.output))
            else None
        )

    @cached_property
    def input(self) -> Any:
        return self._side("input", self.row.input)

    @cached_property
    def output(self) -> Any:
        return self._side("output", self.row.output)

    @cached_property
    def heard(self) -> list[Part]:
        """The messages in its input. All that a model is sent is a message, even bare text."""
        parts = self._messages("input", self.input, "user")
        if parts or self.type != "GENERATION":
            return parts
        if isinstance(self.input, list) and self.input and all(isinstance(item, str) for item in self.input):
            return [Said("user", self.input[-1])]
        if isinstance(self.input, dict) and (leaf := headline(self.input, REQUEST_WORDS)):
            return [*read_preamble(self.input), *read_history(self.input), Said("user", leaf.text)]
        return [Said("user", self.input)] if isinstance(self.input, str) else []

    @cached_property
    def spoke(self) -> list[Part]:
        """The messages in its output. All that a model returns is a message, even bare text."""
        parts = self._messages("output", self.output, "assistant")
        if parts or self.type != "GENERATION":
            return parts
        output = self.output[0] if isinstance(self.output, list) and len(self.output) == 1 else self.output
        if (calls := stood_for(output)) is not None:
            return calls
        return react([Said("assistant", as_text(output))]) if isinstance(output, str | int | float) else []

    @property
    def acts_as_a_model(self) -> bool:
        """Whether it is a plain function that took messages and returned one of a model's, in its vendor's form."""
        if self.type != "SPAN" or not self.is_leaf or not self.parent or self.aside or self.tool or not self.spoke:
            return False
        is_a_turn = all(isinstance(part, Call) or is_reply(part) for part in self.spoke)
        return is_a_turn and bool(user_turns(self.heard))

    @property
    def is_running(self) -> bool:
        row = self.row
        return not (row.ended_at or row.output or row.type == "EVENT" or row.id == trace_row_id(row.trace_id))

    def outlasts(self, other: "Step") -> bool:
        return bool(self.row.ended_at and other.row.ended_at and self.row.ended_at > other.row.ended_at)

    def lineage(self) -> list["Step"]:
        """Return the steps from the root down to this one."""
        steps = [self]
        while (parent := steps[-1].parent) is not None:
            steps.append(parent)
        return steps[::-1]

    def _is_a_tool_by_hand(self) -> bool:
        metadata = self.row.metadata if isinstance(self.row.metadata, dict) else {}
        is_marked = label(metadata, ("type", "kind", "span_type", "node_type")) in ("tool", "tool_call")
        if self.is_leaf and (is_marked or _AFFIXED.match(self.name)):
            return True
        ran = (
            self.dispatched if self.is_leaf or "tool" in self.name.lower() or DISPATCHER.fullmatch(self.name) else None
        )
        return ran is not None and not _names_a_step_before(self.name.replace(ran[0], ""))

    def _side(self, side: str, logged: Any) -> Any:
        value = payload(first(self.attributes, _ATTRIBUTES[side]) if logged is None and self.attributes else logged)
        return None if value in ("", "null", "None", "undefined") else value

    def _messages(self, side: str, value: Any, role: str) -> list[Part]:
        parts = read_parts(value, role)
        for prefix in _PREFIXES[side] if self.attributes else ():
            if flat := {k.removeprefix(prefix): v for k, v in self.attributes.items() if k.startswith(prefix)}:
                # Langfuse may cut attributes short, so they count only where they tell more.
                return max(parts, read_parts(payload(as_text(unflattened(flat))), role), key=_richness)
        return parts

    def _agent_name(self) -> str | None:
        named = self.attributes and label(self.attributes, ("gen_ai.agent.name", "agent.name", "agent_name"))
        return named or (self.name.removeprefix("invoke_agent ") if self.type == "AGENT" else None)


def in_order(observations: Sequence[Observation]) -> list[Step]:
    """Return each observation once, parents before children and siblings by time. Orphans go under a lone root."""
    rows = {row.id: row for row in observations}
    roots = [row for row in rows.values() if row.is_root and row.type not in ("GENERATION", "TOOL", *_ASIDES)]
    # The SDK drops the spans of libraries that it does not know, and so orphans those inside them.
    top = rows.get(trace_row_id(observations[0].trace_id)) or (roots[0] if len(roots) == 1 else None)
    children: dict[str | None, list[Observation]] = {}
    ordered = sorted(rows.values(), key=_moment)
    for row in ordered:
        parent_id = row.parent_id if row.parent_id in rows else top.id if top and row is not top else None
        children.setdefault(parent_id, []).append(row)
    seen: set[str] = set()
    # Rows whose parents form a loop are reached from no root, so every row is tried as one.
    return [
        step
        for row in (*children.get(None, ()), *ordered)
        if row.id not in seen
        for step in _descend(row, children, seen)
    ]


def within(steps: list[Step], outer: Iterable[Step]) -> set[Step]:
    """Return the outer steps and all that ran inside them."""
    found = set(outer)
    for step in steps:
        if step.parent in found:
            found.add(step)
    return found


def _richness(parts: list[Part]) -> tuple[bool, bool]:
    return any(isinstance(part, Call) for part in parts), any(isinstance(part, Said) for part in parts)


def _moment(row: Observation) -> tuple[Any, ...]:
    return row.started_at, row.ended_at or row.started_at, row.id


def _descend(root: Observation, children: dict[str | None, list[Observation]], seen: set[str]) -> Iterator[Step]:
    stack: list[tuple[Observation, Step | None]] = [(root, None)]
    while stack:
        row, parent = stack.pop()
        if row.id not in seen:
            seen.add(row.id)
            yield (step := Step(row, parent, row.id not in children))
            stack += [(child, step) for child in reversed(children.get(row.id, ()))]


def _attributes(metadata: Any) -> dict[str, Any]:
    """Return the span's attributes, which v3 nests in the metadata and v4 flattens into it."""
    if not isinstance(metadata, dict):
        return {}
    # Some libraries mark the attributes that hold content, as in lk.pii.chat_ctx.
    if "attributes" in metadata and isinstance(found := unpacked(metadata["attributes"]), dict):
        return {key.replace(".pii.", "."): value for key, value in found.items()}
    return {key[11:].replace(".pii.", "."): value for key, value in metadata.items() if key.startswith("attributes.")}
