"""Holding an answer against a JSON Schema, with no fetch and no search that lasts for ever."""

import json
import re
import time
from collections.abc import Iterator
from typing import Any

from jsonschema import exceptions, validators
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from tracemine import limits
from tracemine.checks.base import UndecidedError, is_found
from tracemine.text import excerpt


def schema_fault(schema: dict[str, Any], document: Any) -> str | None:
    deadline = time.monotonic() + limits.SEARCH_SECONDS

    def pattern(validator: Any, rule: str, value: Any, _: Any) -> Iterator[exceptions.ValidationError]:
        if isinstance(value, str) and not is_found(rule, value, deadline):
            yield exceptions.ValidationError(f"{value!r} does not match {rule!r}")

    timed = validators.extend(validators.validator_for(schema), {"pattern": pattern})  # type: ignore[no-untyped-call]
    schema = json.loads(json.dumps(schema))
    for part in list(_parts(Resource.from_contents(schema, DRAFT202012))):
        # This key would switch back to the library's own validator.
        part.pop("$schema", None)
        # Three keywords search with these patterns, so each becomes a plain list of the keys that it finds.
        if rules := part.get("patternProperties"):
            keys = set(_keys(document))
            part["patternProperties"] = {
                _one_of([key for key in keys if is_found(rule, key, deadline)], number): inner
                for number, (rule, inner) in enumerate(rules.items())
            }
    try:
        # The empty registry keeps a $ref from being fetched.
        error = exceptions.best_match(timed(schema, registry=Registry()).iter_errors(document))
    except (Unresolvable, RecursionError):
        raise UndecidedError("the schema has a $ref that cannot be followed; write that part into the case") from None
    except ArithmeticError:
        return "the answer has a number too large to hold against the schema"
    if not error:
        return None
    message = re.sub(r"(any of the) regexes: .*", r"\1 patternProperties", error.message)
    return f"the answer breaks the schema at {error.json_path}: {excerpt(message, 160)}"


def _parts(resource: Resource[Any]) -> Iterator[dict[str, Any]]:
    if isinstance(resource.contents, dict):
        yield resource.contents
        for child in resource.subresources():
            yield from _parts(child)


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _keys(child)


def _one_of(keys: list[str], number: int) -> str:
    return rf"(?#{number})\A(?:{'|'.join(map(re.escape, keys)) if keys else '(?!)'})\Z"
