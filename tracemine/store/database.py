"""Opening, migrating and writing the two databases in .tracemine/.

Each has numbered SQL files under migrations/, and `PRAGMA user_version` counts those applied. A released file is never
edited. Both run in WAL mode, so readers never wait, and writers queue for one another.
"""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

from tracemine.errors import UnfinishedError

Database = sqlite3.Connection
Name = Literal["history", "traces"]

_MIGRATIONS = Path(__file__).with_name("migrations")
_PATIENCE = 60
IF_DAMAGED = {
    "traces": "It is only a cache: delete it and pull again.",
    "history": "Restore a backup, try `sqlite3 FILE .recover`, or move it aside to start anew.",
}


@contextmanager
def open_database(state: Path, name: Name) -> Iterator[Database]:
    """Yield an up-to-date database, and turn a full disk or a damaged file into a message."""
    path = state / f"{name}.db"
    _make_private(path)
    try:
        with closing(sqlite3.connect(path, timeout=_PATIENCE, isolation_level=None, check_same_thread=False)) as db:
            db.row_factory = sqlite3.Row
            _migrate(db, path, name)
            db.executescript("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")
            yield db
    except sqlite3.DatabaseError as error:
        if advice := _advice(error, name):
            raise UnfinishedError(f"{path}: {error}. {advice}") from None
        raise


@contextmanager
def transaction(db: Database) -> Iterator[None]:
    """Write everything in the block or nothing. Inside another transaction, it joins that one."""
    if db.in_transaction:
        yield
        return
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def migrations(name: Name) -> list[Path]:
    return sorted((_MIGRATIONS / name).glob("*.sql"))


def is_corrupt(error: sqlite3.DatabaseError) -> bool:
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


@contextmanager
def try_lock(path: Path) -> Iterator[bool]:
    """Yield whether the lock was free. If it was, it is held until the block ends."""
    path.touch(mode=0o600)
    with closing(sqlite3.connect(path, timeout=0.2, isolation_level=None)) as lock:
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            held = True
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            held = False
        yield held


def run_lock(state: Path, run_id: str) -> Path:
    """Return the lock that is held by the process that does a run."""
    return state / f"run-{run_id}.lock"


def _make_private(path: Path) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    if not (ignore := path.with_name(".gitignore")).exists():
        ignore.write_text("*\n", encoding="utf-8")
    if not path.exists():
        path.touch(mode=0o600)


def _migrate(db: Database, path: Path, name: Name) -> None:
    steps = migrations(name)
    if (version := _version(db)) > len(steps):
        raise UnfinishedError(f"{path} was written by a newer tracemine. Upgrade tracemine; the file is untouched.")
    if version == len(steps):
        return
    _use_wal(db)
    with transaction(db):
        # Another process may have migrated while this one waited for the lock.
        for step in steps[_version(db) :]:
            # One statement at a time, because executescript would commit the transaction.
            statement = ""
            for line in step.read_text(encoding="utf-8").splitlines(keepends=True):
                statement += line
                if sqlite3.complete_statement(statement):
                    db.execute(statement)
                    statement = ""
        db.execute(f"PRAGMA user_version = {len(steps)}")


def _use_wal(db: Database) -> None:
    # SQLite does not wait for a lock here, and two first runs may start together.
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _version(db: Database) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _code(error: sqlite3.DatabaseError) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _advice(error: sqlite3.DatabaseError, name: Name) -> str | None:
    if is_corrupt(error):
        return IF_DAMAGED[name]
    match _code(error):
        case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
            return "Free some disk space and try again; what was saved before is intact."
        case sqlite3.SQLITE_BUSY:
            return "Another program is writing to it. Close that program and try again."
        case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
            return "Check that you may write to it and to its folder."
    return None
