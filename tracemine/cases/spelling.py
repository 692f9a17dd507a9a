"""Checks that are valid but cannot mean what they say, such as two names typed as one.

These are refused where files and flags are read, and not by the model, since the history holds cases as they once ran.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from tracemine.cases.case import HOLDOUT, Case, Recording
from tracemine.checks import CHECKS, Checks, holding
from tracemine.checks.answer import Unlisted
from tracemine.checks.forbidden import CallPattern, Names, forbids, is_spelling_of, misspelling
from tracemine.checks.matching import folded, is_subset, name_matches
from tracemine.checks.trajectory import RequiredCall
from tracemine.models.base import Location
from tracemine.models.conversation import ToolCall
from tracemine.text import excerpt

Fault = tuple[Location, str]

_SEPARATOR = re.compile(r"[,;|\n，、]")
_WRAPPING = "\"'’`-•^ "
_CONNECTIVES = ("and", "or", "&", "+", "/")
_CODE_WORD = re.compile(r"\w_[\w*]|\*_\w|\.\*")
_REGEX = re.compile(r"(?:^|(?<=[_-]))\.\*|\.\+|\\w[*+]")
_PHRASE_REGEX = re.compile(r"^\(\?i\)|\w\.\*\w|^\\b.+\\b$|^/[^/]+/i$|^\([\w ]+\|[\w |]+\)$")
_HALF_QUOTED = re.compile(r"“[^”“\"]*|‘[^’‘']*")
_COMPARISON = re.compile(r"(?:[<>]=?|!=) ?-?[\d.,]+")
_CALLS, _PHRASES, _NAMES = holding("calls"), holding("phrases"), holding("tools", "agents")
_SETS = Names(("smoke", HOLDOUT))


class Known(NamedTuple):
    tools: Names
    agents: Names
    tags: Names

    @classmethod
    def of(cls, cases: Sequence[Case], tools: Iterable[str] = (), agents: Iterable[str] = ()) -> "Known":
        return cls(
            Names({*tools, *(name for case in cases for name in case.recorded_tools)}),
            Names({*agents, *(name for case in cases for name in case.recorded_agents)}),
            Names(tag.casefold() for case in cases for tag in case.tags),
        )


class _Use(NamedTuple):
    at: Location
    name: str
    is_agent: bool
    is_forbidden: bool

    def among(self, known: Known) -> Names:
        return known.agents if self.is_agent else known.tools


def case_faults(case: Case, known: Known) -> Iterator[Fault]:
    calls = case.recorded_calls
    yield from tag_faults(case.tags, known)
    yield from check_faults(case, known, calls)
    for key in ("turns", "checkpoints"):
        for number, part in enumerate(getattr(case, key)):
            for at, fault in check_faults(part, known, calls, case.known_names):
                yield (key, number, *at), fault


def check_faults(
    checks: Checks, known: Known, calls: Sequence[ToolCall | Recording], insisted: Sequence[str] = ()
) -> Iterator[Fault]:
    insisted = (*insisted, *checks.known_names)
    for use in _uses(checks):
        names = use.among(known)
        if use.name in names or use.name in insisted:
            continue
        if fault := _name_fault(use.name, names):
            yield use.at, f"{fault}. If it is right, list it under known_names"
        elif meant := names.meant_by(use.name, forbidden=use.is_forbidden):
            yield use.at, misspelling(use.name, meant)
    for key in _CALLS:
        for at, rule in enumerate(getattr(checks, key)):
            if rule.args:
                yield from (((key, at, "args"), fault) for fault in _argument_faults(rule, calls, insisted))
    yield from _answer_faults(checks)
    for at, path in enumerate(checks.may_change):
        if re.search(r"[,;|] |\n.|^-\w", path):
            yield ("may_change", at), _respelt(path, _pieces(path))


def _answer_faults(checks: Checks) -> Iterator[Fault]:
    for key in _PHRASES:
        for at, phrase in enumerate(getattr(checks, key)):
            if _HALF_QUOTED.fullmatch(phrase):
                yield (key, at), 'curly quotes do not keep a phrase together; use straight ones, as in ["a, b"]'
            elif _PHRASE_REGEX.search(phrase):
                yield (key, at), "a phrase is not a regular expression; list each wording, or use must_match"
    if checks.must_be_json and isinstance(checks.must_be_json, dict):
        yield from _schema_faults(checks.must_be_json, ("must_be_json",))


def _schema_faults(schema: dict[str, Any], at: Location) -> Iterator[Fault]:
    """Yield what JSON Schema would pass over in silence, as it does any key that it does not know."""
    keywords = _schema_keywords()
    if near := [(key, meant) for key in schema if (meant := keywords.meant_by(key))]:
        yield from (((*at, key), f"JSON Schema has no such keyword; write {meant}") for key, meant in near)
    elif len(at) == 1 and not any(key in keywords for key in schema):
        yield at, "is no JSON Schema, so any JSON would pass; write {required: [name], properties: {...}}"
    properties = schema.get("properties")
    inner: dict[Location, Any] = {("items",): schema.get("items")}
    inner |= {("properties", key): part for key, part in properties.items()} if isinstance(properties, dict) else {}
    for steps, part in inner.items():
        if isinstance(part, dict):
            yield from _schema_faults(part, (*at, *steps))


@cache
def _schema_keywords() -> Names:
    from jsonschema import Draft7Validator, Draft202012Validator

    return Names({*Draft7Validator.VALIDATORS, *Draft202012Validator.VALIDATORS, "$schema"})


def tag_faults(tags: Sequence[str], known: Known) -> Iterator[Fault]:
    def is_a_set(word: str) -> bool:
        return word in _SETS or word in known.tags

    for at, tag in enumerate(tags):
        pieces, words, is_bare = _pieces(tag), tag.casefold().split(), isinstance(tag, Unlisted)
        if all(map(is_a_set, words)) or (is_bare and any(word in _SETS for word in words)):
            pieces = [word for piece in pieces for word in piece.split() if word not in _CONNECTIVES]
        # An item of a list is one tag, unless that keeps the case out of a set that --set would run without it.
        if pieces != [tag] and (is_bare or any(is_a_set(piece.casefold()) for piece in pieces)):
            yield ("tags", at), _respelt(tag, pieces)
        elif not re.search("[ :/.]", tag) and (meant := _SETS.meant_by(tag.casefold())):
            yield ("tags", at), f"{tag} is not in the set {meant}; write {meant}"


def vouched(checks: Checks, known: Known, insisted: Sequence[str] = ()) -> tuple[str, ...]:
    """Return the checks' known_names, with each real name that a grader could take for a slip of another."""
    real = (
        use.name
        for use in _uses(checks)
        if use.name in insisted or (use.name in (names := use.among(known)) and names.near(use.name))
    )
    return tuple(dict.fromkeys((*checks.known_names, *real)))


def tools_named(checks: Checks) -> list[str]:
    return [use.name for use in _uses(checks) if not use.is_agent]


def _uses(checks: Checks) -> Iterator[_Use]:
    for key in _CALLS:
        for at, rule in enumerate(getattr(checks, key)):
            is_forbidden = CHECKS[key].forbids
            yield _Use((key, at), rule.name, False, is_forbidden)
            if rule.agent:
                yield _Use((key, at, "agent"), rule.agent, True, is_forbidden)
            for first in getattr(rule, "after", ()):
                yield _Use((key, at, "after"), first, False, False)
    for key in _NAMES:
        for at, name in enumerate(getattr(checks, key)):
            yield _Use((key, at), name, CHECKS[key].holds == "agents", CHECKS[key].forbids)


@lru_cache(maxsize=1024)
def _name_fault(name: str, known: Names) -> str | None:
    if name.casefold() in ("none", "nothing", "any", "all"):
        return f"{name} is read as a name; write '*' for any, max_tool_calls: 0 for no calls, or remove the check"
    if name.isidentifier() and name.isascii():
        return None
    if call := re.match(r"\W*([\w.-]+)(?:\((.*)| ?\(\)| ?(\{.*|\(.*=.*))", name, re.DOTALL):
        has_args = (call[2] or call[3] or "").strip(") `\n")
        spelling = f"{{name: {call[1]}, args: {{key: value}}}}" if has_args else call[1]
        return f"a name has no brackets; write {spelling}"
    pieces = _pieces(_REGEX.sub("*", name))
    # A name may have spaces, as in Billing Agent, but then its words are not names themselves.
    words = [word for piece in pieces for word in piece.split() if word not in _CONNECTIVES]
    if _CODE_WORD.search(name) or all("*" in word or word in known for word in words):
        pieces = words
    if pieces != [name]:
        return _respelt(name, pieces)
    if "*" not in name and re.search(r"[?\[]|%$", name):
        return f"{excerpt(name)} would match only itself; * is the wildcard, or list each name"
    return None


def _pieces(text: str) -> list[str]:
    """Return what was probably meant as a list, without the quotes, bullets and unseen characters around each item."""
    text = text.replace(" -", "\n") if text.startswith("-") else text
    return [bare for piece in _SEPARATOR.split(text) if (bare := _unwrapped(piece))]


def _unwrapped(piece: str) -> str:
    # Persian words and emoji need their invisible joiners.
    if not piece.isascii() and folded(piece).isascii():
        piece = "".join(" " if char.isspace() else char if char.isascii() else folded(char) for char in piece)
    piece = piece.strip().rstrip(_WRAPPING + "$").lstrip(_WRAPPING)
    # Square brackets beside a star, or after the start, belong to a pattern.
    return piece if "*" in piece or piece.find("[") > 0 else piece.strip(_WRAPPING + "[]")


def _respelt(typed: str, pieces: Sequence[str]) -> str:
    items = ", ".join(f"'{piece}'" if piece.startswith("*") else piece for piece in pieces)
    return f"{excerpt(repr(typed))} is read as one name, just as it is typed; write [{excerpt(items, 200)}]"


def _argument_faults(
    rule: CallPattern, calls: Sequence[ToolCall | Recording], insisted: Sequence[str]
) -> Iterator[str]:
    is_forbidden = not isinstance(rule, RequiredCall)
    matches = forbids if is_forbidden else name_matches
    recorded = [item for call in calls if matches(rule.name, call.name) for item in _items(call.args)]
    keys = Names(key for key, _ in recorded)
    for key, typed in _items(rule.args):
        if key in insisted:
            continue
        if meant := keys.meant_by(key, forbidden=is_forbidden):
            yield misspelling(key, meant)
        elif isinstance(typed, str) and _COMPARISON.fullmatch(typed) and (key, typed) not in recorded:
            yield f"{key} is compared for equality only; list each value, or write a custom check"
        elif isinstance(typed, str) and not is_forbidden:
            values = [value for name, value in recorded if name == key]
            words = [word for word in (True, False, None) if typed.isalpha() and is_spelling_of(typed, word)]
            if words and values and all(isinstance(value, bool) or is_subset(words[0], value) for value in values):
                yield f"{key}: {typed} is text, which the recorded calls do not send; write {excerpt(words[0])}"


def _items(value: Any) -> Iterator[tuple[str, Any]]:
    """Yield each key at any depth, with its value."""
    if isinstance(value, dict):
        yield from value.items()
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _items(child)
