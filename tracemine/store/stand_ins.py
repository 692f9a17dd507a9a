"""The real values behind each case's stand-ins. They are kept in the trace cache alone, and leave with their trace."""

from collections.abc import Iterable
from typing import Any

from tracemine.store.database import Database

_SOURCE = "(SELECT number FROM traces WHERE id = ?)"


def add(db: Database, trace_id: str, case_id: str, rows: Iterable[tuple[str, str, str, str]]) -> None:
    """Each row is an original, its stand-in, its kind, and the id of the trace that it came from."""
    db.executemany(
        "INSERT OR IGNORE INTO stand_ins SELECT source.number, ?, ?, ?, ?, holder.number "
        "FROM traces AS holder, traces AS source WHERE holder.id = ? AND source.id = ?",
        ((case_id, *row, trace_id) for row in rows),
    )


def clear(db: Database, trace_id: str, case_id: str) -> None:
    db.execute(f"DELETE FROM stand_ins WHERE source = {_SOURCE} AND case_id = ?", (trace_id, case_id))


def of(db: Database, trace_id: str, case_id: str) -> list[Any]:
    """Return each original with its stand-in and kind, in the order met."""
    return db.execute(
        f"SELECT original, stand_in, kind FROM stand_ins WHERE source = {_SOURCE} AND case_id = ? ORDER BY rowid",
        (trace_id, case_id),
    ).fetchall()
