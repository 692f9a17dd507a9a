"""Which code a run tested, and whether that is the code that is here now.

Files are compared by content, so committing them changes nothing. The cases are no part of it: each has a fingerprint.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from hashlib import sha1, sha256
from itertools import islice
from pathlib import Path

from tracemine import limits
from tracemine.config import CONFIG_FILE, Project
from tracemine.git import git, listed
from tracemine.models.run import Code

_SOURCE = re.compile(
    r"\.(py|[cm]?[jt]sx?|go|rs|rb|java|kts?|scala|cs|php|swift|exs?|c|cc|cpp|h|lua|sh|sql|ya?ml|toml|j2|jinja2?)$"
    r"|(prompt|instruction)[^.]*\.(txt|md|prompty?)$|\.prompty?$",
    re.IGNORECASE,
)
# Such a file may steer the agent, or be something that a run left behind.
_DATA = re.compile(r"(\.(json|txt|md|csv|xml|ini|cfg)|(^|/)[^./]+)$", re.IGNORECASE)
_OUR_OUTPUT = re.compile(
    rb'## tracemine: |# Triage digest: |<title>tracemine: |<testsuite name="tracemine"|\A\[?\{"run_id": |\Apass rate  '
)
_NOT_THE_USERS = re.compile(r"(^|/)(\.[^/]+|node_modules|__pycache__|site-packages|venv)/")
_MOST_UNTRACKED = 2000
_MOST_FOLDERS = 5000
_HOW_IT_IS_CALLED = {"tools", "timeout", "concurrency", "replay_host", "replay_port", "replay_url"}


def code_now(project: Project) -> tuple[Code, bool]:
    """Return the code as it stands, and whether a tracked file differs from the commit."""
    top = _top(project.root)
    commit = (git(project.root, "rev-parse", "--verify", "HEAD") or "").strip() or None
    tracked, others = _uncommitted(top) if top else ([], list(_walk(project.root)))
    base = top or project.root
    kept = (name for name in sorted(others, key=lambda name: (not _SOURCE.search(name), name.count("/"), name)))
    untracked = list(islice((name for name in kept if _may_matter(project, base, name)), _MOST_UNTRACKED))
    names = [*(name for name in tracked if not _is_apart(project, base, name)), *untracked]
    code = Code(commit=commit, agent=_agent(project), edits=_blobs(base, names, top), untracked=tuple(untracked))
    return code, bool(commit and tracked)


def once_run(project: Project, code: Code) -> Code:
    """Return the code with the files that its run has written, which are then known to be no part of it."""
    edits = code_now(project)[0].edits
    written = [name for name in code.edits | edits if code.edits.get(name) != edits.get(name)]
    # A tracked file that is empty is where the shell is about to put this run's output.
    written += [name for name, blob in edits.items() if blob == _blob(b"")]
    return code.model_copy(update={"written": tuple(name for name in written if not _SOURCE.search(name))})


def difference(project: Project, then: Code | None, now: Code) -> str | None:
    """Return what sets an earlier run's code apart from this, or None if nothing does."""
    if then is None:
        return "an older tracemine made it, and kept no record of the code"
    if then.agent != now.agent:
        return "the agent's settings have changed"
    top = _top(project.root)
    base = top or project.root
    old, new = ({**(_tree(top, code.commit) if top and code.commit else {}), **code.edits} for code in (then, now))
    written, untracked = {*(then.written or ()), *(now.written or ())}, set(then.untracked)

    def counts(name: str) -> bool:
        if _SOURCE.search(name):
            return True
        if name in untracked:
            # Until a run has ended, what it reads cannot be told from what it writes.
            return then.written is not None and name not in written and name in new
        return name in old and name not in written and not _is_output(base / name)

    differing = sorted(name for name in old | new if old.get(name, "") != new.get(name, ""))
    name = next((name for name in differing if counts(name) and not _is_apart(project, base, name)), None)
    return name and f"{name} has changed"


def _agent(project: Project) -> str:
    """Return a digest of the settings that say who answers and what it acts on. A URL may hold a secret."""
    elsewhere = dict.fromkeys(("offline", "judge", "gate", "redact", "langfuse", "pull", "push"), True)
    settings = project.settings.model_dump(
        mode="json", exclude_defaults=True, exclude={**elsewhere, "agent": _HOW_IT_IS_CALLED}
    )
    return sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]


def _top(root: Path) -> Path | None:
    """Return the top of the repository, unless there is none or it ignores the project."""
    top = git(root, "rev-parse", "--show-toplevel")
    if not top or (Path(top[:-1]) != root.resolve() and git(root, "check-ignore", "-q", ".") is not None):
        return None
    return Path(top[:-1])


def _uncommitted(top: Path) -> tuple[list[str], list[str]]:
    """Return the tracked files that differ from the commit, and the untracked ones that are not ignored."""
    tracked: list[str] = []
    untracked: list[str] = []
    for entry in listed(top, "--no-optional-locks", "status", "--porcelain", "-z", "-uall", "--no-renames"):
        name = entry[3:].rstrip("/")
        (untracked if entry.startswith("??") else tracked).append(name)
        if (top / name / ".git").exists():
            inner_tracked, inner_untracked = _uncommitted(top / name)
            tracked += [f"{name}/{inner}" for inner in inner_tracked]
            untracked += [f"{name}/{inner}" for inner in inner_untracked]
    return tracked, untracked


def _walk(root: Path) -> Iterator[str]:
    for folder, folders, files in islice(os.walk(root), _MOST_FOLDERS):
        folders[:] = sorted(name for name in folders if not _NOT_THE_USERS.search(f"{name}/"))
        prefix = Path(folder).relative_to(root).as_posix()
        yield from (f"{prefix}/{name}".removeprefix("./") for name in files if name.isprintable())


def _may_matter(project: Project, base: Path, name: str) -> bool:
    is_source, path = _SOURCE.search(name), base / name
    if _NOT_THE_USERS.search(name) or not (is_source or _DATA.search(name)) or _is_apart(project, base, name):
        return False
    with suppress(OSError):  # It may have gone since it was listed.
        size = path.stat().st_size
        # An empty file is where the shell is about to put this run's output.
        is_small = size < limits.MB if is_source else 0 < size < limits.MB // 4
        return is_small and path.is_file() and (bool(is_source) or not _is_output(path))
    return False


def _is_apart(project: Project, base: Path, name: str) -> bool:
    """Tell whether a file is a log, a case or the settings, of which the last two are compared by what they say."""
    golden, settings = _own_files(project.root, base)
    return name.startswith(golden) or name == settings or name.endswith(".log")


@lru_cache
def _own_files(root: Path, base: Path) -> tuple[str, str]:
    folder = Path(os.path.relpath(root.resolve(), base.resolve()))
    return f"{(folder / 'golden').as_posix()}/", (folder / CONFIG_FILE).as_posix()


def _is_output(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return bool(_OUR_OUTPUT.search(file.read(500)))
    return False


def _blobs(base: Path, names: list[str], top: Path | None) -> dict[str, str]:
    """Return the id that git would give each file's content, or "" for one that is gone."""
    blobs, files = dict.fromkeys(names, ""), []
    for name in names:
        if (path := base / name).is_symlink() and top:
            blobs[name] = _blob(os.fsencode(path.readlink()))
        elif path.is_dir():
            blobs[name] = (git(path, "rev-parse", "HEAD") or "").strip()
        elif path.is_file():
            files.append(name)
    # git's own hashing applies the repository's rules for line ends, as a commit will.
    quoted = "".join(f"{json.dumps(name, ensure_ascii=False)}\n" for name in files)
    printed = git(base, "hash-object", "--stdin-paths", given=quoted) if top and files else None
    if printed:
        return blobs | dict(zip(files, printed.split(), strict=True))
    for name in files:
        with suppress(OSError):
            blobs[name] = _blob((base / name).read_bytes())
    return blobs


def _blob(content: bytes) -> str:
    return sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


@lru_cache(maxsize=2)
def _tree(top: Path, commit: str) -> dict[str, str]:
    entries = (entry.partition("\t") for entry in listed(top, "ls-tree", "-r", "-z", commit))
    return {name: facts.split()[-1] for facts, _, name in entries}
