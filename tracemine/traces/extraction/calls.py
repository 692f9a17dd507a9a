"""Each tool call once. The same call shows in a model's output, in every later input, and as a span of its own."""

import json
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Set
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

from tracemine.models.conversation import ToolCall
from tracemine.text import as_text
from tracemine.traces.arguments import holds, leaves, naming
from tracemine.traces.extraction.dialects import read_parts
from tracemine.traces.extraction.dialects.parts import Call, Part, Result, Said, kind_of, label
from tracemine.traces.extraction.dialects.plain import fed_back, react
from tracemine.traces.extraction.tree import DISPATCHER, TOOL_PREFIX, Step
from tracemine.traces.values import first, parsed, tells_of_an_error, unpacked

_BLOCK_KEYS = {"type", "block_type", "text", "json", "value", "annotations", "_meta", "meta"}
_ENVELOPE_KEYS = {"content", "isError", "is_error", "status", "toolUseId"}

_DECORATION = re.compile(
    rf"^{TOOL_PREFIX.pattern}|^(?:running tool|tool|function)[ :./]+"
    r"|^tool(?:[_-]call)?[_-](?!call$)"
    r"|\.(?:tool|_use|_?a?run|a?call|execute|invoke|__call__)$",
    re.IGNORECASE,
)
_NOT_A_CALL = re.compile(
    r"handoff\b|(?:running \d* ?|(?:execute|run|call|process|handle)[_ -])?(?:tools|tool[_ -]calls)$"
    r"|tool_?node$|\(merged",
    re.IGNORECASE,
)
_names_an_outcome = naming("result|response|output|end(?:ed)?|after|post|finish(?:ed)?|completed?")
_names_a_start = naming("start(?:ed)?|request(?:ed)?|trigger(?:ed)?")
_MOST_COMPARED = 30
UNNAMED = "tool"
"""The name of a call whose span says only that some tool ran."""
_TRANSPORT = re.compile(r"(?:GET|POST|PUT|PATCH|DELETE)\b|tools/call\b")
_CALL_IDS = ("gen_ai.tool.call.id", "ai.toolCall.id", "tool_call.id", "tool.id", "tool_call_id", "toolCallId")
_HOLDERS = ("kwargs", "arguments", "args", "input", "tool_input", "tool_args", "tool_kwargs", "parameters", "params")
_ABOUT_THE_CALL = {
    *_HOLDERS,
    *("name", "tool", "tool_name", "toolName", "type", "id", "tool_call_id", "call_id", "toolCallId"),
    "sanitize_inputs_outputs",
}

_MESSAGE_KEYS = {"role", "type", "kwargs", "lc_kwargs", "response", "messages", "update", "toolResult", "call_id"}

_in_order = json.JSONEncoder(sort_keys=True).encode

Queues = dict[Any, deque[Call]]


def paired(parts: Iterable[Part]) -> list[Part]:
    """Put each result on the call that it answers, and return the other parts and the results that found none."""
    waiting = _Waiting()
    rest: list[Part] = []
    previous = None
    for part in parts:
        if isinstance(part, Call):
            part.opens_message = part.opens_message or isinstance(previous, Result)
            waiting.add(part)
        previous = part
        if not (isinstance(part, Result) and waiting.answer(part)):
            rest.append(part)
    return [part for part in rest if not (isinstance(part, Call) and not part.result and waiting.is_restated(part))]


class Ledger:
    """The calls seen so far in a trace, its history included."""

    def __init__(self) -> None:
        self._by_identity: dict[tuple[str, str], list[Call]] = {}
        self._by_id: dict[tuple[str, str | None], Call] = {}
        self._waiting = _Waiting()

    def add(self, call: Call) -> None:
        self._by_identity.setdefault(_identity(call.name, call.args), []).append(call)
        self._by_id[call.name, call.id] = call
        if call.result is None:
            self._waiting.add(call)

    def is_echo(self, call: Call) -> bool:
        """Tell whether a call that a model just made was logged already, by a second layer of instrumentation."""
        known = self._by_id.get((call.name, call.id)) if call.id else None
        return known is not None and known.result is None and known.args == call.args

    def recap(self, parts: list[Part]) -> list[Part]:
        """Take the results from messages that retell the run. Return those parts without the calls that are known."""
        parts = paired(parts)
        keys = {part: _identity(part.name, part.args) for part in parts if isinstance(part, Call)}
        total, seen = Counter(keys.values()), Counter[tuple[str, str]]()
        fresh: list[Part] = []
        for part in parts:
            if isinstance(part, Result):
                fresh += [] if self._waiting.answer(part) else [part]
            elif isinstance(part, Call):
                # A retelling may leave out the start of the run, so repeats of one call are lined up from the end.
                same = self._by_identity.get(key := keys[part], [])
                index = max(0, len(same) - total[key]) + seen[key]
                seen[key] += 1
                known = same[index] if index < len(same) else None
                if not same and part.id and (namesake := self._by_id.get((part.name, part.id))):
                    known = namesake
                elif not same and part.result and (known := self._waiting.amended_to(part)):
                    self._by_identity[key] = [known]
                if known is None:
                    fresh.append(part)
                elif known.result is None:
                    known.result = part.result
            else:
                fresh.append(part)
        return fresh


def finished(call: Call, *, name_agent: bool) -> ToolCall:
    """Return a call with its result decoded, or with its error when it plainly failed."""
    value = error = None
    if call.result:
        told = unpacked(call.result.value)
        value, flagged = _unwrapped(parsed(told) if isinstance(told, str) and not _is_error(told) else told)
        if call.result.failed or flagged or _is_error(value):
            value, error = None, as_text(value) if value else "the call failed"
    return ToolCall(name=call.name, args=call.args, result=value, error=error, agent=call.agent if name_agent else None)


def match_spans(
    steps: list[Step], calls: list[Call], offered: Set[str] = frozenset()
) -> Iterator[tuple[Step, Call, bool]]:
    """Yield each tool span with its call, and whether that call is new. Adds what the span knows to the call."""
    names = {call.name for call in calls}
    spans = _tool_spans(steps, names, offered)
    unmatched = _Unmatched(steps, calls, set(spans.values()))
    ran: dict[Step, Call] = {}
    latest: dict[str, Call] = {}
    failed: dict[tuple[str, str], tuple[Call, Result | None]] = {}
    """The requested calls whose span failed, each with what the model was shown."""
    for step, name in spans.items():
        outer = ran.get(step.tool) if step.tool else ran.get(step.parent) if step.parent else None
        if outer and (outer.name == name or (name not in names and _is_layer(step, outer))):
            ran[step] = outer
            if outer.name == name or not outer.result:
                _add_outcome(outer, step)
        elif name in latest and _names_an_outcome(step.name if name == UNNAMED else step.name.replace(name, "")):
            _add_outcome(latest[name], step)
        elif call := unmatched.take(step, name if name in names else None):
            ran[step] = latest[name] = latest[UNNAMED] = call
            call.args = _arguments(step) if call.args is None else call.args
            if step.failed:
                failed[_identity(name, _arguments(step))] = call, call.result
            _add_outcome(call, step)
            yield step, call, False
        elif failed and (tried := failed.pop(key := _identity(name, _arguments(step)), None)):
            # The program tried again by itself, so the model made one call and saw how the last try ended.
            ran[step], tried[0].result = tried
            _add_outcome(ran[step], step)
            failed |= {key: tried} if step.failed else {}
        elif name not in names and (twin := next((c for c in unmatched.due[step] if _repeats(step, c)), None)):
            ran[step] = twin
        elif step.type == "TOOL" or (name not in names and step.is_leaf):
            call = Call(name, _arguments(step), _call_id(step), opens_message=True)
            ran[step] = latest[name] = latest[UNNAMED] = call
            _add_outcome(call, step)
            yield step, call, True
    if not all(call.result for call in calls):
        _find_results(steps, unmatched)


def _find_results(steps: list[Step], unmatched: "_Unmatched") -> None:
    """Give calls the results that the next model was told in words, or was shown from a plain span."""
    shown = ""
    for step in reversed(steps):
        due = [call for call in unmatched.due[step] if not call.result]
        if step.type == "GENERATION":
            shown = "\n".join(part.text for part in step.heard if isinstance(part, Said)) if due else ""
            if len(due) == 1 and step.heard and isinstance(step.heard[-1], Said):
                due[0].result = fed_back(step.heard[-1])
        elif due and shown and step.is_leaf and step.output and not step.spoke:
            values = _leaves(step.output)
            if values and all(value in shown for value in values) and values - _leaves(step.input):
                for call in [call for call in due if _was_given(step, call)][:1]:
                    _add_outcome(call, step)


def _repeats(step: Step, call: Call) -> bool:
    """Tell a second log of a call, under the name of the code that ran it."""
    return bool(step.output and call.result and parsed(call.result.value) == step.output and _was_given(step, call))


def is_spelt_out(step: Step, said: str) -> bool:
    """Tell whether a model's output has a span's name and all of its arguments, in whatever syntax."""
    if len(step.name) < 3 or not holds(said, step.name) or f'{step.name}":' in said:
        return False
    values = _leaves(_arguments(step))
    return bool(values) and all(step.name not in value and holds(said, value) for value in values)


def _leaves(value: Any) -> set[str]:
    return {str(leaf) for _, leaf in islice(leaves(value), _MOST_COMPARED)}


def _was_given(step: Step, call: Call) -> bool:
    """Tell whether a span's input has each of a call's arguments, under whatever names and beside whatever else."""
    given, wanted = "\n".join(_leaves(_arguments(step))), _leaves(call.args)
    return bool(wanted) and all(holds(given, value) for value in wanted)


def _is_layer(step: Step, outer: Call) -> bool:
    """Tell a second span around the same run, or the transport under it, from a tool that the tool used."""
    is_a_phase = DISPATCHER.fullmatch(step.name) and not step.dispatched
    if is_a_phase or _TRANSPORT.match(step.name) or outer.args == (args := _arguments(step)):
        return True
    same_result = step.output and outer.result and parsed(outer.result.value) == step.output
    return bool((args and _values(args) == _values(outer.args)) or (same_result and step.parent is step.tool))


def _values(args: Any) -> str:
    """Return arguments without their names, which a span lacks when they were passed by position."""
    if isinstance(args, dict) and isinstance(args.get("args"), list) and isinstance(args.get("kwargs"), dict):
        values = [*args["args"], *args["kwargs"].values()]
    else:
        values = list(args.values()) if isinstance(args, dict) else [args]
    return repr(sorted(map(as_text, values)))


def _identity(name: str, args: Any) -> tuple[str, str]:
    """Return what two sightings of one call share. Ids are often missing, and some models reuse them."""
    return name, _in_order(args or {})


class _Waiting:
    """Calls that have no result yet."""

    def __init__(self) -> None:
        self._queues: dict[tuple[str, str | None], deque[Call]] = {}
        self._answered: dict[str | None, Call] = {}

    def add(self, call: Call) -> None:
        for key in (("id", call.id), ("name", call.name), ("any", None)):
            self._queues.setdefault(key, deque()).append(call)

    def answer(self, result: Result) -> bool:
        """Give a result to the oldest call with its id, or failing an id, with its name."""
        by_id = ("id", result.call_id)
        known = result.call_id is not None and by_id in self._queues
        queue = self._queues.get(by_id if known else ("name", result.name) if result.name else ("any", None))
        while queue and queue[0].result is not None:
            queue.popleft()
        if not queue or (not known and result.call_id and queue[0].id):
            return False
        call = self._answered[result.call_id] = queue.popleft()
        call.result = result
        return True

    def amended_to(self, told: Call) -> Call | None:
        """Return a call that is retold with more arguments: defaults, the user's id, or all that its log left out."""
        queue = self._queues.get(("name", told.name), deque())
        if call := next((call for call in queue if call.args is None and call.result is None), None):
            call.args = told.args
            return call
        call = queue[-1] if queue else None
        if call and call.args and isinstance(call.args, dict) and isinstance(told.args, dict):
            return call if call.args.items() <= told.args.items() and call.result in (None, told.result) else None
        return None

    def is_restated(self, call: Call) -> bool:
        """Tell whether a call with no result repeats one that has it, id and all, as a summary of a step does."""
        twin = self._answered.get(call.id) if call.id else None
        return twin is not None and (twin.name, twin.args) == (call.name, call.args)


def _unwrapped(value: Any) -> tuple[Any, bool]:
    """Return a result without the content blocks of MCP and the model APIs, and whether they mark it as an error."""
    if isinstance(value, dict) and isinstance(value.get("content"), list):
        failed = True in (value.get("isError"), value.get("is_error")) or value.get("status") == "error"
        inner, _ = _unwrapped(value["content"])
        holds_more = any(item and key not in _ENVELOPE_KEYS for key, item in value.items())
        return (value if holds_more or inner is value["content"] else inner), failed
    blocks = value if isinstance(value, list) else [value]
    if not blocks or not all(_is_block(block, lone=block is value) for block in blocks):
        return value, False
    held = [first(block, ("text", "json", "value")) for block in blocks]
    inner = parsed(held[0]) if len(held) == 1 else "\n".join(map(as_text, held))
    return inner, kind_of(blocks[0]).startswith("error")


def _is_block(block: Any, *, lone: bool) -> bool:
    if not isinstance(block, dict) or not block or not block.keys() <= _BLOCK_KEYS:
        return False
    if "type" in block:
        return kind_of(block) in ("text", "json", "inputtext", "textblock", "textcontent", "errortext", "errorjson")
    return not lone and block.keys() <= {"text", "json"}


def _is_error(value: Any) -> bool:
    kind = kind_of(value) if isinstance(value, dict) else ""
    return kind == "executiondenied" or kind.endswith("toolresulterror") or tells_of_an_error(value)


def _tool_spans(steps: list[Step], requested: set[str], offered: Set[str]) -> dict[Step, str]:
    """Return the spans that are marked as tools or named after a requested one, each with its tool's name."""
    by_bare_name = {_bare(name): name for name in sorted(requested)}
    spans = {}
    for step in steps:
        name = _name(step, requested)
        if name not in requested and (step.type == "TOOL" or (step.is_leaf and step.type == "SPAN")):
            name = by_bare_name.get(_bare(name), name)
        is_tool = (
            name in requested
            or (name in offered and step.is_leaf)
            or (step.type == "TOOL" and not _NOT_A_CALL.match(name))
        )
        if is_tool and (not step.aside or step.type == "RETRIEVER"):
            spans[step] = name
    # A span that no model asked for, around ones that it did, is the loop that runs them.
    loops = {step.parent for step, name in spans.items() if name in requested}
    spans = {step: name for step, name in spans.items() if name in requested or step not in loops}
    return dict(_without_phases(spans)) if len(spans) > 1 else spans


def _without_phases(spans: dict[Step, str]) -> Iterator[tuple[Step, str]]:
    """Beside a tool's own span, the news that it began or ended is no call. It may have the result, though."""
    phases = {
        s for s in spans if (_names_a_start(s.name) or _names_an_outcome(s.name)) and DISPATCHER.fullmatch(s.name)
    }
    ran = {
        (step.parent, each) for step, name in spans.items() if phases and step not in phases for each in (name, UNNAMED)
    }
    previous = None
    for step, name in spans.items():
        if step not in phases:
            previous = step
        elif (step.parent, name) in ran and not (_names_an_outcome(step.name) and previous and previous.output is None):
            continue
        yield step, name


class _Unmatched:
    """The requested calls that no span has claimed. Each is queued under every key by which a span may find it."""

    def __init__(self, steps: list[Step], calls: list[Call], spanned: set[str]) -> None:
        self._steps = steps
        self._calls = calls
        self._spanned = spanned
        self._taken: set[Call] = set()
        self._by_id = self._queues(lambda call: [(call.name, call.id), (None, call.id)] if call.id else [])

    @cached_property
    def due(self) -> dict[Step, list[Call]]:
        """For each step, the calls that the last model before it asked for."""
        known, due, asked = set(self._calls), {}, list[Call]()
        for step in self._steps:
            due[step] = asked
            if step.type == "GENERATION":
                asked = [part for part in step.spoke if isinstance(part, Call) and part in known][:_MOST_COMPARED]
        return due

    @cached_property
    def _by_content(self) -> Queues:
        # A call may go to a span of another name only when no span bears its own.
        return self._queues(
            lambda call: [_identity(call.name if call.name in self._spanned else "", call.args), call.name]
        )

    @cached_property
    def _by_likeness(self) -> Queues:
        def keys(call: Call) -> list[Any]:
            told = [("result", as_text(parsed(call.result.value)))] if call.result else []
            return [] if call.name in self._spanned else [_values(call.args), *told]

        return self._queues(keys)

    def take(self, step: Step, name: str | None) -> Call | None:
        """Claim a span's call. With no name, as when the span's is one that no model used, by what else it shares."""
        if (key := (name, _call_id(step))) in self._by_id:
            return self._next(self._by_id[key])
        args = _arguments(step)
        if name is None:
            return (
                (args and self._next(self._by_content.get(_identity("", args))))
                or (args and self._next(self._by_likeness.get(_values(args))))
                or (step.output and self._next(self._by_likeness.get(("result", as_text(step.output)))))
                or self._next_due(step, None)
            )
        same = self._next(self._by_content.get(_identity(name, args)))
        return same or self._next_due(step, name) or self._next(self._by_content.get(name))

    def _next_due(self, step: Step, name: str | None) -> Call | None:
        """Claim a call that was just asked for, if the span has its arguments or logs nothing that could differ."""
        due = (call for call in self.due[step] if (call.name == name if name else call.name not in self._spanned))
        is_blank = step.input is None and step.output is None and not _arguments(step)
        return self._next(deque(call for call in due if is_blank or call.args is None or _was_given(step, call)))

    def _queues(self, keys: Callable[[Call], list[Any]]) -> Queues:
        queues: Queues = {}
        for call in self._calls:
            for key in keys(call):
                queues.setdefault(key, deque()).append(call)
        return queues

    def _next(self, queue: deque[Call] | None) -> Call | None:
        while queue:
            if (call := queue.popleft()) not in self._taken:
                self._taken.add(call)
                return call
        return None


def _name(step: Step, requested: set[str]) -> str:
    if step.type == "GENERATION":
        return ""
    if step.name in requested:
        return step.name
    name = step.tool_name or _DECORATION.sub("", step.name).strip("'\" ") or step.name
    if step.type != "TOOL" or name in requested:
        return name
    if step.dispatched:
        return step.dispatched[0]
    name = UNNAMED if not step.tool_name and DISPATCHER.fullmatch(step.name) else name
    if isinstance(step.input, dict) and step.input.keys() <= _ABOUT_THE_CALL and first(step.input, _HOLDERS):
        name = label(step.input, ("tool_name", "toolName", "tool", "name")) or name
    return name or UNNAMED


@lru_cache(maxsize=1024)
def _bare(name: str) -> str:
    """Return a name's letters, without a verb or a server that one side puts before it, as in Weather-get_forecast."""
    bare = re.split(r"[.:/]|__|^[A-Z]\w*-", name)[-1]
    return re.sub(r"^(?:execute|run|call|invoke|handle)(?=.{5})|[\W_]", "", bare.lower())


def _call_id(step: Step) -> str | None:
    metadata = step.row.metadata if isinstance(step.row.metadata, dict) else {}
    return label(metadata, _CALL_IDS) or label(step.attributes, _CALL_IDS)


def _arguments(step: Step) -> Any:
    """Return a tool's arguments without what a decorator or a framework wraps them in."""
    if step.dispatched and step.dispatched[1] is not None:
        return step.dispatched[1]
    if step.input is None and isinstance(step.row.metadata, dict):
        return parsed(first(step.row.metadata, (*_HOLDERS, "tool.input")))
    given = step.input
    if isinstance(given, list) and len(given) == 1 and isinstance(given[0], dict):
        given = given[0]
    if not isinstance(given, dict):
        return given
    if (order := label(given, ("tool_string",))) and isinstance(made := react([Said("assistant", order)])[0], Call):
        return made.args
    if given.keys() == {"role", "content"} or given.keys() == {"role", "content", "id"}:
        return parsed(given["content"])
    return _held(given, step) if given.keys() <= _ABOUT_THE_CALL else given


def _held(given: dict[str, Any], step: Step) -> Any:
    """Return the arguments in an object that describes a call."""
    if isinstance(values := given.get("args"), list) and isinstance(named := given.get("kwargs"), dict):
        schema = parsed(step.attributes.get("tool.parameters"))
        names = schema.get("properties", schema) if isinstance(schema, dict) else {}
        if not values or (isinstance(names, dict) and len(values) <= len(names)):
            return dict(zip(names or (), values, strict=False)) | named
        if named:
            return given
    for key in _HOLDERS:
        held = parsed(given.get(key))
        held = held[0] if isinstance(held, list) and len(held) == 1 else held
        if held and isinstance(held, dict):
            return held
    return given


def _add_outcome(call: Call, step: Step) -> None:
    """The result that the model was shown stands, unless it was paired with the call by order alone."""
    if step.failed:
        told, status = call.result.value if call.result else None, step.row.status_message or ""
        if not told and step.output and status not in (logged := as_text(step.output)):
            told = f"{status}\n{logged}"
        call.result = Result(told or step.output or status, failed=True)
    elif not (call.result and (call.result.call_id or call.result.failed)) and step.output is not None:
        call.result = _result(step.output)


def _result(output: Any) -> Result:
    if isinstance(output, dict) and "tool_name" in output and "raw_output" in output:
        return Result(output["raw_output"], failed=output.get("is_error") is True)
    if isinstance(output, str) or (isinstance(output, dict) and _MESSAGE_KEYS.isdisjoint(output)):
        return Result(output)
    results = [part for part in read_parts(output, "tool") if isinstance(part, Result)]
    return results[0] if len(results) == 1 else Result(output)
