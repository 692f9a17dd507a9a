"""Telling this project's dataset items from those of another repository, and a deleted case from one not yet here."""

import re
import socket
from functools import cached_property

from tracemine.config import Project
from tracemine.git import git
from tracemine.langfuse_api.ids import digest

_ADDED_ID = re.compile(r"""(?:^\+\ufeff?|[{,]\s*)["']?id["']?\s*:\s*["']?([^\s"',}]+)""", re.MULTILINE)


class Checkout:
    def __init__(self, project: Project) -> None:
        self._root, self._golden = project.root, project.golden.name
        self.place = digest(socket.gethostname(), str(project.root.resolve()))
        """This folder on this machine."""
        self.marks = [digest(name, self._git("rev-parse", "--show-prefix")) for name in self._names()] or [self.place]
        """What clones of this project share. A shallow one lacks the first commit, and a fork has another address."""

    def is_same(self, marks: list[str]) -> bool:
        return not {self.place, *self.marks}.isdisjoint(marks)

    def has_deleted(self, case_id: str, written_in: str | None) -> bool:
        """Tell whether a case that is not here once was: in this branch's past, or in this folder and no commit."""
        return case_id in self._in_the_past or (written_in == self.place and case_id not in self._on_any_branch)

    def _names(self) -> list[str]:
        is_whole = self._git("rev-parse", "--is-shallow-repository") == "false"
        first = self._git("rev-list", "--first-parent", "--max-parents=0", "HEAD") if is_whole else ""
        # One repository, whether by ssh or https, and with no password.
        address = re.sub(r"^\w+://|[^/]*@|:\d+(?=/)|(\.git)?/*$", "", self._git("remote", "get-url", "origin"))
        return [name for name in (first, address.replace(":", "/").lower()) if name]

    @cached_property
    def _in_the_past(self) -> set[str]:
        return self._ids("HEAD")

    @cached_property
    def _on_any_branch(self) -> set[str]:
        return self._ids("--all")

    def _ids(self, start: str) -> set[str]:
        options = ("--full-history", "--root", "--patch", "--unified=0", "--format=", "--no-color", "--no-renames")
        return set(_ADDED_ID.findall(self._git("log", *options, start, "--", self._golden)))

    def _git(self, *args: str) -> str:
        return (git(self._root, *args) or "").strip()
