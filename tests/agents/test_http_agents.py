"""HTTP agents: each answer is its own request's, a rate limit is waited out, and passwords stay private."""

import json
import socket
import ssl
import subprocess
import threading
import time
from urllib.request import urlopen

import pytest

from tests.support import Handler, serve, tracemine, write
from tests.support.running import cases, http_agent, outcomes, reasons, stored_reply

ECHOES = [{"input": word, "must_include": word} for word in ("one", "two", "three")]


@pytest.mark.parametrize("status", [100, 102, 103, 199])
def test_an_interim_status_is_not_taken_for_the_reply(status):
    def answer(request):
        request["handler"].wfile.write(b"HTTP/1.1 %d Wait\r\nLink: </a>\r\n\r\n" % status * 2)
        time.sleep(0.03)
        return {"output": request["input"]}

    cases(*ECHOES)
    with http_agent(answer) as seen:
        assert outcomes(tracemine("run", "--json", "--concurrency", 1)) == ["pass"] * 3

    assert len(seen) == 3


def test_neither_a_late_nor_a_second_reply_answers_the_next_case():
    given_up = threading.Event()

    def answer(request):
        if request["input"] == "one":
            given_up.wait(30)
        given_up.set()
        body = json.dumps({"output": request["input"]}).encode()
        request["handler"].wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body) * 2)

    cases(*ECHOES)
    with http_agent(answer, "timeout = 0.5"):
        assert outcomes(tracemine("run", "--json", "--concurrency", 1, code=3)) == ["error", "pass", "pass"]


@pytest.mark.parametrize("sent", [b"", b'HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"output": "ok"}'])
def test_a_request_whose_reply_breaks_off_is_not_sent_again(sent):
    def answer(request):
        if request["input"] == "hi":
            return {"output": "ok"}
        request["handler"].wfile.write(sent)
        request["handler"].close_connection = True
        return None

    cases({}, {"input": "refund"})
    with http_agent(answer) as seen:
        assert "broke off its reply" in reasons(tracemine("run", "--json", "--concurrency", 1, code=3))[1]

    assert len(seen) == 2


def test_a_rate_limit_is_waited_out_by_every_worker_and_is_not_the_agents_time():
    times = []

    def answer(request):
        times.append(time.monotonic())
        if times[-1] - times[0] < 1:
            return request["handler"].reply(429, {"error": "busy"}, {"Retry-After": "1"})
        return {"output": "ok"}

    cases(*[{}] * 6)
    with http_agent(answer, "timeout = 0.9") as seen:
        assert outcomes(tracemine("run", "--json")) == ["pass"] * 6

    assert len(seen) <= 6 + 4
    assert stored_reply()["seconds"] < 1


@pytest.mark.parametrize(
    ("headers", "requests"), [({}, 2 + 5), ({"Retry-After": "soon"}, 2 + 5), ({"Retry-After": 3600}, 5)]
)
def test_the_wait_for_a_limit_that_never_lifts_is_bounded_for_the_whole_run(monkeypatch, headers, requests):
    monkeypatch.setattr("tracemine.agents.http.PAUSES", (0.01, 0.01))
    cases(*[{}] * 5)
    with http_agent(lambda request: request["handler"].reply(429, b"no quota", headers)) as seen:
        result = tracemine("run", "--json", "--concurrency", 1, code=3)

    assert reasons(result) == ["the agent answered HTTP 429: no quota"] * 5
    assert len(seen) == requests


@pytest.mark.parametrize("shown_by", ["replay", "report", "state"])
def test_an_agent_that_acted_before_its_429_is_not_asked_again(shown_by):
    def answer(request):
        if shown_by == "replay":
            urlopen(request["tools_url"], b'{"name": "refund", "args": {}}').close()
        write("state.json", {"refunds": 1})
        request["handler"].reply(429, {"tool_calls": [{"name": "refund"}] if shown_by == "report" else []})

    write("state.json", {"refunds": 0})
    cases({"replay": {"tools": [{"name": "refund"}]}, "state": {"expect_state": {"refunds": 1}}}.get(shown_by, {}))
    hooks = '[environment]\nreset = {command = ["true"]}\nread = {command = ["cat", "state.json"]}'
    with http_agent(answer, f'tools = "{"replay" if shown_by == "replay" else "live"}"\n{hooks}') as seen:
        assert "the agent answered HTTP 429 after it had acted" in reasons(tracemine("run", "--json", code=3))[0]

    assert len(seen) == 1


def use_proxy(monkeypatch, scheme, url):
    monkeypatch.setenv(f"{scheme}_proxy", url)
    monkeypatch.setenv("no_proxy", "localhost")
    cases({})


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_an_https_proxy_gets_nothing_in_clear_text(monkeypatch, scheme):
    heard = []

    def listen():
        with server.accept()[0] as wire:
            heard.append(wire.recv(65536))

    write("tracemine.toml", f'[agent]\nurl = "{scheme}://agent.invalid/"')
    with socket.create_server(("127.0.0.1", 0)) as server:
        use_proxy(monkeypatch, scheme, f"https://me:hunter2@127.0.0.1:{server.getsockname()[1]}")
        threading.Thread(target=listen, daemon=True).start()
        assert "hunter2" not in tracemine("run", code=3).out

    assert heard[0].startswith(b"\x16\x03"), "a TLS handshake"


def test_an_https_proxy_and_an_https_agent_are_trusted_through_a_private_ca(monkeypatch):
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "ca.pem"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    subprocess.run(["openssl", "req", "-x509", *key, *subject], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("ca.pem", "key.pem")
    logins = []

    class Secure(Handler):
        def setup(self):
            self.request = tls.wrap_socket(self.request, server_side=True)
            super().setup()

        def do_POST(self):
            self.body()
            logins.append(self.headers["Proxy-Authorization"])
            self.wfile.write(b"HTTP/1.1 103 Early Hints\r\n\r\n")
            self.reply(200, {"output": "ok"})

    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    with serve(Secure) as url:
        use_proxy(monkeypatch, "http", url.replace("http://", "https://me:hunter2@"))
        for agent in ("http://agent.invalid/", url.replace("http:", "https:")):
            monkeypatch.setenv("AGENT_URL", agent)
            tracemine("run")

    assert logins == ["Basic bWU6aHVudGVyMg==", None]
