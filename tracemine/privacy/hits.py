"""The copy of a text that detectors read, how it is cut into tokens and compared, and what a detector returns."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from string import ascii_letters, digits, printable, punctuation
from typing import Literal, NamedTuple

PersonalType = Literal[
    "person", "email", "address", "postcode", "phone", "card", "last_four", "iban", "national_id", "birth_date", "ip",
    "secret", "id", "spelt", "custom",
]  # fmt: skip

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

_DROPPED = "\u200b"
_SAME = {"ي": "ی", "ى": "ی", "ك": "ک", "’": "'", "׳": "'", "״": '"', "“": '"', "”": '"', "،": ",", "؟": "?", "−": "-"}
_WINDOWS_PATH = re.compile(r"""\\(?:(?<=\b[A-Z]:.)|(?<![^\s"'=].)\\[\w.-]{2,60}\\(?!\\)|(?<=[A-Z]%.))""")
"""After a drive, a server or a variable."""
# Escapes left in cut-off JSON, URLs and regular expressions would otherwise glue a letter or digit to a value.
_ESCAPE = re.compile(rf"{_DROPPED}{_DROPPED}*|\\u[0-9a-fA-F]{{4}}|\\[nrtbs]|%(?:40|2[0BCbc])|&(?:nbsp|#0?39|#x27);")
_INVISIBLE = re.compile(f"{_DROPPED}+")
_ANY_TOKEN, _ASCII_TOKEN = re.compile(f"({TOKEN.pattern})"), re.compile("([a-z0-9](?:(?<=[a-z])[a-z]*|[0-9]*))")
_NOT_ASCII = re.compile(r"[^\0-\x7f][^\0-\x7f]*")
_WORDLIKE = re.compile(r"[\w\s\u3040-\u30ff]")
_SHAPES = bytes.maketrans(f"{ascii_letters}{digits}".encode(), b"a" * 52 + b"0" * 10)
_SPACED = bytes.maketrans(punctuation.encode(), b" " * len(punctuation))


class Hit(NamedTuple):
    start: int
    end: int
    kind: PersonalType
    guess: bool = False
    """Only its look suggests it, so it gives way to what the rest of the document shows to be public."""
    weak: bool = False
    """It may as well be a product, a business or a public figure, so a person who is at hand is asked instead."""


class Table(dict[int, str]):
    """A table for str.translate that works out each character when it first meets it."""

    def __init__(self, change: Callable[[str], str]) -> None:
        self._change = change

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, self._change(chr(code)))


def fold(text: str) -> str:
    """Return text in lower case and without accents, at the same length."""
    return text.lower() if text.isascii() else _translated(text, _FOLDED).lower()


def _translated(text: str, table: Table) -> str:
    """Change what is not ASCII. str.translate is slow on a long text with one such character."""
    if text.isascii():
        return text
    return _NOT_ASCII.sub(lambda run: run[0].translate(table), text) if len(text) > 200 else text.translate(table)


@lru_cache(maxsize=4)
def shape(text: str) -> str:
    """Return the text with each ASCII letter as "a", each digit as "0" and all that is not ASCII as "?".

    A pattern that starts with such literals is found many times as fast as one that starts with a class.
    """
    return text.encode("ascii", "replace").translate(_SHAPES).decode()


def unusual(text: str) -> str:
    """Return the characters that are not printable ASCII, so that a search for a script has little to read."""
    return text.encode(errors="surrogatepass").translate(None, printable.encode()).decode(errors="surrogatepass")


def _reads_as_ascii(text: str) -> bool:
    """Dashes, quotes and emoji are no part of a word."""
    return text.isascii() or not _WORDLIKE.search(unusual(text))


def quick(pattern: re.Pattern[str], text: str) -> re.Pattern[str]:
    """Return the pattern, or for text whose words are ASCII a twin that looks up no character's category."""
    return _for_ascii(pattern) if len(text) > 1000 and _reads_as_ascii(text) else pattern


@cache
def _for_ascii(pattern: re.Pattern[str]) -> re.Pattern[str]:
    return re.compile(pattern.pattern.replace(r"[^\W\d_]", "[A-Za-z]"), pattern.flags & ~re.UNICODE | re.ASCII)


def cut(text: str) -> list[str]:
    """Return the gaps and the folded tokens of a text by turns."""
    return (_ASCII_TOKEN if _reads_as_ascii(folded := fold(text)) else _ANY_TOKEN).split(folded)


def starts(pattern: str, text: str) -> list[int]:
    return [match.start() for match in re.finditer(pattern, text)]


def distinct(pattern: re.Pattern[str], text: str) -> set[str]:
    """Return the matches of a pattern for letters and digits, reading each word of a long text only once."""
    if len(text) > 1000:
        parts = text.encode(errors="surrogatepass").translate(_SPACED).split()
        text = b" ".join(set(parts)).decode(errors="surrogatepass")
    return set(quick(pattern, text).findall(text))


def essence(value: str) -> str:
    """Return what all spellings of a value share: its folded letters and digits."""
    return fold(value if value.isalnum() else "".join(filter(str.isalnum, value)))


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


def places(hints: Iterable[str], text: str) -> list[int]:
    """Return where the text has each hint. str.find is a hundred times as fast as a pattern of alternatives."""
    found = []
    for hint in filter(text.__contains__, hints):
        at = -1
        while (at := text.find(hint, at + 1)) >= 0:
            found.append(at)
    return sorted(found)


def stretches(text: str, near: Iterable[int], reach: int) -> Iterator[tuple[int, int]]:
    """Yield the parts of a text that are within reach of these places. Each ends between two words."""
    start = end = 0
    for place in near:
        if place - reach > end:
            if end:
                yield start, end
            start = place - reach
        if place + reach > end:
            end = space if (space := text.find(" ", place + reach)) > 0 else len(text)
    if end:
        yield start, end


def matches(pattern: re.Pattern[str], text: str, near: Iterable[int], reach: int) -> Iterable[re.Match[str]]:
    """Yield the matches of a slow pattern, which can only be within reach of these places."""
    if not near:
        return ()
    return (match for span in stretches(text, near, reach) for match in pattern.finditer(text, *span))


def lowered(text: str) -> str:
    """Return text in lower case, at the same length."""
    return text.replace("İ", "i").lower()


def words(listing: str) -> frozenset[str]:
    return frozenset(listing.split())


class Normal:
    def __init__(self, original: str) -> None:
        self.original = original
        self.text = _translated(original, _PLAIN)
        self._places: list[int] = []
        self._lost = [0]
        if "\\" in self.text or "%" in self.text or "&" in self.text or _DROPPED in self.text:
            # In a Windows path a backslash escapes nothing.
            self.text = (_INVISIBLE if _WINDOWS_PATH.search(self.text) else _ESCAPE).sub(self._shorten, self.text)

    def _shorten(self, match: re.Match[str]) -> str:
        plain = _unescaped(match[0])
        self._places.append(match.start() - self._lost[-1])
        self._lost.append(self._lost[-1] + len(match[0]) - len(plain))
        return plain

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Return where a span of the copy lies in the original."""
        before = bisect_left(self._places, start)
        if before < len(self._places) and self._places[before] == start:
            before += self.original[start + self._lost[before]] not in "\\%&"
        end += self._lost[bisect_right(self._places, end - 1)]
        # A vowel sign belongs to the letter before it.
        while self._places and end < len(self.original) and unicodedata.category(self.original[end]) in ("Mn", "Mc"):
            end += 1
        return start + self._lost[before], end


def in_digits_of(original: str, text: str) -> str:
    """Return the text with its digits written in the script of the original's."""
    if original.isascii() or not (digit := DIGIT.search(original)):
        return text
    zero = ord(digit[0]) - unicodedata.digit(digit[0])
    return text.translate({ord("0") + value: zero + value for value in range(10)})


def _without_accent(character: str) -> str:
    base, *marks = list(unicodedata.normalize("NFD", character.lower()))
    return base if all(map(unicodedata.combining, marks)) and base.isalpha() == character.isalpha() else character


_FOLDED = Table(_without_accent)


def _plain(character: str) -> str:
    category = unicodedata.category(character)
    if category in ("Cf", "Mn", "Mc") or character == "\N{ARABIC TATWEEL}":
        return _DROPPED
    if category == "Nd":
        return str(unicodedata.digit(character))
    if category == "Pd" and character != "\N{EM DASH}":
        return "-"
    plain = _SAME.get(character) or unicodedata.normalize("NFKC", character)
    return plain if len(plain) == 1 and category != "No" else character


_PLAIN = Table(_plain)


def _unescaped(escape: str) -> str:
    if escape[0] == "&":
        return " " if escape == "&nbsp;" else "'"
    if escape[0] == "%":
        return chr(int(escape[1:], 16))
    if escape.startswith("\\u"):
        return _PLAIN[int(escape[2:], 16)].strip(_DROPPED)
    return "" if escape[0] == _DROPPED else "\n"
