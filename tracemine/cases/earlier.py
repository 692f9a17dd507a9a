"""The project's files as they stood at a git commit, and what the cases have lost since."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from tracemine.cases.files import SUFFIXES, CaseFile, Problem, holds_cases, is_json, is_jsonl, parse_cases, read_cases
from tracemine.cases.spelling import Known, case_faults
from tracemine.cases.yaml_text import parse_yaml
from tracemine.checks.weakening import doubts, told, weakenings
from tracemine.errors import InputError
from tracemine.git import git, listed, texts_at
from tracemine.models.case import DEFAULT_MAX_TOOL_CALLS, Case
from tracemine.text import read_text

_IN_PART = "was malformed at that commit, so not all of it was compared; read the diff"
_ID = re.compile(r"""(?:^|[{,] *)["']?id["']? *: *["']?([^"'\n,}#]+)""", re.MULTILINE)


class Change(NamedTuple):
    is_loss: bool
    """False where only a reviewer can tell."""
    problem: Problem


class Earlier:
    """A commit, seen from the project's folder."""

    def __init__(self, root: Path, ref: str) -> None:
        self.root, self.ref = root, ref
        self._commit = (git(root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}") or "").strip()
        if not self._commit:
            raise InputError(f"git knows no commit called {ref} here. Check the name; in CI, fetch that branch first.")

    def text(self, path: Path) -> str | None:
        return self.texts([path]).get(path)

    def texts(self, paths: list[Path]) -> dict[Path, str]:
        names = {path.relative_to(self.root).as_posix(): path for path in paths if path.is_relative_to(self.root)}
        return {names[name]: text for name, text in texts_at(self.root, self._commit, list(names)).items()}

    def files(self, folder: Path) -> list[Path]:
        """Return the files under the folder that the commit has, but for hidden ones."""
        printed = git(folder.parent, "ls-tree", "-r", "-z", "--name-only", self._commit, "--", folder.name)
        if printed is None:
            raise InputError(f"git could not read {self.ref}. Fetch it in full and try again.")
        return [folder.parent / name for name in printed.split("\0") if name and "/." not in name]

    def ignored(self, path: Path) -> set[Path]:
        """Return the files at or under the path that git ignores today, and that no other machine will have."""
        names = listed(self.root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", str(path))
        return {self.root / name for name in names}


def case_changes(then: Earlier, folder: Path, exempt_tags: set[str]) -> Iterator[Change]:
    """Yield each case that was removed, renamed or weakened since the commit, or that a reviewer should look at."""
    current, faults = read_cases([folder]) if folder.exists() else ([], [])
    ignored, unreadable = then.ignored(folder), {fault.path for fault in faults}
    current = [entry for entry in current if entry.path not in ignored]
    texts = then.texts([path for path in then.files(folder) if path.suffix.lower() in SUFFIXES or is_json(path)])
    committed = {path: text for path, text in texts.items() if holds_cases(path, text)}
    if not committed:
        yield Change(False, Problem(folder, 1, f"{then.ref} has no cases here, so none was compared"))
    changed = {path: text for path, text in committed.items() if path in ignored or text != _text_now(path)}
    now, before = {entry.case.id: entry for entry in current}, []
    for path, text in changed.items():
        entries, refused = parse_cases(text, path)
        before += entries
        lines = text.split("\n") if is_jsonl(path) else None
        for line in dict.fromkeys(fault.line if lines else 1 for fault in refused):
            written = lines[line - 1] if lines else text
            if salvaged := _salvage(written, path):
                before.append(CaseFile(salvaged, path, line))
            name = salvaged.id if salvaged else next((found.strip() for found in _ID.findall(written)), None)
            if salvaged or name in now or (not name and path.exists()):
                yield Change(False, Problem(path, line, f"{name or 'a case'} {_IN_PART}"))
            elif path not in unreadable:
                yield Change(True, Problem(path, line, f"{name or 'a case'} was removed"))
    old_ids = {entry.case.id for entry in before}
    newcomers = {
        mark: entry
        for entry in reversed(current)
        if entry.case.id not in old_ids and (entry.path in changed or entry.path not in committed)
        for mark in _marks(entry.case)
    }
    known = Known.of([entry.case for entry in (*before, *current)])
    for old in before:
        name = old.case.id
        if new := now.get(name) or newcomers.get(_marks(old.case)[0]):
            for is_loss, how in _edits(old.case, new.case, known, exempt_tags):
                yield Change(is_loss, Problem(new.path, new.line, f"{name} {how}"))
        elif old.path in ignored:
            yield Change(True, Problem(old.path, old.line, f"{name} is now in a file that git ignores"))
        elif old.path not in unreadable:
            yield Change(True, Problem(old.path, old.line, f"{name} was removed"))


def _text_now(path: Path) -> str | None:
    with suppress(InputError):
        return read_text(path)
    return None


def _salvage(text: str, path: Path) -> Case | None:
    """Return a case that today's reader refuses, without the keys that it is refused for."""
    with suppress(ValueError, TypeError, RecursionError):
        fields = {"max_tool_calls": DEFAULT_MAX_TOOL_CALLS, **(json.loads if is_json(path) else parse_yaml)(text)}
        try:
            return Case.model_validate(fields)
        except ValidationError as error:
            faulty = {detail["loc"][0] for detail in error.errors() if detail["loc"]}
            return Case.model_validate({key: value for key, value in fields.items() if key not in faulty})
    return None


def _marks(case: Case) -> list[str]:
    """Return what tells a case under another id, the surest first."""
    return [*([case.source.model_dump_json()] if case.source else []), repr(told(case))]


def _edits(old: Case, new: Case, known: Known, exempt_tags: set[str]) -> Iterator[tuple[bool, str]]:
    # To correct a mistyped key, which never did what it said, is not to weaken it.
    mistyped = {str(location[0]) for location, _ in case_faults(old, known) if location}
    if corrected := {key: getattr(new, key) for key in mistyped if getattr(old, key) != getattr(new, key)}:
        yield False, _IN_PART
        old = old.model_copy(update={key: value for key, value in corrected.items() if value})
    if new.id != old.id:
        yield True, f"was renamed {new.id}, which cuts it off from its history"
    yield from ((True, f"was weakened: {how}") for how in weakenings(old, new, exempt_tags))
    yield from ((False, doubt) for doubt in doubts(old, new))
    was, now = ({name for part in case.parts for name in part.known_names} for case in (old, new))
    for name in sorted(now - was):
        if name not in known.tools and name not in known.agents:
            yield False, f"gained {name} under known_names; make sure that it is real, or its check can never fire"
