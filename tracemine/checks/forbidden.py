"""When a call is one that a case forbids. Spelling is no way out, and what cannot be told is not a pass."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from tracemine.checks.evidence import Evidence, UndecidedError
from tracemine.checks.matching import folded, number_in, shown, unquoted
from tracemine.checks.names import Names, defined_tools, forbids
from tracemine.models.case import CallPattern
from tracemine.models.conversation import ToolCall, calls_in
from tracemine.text import as_text, decoded

_WORDS = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **dict.fromkeys(("null", "none", "nil"), None),
}
_OPERATOR = re.compile(r"\$?(?:[gl]te?|ne|eq|n?in|not|min|max|minimum|maximum|contains|regex|pattern)|[<>!]=?")
_BETWEEN_VALUES = re.compile(r", | ?\| ?| or ")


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
    return _WORDS.get(text, text) if number is None else number
