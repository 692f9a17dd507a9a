"""The server's core: what it stores, keys, routing, the request log and faults. Other modules add the routes."""

import base64
import gzip
import json
import re
import threading
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from email.message import Message
from urllib.parse import parse_qs, unquote, urlsplit

from tests.support import Handler, serve

PUBLIC_KEY, SECRET_KEY = "pk-lf-loopback-public", "sk-lf-loopback-secret"
PROJECT_ID = "demo-project"
LONGEST_URL = 16 * 1024

_ROUTES = []


def route(method, path):
    """Serve a path under /api/public with `handler(fake, request, *groups)`, which returns a body or (status, body)."""

    def register(handler):
        _ROUTES.append((method, re.compile(path), handler))
        return handler

    return register


class Refused(Exception):
    """Raised by a route to answer with an error."""

    def __init__(self, status, message, error="InvalidRequestError"):
        self.reply = status, {"message": message} | ({"error": error} if error else {})


def invalid(path, message):
    """Return the error that the real server's validation gives."""
    return Refused(400, "Invalid request data", [{"path": [path], "message": message}])


@dataclass
class Request:
    method: str
    path: str
    """Without /api/public."""
    query: dict[str, list[str]]
    headers: Message
    body: bytes

    def param(self, name, default=None):
        return self.query.get(name, [default])[0]

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Fault:
    """A failure in place of the reply. With no status, the connection is dropped."""

    status: int | None = None
    headers: dict = field(default_factory=dict)
    body: object = b""
    after: bool = False
    """The request is carried out first, so only its reply is lost."""


class FakeLangfuse:
    """Version 4.16 by default; `legacy=True` is a self-hosted v3, which has /traces and no /v2/observations.

    With `version="4.16.0"` too, it is that server in its legacy mode, which also has /v3/scores.
    """

    def __init__(self, rows=(), legacy=False, version=None):
        self.legacy, self.version = legacy, version or ("3.160.0" if legacy else "4.16.0")
        self.traces = defaultdict(list)
        """Observation rows, as /v2/observations returns them, by trace id."""
        self.scores = {}
        """Scores, as /v3/scores returns them with every field group, by id."""
        self.store = defaultdict(dict)
        """Whatever else routes keep, by kind."""
        self.requests = []
        self.fault = lambda request: None
        """Sees each request first, and may return a Fault."""
        self.largest_reply = None
        """Bytes past which a reply becomes a 413."""
        self.empty_pages = False
        """Put an empty page before each page of observations, as Cloud may."""
        self.cuts_metadata = False
        """Cut metadata even when `io` is asked for. The API allows that, though 4.16 does not do it."""
        self.unmerged = False
        """Count a trace once for each of its spans, as /traces does until ClickHouse has merged its versions."""
        self.before_v4 = None
        """In dual mode, which serves v3's routes too: the ids of the traces that only those routes have."""
        self.queries = {}
        self._lock = threading.Lock()
        self.add(rows)

    def __enter__(self):
        self._stack = ExitStack()
        self.url = self._stack.enter_context(serve(type("Bound", (_Handler,), {"fake": self})))
        return self

    def __exit__(self, *error):
        self._stack.close()

    @property
    def env(self):
        return {"LANGFUSE_BASE_URL": self.url, "LANGFUSE_PUBLIC_KEY": PUBLIC_KEY, "LANGFUSE_SECRET_KEY": SECRET_KEY}

    def add(self, rows):
        """Store observation rows. As on the real server, a row sent twice is there twice."""
        for row in rows:
            self.traces[row["traceId"]].append(row)
        self.queries.clear()

    def fail(self, *faults):
        """Answer the next requests with these faults in turn; None lets one through."""
        waiting = iter(faults)
        self.fault = lambda request: next(waiting, None)

    def answer(self, request):
        """Return the status, body and headers for a request."""
        self.requests.append(request)
        if fault := self.fault(request):
            if fault.after:
                self._route(request)
            return fault.status, fault.body, fault.headers
        status, body = self._route(request)
        if self.largest_reply and len(json.dumps(body)) > self.largest_reply:
            return 413, b"Response too large", {}
        return status, body, {}

    def _route(self, request):
        found = [(m, handler, match) for m, path, handler in _ROUTES if (match := path.fullmatch(request.path))]
        if not found:
            return 404, b"<!DOCTYPE html>"
        if request.path != "/health" and (message := _refusal(request.headers["Authorization"])):
            return 401, {"message": message} | ({"error": "UnauthorizedError"} if request.path == "/ingestion" else {})
        for method, handler, match in found:
            if method == request.method:
                try:
                    with self._lock:
                        reply = handler(self, request, *map(unquote, match.groups()))
                except Refused as refused:
                    return refused.reply
                return reply if isinstance(reply, tuple) else (200, reply)
        return 405, {"message": "Method not allowed", "error": "MethodNotAllowedError"}


def _refusal(authorization):
    if not authorization:
        return "No authorization header"
    # The real server checks only the secret key.
    if base64.b64decode(authorization.split()[-1]).decode().partition(":")[2] != SECRET_KEY:
        return "Invalid credentials. Confirm that you've configured the correct host."
    return None


class _Handler(Handler):
    def do_GET(self):
        body = self.body()
        if len(self.path) > LONGEST_URL:
            self.reply(431, b"")
            return
        url = urlsplit(self.path)
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        request = Request(self.command, url.path.removeprefix("/api/public"), parse_qs(url.query), self.headers, body)
        status, reply, headers = self.fake.answer(request)
        if status:
            self.reply(status, reply, headers)
        else:
            self.close_connection = True

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET
