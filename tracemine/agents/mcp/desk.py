"""The run's side of `tracemine mcp`: it tells which trial a proxy's call belongs to, or refuses the call.

A server that a command started belongs to that command's trial. Any other may serve them all, so from the moment that
one is known, replayed turns go one at a time.
"""

import json
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Condition, Thread
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from tracemine.agents.connection import CallError, Connection, Request
from tracemine.agents.mcp.meeting import PROXY, RUN, folder_key, lineage, meeting_place, port_key, process_key
from tracemine.config import Project

if TYPE_CHECKING:
    from tracemine.agents.replay_server import ReplayServer

_FORWARD = {"forward": True}
_NO_TRIAL = {"error": "tracemine cannot tell which trial this call belongs to, so it did not run"}
_PATIENCE = 15
_BETWEEN_TURNS = 0.3


class Desk(Connection):
    """Stands before the agent's own connection, and so knows which turns are under way."""

    def __init__(self, project: Project, tools: str | None) -> None:
        super().__init__("the agent", project.settings.agent.timeout)
        self._agent: Connection | None = None
        self._server: ReplayServer | None = None
        self._is_live = tools == "live"
        self._changed = Condition()
        self._under_way: dict[str, str | None] = {}
        """Each turn's tools_url, by its traceparent."""
        self._begun: set[str] = set()
        self._latest: tuple[str | None, ...] = ()
        self._latest_replayed: str | None = None
        self._is_shared = self._is_closed = False
        self._was_cut = False
        """A replayed turn ended without a reply, so it may yet make a call."""
        self._was_lost = False
        """One was even given up on."""
        self._stack = ExitStack()
        keys = [process_key(os.getpid()), folder_key(project.root), *_port_keys(project.settings.agent.url)]
        # Where there is no place to meet, a proxy does not start.
        with suppress(OSError):
            self._listen(meeting_place(), keys)

    def before(self, agent: Connection, server: "ReplayServer | None", tools: str | None) -> Connection:
        self._agent, self._server, self._is_live = agent, server, tools != "replay"
        return self

    def send(self, request: Request, traceparent: str) -> bytes:
        return self.ask(request, traceparent, lambda: False)[0]

    def ask(self, request: Request, traceparent: str, has_acted: Callable[[], bool]) -> tuple[bytes, float]:
        assert self._agent
        with self._turn(traceparent, request["tools_url"]):
            return self._agent.ask(request, traceparent, has_acted)

    def is_idle(self) -> bool:
        return bool(self._agent and self._agent.is_idle())

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        self._stack.close()

    @contextmanager
    def _turn(self, traceparent: str, url: str | None) -> Iterator[None]:
        with self._changed:
            # A turn that has timed out counts until the agent replies, since it may still be calling tools.
            while url and self._is_shared and self._under_way and not self._is_closed:
                if not self._changed.wait(2 * self.timeout + _PATIENCE):
                    raise CallError("is still busy with a trial that timed out, and shares its MCP server; restart it")
            if self._is_closed:
                raise CallError("was not called, since the run had ended")
            self._under_way[traceparent], self._latest = url, (url,)
            self._latest_replayed = url or self._latest_replayed
            self._begun.add(traceparent)
        began, is_cut = time.monotonic(), True
        try:
            if url and self._is_shared:
                self._post(url, {"acknowledge": True})
            yield
            is_cut = False
            if url and self._is_shared and not self.is_idle():
                # A call that the agent did not wait for would be taken for the next trial's.
                time.sleep(_BETWEEN_TURNS)
        finally:
            with self._changed:
                del self._under_way[traceparent]
                self._was_cut |= bool(url and is_cut)
                self._was_lost |= bool(url and is_cut) and time.monotonic() - began > 2 * self.timeout + _PATIENCE / 2
                self._changed.notify_all()

    def _answer(self, traceparent: str | None, call: dict[str, Any] | None, *, is_sure: bool) -> dict[str, Any]:
        """Answer a proxy's call, or with none its greeting. One that may not be the agent's gets no recording."""
        if self._is_live:
            return _FORWARD
        with self._changed:
            if is_own := traceparent in self._begun:
                urls = [url for owner, url in self._under_way.items() if owner == traceparent]
            else:
                self._is_shared |= is_sure
                urls = [] if self._was_lost else list(self._under_way.values() or self._latest)
        if urls and not any(urls) and (is_own or not self._was_cut):
            return _FORWARD
        if is_sure and len(urls) == 1 and urls[0]:
            served = self._post(urls[0], call or {"acknowledge": True})
            return _FORWARD if served.get("run") else served
        if call and self._latest_replayed:
            self._post(self._latest_replayed, {"name": call["name"], "outside_trial": True})
        return _NO_TRIAL

    def _post(self, url: str, message: dict[str, Any]) -> dict[str, Any]:
        assert self._server
        return self._server.answer(url, json.dumps(message).encode)[1]

    def _listen(self, folder: Path, keys: list[str]) -> None:
        first, *others = (folder / f"{key}.{os.urandom(4).hex()}{RUN}" for key in keys)
        listener = self._stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(first))
        listener.listen(128)
        for path in (first, *others):
            self._stack.callback(path.unlink, missing_ok=True)
        for path in others:
            path.symlink_to(first.name)
        thread = Thread(target=self._attend, args=(listener,), daemon=True)
        thread.start()
        self._stack.callback(_wake, first, thread)
        self._is_shared |= any(not set(keys).isdisjoint(_keys_of(mark)) for mark in folder.glob(f"*{PROXY}"))

    def _attend(self, listener: socket.socket) -> None:
        while not self._is_closed:
            with suppress(OSError, ValueError), listener.accept()[0] as peer, peer.makefile("rwb") as file:
                peer.settimeout(_PATIENCE)
                asked = json.loads(file.readline())
                served = self._answer(asked["traceparent"], asked["call"], is_sure=asked["sure"])
                file.write(json.dumps(served).encode() + b"\n")


def _wake(path: Path, thread: Thread) -> None:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as peer:
        peer.connect(str(path))
    thread.join(1)


def _port_keys(url: str | None) -> list[str]:
    """Return the key of the agent's port if its address is this machine's, as any is that can be bound."""
    if not url:
        return []
    from tracemine.agents.http import proxy_for

    with suppress(ValueError, OSError):
        place = urlsplit(url.strip())
        for family, *_, address in () if proxy_for(url) else socket.getaddrinfo(place.hostname, 0):
            with suppress(OSError), socket.socket(family) as probe:
                probe.bind(address)
                return [port_key(place.port or (443 if place.scheme == "https" else 80))]
    return []


def _keys_of(mark: Path) -> list[str]:
    """Return the keys of a proxy that began before the run did, as one does that an HTTP agent keeps."""
    import psutil

    try:
        pid, _, born = mark.stem.partition("-")
        if abs(psutil.Process(int(pid)).create_time() - int(born)) < 2:
            return lineage(int(pid)).keys
    except (psutil.Error, ValueError):
        pass
    mark.unlink(missing_ok=True)
    return []
