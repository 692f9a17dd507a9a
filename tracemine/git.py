"""Asking git about the project."""

import subprocess
from pathlib import Path


def git(root: Path, *args: str) -> str | None:
    """Return what the command prints, or None if it fails or git is not installed."""
    try:
        done = subprocess.run(["git", *args], cwd=root, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.decode("utf-8", "replace")


def head(root: Path) -> tuple[str | None, bool]:
    """Return the commit, if there is one, and whether a tracked file differs from it."""
    sha = git(root, "rev-parse", "--verify", "HEAD")
    if sha is None:
        return None, False
    return sha.strip(), bool(git(root, "--no-optional-locks", "status", "--porcelain", "--untracked-files=no"))
