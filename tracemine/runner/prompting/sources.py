"""The prompt that --prompt names: the recorded one, a file, or a version in Langfuse."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import ValidationError

from tracemine.cases.prompts import SUFFIX
from tracemine.cases.yaml_text import YamlError, parse_yaml
from tracemine.config import Project
from tracemine.errors import InputError
from tracemine.models.base import explain
from tracemine.models.conversation import Message
from tracemine.models.prompt import Prompt
from tracemine.runner.prompting.variables import variables_in
from tracemine.text import as_text, excerpt, load_json, read_text
from tracemine.traces.definitions import read_definitions

RECORDED = "recorded"
_LANGFUSE = "langfuse:"
_STRUCTURED = (SUFFIX, ".yaml", ".yml", ".json")
_ROLES = {"user": "user", "human": "user", "assistant": "assistant", "ai": "assistant", "model": "assistant"}


@dataclass(frozen=True)
class Template:
    name: str
    prompt: Prompt
    """What it leaves unset is as recorded."""
    examples: tuple[Message, ...] = ()
    """The messages that a chat prompt puts before the conversation."""
    request: str | None = None
    """Its closing user message, into which the user's words go."""
    deployed: "Template | None" = None
    """The version labelled production, which shows best where the variables' values are in a recorded prompt."""

    @property
    def texts(self) -> list[str]:
        return [self.prompt.system or "", *(message.content or "" for message in self.examples), self.request or ""]


def load_template(project: Project, reference: str) -> Template | None:
    """Return the prompt, or None for each case's own."""
    if reference.lower() == RECORDED:
        return None
    if reference.lower().startswith(_LANGFUSE):
        return _from_langfuse(project, reference[len(_LANGFUSE) :])
    return _from_file(Path(reference))


def _from_file(path: Path) -> Template:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give --prompt a file, {RECORDED} or langfuse:NAME@LABEL.")
    if not (text := read_text(path)).strip():
        raise InputError(f"{path} is empty. Write the system prompt in it.")
    if (suffix := path.suffix.lower()) not in _STRUCTURED:
        return Template(path.name, Prompt(system=text.strip()))
    advice = "Give it the keys system, tools and model, or save the system prompt alone as a .txt file."
    slips: list[YamlError] = []
    try:
        fields = load_json(text) if suffix == ".json" else parse_yaml(text, slips)
        if slips:
            raise slips[0]
        if isinstance(fields, list):
            return _chat(path.name, fields, Prompt())
        if not isinstance(fields, dict):
            raise InputError(f"{path} has no keys. {advice}")
        tools = fields.get("tools") or []
        if not isinstance(tools, list) or not all(read_definitions([tool]) for tool in tools):
            raise InputError(f"{path}: tools must be a list of definitions, each with a name. Correct it.")
        return Template(path.name, Prompt.model_validate(fields | {"tools": read_definitions(tools)}))
    except YamlError as error:
        raise InputError(f"{path}:{error.line}: {error}. {advice}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path}: {explain(error) if isinstance(error, ValidationError) else error}. {advice}"
        ) from None


def _from_langfuse(project: Project, reference: str) -> Template:
    from tracemine.langfuse_api.client import Client, LangfuseError, require_keys

    name, _, which = reference.rpartition("@") if "@" in reference else (reference, "", "production")
    if not (name.strip(". ") and which):
        raise InputError("Name a prompt in Langfuse as langfuse:NAME@LABEL or langfuse:NAME@VERSION.")
    with Client(require_keys(project)) as client:

        def fetch(label: str) -> Template | None:
            try:
                sent = client.get(f"/v2/prompts/{quote(name, safe='')}", {_kind(label): label})
            except LangfuseError as error:
                if error.status == 404:
                    return None
                raise
            if not (isinstance(sent, dict) and isinstance(sent.get("prompt"), str | list)):
                raise client.not_langfuse()
            return _version(f"{_LANGFUSE}{name}@{sent.get('version')}", sent["prompt"], sent.get("config"))

        if not (template := fetch(which)):
            raise InputError(f"Langfuse has no prompt {name} with the {_kind(which)} {which}. Check it under Prompts.")
        return replace(template, deployed=fetch("production")) if any(map(variables_in, template.texts)) else template


def _kind(label: str) -> str:
    return "version" if label.isdecimal() else "label"


def _version(name: str, content: str | list[Any], config: Any) -> Template:
    config = config if isinstance(config, dict) else {}
    model = config["model"] if isinstance(config.get("model"), str) else None
    prompt = Prompt(model=model, tools=read_definitions(config.get("tools")))
    if isinstance(content, str):
        return Template(name, prompt.model_copy(update={"system": content}))
    return _chat(name, content, prompt)


def _chat(name: str, messages: list[Any], prompt: Prompt) -> Template:
    system, said = [], []
    for message in messages:
        fields = message if isinstance(message, dict) else {}
        role, content = str(fields.get("role")).lower(), fields.get("content")
        if fields.get("type") == "placeholder":
            continue  # The case's conversation takes its place.
        if role in ("system", "developer") and isinstance(content, str):
            system.append(content)
        elif role in _ROLES and isinstance(content, str):
            said.append(Message.model_validate({"role": _ROLES[role], "content": content}))
        else:
            raise InputError(f"{name} has a message without a role and text: {excerpt(as_text(message))}. Correct it.")
    closes = said and said[-1].role == "user" and variables_in(said[-1].content or "")
    request = said.pop().content if closes else None
    return Template(name, prompt.model_copy(update={"system": "\n\n".join(system)}), tuple(said), request)
