"""The cache as the other workflows see it: opening it, finding a trace in it or in Langfuse, and forgetting."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from tracemine.config import Project
from tracemine.errors import InputError, UnfinishedError
from tracemine.langfuse_api.ids import digest, is_trial_trace
from tracemine.langfuse_api.links import trace_id_in
from tracemine.models.case import Case
from tracemine.models.trace import Trace
from tracemine.store import bookmarks, cache, erasing, labels, owners
from tracemine.store.database import Database, open_database, transaction
from tracemine.text import excerpt, printable

_log = logging.getLogger(__name__)


@contextmanager
def open_cache(project: Project) -> Iterator[Database]:
    """Yield the cache with expired traces erased, and the rest read as [pull] now says."""
    settings = project.settings.pull
    with open_database(project.state, "traces") as db:
        db.execute("PRAGMA secure_delete = ON")
        erasing.expire(db, timedelta(days=settings.keep_days), before=partial(_account_for_all, project, db))
        overrides = settings.request, settings.answer, settings.history, settings.tool_calls
        if (mapping := digest(*overrides) if any(overrides) else "") != (cache.get_fact(db, "mapping") or ""):
            # Unknown until the last trace is done, so that an interruption never leaves a mixture unnoticed.
            cache.set_fact(db, "mapping", "changing")
            cache.extract_again(db, extractor(project))
            cache.set_fact(db, "mapping", mapping)
        yield db


def extractor(project: Project) -> cache.Extract:
    from tracemine.traces.extraction.extract import extract

    return partial(extract, settings=project.settings.pull)


def find_trace(project: Project, reference: str, fresh: bool = False) -> Trace:
    """Return the trace that an id, a unique prefix or a URL names. With `fresh`, a running one is fetched again."""
    wanted = trace_id_in(reference)
    with open_cache(project) as db:
        trace_id = _cached_id(db, wanted) or wanted
        trace = cache.get_trace(db, trace_id)
        if is_trial_trace(trace_id):
            raise InputError(
                f"{trace_id} is a trial of tracemine's own, not production. Read it with `tracemine trial`."
            )
        if project.langfuse and (trace is None or (fresh and not trace.complete)):
            from tracemine.workflows.intake.pulling import fetch_trace

            try:
                fetch_trace(project.langfuse, db, extractor(project), trace_id)
            except UnfinishedError as error:
                if trace is None:
                    raise
                _log.warning(printable(f"Using the cached trace, which is incomplete. {error}"))
            trace = cache.get_trace(db, trace_id)
    if trace is None:
        where = (
            "the cache or in these keys' Langfuse project"
            if project.langfuse
            else "the cache, and no Langfuse keys are set to fetch it"
        )
        raise InputError(f"Trace {excerpt(wanted)} is not in {where}. `tracemine traces` lists what is cached.")
    return trace


def whole_conversation(project: Project, trace: Trace) -> Trace:
    """Return the trace with the earlier turns of its session, which are fetched unless it carries its own history."""
    if not trace.session_id:
        return trace
    from tracemine.traces.session import with_earlier_turns

    with open_cache(project) as db:
        earlier = cache.get_session(db, trace)
        # Langfuse is asked once, and again only if some of the turns it gave have since left the cache.
        asked = f"earlier turns {digest(trace.id)}"
        if project.langfuse and not trace.inherited and cache.get_fact(db, asked) != str(len(earlier)):
            from tracemine.workflows.intake.pulling import fetch_earlier_turns

            try:
                fetch_earlier_turns(project.langfuse, db, extractor(project), trace)
                earlier = cache.get_session(db, trace)
                if all(turn.complete for turn in earlier):
                    cache.set_fact(db, asked, str(len(earlier)))
            except UnfinishedError as error:
                _log.warning(printable(f"Using the cached turns of this session, which may not be all. {error}"))
        return with_earlier_turns(trace, earlier)


class Forgotten(NamedTuple):
    traces: list[str]
    """Those whose text or notes were here."""
    cases: list[str]
    """The golden cases that were made from them, or that borrowed a result from them."""
    unattributed: list[str]
    """When forgetting a user: traces with a note or a case, of which this machine cannot tell whose they were."""
    unknown: list[str]
    """What was named and is not here."""


def forget(project: Project, references: Sequence[str], users: Sequence[str], everything: bool) -> Forgotten:
    """Erase traces, and the notes made on them, from .tracemine/."""
    from tracemine import push

    with open_cache(project) as db, open_database(project.state, "history") as history:
        made, labelled = _account_for_all(project, db), labels.get_labels(history)
        named = {wanted: _cached_id(db, wanted) for wanted in map(trace_id_in, references)}
        unknown = [wanted for wanted, cached in named.items() if not (cached or wanted in labelled or wanted in made)]
        theirs = owners.traces_of(history, users).union(*(erasing.traces_of(db, user) for user in users))
        gone = theirs | {cached or wanted for wanted, cached in named.items() if wanted not in unknown}
        gone.update(erasing.all_traces(db) if everything else ())
        # Notes go first, since the cache may be all that knows whose they are.
        with transaction(history):
            noted = {*gone, *(labelled if everything else ())}
            labels.forget_notes(history, noted)
            push.forget_notes(history, noted)
        with transaction(db):
            erasing.erase(db, [*gone, *unknown])
            if everything:
                bookmarks.clear_bookmarks(db)
            else:
                erasing.keep_out(db, gone)
        erasing.scrub(db)
        erasing.scrub(history)
        # Last, so that a second try after a failure above still names the cases.
        if theirs:
            with transaction(history):
                owners.disown(history, theirs)
            erasing.scrub(history)
        outliving = {*made, *(trace_id for trace_id, label in labelled.items() if label.note and trace_id not in noted)}
        unattributed = outliving - owners.known(history) - gone if users else set()
    cases = {case_id for trace_id in gone for case_id in made.get(trace_id, ())}
    return Forgotten(sorted(gone), sorted(cases), sorted(unattributed), unknown)


def remember_owners(project: Project, case: Case) -> None:
    """Note whose traces went into a case, for `forget`."""
    with open_cache(project) as db, open_database(project.state, "history") as history:
        owners.remember(history, db, _traces_in(case))


def _account_for_all(project: Project, db: Database) -> dict[str, list[str]]:
    """Note whose each trace with a label or a case is, before the cache loses any. Return the cases by trace."""
    from tracemine.cases.files import read_cases

    made: dict[str, list[str]] = {}
    for entry in read_cases([project.golden])[0]:
        for trace_id in _traces_in(entry.case):
            made.setdefault(trace_id, []).append(entry.case.id)
    with open_database(project.state, "history") as history:
        owners.remember(history, db, [*made, *labels.get_labels(history)])
    return made


def _traces_in(case: Case) -> set[str]:
    lenders = {recording.lender for recording in case.tools if recording.lender}
    return lenders | {case.source.trace_id} if case.source else lenders


def _cached_id(db: Database, wanted: str) -> str | None:
    found = cache.ids_starting(db, wanted, 4) or cache.ids_starting(db, wanted.lower(), 4)
    if len(found) > 1 and found[0] != wanted:
        raise InputError(f"More than one trace starts with {wanted}, such as {', '.join(found)}. Give more of the id.")
    return found[0] if found else None
