"""A verdict counts only if the server read the whole request, and answered in time."""

import random
import threading
import time

import pytest
from faker import Faker

from tests.support import Handler, query, serve
from tests.support.fake_anthropic import Message, verdict
from tests.support.judged import cases, configure, judged_project, run

LOCAL = 'cheap = "openai:local"\nstrict = "openai:local"\n'


@pytest.fixture
def api(monkeypatch):
    with judged_project(monkeypatch) as fake:
        yield fake


def prose(locale, size=100_000):
    fake = Faker(locale)
    fake.seed_instance(0)
    return fake.text(size).encode()[:size].decode(errors="ignore")


def counting(**usage):
    return lambda asked: Message(verdict("pass"), usage={"output_tokens": 20, **usage})


@pytest.mark.parametrize(("settings", "options"), [("", []), ("", ["--batch"]), (LOCAL, [])])
def test_a_pass_on_input_that_was_cut_is_an_error(api, settings, options):
    configure(f"spot_check = 0\n{settings}")
    cases("Some filler here. " * 5500, "More filler here. " * 5500)
    api.answer = counting(input_tokens=4096)

    results = run(*options, code=3).json["results"]

    assert ["read only 4,096 tokens" in result["reason"] for result in results] == [True, True]
    assert query("SELECT * FROM opinions") == []


@pytest.mark.parametrize("locale", ["en_US", "zh_CN", "he_IL", "th_TH"])
def test_a_cut_is_seen_in_any_script(api, locale):
    cases(prose(locale))
    api.answer = counting(input_tokens=2050)

    assert "cut the input" in run(code=3).json["results"][0]["reason"]


@pytest.mark.parametrize(
    ("text", "usage"),
    [
        (lambda: "word " * 8000, {"input_tokens": 30, "cache_read_input_tokens": 16_300}),
        (lambda: "word " * 8000, {"input_tokens": 600, "cache_creation_input_tokens": 15_700}),
        (lambda: "word " * 8000, {"input_tokens": 0}),
        (lambda: "=" * 20_000 + " " * 20_000 + "a" * 5000, {"input_tokens": 1024}),
        (lambda: "ありがとうございます" * 1500, {"input_tokens": 3300}),
        (lambda: prose("th_TH", 40_000), {"input_tokens": 6000}),
        (
            lambda: " ".join(random.Random(0).choices(["internationalization", "responsibilities"], k=2000)),
            {"input_tokens": 4300},
        ),
    ],
)
def test_text_that_takes_few_tokens_is_no_cut(api, text, usage):
    """The judge sees each text twice, as the request and as the reply."""
    cases(text())
    api.answer = counting(**usage)

    assert run(code=0).json["passed"] == 1


@pytest.mark.parametrize("settings", ["", LOCAL])
@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\n\r\n", b"HTTP/1.1 200 OK\r\nX-Wait: "], ids=["body", "headers"])
def test_a_reply_that_drips_meets_the_timeout(api, monkeypatch, settings, start):
    hung_up, over = threading.Event(), threading.Event()

    class Dripping(Handler):
        def do_POST(self):
            self.body()
            self.close_connection, give_up = True, time.monotonic() + 10
            try:
                self.wfile.write(start)
                while not over.wait(0.01) and time.monotonic() < give_up:
                    self.wfile.write(b" ")
            except OSError:
                hung_up.set()

    configure(f"timeout = 0.4\n{settings}")
    cases("good")
    with serve(Dripping) as url:
        for name in ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"):
            monkeypatch.setenv(name, url)
        try:
            assert "[judge] timeout" in run(code=3).json["results"][0]["reason"]
            assert not start.endswith(b"\n") or hung_up.wait(5)
        finally:
            over.set()
