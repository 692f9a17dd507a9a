"""golden/prompts/: production's prompts, each kept once and named after its content.

What differs from one conversation to the next is a numbered blank there, and each case holds its own values.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tracemine.cases.case import Case
from tracemine.cases.files import shown_path
from tracemine.cases.holding import release
from tracemine.cases.writing import create_file
from tracemine.cases.yaml_text import YamlError, dump_yaml, parse_yaml
from tracemine.errors import InputError
from tracemine.models.base import explain
from tracemine.models.prompt import Prompt
from tracemine.text import read_text

SUFFIX = ".prompt"
"""The file is YAML, under a suffix that nothing takes for a case's."""

_BLANK = re.compile(r"\{\{case\.([1-9]\d{0,5})\}\}")
_HEADER = "# What production's model was told, redacted. To try a change, edit a copy: tracemine run --prompt COPY\n"
_KEYWORDS = ("type", "format", "required", "$ref")
_NAME = re.compile(r"[A-Za-z_$#][\w$./#-]*")


def blank(number: int) -> str:
    return f"{{{{case.{number}}}}}"


def prompt_path(golden: Path, prompt_id: str) -> Path:
    return golden / "prompts" / f"{prompt_id}{SUFFIX}"


def prompt_files(golden: Path) -> list[Path]:
    return sorted((golden / "prompts").glob(f"*{SUFFIX}"))


def id_of(prompt: Prompt) -> str:
    return sha256(prompt.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:12]


def save_prompt(golden: Path, prompt: Prompt, *, held: bool = False) -> None:
    """Write the file unless it is there, since a person may have taken something out of it by hand."""
    if not (path := prompt_path(golden, id_of(prompt))).exists():
        create_file(path, _HEADER + dump_yaml(prompt.model_dump(mode="json", exclude_defaults=True)), held=held)
    elif not held:
        release(path)


def recorded_prompt(golden: Path, case: Case) -> Prompt | None:
    """Return what production's model was told in this case, if that was kept. Raises InputError for a bad file."""
    prompt = with_blanks(golden, case)
    return prompt and filled(prompt, case)


def with_blanks(golden: Path, case: Case) -> Prompt | None:
    if not case.prompt:
        return None
    if not (path := prompt_path(golden, case.prompt.id)).exists():
        raise InputError(f"{shown_path(path)} is missing. Restore it, or remove prompt from the case {case.id}.")
    try:
        return _parsed(read_text(path))
    except (YamlError, ValidationError) as error:
        fault = explain(error) if isinstance(error, ValidationError) else error
        raise InputError(f"{shown_path(path)} is not a prompt ({fault}). Restore it from git.") from None


def filled(prompt: Prompt, case: Case) -> Prompt:
    values: Sequence[str] = case.prompt.values if case.prompt else ()

    def value_of(found: re.Match[str]) -> str:
        if int(found[1]) > len(values):
            raise InputError(f"The case {case.id} has no value for {found[0]}. Add one to its prompt's values.")
        return values[int(found[1]) - 1]

    return reworded(prompt, lambda text: _BLANK.sub(value_of, text) if isinstance(text, str) else text)


def reworded(prompt: Prompt, change: Callable[[Any], Any]) -> Prompt:
    """Return the prompt with each text and number changed, but for the names and keywords that make a tool work."""

    def within(value: Any, *, names: bool = False) -> Any:
        if isinstance(value, dict):
            return {within(key, names=True): within(item, names=key in _KEYWORDS) for key, item in value.items()}
        if isinstance(value, list):
            return [within(item, names=names) for item in value]
        # A default or an example may have anything as a key, or under one that looks like a keyword.
        return value if names and _NAME.fullmatch(str(value)) else value and change(value)

    system = within(prompt.system)
    tools = tuple(
        tool.model_copy(update={"description": within(tool.description), "parameters": within(tool.parameters)})
        for tool in prompt.tools
    )
    return prompt.model_copy(update={"system": system, "tools": tools})


def wording(prompt: Prompt) -> list[Any]:
    """Return all that `reworded` would change."""
    found: list[Any] = []
    reworded(prompt, found.append)
    return found


@lru_cache(maxsize=64)
def _parsed(text: str) -> Prompt:
    return Prompt.model_validate(parse_yaml(text))
