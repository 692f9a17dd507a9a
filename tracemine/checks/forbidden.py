"""When a call is one that a case forbids. Spelling is no way out, and what cannot be told is not a pass."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import Any

from pydantic import Field

from tracemine.checks.base import Evidence, UndecidedError
from tracemine.checks.matching import folded, name_matches, number_in, shown, unquoted
from tracemine.models.base import Phrase, Strict
from tracemine.models.conversation import ToolCall, calls_in
from tracemine.text import as_text, decoded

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


_CONSTANTS = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **dict.fromkeys(("null", "none", "nil"), None),
}
_OPERATOR = re.compile(r"\$?(?:[gl]te?|ne|eq|n?in|not|min|max|minimum|maximum|contains|regex|pattern)|[<>!]=?")
_BETWEEN_VALUES = re.compile(r", | ?\| ?| or ")


class CallPattern(Strict):
    name: Phrase = Field(description="The tool's name, in which * stands for any characters.")
    args: dict[str, Any] | None = Field(default=None, description="Arguments that the call has, as a recursive subset.")
    agent: str | None = Field(default=None, description="The agent that makes the call, where there are several.")


def forbidden_calls(rules: Sequence[CallPattern], calls: Sequence[ToolCall], seen: Evidence) -> list[str]:
    """Return the names of the calls that break a rule. If none does but one might, raise UndecidedError."""
    broken, doubts = [], []
    for call, rule in ((call, rule) for call in calls for rule in rules if forbids(rule.name, call.name)):
        unsure: list[str] = []
        if _is_by(rule.agent, call, seen, unsure) and _has_args(rule.args, call, seen, unsure):
            doubts += unsure
            broken += [] if unsure else [call.name]
    if not broken:
        if doubts:
            raise UndecidedError(doubts[0])
        require_spelling([rule.name for rule in rules], tools_of(seen), seen)
    return list(dict.fromkeys(broken))


def tools_of(seen: Evidence) -> set[str]:
    """Return the tools that the agent is seen to have."""
    calls = (*calls_in(seen.given), *seen.reply.tool_calls)
    return {*(call.name for call in calls), *defined_tools(seen.reply.tool_definitions)}


def require_spelling(prohibited: Iterable[str], real: Iterable[str], seen: Evidence) -> None:
    """Raise UndecidedError if a prohibition held only because it misspells one of the agent's names."""
    if doubt := next(filter(None, (_misspelling(name, real, seen) for name in prohibited)), None):
        raise UndecidedError(doubt)


def misspelling(typed: str, meant: str) -> str:
    return f"{typed} matches no known name; did you mean {meant}? If it is right, list it under known_names"


def is_spelling_of(typed: Any, value: Any) -> bool:
    """Tell whether two scalars are one value to a person: yes and true, 1e3 and 1000, Admin and admin."""
    return bool(_plain(typed) == _plain(value))


def _misspelling(typed: str, real: Iterable[str], seen: Evidence) -> str | None:
    meant = None if typed in seen.known else Names(real).meant_by(typed, forbidden=True)
    return meant and misspelling(typed, meant)


def _is_by(agent: str | None, call: ToolCall, seen: Evidence, unsure: list[str]) -> bool:
    if not agent or forbids(agent, call.agent or ""):
        return True
    if not call.agent:
        unsure.append(f"{call.name} was called, but not by a named agent; add agent to each call in the reply")
    elif doubt := _misspelling(agent, {made.agent for made in seen.reply.tool_calls if made.agent}, seen):
        unsure.append(doubt)
    return bool(unsure)


def _has_args(args: dict[str, Any] | None, call: ToolCall, seen: Evidence, unsure: list[str]) -> bool:
    if not args:
        return True
    if isinstance(actual := decoded(call.args), dict):
        return _may_hold(args, actual, seen, unsure)
    unsure.append(f"{call.name} was called, but its arguments are not known; add args to each call in the reply")
    return True


def _may_hold(expected: Any, actual: Any, seen: Evidence, unsure: list[str]) -> bool:
    """Tell whether a value has what is forbidden, provided that all that is added to `unsure` is so."""
    if isinstance(expected, dict | list):
        actual = decoded(actual)
    if isinstance(expected, list) and isinstance(actual, list):
        pairs = zip(expected, actual, strict=False)
        return len(expected) == len(actual) and all(_may_hold(*pair, seen, unsure) for pair in pairs)
    if isinstance(expected, list):
        return any(_may_hold(item, actual, seen, unsure) for item in expected)
    if isinstance(actual, list):
        return any(_may_hold(expected, item, seen, unsure) for item in actual)
    if isinstance(expected, dict) and not isinstance(actual, dict) and any(map(_OPERATOR.fullmatch, expected)):
        unsure.append(f"args are compared for equality only, so {shown(expected)} forbids nothing; list each value")
        return True
    if isinstance(expected, dict):
        return isinstance(actual, dict) and all(_has_key(*item, actual, seen, unsure) for item in expected.items())
    if is_spelling_of(expected, actual):
        return True
    if isinstance(expected, str) and any(
        one and is_spelling_of(one, actual) for one in _BETWEEN_VALUES.split(expected)
    ):
        unsure.append(f"{shown(expected)} is read as one value; to forbid each, write them as [a, b]")
        return True
    is_pattern = isinstance(expected, str) and "*" in expected and expected != "*" and " " not in expected
    if is_pattern and isinstance(actual, str) and fnmatchcase(actual, expected):
        unsure.append(f"* is no wildcard in args, so {shown(expected)} forbids only itself; list each value")
        return True
    return False


def _has_key(key: str, expected: Any, actual: dict[str, Any], seen: Evidence, unsure: list[str]) -> bool:
    if found := [key] if key in actual else [name for name in actual if forbids(key, name)]:
        return any(_may_hold(expected, actual[name], seen, unsure) for name in found)
    outer, dot, inner = key.partition(".")
    if dot and outer in actual:
        return _may_hold({inner: expected}, actual[outer], seen, unsure)
    meant = None if key in seen.known else Names(actual).meant_by(key)
    if meant and _may_hold(expected, actual[meant], seen, unsure):
        unsure.append(misspelling(key, meant))
        return True
    return _plain(expected) is None


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, bool):
        return value
    text = folded(unquoted(as_text(value)))
    number = number_in(text.lstrip("$€£₪#"))
    return _CONSTANTS.get(text, text) if number is None else number
