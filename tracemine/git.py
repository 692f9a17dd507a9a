"""Asking git about the project."""

import os
import subprocess
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path


def git(root: Path, *args: str, given: str = "") -> str | None:
    """Return what the command prints, or None if it fails or git is not installed."""
    printed = _printed(root, args, given)
    return None if printed is None else printed.decode("utf-8", "replace")


def listed(root: Path, *args: str) -> list[str]:
    """Return the entries that a command prints under -z."""
    return (git(root, *args) or "").split("\0")[:-1]


def texts_at(root: Path, commit: str, names: Sequence[str]) -> dict[str, str]:
    """Return the text of those of the files that the commit has, by their names from the folder."""
    names = [name for name in names if "\n" not in name]
    asked = "".join(f"{commit}:./{name}\n" for name in names)
    printed, texts = BytesIO(_printed(root, ("cat-file", "--batch", "--follow-symlinks"), asked) or b""), {}
    for name in names:
        if (header := printed.readline().split()) and header[-1].isdigit():
            content = printed.read(int(header[-1]) + 1)[:-1]
            if header[1] == b"blob":
                texts[name] = content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    return texts


def _printed(root: Path, args: Sequence[str], given: str) -> bytes | None:
    # A hook in a linked work tree is given GIT_DIR alone, under which git takes any folder for the top.
    env = {name: value for name, value in os.environ.items() if name != "GIT_DIR" or "GIT_WORK_TREE" in os.environ}
    try:
        done = subprocess.run(["git", *args], cwd=root, env=env, input=given.encode(), capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout
