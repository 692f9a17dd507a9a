"""Running the real command, and the files and servers that tests put around it."""

import io
import json
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import chdir, closing, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch

import pytest

from tracemine.cli import main

REPOSITORY = Path(__file__).parents[2]


def shared(name):
    """Return a path in the third-party test data, or skip where that data is absent."""
    path = REPOSITORY.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"third-party test data ../shared/{name} is not here", allow_module_level=True)
    return path


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def tracemine(*args, stdin="", code=0):
    """Run the command in this process and check its exit code; code=None accepts any."""
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) for _ in range(2))
    given = io.TextIOWrapper(io.BytesIO(stdin.encode() if isinstance(stdin, str) else stdin), encoding="utf-8")
    with (
        _as_a_new_process(),
        patch("sys.stdin", given),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as stop,
    ):
        main([str(arg) for arg in args])
    result = Result(int(stop.value.code or 0), out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
    assert code in (None, result.code), f"exit {result.code}\n{result.out}\n{result.err}"
    return result


@contextmanager
def _as_a_new_process():
    # Python tells that a file has changed by its size and second, and tests rewrite an agent faster than that.
    with patch("sys.dont_write_bytecode", True), chdir(Path.cwd()):
        yield


def spawn(*args, **options):
    """Start the command as a process of its own, for tests that interrupt it or run two at once."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen([sys.executable, "-m", "tracemine", *map(str, args)], **(pipes | options))


def heed_ctrl_c():
    """For `spawn`'s preexec_fn. A shell that runs the tests in the background has them ignore SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def write(path, content):
    """Write text as it is, a list as JSON lines, and a dict as JSON (which is YAML too)."""
    if not isinstance(content, str):
        rows = content if isinstance(content, list) else [content]
        content = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content, encoding="utf-8", newline="")
    return path


def query(sql, *values, database="history"):
    with closing(sqlite3.connect(f".tracemine/{database}.db")) as db, db:
        return db.execute(sql, values).fetchall()


def git(*args):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.run(["git", *identity, *args], check=True, capture_output=True, encoding="utf-8").stdout.strip()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def reply(self, status, body, headers=None):
        """Send bytes as they are, and anything else as JSON."""
        self.send_response(status)
        if not isinstance(body, bytes):
            body = json.dumps(body).encode()
            self.send_header("Content-Type", "application/json")
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


@contextmanager
def serve(handler):
    """Serve a Handler class on a free loopback port, and yield its URL."""
    with _Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
