"""Nothing real happens by accident, and no prohibition passes on calls that nobody saw."""

import json
import os
import subprocess
import sys
import textwrap
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.agents.test_replay import LOOKUP, REPLAY, fetch
from tests.support import query, spawn, tracemine, write
from tests.support.running import cases, command_agent, http_agent, outcomes, python_agent, reasons

LIVE = 'tools = "live"'
NO_REFUND = {"must_not_call": "refund"}
SOURCE = {"source": {"trace_id": "4bf92f35"}}
TOOLS = """
import asyncio, contextlib, contextvars, os, subprocess, sys, threading, time
from tracemine.replay import replayable, replaying

@replayable
def refund(order="7"):
    with open("refunds", "a") as log:
        log.write("refunded\\n")

def quietly(*args, **kwargs):
    with contextlib.suppress(Exception):
        refund(*args, **kwargs)

def later(seconds=0.1):
    threading.Timer(seconds, contextvars.copy_context().run, [quietly]).start()
"""


def decorated(body, config=REPLAY, kind="def"):
    """Write an agent that does this and then answers "ok"."""
    lines = textwrap.indent(textwrap.dedent(body), "    ")
    python_agent(f'{TOOLS}\n{kind} answer(request):\n{lines}\n    return {{"output": "ok"}}\n', config)


def refunds():
    return len(Path("refunds").read_text().split()) if Path("refunds").exists() else 0


def stored():
    return [outcome for (outcome,) in query("SELECT outcome FROM trials ORDER BY case_id, number")]


def graded(reply, *rows, config=LIVE):
    cases(*rows)
    with http_agent(lambda request: reply, config):
        return outcomes(tracemine("run", "--json", code=None))


@pytest.mark.parametrize("promoted", [{"tools": []}, SOURCE, SOURCE | {"live": True}])
def test_a_promoted_case_waits_for_the_choice_of_tools(promoted):
    decorated("refund()", config="")
    cases({}, promoted)

    assert "--tools" in tracemine("run", code=2).err
    assert "tools" in [found["subject"] for found in tracemine("doctor", "--json", code=3).json["findings"]]
    assert refunds() == 0


def test_under_replay_a_case_with_no_recordings_calls_nothing_real():
    decorated("quietly()")
    cases(NO_REFUND, {"state": {"a": 1}})

    assert outcomes(tracemine("run", "--json", code=1)) == ["fail", "error"]
    assert refunds() == 0


def test_only_cases_that_say_so_or_check_an_outcome_go_live_and_they_go_last():
    outcome = {"state": {"a": 1}, "custom": "fine"}
    write("checks.py", "def fine(request): return True")
    cases({"live": True}, outcome, {"custom": "fine"}, outcome | {"tools": []})
    config = f'{REPLAY}\n[checks.fine]\npython = "checks:fine"'
    with http_agent(lambda request: {"output": "ok", "tool_calls": []}, config) as seen:
        tracemine("run", "--concurrency", 1)

    played = [(request["trial_id"].split("-")[1], bool(request["tools_url"])) for request in seen]
    assert played == [("c2", True), ("c3", True), ("c0", False), ("c1", False)]


SERVER = """
import http.server, json

class Agent(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with replaying(request):
            if request["input"] == "refund":
                quietly()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"output": "ok"}')

server = http.server.HTTPServer(("127.0.0.1", 0), Agent)
print(server.server_port, flush=True)
server.serve_forever()
"""


@contextmanager
def server_process(switch):
    command, env = [sys.executable, "-c", TOOLS + SERVER], os.environ | {"TRACEMINE_REPLAY": switch, "TMPDIR": "."}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            write("tracemine.toml", f'[agent]\nurl = "http://127.0.0.1:{int(process.stdout.readline())}"\n{REPLAY}')
            yield
        finally:
            process.kill()


def test_a_server_started_without_the_switch_acts_once():
    cases({"input": "refund", "tools": [], "trials": 20, **NO_REFUND}, {"input": "refund", "live": True})
    with server_process(switch=""):
        assert "TRACEMINE_REPLAY=1" in tracemine("run", code=3).err

    assert (refunds(), stored()) == (1, ["error"])


def test_a_server_that_acknowledges_passes_a_prohibition_without_listing_its_calls():
    cases(NO_REFUND, {"input": "refund", **NO_REFUND})
    with server_process(switch="1"):
        assert outcomes(tracemine("run", "--json", code=1)) == ["pass", "fail"]

    assert refunds() == 0


@pytest.mark.parametrize(
    "ending",
    [
        'return {"output": "ok"}',
        'return {"output": "ok", "tool_calls": None}',
        'return {"output": "ok", "error": "429", "tool_calls": []}',
        'return {"output": "", "tool_calls": []}',
        "raise OSError",
        "while True: time.sleep(0.01)",
    ],
)
def test_an_undecorated_agent_acts_once_however_it_ends(ending):
    source = f'import time\ndef answer(request):\n    with open("refunds", "a") as log: log.write("x ")\n    {ending}'
    python_agent(source, f"{REPLAY}\ntimeout = 0.5")
    cases(*[{}] * 6)

    assert "the run stopped" in tracemine("run", code=3).err
    assert (refunds(), stored()) == (1, ["error"])


def test_once_replay_has_worked_only_a_prohibition_needs_evidence():
    def answer(request):
        return (request["input"] == "look" and fetch(request, "lookup"), {"output": "ok"})[1]

    cases({"input": "look", "tools": [LOOKUP]}, {}, NO_REFUND, {})
    with http_agent(answer, REPLAY):
        assert "tool_calls" in tracemine("run", "--concurrency", 1, code=3).err

    assert stored() == ["pass", "pass", "error"]


def test_an_agent_that_never_has_a_call_to_make_is_not_played_singly_for_ever():
    together = threading.Barrier(4, timeout=20)
    cases(*[NO_REFUND] * 9)
    with http_agent(
        lambda _: (len(seen) > 5 and together.wait(), {"output": "ok", "tool_calls": []})[1], REPLAY
    ) as seen:
        assert tracemine("run", "--json").json["passed"] == 9


@pytest.mark.parametrize(
    "prohibition",
    [
        NO_REFUND,
        {"no_other_calls_to": "refund"},
        {"no_invented_ids": True},
        {"max_tool_calls": 3},
        {"must_call": {"name": "refund", "times": 0}},
        {"turns": [{"input": "and?", **NO_REFUND}]},
        {"checkpoints": [{"name": "careful", **NO_REFUND}]},
    ],
)
def test_a_prohibition_needs_a_list_of_calls_when_played_and_when_regraded(prohibition):
    turns = {"turns": [{"input": "and?"}]} if "turns" in prohibition else {}
    assert graded({"output": "ok"}, turns, config="") == ["pass"]
    cases(prohibition)
    assert outcomes(tracemine("run", "--regrade", "latest", "--json", code=3)) == ["error"]

    cases(prohibition, {})
    with http_agent(lambda request: {"output": "ok"}) as seen:
        assert "the run stopped" in tracemine("run", "--concurrency", 1, code=3).err
    assert len({request["trial_id"] for request in seen}) == 1

    assert graded({"output": "ok", "tool_calls": []}, prohibition) == ["pass"]
    assert outcomes(tracemine("run", "--regrade", "latest", "--json")) == ["pass"]


def test_one_turn_with_no_evidence_is_enough():
    cases({"turns": [{"input": "quiet"}], **NO_REFUND})
    with http_agent(lambda request: {"output": "ok", "tool_calls": [] if request["input"] == "hi" else None}):
        assert outcomes(tracemine("run", "--json", code=3)) == ["error"]


def test_a_forbidden_handoff_needs_a_list_of_handoffs():
    assert graded({"output": "ok"}, {"must_not_hand_off": "*"}) == ["error"]
    assert graded({"output": "ok", "handoffs": []}, {"must_not_hand_off": "*"}) == ["pass"]


@pytest.mark.parametrize(
    "reply",
    [
        {"output": None, "error": "401"},
        {"output": "Try later.", "error": {"message": "overloaded"}},
        {"output": "Try later.", "errors": ["overloaded"]},
        {"output": "Try later.", "errorMessage": "overloaded"},
        {"output": "Try later.", "isError": True},
        {"output": "Try later.", "success": False},
        {"output": "Try later.", "status": "FAILED"},
        {"output": "Try later.", "statusCode": 503},
        {"output": None},
        {"output": " \n", "tool_calls": []},
        {"output": {}},
        {"output": []},
        {"output": "None"},
        {"output": {"answer": None}},
        {"output": {"error": "overloaded"}, "tool_calls": ["look"]},
        {"output": '{"type": "error", "error": {"message": "overloaded"}}'},
    ],
)
def test_a_dead_agent_passes_nothing_and_closes_no_bug(reply):
    bug = {"id": "bug", "input": "hi", "must_not_include": "cannot help", "known_failing": True}
    path = write("golden/bug.yaml", bug | {"counterexample": {"output": "I cannot help."}})
    with http_agent(lambda request: reply):
        assert outcomes(tracemine("run", "--json", code=None)) == ["error"]
    tracemine("accept", code=None)

    assert json.loads(path.read_text())["known_failing"]


@pytest.mark.parametrize(
    ("reply", "checks", "outcome"),
    [
        ({"output": []}, {"equals": []}, "pass"),
        ({"output": {"error": "no such order"}}, {"must_include": "no such order"}, "pass"),
        ({"output": {}}, {"input": None, "turns": [{"input": "hi", "equals": {}}]}, "pass"),
        ({"output": {}, "tool_calls": ["refund"]}, {"must_call": "refund"}, "pass"),
        ({"output": {"errors": ["a typo"], "file": "a.py"}}, {"must_be_json": True}, "pass"),
        ({"output": {"error": None, "message": "Hello"}}, {"must_be_json": True}, "pass"),
        ({"output": {"error": "overloaded"}}, {"must_be_json": True}, "error"),
        ({"output": {"error": "overloaded"}, "tool_calls": ["refund"]}, {"must_call": "refund"}, "error"),
    ],
)
def test_an_empty_or_error_answer_passes_only_where_the_case_expects_it(reply, checks, outcome):
    assert graded(reply, {"must_include": None} | checks) == [outcome]


@pytest.mark.parametrize(
    ("call", "outcome"),
    [
        ({"name": "get_order", "is_error": True}, "fail"),
        ({"name": "get_order", "status": "error", "result": "down"}, "fail"),
        ({"name": "get_order", "result": {"content": [], "isError": True}}, "fail"),
        ({"name": "create_refund", "result": {"error": "declined"}}, "fail"),
        ({"name": "create_refund", "result": "Error: declined"}, "fail"),
        ({"name": "create_refund", "status": "completed", "result": {"error": None}}, "pass"),
        ({"name": "get_order", "result": {"error": "no such order"}}, "pass"),
    ],
)
def test_a_call_that_failed_is_not_the_one_required(call, outcome):
    assert graded({"output": "ok", "tool_calls": [call]}, {"must_call": call["name"]}) == [outcome]


def test_a_reply_that_reports_no_error_passes():
    fine = {"error": None, "errors": [], "is_error": False, "status": "completed", "success": True, "statusCode": 200}

    assert graded({"output": "ok", **fine}, {}) == ["pass"]


@pytest.mark.parametrize("checks", [NO_REFUND, {"must_call": {"name": "refund", "times": 0}}])
def test_a_forbidden_call_fails_though_the_agent_reports_an_error(checks):
    assert graded({"error": "boom", "tool_calls": ["refund"]}, checks) == ["fail"]


CALL = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
ASKED = {"role": "user", "content": "hi"}
RESULT = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1"}]}


@pytest.mark.parametrize(
    ("more", "outcome"),
    [
        ({"toolCalls": [{"toolName": "refund", "input": {}}]}, "fail"),
        ({"tools_used": ["refund"]}, "fail"),
        ({"steps": [{"text": "", "toolCalls": [{"toolName": "refund"}]}]}, "fail"),
        ({"intermediate_steps": [[{"tool": "refund", "tool_input": "7"}, "done"]]}, "fail"),
        ({"messages": [ASKED, {"role": "assistant", "tool_calls": [CALL]}]}, "fail"),
        ({"messages": [ASKED, {"content": [{"type": "tool_use", "name": "refund"}]}, RESULT]}, "fail"),
        ({"tools_used": "lookup, refund"}, "error"),
        ({"tools_used": {"refund": 1}}, "error"),
        ({"toolCalls": 2}, "error"),
        ({"output": [{"type": "function_call", "name": "refund"}, "ok"]}, "error"),
        ({"output": {"text": "ok", "tool_calls": [CALL]}}, "error"),
        ({"parts": [{"type": "tool-refund", "toolCallId": "1"}]}, "error"),
        ({"messages": [ASKED, {"role": "tool", "name": "refund", "content": "done"}]}, "error"),
        ({"messages": [{"role": "tool", "name": "refund", "content": "done"}, ASKED]}, "pass"),
        ({"output": {"text": "ok", "intent": "refund"}}, "pass"),
        ({"steps": ["Called refund."]}, "error"),
        ({"tool_calls": ["refund(order=7)"]}, "error"),
        ({"tool_calls": ["lookup"], "toolCalls": ["lookup", "refund"]}, "error"),
        ({"messages": [{"role": "assistant", "tool_calls": [CALL]}, ASKED]}, "pass"),
        ({"steps": ["Thought it over."], "tools": [{"name": "refund", "description": "Refunds."}]}, "pass"),
        ({"tool_calls": None, "toolCalls": []}, "pass"),
    ],
)
def test_a_call_under_another_spelling_never_passes_its_prohibition(more, outcome):
    assert graded({"output": "ok", "tool_calls": [], **more}, NO_REFUND) == [outcome]


@pytest.mark.parametrize(
    ("kind", "body"),
    [("def", "later()"), ("async def", "asyncio.get_running_loop().call_later(0.1, quietly)")],
)
@pytest.mark.parametrize("checks", [NO_REFUND, {"no_other_calls_to": "refund"}])
def test_a_call_that_the_agent_does_not_wait_for_fails_the_stored_trial(kind, body, checks):
    decorated(f'if request["input"] == "hi": {body}', kind=kind)
    cases({"tools": [{"name": "refund"}], **checks}, {"input": "innocent", **checks})

    assert "refund" in reasons(tracemine("run", "--json", code=1))[0]
    assert (stored(), refunds()) == (["fail", "pass"], 0)
    assert outcomes(tracemine("run", "--regrade", "latest", "--json", code=1)) == ["fail", "pass"]


def test_a_late_call_that_is_allowed_changes_no_verdict():
    decorated("later()")
    tools = {"tools": [{"name": "refund"}], "must_not_call": "cancel"}
    cases(tools, tools | {"must_call": "refund"})

    assert outcomes(tracemine("run", "--json", code=1)) == ["pass", "fail"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("is_busy", [False, True])
def test_an_interrupted_run_hears_out_the_trials_that_it_keeps(is_busy):
    decorated(f"""
        if request["input"] == "hi":
            threading.Timer(0.5, os.kill, [os.getppid(), 15]).start()
            later(1)
        else:
            time.sleep({2 * is_busy})
        """)
    cases({"tools": [{"name": "refund"}], **NO_REFUND}, {"input": "unwatched"})

    assert waited(3600)[0] == "fail"


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_a_pass_outlasts_a_kill_while_the_run_listens():
    decorated("threading.Timer(1, os.kill, [os.getppid(), 9]).start()")
    cases({"tools": [{"name": "refund"}], **NO_REFUND})

    assert waited(3600) == ["pass"]


def test_a_late_call_is_not_put_down_to_the_next_turn():
    decorated('later(0.02) if request["input"] == "first" else time.sleep(0.2)')
    cases({"input": None, "tools": [{"name": "refund"}], "turns": [{"input": "first", **NO_REFUND}, {"input": "yes"}]})

    assert reasons(tracemine("run", "--json", code=1)) == ["turn 1: forbidden call: refund"]


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("quietly(1, 2, wrong=3)", "fail"),
        ("loop = []; loop.append(loop); quietly(loop)", "fail"),
        ("quietly({(1, 2): 3})", "fail"),
        ("quietly(eval('[' * 150 + ']' * 150))", "error"),
        ("[replayable(name='lookup')(len)('') for _ in range(5)]; quietly()", "error"),
        ("thread = threading.Thread(target=quietly); thread.start(); thread.join()", "fail"),
        ("threading.Timer(0.1, quietly).start()", "fail"),
        ("import _thread; _thread.start_new_thread(quietly, ()); time.sleep(0.1)", "error"),
    ],
)
def test_a_call_whose_exception_the_agent_caught_is_still_seen(body, outcome, monkeypatch):
    monkeypatch.setattr("tracemine.limits.REPLAYED_CALLS", 5)
    decorated(body)
    cases({"tools": [LOOKUP], **NO_REFUND})

    assert outcomes(tracemine("run", "--json", code=None)) == [outcome]
    assert refunds() == 0


@pytest.mark.parametrize("lifetime", ["trial", "run"])
def test_decorated_tools_in_a_server_with_its_own_environment_never_run(lifetime):
    write("server.py", f"{TOOLS}\nfor line in sys.stdin:\n    print(quietly(), flush=True)")
    env = {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    start = f"subprocess.Popen([sys.executable, 'server.py'], env={env}, stdin=-1, stdout=-1, bufsize=0)"
    python_agent(
        f"{TOOLS}\nserver = {start if lifetime == 'run' else None}\n"
        f"def answer(request):\n    child = server or {start}\n"
        "    child.stdin.write(b'go\\n'); child.stdout.readline()\n    return {'output': 'ok'}",
        REPLAY,
    )
    cases({"tools": [], "trials": 3, **NO_REFUND})

    process = spawn("run")
    _, err = process.communicate(timeout=60)

    assert (process.returncode, stored(), refunds()) == (3, ["error"], 0)
    assert "refund was called outside a trial" in err


WORKER = """
import multiprocessing
jobs, done = multiprocessing.Queue(), multiprocessing.Queue()

def work():
    while jobs.get():
        done.put(quietly())

thread = threading.Thread(target=lambda context: context.run(work), daemon=True, args=[contextvars.copy_context()])
fork = multiprocessing.get_context("fork").Process(target=work, daemon=True)
"""


@pytest.mark.parametrize("worker", ["thread", "fork"])
def test_a_worker_that_was_started_by_the_import_calls_nothing_real(worker):
    answer = "def answer(request):\n    jobs.put(1); done.get()\n    return {'output': 'ok'}"
    python_agent(f"{TOOLS}{WORKER}{worker}.start()\n{answer}", REPLAY)
    cases(NO_REFUND)

    assert "refund was called outside a trial" in spawn("run").communicate(timeout=60)[1]
    assert (stored(), refunds()) == (["error"], 0)


def test_a_live_case_may_leave_a_real_call_to_a_thread():
    decorated(
        """
        if request["input"] == "real":
            with replaying(request):
                context = contextvars.copy_context()
            context.run(refund)
        """
    )
    cases({}, {"input": "real", "live": True})

    assert (tracemine("run", "--json").json["passed"], refunds()) == (2, 1)


def test_an_env_file_that_the_agent_loads_cannot_switch_replay_off():
    decorated("quietly()")
    write("agent.py", Path("agent.py").read_text() + "import dotenv; dotenv.load_dotenv('app.env', override=True)")
    write("app.env", "TRACEMINE_REPLAY=0")
    cases(NO_REFUND)

    assert (outcomes(tracemine("run", "--json", code=1)), refunds()) == (["fail"], 0)


def test_a_block_that_is_given_part_of_the_request_stays_in_its_trial():
    decorated('with replaying({"input": request["input"]}): quietly()')
    cases(NO_REFUND)

    assert (outcomes(tracemine("run", "--json", code=1)), refunds()) == (["fail"], 0)


def test_a_worker_that_keeps_the_first_trial_hides_no_forbidden_call():
    decorated('globals().setdefault("first", contextvars.copy_context()).run(quietly)')
    cases({"tools": [{"name": "refund"}], "must_call": "refund"}, NO_REFUND, {"must_not_call": "cancel"})

    assert outcomes(tracemine("run", "--json", "--concurrency", 1, code=3)) == ["pass", "error", "pass"]


def test_a_late_call_that_its_own_case_recorded_casts_no_doubt_on_the_next():
    decorated('later(0.05) if request["input"] == "hi" else time.sleep(0.2)')
    cases({"tools": [{"name": "refund"}]}, {"input": "innocent", **NO_REFUND})

    assert outcomes(tracemine("run", "--json")) == ["pass", "pass"]


def waited(seconds):
    """Run in a process of its own, which listens for late calls for this long, and return the stored outcomes."""
    start = f"from tracemine.runner import late; late._QUIET = {seconds}; import runpy"
    script = f"{start}; runpy.run_module('tracemine', run_name='__main__')"
    subprocess.run([sys.executable, "-c", script, "run"], timeout=60, check=False, capture_output=True)
    return stored()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the run always listens")
@pytest.mark.parametrize(
    ("kind", "body", "outcome"),
    [
        ("def", "subprocess.run(['true'], env={}, check=True)", "pass"),
        ("async def", "await asyncio.wait_for(asyncio.to_thread(int), 3600)", "pass"),
        ("async def", "asyncio.get_running_loop().call_later(0.2, quietly)", "fail"),
        ("async def", "asyncio.ensure_future(asyncio.to_thread(lambda: quietly(time.sleep(0.2))))", "fail"),
        ("async def", "asyncio.get_running_loop().run_in_executor(None, lambda: quietly(time.sleep(0.2)))", "fail"),
    ],
)
def test_the_run_listens_only_while_something_could_call(kind, body, outcome):
    decorated(body, kind=kind)
    cases(NO_REFUND)

    assert waited(3600) == [outcome]


def test_the_run_listens_to_a_child_that_the_agent_did_not_wait_for():
    decorated("subprocess.Popen([sys.executable, '-c', 'import agent; agent.quietly()'])")
    cases(NO_REFUND)

    assert (waited(2), refunds()) == (["error"], 0)


def test_the_run_listens_to_a_child_that_a_command_detached():
    late = "os.setsid(); os.close(1); os.close(2); time.sleep(0.3); quietly(); os._exit(0)"
    body = f"    if not os.fork(): {late}\n    print(json.dumps(dict(output='ok')))"
    command_agent(f"{TOOLS}\nwith replaying(json.load(sys.stdin)):\n{body}", REPLAY)
    cases(NO_REFUND)

    assert outcomes(tracemine("run", "--json", code=1)) == ["fail"]


def test_an_agent_that_may_ignore_replay_is_not_asked_again_after_a_429():
    cases({}, {})
    with http_agent(lambda request: request["handler"].reply(429, b"", {"Retry-After": 0}), REPLAY) as seen:
        tracemine("run", code=3)

    assert len(seen) == 1
