"""The user's code as a command that reads JSON on stdin and writes JSON on stdout, started once a call."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from threading import Event, Lock, Thread

from pydantic_core import to_json

from tracemine import limits
from tracemine.agents.connection import TOO_BIG, CallError, Connection, ExitError, Request, last_words
from tracemine.agents.pool import Deadline
from tracemine.agents.printed import last_object, reply_in
from tracemine.errors import InputError
from tracemine.models.run import TRIAL_ENVIRONMENT

# What a shell reports for a program that it could not start, or that a signal killed.
_DID_NOT_RUN = range(126, 160)
# Each may hold two pipes open, and a process may have as few as 256 files.
_MOST_LEFT_BEHIND = 32
# For a child, such as `tee`, that passes on what the command printed.
_SECONDS_TO_RELAY = 0.25


class CommandConnection(Connection):
    """What a command leaves running may serve later calls, as a server that a hook starts does. `close` ends it."""

    def __init__(self, role: str, timeout: float, command: Sequence[str], root: Path) -> None:
        super().__init__(role, timeout)
        name = command[0]
        program = shutil.which(name if Path(name).name == name else root / name)
        if program is None:
            raise InputError(
                f'Cannot run "{name}" as {role}: there is no such executable. Write the command as a list of words,'
                ' such as ["node", "agent.js"].'
            )
        self._command, self._root = [os.fspath(program), *command[1:]], root
        self._lock = Lock()
        self._running: set[int] = set()
        self._left_behind: list[int] = []
        self._closed = False
        self._sessions_before = all_sessions()

    def send(self, request: Request, traceparent: str) -> bytes:
        return last_object(self.run(request, traceparent)[0])

    def ask(self, request: Request, traceparent: str, has_acted: Callable[[], bool]) -> tuple[bytes, float]:
        output, seconds = self.run(request, traceparent)
        return reply_in(output), seconds

    def run(self, request: Request, traceparent: str) -> tuple[bytes, float]:
        """Return all that the command printed and the seconds it took, or raise CallError unless it exits with 0."""
        began = time.perf_counter()
        with _Pipe() as out, _Pipe() as err:
            process = self._start(request, traceparent, out, err)
            kill = partial(end, [process.pid])
            out.drain(kill)
            err.drain()
            with Deadline(self.timeout, self.overdue, kill):
                code = process.wait()
                self._retire(process.pid)
            seconds = time.perf_counter() - began
        if out.overflowed:
            raise CallError(TOO_BIG)
        if code:
            ran = code > 0 and code not in _DID_NOT_RUN
            said = last_words(out.data + b" " + err.data)
            raise (ExitError if ran else CallError)(f"exited with status {code}: {said}")
        return out.data, seconds

    def is_idle(self) -> bool:
        # Any new session may be a child that has detached itself. Where sessions cannot be listed, nothing is known.
        with self._lock:
            new = all_sessions() - self._sessions_before - self._running
            return bool(self._sessions_before) and not new

    def close(self) -> None:
        with self._lock:
            self._closed = True
            end([*self._running, *self._left_behind])

    def _start(self, request: Request, traceparent: str, out: "_Pipe", err: "_Pipe") -> "subprocess.Popen[bytes]":
        # A file, unlike a pipe, cannot block when the program does not read it.
        with TemporaryFile() as stdin:
            stdin.write(to_json(request) + b"\n")
            stdin.seek(0)
            with self._lock:
                if self._closed:
                    raise CallError("was not started, since the run had ended")
                try:
                    process = subprocess.Popen(
                        self._command,
                        cwd=self._root,
                        env={
                            **os.environ,
                            "TRACEPARENT": traceparent,
                            "LANGFUSE_TRACING_ENVIRONMENT": TRIAL_ENVIRONMENT,
                        },
                        stdin=stdin,
                        stdout=out.inlet,
                        stderr=err.inlet,
                        # So that its children can be found, and Ctrl-C is not taken for its failure.
                        start_new_session=True,
                    )
                except OSError as error:
                    raise CallError(f"could not be started: {error.strerror}") from None
                self._running.add(process.pid)
                return process

    def _retire(self, pid: int) -> None:
        """Remember only the sessions that still have a process, since the id of any other may be given out again."""
        with self._lock:
            self._running.discard(pid)
            ended = [*self._left_behind, pid]
            alive = surviving(ended)
            self._left_behind = [session for session in ended if session in alive]
            if len(self._left_behind) > _MOST_LEFT_BEHIND:
                end([self._left_behind.pop(0)])


class _Pipe:
    """Collects what a command writes. A child may keep the pipe open, so a mark shows where the command ended."""

    def __init__(self) -> None:
        self._outlet, self.inlet = os.pipe()
        self._mark = os.urandom(16).hex().encode()
        self._read = bytearray()
        self._marked, self._ended = Event(), Event()
        self._is_draining = False
        self.overflowed = False
        self.data = b""

    def drain(self, on_overflow: Callable[[], None] = lambda: None) -> None:
        Thread(target=self._drain, args=(on_overflow,), daemon=True).start()
        self._is_draining = True

    def __enter__(self) -> "_Pipe":
        return self

    def __exit__(self, *error: object) -> None:
        if not self._is_draining:
            self.drain()
        while not self._marked.is_set():
            # The command may have left the pipe full, and set it not to block.
            with suppress(BlockingIOError):
                os.write(self.inlet, self._mark)
                self._marked.wait()
        os.close(self.inlet)
        self._ended.wait(_SECONDS_TO_RELAY)
        self.data = bytes(self._read).replace(self._mark, b"")

    def _drain(self, on_overflow: Callable[[], None]) -> None:
        while chunk := os.read(self._outlet, 65536):
            self._read += chunk
            if self._mark in self._read[-len(chunk) - len(self._mark) :]:
                self._marked.set()
            if len(self._read) > limits.REPLY_BYTES + len(self._mark):
                self.overflowed = True
                del self._read[: limits.REPLY_BYTES // 2]
                if not self._marked.is_set():
                    on_overflow()
        os.close(self._outlet)
        self._ended.set()


def surviving(sessions: Collection[int]) -> set[int]:
    """Return the sessions that still have a process."""
    if sys.platform == "win32":
        return set()
    return {session for session in sessions if _signal(session, 0)} | all_sessions().intersection(sessions)


def all_sessions() -> set[int]:
    return set(_session_of().values())


def end(sessions: Collection[int]) -> None:
    """Kill these sessions, and those that their processes have begun."""
    if sys.platform == "win32":
        for leader in sessions:
            with suppress(OSError):
                os.kill(leader, signal.SIGTERM)
        return
    session_of = _session_of()
    descent, groups = set(), {(session, session) for session in sessions}
    for pid, session in session_of.items():
        with suppress(OSError):
            _, parent, group, *_ = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            descent.add((session_of.get(int(parent)), session))
            groups.add((session, int(group)))
    ours = set(sessions)
    while begun := {child for parent, child in descent if parent in ours} - ours:
        ours |= begun
    for session, group_id in groups:
        if session in ours:
            _signal(group_id, signal.SIGKILL)


def _session_of() -> dict[int, int]:
    """Return each process's session. Without /proc that is nothing, and only a command's own group is reached."""
    found = {}
    with suppress(OSError):
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):  # noqa: PTH208
            with suppress(OSError):
                found[pid] = os.getsid(pid)
    return found


def _signal(group: int, number: int) -> bool:
    try:
        os.killpg(group, number)
    except OSError:
        return False
    return True
