"""When a name, a value or a phrase counts as the one that a case asks for."""

import re
import unicodedata
from fnmatch import fnmatchcase
from typing import Any

from tracemine.text import excerpt

_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_DIGITS = re.compile(r"(\d+)")
_SPARE_ZERO = re.compile(r"(?<=\d\.\d)0(?!\d)")
_TYPOGRAPHY = str.maketrans("‘’“”‐–−", "''\"\"---", "\u00ad\u200b\u200e\u200f\ufeff")


def folded(text: str) -> str:
    """Return text without what a reader would not count: case, spacing, curly quotes, thousands separators."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    return " ".join((_THOUSANDS.sub("", text) if "," in text else text).casefold().split())


def with_whole_numbers(text: str) -> str:
    """Return folded text with a fence around each run of digits, so that 19.99 is no part of 119.99."""
    return "\0".join(_DIGITS.split(_SPARE_ZERO.sub("", folded(text))))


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
        # An id typed without quotes is still that id, and a forbidden call must not slip by on its quotes.
        text, number = (expected, actual) if isinstance(expected, str) else (actual, expected)
        return isinstance(number, int | float) and str(number) == text
    return bool(expected == actual)
