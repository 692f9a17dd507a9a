"""What a detector returns, and how text is cut into tokens and compared."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

Kind = Literal[
    "person", "email", "address", "postcode", "phone", "card", "last_four", "iban", "national_id", "birth_date", "ip",
    "secret", "id", "custom",
]  # fmt: skip


class Hit(NamedTuple):
    start: int
    end: int
    kind: Kind
    guess: bool = False
    """Only its look suggests it, so it gives way to what the rest of the document shows to be public."""


# Chinese and Japanese have no spaces between words, so each character is a token.
_UNSPACED = "\u3040-\u30ff\u4e00-\u9fff"
TOKEN = re.compile(rf"[^\W\d_{_UNSPACED}]+|\d+|[{_UNSPACED}]")
"""A run of letters or of digits."""
CHUNK = re.compile(r"[^\W_]+")
"""A run of letters and digits."""
LETTERS = re.compile(r"[^\W\d_]+")
UPPER = "A-ZÀ-ÖØ-ÞĀ-ſȘȚΆ-ΫЀ-Я"
"""Capitals, for a character class. Latin Extended-A brings its small letters along."""
DIGIT = re.compile(r"\d")
BLANK = "\0"
"""Covers what one detector has taken, so that the next does not read it."""


class Table(dict[int, str]):
    """A table for str.translate that works out each character when it first meets it."""

    def __init__(self, change: Callable[[str], str]) -> None:
        self._change = change

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, self._change(chr(code)))


def _without_accent(character: str) -> str:
    base, *marks = list(unicodedata.normalize("NFD", character.lower()))
    return base if all(map(unicodedata.combining, marks)) and base.isalpha() == character.isalpha() else character


_FOLDED = Table(_without_accent)


def fold(text: str) -> str:
    """Return text in lower case and without accents, at the same length."""
    return text.lower() if text.isascii() else text.translate(_FOLDED)


def essence(value: str) -> str:
    """Return what all spellings of a value share: its folded letters and digits."""
    return fold(value if value.isalnum() else "".join(CHUNK.findall(value)))


def cased_like(original: str, word: str) -> str:
    if original.isupper():
        return word.upper()
    return word.lower() if original.islower() else word[:1].upper() + word[1:]


def blanked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    return spliced(text, ((start, end, BLANK * (end - start)) for start, end in spans))


def spliced(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Return the text with each span replaced. The spans come in order and do not overlap."""
    parts: list[str] = []
    done = 0
    for start, end, new in edits:
        parts += (text[done:start], new)
        done = end
    return "".join(parts) + text[done:]


def apart(hits: list[Hit]) -> list[Hit]:
    """Return the hits in order. One that lies within another is dropped, and two that cross are joined."""
    if len(hits) < 2:
        return hits
    kept: list[Hit] = []
    for hit in sorted(hits, key=lambda hit: (hit.start, -hit.end)):
        if not kept or hit.start >= kept[-1].end:
            kept.append(hit)
        elif hit.end > kept[-1].end:
            kept[-1] = kept[-1]._replace(end=hit.end, kind="custom")
    return kept


def words(listing: str) -> frozenset[str]:
    return frozenset(listing.split())
