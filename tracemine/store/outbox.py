"""What waits for Langfuse, and what became of the rest.

An item goes from waiting to accepted or rejected. Reading back moves an accepted one to visible or missing.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from tracemine.cases.case import Source
from tracemine.langfuse_api import ids
from tracemine.store.database import Database, transaction
from tracemine.traces.selection import Asked, Window

ItemType = Literal["score", "trace", "comment"]
Undelivered = Literal["rejected", "waiting", "missing"]
State = Undelivered | Literal["accepted", "visible", "discarded"]

_EPOCH = datetime.fromtimestamp(0, UTC)
_PAGE = 2000
_ITEM = "id, kind, at, run_id, origin, body"
_OF_RUN = "(:run IS NULL OR run_id = :run)"
# Spelt as in the partial index, which keeps a year of delivered items from slowing a push.
_UNDELIVERED = "state IN ('waiting', 'rejected', 'missing')"


class Item(NamedTuple):
    id: str
    kind: ItemType
    at: int
    run_id: str | None
    origin: str | None
    body: str


StateChange = tuple[Item, State, str | None]
"""What became of an item, and why."""


class Group(NamedTuple):
    """Undelivered items that share a state and a reason."""

    kind: ItemType
    state: State
    reason: str | None
    items: int


def milliseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(milliseconds=1)


def owe(db: Database, run_id: str) -> None:
    db.execute("INSERT OR IGNORE INTO owed_runs VALUES (?)", (run_id,))


def owed(db: Database) -> list[str]:
    """Return the runs whose items are still to be made, in the order in which they came to be owed."""
    return [run_id for (run_id,) in db.execute("SELECT run_id FROM owed_runs ORDER BY rowid")]


def paid(db: Database, run_id: str) -> None:
    db.execute("DELETE FROM owed_runs WHERE run_id = ?", (run_id,))


def put(db: Database, items: Iterable[Item]) -> None:
    """Queue items. One that changes an earlier version takes a later time, or Langfuse would keep the earlier."""
    db.executemany(
        """INSERT INTO outbox (id, kind, at, run_id, origin, body) VALUES (?, ?, ?, ?, ?, ?)
        ON CONFLICT (id) DO UPDATE SET
            at = max(excluded.at, at + 1), run_id = excluded.run_id, origin = excluded.origin, body = excluded.body,
            state = 'waiting', reason = NULL
        WHERE body != excluded.body""",
        items,
    )


def get(db: Database, item_id: str) -> Item | None:
    row = db.execute(f"SELECT {_ITEM} FROM outbox WHERE id = ?", (item_id,)).fetchone()
    return Item(*row) if row else None


def waiting(db: Database, run_id: str | None, kind: ItemType) -> Iterator[list[Item]]:
    """Yield what waits, in pages. What has failed before comes last, so that it cannot hold back the rest."""
    return _pages(db, run_id, kind, f"{_UNDELIVERED} AND state = 'waiting'")


def addressed(db: Database, run_id: str | None) -> list[Item]:
    """Return what waits for a production trace of a known project. A backlog of runs adds none of these."""
    where = f"{_UNDELIVERED} AND state = 'waiting' AND kind != 'trace' AND origin NOT NULL AND {_OF_RUN}"
    return list(map(Item._make, db.execute(f"SELECT {_ITEM} FROM outbox WHERE {where}", {"run": run_id})))


def unseen(db: Database, run_id: str | None, kind: ItemType) -> Iterator[list[Item]]:
    """Yield, in pages, what was accepted and has not been read back."""
    return _pages(db, run_id, kind, "state IN ('accepted', 'missing')")


def _pages(db: Database, run_id: str | None, kind: ItemType, state: str) -> Iterator[list[Item]]:
    """The ids are lined up on disk first, so that a backlog takes no memory and settling an item does not move it."""
    line = f"temp.{kind}_line"
    db.execute(f"DROP TABLE IF EXISTS {line}")
    db.execute(
        f"""CREATE TABLE {line} AS SELECT id FROM outbox
            WHERE {state} AND kind = :kind AND {_OF_RUN} ORDER BY reason NOT NULL, id""",
        {"run": run_id, "kind": kind},
    )
    page = f"""SELECT {_ITEM} FROM {line} AS line CROSS JOIN outbox USING (id)
               WHERE line.rowid > ? AND line.rowid <= ? AND {state} ORDER BY line.rowid"""
    for start in range(0, db.execute(f"SELECT count(*) FROM {line}").fetchone()[0], _PAGE):
        yield list(map(Item._make, db.execute(page, (start, start + _PAGE))))


def settle(db: Database, changes: Iterable[StateChange]) -> None:
    """Record each item's new state, unless a newer version was queued in the meantime."""
    with transaction(db):
        db.executemany(
            "UPDATE outbox SET state = ?, reason = ? WHERE id = ? AND at = ?",
            ((state, reason, item.id, item.at) for item, state, reason in changes),
        )


def undelivered(db: Database, run_id: str | None) -> list[Group]:
    rows = db.execute(
        f"SELECT kind, state, reason, count(*) FROM outbox WHERE {_UNDELIVERED} AND {_OF_RUN} GROUP BY 1, 2, 3",
        {"run": run_id},
    )
    return list(map(Group._make, rows))


def read_back_counts(db: Database, run_id: str | None) -> dict[str, Counter[ItemType]]:
    """Return how many scores and traces were ever "accepted", and how many of those are "visible"."""
    rows = db.execute(
        f"""SELECT kind, count(*), sum(state = 'visible') FROM outbox
            WHERE state IN ('accepted', 'visible', 'missing') AND kind != 'comment' AND {_OF_RUN} GROUP BY kind""",
        {"run": run_id},
    ).fetchall()
    return {
        "accepted": Counter({kind: accepted for kind, accepted, _ in rows}),
        "visible": Counter({kind: visible for kind, _, visible in rows}),
    }


def retry(db: Database, run_id: str | None) -> None:
    """Queue again what was rejected or is missing."""
    # A later time makes a new event of a score, which a server that remembers the old one does not ignore.
    db.execute(
        f"""UPDATE outbox SET state = 'waiting', at = at + 1, reason = NULL
            WHERE {_UNDELIVERED} AND state != 'waiting' AND {_OF_RUN}""",
        {"run": run_id},
    )


def discard(db: Database, run_id: str | None) -> int:
    """Give up on all that is undelivered, and return how much that was."""
    sql = f"UPDATE outbox SET state = 'discarded' WHERE {_UNDELIVERED} AND {_OF_RUN}"
    return db.execute(sql, {"run": run_id}).rowcount


def erase_comments(db: Database, score_ids: Iterable[str]) -> None:
    db.executemany("UPDATE outbox SET body = json_set(body, '$.comment', NULL) WHERE id = ?", zip(score_ids))


def save_destination(db: Database, run_id: str, base_url: str, project_id: str | None) -> None:
    db.execute("INSERT OR REPLACE INTO destinations VALUES (?, ?, ?)", (run_id, base_url, project_id))


def delivered_traces(db: Database, run_id: str) -> list[sqlite3.Row]:
    """Return the id and body of each of a run's traces that Langfuse has, with the server and project that it is in."""
    return db.execute(
        """SELECT id, body, base_url, project_id FROM destinations JOIN outbox USING (run_id)
           WHERE run_id = ? AND kind = 'trace' AND state IN ('accepted', 'visible')""",
        (run_id,),
    ).fetchall()


def earlier_traces(db: Database, run_id: str, most: int) -> list[Item]:
    """Return some traces of the run that was pushed last before this one."""
    rows = db.execute(
        """SELECT run_id, case_id, number FROM trials
           WHERE run_id = (SELECT run_id FROM destinations WHERE run_id != ? ORDER BY rowid DESC LIMIT 1) LIMIT ?""",
        (run_id, most),
    ).fetchall()
    return [item for row in rows if (item := get(db, ids.trial_trace_id(*row)))]


def graded(db: Database, run_id: str, case_id: str | None = None, number: int | None = None) -> list[sqlite3.Row]:
    """Return the final verdict, the start and the JSON of the checks' verdicts of each trial, or of just the one."""
    return db.execute(
        f"""SELECT case_id, number, outcome, graded_by, reason,
                  json_extract(record, '$.started_at'), json_extract(record, '$.verdicts')
           FROM trials WHERE run_id = :run {"" if case_id is None else "AND case_id = :case AND number = :number"}""",
        {"run": run_id, "case": case_id, "number": number},
    ).fetchall()


def asked(db: Database, window: Window) -> list[Asked]:
    """Return the trials of the runs that were under way in the window, whether or not they were pushed."""
    rows = db.execute(
        """SELECT json_extract(record, '$.started_at'), coalesce(json_extract(record, '$.reply.seconds'), 0),
                  (SELECT group_concat(json_extract(value, '$.content'), char(10, 10))
                   FROM json_each(record, '$.messages') WHERE json_extract(value, '$.role') = 'user'),
                  json_extract(record, '$.reply.output')
           FROM runs CROSS JOIN trials ON run_id = runs.id
           WHERE julianday(runs.started_at) < julianday(?)
             AND coalesce(julianday(finished_at) >= julianday(?), TRUE)""",
        (window.until.isoformat(), window.since.isoformat()),
    )
    return [Asked(datetime.fromisoformat(at), seconds, said or "", answer or "") for at, seconds, said, answer in rows]


def sources(db: Database, run_id: str) -> dict[str, Source]:
    """Return where each of a run's cases came from, without loading the cases."""
    rows = db.execute(
        """SELECT case_id, json_extract(body, '$.source') AS source FROM run_cases
           JOIN case_versions ON hash = case_hash WHERE run_id = ? AND source NOT NULL""",
        (run_id,),
    )
    return {case_id: Source.model_validate_json(source) for case_id, source in rows}


def forget_notes(db: Database, trace_ids: Iterable[str]) -> None:
    """Erase the outbox's copy of the notes on these production traces."""
    erase_comments(db, [ids.digest("label", trace_id) for trace_id in trace_ids])
