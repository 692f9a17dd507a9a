"""From any tree of observations to the conversation that it records.

tree.py orders the rows, dialects/ reads their payloads, opening.py finds the request and answer.py the answer, both by
the weighing in evidence.py, timeline.py what lies between, and sessions.py the turns under one span. No rule names a
framework. The JMESPath expressions in [pull] have the last word.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Any

from tracemine.config import PullSettings
from tracemine.errors import InputError
from tracemine.models.conversation import Message, ToolCall
from tracemine.models.trace import Observation, Trace
from tracemine.text import as_text
from tracemine.traces.arguments import naming
from tracemine.traces.extraction.answer import find_answer, waiting_step
from tracemine.traces.extraction.calls import finished, paired
from tracemine.traces.extraction.dialects import read_parts, read_preamble
from tracemine.traces.extraction.dialects.chat import definitions
from tracemine.traces.extraction.dialects.parts import Call, Definition, Part, Said, call, label, last_words, user_turns
from tracemine.traces.extraction.opening import find_opening
from tracemine.traces.extraction.sessions import split_turns
from tracemine.traces.extraction.timeline import find_timeline
from tracemine.traces.extraction.tree import Step, in_order
from tracemine.traces.extraction.wording import is_for_a_person
from tracemine.traces.values import first, unpacked

_HANDOFF = re.compile(r"(?:transfer|transfer_back|handoff|hand_off)_to_(.+)|hand_?off")
_names_a_chore = naming(
    r"(?:auto|generate|gen|chat)?titl(?:e|er|ing)|titlegen(?:erator|eration)?|(?:llm)?judge(?:ment)?|evaluat\w+"
    r"|(?:safe|llama)?guard(?:rail)?|moderat(?:e|ion|or)|suggest\w*|follow ?up|classif(?:y|ier|ication)|intent(?:ion)?"
    r"|sentiment|tts|text to speech|(?:extract|update|save|store) (?:memory|memorie|fact)|memory (?:extraction|update)"
)

_LABELS = ("project_id", "environment", "user_id", "session_id", "release")
_TOOL_LISTS = ("gen_ai.tool.definitions", "ai.prompt.tools")
_SYSTEM_PROMPTS = ("gen_ai.system_instructions", "system_prompt")
_CUT_OFF = re.compile(r"""easons?\\?["']: ?["']?\[?\\?["'](?i:length|max_tokens|max_output_tokens)\b""")

_PARTS = ("request", "answer", "history", "tool_calls")


@dataclass
class _Reading:
    history: list[Part]
    request: str | None
    parts: list[Part]
    """What follows the request."""
    found_in: dict[str, str]
    guesses: dict[str, str]
    generations: list[Step]
    own: list[Step]
    """The generations that take part in the conversation."""
    last: Step | None
    """The one that ended it."""


def extract(observations: Sequence[Observation], settings: PullSettings) -> Trace:
    """Return the trace that one or more observations make up. Whatever cannot be found is left unset."""
    steps = in_order(observations)
    read = _read_turns(steps) or _read(steps, steps[0])
    found_in, own = read.found_in, read.own
    history, request, parts = _overridden(settings, steps, read.history, read.request, read.parts, found_in)

    agents = [agent for agent, _ in groupby(step.agent for step in own if step.agent)]
    callers = {part.agent for part in parts if isinstance(part, Call)} | {step.agent for step in read.generations}
    name_agents = len(callers - {None}) > 1
    earlier = _messages(history, name_agents)
    prompted = islice((step for step in own if step.heard), 1)
    system, tools = _preamble([*prompted, *own[-1:], *(own[0].lineage() if own else steps[:1])])
    return Trace(
        messages=(*earlier, *_messages([*_asked(request), *parts], name_agents)),
        inherited=len(earlier),
        system=system,
        tool_definitions=tools,
        handoffs=_handoffs(parts) or tuple(agents[1:]),
        found_in=found_in,
        guesses={part: at for part, at in read.guesses.items() if not found_in.get(part, "").startswith("[pull]")},
        paused=waiting_step(steps, read.last) is not None,
        **_facts(steps, read.last),
    )


def _read_turns(steps: list[Step]) -> _Reading | None:
    """Return the turns under one span as one conversation. Steps that answer nobody were no turns."""
    turns = [_read(turn, steps[0]) for turn in split_turns(steps)]
    if not turns or not all(is_for_a_person(last_words(turn.parts) or "") for turn in turns[:-1]):
        return None
    parts = [*turns[0].parts, *(part for turn in turns[1:] for part in (*_asked(turn.request), *turn.parts))]
    # The span around the turns may hold the last reply, or an earlier one.
    answer = None if last_words(parts) else find_answer(steps[:1], steps[:1], None, [], turns[-1].request)
    if answer and not answer.is_guess and Said("assistant", answer.text) not in parts:
        parts.append(Said("assistant", answer.text))
        turns[-1].found_in["answer"] = f"{answer.path} of {answer.step}"
    last = next((step for step in steps if turns[-1].last and step.row is turns[-1].last.row), None)
    return replace(turns[-1], history=turns[0].history, request=turns[0].request, parts=parts, last=last)


def _read(steps: list[Step], root: Step) -> _Reading:
    generations = _generations(steps)
    own = [step for step in generations if not step.tool]
    own = [step for step in own if not _is_chore(step)] or own
    last = next((step for step in reversed(own) if step.output or step.spoke or step.failed), None)
    opening = find_opening(steps, own)
    around = last.lineage()[:-1] if last else _outer_steps(steps, opening.step)

    timeline = find_timeline(steps, generations, around, opening)
    request, parts = opening.request, timeline.parts
    found_in = {"request": f"{opening.path} of {opening.step}"} if opening.step else {}
    found_in |= {"history": f"input of {opening.history_in}"} if opening.history_in else {}
    guesses = {"request": _expression(opening.step, opening.path, root)} if opening.step and opening.is_guess else {}
    if timeline.asked_again:
        guesses["request"] = _expression(timeline.asked_again, "input", root)
    if any(isinstance(part, Call) for part in parts):
        found_in["tool_calls"] = " and ".join(timeline.found_in)
    if timeline.doubt:
        guesses["tool_calls"] = f"observations[?{timeline.doubt}].{{name: name, args: input, result: output}}"
    if timeline.is_transcript:
        found_in["request"] = next(iter(timeline.found_in))
        found_in |= {"answer": found_in["request"]} if last_words(parts) else {}
        guesses.clear()
    asking = _left_open(parts, last) if timeline.is_transcript else [request, *user_turns(parts).values()][-1]
    if (asking or not timeline.is_transcript) and (answer := find_answer(steps, around, last, own, asking)):
        # A message that sums up the turn has its text before its calls.
        if (
            len(own) < 2
            and answer.is_guess
            and parts
            and isinstance(said := parts[0], Said)
            and said.text == answer.text
        ):
            parts = parts[1:]
        parts, found_in["answer"] = [*parts, Said("assistant", answer.text)], f"{answer.path} of {answer.step}"
        guesses |= {"answer": _expression(answer.step, answer.path, root)} if answer.is_guess else {}
    return _Reading(paired(opening.history), request, parts, found_in, guesses, generations, own, last)


def _asked(request: str | None) -> list[Part]:
    return [] if request is None else [Said("user", request)]


def _left_open(transcript: list[Part], last: Step | None) -> str | None:
    """Return the turn at which a transcript stops, if it was logged before the last model answered that."""
    turn = user_turns(transcript[-1:]).get(0)
    is_news = last and turn in user_turns(last.heard).values() and not any(part in transcript for part in last.spoke)
    return turn if is_news else None


def _is_chore(generation: Step) -> bool:
    """Tell a call that names, grades or screens the conversation from one that takes part in it."""
    parent = generation.parent
    return _names_a_chore(generation.name) or bool(parent and parent.parent and _names_a_chore(parent.name))


def _generations(steps: list[Step]) -> list[Step]:
    """Return the calls to a model. A generation around others only sums them up."""
    found = [step for step in steps if step.type == "GENERATION" and not step.aside]
    if not found:
        found = [step for step in steps if step.acts_as_a_model]
        for step in found:
            step.type = "GENERATION"
    wrappers: set[Step] = set()
    for step in found:
        if step.row.output is not None or step.spoke:
            parent = step.parent
            while parent and parent not in wrappers and parent.type not in ("TOOL", "AGENT"):
                wrappers.add(parent)
                parent = parent.parent
    return [step for step in found if step not in wrappers]


def _outer_steps(steps: list[Step], asked: Step | None) -> list[Step]:
    """Return where the answer may be when no model gave one: the latest root, the step that was asked, an agent."""
    roots = [step for step in reversed(steps) if step.parent is None and step.type != "TOOL"]
    inner = [step for step in steps if step.parent and not step.tool and step.type in ("AGENT", "CHAIN")]
    logged = [step for step in steps if step.parent and step.parent.parent is None and step.row.is_root]
    # Several steps side by side are stages of the run, and none of them is the whole.
    logged = [] if len(logged) > 1 else [*logged, *(asked.lineage()[1:] if asked else ())]
    return [*roots, *logged, *(step for step in inner if not step.aside and step.spoke)]


def _messages(parts: Iterable[Part], name_agents: bool) -> list[Message]:
    """Return the parts as messages, with calls on the assistant's text that comes just before them."""
    drafts: list[tuple[Any, str | None, list[ToolCall]]] = []
    for part in parts:
        if isinstance(part, Said) and part.role in ("user", "assistant") and part.text.strip():
            drafts.append((part.role, part.text, []))
        elif isinstance(part, Call):
            if not drafts or drafts[-1][0] == "user" or (part.opens_message and drafts[-1][2]):
                drafts.append(("assistant", None, []))
            drafts[-1][2].append(finished(part, name_agent=name_agents))
    return [Message(role=role, content=text, tool_calls=tuple(calls)) for role, text, calls in drafts]


def _handoffs(parts: list[Part]) -> tuple[str, ...]:
    agents = (
        (isinstance(part.args, dict) and label(part.args, ("agent_name", "agent", "to_agent"))) or found[1]
        for part in parts
        if isinstance(part, Call) and (found := _HANDOFF.fullmatch(part.name))
    )
    return tuple(filter(None, agents))


def _facts(steps: list[Step], last: Step | None) -> dict[str, Any]:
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


def _preamble(steps: list[Step]) -> tuple[str | None, tuple[Any, ...]]:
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
        tools = tools or tuple({p.name: p.tool for p in parts if isinstance(p, Definition)}.values())
        if system and tools:
            break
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
    failed = [step for step in steps if step.failed and step.type != "TOOL" and not step.tool]
    # One exception marks every step that it passes through.
    named = {step.row.status_message or step.name: step for step in failed}
    return tuple(f"{step.name}: {step.row.status_message or 'failed'}" for step in named.values())


def _is_orphan(step: Step) -> bool:
    return not step.row.is_root and (step.parent is None or step.parent.row.id != step.row.parent_id)


def _document(steps: list[Step]) -> dict[str, Any]:
    """Return what an expression searches: the root's fields, and those of each step under `observations`."""
    rows = [
        {"name": s.name, "type": s.row.type, "input": s.input, "output": s.output, "metadata": s.row.metadata}
        for s in steps
    ]
    return rows[0] | {"observations": rows}


def _expression(step: Step, path: str, root: Step) -> str:
    """Return the expression that finds a place in a step."""
    name = step.name.replace("'", "\\'")
    return path if step.row is root.row else f"observations[?name=='{name}'] | [-1].{path}"


def _overridden(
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
