"""Strict with our own files, tolerant of other people's."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar

from pydantic import (
    VERSION,
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetJsonSchemaHandler,
    ValidationError,
)

T = TypeVar("T")

_DEFERS = tuple(map(int, VERSION.split(".")[:2])) >= (2, 14)
"""Building on first use keeps a command from paying for models that it never touches. Earlier versions of pydantic
cannot write a model as JSON if it has only been built as part of another."""


class Strict(BaseModel):
    """Something that a person writes for tracemine, where an unknown key is a misspelling."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=_DEFERS)


class Tolerant(BaseModel):
    """Something that another program sends, which may carry keys that we do not know."""

    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=_DEFERS, coerce_numbers_to_str=True)


@dataclass(frozen=True)
class Shorthand:
    """Tells the JSON Schema of the other forms that a validator accepts, given the full one."""

    forms: Callable[[dict[str, Any]], list[dict[str, Any]]]

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        full = handler(schema)
        return {"anyOf": [full, *self.forms(full)]}


def _listed(value: Any) -> Any:
    if value is None:
        return ()
    return value if isinstance(value, list | tuple) else (value,)


def _spelt(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty, so it would check nothing")
    return text


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return pattern


Many = Annotated[tuple[T, ...], BeforeValidator(_listed), Shorthand(lambda full: [full["items"], {"type": "null"}])]
"""A list, of which a lone item may be written without the brackets."""
Text = Annotated[str, BeforeValidator(_spelt, json_schema_input_type=str | float)]
"""Text, of which a number may be written without the quotes."""
Phrase = Annotated[Text, AfterValidator(_not_blank)]
Pattern = Annotated[Phrase, AfterValidator(_compiles)]

Location = tuple[str | int, ...]


def problems(error: ValidationError) -> list[tuple[Location, str]]:
    """Return where each fault is and what it is, without the offending value, which may be private."""
    found = []
    for detail in error.errors(include_url=False, include_input=False):
        location, message = detail["loc"], detail["msg"].removeprefix("Value error, ")
        if detail["type"] == "extra_forbidden":
            known = {key for model in _family(Strict) for key in model.model_fields} - {location[-1]}
            near = get_close_matches(str(location[-1]).lower(), sorted(known), n=1)
            message = f"unknown key; did you mean {near[0]}?" if near else "unknown key"
        elif detail["type"] == "missing":
            message = "is required"
        path = ".".join(map(str, location))
        found.append((location, f"{path}: {message}" if path else message))
    return found


def explain(error: ValidationError) -> str:
    """Return the faults on one line."""
    return "; ".join(message for _, message in problems(error)[:5])


def _family(model: type[BaseModel]) -> list[type[BaseModel]]:
    return [model, *(member for child in model.__subclasses__() for member in _family(child))]
