"""The cases as they stood at a git commit, and what has been lost since."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tracemine.cases.files import SUFFIXES, CaseFile, Problem, parse_cases, read_cases
from tracemine.checks.weakening import asks_otherwise, weakenings
from tracemine.errors import InputError
from tracemine.git import git
from tracemine.models.case import Case


class Change(NamedTuple):
    is_loss: bool
    """False where only a reviewer can tell."""
    problem: Problem


def changes(folder: Path, ref: str) -> Iterator[Change]:
    """Yield each case that was removed, renamed, weakened or given another input since the commit."""
    current, faults = read_cases([folder]) if folder.exists() else ([], [])
    changed, committed = _changed_files(folder, ref)
    before = [entry for path, text in changed.items() for entry in parse_cases(text.removeprefix("\ufeff"), path)[0]]
    now, old_ids = {entry.case.id: entry for entry in current}, {entry.case.id for entry in before}
    newcomers = [
        entry
        for entry in current
        if entry.case.id not in old_ids and (entry.path in changed or entry.path not in committed)
    ]
    unreadable = {fault.path for fault in faults}
    for old in before:
        name, new = old.case.id, now.get(old.case.id)
        if new := new or _successor(old.case, newcomers):
            yield from (
                Change(is_loss, Problem(new.path, new.line, f"{name} {how}"))
                for is_loss, how in _edits(old.case, new.case)
            )
        elif old.path not in unreadable:
            yield Change(True, Problem(old.path, old.line, f"{name} was removed"))


def _edits(old: Case, new: Case) -> Iterator[tuple[bool, str]]:
    if new.id != old.id:
        yield True, f"was renamed {new.id}, which cuts it off from its history"
    yield from ((True, f"was weakened: {how}") for how in weakenings(old, new))
    if asks_otherwise(old, new):
        yield False, "tells the agent something else now; make sure that it still provokes the bug"


def _changed_files(folder: Path, ref: str) -> tuple[dict[Path, str], set[Path]]:
    """Return the text at the commit of each case file that differs now, and every file that the commit has."""
    root = folder.parent
    commit = (git(root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}") or "").strip()
    if not commit:
        raise InputError(f"git knows no commit called {ref} here. Check the name; in CI, fetch that branch first.")

    def names(*command: str) -> list[str]:
        listed = git(root, *command, "-z", "--name-only", commit, "--", folder.name)
        if listed is None:
            raise InputError(f"git could not read {ref}. Fetch it in full and try again.")
        return [name for name in listed.split("\0") if name.lower().endswith(SUFFIXES) and "/." not in name]

    differing = names("diff", "--relative", "--no-renames", "--diff-filter=a")
    texts = {root / name: git(root, "show", f"{commit}:./{name}") or "" for name in differing}
    return texts, {root / name for name in names("ls-tree", "-r")}


def _successor(old: Case, newcomers: list[CaseFile]) -> CaseFile | None:
    def is_same(new: Case) -> bool:
        if old.source and new.source:
            return old.source == new.source
        return not asks_otherwise(old, new)

    return next((entry for entry in newcomers if is_same(entry.case)), None)
