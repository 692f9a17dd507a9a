"""Keeping a trace's system prompt, tool definitions and model beside its case, under the case's own stand-ins."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tracemine.cases import prompts
from tracemine.cases.case import Case
from tracemine.cases.holding import held_in
from tracemine.config import Project
from tracemine.errors import InputError
from tracemine.models.prompt import Prompt, PromptUse
from tracemine.models.trace import Trace
from tracemine.privacy.secrets import secrets_of
from tracemine.promotion.leaks import Leak, find_leaks
from tracemine.promotion.redacting import Redaction
from tracemine.text import is_label
from tracemine.traces.arguments import UUID
from tracemine.traces.definitions import read_definitions

_MOMENT = r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?"


class KeptPrompt:
    """Make it before any case is redacted, so that a value found in a tool's definition is replaced everywhere."""

    def __init__(self, project: Project, trace: Trace, redaction: Redaction) -> None:
        self._golden, self._redaction, self._redactor = project.golden, redaction, redaction.redactor
        model = trace.model if trace.model and is_label(trace.model.replace("@", ":")) else None
        tools = tuple(tool for tool in read_definitions(trace.tool_definitions) if "@" not in tool.name)
        told = Prompt(model=model, system=trace.system, tools=tools)
        secrets = secrets_of(project)
        self._real = prompts.reworded(told, lambda text: secrets.without_values(text) if type(text) is str else text)
        self._made: dict[str, Prompt] = {}
        self._redactor.learn(_as_policy(prompts.wording(self._real)))

    def attach(self, case: Case) -> Case:
        """Return a redacted case with the name of its prompt, and the values that are its alone."""
        if self._real == Prompt():
            return case
        real = prompts.wording(self._real)
        redacted = [part["content"] for part in self._redactor.redact(_as_policy(real))]
        before, after = (" ".join(map(str, texts)) for texts in (real, redacted))
        own = {change.stand_in for change in self._redactor.changes if change.original in before}
        varying = [*map(re.escape, sorted(own, key=len, reverse=True)), _MOMENT, f"(?i:{UUID.pattern})"]
        pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(varying)})(?![^\W_])")
        numbers: dict[str, int] = {}
        texts = iter(redacted)

        def blanked(_: Any) -> Any:
            if not isinstance(text := next(texts), str):
                return text
            return pattern.sub(lambda found: prompts.blank(numbers.setdefault(found[0], len(numbers) + 1)), text)

        prompt = prompts.reworded(self._real, blanked)
        use = PromptUse(id=prompts.id_of(prompt), values=tuple(numbers))
        self._made[use.id] = prompt
        stand_ins = dict.fromkeys([*case.stand_ins, *(value for value in self._redactor.stand_ins if value in after)])
        path = prompts.prompt_path(self._golden, use.id)
        is_vetted = path.exists() and path not in held_in(path.parent)
        doubts = self._redactor.doubts(_as_policy(use.values if is_vetted else redacted))
        review = tuple(dict.fromkeys([*case.review, *self._redaction.listed(doubts)]))
        return case.model_copy(update={"prompt": use, "stand_ins": tuple(stand_ins), "review": review})

    def wording(self, case: Case) -> list[Any]:
        """Return the texts of a case's prompt, before it is saved."""
        return prompts.wording(prompts.filled(self._made[case.prompt.id], case)) if case.prompt else []

    def save(self, case: Case) -> None:
        if case.prompt:
            prompts.save_prompt(self._golden, self._made[case.prompt.id], held=bool(case.review))


def prompt_leaks(project: Project, cases: Sequence[Case]) -> Iterator[tuple[Path, list[Leak] | str]]:
    """Yield each file that these cases name, with the personal values in it or with why it cannot be used."""
    seen = set()
    for case in cases:
        if not case.prompt:
            continue
        path = prompts.prompt_path(project.golden, case.prompt.id)
        try:
            prompt = prompts.recorded_prompt(project.golden, case)
        except InputError as error:
            yield path, str(error)
            continue
        # The values that differ are in the cases, and are checked there.
        if prompt and path not in seen:
            seen.add(path)
            yield path, find_leaks(project.settings.redact, case, _as_policy(prompts.wording(prompt)))


def _as_policy(texts: Sequence[Any]) -> list[dict[str, Any]]:
    """The redactor reads a system message as instructions, in which a capitalised word is seldom a person."""
    return [{"role": "system", "content": text} for text in texts]
