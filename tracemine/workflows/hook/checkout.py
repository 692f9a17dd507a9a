"""A commit checked out in a temporary folder, so that the working tree is never changed."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tracemine.errors import UnfinishedError
from tracemine.git import git, listed


@contextmanager
def checked_out(top: Path, commit: str) -> Iterator[Path]:
    """Yield the top of a copy of the commit, with its submodules, and remove it afterwards."""
    with ExitStack() as stack:
        copy = Path(stack.enter_context(TemporaryDirectory(prefix="tracemine-"))).resolve() / top.name
        _add(stack, top, commit, copy)
        yield copy


def ignored(top: Path) -> list[Path]:
    """Return the files and the outermost folders that git ignores."""
    return [top / name for name in listed(top, "ls-files", "-zoi", "--exclude-standard", "--directory")]


def lend(path: Path, top: Path, copy: Path) -> None:
    """Link something of the working tree's into the copy, unless the commit has its own."""
    place = copy / path.relative_to(top)
    if os.path.lexists(place) or not place.parent.is_dir() or not path.exists():
        return
    if path.is_file():
        place.symlink_to(path)
        return
    # Entry by entry, so that an installer which empties the folder removes only links.
    place.mkdir()
    for entry in path.iterdir():
        if entry.name != ".gitignore":
            (place / entry.name).symlink_to(entry)


def _add(stack: ExitStack, top: Path, commit: str, copy: Path) -> None:
    if git(top, "-c", f"core.hooksPath={os.devnull}", "worktree", "add", "--detach", str(copy), commit) is None:
        raise UnfinishedError(f"Cannot check out {commit[:7]} of {top}. `git worktree add` with that commit says why.")
    stack.callback(git, top, "worktree", "remove", "--force", str(copy))
    for entry in listed(top, "ls-tree", "-rzd", commit):
        facts, _, name = entry.partition("\t")
        _, kind, inner = facts.split()
        if kind == "commit" and (top / name / ".git").exists():
            _add(stack, top / name, inner, copy / name)
