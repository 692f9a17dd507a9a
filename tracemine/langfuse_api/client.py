"""HTTP to Langfuse: the keys, retries, rate limits, and failures put into words."""

import logging
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any, NamedTuple, Self

import httpx
from pydantic_core import from_json

from tracemine import limits
from tracemine.config import LangfuseKeys, Project
from tracemine.errors import InputError, UnfinishedError
from tracemine.text import decoded, excerpt, load_json

TIMEOUT = 30.0
BACKOFF = (0.25, 1.0, 3.0)
"""Seconds before each retry of a request that failed."""
LONGEST_WAIT = 300.0
"""The longest Retry-After that is waited out."""
# Used when a 429 has no Retry-After. Together they outlast Cloud's one-minute window.
_RATE_LIMIT_PAUSES = (1.0, 1.0, 2.0, 2.0, 4.0, 8.0, 8.0, 15.0, 15.0, 15.0)

NOT_SERVED = (403, 404, 405, 501)
"""What a server, or a gateway before it, answers for a route that it does not offer."""

_BEHIND_A_PROXY = "If an access proxy stands before it, give its token under [langfuse] headers in tracemine.toml."


class LangfuseError(UnfinishedError):
    """A request that failed for good. `status` is None when no reply came, and `reason` is the server's own."""

    def __init__(self, message: str, status: int | None = None, reason: str = "", wait: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason or message
        self.wait = wait
        """The seconds that Retry-After asked for."""

    @property
    def is_server_fault(self) -> bool:
        return (self.status or 0) >= 500 and self.status not in NOT_SERVED

    @property
    def is_heavy(self) -> bool:
        """Whether asking for less might help. What Cloud sends for a reply past its size limit is not documented."""
        return self.status in (None, 408, 413, 414, 422, 431) or self.is_server_fault


def require_keys(project: Project) -> LangfuseKeys:
    if project.langfuse is None:
        raise InputError(
            "No Langfuse keys are set. Put LANGFUSE_PUBLIC_KEY, LANGFUSE_SECRET_KEY and LANGFUSE_BASE_URL in .env or "
            "the environment; they are in your Langfuse project under Settings, API Keys."
        )
    return project.langfuse


class Client:
    """One connection to a project. With `patience`, it waits and retries for no more than that many seconds in all."""

    def __init__(self, keys: LangfuseKeys, patience: float | None = None) -> None:
        if keys.doubt:
            raise InputError(keys.doubt)
        if "authorization" in map(str.lower, keys.headers):
            raise InputError(
                "[langfuse] headers cannot set Authorization, which carries Langfuse's own keys. Use the proxy's other "
                "header, such as Proxy-Authorization."
            )
        self.keys = keys
        self._patience = math.inf if patience is None else patience
        self._may_retry = True
        self.renew()
        self.received = 0
        """Bytes of replies so far."""
        try:
            url = httpx.URL(keys.base_url)
        except httpx.InvalidURL:
            raise InputError("LANGFUSE_BASE_URL is not a URL. Set it to the address of your Langfuse.") from None
        self.url = keys.base_url
        try:
            self._http = httpx.Client(
                base_url=f"{self.url}/api/public",
                auth=(keys.public_key, keys.secret_key),
                headers=keys.headers,
                # Loading the certificates takes longer than a small pull, and plain HTTP has no use for them.
                verify=url.scheme == "https",
            )
        except (ImportError, OSError, ValueError, httpx.InvalidURL):
            raise LangfuseError(
                f"Cannot reach Langfuse at {self.url} with these network settings. Check SSL_CERT_FILE, HTTPS_PROXY "
                "and ALL_PROXY; a SOCKS proxy needs `pip install socksio`."
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._http.close()

    def renew(self) -> None:
        """Start the patience anew."""
        self._deadline = time.monotonic() + self._patience

    @contextmanager
    def aside(self) -> Iterator[None]:
        """For questions that the job can do without: they are not retried, and leave its patience as it was."""
        left, self._may_retry = self.time_left(), False
        try:
            yield
        finally:
            self._deadline, self._may_retry = time.monotonic() + left, True

    def get(self, path: str, params: Mapping[str, Any] | None = None, *, retry: bool = True) -> Any:
        """Return the JSON at a path under /api/public. Parameters that are None are left out."""
        given = {name: value for name, value in (params or {}).items() if value is not None}
        return self._send("GET", path, retry, params=given)

    def post(self, path: str, body: bytes, headers: Mapping[str, str] | None = None, *, retry: bool = True) -> Any:
        """Send JSON that is already encoded, and return the reply's. Only a body that is safe to repeat may retry."""
        return self._send(
            "POST", path, retry, content=body, headers={"Content-Type": "application/json", **(headers or {})}
        )

    def _send(self, method: str, path: str, retry: bool, **options: Any) -> Any:
        failures, refusals = iter(BACKOFF if retry and self._may_retry else ()), iter(_RATE_LIMIT_PAUSES)
        while True:
            seconds = max(0.1, min(self.time_left(), TIMEOUT * 10))
            exchange = partial(self._exchange, method, path, options, min(seconds, TIMEOUT))
            try:
                response, body = limits.in_time(seconds + 0.2, exchange)
            except (httpx.RequestError, TimeoutError) as cause:
                error = self.unanswered(cause)
                if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout) and not self.received:
                    # A server that has never answered is more likely a wrong address than a restart.
                    raise error from None
            else:
                if response.is_success:
                    return self._parsed(body)
                error = self.refused(response.status_code, body, _retry_after(response))
            may_pass = error.status is None or error.is_server_fault
            pause = next(refusals if error.status == 429 else failures if may_pass else iter(()), None)
            if pause is not None and error.wait is not None:
                pause = error.wait
            if pause is None or pause > min(LONGEST_WAIT, self.time_left()):
                raise error
            if error.status == 429:
                logging.getLogger(__name__).warning("Waiting %.0f s for Langfuse's rate limit.", pause)
            time.sleep(pause)

    def time_left(self) -> float:
        return self._deadline - time.monotonic()

    def _exchange(
        self, method: str, path: str, options: dict[str, Any], seconds: float
    ) -> tuple[httpx.Response, bytes]:
        body = bytearray()
        timeout = httpx.Timeout(seconds, connect=min(seconds, 5))
        with self._http.stream(method, path, timeout=timeout, **options) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > limits.TRACE_BYTES:
                    raise LangfuseError(f"Langfuse sent more than {limits.TRACE_BYTES // limits.MB} MB at once.", 413)
        # A response and its stream point at each other, which would keep all that was sent until the collector ran.
        response.stream = httpx.ByteStream(b"")
        self.received += len(body)
        return response, bytes(body)

    def _parsed(self, body: bytes) -> Any:
        # Pages are large, so they go through the slower, forgiving parser only when they have to.
        with suppress(ValueError):
            return from_json(body, allow_inf_nan=False)
        try:
            return load_json(body or b"{}", salvage=True)
        except ValueError:
            raise self.not_langfuse() from None

    def not_langfuse(self) -> LangfuseError:
        """Return the error for a success that is not in Langfuse's form, such as a proxy's login page."""
        message = f"{self.url} does not answer as Langfuse does. Check LANGFUSE_BASE_URL. {_BEHIND_A_PROXY}"
        return LangfuseError(message, 200)

    def unanswered(self, cause: Exception) -> LangfuseError:
        """Return the error for a request that got no reply."""
        if isinstance(cause, httpx.ReadTimeout | TimeoutError):
            return LangfuseError(f"Langfuse at {self.url} did not answer in time. Try again later.", 408)
        detail = self._without_keys(str(cause)) or type(cause).__name__
        return LangfuseError(f"Cannot reach Langfuse at {self.url}: {detail}. Check LANGFUSE_BASE_URL and the network.")

    def refused(self, status: int, body: bytes, wait: float | None = None) -> LangfuseError:
        """Return the error for a reply that is not a success."""
        reason = excerpt(self._without_keys(explanation(decoded(body.decode(errors="replace")))), 300)
        said = f" ({excerpt(reason, 160)})" if reason else ""
        if status == 401:
            advice = (
                f"rejected the keys{said}. Check LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY, and that "
                "LANGFUSE_BASE_URL is the region that issued them."
            )
        elif status == 429:
            advice = f"is limiting requests{said}. Try again {f'in {wait:,.0f} seconds' if wait else 'later'}."
        elif 300 <= status < 400:
            advice = (
                "redirects to another address. Set LANGFUSE_BASE_URL to the one that your browser ends up at. "
                + _BEHIND_A_PROXY
            )
        else:
            step = "Try again later." if status >= 500 else "Check LANGFUSE_BASE_URL and the keys."
            advice = f"answered {status}{said}. {step}"
        if status in (401, 403) and not isinstance(decoded(body.decode(errors="replace")), dict):
            advice += f" {_BEHIND_A_PROXY}"
        return LangfuseError(f"Langfuse at {self.url} {advice}", status, f"{status} {reason}".strip(), wait)

    def _without_keys(self, text: str) -> str:
        tokens = (word for value in self.keys.headers.values() for word in value.split() if len(word) >= 8)
        for key in (self.keys.secret_key, self.keys.public_key, *tokens):
            text = text.replace(key, "[key]")
        return text


def instant(moment: datetime) -> str:
    """Return a time as the API takes it."""
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def explanation(document: Any) -> str:
    """Return the words in any of Langfuse's errors, and nothing for a proxy's HTML page."""
    if not isinstance(document, dict):
        return "" if str(document).lstrip().startswith("<") else str(document)
    details = decoded(document.get("error")) or document.get("errors") or []
    parts = [document.get("message"), *(details if isinstance(details, list) else [details])]
    return ": ".join(str(part.get("message") if isinstance(part, dict) else part) for part in parts if part)


class LangfuseProject(NamedTuple):
    id: str | None
    name: str

    def holds(self, origin: str | None) -> bool:
        """Whether what came from that project belongs here. Of unknown origin, it is taken to."""
        return origin in (None, self.id, self.name)


UNNAMED = LangfuseProject(None, "a project that the server will not name")


def identify(client: Client) -> LangfuseProject:
    match client.get("/projects"):
        case {"data": [{"id": str(project_id), "name": str(name)}, *_]}:
            return LangfuseProject(project_id, name)
    raise LangfuseError(f"{client.url} names no project for these keys. Check LANGFUSE_BASE_URL and the keys.", 200)


def _retry_after(response: httpx.Response) -> float | None:
    value = response.headers.get("Retry-After", "")
    try:
        seconds = float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return None
    return max(0.0, seconds)
