"""Reading back what Langfuse accepted, since it can accept an item and never store it."""

import json
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain, islice
from math import isclose
from typing import Any

from tracemine.config import Project
from tracemine.delivery.push import Delivery
from tracemine.delivery.queueing import is_shared
from tracemine.langfuse_api import ids, reading, writing
from tracemine.langfuse_api.client import Client, LangfuseError, require_keys
from tracemine.store import outbox
from tracemine.store.database import Database, open_database
from tracemine.store.outbox import Item, ItemType, StateChange
from tracemine.traces.selection import Window

_NOT_SEEN = "accepted, but not there to read. Cloud can lag by ten minutes, so verify again later"
_STALE = (
    "Langfuse also keeps an older copy with the other value, which its filters still find. Delete "
    "tracemine.case_passes on trace {} in Langfuse, wait until it is gone, and send it again"
)


def verify(project: Project, run_id: str | None, done: Delivery, wait: float) -> None:
    """Mark each accepted score and trace visible, or missing if `wait` seconds pass first, and add that to `done`."""
    with open_database(project.state, "history") as db:
        try:
            with Client(require_keys(project)) as client:
                _poll(db, reading.connect(client), run_id, time.monotonic() + wait)
        except LangfuseError as error:
            done.problem = str(error)
        done.undelivered = outbox.undelivered(db, run_id)
        done.read_back = outbox.read_back_counts(db, run_id)


def _poll(db: Database, reader: reading.Reader, run_id: str | None, deadline: float) -> None:
    pause = 0.5
    while _look(db, reader, run_id, is_last=(is_last := time.monotonic() >= deadline)) and not is_last:
        time.sleep(max(0, min(pause := pause * 2, deadline - time.monotonic())))


def _look(db: Database, reader: reading.Reader, run_id: str | None, *, is_last: bool) -> bool:
    """Look once for all that is unseen, and tell whether any is not there."""
    lacks = False
    kind: ItemType
    for kind, find in (("score", _stored_scores), ("trace", _stored_traces)):
        unseen = chain.from_iterable(outbox.unseen(db, run_id, kind))
        while items := {item.id: item for item in islice(unseen, reading.IDS_A_REQUEST)}:
            outbox.settle(db, found := list(find(reader, items)))
            absent = set(items.values()).difference(item for item, _, _ in found)
            outbox.settle(db, ((item, "missing", _NOT_SEEN) for item in absent if is_last))
            lacks |= bool(absent)
    return lacks


def _stored_scores(reader: reading.Reader, items: dict[str, Item]) -> Iterator[StateChange]:
    current = {row["id"]: row for row in reader.stored_scores([*items]) if _is_current(row, items[row["id"]])}
    if not reader.score_routes:
        raise LangfuseError(f"Langfuse at {reader.client.url} does not list scores. Push without --verify.")
    stale = _with_stale_copies(reader, {id: row for id, row in current.items() if is_shared(items[id])})
    for score_id in current:
        if score_id in stale:
            yield items[score_id], "missing", _STALE.format(json.loads(items[score_id].body)["traceId"])
        else:
            yield items[score_id], "visible", None


def _with_stale_copies(reader: reading.Reader, current: dict[str, dict[str, Any]]) -> set[str]:
    """A read by id shows only the newest copy, and one by value the other. One of the same date gets merged away."""
    stale = set()
    for value in (False, True):
        wanted = [id for id, row in current.items() if row.get("dataType") == "BOOLEAN" and row.get("value") != value]
        for row in reader.stored_scores(wanted, dataType="BOOLEAN", value=str(value).lower()):
            if str(row.get("timestamp"))[:10] != str(current[row["id"]].get("timestamp"))[:10]:
                stale.add(row["id"])
    return stale


def _is_current(stored: dict[str, Any], item: Item) -> bool:
    """Whether the server holds this version of the score, or a later one that someone else sent."""
    if writing.is_superseded(sent := json.loads(item.body), stored):
        return True
    if writing.is_superseded(stored, sent):
        return False
    if sent["dataType"] == "CATEGORICAL":
        return sent["value"] in (stored.get("value"), stored.get("stringValue"))
    return isinstance(value := stored.get("value"), int | float) and isclose(value, sent["value"])


def _stored_traces(reader: reading.Reader, items: dict[str, Item]) -> Iterator[StateChange]:
    times = {item.id: datetime.fromtimestamp(item.at / 1000, UTC) for item in items.values()}
    for tree in reader.trees(dict(times), Window(min(times.values()), max(times.values()))):
        # The agent's own spans may be there without ours.
        if any(row.id == ids.root_span_id(tree.trace_id) for row in tree.observations):
            yield items[tree.trace_id], "visible", None
