"""The project's Python code, run in a worker process that the agent, the hooks and the checks all share.

A worker in which a call was overdue takes no new trial, and is killed once the trials under way in it are done.
"""

import atexit
import itertools
import json
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Lock, Thread

from pydantic_core import to_json

from tracemine import limits, replay
from tracemine.agents.command import end
from tracemine.agents.connection import AGENT, TOO_BIG, CallError, Connection, Request, not_json, raised
from tracemine.agents.interpreter import find_interpreter
from tracemine.agents.pool import Deadline
from tracemine.agents.worker.calling import OURS
from tracemine.config import Project
from tracemine.errors import InputError

_SECONDS_TO_LOAD = 600
_SECONDS_TO_ANSWER = 1.5
_SECONDS_TO_EXIT = 3

Answer = tuple[bytes, bytes]
"""Its kind, and its JSON."""


class Displaced(Exception):
    """The worker ended under several trials, so this one may be innocent."""


class _Worker:
    def __init__(self, python: str, env: dict[str, str]) -> None:
        self.trials = 0
        self.is_retired = False
        self.loaded: dict[str, Answer] = {}
        self.loading: dict[str, SimpleQueue[Answer]] = {}
        self._waiting: dict[bytes, SimpleQueue[Answer]] = {}
        self._numbers, self._writing, self._lock = itertools.count(1), Lock(), Lock()
        self._ending: Answer | None = None
        self._is_killed = False
        # Made here, since a worker that is killed could not remove its own.
        descriptor, self._note = tempfile.mkstemp(prefix="tracemine-replay-")
        os.close(descriptor)
        script = Path(__file__).with_name("worker") / "start.py"
        held, self._lifeline = os.pipe()
        try:
            self._process = subprocess.Popen(
                [python, *(["-B"] if sys.dont_write_bytecode else []), script],
                # Every call looks in the note, and it has nothing to say unless some are replayed.
                env={**env, replay.NOTE: self._note} if env.get(replay.SWITCH) == "1" else env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=[held] if sys.platform == "linux" else [],
                # So that its children can be found, and Ctrl-C is not taken for its failure.
                start_new_session=True,
            )
            _kill_when_closed(held, self._process.pid)
        except OSError as error:
            self._tidy()
            raise InputError(f"Cannot start {python}: {error.strerror}. Correct interpreter under [agent].") from None
        finally:
            os.close(held)
        Thread(target=self._read, name=f"{OURS}reader", daemon=True).start()

    def ask(self, kind: bytes, body: bytes = b"null") -> tuple[bytes, SimpleQueue[Answer]]:
        """Return the question's number, and where its answer will come."""
        number, inbox = b"%d" % next(self._numbers), SimpleQueue[Answer]()
        with self._lock:
            if self._ending:
                inbox.put((b"lost", self._ending[1]))
                return number, inbox
            self._waiting[number] = inbox
        self._write(b"%b %b %b\n" % (number, kind, body))
        return number, inbox

    def says(self, kind: bytes, body: bytes = b"null") -> bool:
        # Even the asking can block, if the worker has stopped reading.
        with suppress(TimeoutError):
            return limits.in_time(_SECONDS_TO_ANSWER, lambda: self.ask(kind, body)[1].get()) == (b"done", b"true\n")
        return False

    def forget(self, number: bytes) -> None:
        self._waiting.pop(number, None)

    def kill(self) -> None:
        with self._lock:
            self.is_retired = True
            if not self._is_killed:
                self._is_killed = True
                end([self._process.pid])
                self._tidy()
        self._process.wait()

    def close(self) -> None:
        """Leave its exit handlers, which may send its spans, a moment to run."""
        if not self._waiting:
            with suppress(Empty):
                self.ask(b"leave")[1].get(timeout=_SECONDS_TO_EXIT)
        self.kill()

    def _tidy(self) -> None:
        os.close(self._lifeline)
        Path(self._note).unlink(missing_ok=True)

    def _write(self, line: bytes) -> None:
        assert self._process.stdin
        with self._writing, suppress(OSError, ValueError):
            self._process.stdin.write(line)
            self._process.stdin.flush()

    def _read(self) -> None:
        assert self._process.stdin and self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                # Not what a wrapper of the interpreter printed, nor a line that a crash cut short.
                if len(parts := line.split(b" ", 2)) < 3 or not line.endswith(b"\n"):
                    continue
                number, kind, body = parts
                if kind == b"post":
                    self._serve(number, *body.split(b" ", 1))
                elif inbox := self._waiting.pop(number, None):
                    inbox.put((kind, body))
        self.is_retired = True
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_EXIT)
        self.kill()
        with self._writing, suppress(OSError):
            self._process.stdin.close()
        with self._lock:
            waiting = list(self._waiting.values())
            self._ending = b"lost" if self.trials > 1 else b"exited", b"%d" % self._process.returncode
        for inbox in waiting:
            inbox.put(self._ending)

    def _serve(self, number: bytes, url: bytes, body: bytes) -> None:
        server = replay.servers_here.get((os.getpid(), url.decode().rpartition("/")[0]))
        served = server(url.decode(), body) if server else (404, {"error": "the run is over"})
        if number != b"0":
            self._write(b"%b served %b\n" % (number, to_json(served)))


def _kill_when_closed(pipe: int, group: int) -> None:
    """Have the kernel kill the group if this process dies, even while C code there keeps Python from noticing."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETOWN, -group)
            fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)


class _Held(threading.local):
    in_trial = False
    worker: _Worker | None = None


class Workers:
    """Starts no process until one is needed."""

    def __init__(self, project: Project, *, replays: bool = False) -> None:
        self.project, self.replays = project, replays
        self._all: list[_Worker] = []
        self._lock, self._loading, self._held = Lock(), Lock(), _Held()
        self._is_closed = False
        self.python = ""
        self._path: list[str] = []

    def begin(self, role: str, target: str) -> None:
        """Start to load a function, without waiting for it."""
        self._begin(self._current(), role, target)

    def load(self, role: str, target: str, worker: _Worker | None = None) -> Answer:
        worker = worker or self._current()
        if role not in worker.loaded:
            with self._loading:
                if role not in worker.loaded:
                    try:
                        worker.loaded[role] = self._begin(worker, role, target).get(timeout=_SECONDS_TO_LOAD)
                    except Empty:
                        worker.kill()
                        worker.loaded[role] = b"raised", to_json([f"it took more than {_SECONDS_TO_LOAD} s", ""])
        return worker.loaded[role]

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Send all of this thread's calls to one worker, which may remember the earlier ones. Raises Displaced."""
        self._held.in_trial = True
        try:
            yield
        finally:
            self._held.in_trial = False
            self.release()

    def hold(self) -> _Worker:
        if not self._held.worker:
            self._held.worker = self._current(trials=1)
        return self._held.worker

    def release(self) -> None:
        if (worker := self._held.worker) and not self._held.in_trial:
            self._held.worker = None
            with self._lock:
                worker.trials -= 1
            if worker.is_retired and not worker.trials:
                worker.kill()

    def lost(self, how: str) -> Exception:
        reason = f"shared its process with other trials, and that {how}; try this case with --concurrency 1"
        return Displaced(f"the trial {reason}") if self._held.in_trial else CallError(reason)

    def is_idle(self) -> bool:
        return all(worker.is_retired or worker.says(b"idle") for worker in self._all)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        try:
            for worker in self._all:
                worker.close()
        finally:
            for worker in self._all:
                worker.kill()

    def _current(self, trials: int = 0) -> _Worker:
        with self._lock:
            if self._is_closed:
                raise CallError("was not started, since the run had ended")
            if not self._all or self._all[-1].is_retired:
                self.python, self._path, env = find_interpreter(self.project)
                self._all.append(_Worker(self.python, env | ({replay.SWITCH: "1"} if self.replays else {})))
            self._all[-1].trials += trials
            return self._all[-1]

    def _begin(self, worker: _Worker, role: str, target: str) -> SimpleQueue[Answer]:
        if role not in worker.loading:
            tools = self.project.settings.tools.model_dump(include={"replay", "run"})
            asked = {"role": role, "target": target, "path": self._path, "tools": tools if role == AGENT else None}
            worker.loading[role] = worker.ask(b"load", json.dumps(asked).encode())[1]
        return worker.loading[role]


_spare: list[Workers] = []


def spare_workers(project: Project) -> Workers:
    """Return the workers for what is not a run, such as a proof. They last until another project needs some."""
    if not _spare or _spare[0].project is not project:
        for old in _spare:
            atexit.unregister(old.close)
            old.close()
        _spare[:] = [Workers(project)]
        atexit.register(_spare[0].close)
    return _spare[0]


class WorkerConnection(Connection):
    def __init__(self, role: str, timeout: float, target: str, workers: Workers) -> None:
        super().__init__(role, timeout)
        self._target, self._workers = target, workers
        kind, body = workers.load(role, target)
        if kind == b"refused":
            raise InputError(json.loads(body))
        if kind != b"done":
            fault = _fault(kind, body)
            unseen = [name for name in workers.project.sources.dotenv if name not in os.environ]
            missed = next((name for name in unseen if re.search(rf"\b{re.escape(name)}\b", fault)), None)
            advice = (
                f"{missed} is in .env, which is not passed on to your code. Export it, or have the module load .env."
                if missed
                else f"Write it as module:function, from {workers.project.root}. It was loaded with {workers.python};"
                " interpreter under [agent] names another Python, 3.10 or later."
            )
            raise InputError(f'Cannot load {role} from "{target}": {fault}\n{advice}')
        found = json.loads(body)
        self.is_decorated, self.stubbed = found["is_decorated"], found.get("tools")

    def is_idle(self) -> bool:
        return self._workers.is_idle()

    def send(self, request: Request, traceparent: str) -> bytes:
        worker = self._workers.hold()
        try:
            # The deadline is kept here. The pool's is for a run that is interrupted.
            with Deadline(math.inf, self.overdue, worker.kill):
                kind, body = self._workers.load(self.role, self._target, worker)
                if kind == b"done":
                    kind, body = self._call(worker, to_json([self.role, traceparent, request]))
            worker.is_retired |= kind == b"exited"
        finally:
            self._workers.release()
        if kind == b"done":
            if len(body) > limits.REPLY_BYTES + 1:
                raise CallError(TOO_BIG)
            return body
        if kind == b"lost":
            raise self._workers.lost(f"ended with status {int(body)}")
        if kind == b"refused":
            raise InputError(json.loads(body))
        if kind == b"unfit":
            raise not_json(json.loads(body))
        raise CallError(f"{'raised ' if kind == b'raised' else ''}{_fault(kind, body)}")

    def close(self) -> None:
        """The worker is not this connection's alone."""

    def _call(self, worker: _Worker, message: bytes) -> Answer:
        number, inbox = worker.ask(b"call", message)
        with suppress(Empty):
            return inbox.get(timeout=self.timeout)
        worker.is_retired = True
        worker.forget(number)
        if worker.trials == 1:
            worker.kill()
        elif not worker.says(b"end", number):
            worker.kill()
            raise self._workers.lost(f"was blocked when {self.overdue}")
        raise CallError(self.overdue.removeprefix(f"{self.role} "))


def _fault(kind: bytes, body: bytes) -> str:
    said = json.loads(body)
    return raised(*said) if kind == b"raised" else f"exited with status {said}"
