"""What finished is kept: after Ctrl-C, kill -9, two runs at once or an outage."""

import json
import signal
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest

from tests.support import git, heed_ctrl_c, query, spawn, tracemine, write
from tests.support.fake_langfuse import FakeLangfuse
from tests.support.running import cases, http_agent, python_agent

INSTANT = 'def answer(request): return {"output": "ok"}'


class Stalling:
    """Answers so many calls, and holds the rest until it is released."""

    def __init__(self, answers):
        self.answers, self.stalled, self.released = iter(range(answers)), threading.Semaphore(0), threading.Event()

    def __call__(self, request):
        if next(self.answers, None) is None:
            self.stalled.release()
            self.released.wait(60)
        return {"output": "ok"}

    def wait_for(self, workers):
        assert all(self.stalled.acquire(timeout=60) for _ in range(workers))


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize(("name", "code"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_a_stopped_run_keeps_what_ended_and_resumes_with_no_loss_or_duplicate(name, code):
    agent = Stalling(7)
    cases(*[{}] * 10)
    with http_agent(agent) as seen:
        process = spawn("run", "--trials", 2, preexec_fn=heed_ctrl_c)
        agent.wait_for(4)
        assert "still going in another process" in tracemine("run", "--resume", code=2).err
        process.send_signal(getattr(signal, name))
        _, err = process.communicate(timeout=60)
        assert (process.returncode, query("SELECT sum(passed), count(*) FROM results")) == (code, [(7, 20)])
        assert "Traceback" not in err
        agent.released.set()

        resumed = tracemine("run", "--resume", "--json").json

    assert (resumed["passed"], resumed["finished"]) == (20, True)
    assert query("SELECT count(*), count(DISTINCT run_id) FROM results") == [(20, 1)]
    assert Counter(Counter(request["trial_id"] for request in seen).values()) == {1: 16, 2: 4}


def test_a_run_is_not_resumed_at_another_commit():
    python_agent('def answer(request): return {"output": "ok", "tool_calls": ["live"]}', 'tools = "replay"')
    cases({"tools": []}, {"tools": []})
    git("init")
    git("commit", "--allow-empty", "-m", "first")
    tracemine("run", code=3)
    git("commit", "--allow-empty", "-m", "second")

    assert "began at another commit" in tracemine("run", "--resume", code=2).err


def test_two_runs_at_once_lose_no_row():
    python_agent(INSTANT)
    cases(*[{}] * 600)

    both = [spawn("run", "--json") for _ in range(2)]

    assert [json.loads(process.communicate(timeout=60)[0])["passed"] for process in both] == [600, 600]
    assert query("SELECT count(*) FROM results GROUP BY run_id") == [(600,), (600,)]


def test_a_key_that_the_agent_lets_slip_is_graded_but_not_stored(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "plum-tree-walrus")
    python_agent("""
        import os
        def answer(request):
            key = os.environ["SHOP_API_KEY"]
            assert request["input"] == "hi", key
            return {"output": f"ok {key}", "tool_calls": [{"name": "env", "result": {"key": key}}]}
    """)
    cases({"must_not_include": "plum-tree"}, {"input": "crash"})

    result = tracemine("run", code=1)

    stored = b"".join(path.read_bytes() for path in Path(".tracemine").iterdir())
    assert b"walrus" not in stored + result.out.encode()


def test_scores_are_pushed_after_a_run_unless_it_says_no_push(monkeypatch):
    python_agent(INSTANT)
    cases({})
    with FakeLangfuse() as langfuse:
        for name, value in langfuse.env.items():
            monkeypatch.setenv(name, value)
        tracemine("run", "--no-push")
        assert not langfuse.scores

        pushed = tracemine("run", "--json").json["push"]

    assert (pushed["delivered"], pushed["waiting"]) == (len(langfuse.scores), 0)
    assert langfuse.scores


def test_an_outage_does_not_change_the_verdict():
    python_agent(INSTANT)
    cases({})
    write(".env", "LANGFUSE_PUBLIC_KEY=pk-lf-test\nLANGFUSE_SECRET_KEY=sk-lf-test\n")

    assert "waiting" in tracemine("run", code=0).err


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_kill_9_loses_no_trial_however_quick():
    python_agent("""
        import os, time
        def answer(request):
            if request["input"] == "die":
                os.kill(os.getppid(), 9)
                time.sleep(60)
            return {"output": "ok"}
    """)
    cases(*[{"id": f"c{n:03}"} for n in range(400)], {"id": "last", "input": "die"})

    spawn("run", "--concurrency", 1).communicate(timeout=60)

    assert query("SELECT count(*) FROM trials") == [(400,)]
