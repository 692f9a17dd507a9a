"""Every score is accounted for, whatever the server or the process does."""

import json
import random
import signal
import threading
import time
from pathlib import Path

import pytest

from tests.support import heed_ctrl_c, query, spawn, tracemine, write
from tests.support.fake_langfuse import Fault, writes
from tests.support.pushing import CASE, LIVE, SOURCE, connected, http_agent, named, posts, values


@pytest.fixture
def langfuse(monkeypatch):
    """Six scores and one trace wait for it."""
    with connected(monkeypatch) as fake, http_agent(monkeypatch):
        tracemine("run", "--no-push", code=1)
        yield fake


def counts(*options, code=0):
    report = tracemine("push", "--json", *options, code=code).json
    return report["delivered"], report["rejected"], report["waiting"]


def partly(fake, request, status_of):
    """Store the events for which status_of gives 201, and return the 207 that says so. None leaves one unmentioned."""
    fates = [(event, status_of(event)) for event in request.json["batch"]]
    with fake._lock:
        writes.store_scores(fake, [event for event, status in fates if status == 201])
    reply = {"successes": [], "errors": []}
    for event, status in fates:
        if status:
            entry = {"id": event["id"], "status": status, "message": "No", "error": '[{"message": "too odd"}]'}
            reply["successes" if status == 201 else "errors"].append(entry)
    return Fault(207, body=reply)


def on(path, fault):
    return lambda request: fault(request) if (request.method, request.path) == ("POST", path) else None


def test_a_207_is_read_event_by_event(langfuse):
    statuses = {"tracemine.answer": 400, "tracemine.trajectory": 500, "tracemine.passed": None}
    langfuse.fault = on("/ingestion", lambda r: partly(langfuse, r, lambda e: statuses.get(e["body"]["name"], 201)))

    assert counts(code=3) == (3, 1, 2)
    langfuse.fail()
    assert counts(code=3) == (2, 1, 0)
    assert "1 score rejected: 400 No: too odd" in tracemine("push", code=3).out
    assert "answer" not in values(langfuse)
    assert counts("--retry") == (1, 0, 0)
    assert len(langfuse.scores) == 6


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (Fault(401), "LANGFUSE_SECRET_KEY"),
        (Fault(403, body={"message": "Ingestion suspended"}), "Ingestion suspended"),
        (Fault(503), "Try again later"),
        (Fault(429, {"Retry-After": 7200}), "7,200 seconds"),
        (Fault(200, body=b"<html>Sign in</html>"), "LANGFUSE_BASE_URL"),
        (Fault(200, body=[]), "did not mention"),
        (Fault(), "Cannot reach"),
    ],
)
def test_what_is_not_the_scores_fault_leaves_them_waiting(langfuse, fault, advice):
    langfuse.fault = on("/ingestion", lambda request: fault)

    said = tracemine("push", code=3).out

    assert "6 scores" in said
    assert advice in said
    langfuse.fail()
    assert counts() == (6, 0, 0)


def test_without_keys_the_scores_wait(langfuse, monkeypatch):
    monkeypatch.delenv("LANGFUSE_SECRET_KEY")

    assert counts(code=3) == (0, 0, 6)
    assert "No Langfuse keys" in tracemine("push", code=3).out


@pytest.mark.parametrize("outage", ["hang", "rate limit"])
def test_an_outage_changes_no_verdict_and_the_next_run_catches_up(langfuse, monkeypatch, outage):
    monkeypatch.setattr("tracemine.delivery.push.BRIEF", 0.2)
    over = threading.Event()
    langfuse.fault = lambda request: Fault(429, {"Retry-After": 60}) if outage == "rate limit" else over.wait() and None

    said = tracemine("run", code=1).err
    over.set()

    assert "11 scores, 2 traces waiting" in said
    assert len(langfuse.requests) == 1
    monkeypatch.setattr("tracemine.delivery.push.BRIEF", 30)
    langfuse.fail()
    assert "16 scores, 3 traces delivered" in tracemine("run", code=1).err


def test_retry_after_is_obeyed_and_the_retry_is_the_same_to_the_byte(langfuse, monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    faults = iter([Fault(429, {"Retry-After": 42}), Fault(after=True)])
    langfuse.fault = on("/ingestion", lambda request: next(faults, None))

    assert counts() == (6, 0, 0)
    assert pauses[0] == 42
    assert len({request.body for request in posts(langfuse, "/ingestion")}) == 1


def test_a_refused_request_is_halved_until_the_culprit_is_alone(langfuse):
    langfuse.fault = on("/ingestion", lambda request: Fault(413) if b"tracemine.answer" in request.body else None)

    assert counts(code=3) == (5, 1, 0)


@pytest.mark.parametrize("batch", [1, 2, 250])
def test_a_score_that_always_upsets_the_server_holds_back_no_other(langfuse, monkeypatch, batch):
    monkeypatch.setattr("tracemine.delivery.push._BATCH_ITEMS", batch)
    langfuse.fault = on("/ingestion", lambda request: Fault(500) if b"tracemine.answer" in request.body else None)

    assert counts(code=3) == (5, 0, 1)
    assert "1 score waiting: 500" in tracemine("push", code=3).out


def test_a_route_that_is_down_is_not_asked_about_every_score(langfuse):
    tracemine("run", "--no-push", "--trials", 20, code=1)
    langfuse.fault = on("/ingestion", lambda request: Fault(500))

    assert counts(code=3)[0] == 0
    assert len(posts(langfuse, "/ingestion")) < 25


def test_scores_that_failed_before_go_after_new_ones(langfuse, monkeypatch):
    monkeypatch.setattr("tracemine.delivery.push._MOST_FAULTS", 1)
    monkeypatch.setattr("tracemine.delivery.push._BATCH_ITEMS", 1)
    langfuse.fault = on("/ingestion", lambda request: Fault(500) if b"tracemine.answer" in request.body else None)

    assert counts(code=3) == (5, 0, 1)


@pytest.mark.parametrize("hidden", [["/projects"], ["/projects", "/otel/v1/traces"]])
def test_a_gateway_that_hides_routes_stops_no_score(langfuse, hidden):
    langfuse.fault = lambda request: Fault(404) if request.path in hidden else None

    assert "a project that the server will not name" in tracemine("push", code=3 if hidden[1:] else 0).out
    assert len(langfuse.scores) == 6


@pytest.mark.parametrize("setting", [{"SSL_CERT_FILE": "absent.pem"}, {"ALL_PROXY": "gopher://me:hunter2@127.0.0.1:1"}])
def test_broken_network_settings_change_no_verdict(langfuse, monkeypatch, setting):
    write("steady_agent.py", "def answer(request):\n    return {'output': 'I refunded it.'}\n")
    write("tracemine.toml", f'{LIVE}python = "steady_agent:answer"\n')
    for name, value in {"AGENT_URL": "", "NO_PROXY": "", "LANGFUSE_BASE_URL": "https://127.0.0.1:1", **setting}.items():
        monkeypatch.setenv(name, value)

    said = tracemine("run", code=1).err

    assert "with these network settings" in said
    assert "hunter2" not in said


def test_a_run_does_not_wait_on_a_server_that_refuses_everything(langfuse, monkeypatch):
    monkeypatch.setattr("tracemine.delivery.push.BRIEF", 0.2)
    langfuse.fault = on("/ingestion", lambda request: time.sleep(0.05) or Fault(400))

    assert "waiting" in tracemine("run", code=1).err
    assert len(posts(langfuse, "/ingestion")) < 9


def test_a_broken_trace_route_does_not_hold_back_the_scores(langfuse):
    langfuse.fault = on("/otel/v1/traces", lambda request: Fault(500))

    report = tracemine("push", "--json", code=3).json

    assert (report["delivered"], report["traces"]["waiting"]) == (6, 1)


def test_verify_tells_accepted_from_visible(langfuse):
    langfuse.store["settings"]["drop"] = lambda body: body["name"] == "tracemine.answer"

    report = tracemine("push", "--verify", "--wait", 0, "--json", code=3).json
    assert (report["delivered"], report["accepted"], report["visible"], report["missing"]) == (6, 6, 5, 1)

    langfuse.store["settings"].clear()
    assert "6 scores, 1 trace visible" in tracemine("push", "--retry", "--verify").out


def test_verify_notices_a_change_that_was_not_stored(langfuse):
    tracemine("push")
    langfuse.store["settings"]["drop"] = lambda body: body["name"] == "tracemine.case_passes"
    tracemine("run", code=1)

    assert tracemine("push", "--verify", "--wait", 0, "--json", code=3).json["missing"] == 1


def test_a_score_that_changes_while_in_flight_is_sent_again(langfuse):
    changes = iter(["UPDATE outbox SET at = at + 1, body = json_set(body, '$.comment', 'new') WHERE kind = 'score'"])
    langfuse.fault = on("/ingestion", lambda request: query(next(changes, "SELECT 1 WHERE 0")) or None)

    tracemine("push")

    assert {score["comment"] for score in langfuse.scores.values()} == {"new"}


def test_a_comment_whose_reply_is_lost_is_written_once(langfuse):
    tracemine("promote", SOURCE["trace_id"], "--id", "tracking", "--must-include", "tracking", "--yes")
    langfuse.fault = on("/comments", lambda request: Fault(after=True))

    tracemine("push")

    assert len(langfuse.store["comments"]) == 1


def test_a_comment_on_a_trace_that_is_gone_spoils_nothing(langfuse):
    tracemine("promote", SOURCE["trace_id"], "--id", "tracking", "--must-include", "tracking", "--yes")
    langfuse.traces.clear()

    assert "comment was refused: 404" in tracemine("push").out
    assert tracemine("push").out == "Nothing waits for Langfuse.\n"


def test_two_pushes_at_once_send_everything_once(langfuse):
    # The first push is held in mid-request for as long as it takes the second to start.
    langfuse.fault = on("/ingestion", lambda request: time.sleep(0.5))

    pushes = [spawn("push", "--json") for _ in range(2)]

    assert sorted(json.loads(push.communicate()[0])["delivered"] for push in pushes) == [0, 6]
    assert [push.returncode for push in pushes] == [0, 0]
    assert len(posts(langfuse, "/ingestion")) == len(posts(langfuse, "/otel/v1/traces")) == 1


HALTING = """
import os, time

def answer(request):
    number = int(request["trial_id"].rsplit("-", 1)[1])
    while number > 110 and not os.path.exists("go on"):
        time.sleep(0.02)
    return {"output": "I refunded it." if number % 3 else "No.", "tool_calls": [{"name": "create_refund"}]}
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
@pytest.mark.parametrize(("stop", "path"), [("SIGINT", "/ingestion"), ("SIGKILL", "/otel/v1/traces")])
def test_a_run_that_is_stopped_while_it_sends_and_then_resumed_leaves_each_score_once(monkeypatch, stop, path):
    def stopping(request):
        langfuse.fail()
        running.send_signal(getattr(signal, stop))
        return Fault(after=True)

    with connected(monkeypatch) as langfuse:
        write("halting.py", HALTING)
        write("tracemine.toml", f'{LIVE}python = "halting:answer"\n')
        langfuse.fault = on(path, stopping)
        running = spawn("run", "--trials", 120, preexec_fn=heed_ctrl_c)
        running.communicate(timeout=120)
        assert named(langfuse, "passed")
        assert not {"case_passes", "pass_rate"} & values(langfuse).keys()
        Path("go on").touch()
        tracemine("run", "--trials", 120, "--resume", code=1)
        tracemine("push", "--verify", "--wait", 0)

    assert sorted(score["value"] for score in named(langfuse, "passed")) == [False] * 40 + [True] * 80
    assert {len(events) for events in langfuse.store["events"].values()} == {1}
    [experiment_id] = langfuse.store["experiments"]
    assert len(langfuse.store["items", experiment_id]) == 120
    assert (values(langfuse)["case_passes"], values(langfuse)["pass_rate"]) == (False, pytest.approx(2 / 3))


@pytest.mark.slow
def test_ten_thousand_scores_are_each_stored_once_through_faults_and_kills(monkeypatch):
    chance, dealt = random.Random(8), set()

    def mishap(request):
        if request.method != "POST":
            return None
        name = chance.choices(["429", "5xx", "207", "lost", "kill", "kill after", None], [2, 1, 2, 1, 1, 1, 16])[0]
        dealt.add(name)
        if name == "kill":
            pushing.kill()
        if name == "kill after":
            threading.Timer(chance.uniform(0, 0.03), pushing.kill).start()
        if name == "207" and request.path == "/ingestion":
            return partly(langfuse, request, lambda event: chance.choice([201, 201, 500, 429, None]))
        faults = {
            "429": Fault(429, {"Retry-After": 0}),
            "5xx": Fault(chance.choice([500, 502, 503]), after=chance.random() < 0.5),
            "lost": Fault(after=True),
            "kill": Fault(),
        }
        return faults.get(name)

    with connected(monkeypatch) as langfuse:
        write("steady_agent.py", "def answer(request):\n    return {'output': 'I refunded it.'}\n")
        write("tracemine.toml", f'{LIVE}python = "steady_agent:answer"\n')
        write("golden/more.jsonl", [CASE | {"id": f"case-{number}"} for number in range(1999)])
        tracemine("run", "--no-push", code=1)
        langfuse.fault = mishap
        for _ in range(50):
            pushing = spawn("push")
            pushing.communicate()
            if pushing.returncode == 0:
                break

    queued = {
        score_id: json.loads(body) for score_id, body in query("SELECT id, body FROM outbox WHERE kind = 'score'")
    }
    assert len(dealt) == 7
    assert len(queued) == 10_001
    assert {key: score["value"] for key, score in langfuse.scores.items()} == {k: s["value"] for k, s in queued.items()}
    assert {len(copies) for copies in langfuse.store["copies"].values()} == {1}
    assert {len(events) for events in langfuse.store["events"].values()} == {1}
    [experiment_id] = langfuse.store["experiments"]
    assert len(langfuse.store["items", experiment_id]) == 2000
    assert query("SELECT DISTINCT state FROM outbox") == [("accepted",)]
