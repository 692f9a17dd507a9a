"""Reading a list to its end, in smaller pieces when the server cannot manage large ones."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from tracemine.langfuse_api.client import Client, LangfuseError, instant
from tracemine.traces.selection import Window

Row = dict[str, Any]

LARGEST_PAGE = 1000
_PATH = "/v2/observations"
_NARROWEST, _WIDEST = timedelta(hours=1), timedelta(days=100 * 365)
_STALLS = 20
_FULL_PAGE_BYTES = 2_000_000
"""A page this large does not grow again, since twice as much would be close to the 5 MB that Cloud allows."""


class TooHeavy(LangfuseError):
    """The server is up, but cannot give this reply however little is asked for."""

    def __init__(self, message: str, reason: str = "", trace_id: str | None = None) -> None:
        super().__init__(message, reason=reason)
        self.trace_id = trace_id
        """The trace of the row that it stopped at, where that is known."""


def pages(client: Client, path: str, params: Row) -> Iterator[list[Row]]:
    """Yield each page of scores or v3 traces, whether the route pages by cursor or by number."""
    position: Row = {}
    guard = _StallGuard(client.url)
    while True:
        rows, meta = _page(client, path, params | {"limit": 100} | position)
        yield rows
        number = position.get("page", 1)
        if cursor := guard.next_cursor(meta):
            position = {"cursor": cursor}
        elif rows and isinstance(total := meta.get("totalPages"), int) and number < total:
            position = {"page": number + 1}
        else:
            return


def is_heavy(error: LangfuseError) -> bool:
    """Say whether asking for less might help. What Cloud sends for a reply past its size limit is not documented."""
    return error.status in (None, 408, 413, 414, 422, 431) or error.is_server_fault


def is_legacy(client: Client) -> bool:
    """Say whether the server has only v3's API. Its version does not tell, since an operator can switch v4's off."""
    try:
        _probe(client, "core")
    except LangfuseError as error:
        if error.status not in (404, 501, 413, 422):
            raise
        return error.status in (404, 501)
    return False


class ObservationPages:
    """Pages of /v2/observations. It remembers the page size and the span of time that the server last managed."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._limit = LARGEST_PAGE
        self._span = _WIDEST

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
            try:
                # Once pages have shrunk, asking for less is the retry.
                rows, meta = _page(self._client, _PATH, query, retry=self._limit == LARGEST_PAGE)
            except LangfuseError as error:
                if not self._ask_for_less(error, query, until - since if cursor is None else timedelta(0)):
                    raise TooHeavy(str(error), error.reason, self._next_trace(query)) from None
                continue
            is_full = self._client.received - received > _FULL_PAGE_BYTES
            yield rows
            if (cursor := guard.next_cursor(meta)) is None:
                until = since
            if cursor is None and until > window.since:
                self._span = min(_WIDEST, self._span * 2)
            elif not is_full:
                self._limit = min(LARGEST_PAGE, self._limit * 2)

    def _ask_for_less(self, error: LangfuseError, query: Row, span: timedelta) -> bool:
        """Shrink the page, and the span too when the query was slow. Say whether there was anything to shrink."""
        if not is_heavy(error):
            raise error
        if error.status not in (413, 422):
            # An outage looks the same, and this ends it at once, not after every size has been tried.
            _probe(self._client, query["fields"])
        if error.status in (408, 422, 504) and span > _NARROWEST:
            self._span = max(_NARROWEST, span / 4)
        elif self._limit == 1:
            return False
        self._limit = max(1, self._limit // 4)
        return True

    def _next_trace(self, query: Row) -> str | None:
        """Return the trace of the row that could not be read, by asking for that row without its payload."""
        with suppress(LangfuseError, IndexError):
            return str(_page(self._client, _PATH, query | {"fields": "core"}, retry=False)[0][0].get("traceId"))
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


def _probe(client: Client, fields: str) -> None:
    """Raise unless the route can give these fields for a moment too short to hold anything heavy."""
    now = datetime.now(UTC)
    bounds = {"fromStartTime": instant(now - timedelta(milliseconds=1)), "toStartTime": instant(now)}
    _page(client, _PATH, {"limit": 1, "fields": fields, **bounds})


def _page(client: Client, path: str, params: Row, retry: bool = True) -> tuple[list[Row], Row]:
    page = client.get(path, params, retry=retry)
    if not isinstance(page, dict) or not isinstance(page.get("data"), list):
        raise client.not_langfuse()
    meta = page.get("meta")
    return [row for row in page["data"] if isinstance(row, dict)], meta if isinstance(meta, dict) else {}
