"""Whose a trace was, kept in history.db for as long as a note or a case may outlive it, and never in clear."""

import json
from collections.abc import Iterable, Sequence

from tracemine.langfuse_api.ids import digest
from tracemine.store.database import Database, transaction


def remember(history: Database, cache: Database, trace_ids: Iterable[str]) -> None:
    """Note the users of those traces that are cached. One with no user belongs to the users of its session."""
    rows = cache.execute(
        """SELECT DISTINCT trace.id, coalesce(trace.user_id, turn.user_id, '') FROM traces AS trace
           LEFT JOIN traces AS turn ON trace.user_id IS NULL AND turn.session_id = trace.session_id
           WHERE trace.id IN (SELECT value FROM json_each(?))""",
        (json.dumps(list(trace_ids)),),
    )
    with transaction(history):
        history.executemany("REPLACE INTO owners VALUES (?, ?)", [(id_, digest(id_, user)) for id_, user in rows])


def traces_of(history: Database, users: Sequence[str]) -> set[str]:
    rows = history.execute("SELECT trace_id, owner FROM owners")
    return {id_ for id_, owner in rows if any(user and owner == digest(id_, user) for user in users)}


def known(history: Database) -> set[str]:
    return {trace_id for (trace_id,) in history.execute("SELECT trace_id FROM owners")}


def disown(history: Database, trace_ids: Iterable[str]) -> None:
    """Keep only that these traces are accounted for."""
    for trace_id in trace_ids:
        if history.execute("DELETE FROM owners WHERE trace_id = ?", (trace_id,)).rowcount:
            history.execute("INSERT INTO owners VALUES (?, ?)", (trace_id, digest(trace_id, "")))
