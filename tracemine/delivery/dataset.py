"""Mirroring golden/ to a Langfuse dataset. Git stays the truth: nothing is ever read back into a case."""

import json
import re
import socket
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

from pydantic import Field, ValidationError

from tracemine.cases.case import Case
from tracemine.cases.files import case_fields, golden_cases
from tracemine.checks import Checks
from tracemine.config import Project
from tracemine.errors import UnfinishedError
from tracemine.git import git
from tracemine.langfuse_api import ids
from tracemine.langfuse_api.client import Client, identify, require_keys
from tracemine.langfuse_api.ids import digest
from tracemine.langfuse_api.paging import all_pages
from tracemine.langfuse_api.reading import found_here
from tracemine.models.base import Tolerant
from tracemine.privacy.secrets import Secrets, secrets_of

_ADDED_ID = re.compile(r"""(?:^\+\ufeff?|[{,]\s*)["']?id["']?\s*:\s*["']?([^\s"',}]+)""", re.MULTILINE)

_DESCRIPTION = "A mirror of golden/, written by `tracemine dataset`. Edit the cases in git, not here."
_GIVEN = ("history", "input", "turns", "user", "state")
_EXPECTED = (*Checks.model_fields, "checkpoints")
_ABOUT = ("description", "tags", "critical", "known_failing")


class DatasetItem(Tolerant):
    """What every server gives. The SDK's own model demands fields that older ones lack."""

    id: str
    status: str
    input: Any = None
    metadata: Any = None
    source_trace_id: str | None = Field(default=None, alias="sourceTraceId")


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


@dataclass
class Mirror:
    """The ids of the cases, by what was done."""

    name: str
    url: str
    written: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    archived: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    """Those that this checkout never had, such as a newer commit's."""
    unlinked: list[str] = field(default_factory=list)
    """Those whose source trace is in another project."""


def mirror(project: Project, name: str) -> Mirror:
    """Write each new or changed case, and archive those that were deleted. Others' items are left alone."""
    from tracemine.langfuse_api.sdk import save_dataset, save_item, typed_client

    keys = require_keys(project)
    cases = [file.case for file in golden_cases(project.golden)]
    if waiting := next((case.id for case in cases if case.review), None):
        raise UnfinishedError(f"{waiting} lists values that may be personal. Settle them with `tracemine vet` first.")
    if not cases:
        raise UnfinishedError(f"There are no cases in {project.golden}. Make one with `tracemine promote`.")
    here, secrets = Checkout(project), secrets_of(project)
    with Client(keys) as client, typed_client(client) as api:
        home = identify(client)
        dataset = save_dataset(api, name=name, description=_DESCRIPTION)
        done = Mirror(name, ids.dataset_url(client.url, dataset.project_id, dataset.id))
        there: dict[str, list[DatasetItem]] = defaultdict(list)
        for stored in _items(client, name):
            if _is_mirrored(stored, name) and (not _marks(stored) or here.is_same(_marks(stored))):
                there[stored.metadata["case_id"]].append(stored)
        foreign = {case.source.trace_id for case in cases if case.source and not home.holds(case.source.project)}
        elsewhere = foreign and foreign - found_here(client, foreign)
        for case in cases:
            item = _item(case, secrets)
            if case.source and case.source.trace_id not in elsewhere:
                item["source_trace_id"] = case.source.trace_id
            elif case.source:
                done.unlinked.append(case.id)
            digest = ids.digest(json.dumps(item, sort_keys=True))
            old = next((stored for stored in there.pop(case.id, ()) if _marks(stored) or _is_like(stored, item)), None)
            is_current = old is not None and old.metadata.get("digest") == digest
            (done.unchanged if is_current else done.written).append(case.id)
            marks = list(dict.fromkeys([*(_marks(old) if old else ()), *here.marks]))
            if not (old and is_current and marks == _marks(old)):
                item["metadata"] |= {"case_id": case.id, "digest": digest, "repository": marks, "folder": here.place}
                item_id = old.id if old else _item_id(name, case.id, marks[0])
                save_item(api, dataset_name=name, id=item_id, status="ACTIVE", **item)
        for case_id, items in there.items():
            for stored in items:
                if is_deleted := here.has_deleted(case_id, stored.metadata.get("folder")):
                    save_item(api, dataset_name=name, id=stored.id, status="ARCHIVED")
                (done.archived if is_deleted else done.left).append(case_id)
    return done


def mirror_id(project: Project, client: Client) -> str | None:
    """Return the id of the dataset that mirrors this repository, on whichever machine and under whatever name."""
    datasets = (row for page, _ in all_pages(client, "/v2/datasets", {}) for row in page)
    mirrors = {str(row.get("name")): str(row.get("id")) for row in datasets if row.get("description") == _DESCRIPTION}
    if mirrors.keys() - {ids.DATASET}:
        here = Checkout(project)
        for name in mirrors:
            if any(
                _is_mirrored(item, name) and here.is_same(_marks(item)) for item in islice(_items(client, name), 100)
            ):
                return mirrors[name]
    return mirrors.get(ids.DATASET)


def _item(case: Case, secrets: Secrets) -> dict[str, Any]:
    """Each part is an object, because Langfuse would store an input of "42" as a number."""
    fields = secrets.remove(case_fields(case))
    parts = {"input": _GIVEN, "expected_output": _EXPECTED, "metadata": _ABOUT}
    return {part: {key: fields[key] for key in keys if key in fields} for part, keys in parts.items()}


def _item_id(name: str, case_id: str, *mark: str) -> str:
    # An item's id is unique across all the project's datasets.
    return ids.digest("item", name, case_id, *mark)


def _marks(item: DatasetItem) -> list[str]:
    """Return what names the item's repository, which the first release did not record."""
    marks = item.metadata.get("repository")
    return list(map(str, marks)) if isinstance(marks, list) else []


def _is_mirrored(item: DatasetItem, name: str) -> bool:
    if not isinstance(item.metadata, dict) or item.status != "ACTIVE":
        return False
    case_id = str(item.metadata.get("case_id"))
    return item.id in (_item_id(name, case_id), _item_id(name, case_id, *_marks(item)[:1]))


def _is_like(stored: DatasetItem, item: dict[str, Any]) -> bool:
    """Tell whether an item of no known repository is this case, and not another's with the same id."""
    return bool(stored.input == item["input"] or stored.source_trace_id == item.get("source_trace_id", ""))


def _items(client: Client, name: str) -> Iterator[DatasetItem]:
    for page, _ in all_pages(client, "/dataset-items", {"datasetName": name}):
        try:
            yield from map(DatasetItem.model_validate, page)
        except ValidationError:
            raise client.not_langfuse() from None
