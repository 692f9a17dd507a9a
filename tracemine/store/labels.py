"""The labels given on this machine, in history.db."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from tracemine.store.database import Database

Mark = Literal["good", "bad", "deferred"]


@dataclass(frozen=True)
class Label:
    mark: Mark | None = None
    note: str = ""
    at: datetime | None = None

    @property
    def verdict(self) -> Literal["good", "bad"] | None:
        return None if self.mark == "deferred" else self.mark


def save_label(db: Database, trace_id: str, label: Label, features: tuple[float, bytes] | None) -> None:
    db.execute(
        "INSERT OR REPLACE INTO labels VALUES (?, ?, ?, ?, ?, ?)",
        (trace_id, label.mark, label.note, datetime.now(UTC).isoformat(), *(features or (None, None))),
    )


def get_labels(db: Database) -> dict[str, Label]:
    rows = db.execute("SELECT trace_id, label, note, labelled_at FROM labels")
    return {trace_id: Label(mark, note, datetime.fromisoformat(at)) for trace_id, mark, note, at in rows}


def get_label(db: Database, trace_id: str) -> Label:
    row = db.execute("SELECT label, note FROM labels WHERE trace_id = ?", (trace_id,)).fetchone()
    return Label(*row) if row else Label()


def kept_features(db: Database, trace_id: str) -> tuple[float, bytes] | None:
    """Return the prior and the vector that a trace had when it was labelled."""
    row = db.execute("SELECT prior, vector FROM labels WHERE trace_id = ? AND vector NOT NULL", (trace_id,)).fetchone()
    return (row["prior"], row["vector"]) if row else None


def forget_notes(db: Database, trace_ids: Iterable[str]) -> None:
    """Erase all that derives from these traces' text, and keep the verdicts."""
    erase = "UPDATE labels SET note = '', prior = NULL, vector = NULL WHERE trace_id = ?"
    db.executemany(erase, ((trace_id,) for trace_id in trace_ids))
