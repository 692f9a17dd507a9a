"""The trace cache: each trace's observations as they arrived, the conversation read out of them, and its scores."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import cache, partial

from pydantic import Field, TypeAdapter
from pydantic_core import to_json

from tracemine import limits
from tracemine.config import Project
from tracemine.errors import InputError
from tracemine.models.base import Tolerant
from tracemine.models.trace import Observation, Score, Trace
from tracemine.store import words
from tracemine.store.database import Database, transaction

Extract = Callable[[Sequence[Observation]], Trace]

MOST_TURNS = 2000
"""How many earlier traces of a session count as its conversation."""

_SAVE_TRACE = """
INSERT INTO traces (id, started_at, cached_at, name, project_id, environment, user_id, session_id, release, complete,
    trace)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (id) DO UPDATE SET started_at = ?2, name = ?4, project_id = ?5, environment = ?6, user_id = ?7,
    session_id = ?8, release = ?9, complete = ?10, trace = ?11
"""
_SAVE_SCORE = """
INSERT INTO scores VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (trace_id, id) DO UPDATE SET name = ?3, value = ?4, data_type = ?5, source = ?6, comment = ?7,
    timestamp = ?8
WHERE (name, value, comment, timestamp) IS NOT (?3, ?4, ?7, ?8) AND coalesce(timestamp <= ?8, TRUE)
"""


def stamp(time: datetime) -> str:
    """Return a time as the cache stores it."""
    return time.astimezone(UTC).isoformat(timespec="microseconds")


def save(db: Database, observations: Iterable[Observation], scores: Iterable[Score], extract: Extract) -> list[str]:
    """Merge rows into the cache, and return the ids of the traces that are new or changed."""
    trees = defaultdict(list)
    for observation in observations:
        trees[observation.trace_id].append(observation)
    with transaction(db):
        save_scores(db, scores)
        cached = {trace_id: get_observations(db, trace_id) for trace_id in among(db, trees)}
        merged = {trace_id: _merged([*cached.get(trace_id, ()), *tree]) for trace_id, tree in trees.items()}
        changed = {trace_id: tree for trace_id, tree in merged.items() if not _same(tree, cached.get(trace_id))}
        stored = [_within_limit(trace_id, _dumped(tree)) for trace_id, tree in changed.items()]
        numbers = _save_traces(db, [extract(tree) for tree in changed.values()])
        db.executemany("REPLACE INTO trees VALUES (?, CAST(? AS TEXT))", zip(numbers, stored, strict=True))
    return list(changed)


def save_scores(db: Database, scores: Iterable[Score]) -> None:
    now = stamp(datetime.now(UTC))
    rows = (
        (s.id, s.trace_id, s.name, s.value, s.data_type, s.source, s.comment, s.timestamp and stamp(s.timestamp), now)
        for s in scores
    )
    with transaction(db):
        db.executemany(_SAVE_SCORE, rows)


def extract_again(db: Database, extract: Extract) -> None:
    """Read the conversation out of every cached trace anew."""
    last = 0
    while True:
        with transaction(db):
            rows = db.execute("SELECT * FROM trees WHERE number > ? ORDER BY number LIMIT 100", (last,)).fetchall()
            if not rows:
                return
            *_, last = _save_traces(db, [extract(_tree().validate_json(row["observations"])) for row in rows])


def parse_trace(column: str) -> Trace:
    """Return the Trace that the `trace` column holds."""
    return Trace.model_validate_json(column)


def get_trace(db: Database, trace_id: str) -> Trace | None:
    row = db.execute("SELECT trace FROM traces WHERE id = ?", (trace_id,)).fetchone()
    return parse_trace(row["trace"]) if row else None


def get_observations(db: Database, trace_id: str) -> list[Observation]:
    """Return a trace's observations, earliest first."""
    row = db.execute("SELECT observations FROM traces JOIN trees USING (number) WHERE id = ?", (trace_id,)).fetchone()
    return _tree().validate_json(row["observations"]) if row else []


def get_scores(db: Database, trace_id: str) -> list[Score]:
    """Return a trace's scores, oldest first."""
    rows = db.execute("SELECT * FROM scores WHERE trace_id = ? ORDER BY timestamp, id", (trace_id,))
    return [
        Score.model_validate({**row, "value": bool(row["value"]) if row["data_type"] == "BOOLEAN" else row["value"]})
        for row in rows
    ]


def get_session(db: Database, trace: Trace) -> list[Trace]:
    """Return the traces of the same session that began before this one, earliest first."""
    rows = db.execute(
        "SELECT trace FROM traces WHERE session_id = ? AND coalesce(project_id = ?, TRUE) AND started_at < ? "
        "ORDER BY started_at DESC LIMIT ?",
        (trace.session_id, trace.project_id, stamp(trace.started_at), MOST_TURNS),
    )
    return [parse_trace(row["trace"]) for row in rows][::-1]


def ids_starting(db: Database, prefix: str, limit: int) -> list[str]:
    """Return cached ids that start with the prefix, in order, so that an exact match comes first."""
    rows = db.execute(
        "SELECT id FROM traces WHERE id BETWEEN ?1 AND ?1 || char(0x10FFFF) ORDER BY id LIMIT ?2",
        (prefix, limit),
    )
    return [row["id"] for row in rows]


def among(db: Database, trace_ids: Iterable[str]) -> list[str]:
    """Return those of the ids that are cached."""
    rows = db.execute("SELECT id FROM traces WHERE id IN (SELECT value FROM json_each(?))", (json.dumps([*trace_ids]),))
    return [row["id"] for row in rows]


def search(db: Database, text: str) -> list[int]:
    """Return the numbers of the traces that hold every word, or a word that starts with it, and "quoted phrase"."""
    if not (query := words.query(text)):
        return []
    # One JSON array is several times quicker than a Python object for each of 100,000 rows.
    found = db.execute("SELECT json_group_array(rowid) FROM search WHERE search MATCH ?", (query,)).fetchone()[0]
    return list(json.loads(found))


def calling(db: Database, tool: str) -> list[int]:
    """Return the numbers of the traces that called a tool themselves. In its name, * stands for any characters."""
    mentions = None if "*" in tool else json.dumps(search(db, f'"{tool}"'))
    rows = db.execute(
        "SELECT DISTINCT number FROM traces, json_each(trace, '$.messages') AS message, "
        "json_each(message.value, '$.tool_calls') AS call WHERE "
        + ("number IN (SELECT value FROM json_each(?2))" if mentions else "?2 IS NULL")
        + " AND message.key >= json_extract(trace, '$.inherited') "
        "AND lower(json_extract(call.value, '$.name')) GLOB lower(?1)",
        (tool, mentions),
    )
    return [number for (number,) in rows]


def of_the_same_user(db: Database, trace: Trace) -> list[int]:
    """Return the numbers of this trace, and of those with its user or its session."""
    rows = db.execute(
        "SELECT number FROM traces WHERE id = ? OR user_id = ? OR session_id = ? ORDER BY id = ?1, number",
        (trace.id, trace.user_id, trace.session_id),
    )
    return [number for (number,) in rows]


def is_shared(db: Database, phrase: str, users: int, user: str | None, trace_id: str | None) -> bool:
    """Tell whether so many users have the phrase, besides this one or this trace's. It reads few of the matches."""
    query = words.query('"{}"'.format(phrase.replace('"', " ")))
    rows = query and db.execute(
        "SELECT DISTINCT user_id FROM (SELECT rowid FROM search WHERE search MATCH ? LIMIT 2000) AS found "
        "CROSS JOIN traces ON number = found.rowid "
        "WHERE user_id != coalesce(?, (SELECT user_id FROM traces WHERE id = ?), '') LIMIT ?",
        (query, user, trace_id, users),
    )
    return len(list(rows)) == users


def get_fact(db: Database, key: str) -> str | None:
    row = db.execute("SELECT value FROM facts WHERE key = ?", (key,)).fetchone()
    return row["value"] if row else None


def set_fact(db: Database, key: str, value: str) -> None:
    db.execute("REPLACE INTO facts VALUES (?, ?)", (key, value))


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


def not_pulled_since(db: Database, time: datetime) -> list[str]:
    rows = db.execute(
        "SELECT id FROM traces LEFT JOIN pulled USING (number) WHERE coalesce(pulled_at < ?, TRUE)", (stamp(time),)
    )
    return [row["id"] for row in rows]


def changeable_scores(db: Database) -> list[str]:
    """Return the names of the cached scores, but for those of Langfuse's own judges, which never change one."""
    return [row["name"] for row in db.execute("SELECT DISTINCT name FROM scores WHERE source != 'EVAL' ORDER BY 1")]


def called_tools(db: Database) -> list[str]:
    """Return every name. This reads the whole cache, so it is for a name that a search did not find."""
    rows = db.execute(
        "SELECT DISTINCT json_extract(call.value, '$.name') "
        "FROM traces, json_each(trace, '$.messages') AS message, json_each(message.value, '$.tool_calls') AS call"
    )
    return [row[0] for row in rows]


def extractor(project: Project) -> Extract:
    from tracemine.traces.extraction import extract

    return partial(extract, settings=project.settings.pull)


def find_id(db: Database, wanted: str) -> str | None:
    """Return the cached id that this is, or is the start of."""
    found = ids_starting(db, wanted, 4) or ids_starting(db, wanted.lower(), 4)
    if len(found) > 1 and found[0] != wanted:
        raise InputError(f"More than one trace starts with {wanted}, such as {', '.join(found)}. Give more of the id.")
    return found[0] if found else None


def _save_traces(db: Database, traces: Sequence[Trace]) -> list[int]:
    numbers, now = [], stamp(datetime.now(UTC))
    for trace in traces:
        labels = trace.name, trace.project_id, trace.environment, trace.user_id, trace.session_id, trace.release
        row = trace.id, stamp(trace.started_at), now, *labels, trace.complete, trace.model_dump_json(exclude_none=True)
        db.execute(_SAVE_TRACE, row)
        numbers.append(db.execute("SELECT number FROM traces WHERE id = ?", (trace.id,)).fetchone()[0])
    # One statement, because FTS5 writes a segment to disk after each.
    db.execute(
        "REPLACE INTO search (rowid, words) SELECT CAST(key AS INTEGER), value FROM json_each(?)",
        (to_json(dict(sorted(zip(numbers, map(words.words, traces), strict=True)))).decode(),),
    )
    return numbers


def _merged(rows: list[Observation]) -> list[Observation]:
    """Return the latest version of each row, earliest first. Langfuse returns a row twice when it was sent twice."""
    latest: dict[str, Observation] = {}
    for row in rows:
        if row.id not in latest or _version(row) >= _version(latest[row.id]):
            latest[row.id] = row
    return sorted(latest.values(), key=lambda row: (row.started_at, row.id))


def _same(tree: list[Observation], cached: list[Observation] | None) -> bool:
    return cached is not None and _dumped(tree) == _dumped(cached)


def _dumped(tree: list[Observation]) -> bytes:
    return _tree().dump_json(tree, exclude_none=True)


def _within_limit(trace_id: str, stored: bytes) -> bytes:
    if len(stored) > limits.TRACE_BYTES:
        raise InputError(f"Trace {trace_id} is over {limits.TRACE_BYTES // limits.MB} MB. Leave it out and try again.")
    return stored


def _version(row: Observation) -> tuple[bool, bool, datetime]:
    # Langfuse leaves the payloads out of a large trace's download, which must not erase those that were pulled.
    return row.ended_at is not None, bool(row.input or row.output), row.updated_at or row.ended_at or row.started_at


@cache
def _tree() -> TypeAdapter[list[Observation]]:
    return TypeAdapter(list[Observation])
