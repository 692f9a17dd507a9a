"""The user's code as an HTTP endpoint.

This is on http.client, the one place that is not on httpx: here httpx alone would cost more CPU than all the rest of a
trial, and importing it a third of a short run.
"""

import re
import selectors
import time
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from queue import Empty, SimpleQueue
from string import Template, punctuation
from urllib.parse import SplitResult, quote, unquote, urlsplit

from pydantic_core import to_json

from tracemine import limits
from tracemine.agents.connection import TOO_BIG, CallError, Connection, Request, quoted
from tracemine.agents.pool import Deadline
from tracemine.errors import InputError

_HEADER = re.compile(r"[\w-]+:[ -~]*", re.ASCII)
# Shorter than any server's, so that no request meets a connection just as it is being closed.
_KEEP_ALIVE = 1


class HttpConnection(Connection):
    def __init__(self, role: str, timeout: float, url: str, headers: Mapping[str, str], env: Mapping[str, str]) -> None:
        super().__init__(role, timeout)
        try:
            self._route = _Route(urlsplit(url.strip()))
            self._route.connection(timeout)
        except (ValueError, HTTPException):
            raise InputError(f"The URL of {role}, or of its proxy, is malformed. Correct it and try again.") from None
        filled = {name.title(): _filled(name, value, env) for name, value in headers.items()}
        self._headers = {"Content-Type": "application/json", "User-Agent": "tracemine", **self._route.headers, **filled}
        self._idle: SimpleQueue[tuple[HTTPConnection, float]] = SimpleQueue()

    def send(self, request: Request, traceparent: str) -> bytes:
        wire, headers = self._wire(), {**self._headers, "traceparent": traceparent}
        is_sent = False
        try:
            with Deadline(self.timeout, self.overdue):
                wire.request("POST", self._route.target, to_json(request), headers)
                is_sent = True
                with wire.getresponse() as response:
                    body = response.read(limits.REPLY_BYTES + 1)
            if len(body) > limits.REPLY_BYTES:
                raise CallError(TOO_BIG)
        except BaseException as error:
            wire.close()
            if not isinstance(error, OSError | HTTPException | ValueError):
                raise
            unreachable = f"cannot be reached at {self._route.address} ({error}); start it, or correct its URL"
            raise CallError(f"broke off its reply ({error})" if is_sent else unreachable) from None
        if response.status < 300:
            self._idle.put((wire, time.monotonic()))
        else:
            # Some servers hang up after an error without saying that they will.
            wire.close()
        if 300 <= response.status < 400 and (location := response.getheader("Location")):
            raise CallError(f"redirects to {location.partition('?')[0]}; use that as its URL")
        if response.status >= 300:
            raise CallError(f"answered HTTP {response.status}: {quoted(body)}")
        return body

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get()[0].close()

    def _wire(self) -> HTTPConnection:
        """Return a connection that no other call is using. One that is closed reopens itself."""
        with suppress(Empty):
            wire, since = self._idle.get_nowait()
            if time.monotonic() - since > _KEEP_ALIVE or _was_dropped(wire):
                wire.close()
            return wire
        # The pool keeps the deadline. This only frees the thread of an overdue call, after Pool.settle has given up.
        return self._route.connection(2 * self.timeout + 10)


class _Route:
    """The way to a URL: straight there, or through the proxy that the environment names."""

    def __init__(self, url: SplitResult) -> None:
        if not url.hostname:
            raise ValueError
        self._url, self._proxy = url, _proxy_for(url)
        origin = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        self.address = origin + url.path
        """Without the password or the query, so fit to show."""
        self.target = quote((url.path or "/") + (f"?{url.query}" if url.query else ""), safe=punctuation)
        self.headers = _basic("Authorization", url)
        self._tls = None
        if url.scheme == "https":
            from httpx import create_ssl_context

            self._tls = create_ssl_context()
        elif self._proxy:
            self.target = origin + self.target
            self.headers |= _basic("Proxy-Authorization", self._proxy)

    def connection(self, timeout: float) -> HTTPConnection:
        first = self._proxy or self._url
        host, port = first.hostname or "", first.port or (443 if first.scheme == "https" else 80)
        if not self._tls:
            return HTTPConnection(host, port, timeout)
        wire = HTTPSConnection(host, port, timeout=timeout, context=self._tls)
        if self._proxy:
            wire.set_tunnel(self._url.hostname or "", self._url.port or 443, _basic("Proxy-Authorization", self._proxy))
        return wire


def _proxy_for(url: SplitResult) -> SplitResult | None:
    if url.hostname in ("localhost", "127.0.0.1", "::1"):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxy = None if proxy_bypass(url.hostname or "") else getproxies().get(url.scheme)
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}") if proxy else None


def _basic(header: str, url: SplitResult) -> dict[str, str]:
    credentials = unquote(f"{url.username}:{url.password or ''}")
    return {header: f"Basic {b64encode(credentials.encode()).decode()}"} if url.username else {}


def _was_dropped(wire: HTTPConnection) -> bool:
    if wire.sock is None:
        return False
    with selectors.DefaultSelector() as selector:
        selector.register(wire.sock, selectors.EVENT_READ)
        return bool(selector.select(0))


def _filled(name: str, template: str, env: Mapping[str, str]) -> str:
    if missing := [variable for variable in Template(template).get_identifiers() if variable not in env]:
        raise InputError(f"The header {name} needs {missing[0]}. Set it in the environment or .env.")
    value = Template(template).safe_substitute(env).strip()
    if not _HEADER.fullmatch(f"{name}:{value}"):
        raise InputError(f"The header {name} has a character that HTTP does not allow. Keep to printable ASCII.")
    return value
