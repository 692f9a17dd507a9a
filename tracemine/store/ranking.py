"""The ranking, kept beside the trace cache so that listing traces computes nothing.

A trace is named here by its number in the cache. Sets of numbers cross into and out of SQLite as one JSON array, which
is several times quicker than a row each.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from sqlite3 import Cursor
from typing import NamedTuple
from zlib import crc32

from tracemine import config
from tracemine.models.trace import Score, Trace
from tracemine.store import cache
from tracemine.store.database import Database, transaction
from tracemine.store.labels import Label

LEARNED_FROM = "ranking.learned_from"
"""The cache's fact that says which labels the stored suspicions reflect."""
_RANKED_BY = "ranking.rules"
_RULES = 5
"""Goes up when the signals or their weights change."""
_AMONG = "(SELECT value FROM json_each(?))"


class Entry(NamedTuple):
    """A trace as a list shows it."""

    number: int
    id: str
    started_at: datetime
    suspicion: float
    group: str | None
    headline: str
    reasons: list[str]


class Features(NamedTuple):
    number: int
    prior: float
    vector: bytes


def unranked(db: Database) -> list[int]:
    """Return the traces that wait to be ranked, those of one agent together. When the rules change, all do."""
    rules = json.dumps([_RULES, config.in_force.tools.read, config.in_force.tools.run])
    if cache.get_fact(db, _RANKED_BY) != rules:
        with transaction(db):
            db.execute("DELETE FROM ranking")
            cache.set_fact(db, _RANKED_BY, rules)
    if db.execute("SELECT (SELECT count(*) FROM traces) = (SELECT count(*) FROM ranking)").fetchone()[0]:
        return []
    return _numbers(db, "SELECT number FROM traces WHERE number NOT IN (SELECT number FROM ranking) ORDER BY name, 1")


def nearby(db: Database, number: int, each_side: int) -> list[int]:
    """Return the ranked traces that were cached just before and after this one."""
    side = "SELECT number FROM ranking WHERE number {} ?1 ORDER BY number {} LIMIT ?2"
    return [
        found for way in ("< DESC", "> ASC") for found in _numbers(db, side.format(*way.split()), number, each_side)
    ]


def read_traces(db: Database, numbers: Collection[int] | None = None) -> Iterator[tuple[int, Trace, list[Score]]]:
    """Yield these traces, or all, each with its number and its scores."""
    scored = "EXISTS (SELECT 1 FROM scores WHERE trace_id = traces.id)"
    for number, column, has_scores in _select(db, f"SELECT number, trace, {scored} FROM traces", numbers):
        trace = cache.parse_trace(column)
        yield number, trace, cache.get_scores(db, trace.id) if has_scores else []


def highest_scores(db: Database) -> dict[str, float]:
    return dict(db.execute("SELECT name, max(value) FROM scores WHERE typeof(value) IN ('real', 'integer') GROUP BY 1"))


def save_findings(db: Database, rows: Sequence[tuple[int, str, float, str | None, str, str, list[str], bytes]]) -> None:
    """Store each (number, id, prior, cause, headline, intent, reasons, vector), unless the trace has been dropped."""
    cache.set_fact(db, LEARNED_FROM, "")
    db.executemany(
        "REPLACE INTO ranking SELECT number, 0, NULL, ? FROM traces WHERE number = ?",
        ((crc32(trace_id.encode()), number) for number, trace_id, *_ in rows),
    )
    db.executemany(
        "REPLACE INTO findings (number, prior, cause, headline, intent, reasons, vector)"
        " SELECT number, ?, ?, ?, ?, ?, ? FROM ranking WHERE number = ?",
        ((*found, json.dumps(reasons), vector, number) for number, _, *found, reasons, vector in rows),
    )


def features(db: Database, numbers: Collection[int] | None = None) -> Iterator[list[Features]]:
    """Yield the features of these traces, or of all, a few thousand at a time."""
    rows = _select(db, "SELECT number, prior, vector FROM findings", numbers)
    while batch := rows.fetchmany(2000):
        yield [Features(*row) for row in batch]


def causes(db: Database, numbers: Collection[int]) -> list[tuple[int, str | None, str]]:
    """Return each trace's number, cause and headline."""
    return list(map(tuple, _select(db, "SELECT number, cause, headline FROM findings", numbers)))


def intents(db: Database) -> dict[int, str]:
    return dict(db.execute("SELECT number, intent FROM findings"))


def with_a_cause(db: Database) -> list[int]:
    return _numbers(db, "SELECT number FROM findings WHERE cause NOT NULL")


def save_suspicions(db: Database, rows: Iterable[tuple[float, str | None, int]]) -> None:
    """Store each (suspicion, group, number)."""
    db.executemany("UPDATE ranking SET suspicion = ?, mode = ? WHERE number = ?", rows)


def in_order(db: Database, limit: int | None = None) -> list[int]:
    """Return traces from the most suspicious down."""
    return _numbers(db, "SELECT number FROM ranking ORDER BY suspicion DESC, number LIMIT ?", limit or -1)


def random_sample(db: Database, size: int) -> list[int]:
    """Return traces in an order that has nothing to do with what is in them."""
    return _numbers(db, "SELECT number FROM ranking ORDER BY lot LIMIT ?", size)


def groups(db: Database) -> dict[str, list[int]]:
    """Return the traces of each group. Both the groups and their traces go from the most suspicious down."""
    found: dict[str, list[int]] = {}
    for name, number in db.execute("SELECT mode, number FROM ranking WHERE mode NOT NULL ORDER BY suspicion DESC, 2"):
        found.setdefault(name, []).append(number)
    return found


def entries(db: Database, numbers: Sequence[int]) -> list[Entry]:
    """Return the entries in the order given, without any that have left the cache."""
    rows = db.execute(
        "SELECT number, traces.id, started_at, suspicion, mode, headline, reasons FROM json_each(?)"
        " CROSS JOIN ranking ON number = json_each.value JOIN findings USING (number) JOIN traces USING (number)",
        (json.dumps(numbers),),
    )
    return [
        Entry(number, trace_id, datetime.fromisoformat(at), suspicion, group, headline, json.loads(reasons))
        for number, trace_id, at, suspicion, group, headline, reasons in rows
    ]


def numbers_of(db: Database, trace_ids: Collection[str]) -> dict[str, int]:
    return dict(db.execute(f"SELECT id, number FROM traces WHERE id IN {_AMONG}", (_array(trace_ids),)))


def by_start(db: Database) -> list[int]:
    """Return all traces, the earliest first."""
    return _numbers(db, "SELECT number FROM traces ORDER BY started_at")


def span(db: Database, first: int, last: int) -> tuple[datetime, datetime]:
    """Return when two traces started."""
    times = dict(_select(db, "SELECT number, started_at FROM traces", (first, last)))
    return datetime.fromisoformat(times[first]), datetime.fromisoformat(times[last])


def matching(db: Database, column: str, value: str) -> list[int]:
    """Return the traces that have this value in one of the cache's columns."""
    return _numbers(db, f"SELECT number FROM traces WHERE {column} = ? COLLATE NOCASE", value)


def team_labels(db: Database, score_name: str) -> dict[str, Label]:
    """Return the latest label that `pull` found on each trace."""
    rows = db.execute("SELECT trace_id, value, comment, timestamp FROM scores WHERE name = ? ORDER BY 4", (score_name,))
    return {
        trace_id: Label(value if value in ("good", "bad") else None, note or "", at and datetime.fromisoformat(at))
        for trace_id, value, note, at in rows
    }


def scored(db: Database, score_name: str) -> list[str]:
    """Return the ids of the traces that have a score of this name."""
    return [row[0] for row in db.execute("SELECT trace_id FROM scores WHERE name = ?", (score_name,))]


def _select(db: Database, sql: str, numbers: Collection[int] | None) -> Cursor:
    return db.execute(sql) if numbers is None else db.execute(f"{sql} WHERE number IN {_AMONG}", (_array(numbers),))


def _numbers(db: Database, select: str, *values: object) -> list[int]:
    return list(json.loads(db.execute(f"SELECT json_group_array(number) FROM ({select})", values).fetchone()[0]))


def _array(items: Iterable[int | str]) -> str:
    return json.dumps(list(items))
