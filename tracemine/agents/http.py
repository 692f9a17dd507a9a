"""The user's code as an HTTP endpoint."""

import re
import ssl
from collections.abc import Mapping
from contextlib import closing
from queue import Empty, SimpleQueue
from string import Template

import httpx
from pydantic_core import to_json

from tracemine import limits
from tracemine.agents.connection import TOO_BIG, CallError, Connection, Request, quoted
from tracemine.agents.pool import Deadline
from tracemine.errors import InputError

_HEADER = re.compile(r"[\w-]+:[ -~]*", re.ASCII)


class HttpConnection(Connection):
    def __init__(self, role: str, timeout: float, url: str, headers: Mapping[str, str], env: Mapping[str, str]) -> None:
        super().__init__(role, timeout)
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise InputError(f"The URL of {role} is malformed ({error}). Correct it and try again.") from None
        self._address = self._url.copy_with(userinfo=b"", query=None)
        filled = {name.lower(): _filled(name, value, env) for name, value in headers.items()}
        named = (env[variable] for value in headers.values() for variable in Template(value).get_identifiers())
        self._secrets = [secret.encode() for secret in map(str.strip, named) if len(secret) >= 8]
        self._headers = {"content-type": "application/json", "user-agent": "tracemine", **filled}
        # Loading certificates takes 25 ms, so it is done once, and only for https.
        self._tls = (
            httpx.create_ssl_context() if self._url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )
        # One client a call in progress: a shared pool costs many times the CPU at high concurrency.
        self._idle: SimpleQueue[httpx.Client] = SimpleQueue()
        try:
            self._idle.put(self._client())
        except (ImportError, ValueError, httpx.InvalidURL):
            raise InputError(f"The proxy settings cannot be used to reach {role}. Add its host to NO_PROXY.") from None

    def send(self, request: Request, traceparent: str) -> bytes:
        # Built apart from the client, so that no cookie carries from one trial to the next.
        post = httpx.Request(
            "POST", self._url, headers={**self._headers, "traceparent": traceparent}, content=to_json(request)
        )
        client, body = self._client(), bytearray()
        try:
            with Deadline(self.timeout, self.overdue), closing(client.send(post, stream=True)) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > limits.REPLY_BYTES:
                        raise CallError(TOO_BIG)
        except httpx.ConnectError as error:
            raise CallError(f"cannot be reached at {self._address} ({error}); start it, or correct its URL") from None
        except httpx.HTTPError as error:
            raise CallError(f"broke off its reply ({error})") from None
        finally:
            self._idle.put(client)
        for secret in self._secrets:
            body = body.replace(secret, b"[secret]")
        if response.has_redirect_location:
            raise CallError(f"redirects to {response.headers['location'].partition('?')[0]}; use that as its URL")
        if not response.is_success:
            raise CallError(f"answered HTTP {response.status_code}: {quoted(bytes(body))}")
        return bytes(body)

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().close()

    def _client(self) -> httpx.Client:
        try:
            return self._idle.get_nowait()
        except Empty:
            return httpx.Client(
                verify=self._tls,
                trust_env=self._url.host not in ("localhost", "127.0.0.1", "::1"),
                # The pool keeps the deadline. This only frees the thread of an overdue call, after Pool.settle.
                timeout=2 * self.timeout + 10,
                # Shorter than any server's, so that no request meets a connection as it is being closed.
                limits=httpx.Limits(keepalive_expiry=1),
            )


def _filled(name: str, template: str, env: Mapping[str, str]) -> str:
    if missing := [variable for variable in Template(template).get_identifiers() if variable not in env]:
        raise InputError(f"The header {name} needs {missing[0]}. Set it in the environment or .env.")
    value = Template(template).safe_substitute(env).strip()
    if not _HEADER.fullmatch(f"{name}:{value}"):
        raise InputError(f"The header {name} has a character that HTTP does not allow. Keep to printable ASCII.")
    return value
