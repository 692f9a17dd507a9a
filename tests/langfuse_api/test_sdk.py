"""The SDK's typed client."""

import threading
from contextlib import suppress

import pytest

from tests.support import Handler, serve
from tracemine.config import load_project
from tracemine.langfuse_api.client import Client, LangfuseError
from tracemine.langfuse_api.sdk import typed_client


def test_a_reply_that_drips_meets_the_timeout(monkeypatch):
    over = threading.Event()

    class Dripping(Handler):
        def do_GET(self):
            self.close_connection = True
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                for _ in range(1000):
                    if over.wait(0.01):
                        break
                    self.wfile.write(b" ")

    with serve(Dripping) as url:
        for name, value in {"BASE_URL": url, "PUBLIC_KEY": "pk-lf-a", "SECRET_KEY": "sk-lf-b"}.items():
            monkeypatch.setenv(f"LANGFUSE_{name}", value)
        with (
            Client(load_project().langfuse) as client,
            pytest.raises(LangfuseError, match="did not answer in time"),
            typed_client(client, 0.3) as api,
        ):
            api.health.health()
        over.set()
