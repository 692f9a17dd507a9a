"""A worker: it loads the user's functions, and calls each on a thread when the runner asks.

A message is one line, `NUMBER KIND JSON`, on what were stdin and stdout. An answer has the number of its question.
"""

import functools
import inspect
import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import types
from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from contextvars import Context, ContextVar
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any, NoReturn

from tracemine import replay
from tracemine.agents.worker import calling, spans
from tracemine.agents.worker.calling import OURS, Abandoned, described, encoded
from tracemine.agents.worker.loading import Refused, load

_SECONDS_TO_UNWIND = 0.05
_SECONDS_FOR_THE_LOOP = 0.5

_current: ContextVar["_Call | None"] = ContextVar("call", default=None)


class _Frozen(BaseException):
    """Never gets as far as being caught: the thread that is to raise it waits for ever while making it."""

    def __init__(self) -> None:
        threading.Event().wait()


class _Call:
    def __init__(self, number: bytes) -> None:
        self.number, self.thread = number, threading.current_thread()
        self.children: list[subprocess.Popen[Any]] = []
        self.task: Any = None
        self.is_over = self._is_frozen = False

    @types.coroutine
    def follow(self, pending: Awaitable[Any]) -> Generator[Any, Any, Any]:
        """Await it a step at a time, so that one that swallows its cancellation can be given no further step."""
        import asyncio

        self.task, self._steps = asyncio.current_task(), pending.__await__()
        step: Callable[[Any], Any] = self._steps.send
        given: Any = None
        while not self._is_frozen:
            try:
                waited = step(given)
            except StopIteration as end:
                return end.value
            try:
                step, given = self._steps.send, (yield waited)
            except BaseException as error:
                step, given = self._steps.throw, error
        return None

    def end(self) -> bool:
        """Stop it, and tell whether the other calls can go on."""
        loop = calling.loops[0] if calling.loops else None
        if loop and not loop.holds(lambda: not self.task or self.task.cancel() or True, _SECONDS_FOR_THE_LOOP):
            return False
        if not self.task:
            calling.raise_in(self.thread)
        for child in self.children:
            child.kill()
        self.thread.join(_SECONDS_TO_UNWIND)
        self._is_frozen = True
        if self.thread.is_alive() and not self.task:
            calling.raise_in(self.thread, _Frozen)
        return True


class Server:
    def __init__(self) -> None:
        self._in, self._out = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        self._writing, self._pid = Lock(), os.getpid()
        self._functions: dict[str, Callable[..., Any]] = {}
        self._calls: dict[bytes, _Call] = {}
        self._loads: SimpleQueue[tuple[bytes, bytes] | None] = SimpleQueue()
        self._resting: list[SimpleQueue[tuple[bytes, bytes]]] = []
        self._posts: dict[bytes, SimpleQueue[bytes]] = {}
        self._numbers = itertools.count(1)
        self._threads_before = set(threading.enumerate())
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        if hasattr(os, "register_at_fork"):
            # A child that kept the pipe open would hide this process's end.
            ends = self._in.fileno(), self._out.fileno()
            os.register_at_fork(after_in_child=lambda: [os.dup2(nothing, end, inheritable=False) for end in ends])

    def serve(self) -> None:
        self._watch_calls()
        _start(self._read)
        # On the main thread, where a module may set a signal handler.
        while message := self._loads.get():
            number, asked = message[0], json.loads(message[1])
            try:
                self._functions[asked["role"]], found = load(**asked)
            except Refused as error:
                self._send(number, b"refused", encoded(str(error)))
            except BaseException as error:
                self._send(number, b"raised", encoded(described(error)))
            else:
                self._send(number, b"done", encoded(found))

    def _send(self, number: bytes, kind: bytes, body: bytes = b"null") -> None:
        with self._writing, suppress(OSError):
            self._out.write(b"%b %b %b\n" % (number, kind, body))
            self._out.flush()

    def _read(self) -> None:
        for line in self._in:
            number, kind, body = line.split(b" ", 2)
            if kind == b"call":
                if self._resting:
                    inbox = self._resting.pop()
                else:
                    _start(self._work, inbox := SimpleQueue())
                inbox.put((number, body))
            elif kind == b"served":
                self._posts.pop(number).put(body)
            elif kind == b"load":
                self._loads.put((number, body))
            elif kind == b"leave":
                self._loads.put(None)
                return
            else:
                _start(self._tell, number, kind, body.strip())
        # The runner is gone, so nobody else will end this.
        if sys.platform != "win32":
            os.killpg(0, signal.SIGKILL)
        os._exit(1)

    def _tell(self, number: bytes, kind: bytes, subject: bytes) -> None:
        if kind == b"idle":
            answer = calling.is_idle(self._threads_before)
        elif call := self._calls.get(subject):
            call.is_over = True
            answer = call.end()
        else:
            answer = True
        self._send(number, b"done", encoded(answer))

    def _work(self, inbox: "SimpleQueue[tuple[bytes, bytes]]") -> None:
        with suppress(Abandoned):
            while True:
                number, body = inbox.get()
                call = self._calls[number] = _Call(number)
                # A new context, so that no change to it reaches the next trial.
                answer = Context().run(self._answer, call, *json.loads(body))
                del self._calls[number]
                if os.getpid() != self._pid or call.is_over:
                    return
                self._resting.append(inbox)
                self._send(number, *answer)

    def _answer(self, call: _Call, role: str, traceparent: str, request: dict[str, Any]) -> tuple[bytes, bytes]:
        _current.set(call)
        if url := request.get("tools_url"):
            replay.servers_here[self._pid, url.rpartition("/")[0]] = self._post
        try:
            calling.join_trace(traceparent)
            with replay.replaying(request), spans.span_names(traceparent) as traced:
                result = self._functions[role](request)
                if not isinstance(result, dict) and inspect.isawaitable(result):
                    result = calling.on_loop(call.follow(result)).result()
        except Refused as error:
            return b"refused", encoded(str(error))
        except BaseException as error:
            return b"raised", encoded(described(error))
        try:
            return b"done", encoded(spans.noted(result, traced, request))
        except Exception as error:
            return b"unfit", encoded(str(error))

    def _post(self, url: str, body: bytes) -> tuple[int, dict[str, Any]]:
        """Reach the replay server through the pipe, which costs far less than HTTP."""
        if body == b'{"acknowledge": true}':
            self._send(b"0", b"post", b"%b %b" % (url.encode(), body))
            return 200, {}
        inbox = self._posts[number := b"%d" % next(self._numbers)] = SimpleQueue()
        self._send(number, b"post", b"%b %b" % (url.encode(), body))
        status, document = json.loads(inbox.get())
        return status, document

    def _watch_calls(self) -> None:
        """Know which call starts a process, and which ends this one, so that only that call need suffer."""
        start, leave = subprocess.Popen.__init__, os._exit

        @functools.wraps(start)
        def watched(process: Any, *args: Any, **kwargs: Any) -> None:
            start(process, *args, **kwargs)
            if call := _current.get():
                call.children.append(process)

        def exit_alone(status: int) -> NoReturn:
            call = _current.get()
            if os.getpid() != self._pid or not call or call.number not in self._calls:
                leave(status)
            call.is_over = True
            self._send(call.number, b"exited", encoded(status))
            raise Abandoned if calling.loops and threading.current_thread() is calling.loops[0].thread else _Frozen

        subprocess.Popen.__init__, os._exit = watched, exit_alone  # type: ignore[method-assign, assignment]
        replay.follow_threads()


def _start(work: Callable[..., None], *args: Any) -> None:
    Thread(target=work, args=args, name=f"{OURS}worker", daemon=True).start()
