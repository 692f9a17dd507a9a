"""When a name, a value or a phrase counts as the one that a case asks for."""

import re
import unicodedata
from decimal import Decimal
from fnmatch import fnmatchcase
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
