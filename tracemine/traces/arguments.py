"""What names and a tool's arguments say: the words of a key, and whether a value is an id, made up or free text."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from tracemine.text import as_text, decoded

_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")
_JOINED = re.compile(r"[A-Za-z]{2}|\d{2}")

UUID = re.compile(r"[0-9a-f]{8}-?(?:[0-9a-f]{4}-?){3}[0-9a-f]{12}", re.IGNORECASE)
UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
"""The characters of scripts that put no space between words: Thai, Lao, Japanese and Chinese."""

_GENERATED_KEY = re.compile(
    r"\b(?:idempot|c?nonce|dedup)|\b(?:request|correlation|trace|span|call) ?id$"
    r"|^(?:timestamp|now|today|current (?:date|time|datetime))$"
)
_ID_KEY = re.compile(r"\b(?:[ug]?u?id|e ?mail|phone|token|username)$")
_PROSE_KEY = re.compile(
    r"\b(?:summary|reason(?:ing)?|rationale|explanation|justification|thoughts?|notes?|comments?|memo|message"
    r"|description|subject|body|text|query|question|prompt)$"
)
_QUERY_KEY = re.compile(r"^q$|\b(?:quer(?:y|ies)|question|prompt|text|search(?: (?:term|string|phrase)s?)?|keywords?)$")
_PAGE_SIZE_KEY = re.compile(
    r"limit|[kn]|top(?: [kn])?|take|per page|page (?:size|len\w*|limit)|(?:results?|search) (?:limit|count)"
    r"|(?:max|num|n|number of) (?:results?|items|rows|records|hits|docs|documents|matches|count)"
)
_PAGE_KEY = re.compile(r"page(?: (?:no|num|number|index|token))?|offset|skip|cursor|next token|starting after")
_TOKEN = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+(?:[-.@+][^\W{UNSPACED}]+)*")
_ID = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?!\d+(?:st|nd|rd|th|[ap]m)$)[\w-]{4,}|\d{5,}|\S+@\S+", re.ASCII)
_SLIGHT = re.compile("an?|and|are|at|be|by|can|do|for|from|how|i|in|is|it|me|my|of|on|or|the|to|what|with|you")
MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?:[T ]\d\d:\d\d(?::(\d\d(?:\.\d+)?))?(?:Z|[+-][\d:]+)?)?")
"""A date or a time in ISO form: its day, and its seconds."""
_SPACED_WORD = re.compile(r"[^\W\d_]{2,}[.,!?;:]?\s")
_UNSPACED_RUN = re.compile(f"[{UNSPACED}]{{10}}")


@lru_cache(maxsize=4096)
def spaced(name: str) -> str:
    """Return a name as lower-case words: orderId, order_id, order-id and order.id are all "order id"."""
    return " ".join(_WORD.findall(name)).lower()


def naming(words: str) -> Callable[[str], bool]:
    """Return a test of whether a name holds any of the whole words or phrases that a pattern spells, or a plural."""
    pattern = re.compile(rf"\b(?:{words})s?\b")
    return lru_cache(maxsize=512)(lambda name: pattern.search(spaced(name[:200])) is not None)


def holds(text: str, phrase: str) -> bool:
    """Tell whether a text has the phrase other than inside a longer word or number of the Latin script."""
    start = text.find(phrase)
    while start >= 0 and any(_JOINED.match(text, at - 1) for at in (start, start + len(phrase)) if at):
        start = text.find(phrase, start + 1)
    return start >= 0


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each number and string in a JSON value, with the key that it stands under."""
    left = [(key, value)]
    while left:
        key, value = left.pop()
        value = decoded(value) if isinstance(value, str) else value
        if isinstance(value, dict):
            left += reversed(value.items())
        elif isinstance(value, (list, tuple)):
            left += [(key, child) for child in reversed(value)]
        elif value not in (None, "") and not isinstance(value, bool):
            yield key, value


def texts_in(value: Any) -> Iterator[str]:
    """Yield texts that hold all the words of a JSON value. Keys count, since records are filed under their ids."""
    if isinstance(value, str) and "\\" in value:
        value = decoded(value)
    # With no escape to glue a letter to a word, JSON need not be walked.
    if isinstance(value, dict | list | tuple) and "\\" in (text := as_text(value)):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from texts_in(part)
    elif value is not None:
        yield text if isinstance(value, dict | list | tuple) else str(value)


def is_generated(key: str) -> bool:
    """Tell whether a caller is meant to make the value up, as with an idempotency key."""
    return _GENERATED_KEY.search(spaced(key)) is not None


def names_an_id(key: str) -> bool:
    return _ID_KEY.search(spaced(key)) is not None


def names_prose(key: str) -> bool:
    return _PROSE_KEY.search(spaced(key)) is not None


def names_a_query(key: str) -> bool:
    return _QUERY_KEY.search(spaced(key)) is not None


def names_a_page_size(key: str) -> bool:
    return _PAGE_SIZE_KEY.fullmatch(spaced(key)) is not None


def names_a_page(key: str) -> bool:
    return _PAGE_KEY.fullmatch(spaced(key)) is not None


def words_in(text: str) -> list[str]:
    """Return the words of a text, with an id or an e-mail address as one."""
    return _TOKEN.findall(text)


def looks_like_an_id(word: str) -> bool:
    word = word.removeprefix("#")
    return len(word) < 100 and bool(_ID.fullmatch(word)) and not MOMENT.fullmatch(word)


def closeness(text: str, other: str) -> float:
    """Return how much of their wording two texts share, from 0 to 1."""
    ours, theirs = stems(text), stems(other)
    return len(ours & theirs) / (len(ours | theirs) or 1)


def stems(text: str) -> set[str]:
    words = re.findall(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+", text[:20_000].casefold())
    return {word.removesuffix("s")[:5] if word.isalpha() else word for word in words if not _SLIGHT.fullmatch(word)}


def are_alike(one: str, other: str) -> bool:
    """Tell whether most of the shorter text's words are in the other."""
    fewer, more = sorted((set(re.findall(r"\w+", text.lower())) for text in (one, other)), key=len)
    return len(fewer & more) > 0.6 * len(fewer)


def is_prose(text: str) -> bool:
    return len(_SPACED_WORD.findall(text[:500])) >= 4 or _UNSPACED_RUN.search(text) is not None


def free_text(args: Any) -> str:
    """Return what a call asks for in its own words. A reason or a note beside that is no part of it."""
    texts = ((key, value) for key, value in leaves(args) if isinstance(value, str))
    return " ".join(text for key, text in texts if names_a_query(key) or (is_prose(text) and not names_prose(key)))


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
