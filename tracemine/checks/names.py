"""The names of tools, agents and arguments: which are the same to a prohibition, and which are a slip apart."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import Any

from tracemine.checks.matching import folded, name_matches

_LONGEST = 200
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_NAMESPACE = re.compile(r"__|[./:]")
# One letter turns each of these into another, and neither is then a misspelling.
_WORDS = """
    get set let put cut add and pay say day buy run ban bin pin tag tax fax log map max min app api sms mms new now
    read lead load head lock look book hook block clock unlock unblock card cart chart chat char part port post host
    cost sort list last test text next send sent end spend sell tell call cell mail fail file fill kill bill pull poll
    date data rate state stage stats start star stop shop ship skip show step save sale scale move mode code node note
    vote role rule row raw root room time team term item line link like find bind pack back task mask mark make take
    plan play scan span sign user use edit exit live leave lease case cash hash cache batch patch match watch fetch
    contact contract charge change track trace place price prize share store score core create crate insert invert
    resend reset resent preset rename remove remote review preview revert replay reply relay deposit export expert
    form from word work world email gmail upload unload order older offer smoke smoker spoke
"""
_REAL_WORDS = frozenset(_WORDS.split())


def forbids(pattern: str, name: str) -> bool:
    """Tell whether a prohibition means this name, in any letter case and however its words are joined."""
    if name_matches(pattern, name):
        return True
    if "*" in pattern:
        return fnmatchcase(_worded(name), _worded(pattern)) or fnmatchcase(folded(name), folded(pattern))
    return _letters(pattern) == _letters(name) != ""


def defined_tools(definitions: Any) -> Iterator[str]:
    """Yield the names in tool definitions, which are a list in any provider's form or a mapping by name."""
    for definition in definitions if isinstance(definitions, list | tuple | dict) else ():
        inner = definition.get("function", definition) if isinstance(definition, dict) else definition
        if isinstance(name := inner.get("name") if isinstance(inner, dict) else inner, str):
            yield name


class Names:
    """Names that are known to be real. They are indexed, so a look-up costs the same among ten or ten thousand."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = frozenset(names)
        self._near: dict[str, list[str]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def meant_by(self, typed: str, *, forbidden: bool = False) -> str | None:
        """Return the name that was probably meant, if what was typed matches none."""
        if typed in self._names:
            return None
        near, matches = self.near(typed), forbids if forbidden else name_matches
        return near[0] if near and not any(matches(typed, name) for name in near) else None

    def near(self, typed: str) -> list[str]:
        """Return the other names that it matches or nearly matches."""
        if typed not in self._near:
            found = self._names if "*" in typed else {n for key in _keys(typed) for n in self._index.get(key, ())}
            self._near[typed] = sorted(name for name in found if name != typed and _is_near(typed, name))
        return self._near[typed]

    @cached_property
    def _index(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for name in self._names:
            for key in _keys(name):
                index[key].append(name)
        return index


@lru_cache(maxsize=4096)
def _worded(name: str) -> str:
    return re.sub(r"[\s._-]+", "_", folded(_HUMP.sub("_", name)))


def _letters(name: str) -> str:
    return _worded(name).replace("_", "")


def _tails(name: str) -> set[str]:
    """Return a name with and without each prefix such as `functions.` or `mcp__crm__`."""
    return {name, *(name[prefix.end() :] for prefix in _NAMESPACE.finditer(name[:_LONGEST]))}


def _readings(typed: str) -> set[str]:
    """Return what a person may have meant: the name without a prefix, or one of several typed as one."""
    pieces = {*_tails(typed), *re.split(r"[\s/]+", typed[:_LONGEST])}
    return {piece.replace(".*", "*") for piece in pieces if piece.strip(".*")}


def _mentions(typed: str) -> set[str]:
    """Return each run of whole words, so that `a and b` and `a()` both mention a."""
    words = re.findall(r"[\w.*-]+", folded(typed))[:20]
    return {_letters("".join(words[start:end])) for end in range(len(words) + 1) for start in range(end)}


@lru_cache(maxsize=4096)
def _keys(name: str) -> frozenset[str]:
    """Return keys of which two near names share at least one."""
    name = name[:_LONGEST]
    spellings = set(map(_letters, _readings(name)))
    shorter = {letters[:at] + letters[at + 1 :] for letters in spellings for at in range(len(letters))}
    return frozenset({*spellings, *shorter, *_mentions(name), " ".join(sorted(_worded(name).split("_")))})


@lru_cache(maxsize=4096)
def _is_near(typed: str, name: str) -> bool:
    words = _worded(typed).split("_")
    if _letters(name) in _mentions(typed) or (len(words) == 2 and words[::-1] == _worded(name).split("_")):
        return True
    # Two servers may each have a tool of one name, so a prefix is passed over on only one side at a time.
    pairs = [*((reading, name) for reading in _readings(typed)), *((typed, tail) for tail in _tails(name))]
    return any(
        forbids(ours, theirs) or (_is_slip_in_a_stem if "*" in ours else _is_slip)(ours, theirs)
        for ours, theirs in pairs
    )


def _is_slip_in_a_stem(pattern: str, name: str) -> bool:
    stem, words = _worded(pattern).strip("*_"), _worded(name).split("_")
    size = stem.count("_") + 1
    part = words[:size] if pattern.endswith("*") else words[-size:]
    is_participle = stem.endswith("e") and "_".join(part) == f"{stem}d"
    return "*" not in stem and not is_participle and _is_slip(stem, "_".join(part))


def _is_slip(typed: str, name: str) -> bool:
    """Tell whether one letter is missing, extra, wrong or swapped, and that does not make another word or number."""
    ours, theirs = _letters(typed), _letters(name)
    start = _shared(ours, theirs)
    end = _shared(ours[start:][::-1], theirs[start:][::-1])
    wrong, right = ours[start : len(ours) - end], theirs[start : len(theirs) - end]
    is_one_slip = max(len(wrong), len(right)) == 1 or (len(wrong) == 2 and wrong == right[::-1])
    if not is_one_slip or not (wrong + right).isalpha() or not (wrong + right).isascii():
        return False
    differing = set(_worded(typed).split("_")) ^ set(_worded(name).split("_"))
    is_initial = len(wrong) < 2 and all(len(word) < 3 for word in differing)
    return not is_initial and not differing <= _REAL_WORDS


def _shared(one: str, other: str) -> int:
    """Return how many letters two words start with in common."""
    shorter = min(len(one), len(other))
    return next((at for at in range(shorter) if one[at] != other[at]), shorter)
