"""The words in the name of a tool, a key, a span or a score. Part of a word is no word: markdown is not down."""

import re
from collections.abc import Callable
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")
_JOINED = re.compile(r"[A-Za-z]{2}|\d{2}")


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
