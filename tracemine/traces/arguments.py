"""What names and a tool's arguments say: the words of a key, and whether a value is an id, made up or free text."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from tracemine.text import decoded

_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")
_JOINED = re.compile(r"[A-Za-z]{2}|\d{2}")

UUID = re.compile(r"[0-9a-f]{8}-?(?:[0-9a-f]{4}-?){3}[0-9a-f]{12}", re.IGNORECASE)
UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
"""The characters of scripts that put no space between words: Thai, Lao, Japanese and Chinese."""

_GENERATED_KEY = re.compile(
    r"\b(?:idempot|c?nonce|dedup)|\b(?:request|correlation|trace|span|call) ?id$|^(?:timestamp|now)$"
)
_ID_KEY = re.compile(r"\b(?:[ug]?u?id|e ?mail|phone|token|username)$")
_PROSE_KEY = re.compile(
    r"\b(?:summary|reason(?:ing)?|rationale|explanation|justification|thoughts?|notes?|comments?|memo|message"
    r"|description|subject|body|text|query|question|prompt)$"
)
_SPACED_WORD = re.compile(r"[^\W\d_]{2,}[.,!?;:]?\s")
_UNSPACED_RUN = re.compile(f"[{UNSPACED}]{{10}}")


@lru_cache(maxsize=4096)
def spaced(name: str) -> str:
    """Return a name as lower-case words: orderId, order_id, order-id and order.id are all "order id"."""
    return " ".join(_WORD.findall(name)).lower()


def naming(words: str) -> Callable[[str], bool]:
    """Return a test of whether a name holds any of the whole words or phrases that a pattern spells, or a plural."""
    pattern = re.compile(rf"\b(?:{words})s?\b")
    return lambda name: pattern.search(spaced(name[:200])) is not None


def holds(text: str, phrase: str) -> bool:
    """Tell whether a text has the phrase other than inside a longer word or number of the Latin script."""
    start = text.find(phrase)
    while start >= 0 and any(_JOINED.match(text, at - 1) for at in (start, start + len(phrase)) if at):
        start = text.find(phrase, start + 1)
    return start >= 0


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each number and string in a JSON value, with the key that it stands under."""
    value = decoded(value)
    if isinstance(value, dict):
        for name, child in value.items():
            yield from leaves(child, name)
    elif isinstance(value, list | tuple):
        for child in value:
            yield from leaves(child, key)
    elif value not in (None, "") and not isinstance(value, bool):
        yield key, value


def is_generated(key: str) -> bool:
    """Tell whether a caller is meant to make the value up, as with an idempotency key."""
    return _GENERATED_KEY.search(spaced(key)) is not None


def names_an_id(key: str) -> bool:
    return _ID_KEY.search(spaced(key)) is not None


def names_prose(key: str) -> bool:
    return _PROSE_KEY.search(spaced(key)) is not None


def is_prose(text: str) -> bool:
    return len(_SPACED_WORD.findall(text[:500])) >= 4 or _UNSPACED_RUN.search(text) is not None


def swapped(document: Any, swaps: Mapping[str, str]) -> Any:
    """Return a JSON value with each old word exchanged for its new one, in keys, strings and whole numbers."""
    # A short number, such as 7, is too likely to be a quantity somewhere else.
    olds = sorted((old for old in swaps if len(old) >= 3 or old.isalpha()), key=len, reverse=True)
    pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, olds)) or '(?!)'})(?!\w)")

    def swap(value: Any) -> Any:
        if isinstance(value, dict):
            return {swap(key): swap(child) for key, child in value.items()}
        if isinstance(value, list):
            return [swap(child) for child in value]
        if isinstance(value, str):
            return pattern.sub(lambda old: swaps[old[0]], value)
        if isinstance(value, int) and pattern.fullmatch(str(value)):
            return int(new) if (new := swaps[str(value)]).isdecimal() else new
        return value

    return swap(document)
