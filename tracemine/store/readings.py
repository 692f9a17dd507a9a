"""What a model made of each cached trace that it read."""

import re
from collections.abc import Collection
from datetime import UTC, datetime
from json import dumps
from typing import Literal, NamedTuple

from tracemine.store.cache import stamp
from tracemine.store.database import Database

Served = Literal["yes", "no", "unclear"]


class Reading(NamedTuple):
    model: str
    served: Served | None
    """None if the model gave no answer."""
    step: int | None = None
    """The first wrong one, as `Trace.steps` counts them from 1."""
    sentence: str = ""
    rubric: str = ""
    """What a right reply does."""

    @property
    def fault(self) -> str:
        """What went wrong, if the model found that anything did."""
        return self.sentence if self.served == "no" else ""

    @property
    def cause(self) -> str:
        """The fault without the number of its step."""
        return re.sub(r"^Step \d+: *", "", self.fault)


def save(db: Database, number: int, reading: Reading) -> None:
    """Store a reading, unless its trace has left the cache. A failure does not replace an answer."""
    db.execute(
        "REPLACE INTO readings SELECT number, ?2, ?3, ?4, ?5, ?6, ?7 FROM traces WHERE number = ?1 "
        "AND (?4 NOT NULL OR number NOT IN (SELECT number FROM readings WHERE served NOT NULL))",
        (number, reading.model, stamp(datetime.now(UTC)), *reading[1:]),
    )


def of(db: Database, trace_ids: Collection[str] | None = None) -> dict[str, Reading]:
    """Return the readings of these traces, or of all, by trace id."""
    select = "SELECT id, model, served, step, sentence, rubric FROM readings JOIN traces USING (number)"
    if trace_ids is None:
        # Left to itself, SQLite walks all the traces to find the few that were read.
        rows = db.execute(select.replace("JOIN", "CROSS JOIN"))
    else:
        rows = db.execute(f"{select} WHERE id IN (SELECT value FROM json_each(?))", (dumps([*trace_ids]),))
    return {trace_id: Reading(*fields) for trace_id, *fields in rows}


def served(db: Database) -> dict[str, bool]:
    """Return whether each user was served, where the model could tell."""
    rows = db.execute("SELECT id, served FROM readings JOIN traces USING (number) WHERE served != 'unclear'")
    return {trace_id: word == "yes" for trace_id, word in rows}


def answered(db: Database) -> set[int]:
    return {number for (number,) in db.execute("SELECT number FROM readings WHERE served NOT NULL")}


def version(db: Database) -> tuple[int, str | None]:
    """Return something that changes whenever the readings do."""
    return tuple(db.execute("SELECT count(*), max(read_at) FROM readings").fetchone())


def scan_verdict(db: Database, trace_id: str, question: str) -> tuple[Literal["pass", "fail"], str] | None:
    rows = db.execute(
        "SELECT verdict, reason FROM traces JOIN scan_verdicts USING (number) WHERE id = ? AND question = ?",
        (trace_id, question),
    )
    return next(((verdict, reason) for verdict, reason in rows), None)


def save_scan_verdict(db: Database, trace_id: str, question: str, verdict: str, reason: str) -> None:
    """Store what the judge said of a trace, unless that has left the cache."""
    db.execute(
        "REPLACE INTO scan_verdicts SELECT number, ?, ?, ? FROM traces WHERE id = ?",
        (question, verdict, reason, trace_id),
    )
