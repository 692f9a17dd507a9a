"""Settling the values that a written case lists under `review`: keep, replace or always allow."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tracemine.cases import prompts, proof
from tracemine.cases.case import Case
from tracemine.cases.files import CaseFile, read_cases
from tracemine.cases.holding import held_in, hold, release
from tracemine.cases.writing import DRAFT_SUFFIX, replace_file, update_case
from tracemine.config import CONFIG_FILE, Project
from tracemine.errors import InputError
from tracemine.promotion.redacting import has_value, texts_of
from tracemine.redact import Replacer
from tracemine.text import excerpt, read_text

_BESIDE = 30


@dataclass(frozen=True)
class Decisions:
    keep: Sequence[str] = ()
    mark: Sequence[str] = ()
    replace: Mapping[str, str] = field(default_factory=dict)
    allow: Sequence[str] = ()
    keep_rest: bool = False


def vet(project: Project, names: Sequence[str], decisions: Decisions) -> list[CaseFile]:
    """Apply the decisions to the named cases, or to all with an open list, and return those cases as they now are."""
    entries = _chosen(project, names)
    allowed = (*project.settings.redact.allow, *decisions.allow)
    cases = [entry.case for entry in entries]
    texts = "\n".join(text for case in cases for text in _texts(case, told(project, case))).casefold()
    listed = {value.casefold() for case in cases for value in case.review}
    for value in (*decisions.keep, *decisions.mark, *decisions.replace):
        if not value.strip() or (value.casefold() not in texts and value.casefold() not in listed):
            raise InputError(f"None of these cases holds {excerpt(value)!r}. `tracemine vet` lists the open values.")
    gone = (*decisions.mark, *decisions.replace)
    labels = (label for case in cases for label in (case.id, *case.tags))
    if label := next((label for label in labels if any(has_value(label, value) for value in gone)), None):
        raise InputError(f"The id or tag {label} holds a value to be replaced. Change it in the file, and try again.")
    always_allow(project, decisions.allow)
    replacer = Replacer(decisions.mark, decisions.replace)
    cases = [_replaced(project, case, replacer) for case in cases] if gone else cases
    kept = {value.casefold() for value in (*decisions.keep, *allowed)}
    vetted = []
    for entry, case in zip(entries, cases, strict=True):
        left = () if decisions.keep_rest else tuple(value for value in case.review if value.casefold() not in kept)
        vetted.append(entry._replace(case=case.model_copy(update={"review": left})))
    for old, new in zip(entries, vetted, strict=True):
        if new.case != old.case:
            update_case(old, new.case)
    _drop_unused(project.golden, [entry.case for entry in entries] if gone else [])
    release_cleared(project.golden)
    return vetted


def release_cleared(golden: Path) -> None:
    """Give back to git each file whose list is empty, by hand too, and each prompt that a cleared case uses."""
    held = [path for rules in golden.rglob(".gitignore") for path in held_in(rules.parent)]
    entries = _all(golden) if held else []
    cleared = {entry.path for entry in entries} - {entry.path for entry in entries if entry.case.review}
    cleared |= {prompts.prompt_path(golden, case.prompt.id) for case, *_ in entries if case.prompt and not case.review}
    if not all(path.exists() for path in held):
        # A case that was moved or renamed has left its rule behind.
        for entry in entries:
            if entry.case.review:
                hold(entry.path)
    for path in held:
        # A waiting twin's rule also stands under the name that it is to be given.
        draft = path.with_suffix(DRAFT_SUFFIX)
        if path in cleared or not (path.exists() or (draft.exists() and draft not in cleared)):
            release(path)


def always_allow(project: Project, values: Sequence[str]) -> None:
    """Add to [redact] allow, leaving the rest of the file as it was written."""
    path = project.root / CONFIG_FILE
    text = read_text(path) if path.exists() else ""
    settings = tomllib.loads(text)
    old = settings.setdefault("redact", {}).get("allow", [])
    old = [old] if isinstance(old, str) else old
    if new := [value for value in dict.fromkeys(values) if value not in old]:
        settings["redact"]["allow"] = [*new, *old]
        for edited in _with_allowed(text, ", ".join(json.dumps(value, ensure_ascii=False) for value in new)):
            with suppress(tomllib.TOMLDecodeError):
                if tomllib.loads(edited) == settings:
                    return replace_file(path, edited)
        raise InputError(f"{CONFIG_FILE} is laid out in an unusual way. Add the value to [redact] allow yourself.")
    return None


def told(project: Project, case: Case) -> list[Any]:
    """Return the texts of a written case's prompt."""
    prompt = prompts.recorded_prompt(project.golden, case)
    return prompts.wording(prompt) if prompt else []


def in_context(case: Case, prompt: Sequence[Any], most: int | None = None) -> dict[str, tuple[str, str]]:
    """Return each listed value with what stands before it and after it."""
    text, contexts = "\0".join(_texts(case, prompt)), {}
    for value in case.review[:most]:
        found = re.search(rf"{re.escape(value)}(?![a-z])", text)
        start, end = found.span() if found else (0, 0)
        before, after = text[max(0, start - _BESIDE) : start].split("\0")[-1], text[end : end + _BESIDE].split("\0")[0]
        contexts[value] = re.sub(r"\s+", " ", before), re.sub(r"\s+", " ", after) if found else ""
    return contexts


def _texts(case: Case, prompt: Sequence[Any]) -> list[str]:
    return [*texts_of(case), *map(str, prompt)]


def _all(golden: Path) -> list[CaseFile]:
    return read_cases([golden, *sorted(golden.rglob(f"*{DRAFT_SUFFIX}"))])[0]


def _chosen(project: Project, names: Sequence[str]) -> list[CaseFile]:
    entries = _all(project.golden)
    if not names:
        return [entry for entry in entries if entry.case.review]
    chosen = []
    for name in names:
        named = [e for e in entries if name in (e.case.id, e.case.id.removesuffix("-twin"))]
        if not (named := named or [e for e in entries if e.path.resolve() == Path(name).resolve()]):
            raise InputError(f"No readable case has the id or path {excerpt(name)}. `tracemine lint` checks them all.")
        chosen += [entry for entry in named if entry not in chosen]
    return chosen


def _replaced(project: Project, case: Case, replacer: Replacer) -> Case:
    update: dict[str, Any] = {}
    old = prompts.with_blanks(project.golden, case)
    if case.prompt and old and (prompt := prompts.reworded(old, replacer.redact)) != old:
        prompts.save_prompt(project.golden, prompt, held=True)
        case = case.model_copy(update={"prompt": case.prompt.model_copy(update={"id": prompts.id_of(prompt)})})
    new = replacer.in_case(case)
    if case.proof and case.proof.rubric == proof.rubric_hash(case):
        # The rubric and its evidence changed in step, so what the judge found still holds.
        update["proof"] = case.proof.model_copy(update={"rubric": proof.rubric_hash(new)})
    # A listed word may have gone with a longer value that was marked.
    texts = "\0".join(_texts(new, told(project, new))).casefold()
    before = "\0".join(_texts(case, prompts.wording(old) if old else [])).casefold()
    update["review"] = tuple(one for one in new.review if one.casefold() in texts or one.casefold() not in before)
    return new.model_copy(update=update)


def _drop_unused(golden: Path, before: Sequence[Case]) -> None:
    """Delete each prompt that these cases had and that no case has now, since it holds what was replaced."""
    if had := {case.prompt.id for case in before if case.prompt}:
        for prompt_id in had - {case.prompt.id for case, *_ in _all(golden) if case.prompt}:
            prompts.prompt_path(golden, prompt_id).unlink()


def _with_allowed(text: str, items: str) -> Iterator[str]:
    """Yield each edit that may be the right one: into the list, into the table, or as a new table."""
    for found in re.finditer(r"\ballow\s*=\s*(?:\[|([\"'].*[\"']))", text):
        start, end = found.span(1) if found[1] else (found.end() - 1, found.end())
        yield f"{text[:start]}[{items}, {found[1] + ']' if found[1] else ''}{text[end:]}"
    yield re.sub(r"(?m)^[ \t]*\[ *redact *\].*", lambda table: f"{table[0]}\nallow = [{items}]", text)
    yield f"{text.rstrip()}\n\n[redact]\nallow = [{items}]\n".lstrip()
