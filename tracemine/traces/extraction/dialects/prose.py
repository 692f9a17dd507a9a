"""Conversations written out as text: `role:` lines, chat templates, and ReAct's Action and Observation."""

import re

from tracemine.traces.extraction.dialects.chat import ROLES
from tracemine.traces.extraction.dialects.parts import Call, Part, Result, Said
from tracemine.traces.extraction.values import parsed

_SPEAKER = re.compile(
    r"^(system|user|human|assistant|ai|tool): ?"
    r"|<\|(?:im_start|start_header_id)\|>(system|user|assistant|tool)(?:<\|end_header_id\|>)?",
    re.IGNORECASE | re.MULTILINE | re.ASCII,
)
_END_OF_TURN = re.compile(r"<\|(?:im_end|eot_id|begin_of_text)\|>")
_ACTION = re.compile(r"^Action: *([^\n]{1,100})\n{1,3}Action Input: *", re.MULTILINE)
_OBSERVATION = re.compile(r"^Observation:\s?", re.MULTILINE)
_FINAL = re.compile(r"^(?:Final Answer|Answer): *", re.MULTILINE)


def transcript(text: str) -> list[Part] | None:
    """Read text that begins with a speaker's role."""
    if not _SPEAKER.match(text.removeprefix("<|begin_of_text|>").lstrip()):
        return None
    pieces = _SPEAKER.split(_END_OF_TURN.sub("", text).lstrip())
    parts: list[Part] = []
    for plain, templated, said in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        role = ROLES[(plain or templated).lower()]
        if said := said.strip():
            parts.append(Result(said) if role == "tool" else Said(role, said))
    return parts


def react(parts: list[Part]) -> list[Part]:
    """Turn the actions, observations and final answer that are written in text into parts of their own."""
    read: list[Part] = []
    for part in parts:
        if not isinstance(part, Said) or part.role == "system":
            read.append(part)
        elif part.role == "assistant":
            read += _steps(part) if "Action Input:" in part.text else [_without_thought(part)]
        elif read and isinstance(read[-1], Call) and (found := _OBSERVATION.match(part.text)):
            read.append(Result(part.text[found.end() :].strip()))
        else:
            read.append(part)
    return read


def _steps(said: Said) -> list[Part]:
    _, *steps = _ACTION.split(said.text)
    parts: list[Part] = []
    for name, rest in zip(steps[::2], steps[1::2], strict=True):
        args, *observed = _OBSERVATION.split(rest, maxsplit=1)
        parts.append(Call(name.strip(), parsed(args.strip().strip("`").removeprefix("json").strip())))
        if observed and (outcome := observed[0].partition("\nThought:")[0].strip()):
            parts.append(Result(outcome))
    return parts or [said]


def _without_thought(said: Said) -> Said:
    text = said.text
    if text.startswith("<think>") and "</think>" in text:
        return Said(said.role, text.partition("</think>")[2].strip())
    if (text.startswith("Thought:") or "Final Answer:" in text) and (found := _FINAL.search(text)):
        return Said(said.role, text[found.end() :].strip())
    return said
