"""Listing and fetching traces. Each generation of server has a reader, and both give the same observations."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from urllib.parse import quote

from tracemine import limits
from tracemine.langfuse_api.client import NOT_SERVED, Client, LangfuseError, instant
from tracemine.langfuse_api.ids import is_trial_trace
from tracemine.langfuse_api.paging import (
    LARGEST_PAGE,
    NARROWEST,
    OBSERVATIONS,
    ObservationPages,
    TooHeavy,
    all_pages,
    one_page,
    probe,
)
from tracemine.models.run import TRIAL_ENVIRONMENT
from tracemine.models.trace import Observation, Score
from tracemine.text import as_text, count, excerpt
from tracemine.traces import rows
from tracemine.traces.rows import Row
from tracemine.traces.selection import Asked, Filters, Listed, Window, take

_EVERY_FIELD = "core,basic,time,io,metadata,model,usage,trace_context"
_LONGEST_TRACE = timedelta(days=1)
_BEFORE_LANGFUSE = datetime(2020, 1, 1, tzinfo=UTC)


IDS_A_REQUEST = 100
"""Ids travel in the URL, and so many stay under the limits of common proxies."""


@dataclass
class Tree:
    trace_id: str
    observations: list[Observation] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    failure: str | None = None
    """Why it could not be fetched."""


def all_time() -> Window:
    return Window(_BEFORE_LANGFUSE, datetime.now(UTC) + _LONGEST_TRACE)


def connect(client: Client) -> "Reader":
    return LegacyReader(client) if is_legacy(client) else CurrentReader(client)


class Reader(ABC):
    batch: int
    """How many traces to fetch and save at a time."""
    route: str
    """Where it lists traces."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.gaps: set[str] = set()
        """What the server is known to hold and did not give."""
        self.doubts: set[str] = set()
        """What it seems to hold and did not give, though there is a likelier cause."""
        self.score_routes = ["/v3/scores", "/v2/scores"]
        """Those that the server may have. Once it is empty, the server has none."""
        self._has_listed_scores = False

    def listing(self, window: Window, filters: Filters, look_back: timedelta = timedelta(0)) -> Iterator[Listed]:
        """Yield the traces that may match, a page at a time and newest first. One may be listed more than once.

        A score that changed within the window counts if it was first given up to `look_back` before it.
        """
        if wanted := filters.score:
            for scores in self.scores(since=window.since - look_back, name=wanted.name):
                recent = (s for s in scores if not (look_back and s.timestamp and s.timestamp < window.since))
                matching = (score.trace_id for score in recent if wanted.matches(score))
                yield {id: None for id in matching if not is_trial_trace(id) and filters.admits(id, None, None)}
            if not self.score_routes:
                raise LangfuseError(f"Langfuse at {self.client.url} does not list scores. Pull without --score.")
        else:
            yield from self._listing(window, filters)

    def scores(
        self, since: datetime | None = None, name: str | None = None, trace_ids: Sequence[str] = ()
    ) -> Iterator[list[Score]]:
        """Yield pages of scores, or nothing from a server that has no route for them."""
        params = {"fromTimestamp": since and instant(since), "traceId": ",".join(trace_ids) or None}
        # The server splits a name at its commas, and then finds nothing.
        for page in self.score_pages(params | {"name": None if "," in (name or "") else name}):
            found = []
            for row in page:
                try:
                    found.append(rows.score(row))
                except rows.RowError as error:
                    self.gaps.add(f"A score named {excerpt(str(row.get('name')))} could not be read: {error}")
            yield [score for score in found if score]

    def stored_scores(self, score_ids: Sequence[str], **filters: str) -> Iterator[Row]:
        """Yield the rows that the server has for up to a request's worth of scores."""
        for page in self.score_pages({"id": ",".join(score_ids), **filters}) if score_ids else ():
            yield from (row for row in page if row.get("id") in score_ids)
            # A server too old to know the filter would go on to list every score that it has.
            if any(row.get("id") not in score_ids for row in page):
                break

    def score_pages(self, params: Row) -> Iterator[list[Row]]:
        """Yield rows from the first route that the server has. The parameters are named as /v3/scores has them."""
        while self.score_routes:
            if (route := self.score_routes[0]) == "/v3/scores":
                query = params | {"fields": "details,subject"}
            else:
                query = params | {"id": None, "scoreIds": params.get("id")}
                if value := params.get("value"):
                    query |= {"operator": "=", "value": int(value == "true")}
            try:
                for page, _ in all_pages(self.client, route, query):
                    self._has_listed_scores = True
                    yield page
                return
            except LangfuseError as error:
                if error.status not in (400, *NOT_SERVED):
                    raise
                if self._has_listed_scores:
                    self.gaps.add(f"Some scores could not be read. {error}")
                    return
                del self.score_routes[0]

    @abstractmethod
    def trees(self, listed: Listed, window: Window) -> Iterator[Tree]:
        """Yield each listed trace that exists. The window is where to look for one whose time is not known."""

    @abstractmethod
    def scores_apart(self, trace_ids: Sequence[str]) -> list[Score]:
        """Return the scores that did not come with these traces' trees."""

    @abstractmethod
    def locate(self, trace_id: str) -> Listed:
        """Return what `trees` needs to fetch a trace of any age."""

    @abstractmethod
    def trials(self, window: Window) -> Iterator[Asked]:
        """Yield the trials that any machine has pushed."""

    @abstractmethod
    def _listing(self, window: Window, filters: Filters) -> Iterator[Listed]: ...


class CurrentReader(Reader):
    """Cloud and self-hosted v4, which have observations and no trace object."""

    batch = IDS_A_REQUEST
    route = OBSERVATIONS

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self.score_routes = ["/v3/scores"]
        self._pages = ObservationPages(client, self.gaps)

    @cached_property
    def _older(self) -> "LegacyReader | None":
        """A server that was moved to v4 without a backfill has its earlier traces only under v3's routes."""
        older = LegacyReader(self.client)
        older.gaps, older.doubts = self.gaps, self.doubts
        try:
            older.probe()
        except LangfuseError as error:
            if error.status not in (200, 400, 410, *NOT_SERVED):
                raise
            return None
        return older

    def _listing(self, window: Window, filters: Filters) -> Iterator[Listed]:
        fields = "core,basic,trace_context" if filters.release else "core,basic"
        params: Row = {"fields": fields, "environment": filters.environments or None}
        if filters.level:
            # The server tests each row alone, and the child that failed may not carry the trace's user, tags or name.
            queries = [params | {"level": filters.level}]
        else:
            conditions = [
                *([_condition("stringOptions", "traceName", "any of", [filters.name])] if filters.name else []),
                *([_condition("arrayOptions", "tags", "all of", filters.tags)] if filters.tags else []),
            ]
            params |= {"userId": filters.user, "sessionId": filters.session, "filter": _filter(*conditions)}
            # The children show the traces whose root never arrived, as happens when the agent crashes.
            queries = [params | {"isRootObservation": is_root} for is_root in ("true", "false")]
        earliest = window.until
        for query in queries[: 1 if filters.sample else None]:
            for page in self._pages.read(query, window):
                earliest = min(earliest, (time_in(page[-1].get("startTime")) if page else None) or earliest)
                yield _listed(page, "traceId", "startTime", filters)
        if self._older and earliest > window.since and not self._has_rows_before(window.since):
            yield from self._older.listing(Window(window.since, earliest), filters)

    def _has_rows_before(self, moment: datetime) -> bool:
        bounds = {"fromStartTime": instant(moment - _LONGEST_TRACE), "toStartTime": instant(moment)}
        with suppress(LangfuseError):
            return bool(one_page(self.client, OBSERVATIONS, {"limit": 1, "fields": "core", **bounds}, retry=False)[0])
        return False

    def locate(self, trace_id: str) -> Listed:
        page = next(filter(None, self._pages.read({"traceId": trace_id, "fields": "core"}, all_time())), [])
        return {trace_id: time_in(page[-1].get("startTime"))} if page else {trace_id: None} if self._older else {}

    def trials(self, window: Window) -> Iterator[Asked]:
        for page in self._pages.read(
            {"fields": "io,metrics", "environment": TRIAL_ENVIRONMENT, "isRootObservation": "true"}, window
        ):
            yield from _asked(page, "traceId", "startTime")

    def trees(self, listed: Listed, window: Window) -> Iterator[Tree]:
        waiting = dict(listed)
        while batch := take(waiting, self.batch):
            absent = dict(batch)
            for tree in self._trees(batch, window):
                del absent[tree.trace_id]
                yield tree
            if absent and self._older:
                yield from self._older.trees(absent, window)

    def outlines(self, trace_ids: Sequence[str], window: Window) -> list[Observation]:
        """Return the rows of up to a batch of traces, without their text."""
        query = {
            "fields": "basic,usage",
            "filter": _filter(_condition("stringOptions", "traceId", "any of", trace_ids)),
        }
        bounds = {"fromStartTime": instant(window.since), "toStartTime": instant(window.until), "limit": LARGEST_PAGE}
        return [
            rows.observation(row) for page, _ in all_pages(self.client, OBSERVATIONS, query | bounds) for row in page
        ]

    def _trees(self, listed: Listed, window: Window) -> Iterator[Tree]:
        found: dict[str, Tree] = {}
        try:
            self._fill(found, listed, window)
        except TooHeavy as error:
            found.clear()
            # The trace at fault goes last and alone. When that is not known, halving finds it.
            ids = list(listed)
            suspects = {error.trace_id} & listed.keys() or set(ids[len(ids) // 2 :])
            if len(ids) == 1:
                yield Tree(ids[0], failure=_too_heavy(error))
            else:
                yield from self._trees({id: listed[id] for id in ids if id not in suspects}, window)
                yield from self._trees({id: listed[id] for id in ids if id in suspects}, window)
        except LangfuseError:
            # Rows come newest first, so a trace whose root has arrived is whole and worth keeping.
            yield from (tree for tree in found.values() if any(row.is_root for row in tree.observations))
            raise
        yield from (found[trace_id] for trace_id in listed if trace_id in found)

    def scores_apart(self, trace_ids: Sequence[str]) -> list[Score]:
        return [score for page in self.scores(trace_ids=trace_ids) for score in page] if trace_ids else []

    def _fill(self, found: dict[str, Tree], listed: Listed, window: Window) -> None:
        times = [time for known in listed.values() for time in ([known] if known else [window.since, window.until])]
        around = Window(min(times) - _LONGEST_TRACE, max(times) + _LONGEST_TRACE)
        query = {"fields": _EVERY_FIELD, "filter": _filter(_condition("stringOptions", "traceId", "any of", [*listed]))}
        before = self.client.received
        for page in self._pages.read(query, around):
            if self.client.received - before > limits.TRACE_BYTES:
                raise TooHeavy(f"over {limits.TRACE_BYTES // limits.MB} MB")
            for row in page:
                if (trace_id := str(row.get("traceId"))) in listed:
                    tree = found.get(trace_id) or found.setdefault(trace_id, Tree(trace_id))
                    try:
                        tree.observations.append(rows.observation(row))
                    except rows.RowError as error:
                        tree.failure = str(error)


class LegacyReader(Reader):
    """Self-hosted v3, which lists traces and gives one tree a request."""

    batch = 20
    route = "/traces"

    def probe(self) -> None:
        """Raise unless the route answers a query that has nothing to find."""
        one_page(self.client, self.route, {"limit": 1, "fields": "core", "fromTimestamp": instant(all_time().until)})

    def _listing(self, window: Window, filters: Filters) -> Iterator[Listed]:
        params = {
            "fields": "core",
            "name": filters.name,
            # The server splits a tag at its commas, and then finds nothing.
            "tags": [tag for tag in filters.tags if "," not in tag] or None,
            "userId": filters.user,
            "sessionId": filters.session,
            "environment": filters.environments or None,
        }
        for page in self._read(params, window):
            yield _listed(page, "id", "timestamp", filters)

    def trials(self, window: Window) -> Iterator[Asked]:
        # A reader of its own, since a trial that is not listed is no gap in the traffic.
        for page in LegacyReader(self.client)._read(
            {"fields": "core,io,metrics", "environment": TRIAL_ENVIRONMENT}, window
        ):
            yield from _asked(page, "id", "timestamp")

    def _read(self, params: Row, window: Window) -> Iterator[list[Row]]:
        """Yield the window's traces, by halves if the query is too heavy."""
        try:
            yield from self._counted(params, window)
        except LangfuseError as error:
            half = (window.until - window.since) / 2
            if not error.is_heavy or half < NARROWEST:
                raise
            if error.status not in (413, 422):
                self.probe()
            yield from self._read(params, Window(window.until - half, window.until))
            yield from self._read(params, Window(window.since, window.until - half))

    def _counted(self, params: Row, window: Window) -> Iterator[list[Row]]:
        """Numbered pages overlap where traces share a time. Pages of another size then break at other places.

        Only an overlap proves a loss, since the server's count includes each version of a trace that is not yet merged.
        """
        bounds = {"fromTimestamp": instant(window.since), "toTimestamp": instant(window.until)}
        seen: set[str] = set()
        for limit in (100, 73):
            stated = given = 0
            for page, meta in all_pages(self.client, self.route, params | bounds | {"limit": limit}):
                yield [row for row in page if str(row.get("id")) not in seen]
                seen |= (on_page := {str(row.get("id")) for row in page})
                given += len(on_page)
                stated = total if isinstance(total := meta.get("totalItems"), int) else stated
            if len(seen) >= given:
                break
        if len(seen) < stated:
            differs = f"Langfuse counts {count(stated, 'trace')} from {window}, but listed {len(seen):,}."
            if len(seen) < given:
                self.gaps.add(f"{differs} Pull that time again in shorter parts, with --since and --until.")
            else:
                self.doubts.add(f"{differs} It can count a trace more than once for a while after an update.")

    def locate(self, trace_id: str) -> Listed:
        return {trace_id: None}

    def trees(self, listed: Listed, window: Window) -> Iterator[Tree]:
        for trace_id in listed:
            try:
                held = list(rows.unpack(self.client.get(f"/traces/{quote(trace_id, safe='')}")))
            except rows.RowError as error:
                yield Tree(trace_id, failure=str(error))
            except LangfuseError as error:
                if error.is_heavy:
                    # Raises in an outage, so that only a trace that fails by itself is passed over.
                    self.probe()
                    yield Tree(trace_id, failure=_too_heavy(error))
                elif error.status != 404:
                    raise
            else:
                scores = [item for item in held if isinstance(item, Score)]
                yield Tree(trace_id, [item for item in held if isinstance(item, Observation)], scores)

    def scores_apart(self, trace_ids: Sequence[str]) -> list[Score]:
        return []


def is_legacy(client: Client) -> bool:
    """Say whether the server has only v3's API. Its version does not tell, since an operator can switch v4's off."""
    for retry in (False, True):
        try:
            probe(client, "core", retry)
            break
        except LangfuseError as error:
            if error.status in (404, 501, 413, 422):
                return error.status in (404, 501)
            # 3.133 to 3.142 have the route without its table, and so always fail.
            if error.is_server_fault and not retry and _version(client).startswith("3."):
                return True
            if retry or not error.is_heavy:
                raise
    return False


def _version(client: Client) -> str:
    with suppress(LangfuseError):
        match client.get("/health", retry=False):
            case {"version": str(version)}:
                return version
    return ""


def found_here(client: Client, trace_ids: Collection[str]) -> set[str]:
    """Return those of another project's traces that are here. A project that is moved keeps them under a new id."""

    trees = connect(client).trees(dict.fromkeys(sorted(trace_ids)), all_time())
    return {tree.trace_id for tree in trees if tree.observations}


def _too_heavy(error: LangfuseError) -> str:
    return f"too large or too slow to fetch ({error.reason})"


def _listed(page: list[Row], id_key: str, time_key: str, filters: Filters) -> Listed:
    latest = {str(row[id_key]): row for row in page if row.get(id_key)}
    return {
        trace_id: time_in(row.get(time_key))
        for trace_id, row in latest.items()
        if not is_trial_trace(trace_id) and filters.admits(trace_id, row.get("environment"), row.get("release"))
    }


def _asked(page: list[Row], id_key: str, time_key: str) -> Iterator[Asked]:
    for row in page:
        # An instrumented agent's outermost span is listed as a root too, though it is under the trial's.
        is_trial = is_trial_trace(str(row.get(id_key))) and not row.get("parentObservationId")
        if is_trial and (start := time_in(row.get(time_key))):
            seconds = latency if isinstance(latency := row.get("latency"), int | float) else 0
            yield Asked(start, seconds, as_text(row.get("input") or ""), as_text(row.get("output") or ""))


def time_in(value: object) -> datetime | None:
    try:
        return datetime.fromisoformat(str(value)).astimezone(UTC)
    except ValueError:
        return None


def _condition(kind: str, column: str, operator: str, values: Sequence[str]) -> Row:
    return {"type": kind, "column": column, "operator": operator, "value": values}


def _filter(*conditions: Row) -> str | None:
    return json.dumps(conditions, separators=(",", ":")) if conditions else None
