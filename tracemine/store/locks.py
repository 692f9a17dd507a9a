"""Locks between processes. Each is an empty SQLite file, so it works on any system and dies with its holder."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path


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
