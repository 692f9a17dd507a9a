"""Taking traces out of the cache, so that their text is gone from the file and not merely unlisted."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from tracemine.errors import UnfinishedError
from tracemine.langfuse_api.ids import digest
from tracemine.store.cache import stamp
from tracemine.store.database import Database, transaction

_GIVEN = "SELECT value FROM json_each(?)"


def expire(db: Database, keep: timedelta, before: Callable[[], object]) -> None:
    """Erase what has been cached for this long, calling `before` first if there is any."""
    due = datetime.now(UTC) - keep
    if _cached_before(db, due):
        before()
        # Rewriting a large file takes seconds, so what is nearly due goes with it and the next commands are spared.
        erase(db, _cached_before(db, due + keep / 60))
        with suppress(UnfinishedError):
            scrub(db)


def erase(db: Database, trace_ids: Sequence[str]) -> None:
    """Delete traces with their scores and their words in the index."""
    given = (json.dumps(trace_ids),)
    with transaction(db):
        db.execute(f"DELETE FROM search WHERE rowid IN (SELECT number FROM traces WHERE id IN ({_GIVEN}))", given)
        db.execute(f"DELETE FROM scores WHERE trace_id IN ({_GIVEN})", given)
        db.execute(f"DELETE FROM traces WHERE id IN ({_GIVEN})", given)
        # FTS5 deletes a word by writing it again as a tombstone. Only merging the whole index drops both.
        db.execute("INSERT INTO search (search) VALUES ('optimize')")


def keep_out(db: Database, trace_ids: Iterable[str]) -> None:
    """Remember that these traces were forgotten, without keeping their ids."""
    db.executemany("REPLACE INTO forgotten VALUES (?)", ((digest(trace_id),) for trace_id in trace_ids))


def kept_out(db: Database, trace_ids: Iterable[str]) -> set[str]:
    """Return those of the traces that were forgotten."""
    ids = {digest(trace_id): trace_id for trace_id in trace_ids}
    rows = db.execute(f"SELECT digest FROM forgotten WHERE digest IN ({_GIVEN})", (json.dumps([*ids]),))
    return {ids[row["digest"]] for row in rows}


def scrub(db: Database) -> None:
    """Rewrite the file and empty its write-ahead log, which both keep copies of deleted rows."""
    db.execute("VACUUM")
    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise UnfinishedError(
            "The rows are deleted, but a program that is reading .tracemine/ keeps their text on disk. "
            "Close it and run the same command again."
        )


def all_traces(db: Database) -> list[str]:
    return [row[0] for row in db.execute("SELECT id FROM traces UNION SELECT trace_id FROM scores")]


def traces_of(db: Database, user: str) -> list[str]:
    """Return a user's traces, and those with no user in the same sessions, such as the turns before a login."""
    sessions = "SELECT session_id FROM traces WHERE user_id = ?1"
    rows = db.execute(
        f"SELECT id FROM traces WHERE user_id = ?1 OR (user_id IS NULL AND session_id IN ({sessions}))", (user,)
    )
    return [row["id"] for row in rows]


def _cached_before(db: Database, time: datetime) -> list[str]:
    old = "SELECT id FROM traces WHERE cached_at < ?1"
    stray = "SELECT trace_id FROM scores WHERE cached_at < ?1 AND trace_id NOT IN (SELECT id FROM traces)"
    return [row[0] for row in db.execute(f"{old} UNION ALL {stray}", (stamp(time),))]


def remember_owners(history: Database, cache: Database, trace_ids: Iterable[str]) -> None:
    """Note the users of those traces that are cached. One with no user belongs to the users of its session."""
    rows = cache.execute(
        """SELECT DISTINCT trace.id, coalesce(trace.user_id, turn.user_id, '') FROM traces AS trace
           LEFT JOIN traces AS turn ON trace.user_id IS NULL AND turn.session_id = trace.session_id
           WHERE trace.id IN (SELECT value FROM json_each(?))""",
        (json.dumps(list(trace_ids)),),
    )
    with transaction(history):
        history.executemany("REPLACE INTO owners VALUES (?, ?)", [(id_, digest(id_, user)) for id_, user in rows])


def remembered_traces(history: Database, users: Sequence[str]) -> set[str]:
    rows = history.execute("SELECT trace_id, owner FROM owners")
    return {id_ for id_, owner in rows if any(user and owner == digest(id_, user) for user in users)}


def with_known_owner(history: Database) -> set[str]:
    return {trace_id for (trace_id,) in history.execute("SELECT trace_id FROM owners")}


def disown(history: Database, trace_ids: Iterable[str]) -> None:
    """Keep only that these traces are accounted for."""
    for trace_id in trace_ids:
        if history.execute("DELETE FROM owners WHERE trace_id = ?", (trace_id,)).rowcount:
            history.execute("INSERT INTO owners VALUES (?, ?)", (trace_id, digest(trace_id, "")))
