"""The user's code as an HTTP endpoint.

This is on urllib3, the one place that is not on httpx: here httpx alone would cost more CPU than all the rest of a
trial, and importing it a third of a short run.
"""

import http.client
import logging
import re
import time
from base64 import b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from threading import Lock
from typing import Any
from urllib.parse import unquote_to_bytes

import urllib3
from pydantic_core import to_json
from urllib3.connection import HTTPConnection
from urllib3.exceptions import HTTPError, InvalidHeader, ProtocolError
from urllib3.util import Url, parse_url

from tracemine import limits
from tracemine.agents.connection import TOO_BIG, CallError, Connection, Request, quoted
from tracemine.agents.endpoints import Shape
from tracemine.agents.pool import Deadline
from tracemine.errors import InputError
from tracemine.hosts import header_value, shown
from tracemine.models.run import TRIAL_ENVIRONMENT

_REPORTS_CALLS = re.compile(rb'"tool_?calls"\s*:\s*\[\s*[^\s\]]', re.IGNORECASE)
# Shorter than any server's, so that no request meets a connection just as it is being closed.
_KEEP_ALIVE = 1


class HttpConnection(Connection):
    def __init__(
        self,
        role: str,
        timeout: float,
        url: str,
        headers: Mapping[str, str],
        env: Mapping[str, str],
        shape: Shape | None,
    ) -> None:
        super().__init__(role, timeout)
        self._shape = shape
        try:
            place, proxy = parse_url(url.strip()), proxy_for(url)
            # The deadline is kept from outside. This only frees an overdue call's thread, once Pool.settle gives up.
            self._pool = _pool(place, proxy, 2 * timeout + 10)
        except ValueError:
            raise InputError(f"The URL of {role}, or of its proxy, is malformed. Correct it and try again.") from None
        self._address = shown(url)
        self._target = place._replace(auth=None).url if proxy and place.scheme == "http" else place.request_uri
        filled = {name.title(): header_value(name, value, env) for name, value in headers.items()}
        self._headers = {"Content-Type": "application/json", "User-Agent": "tracemine"}
        self._headers["Baggage"] = f"langfuse_environment={TRIAL_ENVIRONMENT}"
        self._headers |= _login("Authorization", place) | filled
        self._backoff = Backoff(role)

    def send(self, request: Request, traceparent: str) -> bytes:
        return self.ask(request, traceparent, lambda: False)[0]

    def ask(self, request: Request, traceparent: str, has_acted: Callable[[], bool]) -> tuple[bytes, float]:
        while True:
            self._backoff.wait()
            began = time.perf_counter()
            response, body = self._post(self._shape.body(request) if self._shape else request, traceparent)
            if 200 <= response.status < 300:
                self._backoff.reset()
                seconds, kind = time.perf_counter() - began, response.headers.get("Content-Type", "")
                return self._shape.reply(body, kind) if self._shape else body, seconds
            if 300 <= response.status < 400 and (location := response.headers.get("Location")):
                raise CallError(f"redirects to {shown(location)}; use that as its URL")
            if response.status != 429 or not self._backoff.extend(_retry_after(response)):
                raise CallError(f"answered HTTP {response.status}: {quoted(body)}")
            if _REPORTS_CALLS.search(body) or has_acted():
                raise CallError(f"answered HTTP 429 after it had acted, so it was not asked again: {quoted(body)}")

    def close(self) -> None:
        self._pool.close()

    def _post(self, request: Request, traceparent: str) -> tuple[urllib3.BaseHTTPResponse, bytes]:
        headers = {**self._headers, "traceparent": traceparent}
        try:
            # An overdue call is left to end by itself, since only its reply shows that the agent has stopped acting.
            with Deadline(self.timeout, self.overdue, cancel=lambda: None):
                response = self._pool.urlopen(
                    "POST",
                    self._target,
                    to_json(request),
                    headers,
                    redirect=False,
                    assert_same_host=False,
                    preload_content=False,
                )
                body = response.read(limits.REPLY_BYTES + 1)
        except (HTTPError, OSError, ValueError) as error:
            cause = _root(error)
            unreachable = f"cannot be reached at {self._address} ({cause}); start it, or correct its URL"
            raise CallError(
                f"broke off its reply ({cause})" if isinstance(error, ProtocolError) else unreachable
            ) from None
        if len(body) > limits.REPLY_BYTES:
            response.close()
            raise CallError(TOO_BIG)
        return response, body


def proxy_for(url: str) -> Url | None:
    """Return the proxy that the environment names for a URL."""
    place = parse_url(url.strip())
    if place.host in ("localhost", "127.0.0.1", "[::1]"):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxy = None if proxy_bypass(place.netloc or "") else getproxies().get(place.scheme or "")
    return parse_url(proxy if "://" in proxy else f"http://{proxy}") if proxy else None


class _FinalResponse(http.client.HTTPResponse):
    """Reads past 102 and 103. http.client takes them for the reply, which leaves the real one for the next request."""

    def begin(self) -> None:
        super().begin()
        while 102 <= self.status < 200:
            self.headers = None  # type: ignore[assignment]
            super().begin()


class _Wire(HTTPConnection):
    """A connection that is used again only soon after a success. Some servers hang up unannounced after an error."""

    response_class = _FinalResponse
    _good_until = 0.0

    def getresponse(self) -> urllib3.HTTPResponse:  # type: ignore[override]
        response = super().getresponse()
        self._good_until = time.monotonic() + _KEEP_ALIVE if 200 <= response.status < 300 else 0
        return response

    @property
    def is_connected(self) -> bool:
        return time.monotonic() < self._good_until and super().is_connected


def _pool(place: Url, proxy: Url | None, timeout: float) -> urllib3.HTTPConnectionPool:
    # No retries: a request that failed on the wire may have been acted on.
    options: dict[str, Any] = {"retries": False, "timeout": timeout, "maxsize": 256}
    tls = None
    if "https" in (place.scheme, proxy and proxy.scheme):
        from httpx import create_ssl_context

        tls = create_ssl_context()
    if place.scheme == "https":
        options["ssl_context"] = tls
    if proxy:
        login = _login("Proxy-Authorization", proxy)
        manager = urllib3.ProxyManager(proxy.url, proxy_headers=login, proxy_ssl_context=tls, **options)
    pool = (manager if proxy else urllib3.PoolManager(**options)).connection_from_url(place.url)
    pool.ConnectionCls = type("Wire", (_Wire, pool.ConnectionCls) if pool.scheme == "https" else (_Wire,), {})
    return pool


def _login(header: str, place: Url) -> dict[str, str]:
    """Return the header for the name and password in a URL, if it has them."""
    name, _, password = (place.auth or "").partition(":")
    return {header: f"Basic {b64encode(unquote_to_bytes(f'{name}:{password}')).decode()}"} if place.auth else {}


def _root(error: BaseException) -> BaseException:
    """Return the system's own error, which urllib3 wraps once or twice in words about its classes."""
    inner = error.__cause__ or next((arg for arg in error.args if isinstance(arg, BaseException)), None)
    return _root(inner) if inner else error


def _retry_after(response: urllib3.BaseHTTPResponse) -> float:
    with suppress(InvalidHeader):
        return urllib3.Retry().get_retry_after(response) or 0
    return 0


PAUSES = (0.25, 0.5, 1, 2, 4, 8, 15, 15, 15)
"""The least seconds after each refusal in a row. Together they outlast a limit by the minute."""
PATIENCE = 120
"""The most seconds of waiting between two successes. Once it is spent, each call is tried once."""


class Backoff:
    def __init__(self, role: str) -> None:
        self._role = role
        self._lock = Lock()
        self._until = 0.0
        self.reset()

    def reset(self) -> None:
        self._refusals, self._waited = 0, 0.0

    def wait(self) -> None:
        while (left := self._until - time.monotonic()) > 0:
            time.sleep(left)

    def extend(self, asked: float) -> bool:
        """Hold every call back after a refusal that asked for so many seconds. Return False if that is too long."""
        with self._lock:
            now = time.monotonic()
            # Calls that were under way together count as one refusal.
            is_new = now >= self._until
            if is_new and self._refusals >= len(PAUSES):
                return False
            pause = max(asked, PAUSES[self._refusals] if is_new else 0)
            more = max(0, now + pause - max(now, self._until))
            if self._waited + more > PATIENCE:
                return False
            self._until = max(self._until, now + pause)
            self._refusals += is_new
            self._waited += more
        if is_new and pause >= 1:
            logging.getLogger(__name__).warning("Waiting %.0f s for the rate limit of %s.", pause, self._role)
        return True
