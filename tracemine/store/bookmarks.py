"""Where each kind of pull has got to, so that the next one continues it."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime

from pydantic import Field

from tracemine.models.base import Tolerant
from tracemine.store.cache import get_fact, set_fact, stamp
from tracemine.store.database import Database


class Bookmark(Tolerant):
    reached: datetime | None = None
    """The newest trace seen, with nothing before it left to pull."""
    unfinished_since: datetime | None = None
    """The start of the window of a pull that was interrupted."""
    began: datetime | None = None
    """When that pull began. What has been fetched since then need not be fetched again."""
    missed: dict[str, datetime | None] = Field(default_factory=dict)
    """Traces that the last pull could not fetch, for the next to try once more."""


def get_bookmark(db: Database, key: str) -> Bookmark:
    return Bookmark.model_validate_json(get_fact(db, f"pull {key}") or "{}")


def save_bookmark(db: Database, key: str, bookmark: Bookmark) -> None:
    set_fact(db, f"pull {key}", bookmark.model_dump_json())


def clear_bookmarks(db: Database) -> None:
    db.execute("DELETE FROM facts WHERE key LIKE 'pull %'")


def mark_pulled(db: Database, trace_ids: Iterable[str]) -> None:
    db.execute(
        "REPLACE INTO pulled SELECT number, ? FROM traces WHERE id IN (SELECT value FROM json_each(?))",
        (stamp(datetime.now(UTC)), json.dumps(list(trace_ids))),
    )


def pulled_since(db: Database, trace_ids: Iterable[str], time: datetime) -> set[str]:
    """Return those of the traces that have been fetched since this time."""
    rows = db.execute(
        "SELECT id FROM traces JOIN pulled USING (number) "
        "WHERE pulled_at >= ? AND id IN (SELECT value FROM json_each(?))",
        (stamp(time), json.dumps(list(trace_ids))),
    )
    return {row["id"] for row in rows}


def still_running(db: Database, since: datetime) -> dict[str, datetime | None]:
    """Return the traces begun since this time that were incomplete when they were pulled."""
    rows = db.execute(
        "SELECT id, started_at FROM traces JOIN pulled USING (number) WHERE started_at >= ? AND NOT complete",
        (stamp(since),),
    )
    return {row["id"]: datetime.fromisoformat(row["started_at"]) for row in rows}


def oldest_not_pulled_since(db: Database, time: datetime) -> datetime | None:
    """Return the start of the oldest cached trace that has not been fetched since this time."""
    row = db.execute(
        "SELECT started_at FROM traces LEFT JOIN pulled USING (number) WHERE coalesce(pulled_at < ?, TRUE) "
        "ORDER BY started_at LIMIT 1",
        (stamp(time),),
    ).fetchone()
    return datetime.fromisoformat(row["started_at"]) if row else None
