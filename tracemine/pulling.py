"""Pulling: list the traces in a window, fetch their trees and scores in batches, and save each batch as it ends.

A pull that is interrupted is listed again by the next one, which skips the traces that were saved.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import islice

from tracemine.config import LangfuseKeys
from tracemine.errors import InputError, UnfinishedError
from tracemine.langfuse_api import ids
from tracemine.langfuse_api.client import Client, LangfuseError
from tracemine.langfuse_api.identity import identify
from tracemine.langfuse_api.reading import Listed, Reader, Tree, connect
from tracemine.models.trace import Trace
from tracemine.store import bookmarks, cache
from tracemine.store.bookmarks import Bookmark
from tracemine.store.database import Database, transaction
from tracemine.traces.selection import Filters, Window, roots_of

FIRST_WINDOW = timedelta(days=7)
OVERLAP = timedelta(minutes=30)
"""Langfuse may take 15 minutes to show a row, which then lands behind the point that the last pull reached."""
_DAY = timedelta(days=1)
_LONGEST_SESSION = timedelta(days=30)


@dataclass(frozen=True)
class Request:
    since: datetime | None = None
    """None continues from the last pull that had the same filters."""
    until: datetime | None = None
    filters: Filters = field(default_factory=Filters)
    limit: int | None = None


@dataclass
class Progress:
    """What a pull has done so far. When it ends, this is its result."""

    url: str
    window: Window
    filters: Filters
    continued: bool
    expected: int = 0
    """Traces listed and not yet ruled out. It grows as the listing goes on."""
    traces: int = 0
    changed: int = 0
    observations: int = 0
    scores: int = 0
    missed: dict[str, str] = field(default_factory=dict)
    """Why each trace that could not be fetched was not."""
    waiting: float = 0
    """Seconds that the rate limit is about to hold the pull up."""
    has_scores: bool = True
    project: str | None = None
    """Named only when nothing was found."""
    error: str | None = None
    """What stopped the pull part of the way."""


def pull(
    keys: LangfuseKeys, db: Database, extract: cache.Extract, request: Request, report: Callable[[Progress], None]
) -> Progress:
    """Pull a window into the cache, calling `report` at each step. A failure after the first request is in `.error`."""
    now = datetime.now(UTC)
    key = ids.digest(keys.base_url, keys.public_key, request.filters)
    last = bookmarks.get_bookmark(db, key)
    window = _window(request, last, now)
    continuing = request.since is None and request.until is None and bool(last.reached or last.began)
    with Client(keys, on_wait=lambda seconds: report(replace(progress, waiting=seconds))) as client:
        progress: Progress = Progress(client.url, window, request.filters, continuing)
        reader = connect(client)
        # A pull with a limit is a look at the newest traces, and leaves the bookmark to those that take everything.
        began = now if request.limit else last.began or now
        if not request.limit:
            bookmarks.save_bookmark(db, key, last.model_copy(update={"unfinished_since": window.since, "began": began}))
        job = _Job(reader, db, extract, progress, began, request.limit, report)
        try:
            job.fetch(reader.listing(window, request.filters), None if continuing else window)
            if continuing:
                job.fetch([last.missed | bookmarks.still_running(db, window.since - _DAY)], None)
            job.late_scores(window.since if continuing and not (request.limit or request.filters.sample) else None)
        except UnfinishedError as error:
            progress.error = str(error)
            return progress
        if not request.limit:
            missed = {id: time for id, time in job.missed.items() if id not in last.missed}
            reached = _reached(last, Window(window.since, min(window.until, began)))
            bookmarks.save_bookmark(db, key, Bookmark(reached=reached, missed=missed))
        progress.has_scores = bool(reader.score_routes or progress.scores)
        with suppress(LangfuseError):
            progress.project = None if progress.traces else identify(client).name
    return progress


def fetch_trace(keys: LangfuseKeys, db: Database, extract: cache.Extract, trace_id: str) -> None:
    """Put one trace in the cache, if Langfuse has it."""
    now = datetime.now(UTC)
    with Client(keys) as client:
        reader = connect(client)
        _fetch_all(reader, db, extract, reader.locate(trace_id), Window(now - FIRST_WINDOW, now))


def fetch_earlier_turns(keys: LangfuseKeys, db: Database, extract: cache.Extract, trace: Trace) -> None:
    """Put the traces that came before this one in its session in the cache."""
    window = Window(trace.started_at - _LONGEST_SESSION, trace.started_at)
    whole = {turn.id for turn in cache.get_session(db, trace) if turn.complete}
    with Client(keys) as client:
        reader = connect(client)
        listed: Listed = {}
        for page in reader.listing(window, Filters(session=trace.session_id)):
            listed |= page
            if len(listed) >= cache.MOST_TURNS:
                break
        wanted = {id: time for id, time in islice(listed.items(), cache.MOST_TURNS) if id not in whole}
        _fetch_all(reader, db, extract, wanted, window)


def _fetch_all(reader: Reader, db: Database, extract: cache.Extract, listed: Listed, window: Window) -> None:
    while batch := _take(listed, reader.batch):
        for tree in reader.trees(batch, window):
            if tree.failure:
                raise UnfinishedError(
                    f"Cannot fetch trace {tree.trace_id}: {tree.failure}. Download it in Langfuse and import it."
                )
            cache.save(db, tree.observations, tree.scores, extract)
        cache.save_scores(db, reader.scores_apart(cache.among(db, batch)))


def _window(request: Request, last: Bookmark, now: datetime) -> Window:
    until = min(request.until or now, now + _DAY)
    starts = [last.unfinished_since, last.reached and last.reached - OVERLAP]
    since = request.since or min((start for start in starts if start and start < until), default=until - FIRST_WINDOW)
    if since >= until:
        raise InputError("--since must be earlier than --until, and in the past. Both are in UTC.")
    return Window(since, until)


def _reached(last: Bookmark, window: Window) -> datetime:
    """Return how far everything has now been pulled, which is never past a gap."""
    if last.reached is None:
        return window.until
    return max(last.reached, window.until) if window.since <= last.reached else last.reached


def _take(listed: Listed, most: int) -> Listed:
    return {trace_id: listed.pop(trace_id) for trace_id in list(islice(listed, most))}


@dataclass
class _Job:
    reader: Reader
    db: Database
    extract: cache.Extract
    progress: Progress
    began: datetime
    limit: int | None
    report: Callable[[Progress], None]
    missed: Listed = field(default_factory=dict)
    passed_over: set[str] = field(default_factory=set)

    def fetch(self, listing: Iterable[Listed], within: Window | None) -> None:
        """Fetch what is listed and save what matches. With `within`, a trace must also have begun in that window."""
        for batch in self._batches(listing):
            trees: list[Tree] = []
            try:
                trees.extend(self.reader.trees(batch, self.progress.window))
            finally:
                kept = self._save(trees, batch, within)
            scores = self.reader.scores_apart(kept)
            with transaction(self.db):
                cache.save_scores(self.db, scores)
                bookmarks.mark_pulled(self.db, kept)
            self.progress.scores += len(scores)
            self.progress.expected -= len(batch) - len(kept)
            self.passed_over |= batch.keys() - set(kept)
            self.report(self.progress)

    def late_scores(self, since: datetime | None) -> None:
        """Read the scores given since then, and every label, for traces that were cached earlier."""
        if not (oldest := bookmarks.oldest_not_pulled_since(self.db, self.began)):
            return
        # A label that is changed keeps the time it was first given, so all of them are read each time.
        for pages in (self.reader.scores(since) if since else (), self.reader.scores(oldest - _DAY, ids.LABEL)):
            for page in pages:
                cached = set(cache.among(self.db, (score.trace_id for score in page)))
                cache.save_scores(self.db, (score for score in page if score.trace_id in cached))

    def _batches(self, listing: Iterable[Listed]) -> Iterator[Listed]:
        for page in listing:
            done = bookmarks.pulled_since(self.db, page, self.began)
            waiting = {id: time for id, time in page.items() if id not in done and id not in self.passed_over}
            self.progress.expected += len(waiting)
            self.report(self.progress)
            # The more that fail the filters, the more are fetched beyond the limit, to keep the requests few.
            while self._room() and (
                batch := _take(waiting, min(self.reader.batch, self._room() + len(self.passed_over)))
            ):
                yield batch
            if not self._room():
                return

    def _room(self) -> int:
        return self.reader.batch if self.limit is None else self.limit - self.progress.traces

    def _save(self, trees: list[Tree], batch: Listed, within: Window | None) -> list[str]:
        kept = []
        for tree in trees:
            if tree.failure:
                self.progress.missed[tree.trace_id], self.missed[tree.trace_id] = tree.failure, batch[tree.trace_id]
            elif self.progress.filters.matches(tree.observations) and (
                within is None or any(row.started_at in within for row in roots_of(tree.observations))
            ):
                kept.append(tree)
        kept = kept[: self._room()]
        observations = [row for tree in kept for row in tree.observations]
        scores = [score for tree in kept for score in tree.scores]
        self.progress.changed += len(cache.save(self.db, observations, scores, self.extract))
        self.progress.traces += len(kept)
        self.progress.observations += len({(row.trace_id, row.id) for row in observations})
        self.progress.scores += len(scores)
        return [tree.trace_id for tree in kept]
