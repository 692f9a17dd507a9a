"""The pre-push hook: testing each commit that is pushed, or refusing where the agent would run other code."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tracemine.agents.interpreter import HOME, find_interpreter
from tracemine.cases.files import golden_cases
from tracemine.config import CONFIG_FILE, Project, load_project
from tracemine.errors import Exit, InputError, UnfinishedError
from tracemine.git import git, listed
from tracemine.store.database import open_database

SET = "smoke"
_WAY_OUT = "Check out that commit with no other changes (`git stash -u` sets yours aside), and push again."

_PATH = re.compile(r"""(?:^|(?<=['"]))(?:/|[A-Za-z]:\\).*?(?=$|['"][,)}\]])""", re.MULTILINE)


def pushed(refs: str, hook: Path | None) -> list[str]:
    """Return what is being pushed, from the lines that git gives a hook. Outside a hook, that is HEAD."""
    if lines := [line.rsplit(maxsplit=3) for line in refs.splitlines() if line.strip()]:
        if any(len(line) != 4 for line in lines):
            raise InputError("This is not git's list of refs. Add the hook with `tracemine init --hook`.")
        return [sha for _, sha, _, _ in lines if sha.strip("0")]
    if hook is None:
        # The pre-commit framework keeps git's list, and passes on its first ref.
        return [os.environ.get("PRE_COMMIT_TO_REF") or os.environ.get("PRE_COMMIT_LOCAL_BRANCH") or "HEAD"]
    commands = (line.strip() for line in hook.read_text(encoding="utf-8", errors="replace").splitlines())
    if "tracemine pre-push" not in next((line for line in commands if line and not line.startswith("#")), ""):
        raise UnfinishedError(
            "Either there is nothing to push, or an earlier command has read git's list of refs. "
            f"Make tracemine's line the first command in {hook}; it passes the list on."
        )
    return []


def gate(folder: Path, revisions: Sequence[str], note: Callable[[str], None]) -> int:
    """Return the exit code of the first commit whose gate does not hold, or 0."""
    if not (found := git(Path.cwd(), "rev-parse", "--show-toplevel")):
        raise InputError("This folder is not in a git repository, so there is no commit to test.")
    top, root = Path(found.removesuffix("\n")).resolve(), folder.resolve()
    if not root.is_relative_to(top):
        raise InputError(f"{folder} is outside this repository. Name the folder that holds {CONFIG_FILE}.")
    # These would point every git command in a copy, the agent's too, at the working tree's own index.
    for name in (git(top, "rev-parse", "--local-env-vars") or "").split():
        if not name.startswith("GIT_CONFIG"):
            os.environ.pop(name, None)
    for commit in filter(None, dict.fromkeys(_commit(top, revision) for revision in revisions)):
        if code := _test(top, root, commit, note):
            return code
    return Exit.OK


def _commit(top: Path, revision: str) -> str:
    """Return the commit that a branch or tag leads to, or "" for the tag of a tree or a file."""
    if git(top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{object}}") is None:
        raise UnfinishedError(f"This repository has no {revision}. Commit your work, and try again.")
    return (git(top, "rev-parse", "--verify", f"{revision}^{{commit}}") or "").strip()


def _test(top: Path, root: Path, commit: str, note: Callable[[str], None]) -> int:
    differing, is_head = _differing(top, commit), commit == (git(top, "rev-parse", "HEAD") or "").strip()
    if is_head and not differing:
        return _run(root, commit, note)
    with _checked_out(top, commit) as copy:
        there = copy / root.relative_to(top)
        if is_head and not _has_cases(there) and _has_cases(root):
            note(f"The {SET} cases are not committed, so those in the working tree are used.")
            shutil.rmtree(there / "golden", ignore_errors=True)
            shutil.copytree(root / "golden", there / "golden")
        if _has_cases(there):
            project, lent = _furnish(top, root, copy)
            code = [path for path in differing if not path.is_relative_to(root / "golden")]
            for place, way in _reach(project, top, root, lent):
                for path in code:
                    if top in (place, *place.parents) and path.is_relative_to(place) and path != root / CONFIG_FILE:
                        raise UnfinishedError(
                            f"Cannot test {commit[:7]}: {way}, and {path.relative_to(top)} here differs from that "
                            f"commit.\n{_WAY_OUT} To push untested: git push --no-verify"
                        )
        if (exit_code := _run(there, commit, note, root)) in (Exit.BAD_INPUT, Exit.UNFINISHED):
            note(f"That ran in a copy of {commit[:7]}, which lacks your uncommitted files and what you built.")
            note(f"If it needs them, commit them. Or: {_WAY_OUT}")
        return exit_code


def _differing(top: Path, commit: str) -> list[Path]:
    """Return the files, tracked or not, in which the working tree differs from the commit."""
    changed = git(top, "diff", "--name-only", "-z", "--no-renames", "--ignore-submodules=none", commit, "--")
    if changed is None:
        raise UnfinishedError(f"Cannot compare {commit[:7]} with the working tree. `git diff {commit[:7]}` says why.")
    untracked = listed(top, "ls-files", "-zo", "--exclude-standard", "-x__pycache__", "-x*.log", "-x.DS_Store")
    return [top / name for name in (*changed.split("\0")[:-1], *untracked)]


def _furnish(top: Path, root: Path, copy: Path) -> tuple[Project, list[Path]]:
    """Lend the copy what git does not hold and is not the agent's code: keys, the history, installed packages."""
    state = root / ".tracemine"
    if root.is_dir():
        with open_database(state, "history"):
            pass
    others = _ignored(top)
    lent = [path for path in others if path.name == "node_modules" or (path.name.startswith(".env") and path.is_file())]
    for path in (state, root / ".env", root / CONFIG_FILE, *lent):
        _lend(path, top, copy)
    project = load_project(copy / root.relative_to(top))
    # Only a virtual environment that the command names: a launcher such as uv would install the copy into it.
    program = Path(os.path.normpath(root / (project.settings.agent.command or ".")[0]))
    for path in others:
        if (path / "pyvenv.cfg").is_file() and program.is_relative_to(path):
            _lend(path, top, copy)
    return project, lent


def _has_cases(root: Path) -> bool:
    return any(tag.casefold() == SET for file in golden_cases(root / "golden") for tag in file.case.tags)


def _run(root: Path, commit: str, note: Callable[[str], None], home: Path | None = None) -> int:
    if not _has_cases(root):
        note(f"Nothing was tested: no case in {commit[:7]} is tagged {SET}.")
        return Exit.OK
    note(f"Testing {commit[:7]}.")
    # A process for each commit, since each has its own version of the agent's modules.
    command = [sys.executable, "-P", "-m", "tracemine", "run", "--set", SET, "--quiet"]
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", HOME: str(home or root)}
    code = subprocess.run(command, cwd=root, env=env, stdin=subprocess.DEVNULL, stdout=2, check=False).returncode
    return code if code >= 0 else Exit.UNFINISHED


@contextmanager
def _checked_out(top: Path, commit: str) -> Iterator[Path]:
    """Yield the top of a copy of the commit, with its submodules, and remove it afterwards."""
    with ExitStack() as stack:
        copy = Path(stack.enter_context(TemporaryDirectory(prefix="tracemine-"))).resolve() / top.name
        _add(stack, top, commit, copy)
        yield copy


def _ignored(top: Path) -> list[Path]:
    """Return the files and the outermost folders that git ignores."""
    return [top / name for name in listed(top, "ls-files", "-zoi", "--exclude-standard", "--directory")]


def _lend(path: Path, top: Path, copy: Path) -> None:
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


def _reach(project: Project, top: Path, root: Path, lent: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    """Yield each file or folder of the working tree that a copy's agent would still run, and how it is reached."""
    agent = project.settings.agent
    if agent.url:
        yield top, "the agent is a server, which does not run a copy's code"
        return
    words = [*(agent.command or ())]
    program = words and shutil.which(words[0] if Path(words[0]).name == words[0] else project.root / words[0])
    for word in [*words, program or ""]:
        # A script may import whatever lies beside it.
        if (path := Path(word)).is_absolute() and (path := path.resolve()).is_relative_to(top):
            yield path.parent if path.is_file() else path, "the agent's command names the working tree"
    for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep):
        if Path(entry).is_absolute():
            yield Path(entry).resolve(), "PYTHONPATH names the working tree"
    if agent.python and (python := find_interpreter(project, root).python) != sys.executable:
        program = python
    for packages in _site_packages(program) if program else map(Path, sys.path):
        yield from ((path, "an editable install imports from the working tree") for path in _editable(packages))
    for modules in (path for path in lent if path.name == "node_modules" and words):
        for package in (*modules.glob("*"), *modules.glob("@*/*")):
            if package.is_symlink():
                yield package.resolve(), "node_modules links to the working tree"


def _site_packages(program: str) -> Iterator[Path]:
    """Yield those of each Python that the program may be, or may start."""
    programs = (program, shutil.which("python3"), shutil.which("python"))
    homes = [Path(found).parent.parent for found in programs if found]
    for home in {*homes, Path(os.environ.get("VIRTUAL_ENV", homes[0])), Path.home() / ".local"}:
        yield from home.glob("lib/python*/site-packages")


def _editable(packages: Path) -> Iterator[Path]:
    """Yield the folders and modules that the path files and import finders in a folder of packages name."""
    for pointer in (*packages.glob("*.pth"), *packages.glob("*editable*.py")):
        for name in _PATH.findall(pointer.read_text(encoding="utf-8", errors="replace")):
            yield from (Path(name).resolve(), Path(f"{name}.py").resolve())
