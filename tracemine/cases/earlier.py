"""The cases as they stood at a git commit, and what has been lost since."""

from collections.abc import Iterator
from pathlib import Path

from tracemine.cases.files import SUFFIXES, CaseFile, Problem, parse_cases, read_cases
from tracemine.checks.weakening import weakenings
from tracemine.errors import InputError
from tracemine.git import git
from tracemine.models.case import Case


def losses(folder: Path, ref: str) -> Iterator[Problem]:
    """Yield each case that was removed, renamed or weakened since the commit."""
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
        if not new and (new := _successor(old.case, newcomers)):
            yield Problem(new.path, new.line, f"{name} was renamed {new.case.id}, which cuts it off from its history")
        if new:
            yield from (
                Problem(new.path, new.line, f"{name} was weakened: {how}") for how in weakenings(old.case, new.case)
            )
        elif old.path not in unreadable:
            yield Problem(old.path, old.line, f"{name} was removed")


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
        return (old.input, old.history, old.turns, old.user) == (new.input, new.history, new.turns, new.user)

    return next((entry for entry in newcomers if is_same(entry.case)), None)
