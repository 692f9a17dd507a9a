"""When a name, a value or a phrase counts as the one that a case asks for."""

import html
import re
import unicodedata
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import Any

from tracemine.text import excerpt

_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\u2009\u202f](?=\d{3}(?!\d))")
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]{1,3})?")
_IN_CURLY_QUOTES = re.compile(r"\s*(?:[“„«”]([^“”„«»]+)[”“»\"]|‘([^‘]+)’)\s*")
_UNSEEN = "\u00ad\u034f\u061c\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\u2061\u2062\u2063"
_TYPOGRAPHY = str.maketrans(
    {
        **dict.fromkeys("‘’‚‛ʼ´′", "'"),
        **dict.fromkeys("“”„‟«»″", '"'),
        **dict.fromkeys("‐‑‒–−", "-"),
        **dict.fromkeys("—―", " - "),
        **dict.fromkeys(_UNSEEN + "\u2064\u2066\u2067\u2068\u2069\ufe0f\ufeff", ""),
    }
)


def folded(text: str) -> str:
    """Return text without what a reader would not count: case, spacing, curly quotes, thousands separators."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _SPACED_THOUSANDS.sub("", text).translate(_TYPOGRAPHY))
    return " ".join((_THOUSANDS.sub("", text) if "," in text else text).casefold().split())


def unquoted(typed: str) -> str:
    """Return a value without the curly quotes that an editor made of straight ones."""
    return (quoted[1] or quoted[2]) if (quoted := _IN_CURLY_QUOTES.fullmatch(typed)) else typed


def number_in(text: str) -> Decimal | None:
    """Return the number that text spells, as in 1e3 or 1,000. With a leading zero it is an id."""
    return Decimal(number[0]) if (number := _NUMBER.fullmatch(folded(text))) else None


def name_matches(pattern: str, name: str) -> bool:
    return pattern == name or ("*" in pattern and fnmatchcase(name, pattern))


def is_subset(expected: Any, actual: Any) -> bool:
    """Tell whether a value has all that is expected. Mappings may have more keys; lists match item by item."""
    return difference(expected, actual) is None


def difference(expected: Any, actual: Any, path: str = "") -> str | None:
    """Return the first place where a value lacks what is expected, in words."""
    pairs: list[tuple[Any, Any, Any]]
    if isinstance(expected, dict) and isinstance(actual, dict):
        pairs = [(key, value, actual.get(key)) for key, value in expected.items()]
    elif isinstance(expected, list) and isinstance(actual, list):
        if len(expected) != len(actual):
            return f"{path or 'the list'} has {len(actual)} items, expected {len(expected)}"
        pairs = list(zip(range(len(expected)), expected, actual, strict=True))
    elif _same_scalar(expected, actual):
        return None
    else:
        return f"{path or 'the value'} is {shown(actual)}, expected {shown(expected)}"
    places = (difference(wanted, found, f"{path}.{key}" if path else str(key)) for key, wanted, found in pairs)
    return next(filter(None, places), None)


def shown(value: Any) -> str:
    """Return a value short enough for a reason."""
    return "missing" if value is None else f'"{excerpt(value, 60)}"' if isinstance(value, str) else excerpt(value, 60)


def _same_scalar(expected: Any, actual: Any) -> bool:
    if isinstance(expected, bool) != isinstance(actual, bool):
        return False
    if isinstance(expected, str) != isinstance(actual, str):
        # An id typed without quotes is still that id, and 1e3 or 1,000 in a case is still that number.
        if isinstance(expected, str):
            return isinstance(actual, int | float) and number_in(expected) == Decimal(str(actual))
        return isinstance(expected, int | float) and str(expected) == actual
    return bool(expected == actual)


_JSON_ESCAPE = re.compile(r"\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[0-9a-fA-F]{4}|u[0-9a-fA-F]{4}|[nrt_]|[^\w\s])")
_MAY_BE_FORMATTED = re.compile(r"[\\<&\[*_`~|\n]|  ")
_BETWEEN_WORDS = re.compile(
    r"</?(?:br|p|div|li|[uo]l|t[rdh]|h[1-6r]|blockquote|pre)\b[^<>]{0,500}>"
    r"|^[ \t]*(?:(?:>|(?:[-*+•]|#{1,6}|\d{1,3}[.)])(?=[ \t]))[ \t]*)+|\||\\$",
    re.IGNORECASE | re.MULTILINE,
)
_LINK = re.compile(r"!?\[([^\[\]]{1,500})\](?:\((?:[^()]|\([^()]{0,200}\)){0,2000}\)|\[[^\[\]]{0,50}\])")
# An underscore inside a word and a star between digits are not emphasis.
_WITHIN_WORDS = re.compile(
    r"</?[a-zA-Z][\w:-]{0,50}(?:\s[^<>]{0,500})?/?>|<!--[^<>]{0,500}-->|`|~~|\*{2,3}"
    r"|(?<!\d)\*|\*(?!\d)|(?<![^\W_])_{1,3}|_{1,3}(?![^\W_])"
)
_LOOSE_DASH = re.compile(r"(?<=[^\W\d])(?: --? |--)(?=[^\W\d])|(?<=\d)(?: - |--)(?=\d)")
_BESIDE_A_UNIT = re.compile(r"(?<=[$€£₪¥]) (?=\d)|(?<=\d) (?=%)")

_NUMBER_SAID = re.compile(r"\d+(?:\.\d+)*")
_DIGIT = re.compile(r"\d")
_UNSIGNED = re.compile(r"[$€£₪¥]?\d")
# A dash after a letter or a digit joins, as in ORD-7 and 10-20. Any other is a minus sign.
_AFTER_MINUS = re.compile(r"(?<=-)(?<![\w%)€*-]-)|(?<=-[$€£₪¥])(?<![\w%)€*-]-.)")
_IN_A_NUMBER = re.compile(r"(?<=\d)(?:\d|[-.]\d)|(?<=\d\.)\d|(?<=\.)(?<![^\s$€£₪¥(-]\.)\d")
_NUMBER_GOES_ON = re.compile(r"(?<=\d)(?:\d|[*_`]{0,3}\.\d|k\b)|(?<=\d\.)\d")
_DECIMAL_COMMA = re.compile(r"(\d),(?=\d\d(?!\d))")
# With no currency beside it, 20,99 may as well be two cells of a row.
_IN_A_PRICE = re.compile(r"([$€£₪] ?\d+|\d(?=,\d\d ?(?:[$€£₪₽₺%]|(?:eur|euros?|usd|chf|kr|zł|kč)\b))),(?=\d\d(?!\d))")
# A star that touches a word at either end of a phrase is meant as a wildcard. That of `SELECT *` is not.
_MARKED_UP = re.compile(r"`([^`]+)`|\*?(\w[^*]*[\w-])\*?")
_IDENTIFIER = re.compile(r"\d{9}|\.\d+\.")
_GROUPING = re.compile(r"(?<=\d)(?:\) ?|[ -]\(?)(?=\d)")
_TELLING_PART = 4


class Said:
    """An answer, both as it is written and as a reader sees it. A phrase may be in either."""

    def __init__(self, answer: str) -> None:
        self._answer = answer
        self._written = folded(answer)

    @cached_property
    def _seen(self) -> str:
        is_plain = not _MAY_BE_FORMATTED.search(self._answer)
        return _tight(self._written if is_plain else folded(_rendered(self._answer)))

    def has(self, phrase: str) -> bool:
        sought, tight = _as_sought(phrase)
        if not sought:
            return phrase in self._answer
        # Markup can part a number that a reader sees whole, as in <b>20</b>.99.
        if _NUMBER_SAID.fullmatch(sought.lstrip("$€£₪¥")) and sought in self._seen:
            return _stands_in(sought, self._seen)
        return _stands_in(sought, self._written) or _stands_in(tight, self._seen)

    def betrays(self, phrase: str) -> bool:
        """Tell whether a forbidden phrase is there. A card number or an IP address is no amount, so a part counts."""
        bare = _MARKED_UP.fullmatch(phrase.strip())
        if any(map(self.has, {phrase, (bare[1] or bare[2]) if bare else phrase})):
            return True
        part, _ = _as_sought(phrase)
        if not _DIGIT.search(part):
            return False
        if _stands_in(part, self._written):
            return True
        if re.fullmatch(r"\d{9,}", digits := _GROUPING.sub("", part.lstrip("+("))):
            return digits in _GROUPING.sub("", self._seen)
        if len(part) < _TELLING_PART or part not in self._seen:
            return False
        return any(part in number and _IDENTIFIER.search(number) for number in _NUMBER_SAID.findall(self._seen))


@lru_cache(maxsize=4096)
def _as_sought(phrase: str) -> tuple[str, str]:
    return (sought := folded(unquoted(phrase))), _tight(sought)


def _tight(text: str) -> str:
    return _BESIDE_A_UNIT.sub("", _LOOSE_DASH.sub("-", text) if "-" in text else text)


def _rendered(text: str) -> str:
    text = _BETWEEN_WORDS.sub(" ", _JSON_ESCAPE.sub(_unescaped, text))
    text = _WITHIN_WORDS.sub("", _LINK.sub(r"\1", text))
    # Python refuses to read a number of thousands of digits, which is no character anyway.
    return html.unescape(re.sub(r"&#\d{10,}", " ", text))


def _unescaped(escape: re.Match[str]) -> str:
    if escape[0][1] == "u":
        return bytes.fromhex(escape[0].replace("\\u", "")).decode("utf-16-be", "replace")
    return "\n" if escape[0][1] in "nrt" else escape[0][1]


def _stands_in(phrase: str, text: str) -> bool:
    if not _DIGIT.search(phrase):
        return phrase in text
    comma = _DECIMAL_COMMA if _DECIMAL_COMMA.search(phrase) else _IN_A_PRICE
    phrase, text = (comma.sub(r"\1.", words) for words in (phrase, text))
    is_fraction = phrase.startswith(".")
    if not is_fraction:
        phrase, text = (_NUMBER_SAID.sub(_without_spare_zeros, words) for words in (phrase, text))
    at = -1
    while (at := text.find(phrase, at + 1)) >= 0:
        starts_inside = not is_fraction and _IN_A_NUMBER.match(text, at)
        is_negated = _UNSIGNED.match(phrase) and _AFTER_MINUS.match(text, at)
        if not (starts_inside or is_negated or _NUMBER_GOES_ON.match(text, at + len(phrase))):
            return True
    return False


def _without_spare_zeros(number: re.Match[str]) -> str:
    # In much of the world, 1.000 is a thousand.
    is_decimal = number[0].count(".") == 1 and not number[0].endswith(".000")
    return number[0].rstrip("0").rstrip(".") if is_decimal else number[0]
