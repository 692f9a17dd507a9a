"""Plain objects, such as {"question": ...} or a function's arguments, where a key's meaning points to the text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tracemine.traces.arguments import spaced
from tracemine.traces.extraction.values import parsed

# Most telling first.
REQUEST_WORDS = (
    *("question", "utterance", "message", "msg", "query", "prompt", "input", "request", "task", "transcript"),
    *("text", "content", "body", "instruction", "goal", "q"),
)
ANSWER_WORDS = (
    *("answer", "reply", "replies", "response", "output", "completion", "result", "raw", "text", "content", "message"),
    *("generation", "summary", "report"),
)
_ABOUT = {"id", "ids", "type", "name", "format", "mode", "model", "status", "time", "version", "url", "path", "key"}
_ABOUT |= {"template", "reason", "count", "tokens", "language", "at"}
_ELSEWHERE = {
    *("system", "history", "context", "metadata", "config", "tools", "headers", "error", "documents", "sources"),
    *("nodes", "usage", "expected", "schema", "previous", "steps"),
}
_OBJECT_REPR = re.compile(
    r"<[\w. <>]{1,200}( at 0x\w+)?>$|\[object \w+\]$|[A-Z][\w.]*\((?:\s*\w+=|\))|\w+=(?:['\"\[]|\w+\()"
)
_DEPTH = 5


@dataclass(slots=True)
class Leaf:
    path: str
    text: str
    rank: int
    """How strongly its key suggests the text that is sought; 0 is not at all."""


def is_object_repr(text: str) -> bool:
    """Tell what a logger makes of an object that it cannot serialise from something that was said."""
    return bool(_OBJECT_REPR.match(text))


def headline(value: Any, words: tuple[str, ...]) -> Leaf | None:
    """Return the text directly under an object's most telling key, if that is one of the words."""
    texts = {key: item for key, item in value.items() if isinstance(item, str)} if isinstance(value, dict) else {}
    return max((leaf for leaf in leaves(texts, words) if leaf.rank), key=lambda leaf: leaf.rank, default=None)


def leaves(value: Any, words: tuple[str, ...], path: str = "", rank: int = 0, depth: int = 0) -> Iterator[Leaf]:
    """Yield each string in a value that could be the text that the words name."""
    if isinstance(value, str):
        if depth < _DEPTH and isinstance(inner := parsed(value), dict):
            yield from leaves(inner, words, path, rank, depth + 1)
        elif value.strip() and not is_object_repr(value):
            yield Leaf(path, value, rank)
    elif isinstance(value, int | float) and not isinstance(value, bool) and rank == len(words):
        yield Leaf(path, str(value), rank)
    elif isinstance(value, list) and depth < _DEPTH:
        for index, item in enumerate(value):
            yield from leaves(item, words, f"{path}[{index}]", rank if len(value) == 1 else 0, depth + 1)
    elif isinstance(value, dict) and depth < _DEPTH:
        for key, item in value.items():
            spelt = spaced(key).split()
            if not _ELSEWHERE.intersection(spelt) and not _ABOUT.intersection(spelt[-1:]):
                own = max((len(words) - words.index(word) for word in spelt if word in words), default=0)
                yield from leaves(item, words, f"{path}.{key}", own, depth + 1)
