"""Keeping a file out of `git add -A` and `git commit -a` while it has values that nobody has looked at.

A new file is named in its folder's .gitignore, which works before `git init` too. That does nothing for a file that git
already tracks, so the index is told to pass over it as well.
"""

import re
from pathlib import Path

from tracemine.git import git

_ITSELF = "# tracemine removes this file once it is empty.\n/.gitignore\n"
_NOTE = "# Held back until `tracemine vet` has cleared it:\n"
_ENTRY = re.compile(rf"{re.escape(_NOTE)}/(.*)\n")


def held_in(folder: Path) -> list[Path]:
    return [folder / re.sub(r"\\(.)", r"\1", name) for name in _ENTRY.findall(_rules(folder))]


def hold(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path not in held_in(path.parent):
        rules, name = _rules(path.parent), re.sub(r"[][*?\\ ]", r"\\\g<0>", path.name)
        start = "\n" * (not rules.endswith("\n")) if (path.parent / ".gitignore").exists() else _ITSELF
        with (path.parent / ".gitignore").open("a", encoding="utf-8", newline="\n") as file:
            file.write(f"{start}{_NOTE}/{name}\n")
    git(path.parent, "update-index", "--skip-worktree", "--", path.name)


def release(path: Path) -> None:
    held = iter(held_in(path.parent))
    if path in held_in(path.parent):
        git(path.parent, "update-index", "--no-skip-worktree", "--", path.name)
        rules = _ENTRY.sub(lambda entry: "" if next(held) == path else entry[0], _rules(path.parent))
        if rules == _ITSELF:
            (path.parent / ".gitignore").unlink()
        else:
            (path.parent / ".gitignore").write_text(rules, encoding="utf-8", errors="surrogateescape")


def _rules(folder: Path) -> str:
    path = folder / ".gitignore"
    return path.read_text(encoding="utf-8", errors="surrogateescape") if path.is_file() else ""
