"""The user's code as a command that reads JSON on stdin and writes JSON on stdout, started once a call."""

import os
import shutil
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from threading import Thread

from pydantic_core import to_json

from tracemine import limits
from tracemine.agents.connection import TOO_BIG, CallError, Connection, ExitError, Request, last_words
from tracemine.agents.pool import Deadline
from tracemine.errors import InputError


class CommandConnection(Connection):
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

    def send(self, request: Request, traceparent: str) -> bytes:
        process = self._start(request, traceparent)
        assert process.stdout and process.stderr
        complaints: deque[bytes] = deque(maxlen=8)
        drain = Thread(target=complaints.extend, args=(iter(partial(process.stderr.readline, 4096), b""),), daemon=True)
        drain.start()
        with process, Deadline(self.timeout, self.overdue, partial(_kill, process)):
            output = process.stdout.read(limits.REPLY_BYTES + 1)
            if len(output) > limits.REPLY_BYTES:
                _kill(process)
            drain.join()
            code = process.wait()
        if len(output) > limits.REPLY_BYTES:
            raise CallError(TOO_BIG)
        if code:
            said = last_words(output + b" " + b"".join(complaints))
            raise (ExitError if code > 0 else CallError)(f"exited with status {code}: {said}")
        # The reply is the last thing printed; the lines before it are the program's logging.
        return output[output.rfind(b"\n{") + 1 :] if output.rstrip().endswith(b"}") else output

    def close(self) -> None:
        """Each process has ended with its call."""

    def _start(self, request: Request, traceparent: str) -> "subprocess.Popen[bytes]":
        # A file, unlike a pipe, cannot block when the program does not read it.
        with TemporaryFile() as stdin:
            stdin.write(to_json(request) + b"\n")
            stdin.seek(0)
            try:
                return subprocess.Popen(
                    self._command,
                    cwd=self._root,
                    env={**os.environ, "TRACEPARENT": traceparent},
                    stdin=stdin,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    # In a group of its own, so that its children end with it and Ctrl-C is not taken for its failure.
                    start_new_session=True,
                )
            except OSError as error:
                raise CallError(f"could not be started: {error.strerror}") from None


def _kill(process: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
