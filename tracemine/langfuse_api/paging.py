"""Pages of rows from Langfuse, in smaller pieces when the server cannot manage large ones."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from tracemine.langfuse_api.client import Client, LangfuseError, instant
from tracemine.traces.rows import Row
from tracemine.traces.selection import Window

LARGEST_PAGE = 1000
OBSERVATIONS = "/v2/observations"
NARROWEST, _WIDEST = timedelta(minutes=15), timedelta(days=100 * 365)
_STALLS = 20
_FULL_PAGE_BYTES = 2_000_000
"""A page this large does not grow again, since twice as much would be close to the 5 MB that Cloud allows."""
_SMALL_PAGE = 64
_SLOW = (408, 422, 504, 524)
"""What a server answers when a query has run out of time or memory."""
_METADATA_CUT = 200
_MOST_EXPANDED = 3000
"""Characters of metadata keys, which share the URL with a batch's ids."""


class TooHeavy(LangfuseError):
    """The server is up, but cannot give this reply however little is asked for."""

    def __init__(self, message: str, reason: str = "", trace_id: str | None = None) -> None:
        super().__init__(message, reason=reason)
        self.trace_id = trace_id
        """The trace of the row that it stopped at, where that is known."""


def all_pages(client: Client, path: str, params: Row) -> Iterator[tuple[list[Row], Row]]:
    """Yield each page with its `meta`, whether the route pages by cursor or by number."""
    position: Row = {}
    guard = _StallGuard(client.url)
    while True:
        rows, meta = one_page(client, path, {"limit": 100} | params | position)
        yield rows, meta
        number = position.get("page", 1)
        if cursor := guard.next_cursor(meta):
            position = {"cursor": cursor}
        elif rows and isinstance(total := meta.get("totalPages"), int) and number < total:
            position = {"page": number + 1}
        else:
            return


class ObservationPages:
    """Pages of /v2/observations. It remembers the page size and the span of time that the server last managed."""

    def __init__(self, client: Client, gaps: set[str]) -> None:
        self._client, self._gaps = client, gaps
        self._limit = LARGEST_PAGE
        self._span = self._managed = _WIDEST
        self._hold = 0
        """How many more windows to read before a wider one is tried."""
        self._expanded: list[str] = []

    def read(self, params: Row, window: Window) -> Iterator[list[Row]]:
        """Yield the rows in the window, newest first. Raises TooHeavy when even one row at a time fails."""
        until, cursor = window.until, None
        guard = _StallGuard(self._client.url)
        while until > window.since:
            if cursor is None:
                # A cursor belongs to the window that it was issued for, so the window changes only between cursors.
                since = until - min(self._span, until - window.since)
            bounds = {"fromStartTime": instant(since), "toStartTime": instant(until), "cursor": cursor}
            query, received = params | bounds | {"limit": self._limit}, self._client.received
            if "metadata" in params["fields"]:
                query["expandMetadata"] = ",".join(self._expanded) or None
            try:
                # Once pages have shrunk, asking for less is the retry.
                retry = self._limit == LARGEST_PAGE and self._span <= self._managed
                rows, meta = one_page(self._client, OBSERVATIONS, query, retry)
            except LangfuseError as error:
                if not self._ask_for_less(error, query, until - since if cursor is None else timedelta(0)):
                    raise TooHeavy(str(error), error.reason, self._next_trace(query)) from None
                continue
            if self._expand(rows):
                continue
            is_full = self._client.received - received > _FULL_PAGE_BYTES
            yield rows
            if (cursor := guard.next_cursor(meta)) is None:
                until = since
            if cursor is None and until > window.since and not self._hold:
                self._managed, self._span = self._span, min(_WIDEST, self._span * 2)
            elif not is_full:
                self._limit = min(LARGEST_PAGE, self._limit * 2)
            self._hold = max(0, self._hold - (cursor is None))

    def _expand(self, page: list[Row]) -> bool:
        """Note the metadata that came cut, which has no marker but its length. Say whether to ask again for it."""
        held = (row["metadata"] for row in page if isinstance(row.get("metadata"), dict))
        cut = {
            key for data in held for key, text in data.items() if isinstance(text, str) and len(text) == _METADATA_CUT
        }
        before = len(self._expanded)
        for key in sorted(cut.difference(self._expanded)):
            if "," in key or len(",".join([*self._expanded, key])) > _MOST_EXPANDED:
                self._gaps.add(
                    f"Some metadata may be cut at {_METADATA_CUT} characters. If a trace needs it, download the trace "
                    "in Langfuse and `tracemine import` it."
                )
            else:
                self._expanded.append(key)
        return len(self._expanded) > before

    def _ask_for_less(self, error: LangfuseError, query: Row, span: timedelta) -> bool:
        """Shrink the page, and the span too when the query may be slow. Say whether there was anything to shrink."""
        if not error.is_heavy:
            raise error
        if error.status not in (413, 422):
            # An outage looks the same, and this ends it at once, not after every size has been tried.
            probe(self._client, query["fields"])
        # A bare 500 does not say which was too much, and smaller pages cost fewer requests than narrower windows.
        is_slow = error.status in _SLOW or (error.status != 413 and self._limit < _SMALL_PAGE)
        if span > self._managed and error.status != 413:
            self._span, self._managed, self._hold = self._managed, _WIDEST, 8
            return True
        if is_slow and span > NARROWEST:
            self._span, self._managed = max(NARROWEST, span / 4), _WIDEST
        elif self._limit == 1:
            return False
        self._limit = max(1, self._limit // 4)
        return True

    def _next_trace(self, query: Row) -> str | None:
        """Return the trace of the row that could not be read, by asking for that row without its payload."""
        with suppress(LangfuseError, IndexError):
            return str(
                one_page(self._client, OBSERVATIONS, query | {"fields": "core"}, retry=False)[0][0].get("traceId")
            )
        return None


class _StallGuard:
    """A page may be empty and still carry a cursor, so only a cursor that stops moving shows a broken server."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._last: str | None = None
        self._stalls = 0

    def next_cursor(self, meta: Row) -> str | None:
        cursor = meta.get("cursor") or None
        self._stalls = self._stalls + 1 if cursor and cursor == self._last else 0
        self._last = cursor
        if self._stalls > _STALLS:
            raise LangfuseError(f"Langfuse at {self._url} keeps sending the same page. Check any proxy before it.", 200)
        return cursor


def probe(client: Client, fields: str, retry: bool = True) -> None:
    """Raise unless the route can give these fields for a moment too short to hold anything heavy."""
    now = datetime.now(UTC)
    bounds = {"fromStartTime": instant(now - timedelta(milliseconds=1)), "toStartTime": instant(now)}
    one_page(client, OBSERVATIONS, {"limit": 1, "fields": fields, **bounds}, retry)


def one_page(client: Client, path: str, params: Row, retry: bool = True) -> tuple[list[Row], Row]:
    page = client.get(path, params, retry=retry)
    if not isinstance(page, dict) or not isinstance(page.get("data"), list):
        raise client.not_langfuse()
    meta = page.get("meta")
    return [row for row in page["data"] if isinstance(row, dict)], meta if isinstance(meta, dict) else {}
