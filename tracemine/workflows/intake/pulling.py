"""Pulling: list the traces in a window, fetch their trees and scores in batches, and save each batch as it ends.

A pull that is interrupted is listed again by the next one, which skips the traces that were saved.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from tracemine.config import LangfuseKeys
from tracemine.errors import InputError, UnfinishedError
from tracemine.langfuse_api import ids
from tracemine.langfuse_api.client import Client, LangfuseError
from tracemine.langfuse_api.identity import identify
from tracemine.langfuse_api.paging import is_heavy
from tracemine.langfuse_api.reading import Listed, Reader, Tree, connect, take
from tracemine.models.trace import Trace
from tracemine.store import bookmarks, cache, erasing
from tracemine.store.bookmarks import Bookmark
from tracemine.store.database import Database
from tracemine.traces.selection import Filters, Window, roots_of

FIRST_WINDOW = timedelta(days=7)
OVERLAP = timedelta(minutes=30)
"""Langfuse may take 15 minutes to show a row, which then lands behind the point that the last pull reached."""
_DAY = timedelta(days=1)
_LOOK_BACK = timedelta(days=30)
"""How far back to look for a session's turns, or for the trace that a new score is on."""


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
    """It picks up from an earlier pull."""
    expected: int = 0
    """Traces listed and not yet ruled out. It grows as the listing goes on."""
    traces: int = 0
    changed: int = 0
    observations: int = 0
    scores: int = 0
    missed: dict[str, str] = field(default_factory=dict)
    """Why each trace that could not be fetched was not."""
    has_scores: bool = True
    project: str | None = None
    """Named only when nothing was found."""
    error: str | None = None
    """Why the pull is unfinished."""


def pull(
    keys: LangfuseKeys, db: Database, extract: cache.Extract, request: Request, report: Callable[[Progress], None]
) -> Progress:
    """Pull a window into the cache, calling `report` at each step. A failure after the first request is in `.error`."""
    now = datetime.now(UTC)
    key = ids.digest(keys.base_url, keys.public_key, request.filters)
    last = bookmarks.get_bookmark(db, key)
    window = _window(request, last, now)
    continuing = request.since is None and request.until is None and bool(last.reached or last.began)
    with Client(keys) as client:
        progress = Progress(client.url, window, request.filters, continuing or bool(last.began))
        reader = connect(client)
        # A pull with a limit is a look at the newest traces, and leaves the bookmark to those that take everything.
        began = now if request.limit else last.began or now
        if not request.limit:
            bookmarks.save_bookmark(db, key, last.model_copy(update={"unfinished_since": window.since, "began": began}))
        job = _Job(reader, db, extract, progress, report, began, continuing, request.limit)
        try:
            job.run(last.missed)
        except UnfinishedError as error:
            progress.error = str(error)
        if progress.error:
            return progress
        if not request.limit:
            # A trace gets one more try, so that one which can never be fetched does not fail every pull.
            missed = _without(job.missed, set(last.missed)) if continuing else last.missed | job.missed
            bookmarks.save_bookmark(db, key, Bookmark(reached=job.reached(last.reached), missed=missed))
        progress.has_scores = bool(reader.score_routes or progress.scores)
        with suppress(LangfuseError):
            progress.project = None if progress.traces or progress.missed else identify(client).name
    return progress


def fetch_trace(keys: LangfuseKeys, db: Database, extract: cache.Extract, trace_id: str) -> None:
    """Put one trace in the cache, if Langfuse has it."""
    now = datetime.now(UTC)
    with Client(keys) as client:
        reader = connect(client)
        _fetch_all(reader, db, extract, reader.locate(trace_id), Window(now - _LOOK_BACK, now))


def fetch_earlier_turns(keys: LangfuseKeys, db: Database, extract: cache.Extract, trace: Trace) -> None:
    """Put the traces that came before this one in its session in the cache."""
    window = Window(trace.started_at - _LOOK_BACK, trace.started_at)
    with Client(keys) as client:
        reader = connect(client)
        listed: Listed = {}
        for page in reader.listing(window, Filters(session=trace.session_id)):
            listed |= take(page, cache.MOST_TURNS - len(listed))
            if len(listed) == cache.MOST_TURNS:
                break
        needless = {turn.id for turn in cache.get_session(db, trace) if turn.complete} | erasing.kept_out(db, listed)
        _fetch_all(reader, db, extract, _without(listed, needless), window)


def _fetch_all(reader: Reader, db: Database, extract: cache.Extract, listed: Listed, window: Window) -> None:
    while batch := take(listed, reader.batch):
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


def _without(listed: Listed, *unwanted: set[str]) -> Listed:
    return {trace_id: time for trace_id, time in listed.items() if not any(trace_id in some for some in unwanted)}


@dataclass
class _Job:
    reader: Reader
    db: Database
    extract: cache.Extract
    progress: Progress
    report: Callable[[Progress], None]
    began: datetime
    continuing: bool
    """No window was given, so a trace is wanted even if it began before this one."""
    limit: int | None
    newest: datetime | None = None
    missed: Listed = field(default_factory=dict)
    passed_over: set[str] = field(default_factory=set)

    def run(self, missed_before: Listed) -> None:
        window, filters = self.progress.window, self.progress.filters
        self._fetch(self.reader.listing(window, filters))
        if self.continuing:
            self._fetch([missed_before | bookmarks.still_running(self.db, window.since - _DAY)])
        if not self.progress.error and (oldest := bookmarks.oldest_not_pulled_since(self.db, self.began)):
            # A label that is changed keeps the time it was first given, so all of them are read each time.
            self._save_late_scores(oldest - _DAY, ids.LABEL)
            if self.continuing and not (self.limit or filters.sample):
                self._save_late_scores(window.since, None)

    def reached(self, before: datetime | None) -> datetime | None:
        """Return the new bookmark, which never moves past a gap.

        It is the newest trace seen and not the clock, so that a backlog in Langfuse's ingestion loses nothing.
        """
        if self.newest is None or (before and self.progress.window.since > before):
            return before
        newest = min(self.newest, self.began)
        return max(before or newest, newest)

    def _fetch(self, listing: Iterable[Listed]) -> None:
        window = self.progress.window
        anywhere = Window(window.since - _LOOK_BACK, window.until) if self.continuing else window
        for batch in self._batches(listing):
            trees: list[Tree] = []
            try:
                trees.extend(self.reader.trees(batch, anywhere))
            finally:
                kept = self._save(trees, batch)
            done = kept if self._save_scores(kept) else []
            bookmarks.mark_pulled(self.db, done)
            self.passed_over |= batch.keys() - set(done)
            self.progress.expected -= len(batch) - len(kept)
            self.report(self.progress)

    def _batches(self, listing: Iterable[Listed]) -> Iterator[Listed]:
        for page in listing:
            times = [self.newest, *(time or self.progress.window.until for time in page.values())]
            self.newest = max(filter(None, times), default=None)
            forgotten = erasing.kept_out(self.db, page) if self.continuing else set()
            waiting = _without(page, bookmarks.pulled_since(self.db, page, self.began), self.passed_over, forgotten)
            self.progress.expected += len(waiting)
            self.report(self.progress)
            while waiting and self._room():
                # The more that fail the filters, the more are fetched beyond the limit, to keep the requests few.
                yield take(waiting, min(self.reader.batch, self._room() + len(self.passed_over)))
            if not self._room():
                return

    def _room(self) -> int:
        return self.reader.batch if self.limit is None else self.limit - self.progress.traces

    def _is_wanted(self, tree: Tree) -> bool:
        if tree.failure or not self.progress.filters.matches(tree.observations):
            return False
        return self.continuing or any(row.started_at in self.progress.window for row in roots_of(tree.observations))

    def _save(self, trees: list[Tree], batch: Listed) -> list[str]:
        for tree in trees:
            if tree.failure:
                self.progress.missed[tree.trace_id], self.missed[tree.trace_id] = tree.failure, batch[tree.trace_id]
        kept = list(filter(self._is_wanted, trees))[: self._room()]
        observations = [row for tree in kept for row in tree.observations]
        scores = [score for tree in kept for score in tree.scores]
        self.progress.changed += len(cache.save(self.db, observations, scores, self.extract))
        self.progress.traces += len(kept)
        self.progress.observations += len({(row.trace_id, row.id) for row in observations})
        self.progress.scores += len(scores)
        return [tree.trace_id for tree in kept]

    def _save_scores(self, trace_ids: list[str]) -> bool:
        """Say whether the traces' scores were read. Once that fails the traces go on without, for the next pull."""
        if self.progress.error:
            return False
        try:
            scores = self.reader.scores_apart(trace_ids)
        except LangfuseError as error:
            if not is_heavy(error):
                raise
            self.progress.error = f"The traces' scores could not be read. {error}"
            return False
        cache.save_scores(self.db, scores)
        self.progress.scores += len(scores)
        return True

    def _save_late_scores(self, since: datetime, name: str | None) -> None:
        for page in self.reader.scores(since, name):
            cached = set(cache.among(self.db, (score.trace_id for score in page)))
            cache.save_scores(self.db, (score for score in page if score.trace_id in cached))
