"""Mirroring golden/ to a Langfuse dataset. Git stays the truth: nothing is ever read back into a case."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from langfuse.api import DatasetItem, DatasetStatus, LangfuseAPI

from tracemine.cases.files import case_fields, golden_cases
from tracemine.config import Project
from tracemine.errors import UnfinishedError
from tracemine.langfuse_api import ids, links
from tracemine.langfuse_api.client import Client, require_keys
from tracemine.langfuse_api.identity import found_here, identify
from tracemine.langfuse_api.sdk import typed_client
from tracemine.models.case import Case, Checks
from tracemine.privacy.secrets import without_secrets

_DESCRIPTION = "A mirror of golden/, written by `tracemine dataset`. Edit the cases in git, not here."
_GIVEN = ("history", "input", "turns", "user", "state")
_EXPECTED = (*Checks.model_fields, "checkpoints")
_ABOUT = ("description", "tags", "critical", "known_failing")


@dataclass
class Mirror:
    """The ids of the cases, by what was done."""

    name: str
    url: str
    written: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    archived: list[str] = field(default_factory=list)
    unlinked: list[str] = field(default_factory=list)
    """Those whose source trace is in another project."""


def mirror(project: Project, name: str) -> Mirror:
    """Write each new or changed case, and archive those that are gone. Items that others added are left alone."""
    keys = require_keys(project)
    cases = [file.case for file in golden_cases(project.golden)]
    if not cases:
        raise UnfinishedError(f"There are no cases in {project.golden}. Make one with `tracemine promote`.")
    with Client(keys) as client, typed_client(keys, client) as api:
        home = identify(client)
        dataset = api.datasets.create(name=name, description=_DESCRIPTION)
        done = Mirror(name, links.dataset_url(client.url, dataset.project_id, dataset.id))
        there = {item.id: item.metadata for item in _items(api, name) if _is_ours(item, name)}
        foreign = {case.source.trace_id for case in cases if case.source and not home.holds(case.source.project)}
        elsewhere = foreign and foreign - found_here(client, foreign)
        for case in cases:
            item = _item(project, case)
            if case.source and case.source.trace_id not in elsewhere:
                item["source_trace_id"] = case.source.trace_id
            elif case.source:
                done.unlinked.append(case.id)
            item_id, digest = _item_id(name, case.id), ids.digest(json.dumps(item, sort_keys=True))
            if there.pop(item_id, {}).get("digest") == digest:
                done.unchanged.append(case.id)
                continue
            item["metadata"] |= {"case_id": case.id, "digest": digest}
            api.dataset_items.create(dataset_name=name, id=item_id, status=DatasetStatus.ACTIVE, **item)
            done.written.append(case.id)
        for item_id, metadata in there.items():
            api.dataset_items.create(dataset_name=name, id=item_id, status=DatasetStatus.ARCHIVED)
            done.archived.append(metadata["case_id"])
    return done


def _item(project: Project, case: Case) -> dict[str, Any]:
    """Each part is an object, because Langfuse would store an input of "42" as a number."""
    fields = without_secrets(case_fields(case), project.env)
    parts = {"input": _GIVEN, "expected_output": _EXPECTED, "metadata": _ABOUT}
    return {part: {key: fields[key] for key in keys if key in fields} for part, keys in parts.items()}


def _item_id(name: str, case_id: str) -> str:
    # An item's id is unique across all the project's datasets.
    return ids.digest("item", name, case_id)


def _is_ours(item: DatasetItem, name: str) -> bool:
    ours = isinstance(item.metadata, dict) and item.id == _item_id(name, item.metadata.get("case_id", ""))
    return ours and item.status == DatasetStatus.ACTIVE


def _items(api: LangfuseAPI, name: str) -> Iterator[DatasetItem]:
    for number in count(1):
        page = api.dataset_items.list(dataset_name=name, page=number, limit=100)
        yield from page.data
        if number >= page.meta.total_pages:
            return
