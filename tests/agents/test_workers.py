"""The project's Python code runs in a process of its own, in the project's interpreter."""

import signal
import sys
import time
import venv
from pathlib import Path

import pytest

from tests.agents.test_replay import LOOKUP, REPLAY
from tests.support import spawn, tracemine, write
from tests.support.running import cases, outcomes, python_agent, reasons, stored_reply

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="elsewhere fewer of an agent's processes are reached"),
]

AGENT = """
import asyncio, ctypes, itertools, os, subprocess, time
from pathlib import Path
from tracemine.replay import replayable

@replayable
def lookup(): ...

def note(name):
    with open(name, "a") as log:
        log.write(f"{os.getpid()} ")

def wait_for(name):
    while not Path(name).exists():
        time.sleep(0.01)

def stubborn():
    while True:
        try:
            while True:
                note("beats"), time.sleep(0.01)
        except:
            pass

async def stubborn_task():
    while True:
        try:
            note("beats"), await asyncio.sleep(0.01)
        except:
            pass

def child():
    subprocess.run(["sh", "-c", "while :; do echo >> beats; sleep 0.01; done"])

def in_c():
    subprocess.Popen(["sh", "-c", "while :; do echo >> beats; sleep 0.01; done"])
    wait_for("beats")
    ctypes.PyDLL(None).sleep(600)

def leave():
    os._exit(0)

def crash():
    os.kill(os.getpid(), 9)

def quick(): ...

def innocent():
    note("begun"), wait_for("guilty"), time.sleep(0.1)

def answer(request):
    name, _, company = request["input"].partition(" ")
    if company:
        wait_for("begun"), note("guilty")
    if pending := globals()[name]():
        return pending
    return {"output": "ok"}
"""


def beats_have_stopped():
    time.sleep(0.1)
    before = Path("beats").read_text()
    time.sleep(0.1)
    return Path("beats").read_text() == before


@pytest.mark.parametrize("way", ["project", "setting", "active"])
def test_the_agent_and_its_check_run_in_an_environment_that_has_nothing_installed(way, monkeypatch):
    folder = Path(".venv" if way == "project" else "elsewhere").resolve()
    venv.create(folder, symlinks=True)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("VIRTUAL_ENV", str(folder) if way == "active" else sys.prefix)
    source = """
        import importlib.util, sys, tracemine
        from tracemine.replay import replayable
        lookup = replayable(name="lookup")(print)
        def answer(request):
            return {"output": f"ok {lookup()} {sys.prefix} {importlib.util.find_spec('pydantic')}"}
        @tracemine.check
        def looked(answer):
            return answer.tool_calls[0].name == "lookup" and answer.input == "hi"
    """
    setting = 'interpreter = "elsewhere"' if way == "setting" else ""
    python_agent(source, f'{REPLAY}\n{setting}\n[checks.looked]\npython = "agent:looked"')
    cases({"tools": [LOOKUP], "custom": "looked"})

    tracemine("run")

    assert stored_reply()["output"] == f"ok found {folder} None"


def test_an_interpreter_that_is_not_there_is_bad_input():
    python_agent(AGENT, 'interpreter = "nowhere/python"')
    cases({})

    assert "no Python at nowhere/python" in tracemine("run", code=2).err


def test_hooks_share_the_agents_modules_and_exit_handlers_run():
    source = """
        import atexit, pathlib
        store = {}
        atexit.register(pathlib.Path("flushed").touch)
        def reset(request): store.update(request["state"])
        def read(request): return store
        def answer(request):
            store["n"] += 1
            return {"output": "ok"}
    """
    python_agent(source, '[environment]\nreset.python = "agent:reset"\nread.python = "agent:read"')
    cases({"state": {"n": 1}, "expect_state": {"n": 2}})

    assert outcomes(tracemine("run", "--json", "--trials", 2)) == ["pass", "pass"]
    assert Path("flushed").exists()


@pytest.mark.parametrize("hang", ["stubborn", "child", "in_c"])
def test_a_deadline_ends_the_agent_before_the_next_trial(hang):
    watch = "\ndef watch():\n    before = Path('beats').read_text(); time.sleep(0.1)\n"
    python_agent(f"{AGENT}{watch}    assert Path('beats').read_text() == before", "timeout = 0.5")
    cases({"input": hang}, {"input": "watch"})

    result = tracemine("run", "--json", "--concurrency", 1, code=3)

    assert reasons(result) == ["the agent timed out after 0.5 s", ""]


@pytest.mark.parametrize("hang", ["stubborn", "stubborn_task", "child"])
def test_a_deadline_spares_a_trial_that_shares_the_worker(hang):
    more = """
def slow(): time.sleep(0.9)
def watch():
    note("begun")
    while True:
        before = Path("beats").read_text(); time.sleep(0.2)
        if Path("beats").read_text() == before: return
"""
    python_agent(AGENT + more, "timeout = 1.5")
    cases({"input": hang}, {"input": "slow"}, {"input": "watch"})

    assert outcomes(tracemine("run", "--json", "--concurrency", 2, code=3)) == ["error", "pass", "pass"]
    assert len(Path("begun").read_text().split()) == 1


@pytest.mark.parametrize(
    ("ending", "config", "reason", "outcome", "tries"),
    [
        ("leave", "", "the agent exited with status 0", "pass", 1),
        ("crash", REPLAY, "the agent exited with status -9", "pass", 2),
        ("crash", "", "shared its process", "error", 1),
    ],
)
def test_a_crash_is_an_error_and_only_replayed_trials_are_repeated(ending, config, reason, outcome, tries):
    python_agent(AGENT, config)
    cases({"input": "quick"}, {"input": f"{ending} together"}, {"input": "innocent"})

    result = tracemine("run", "--json", code=3)

    assert reason in reasons(result)[1]
    assert (outcomes(result)[2], len(Path("begun").read_text().split())) == (outcome, tries)


@pytest.mark.parametrize(("hang", "number"), [("stubborn", signal.SIGTERM), ("in_c", signal.SIGKILL)])
def test_the_worker_ends_with_the_runner(hang, number):
    python_agent(AGENT)
    cases({"input": hang})
    with spawn("run") as process:
        while not Path("beats").exists() and process.poll() is None:
            time.sleep(0.02)
        time.sleep(0.1)
        process.send_signal(number)
        process.communicate(timeout=30)

    assert beats_have_stopped()


def test_a_module_that_exits_as_it_loads_is_bad_input():
    write("tracemine.toml", '[agent]\npython = "agent:answer"')
    write("agent.py", "import os; os._exit(0)")
    cases({})

    assert "exited with status 0" in tracemine("run", code=2).err


def test_a_key_that_is_only_in_dotenv_is_named_when_the_agent_needs_it():
    python_agent('import os\nos.environ["SHOP_API_KEY"]')
    write(".env", "SHOP_API_KEY=not-a-real-key\n")
    cases({})

    said = tracemine("run", code=2).err

    assert "SHOP_API_KEY is in .env" in said
    assert "not-a-real-key" not in said
