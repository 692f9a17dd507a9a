"""The copy of a text that detectors read: one spelling for each digit, letter and dash, and nothing invisible."""

import re
import unicodedata
from bisect import bisect_left, bisect_right

from tracemine.privacy.hits import DIGIT, Table

_DROPPED = "\u200b"
_SAME = {"ي": "ی", "ى": "ی", "ك": "ک", "’": "'", "׳": "'", "״": '"', "“": '"', "”": '"', "،": ",", "؟": "?", "−": "-"}
# Escapes left in cut-off JSON, URLs and regular expressions would otherwise glue a letter or digit to a value.
_ESCAPE = re.compile(rf"{_DROPPED}+|\\u[0-9a-fA-F]{{4}}|\\[nrtbs]|%(?:40|2[0BCbc])")
_INVISIBLE = re.compile(f"{_DROPPED}+")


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
    if escape[0] == "%":
        return chr(int(escape[1:], 16))
    if escape.startswith("\\u"):
        return _PLAIN[int(escape[2:], 16)].strip(_DROPPED)
    return "" if escape[0] == _DROPPED else "\n"


class Normal:
    def __init__(self, original: str) -> None:
        self.original = original
        self.text = original if original.isascii() else original.translate(_PLAIN)
        self._places: list[int] = []
        self._lost = [0]
        if "\\" in self.text or "%" in self.text or _DROPPED in self.text:
            # In a Windows path a backslash escapes nothing.
            self.text = (_INVISIBLE if re.search(r"\b[A-Z]:\\", self.text) else _ESCAPE).sub(self._shorten, self.text)

    def _shorten(self, match: re.Match[str]) -> str:
        plain = _unescaped(match[0])
        self._places.append(match.start() - self._lost[-1])
        self._lost.append(self._lost[-1] + len(match[0]) - len(plain))
        return plain

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Return where a span of the copy lies in the original."""
        before = bisect_left(self._places, start)
        if before < len(self._places) and self._places[before] == start:
            before += self.original[start + self._lost[before]] not in "\\%"
        return start + self._lost[before], end + self._lost[bisect_right(self._places, end - 1)]


def in_digits_of(original: str, text: str) -> str:
    """Return the text with its digits written in the script of the original's."""
    if original.isascii() or not (digit := DIGIT.search(original)):
        return text
    zero = ord(digit[0]) - unicodedata.digit(digit[0])
    return text.translate({ord("0") + value: zero + value for value in range(10)})
