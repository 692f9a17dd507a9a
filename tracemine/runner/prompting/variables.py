"""The {{variables}} of a prompt, and the values that production gave them."""

import re
from collections.abc import Mapping
from difflib import SequenceMatcher
from functools import lru_cache

_VARIABLE = re.compile(r"\{\{\s*([^\W\d][\w.-]*)\s*\}\}")
_TOKEN = re.compile(rf"{_VARIABLE.pattern}|\w+|\S")
_CLOSER = re.compile(r'\s*(</|"|```)')
_SEVERAL_PHRASES = re.compile(r"\n|[.!?;]\s|.{120}")


def variables_in(template: str) -> list[str]:
    return list(dict.fromkeys(_VARIABLE.findall(template)))


def compiled(template: str, values: Mapping[str, str]) -> str:
    """Fill the template in one pass, so that braces in a value stay text."""
    return _VARIABLE.sub(lambda found: values[found[1]], template)


@lru_cache(maxsize=256)
def values_despite_edits(template: str, text: str) -> dict[str, str]:
    """Return what stands in the text where an edited template has a variable.

    Words that the edit took out beside a variable would pass for part of its value. So only a short phrase is taken,
    or what a closing tag or quote ends. Braces that the text has too are no variable, and stay.
    """
    if not text or not _VARIABLE.search(template):
        return {}
    values = {found[1]: found[0] for found in _VARIABLE.finditer(text)}
    ours, theirs = list(_TOKEN.finditer(template)), list(_TOKEN.finditer(text))
    matcher = SequenceMatcher(None, [token[0] for token in ours], [token[0] for token in theirs], autojunk=False)
    for change, start, end, first, last in matcher.get_opcodes():
        if change == "replace" and end - start == 1 and (name := ours[start][1]):
            value = text[theirs[first].start() : theirs[last - 1].end()]
            if _CLOSER.match(template, ours[start].end()) or not _SEVERAL_PHRASES.search(value):
                values.setdefault(name, value)
    return values


def values_in(template: str, text: str) -> dict[str, str]:
    """Return the values that turn the template into this very text, or none."""
    first, *rest = _VARIABLE.split(template.strip())
    text, at = text.strip(), len(first)
    values: dict[str, str] = {}
    if not (text and rest and text.startswith(first) and text.endswith(rest[-1])):
        return {}
    for number, (name, following) in enumerate(zip(rest[::2], rest[1::2], strict=True), 1):
        is_last = 2 * number == len(rest)
        end = len(text) - len(following) if is_last else text.find(following, at)
        # With nothing between two variables, there is no telling where one ends.
        if end < at or not (is_last or following) or values.setdefault(name, text[at:end]) != text[at:end]:
            return {}
        at = end + len(following)
    return values
