"""Payloads that hold no message objects.

In a plain object, such as a function's arguments, a key's meaning points to the text. In plain text, the conversation
is written out as `role:` lines, a chat template, or ReAct's Action and Observation.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from tracemine.traces.arguments import spaced
from tracemine.traces.extraction.dialects.chat import ROLES
from tracemine.traces.extraction.dialects.parts import Call, Part, Result, Said, label
from tracemine.traces.values import first, parsed

# Most telling first.
REQUEST_WORDS = (
    *("question", "utterance", "message", "msg", "query", "prompt", "input", "request", "task", "transcript"),
    *("text", "content", "body", "instruction", "goal", "q"),
)
ANSWER_WORDS = (
    *("answer", "reply", "replies", "response", "output", "completion", "result", "raw", "text", "content", "message"),
    *("generation", "summary", "report"),
)
_TRANSLATED = {
    **dict.fromkeys(("pregunta", "pergunta", "frage", "domanda", "consulta"), "question"),
    **dict.fromkeys(("mensaje", "mensagem", "nachricht", "messaggio"), "message"),
    **dict.fromkeys(("respuesta", "resposta", "antwort", "reponse", "risposta"), "answer"),
}
_ABOUT = {"id", "ids", "type", "name", "format", "mode", "model", "status", "time", "version", "url", "path", "key"}
_ABOUT |= {"template", "reason", "count", "tokens", "language", "at"}
_ELSEWHERE = {
    *("system", "history", "context", "metadata", "config", "tools", "headers", "error", "documents", "sources"),
    *("nodes", "usage", "expected", "schema", "previous", "steps", "developer", "reasoning", "thinking"),
}
_OBJECT_REPR = re.compile(r"<[\w. <>\[\]]{1,200}>$|\[object \w+\]$|[A-Z][\w.]*\((?:\s*\w+=|\))|\w+=(?:['\"\[]|\w+\()")

_SPEAKER = re.compile(
    r"^(system|user|human|assistant|ai|tool): ?"
    r"|<\|(?:im_start|start_header_id)\|>(system|user|assistant|tool)(?:<\|end_header_id\|>)?",
    re.IGNORECASE | re.MULTILINE | re.ASCII,
)
_END_OF_TURN = re.compile(r"<\|(?:im_end|eot_id|begin_of_text)\|>")
_ACTION = re.compile(r"^Action: *([^\n]{1,100})\n{1,3}Action Input: *", re.MULTILINE)
_OBSERVATION = re.compile(r"^Observation:\s?", re.MULTILINE)
FED_BACK = re.compile(
    r"(?!\s*<)\W*(?:(?:tool|function|search)[ _](?:\S+ )?(?:result|output|return|response)|observation"
    r"|result(?= of | from |:))(?:[^:\n{\[]{0,40}:|\w*\]?)\s*",
    re.IGNORECASE,
)
_WRITTEN_ORDER = re.compile(r"^(?:action|tool|call)(?:[ _]call)?(?: \d+)?: *([\w.]+) ?([:(\[].*)", re.I | re.MULTILINE)
_PLACEHOLDER = re.compile(
    r"[\[(<]?(?:\d+ )?(?:(?:tool|function)[ _](?:calls?|use)(?:\(s\))?(?: requested| made)?)"
    r"(?:: ?\[?((?:'?[\w.-]+'?(?:, ?|(?=\W*$)))+)\]?)?[\])>]?",
    re.IGNORECASE,
)
_FENCED = re.compile(r"```(?:json)?([^`]*)```")
_ORDER_NAMES = ("tool", "tool_name", "function", "function_name", "action")
_ORDER_ARGS = ("action_input", "tool_input", "tool_args", "args", "arguments", "parameters", "params", "input")
_REMARKS = {*_ORDER_NAMES, "thought", "thinking", "reasoning", "reason", "rationale", "explanation", "confidence"}
_TAGGED_CALL = re.compile(r"<tool_call>([^<]*(?:<(?!/?tool_call>)[^<]*)*)</tool_call>")
_INVOKED = re.compile(r"""<(?:invoke name="|function=)([\w.-]+)"?>(.*?)(?:</(?:invoke|function)>|\Z)""", re.DOTALL)
_PARAMETER = re.compile(r"""<parameter(?: name="|=)([\w.-]+)"?>(.*?)(?:</parameter>|\Z)""", re.DOTALL)
_TAGGED_RESULT = re.compile(r"<tool_response>([^<]*(?:<(?!/?tool_response>)[^<]*)*)</tool_response>")
_NO_NAME = re.compile(r"[,\[]")
# Some chat templates open the tag themselves, so that the model only closes it.
_REASONING = re.compile(
    r"\s*<(think|thinking|thought|reasoning|scratchpad)>.*?</\1>|[^<`]*</think>|.*<\|channel\|>final<\|message\|>",
    re.DOTALL,
)
_WRAPPED = re.compile(r"<(answer|response|final_answer)>(.*)</\1>", re.DOTALL)
_FINAL = re.compile(r"^(?:Final Answer|Answer): *", re.MULTILINE)


@dataclass(slots=True)
class Leaf:
    path: str
    text: str
    rank: int
    """How strongly its key suggests the text that is sought; 0 is not at all."""
    is_listed: bool = False
    """It is one of several like it, as a passage or an earlier turn is."""


def is_object_repr(text: str) -> bool:
    """Tell what a logger makes of an object that it cannot serialise from something that was said."""
    return bool(_OBJECT_REPR.match(text))


def headline(value: Any, words: tuple[str, ...]) -> Leaf | None:
    """Return the text directly under an object's most telling key, if that is one of the words."""
    texts = {key: item for key, item in value.items() if isinstance(item, str)} if isinstance(value, dict) else {}
    return max((leaf for leaf in leaves(texts, words) if leaf.rank), key=lambda leaf: leaf.rank, default=None)


def leaves(
    value: Any, words: tuple[str, ...], path: str = "", rank: int = 0, depth: int = 5, listed: bool = False
) -> Iterator[Leaf]:
    """Yield each string, down to a depth, that could be the text that the words name."""
    if isinstance(value, str):
        if depth and isinstance(inner := parsed(value), dict):
            yield from leaves(inner, words, path, rank, depth - 1, listed)
        elif value.strip() and not is_object_repr(value):
            yield Leaf(path, value, rank, listed)
    elif isinstance(value, int | float) and not isinstance(value, bool) and rank == len(words):
        yield Leaf(path, str(value), rank, listed)
    elif isinstance(value, list) and depth:
        # A function's arguments, and the several values that it returns, are each of their own kind.
        is_tuple = path == ".args" or (not path and len(value) < 6 and any(isinstance(item, str) for item in value))
        kinds = [label(item, ("type",)) if isinstance(item, dict) else None for item in value]
        alike = Counter(kinds)
        for index, (item, kind) in enumerate(zip(value, kinds, strict=True)):
            # So is a block or an event of a type that no other has, unless it is somebody's turn.
            is_one = len(value) == 1 or is_tuple or (kind and alike[kind] == 1 and kind not in ROLES)
            yield from leaves(
                item, words, f"{path}[{index}]", rank * (len(value) == 1), depth - 1, listed or not is_one
            )
    elif isinstance(value, dict) and depth:
        for key, item in value.items():
            if (own := _rank(key, words)) is not None:
                step = key if key.isascii() and key.isidentifier() else json.dumps(key, ensure_ascii=False)
                yield from leaves(item, words, f"{path}.{step}", own, depth - 1, listed)


@lru_cache(maxsize=4096)
def _rank(key: str, words: tuple[str, ...]) -> int | None:
    """Return how strongly a key suggests the text that the words name, or None if it holds something else."""
    spelt = [_TRANSLATED.get(word, word) for word in spaced(key).split()]
    if _ELSEWHERE.intersection(spelt) or _ABOUT.intersection(spelt[-1:]):
        return None
    return max((len(words) - words.index(word) for word in spelt if word in words), default=0)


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
        if (told := fed_back(part)) and read and isinstance(said := read[-1], Said) and said.role == "assistant":
            # Only its result shows that a text in a form of the application's own was a call.
            made = orders(said.text)
            read[-1:] = [*made, told] if len(made) == 1 else [said, part]
        elif told and read and isinstance(read[-1], Call):
            read.append(told)
        elif not isinstance(part, Said) or part.role == "system":
            read.append(part)
        elif part.role == "assistant":
            read += _steps(part) if "Action Input:" in part.text else _tagged(part) or [_spoken(part)]
        elif read and isinstance(read[-1], Call | Result) and part.text.lstrip().startswith("<tool_response>"):
            read += [Result(text.strip()) for text in _TAGGED_RESULT.findall(part.text)]
        else:
            read.append(part)
    return read


def fed_back(part: Part) -> Result | None:
    """Return a tool's result, which a program may pass to its model as the user's or the system's words."""
    if isinstance(part, Said) and part.role != "assistant" and (found := FED_BACK.match(part.text)):
        return Result(part.text[found.end() :].strip())
    return part if isinstance(part, Result) else None


def orders(said: Any, depth: int = 3) -> list[Call]:
    """Return what a model may have asked for in JSON, or on a line, of the application's own design."""
    if isinstance(said, str):
        text, said = said, parsed(fenced[1].strip() if (fenced := _FENCED.search(said)) else said)
        if isinstance(said, str):
            return [Call(name, _written_args(rest.strip())) for name, rest in _WRITTEN_ORDER.findall(text)]
    if isinstance(said, dict):
        args = first(said, _ORDER_ARGS)
        if name := label(said, _ORDER_NAMES if args is None else (*_ORDER_NAMES, "name")):
            args = {key: item for key, item in said.items() if key not in _REMARKS} if args is None else parsed(args)
            # An action with nothing to act on is a router's choice.
            return [Call(name, args)] if args or name != said.get("action") or first(said, _ORDER_ARGS) == {} else []
        said = list(said.values())
    inner = said if isinstance(said, list) and depth else ()
    return [made for item in inner if isinstance(item, dict | list) for made in orders(item, depth - 1)]


def stood_for(output: Any) -> list[Part] | None:
    """Return the calls that a note names, if that is all that was logged of a model's turn, as in [tool call: find]."""
    found = isinstance(output, str) and len(output) < 200 and _PLACEHOLDER.fullmatch(output.strip())
    return [Call(name, None) for name in re.findall(r"[\w.-]+", found[1] or "")] if found else None


def _written_args(text: str) -> Any:
    if text[0] == "(" and isinstance(named := parsed(f"Call{text}"), dict):
        return {key: item for key, item in named.items() if (key, item) != ("type", "Call")}
    return parsed(text[1:].strip() if text[0] == ":" else text[1:-1])


def _tagged(said: Said) -> list[Part]:
    """Return the calls of an open model whose server leaves them in the text."""
    if "</" not in said.text:
        return []
    orders = (parsed(text.strip()) for text in _TAGGED_CALL.findall(said.text))
    return [
        Call(name, parsed(first(order, _ORDER_ARGS)))
        for order in orders
        if isinstance(order, dict) and (name := label(order, ("name",)))
    ] or [
        Call(name, {key: parsed(text.strip()) for key, text in _PARAMETER.findall(held)} or parsed(held.strip()) or {})
        for name, held in _INVOKED.findall(_FENCED.sub("", said.text))
    ]


def _steps(said: Said) -> list[Part]:
    _, *steps = _ACTION.split(said.text)
    parts: list[Part] = []
    for name, rest in zip(steps[::2], steps[1::2], strict=True):
        if _NO_NAME.search(name):
            continue  # A reminder of the format.
        args, *observed = _OBSERVATION.split(rest, maxsplit=1)
        parts.append(Call(name.strip(), parsed(args.strip().strip("`").removeprefix("json").strip())))
        if observed and (outcome := observed[0].partition("\nThought:")[0].strip()):
            parts.append(Result(outcome))
    return parts or [said]


def without_thought(text: str) -> str:
    """Return a model's text without the reasoning that it began with."""
    if ("</" in text or "<|" in text) and (found := _REASONING.match(text)):
        text = text[found.end() :].strip()
        return wrapped[2].strip() if (wrapped := _WRAPPED.fullmatch(text)) else text
    if (text.startswith("Thought:") or "Final Answer:" in text) and (found := _FINAL.search(text)):
        return text[found.end() :].strip()
    return text


def _spoken(said: Said) -> Said:
    return said if (text := without_thought(said.text)) is said.text else Said(said.role, text)
