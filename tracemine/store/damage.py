"""Finding out whether a crash came from a damaged database.

SQLite keeps no checksums, so a flipped bit is handed on as data and breaks some later step. Only a fault that is found
in the file counts: any other crash is a bug, and keeps its traceback.
"""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, get_args

from pydantic import TypeAdapter

from tracemine.cases.case import Case
from tracemine.models.question import Fitness, Opinion, Question
from tracemine.models.run import Code, Outcome, RunOptions, Trial
from tracemine.models.trace import Observation, Score, Trace
from tracemine.store import outbox
from tracemine.store.database import IF_DAMAGED, Database, Name, is_corrupt, migrations

_CLASSES = {"TEXT": str, "INTEGER": int, "REAL": float, "BLOB": bytes}
_JSON: dict[str, Any] = {
    "runs.options": RunOptions,
    "run_code.body": Code,
    "case_versions.body": Case,
    "trials.record": Trial,
    "unjudged_trials.record": Trial,
    "questions.body": Question,
    "batches.requests": list[str],
    "filings.offered": list[str],
    "traces.trace": Trace,
    "trees.observations": list[Observation],
    "findings.reasons": list[str],
}
_PLAIN: dict[str, Any] = {
    "trials.outcome": Outcome,
    "opinions.verdict": Opinion.model_fields["verdict"].annotation,
    "opinions.confidence": Opinion.model_fields["confidence"].annotation,
    "reviews.verdict": Opinion.model_fields["verdict"].annotation,
    "calibrations.fitness": Fitness,
    "outbox.kind": outbox.ItemType,
    "outbox.state": outbox.State,
    "scores.data_type": Score.model_fields["data_type"].annotation,
}
# What no foreign key says.
_FAULTS: dict[Name, dict[str, str]] = {
    "history": {
        "a run lacks its cases": """SELECT 1 FROM runs WHERE id NOT IN (SELECT run_id FROM run_cases)
            UNION ALL SELECT 1 FROM run_cases WHERE trials < 1 OR case_hash NOT IN (SELECT hash FROM case_versions)
            UNION ALL SELECT 1 FROM run_cases JOIN case_versions ON hash = case_hash
                WHERE case_id IS NOT json_extract(body, '$.id')""",
        "a trial belongs to no case": """SELECT 1 FROM trials LEFT JOIN run_cases AS planned USING (run_id, case_id)
            WHERE NOT coalesce(number BETWEEN 1 AND planned.trials, FALSE)
                OR json_array(run_id, case_id, number) != json_extract(record, '$.run_id', '$.case_id', '$.number')""",
        "a verdict lacks its question": """SELECT 1 FROM trials, json_each(record, '$.verdicts')
            WHERE json_type(value, '$.judgement') = 'text'
                AND json_extract(value, '$.judgement') NOT IN (SELECT key FROM questions)""",
        "the outbox names a trial that is gone": """SELECT 1 FROM outbox WHERE kind = 'trace' AND NOT EXISTS (
            SELECT 1 FROM trials WHERE (trials.run_id, case_id, number)
                = (outbox.run_id, json_extract(body, '$[0]'), json_extract(body, '$[1]')))""",
        "a score in the outbox is incomplete": """SELECT 1 FROM outbox WHERE kind = 'score' AND (
            json_type(body, '$.name') || json_type(body, '$.value') || json_type(body, '$.dataType')
                || json_type(body, '$.comment')
                || coalesce(json_type(body, '$.traceId'), json_type(body, '$.datasetRunId'))
            IS NULL OR body LIKE '%"tracemine.case_passes"%' AND json_type(body, '$.metadata.as_of') IS NULL)""",
        "a comment in the outbox is incomplete": """SELECT 1 FROM outbox
            WHERE kind = 'comment' AND json_type(body, '$.traceId') || json_type(body, '$.content') IS NULL""",
    },
    "traces": {
        "a ranked trace lacks its findings": "SELECT 1 FROM ranking WHERE number NOT IN (SELECT number FROM findings)",
        "a trace is under another's id": "SELECT 1 FROM traces WHERE id != json_extract(trace, '$.id')",
    },
}


def damage_in(state: Path) -> str | None:
    """Return what is wrong with the first database that is damaged, and what to do. Nothing is written."""
    for name in get_args(Name):
        if not (path := state / f"{name}.db").is_file():
            continue
        try:
            with closing(sqlite3.connect(path, isolation_level=None)) as db:
                fault = next(_faults(db, name), None)
        except UnicodeDecodeError:
            fault = "its tables are not as they were made"
        except sqlite3.DatabaseError as error:
            is_garbled = is_corrupt(error) or "unsupported file format" in str(error)
            fault = "SQLite cannot read it" if is_garbled else None
        if fault:
            return f"{path} is damaged: {fault}. {IF_DAMAGED[name]}"
    return None


def _faults(db: Database, name: Name) -> Iterator[str]:
    """Each step relies on those before it having found nothing."""
    db.execute("BEGIN")
    steps, (version,) = migrations(name), db.execute("PRAGMA user_version").fetchone()
    with closing(sqlite3.connect(":memory:")) as model:
        for step in steps[:version]:
            model.executescript(step.read_text(encoding="utf-8"))
        expected = _schema(model)
        for step in steps[version:]:
            model.executescript(step.read_text(encoding="utf-8"))
        later = _schema(model).keys() - expected.keys()
    found = _schema(db)
    if version < 0 or not found.items() >= expected.items() or later & found.keys():
        yield "its tables are not as they were made"
    if db.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
        yield "it fails SQLite's integrity check"
    if db.execute("PRAGMA foreign_key_check").fetchone():
        yield "a row is missing"
    for table in (table.decode() for table, sql in expected.items() if sql.startswith(b"CREATETABLE")):
        for _, column, declared, *_ in db.execute(f"PRAGMA table_info({table})").fetchall():
            if not _is_sound(db, table, column, _CLASSES.get(declared, object)):
                yield f"a value in {table}.{column} cannot be read"
    if version == len(steps):
        yield from (fault for fault, sql in _FAULTS[name].items() if db.execute(sql).fetchone())


def _schema(db: Database) -> dict[bytes, bytes]:
    # Versions of SQLite differ in how they space and quote a table that was altered.
    rows = db.execute("SELECT CAST(name AS BLOB), CAST(sql AS BLOB) FROM sqlite_master WHERE sql NOT NULL")
    return {name: sql.translate(None, b' \n"') for name, sql in rows}


def _is_sound(db: Database, table: str, column: str, kind: type) -> bool:
    read = _reader(f"{table}.{column}")
    db.text_factory = partial(str, encoding="utf-8")
    try:
        for (value,) in db.execute(f'SELECT "{column}" FROM {table} WHERE "{column}" NOT NULL'):
            if not isinstance(value, kind):
                return False
            read(value)
    except ValueError:
        return False
    return True


def _reader(column: str) -> Callable[[Any], object]:
    if column in _JSON:
        return TypeAdapter(_JSON[column]).validate_json
    if column in _PLAIN:
        return TypeAdapter(_PLAIN[column]).validate_python
    if column.endswith(("_at", ".timestamp")):
        return _time
    return json.loads if column == "outbox.body" else type


def _time(stamp: str) -> None:
    if datetime.fromisoformat(stamp).tzinfo is None:
        raise ValueError(stamp)
