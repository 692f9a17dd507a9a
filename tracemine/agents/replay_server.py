"""The server behind `tools_url`. Each trial gets a URL that cannot be guessed."""

import os
import secrets
import sys
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from threading import Thread
from typing import Any

from pydantic_core import from_json, to_json

from tracemine import limits, replay
from tracemine.agents.connection import TOO_BIG, CallError, parse_json
from tracemine.agents.recordings import NOT_RECORDED, Playback
from tracemine.agents.replies import read_call
from tracemine.config import AgentSettings
from tracemine.errors import InputError
from tracemine.models.conversation import ToolCall

_NO_TRIAL = 404, {"error": "no trial is running at this URL"}


class ReplayServer(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, settings: AgentSettings) -> None:
        host = settings.replay_host
        try:
            super().__init__((host, settings.replay_port), _Handler)
        except OSError as error:
            raise InputError(
                f"The replay server cannot listen on {host}:{settings.replay_port}: {error.strerror}."
                " Change replay_host or replay_port under [agent]."
            ) from None
        self._url = (settings.replay_url or f"http://{host}:{self.server_address[1]}").rstrip("/")
        self._playbacks: dict[str, Playback] = {}
        self.used: set[str] = set()
        """The URLs that were called, until whoever looks for late calls takes them out."""
        self.stray: str | None = None
        """A tool that the agent called outside any trial, and so refused to run."""
        self.unplaced: list[str] = []
        """Tools called in the name of a finished trial that did not expect them, perhaps by a worker that it began."""
        replay.servers_here[os.getpid(), self._url] = self._answer_here
        Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def add(self, playback: Playback) -> str:
        """Return the URL at which it is now served."""
        token = secrets.token_urlsafe(24)
        self._playbacks[token] = playback
        return f"{self._url}/{token}"

    def close(self) -> None:
        replay.servers_here.pop((os.getpid(), self._url), None)
        self.shutdown()
        self.server_close()

    def answer(self, url: str, read_body: Callable[[], bytes]) -> tuple[int, dict[str, Any]]:
        playback = self._playbacks.get(token := url.rstrip("/").rpartition("/")[2])
        try:
            sent = parse_json(read_body())
            message = sent if isinstance(sent, dict) else {}
            asked = None if message.get("acknowledge") is True and "name" not in message else read_call(sent)
        except (CallError, ValueError) as error:
            status, document = 400, {"error": f'expected {{"name": ..., "args": ...}}, but the agent {error}'}
        else:
            if playback is None:
                return _NO_TRIAL
            if asked and message.get("outside_trial"):
                self.stray = self.stray or asked.name
                return 200, {}
            playback.heard = True
            if asked is None:
                return 200, {}
            if playback.is_over and not playback.expects(asked.name, asked.args):
                self.unplaced.append(asked.name)
            status, document = _serve(playback, asked, message)
            if playback.is_closed:
                return _NO_TRIAL
        if playback:
            if status in (400, 429):
                playback.dropped = document["error"]
            self.used.add(f"{self._url}/{token}")
        return status, document

    def _answer_here(self, url: str, body: bytes) -> tuple[int, dict[str, Any]]:
        status, document = self.answer(url, lambda: body)
        # A copy, so that an agent that changes a result does not change the case.
        return status, document and from_json(to_json(document, inf_nan_mode="null"))

    def handle_error(self, request: Any, client_address: Any) -> None:
        # An agent that hangs up is no news; its trial will say what became of it.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: ReplayServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        self._answer(*self.server.answer(self.path, self._body))

    def log_message(self, format: str, *args: Any) -> None:
        """The trial keeps the record."""

    def _body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            return self._read(int(self.headers.get("Content-Length", 0)), limits.REPLY_BYTES)
        # Node's http module and Java's clients send a body in chunks unless told its length.
        body = bytearray()
        while size := int(self.rfile.readline(100).partition(b";")[0], 16):
            body += self._read(size, limits.REPLY_BYTES - len(body))
            self.rfile.readline(100)
        self.rfile.readline(100)
        return bytes(body)

    def _read(self, size: int, room: int) -> bytes:
        if not 0 <= size <= room:
            raise CallError(TOO_BIG)
        return self.rfile.read(size)

    def _answer(self, status: int, document: dict[str, Any]) -> None:
        body = to_json(document, inf_nan_mode="null")
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if status == 400:
            # Part of the body may be unread. The header also keeps the client from reusing the connection.
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)


def _serve(playback: Playback, asked: ToolCall, message: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    if playback.is_full:
        return 429, {"error": f"more than {limits.REPLAYED_CALLS:,} tool calls in one turn"}
    if message.get("ran") is True:
        playback.finish(asked)
        return 200, {}
    if failed := message.get("failed"):
        playback.note(asked.model_copy(update={"error": str(failed)}))
        return 200, {}
    call = playback.serve(asked.name, asked.args, asked.agent)
    served = {"result": call.result} if call.error is None else {"error": call.error}
    if playback.runs(asked.name):
        # A client that does not know of "run" goes on with the recording, or with an honest error.
        return 200, {"run": True, **({"error": NOT_RECORDED} if served == {"result": None} else served)}
    return 404 if call.error == NOT_RECORDED else 200, served
