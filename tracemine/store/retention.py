"""How long production text stays on this machine: the cache expires as it is opened, and `forget` erases on request.

Either way the text is gone from the file, and not merely unlisted.
"""

import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tracemine import config
from tracemine.config import Project
from tracemine.errors import UnfinishedError
from tracemine.langfuse_api.ids import digest, trace_id_in
from tracemine.store import cache, labels, tally
from tracemine.store.cache import extractor, find_id, stamp
from tracemine.store.database import Database, open_database, transaction

if TYPE_CHECKING:
    from tracemine.cases.case import Case

_GIVEN = "SELECT value FROM json_each(?)"


@contextmanager
def open_cache(project: Project) -> Iterator[Database]:
    """Yield the cache with expired traces erased, and the rest read as [pull] and this version now say."""
    settings = project.settings.pull
    config.in_force.use(project.settings.tools)
    with open_database(project.state, "traces") as db:
        db.execute("PRAGMA secure_delete = ON")
        _expire(project, db)
        overrides = settings.request, settings.answer, settings.history, settings.tool_calls
        if (mapping := digest(_rules(), *overrides)) != cache.get_fact(db, "mapping"):
            # Unknown until the last trace is done, so that an interruption never leaves a mixture unnoticed.
            cache.set_fact(db, "mapping", "changing")
            cache.extract_again(db, extractor(project))
            cache.set_fact(db, "mapping", mapping)
        yield db


def _rules() -> str:
    """Return a checksum of the code that reads traces. It is not imported, which would slow every command."""
    folder = Path(__file__).parents[1] / "traces"
    files = [folder / "values.py", *sorted(folder.glob("extraction/**/*.py"))]
    return str(zlib.crc32(b"".join(file.read_bytes() for file in files)))


class Forgotten(NamedTuple):
    traces: list[str]
    """Those whose text or notes were here."""
    cases: list[str]
    """The golden cases that were made from them, or that borrowed a result from them."""
    unattributed: list[str]
    """When forgetting a user: traces with a note or a case, of which this machine cannot tell whose they were."""
    unknown: list[str]
    """What was named and is not here."""
    prompts: list[str]
    """The files in golden/prompts/ that only those cases use."""


def forget(project: Project, references: Sequence[str], users: Sequence[str], everything: bool) -> Forgotten:
    """Erase traces, and the notes made on them, from .tracemine/."""
    from tracemine.store.outbox import forget_notes

    with open_cache(project) as db, open_database(project.state, "history") as history:
        made, labelled = _account_for_all(project, db), labels.get_labels(history)
        named = {wanted: find_id(db, wanted) for wanted in map(trace_id_in, references)}
        unknown = [wanted for wanted, cached in named.items() if not (cached or wanted in labelled or wanted in made)]
        theirs = _remembered_traces(history, users).union(*(_traces_of(db, user) for user in users))
        gone = theirs | {cached or wanted for wanted, cached in named.items() if wanted not in unknown}
        if everything:
            gone.update(row[0] for row in db.execute("SELECT id FROM traces UNION SELECT trace_id FROM scores"))
        # Notes go first, since the cache may be all that knows whose they are.
        with transaction(history):
            noted = {*gone, *(labelled if everything else ())}
            labels.forget_notes(history, noted)
            forget_notes(history, noted)
        with transaction(db):
            erase(db, [*gone, *unknown])
            if everything:
                cache.clear_bookmarks(db)
            else:
                db.executemany("REPLACE INTO forgotten VALUES (?)", ((digest(trace_id),) for trace_id in gone))
        _scrub(db)
        _scrub(history)
        # Last, so that a second try after a failure above still names the cases.
        if theirs:
            with transaction(history):
                _disown(history, theirs)
            _scrub(history)
        outliving = {*made, *(trace_id for trace_id, label in labelled.items() if label.note and trace_id not in noted)}
        owned = {trace_id for (trace_id,) in history.execute("SELECT trace_id FROM owners")}
        unattributed = outliving - owned - gone if users else set()
    cases = {case_id for trace_id in gone for case_id in made.get(trace_id, ())}
    return Forgotten(sorted(gone), sorted(cases), sorted(unattributed), unknown, _prompts_of_only(project, cases))


def _prompts_of_only(project: Project, case_ids: set[str]) -> list[str]:
    from tracemine.cases.files import read_cases, shown_path
    from tracemine.cases.prompts import prompt_path

    uses = {
        case.id: case.prompt.id for case, _, _ in read_cases([project.golden] if case_ids else [])[0] if case.prompt
    }
    theirs = set(uses.values()) - {prompt for case_id, prompt in uses.items() if case_id not in case_ids}
    return sorted(str(shown_path(prompt_path(project.golden, prompt))) for prompt in theirs)


def remember_case_owners(project: Project, case: "Case") -> None:
    """Note whose traces went into a case, for `forget`."""
    with open_cache(project) as db, open_database(project.state, "history") as history:
        remember_owners(history, db, _traces_in(case))


def kept_out(db: Database, trace_ids: Iterable[str]) -> set[str]:
    """Return those of the traces that were forgotten, of which only a digest of the id is kept."""
    ids = {digest(trace_id): trace_id for trace_id in trace_ids}
    rows = db.execute(f"SELECT digest FROM forgotten WHERE digest IN ({_GIVEN})", (json.dumps([*ids]),))
    return {ids[row["digest"]] for row in rows}


def remember_owners(history: Database, db: Database, trace_ids: Iterable[str]) -> None:
    """Note the users of those traces that are cached. One with no user belongs to the users of its session."""
    rows = db.execute(
        """SELECT DISTINCT trace.id, coalesce(trace.user_id, turn.user_id, '') FROM traces AS trace
           LEFT JOIN traces AS turn ON trace.user_id IS NULL AND turn.session_id = trace.session_id
           WHERE trace.id IN (SELECT value FROM json_each(?))""",
        (json.dumps(list(trace_ids)),),
    )
    with transaction(history):
        history.executemany("REPLACE INTO owners VALUES (?, ?)", [(id_, digest(id_, user)) for id_, user in rows])


def _account_for_all(project: Project, db: Database) -> dict[str, list[str]]:
    """Note whose each trace with a label or a case is, and count those examined, before the cache loses any.

    Return the cases by trace.
    """
    from tracemine.cases.files import read_cases

    made: dict[str, list[str]] = {}
    for entry in read_cases([project.golden])[0]:
        for trace_id in _traces_in(entry.case):
            made.setdefault(trace_id, []).append(entry.case.id)
    with open_database(project.state, "history") as history:
        remember_owners(history, db, [*made, *labels.get_labels(history)])
        tally.update(db, history)
    return made


def _traces_in(case: "Case") -> set[str]:
    lenders = {recording.lender for recording in case.tools if recording.lender}
    return lenders | {case.source.trace_id} if case.source else lenders


def _expire(project: Project, db: Database) -> None:
    keep = timedelta(days=project.settings.pull.keep_days)
    due = datetime.now(UTC) - keep
    if _cached_before(db, due):
        _account_for_all(project, db)
        # Rewriting a large file takes seconds, so what is nearly due goes with it and the next commands are spared.
        erase(db, _cached_before(db, due + keep / 60))
        with suppress(UnfinishedError):
            _scrub(db)


def erase(db: Database, trace_ids: Sequence[str]) -> None:
    """Delete traces with their scores and their words in the index."""
    given = (json.dumps(trace_ids),)
    with transaction(db):
        db.execute(f"DELETE FROM search WHERE rowid IN (SELECT number FROM traces WHERE id IN ({_GIVEN}))", given)
        db.execute(f"DELETE FROM scores WHERE trace_id IN ({_GIVEN})", given)
        db.execute(f"DELETE FROM traces WHERE id IN ({_GIVEN})", given)
        # FTS5 deletes a word by writing it again as a tombstone. Only merging the whole index drops both.
        db.execute("INSERT INTO search (search) VALUES ('optimize')")


def _scrub(db: Database) -> None:
    """Rewrite the file and empty its write-ahead log, which both keep copies of deleted rows."""
    db.execute("VACUUM")
    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise UnfinishedError(
            "The rows are deleted, but a program that is reading .tracemine/ keeps their text on disk. "
            "Close it and run the same command again."
        )


def _traces_of(db: Database, user: str) -> list[str]:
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


def _remembered_traces(history: Database, users: Sequence[str]) -> set[str]:
    rows = history.execute("SELECT trace_id, owner FROM owners")
    return {id_ for id_, owner in rows if any(user and owner == digest(id_, user) for user in users)}


def _disown(history: Database, trace_ids: Iterable[str]) -> None:
    """Keep only that these traces are accounted for."""
    for trace_id in trace_ids:
        if history.execute("DELETE FROM owners WHERE trace_id = ?", (trace_id,)).rowcount:
            history.execute("INSERT INTO owners VALUES (?, ?)", (trace_id, digest(trace_id, "")))
