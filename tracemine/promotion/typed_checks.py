"""Checks as a person types them: in flags, or as a line of YAML."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from tracemine.cases.yaml_text import YamlError, parse_yaml
from tracemine.checks import CHECKS, Checks, holding
from tracemine.errors import InputError
from tracemine.models.base import explain
from tracemine.text import as_text, excerpt

FLAGGED = ("must_call", "must_not_call", "must_include", "must_not_include", "rubric")
"""The checks that have a flag of their own."""

_CALLS = holding("calls")
_PHRASES = holding("phrases", "prose")


def typed_check(key: str, text: str) -> Checks:
    """Return one check. A call is a name or a YAML mapping; anything else is taken as it is typed."""
    return checks_of({key: _parsed(text) if key in _CALLS and ("{" in text or ": " in text) else text})


def yaml_checks(text: str) -> Checks:
    """Return the checks in a YAML mapping, such as `max_tool_calls: 3`."""
    if not isinstance(fields := _parsed(text), dict):
        raise InputError("Write a check as it stands in a case, such as 'max_tool_calls: 3'.")
    return checks_of(fields)


def line_of_checks(line: str) -> Checks:
    """Return `key: value` as that check, with no need to quote a phrase, and a bare sentence as a rubric."""
    key, colon, value = (part.strip() for part in line.partition(":"))
    if not colon or not key.isidentifier() or ("_" not in key and key not in Checks.model_fields):
        return typed_check("rubric", line.strip())
    return typed_check(key, value) if key in _PHRASES and not value.startswith(("'", '"')) else yaml_checks(line)


def checks_of(fields: Mapping[str, Any]) -> Checks:
    try:
        return Checks.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"That is not a check. {explain(error)}. The checks are in docs/cases.md.") from None


def merged(parts: Iterable[Checks]) -> Checks:
    """Return all the checks together. Lists add up, and of two single values the later wins."""
    fields: dict[str, Any] = {}
    for part in parts:
        for key in part.model_fields_set:
            earlier, value = fields.get(key), getattr(part, key)
            if isinstance(earlier, tuple) and isinstance(value, tuple):
                value = (*earlier, *(item for item in value if item not in earlier))
            fields[key] = value
    return Checks.model_validate(fields)


def described(checks: Checks) -> list[str]:
    """Return each check as the line of YAML that `yaml_checks` reads."""
    lines = []
    for key, value in checks.model_dump(mode="json", exclude_defaults=True, include=set(Checks.model_fields)).items():
        items: Sequence[Any] = value if isinstance(value, list) and CHECKS[key].holds != "json" else [value]
        for item in items:
            bare = item["name"] if key in _CALLS and len(item) == 1 else item
            plain = isinstance(bare, str) and bare.isidentifier() and parse_yaml(bare) == bare
            lines.append(f"{key}: {bare if plain else as_text([bare])[1:-1]}")
    return lines


def _parsed(text: str) -> Any:
    slips: list[YamlError] = []
    try:
        value = parse_yaml(text, slips)
    except YamlError as error:
        example = "{name: create_refund, args: {order_id: '#70315'}}"
        raise InputError(f"{excerpt(text)} is {error}. A call looks like {example}.") from None
    if slips:
        raise InputError(f"In {excerpt(text)}, {slips[0]}.")
    return value
