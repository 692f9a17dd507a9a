"""What the model is told in each case of a run that tests a prompt."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tracemine.cases.case import Case, treatment
from tracemine.cases.prompts import filled, recorded_prompt
from tracemine.config import Project
from tracemine.errors import InputError
from tracemine.judge.request import digest
from tracemine.models.conversation import Message
from tracemine.models.prompt import Prompt, ToolDefinition
from tracemine.models.run import TestedPrompt
from tracemine.runner.prompting.sources import RECORDED, Template, load_template
from tracemine.runner.prompting.variables import compiled, values_despite_edits, values_in, variables_in
from tracemine.text import count, excerpt

_THE_USERS_WORDS = re.compile(r"(user_?)?(input|question|query|message|request)", re.IGNORECASE)
_CLAUDE = re.compile(r"(?:.*[./:])?(claude-[\w.-]+?)(?:-v\d+:\d+|@\d+)?")
_KINDS = {str: "string", bool: "boolean", int: "number", float: "number", dict: "object", list: "array"}


class Script(NamedTuple):
    model: str
    system: str
    tools: tuple[ToolDefinition, ...]
    examples: tuple[Message, ...] = ()
    opening: str | None = None
    """What is sent in place of the case's first message."""


@dataclass(frozen=True)
class Scripts:
    tested: TestedPrompt
    by_case: dict[str, Script]
    left_out: dict[str, str]
    """Why each of the other cases cannot be played."""
    notes: list[str]

    @property
    def models(self) -> list[str]:
        return sorted({script.model for script in self.by_case.values()})


def write_scripts(
    project: Project, cases: Sequence[Case], reference: str, model: str | None, variables: Mapping[str, str]
) -> Scripts:
    template = load_template(project, reference)
    known = {name for text in (template.texts if template else ()) for name in variables_in(text)}
    if unknown := variables.keys() - known:
        raise InputError(f"The prompt has no {{{{{min(unknown)}}}}}. Correct that --var, or leave it out.")
    by_case, left_out, guessed = {}, {}, {}
    for case in cases:
        if need := _need(case):
            left_out[case.id] = f"it needs {need}"
            continue
        recorded = recorded_prompt(project.golden, case) or Prompt()
        own = filled(template.prompt, case) if template else recorded
        if not (template or recorded.system or recorded.tools):
            left_out[case.id] = "no prompt was recorded"
            continue
        if not (chosen := model or own.model or recorded.model or project.settings.agent.model):
            raise InputError(f"No model was recorded with the case {case.id}. Name one with --model.")
        production = _routed(recorded.model or project.settings.agent.model or "", is_typed=False)
        if case.review and _routed(chosen, is_typed=bool(model)) != production:
            left_out[case.id] = "only production's model may see its open list, until you clear it with `tracemine vet`"
            continue
        defined = own.tools or recorded.tools
        if guesses := () if template and own.tools else _guessed_tools(case, defined):
            guessed[case.id] = guesses
        system = (recorded.system if own.system is None else own.system) or ""
        script = Script(_routed(chosen, is_typed=bool(model)), system, (*defined, *guesses))
        by_case[case.id] = _compiled(script, template, case, recorded, variables) if template else script
    name = template.name if template else RECORDED
    if template and not name.startswith("langfuse:"):
        name += f":{digest(template.prompt.model_dump(), template.texts)[:7]}"
    tested = TestedPrompt(asked=reference, model=model, name=name, digest=digest(by_case))
    return Scripts(tested, by_case, left_out, _notes(by_case, guessed))


def _need(case: Case) -> str | None:
    """Return what only the agent has, without which any prompt would seem to repeat the bug."""
    if treatment(case, "replay") != "replay":
        return "the agent's real tools"
    names_agents = any(check.holds == "agents" for part in case.parts for check in part.written)
    by_agent = any(rule.agent for part in case.parts for rule in (*part.must_call, *part.must_not_call))
    return "several agents" if names_agents or by_agent else None


def _routed(model: str, *, is_typed: bool) -> str:
    """Return the name as the judge's models are written. A recorded one may be a gateway's or a cloud's."""
    if model.startswith("openai:"):
        return model
    if is_typed and (model.startswith("anthropic:") or "claude" in model):
        return model.removeprefix("anthropic:")
    if claude := _CLAUDE.fullmatch(model):
        return claude[1].replace(".", "-")
    return f"openai:{model if is_typed else model.removeprefix('openai/')}"


def _guessed_tools(case: Case, defined: Sequence[ToolDefinition]) -> tuple[ToolDefinition, ...]:
    """Return a definition for each tool that the case knows and the prompt lacks, from the calls that it holds."""
    rules = [rule for part in case.parts for rule in (*part.must_call, *part.must_not_call)]
    calls: list[Any] = [*case.recorded_calls, *rules]
    # Without any definitions a forbidden tool must be on offer too, or the prohibition could not be broken.
    wanted = [recording for recording in case.tools if not recording.error] if defined else calls
    names = {call.name for call in wanted if "*" not in call.name} - {tool.name for tool in defined}
    fields: dict[str, dict[str, Any]] = {name: {} for name in sorted(names)}
    for call in calls:
        if call.name in names and isinstance(call.args, dict):
            fields[call.name] |= {key: _field(value) for key, value in call.args.items()}
    return tuple(ToolDefinition(name=name, parameters={"properties": known}) for name, known in fields.items())


def _field(value: Any) -> dict[str, Any]:
    field: dict[str, Any] = {"type": _KINDS.get(type(value), "string")}
    if isinstance(value, list):
        field["items"] = _field(value[0] if value else "")
    elif isinstance(value, dict):
        field["properties"] = {key: _field(item) for key, item in value.items()}
    return field


def _compiled(script: Script, template: Template, case: Case, recorded: Prompt, given: Mapping[str, str]) -> Script:
    if template.prompt.system is None:
        return script
    # The template's own text, since a value of the case's may hold braces too.
    system, said = template.prompt.system, next(iter(case.script), "")
    blanks = {f"case.{number}": value for number, value in enumerate(case.prompt.values if case.prompt else (), 1)}
    values = {name: said for text in template.texts for name in variables_in(text) if _THE_USERS_WORDS.fullmatch(name)}
    told = recorded.system or ""
    values |= values_despite_edits(system, told)
    if deployed := template.deployed:
        then = deployed.prompt.system or ""
        values |= values_in(then, told) or values_despite_edits(then, told)
    for version in filter(None, (template, deployed)):
        # The trace may hold the user's words as the model got them, inside the template.
        values |= values_in(version.request or "", said)
    values |= {**blanks, **given}
    asked = variables_in(template.request or "")
    if len(unfilled := set(asked) - values.keys()) == 1 and said not in map(values.get, asked):
        values[unfilled.pop()] = said
    if missing := [name for text in template.texts for name in variables_in(text) if name not in values]:
        raise InputError(
            f"{template.name} has {{{{{missing[0]}}}}}, and the case {case.id} does not show what production put there."
            f" Give --var {missing[0]}=VALUE."
        )
    examples = tuple(
        one.model_copy(update={"content": compiled(one.content or "", values)}) for one in template.examples
    )
    opening = compiled(template.request, values) if template.request and said else None
    return script._replace(system=compiled(system, values), examples=examples, opening=opening)


def _notes(by_case: Mapping[str, Script], guessed: Mapping[str, Sequence[ToolDefinition]]) -> list[str]:
    notes = []
    if guessed:
        names = excerpt(", ".join(sorted({tool.name for tools in guessed.values() for tool in tools})), 200)
        notes.append(
            f"In {count(len(guessed), 'case')}, tools with no recorded definition were given a guess: {names}."
        )
    if bare := sum(not script.system for script in by_case.values()):
        notes.append(f"In {count(bare, 'case')}, there is no system prompt.")
    return notes
