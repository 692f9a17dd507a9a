"""Exchanging the values inside a tool's arguments or result."""

import re
from collections.abc import Mapping
from typing import Any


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
