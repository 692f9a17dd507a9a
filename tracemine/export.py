"""Traces in: pulled from Langfuse or imported from its export files, into the cache, and found there again.

The HTTP client and the file readers load only where they are used, so that reading a cached trace starts quickly.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from tracemine.config import LangfuseKeys, Project
from tracemine.errors import InputError, UnfinishedError
from tracemine.langfuse_api.ids import LABEL, MODE, MODEL_MODE, digest, is_trial_trace, trace_id_in, trace_url
from tracemine.limits import MB, TRACE_BYTES
from tracemine.models.trace import Observation, Score, Trace
from tracemine.store import cache, outbox, retention
from tracemine.store.cache import Bookmark, extractor, find_id
from tracemine.store.database import Database, open_database, transaction
from tracemine.store.retention import open_cache
from tracemine.text import excerpt, printable
from tracemine.traces.selection import EVALUATION_ENVIRONMENTS, Filters, Listed, Window, roots_of, take

if TYPE_CHECKING:
    from tracemine.langfuse_api.export_files import BadRow
    from tracemine.langfuse_api.reading import Reader, Tree
    from tracemine.traces.echoes import Echoes

_log = logging.getLogger(__name__)


FIRST_WINDOW = timedelta(days=7)
OVERLAP = timedelta(minutes=30)
"""Langfuse may take 15 minutes to show a row, which then lands behind the point that the last pull reached."""
_DAY = timedelta(days=1)
_LOOK_BACK = timedelta(days=30)
"""How far back to look for a session's turns, or for the trace that a new score is on."""

_BATCH_BYTES = 8 * MB
_ROW_OVERHEAD = 2000
_PROBLEMS_KEPT = 20


def find_trace(project: Project, reference: str, fresh: bool = False) -> Trace:
    """Return the trace that an id, a unique prefix or a URL names. With `fresh`, a running one is fetched again."""
    wanted = trace_id_in(reference)
    with open_cache(project) as db:
        trace_id = find_id(db, wanted) or wanted
        trace = cache.get_trace(db, trace_id)
        if is_trial_trace(trace_id):
            raise InputError(
                f"{trace_id} is a trial of tracemine's own, not production. Read it with `tracemine trial`."
            )
        if project.langfuse and (trace is None or (fresh and not trace.complete)):
            try:
                _fetch_trace(project, db, trace_id)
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


def trace_link(keys: LangfuseKeys, trace: Trace) -> str:
    """Return the trace's page. A v4 server finds it only under its project, which an export file may not name."""
    project_id = trace.project_id
    if not project_id:
        from tracemine.langfuse_api.client import Client, identify

        with suppress(InputError, UnfinishedError), Client(keys, patience=2) as client:
            project_id = identify(client).id
    return trace_url(keys.base_url, trace.id, project_id)


def whole_conversation(project: Project, trace: Trace) -> Trace:
    """Return the trace with the earlier turns of its session, which are fetched unless it carries its own history."""
    if not trace.session_id:
        return trace
    from tracemine.traces.turns import with_earlier_turns

    with open_cache(project) as db:
        earlier = cache.get_session(db, trace)
        # Langfuse is asked once, and again only if some of the turns it gave have since left the cache.
        asked = f"earlier turns {digest(trace.id)}"
        if project.langfuse and not trace.inherited and cache.get_fact(db, asked) != str(len(earlier)):
            try:
                _fetch_earlier_turns(project, db, trace)
                earlier = cache.get_session(db, trace)
                if all(turn.complete for turn in earlier):
                    cache.set_fact(db, asked, str(len(earlier)))
            except UnfinishedError as error:
                _log.warning(printable(f"Using the cached turns of this session, which may not be all. {error}"))
        if len(earlier) == cache.MOST_TURNS:
            _log.warning(
                f"This session is long, so only the {cache.MOST_TURNS:,} traces before this one are its history."
            )
        return with_earlier_turns(trace, earlier)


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
    route: str = ""
    """The API that was asked."""
    expected: int = 0
    """Traces listed and not yet ruled out. It grows as the listing goes on."""
    traces: int = 0
    changed: int = 0
    observations: int = 0
    scores: int = 0
    missed: dict[str, str] = field(default_factory=dict)
    """Why each trace that could not be fetched was not."""
    gaps: list[str] = field(default_factory=list)
    """What else the server holds and did not give."""
    trials: set[str] = field(default_factory=set)
    """Traces left out, which the agent made while answering trials."""
    has_scores: bool = True
    project: str | None = None
    """Named only when nothing was found."""
    error: str | None = None
    """Why the pull is unfinished."""


def pull(project: Project, request: Request, report: Callable[[Progress], None]) -> Progress:
    """Pull a window into the cache, calling `report` at each step. A failure after the first request is in `.error`.

    A pull that is interrupted is listed again by the next one, which skips the traces that were saved.
    """
    from tracemine.langfuse_api.client import Client, LangfuseError, identify, require_keys
    from tracemine.langfuse_api.reading import connect

    keys, now = require_keys(project), datetime.now(UTC)
    key = digest(keys.base_url, keys.public_key, request.filters)
    with open_cache(project) as db, Client(keys) as client:
        last = cache.get_bookmark(db, key)
        window = _window(request, last, now)
        continuing = request.since is None and request.until is None and bool(last.reached or last.began)
        progress = Progress(client.url, window, request.filters, continuing or bool(last.began))
        reader = connect(client)
        progress.route = reader.route
        # A pull with a limit is a look at the newest traces, and leaves the bookmark to those that take everything.
        began = now if request.limit else last.began or now
        if not request.limit:
            cache.save_bookmark(db, key, last.model_copy(update={"unfinished_since": window.since, "began": began}))
        job = _Job(project, reader, db, extractor(project), progress, report, began, continuing, request.limit)
        try:
            job.run(last.missed)
        except UnfinishedError as error:
            progress.error = str(error)
        progress.gaps = sorted(reader.gaps)
        for doubt in sorted(reader.doubts):
            _log.warning(doubt)
        if progress.error:
            return progress
        if not request.limit:
            # A trace gets one more try, so that one which can never be fetched does not fail every pull.
            missed = _without(job.missed, set(last.missed)) if continuing else last.missed | job.missed
            cache.save_bookmark(db, key, Bookmark(reached=job.reached(last.reached), missed=missed))
        progress.has_scores = bool(reader.score_routes or progress.scores)
        with suppress(LangfuseError):
            progress.project = None if progress.traces or progress.missed else identify(client).name
    return progress


@dataclass
class Imported:
    traces: set[str] = field(default_factory=set)
    changed: set[str] = field(default_factory=set)
    """The traces that were not in the cache, or differed from it."""
    trials: set[str] = field(default_factory=set)
    """Traces of tracemine's own runs, which are left out."""
    experiments: set[str] = field(default_factory=set)
    """Traces of experiments and judges, which are left out of a file that also holds production."""
    observations: int = 0
    scores: int = 0
    bad_rows: int = 0
    problems: list[str] = field(default_factory=list)
    """The first of the bad rows, each as file:line: reason."""

    def reject(self, problem: "BadRow | InputError") -> None:
        self.bad_rows += 1
        # A fault that ends a file is the one that must not be crowded out.
        if len(self.problems) < _PROBLEMS_KEPT or isinstance(problem, InputError) or not problem.line:
            self.problems.append(str(problem))


def import_files(project: Project, paths: Sequence[Path]) -> Imported:
    """Save every readable row of these files and folders, a batch at a time. `-` is standard input."""
    from tracemine.langfuse_api.export_files import files_in

    files = [file for path in paths for file in files_in(path)]
    imported = Imported()
    with open_cache(project) as db:
        for trees, scores in _batches(files, imported):
            with transaction(db):
                cache.save_scores(db, scores)
                _save(db, extractor(project), trees, imported)
            imported.scores += len({(score.trace_id, score.id) for score in scores})
    return imported


def _fetch_trace(project: Project, db: Database, trace_id: str) -> None:
    now = datetime.now(UTC)
    with _reader(project) as reader:
        _fetch_all(reader, db, extractor(project), reader.locate(trace_id), Window(now - _LOOK_BACK, now))


def _fetch_earlier_turns(project: Project, db: Database, trace: Trace) -> None:
    window = Window(trace.started_at - _LOOK_BACK, trace.started_at)
    with _reader(project) as reader:
        listed: Listed = {}
        for page in reader.listing(window, Filters(session=trace.session_id)):
            listed |= take(page, cache.MOST_TURNS - len(listed))
            if len(listed) == cache.MOST_TURNS:
                break
        needless = {turn.id for turn in cache.get_session(db, trace) if turn.complete} | retention.kept_out(db, listed)
        _fetch_all(reader, db, extractor(project), _without(listed, needless), window)


@contextmanager
def _reader(project: Project) -> Iterator["Reader"]:
    from tracemine.langfuse_api.client import Client, require_keys
    from tracemine.langfuse_api.reading import connect

    with Client(require_keys(project)) as client:
        yield connect(client)


def _fetch_all(reader: "Reader", db: Database, extract: cache.Extract, listed: Listed, window: Window) -> None:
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
    project: Project
    reader: "Reader"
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
        self._fetch(self.reader.listing(window, filters, _LOOK_BACK if self.continuing else timedelta(0)))
        if self.continuing:
            self._fetch([missed_before | cache.still_running(self.db, window.since - _DAY)], must_exist=False)
        if not self.progress.error and (oldest := cache.oldest_not_pulled_since(self.db, self.began)):
            self._refresh_scores(oldest - _DAY)

    def _refresh_scores(self, since: datetime) -> None:
        """Read the scores of traces cached before. One that is changed keeps its first time, so all are read again."""
        names: list[str] = []
        if self.continuing and not self.limit:
            if self.progress.filters.sample and self.reader.score_routes == ["/v3/scores"]:
                # Most of the project's scores are on traces outside the sample.
                cached: Listed = dict.fromkeys(cache.not_pulled_since(self.db, self.began))
                while batch := take(cached, self.reader.batch):
                    self._save_late_scores(self.reader.scores(trace_ids=list(batch)))
                return
            names = cache.changeable_scores(self.db)
            self._save_late_scores(self.reader.scores(self.progress.window.since))
        filings = [MODE, MODEL_MODE] if self.project.modes.exists() else []
        for name in dict.fromkeys([LABEL, *filings, *names]):
            self._save_late_scores(self.reader.scores(since, name))

    @cached_property
    def _echoes(self) -> "Echoes":
        from tracemine.traces.echoes import Echoes

        window = Window(self.progress.window.since - OVERLAP, self.progress.window.until + OVERLAP)
        trials = list(self.reader.trials(window))
        if (self.project.state / "history.db").exists():
            with open_database(self.project.state, "history") as history:
                own = outbox.asked(history, window)
            # A trial that was pushed from here is in both places, and must count once.
            starts = {int(trial.start.timestamp() * 1000) + slip for trial in own for slip in (-1, 0, 1)}
            trials = own + [trial for trial in trials if int(trial.start.timestamp() * 1000) not in starts]
        return Echoes(trials, self.project.settings.agent.model_dump_json(include={"body", "headers"}), self.extract)

    def reached(self, before: datetime | None) -> datetime | None:
        """Return the new bookmark, which never moves past a gap.

        It is the newest trace seen and not the clock, so that a backlog in Langfuse's ingestion loses nothing.
        """
        if self.newest is None or (before and self.progress.window.since > before):
            return before
        newest = min(self.newest, self.began)
        return max(before or newest, newest)

    def _fetch(self, listing: Iterable[Listed], must_exist: bool = True) -> None:
        window = self.progress.window
        anywhere = Window(window.since - _LOOK_BACK, window.until) if self.continuing else window
        for batch in self._batches(listing):
            trees: list[Tree] = []
            echoes = self._echoes
            try:
                trees.extend(self.reader.trees(batch, anywhere))
            finally:
                kept = self._save(trees, batch, echoes)
            for trace_id in _without(batch, {tree.trace_id for tree in trees}):
                # A score can be on a trace that never existed, and such a one is listed with no time.
                if must_exist and batch[trace_id]:
                    self._miss(trace_id, batch[trace_id], "Langfuse lists it, but gave nothing for it")
            done = kept if self._save_scores(kept) else []
            cache.mark_pulled(self.db, done)
            self.passed_over |= batch.keys() - set(done)
            self.progress.expected -= len(batch) - len(kept)
            self.report(self.progress)

    def _batches(self, listing: Iterable[Listed]) -> Iterator[Listed]:
        for page in listing:
            times = [self.newest, *(time or self.progress.window.until for time in page.values())]
            self.newest = max(filter(None, times), default=None)
            forgotten = retention.kept_out(self.db, page) if self.continuing else set()
            waiting = _without(page, cache.pulled_since(self.db, page, self.began), self.passed_over, forgotten)
            self.progress.expected += len(waiting)
            self.report(self.progress)
            while waiting and self._room():
                # The more that fail the filters, the more are fetched beyond the limit, to keep the requests few.
                yield take(waiting, min(self.reader.batch, self._room() + len(self.passed_over)))
            if not self._room():
                return

    def _room(self) -> int:
        return self.reader.batch if self.limit is None else self.limit - self.progress.traces

    def _is_wanted(self, tree: "Tree") -> bool:
        if tree.failure or not self.progress.filters.matches(tree.observations):
            return False
        return self.continuing or any(row.started_at in self.progress.window for row in roots_of(tree.observations))

    def _miss(self, trace_id: str, time: datetime | None, why: str) -> None:
        self.progress.missed[trace_id], self.missed[trace_id] = why, time

    def _save(self, trees: list["Tree"], batch: Listed, echoes: "Echoes") -> list[str]:
        for tree in trees:
            if tree.failure:
                self._miss(tree.trace_id, batch[tree.trace_id], tree.failure)
        wanted = list(filter(self._is_wanted, trees))
        made_in_trials = echoes.among([tree.observations for tree in wanted])
        production = [tree for tree in wanted if tree.trace_id not in made_in_trials]
        self.progress.trials |= made_in_trials
        # Until its root came, such a trace could not be told from a user's.
        cached = filter(None, (cache.get_trace(self.db, trace_id) for trace_id in made_in_trials))
        if premature := [trace.id for trace in cached if not trace.complete]:
            retention.erase(self.db, premature)
        kept = production[: self._room()]
        observations = [row for tree in kept for row in tree.observations]
        scores = [score for tree in kept for score in tree.scores]
        self.progress.changed += len(cache.save(self.db, observations, scores, self.extract))
        self.progress.traces += len(kept)
        self.progress.observations += len({(row.trace_id, row.id) for row in observations})
        self.progress.scores += len(scores)
        return [tree.trace_id for tree in kept]

    def _save_scores(self, trace_ids: list[str]) -> bool:
        """Say whether the traces' scores were read. Once that fails the traces go on without, for the next pull."""
        from tracemine.langfuse_api.client import LangfuseError

        if self.progress.error:
            return False
        try:
            scores = self.reader.scores_apart(trace_ids)
        except LangfuseError as error:
            if not error.is_heavy:
                raise
            self.progress.error = f"The traces' scores could not be read. {error}"
            return False
        cache.save_scores(self.db, scores)
        self.progress.scores += len(scores)
        return True

    def _save_late_scores(self, pages: Iterable[list[Score]]) -> None:
        for page in pages:
            cached = set(cache.among(self.db, (score.trace_id for score in page)))
            cache.save_scores(self.db, (score for score in page if score.trace_id in cached))


def _batches(files: list[Path], imported: Imported) -> Iterator[tuple[dict[str, list[Observation]], list[Score]]]:
    from tracemine.langfuse_api.export_files import BadRow, read_file

    trees: dict[str, list[Observation]] = defaultdict(list)
    scores: list[Score] = []
    size, current = 0, None
    for file in files:
        empty = True
        for row in _without_experiments(read_file(file), imported):
            empty = False
            if isinstance(row, BadRow):
                imported.reject(row)
                continue
            if is_trial_trace(row.trace_id):
                imported.trials.add(row.trace_id)
                continue
            # A batch ends between traces where it can, because a trace that is split is extracted again.
            if size > (TRACE_BYTES if row.trace_id == current else _BATCH_BYTES):
                yield trees, scores
                trees, scores, size = defaultdict(list), [], 0
            current, size = row.trace_id, size + _ROW_OVERHEAD
            if isinstance(row, Score):
                scores.append(row)
            else:
                trees[row.trace_id].append(row)
                size += len(row.input or "") + len(row.output or "") + len(str(row.metadata or ""))
        if empty and len(files) == 1:
            imported.reject(BadRow(file, None, "it holds no rows"))
    yield trees, scores


def _without_experiments(
    rows: Iterable["Observation | Score | BadRow"], imported: Imported
) -> Iterator["Observation | Score | BadRow"]:
    """Leave out the traces that `pull` would, unless the file holds no others and so was exported for their sake."""
    from tempfile import SpooledTemporaryFile

    others: set[str] = set()
    with SpooledTemporaryFile(_BATCH_BYTES) as held:
        for row in rows:
            if isinstance(row, Observation):
                if row.environment in EVALUATION_ENVIRONMENTS and not is_trial_trace(row.trace_id):
                    held.write(row.model_dump_json().encode() + b"\n")
                    continue
                others.add(row.trace_id)
            yield row
        held.seek(0)
        for row in map(Observation.model_validate_json, held):
            if row.trace_id in others or not others:
                yield row
            else:
                imported.experiments.add(row.trace_id)


def _save(db: Database, extract: cache.Extract, trees: dict[str, list[Observation]], imported: Imported) -> None:
    """Save the traces together, which is quicker. If one is refused, save each alone."""
    try:
        imported.changed.update(cache.save(db, (row for tree in trees.values() for row in tree), (), extract))
    except InputError as error:
        if len(trees) == 1:
            imported.reject(error)
        else:
            for trace_id, tree in trees.items():
                _save(db, extract, {trace_id: tree}, imported)
    else:
        imported.traces.update(trees)
        imported.observations += sum(len({row.id for row in tree}) for tree in trees.values())
