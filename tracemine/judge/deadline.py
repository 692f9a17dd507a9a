"""A limit on the whole of a call. An HTTP client's timeout starts anew with each byte, so a reply may drip for ever."""

import socket
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from threading import Thread
from typing import Any, TypeVar

from tracemine.judge.request import CallFailed

T = TypeVar("T")

OVERDUE = "no reply within [judge] timeout"
_sockets: ContextVar[list[socket.socket]] = ContextVar("sockets")


def in_time(seconds: float, call: Callable[[], T]) -> T:
    """Return what the call returns, or raise CallFailed and hang up once the time is over."""
    outcome: Future[T] = Future()
    sockets: list[socket.socket] = []

    def run() -> None:
        _sockets.set(sockets)
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    try:
        return outcome.result(seconds)
    except TimeoutError:
        for reading in sockets[-1:]:
            with suppress(OSError):
                reading.shutdown(socket.SHUT_RDWR)
        raise CallFailed(OVERDUE) from None


def note_socket(response: Any) -> None:
    """A client's response hook, by which `in_time` knows what to hang up."""
    _sockets.get().append(response.extensions["network_stream"].get_extra_info("socket"))
