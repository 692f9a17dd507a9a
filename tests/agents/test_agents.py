"""The three kinds of agent: what each is sent, and what is made of whatever it sends back."""

import json
import sys
import threading
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import spawn, tracemine, write
from tests.support.running import cases, command_agent, http_agent, outcomes, python_agent, reasons, stored_reply
from tracemine import limits
from tracemine.agents.connection import CallError
from tracemine.agents.replies import read_reply
from tracemine.langfuse_api.ids import traceparent
from tracemine.models.conversation import Reply


def test_the_agent_gets_the_conversation_and_never_the_checks(monkeypatch):
    call = {"name": "lookup", "args": {"id": 7}, "result": {"paid": True}}
    history = [{"role": "user", "content": "שלום"}, {"role": "assistant", "tool_calls": [call]}]
    cases({"history": history, "state": {"plan": "pro"}})
    with http_agent(lambda request: {"output": "ok"}) as seen:
        monkeypatch.setenv("AGENT_URL", Path("tracemine.toml").read_text().split('"')[1])
        Path("tracemine.toml").unlink()
        run_id = tracemine("run", "--json").json["run_id"]

    [request] = seen
    assert request.pop("headers")["traceparent"] == traceparent(run_id, "c0", 1)
    function = {"name": "lookup", "arguments": '{"id": 7}'}
    assert request == {
        "input": "hi",
        "messages": [
            {"role": "user", "content": "שלום"},
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": "call_2", "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": "call_2", "content": '{"paid": true}'},
            {"role": "user", "content": "hi"},
        ],
        "state": {"plan": "pro"},
        "tools_url": None,
        "trial_id": f"{run_id}-c0-1",
    }


@pytest.mark.parametrize(
    "call",
    [
        {"name": "refund", "args": {"id": "7"}, "error": False, "took_ms": 3},
        {"name": "refund", "args": '{"id": "7"}', "error": ""},
        {"id": "call_1", "type": "function", "function": {"name": "refund", "arguments": '{"id": "7"}'}},
        {"type": "tool_use", "name": "refund", "input": {"id": "7"}},
    ],
)
def test_a_call_is_read_however_it_is_spelt(call):
    cases({"must_call": {"name": "refund", "args": {"id": "7"}}})
    with http_agent(lambda request: {"output": "ok", "tool_calls": [call], "debug": [1], "handoffs": None}):
        assert outcomes(tracemine("run", "--json")) == ["pass"]


def test_odd_values_are_stored_without_harm():
    sent = (
        b'\xef\xbb\xbf{"output": "ok \\ud83d [/INST]", "cost": "0.25", "model": 4, "usage": {"n": NaN, "big": 1%s},'
        b' "handoffs": [{"to": "billing"}], "tool_calls": ["ping", {"name": "pay", "error": {"code": 5}}]}'
        % (b"0" * 30)
    )
    cases({"must_hand_off": "billing"})
    with http_agent(lambda request: sent):
        tracemine("run")

    reply = stored_reply()
    assert (reply["output"], reply["cost"], reply["model"]) == ("ok ? [/INST]", 0.25, "4")
    assert reply["tool_calls"] == [{"name": "ping"}, {"name": "pay", "error": '{"code": 5}'}]


_KEYS = st.sampled_from([*Reply.model_fields, "name", "args", "function", "error", "agent", "to"])
_SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5)
_JSON = st.recursive(_SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=4))


@given(_JSON, st.dictionaries(_KEYS, _JSON))
def test_any_json_is_either_a_storable_reply_or_an_error(output, rest):
    try:
        reply = read_reply(json.dumps({"output": output, **rest}).encode(), 1).reply
    except CallError as error:
        assert 'no "name"' in str(error)
    else:
        assert Reply.model_validate_json(reply.model_dump_json()) == reply


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [
        (500, b"<h1>ok, boom</h1>", "the agent answered HTTP 500: <h1>ok, boom</h1>"),
        (307, b"", "the agent redirects to /agent/"),
        (200, b"ok", "the agent did not send JSON: ok"),
        (200, b'{"answer": "ok"}', 'the agent must reply like {"output"'),
        (200, b'{"output": "ok", "tool_calls": [{"args": {}}]}', 'the agent sent a tool call with no "name"'),
        (200, b'{"output": ' + b"[" * 200 + b"]" * 200 + b"}", "the agent sent JSON nested more than"),
        (200, b" " * (limits.REPLY_BYTES + 1), "the agent sent more than 16 MB"),
    ],
    ids=["500", "redirect", "prose", "no output", "no name", "deep", "big"],
)
def test_an_unusable_reply_is_an_error_and_is_not_retried(status, body, reason):
    cases({})
    with http_agent(lambda request: request["handler"].reply(status, body, {"Location": "/agent/"})) as seen:
        assert reasons(tracemine("run", "--json", code=3))[0].startswith(reason)

    assert len(seen) == 1


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n"])
def test_the_deadline_holds_against_a_dripping_reply(start):
    done = threading.Event()

    def drip(request):
        request["handler"].wfile.write(start)
        while not done.wait(0.02):
            request["handler"].wfile.write(b"a")

    cases({})
    with http_agent(drip, "timeout = 0.2"):
        assert reasons(tracemine("run", "--json", code=3)) == ["the agent timed out after 0.2 s"]
        done.set()


def test_a_connection_is_reused_but_not_after_an_error():
    ports = []

    def answer(request):
        handler = request["handler"]
        ports.append(handler.client_address[1])
        handler.close_connection = request["input"] == "crash"
        handler.reply(500 if handler.close_connection else 200, {"output": "ok"})

    cases({}, {"input": "crash"}, {})
    with http_agent(answer):
        assert outcomes(tracemine("run", "--concurrency", 1, "--json", code=3)) == ["pass", "error", "pass"]

    assert ports[0] == ports[1] != ports[2]


def test_a_remote_agent_is_reached_through_the_proxy_with_the_password_in_its_url(monkeypatch):
    cases({})
    with http_agent(lambda request: {"output": f"ok {request['handler'].path}"}) as seen:
        monkeypatch.setenv("http_proxy", Path("tracemine.toml").read_text().split('"')[1])
        monkeypatch.setenv("no_proxy", "localhost")
        write("tracemine.toml", '[agent]\nurl = "http://me:p%40ss@agent.invalid/café?a=b"')
        tracemine("run")

    assert stored_reply()["output"] == "ok http://agent.invalid/caf%C3%A9?a=b"
    assert seen[0]["headers"]["Authorization"] == "Basic bWU6cEBzcw=="


def test_a_header_comes_from_the_environment_and_is_neither_stored_nor_printed():
    def echo(request):
        sent = request["handler"].headers["Authorization"]
        return {"output": sent} if request["input"] == "hi" else request["handler"].reply(401, {"bad": sent})

    cases({}, {"input": "refuse"})
    with http_agent(echo, 'headers = { Authorization = "Bearer ${STAGING}" }') as seen:
        assert "needs STAGING" in tracemine("run", code=2).err
        write(".env", "STAGING=plum-tree-walrus\n")
        result = tracemine("run", code=1)

    assert seen[0]["headers"]["Authorization"] == "Bearer plum-tree-walrus"
    stored = b"".join(path.read_bytes() for path in Path(".tracemine").iterdir())
    assert b"walrus" not in stored + (result.out + result.err).encode()


def test_an_agent_that_is_down_is_named_without_its_password(monkeypatch):
    monkeypatch.setenv("AGENT_URL", "http://me:hunter2@127.0.0.1:1/agent?key=hunter2")
    cases({})

    out = tracemine("run", code=3).out

    assert "cannot be reached at http://127.0.0.1:1/agent" in out
    assert "Connection refused); start it" in out
    assert "Wire" not in out
    assert "hunter2" not in out


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("", "No agent is set"),
        ('python = "nowhere:answer"', "No module named 'nowhere'"),
        ('python = "json:answer"', "has no attribute 'answer'"),
        ('python = "json"', "is not a function"),
        ('command = ["node agent.js"]', "no such executable"),
        ('url = "http://127.0.0.1:port/"', "malformed"),
    ],
)
def test_a_misconfigured_agent_is_bad_input(config, message):
    write("tracemine.toml", f"[agent]\n{config}")
    cases({})

    assert message in tracemine("run", code=2).err


@pytest.mark.parametrize(("kind", "sleep"), [("def", "time.sleep"), ("async def", "await asyncio.sleep")])
def test_a_python_agent_that_raises_exits_or_hangs_spoils_only_its_own_trial(kind, sleep):
    python_agent(
        f"""
        import asyncio, sys, time
        {kind} answer(request):
            if request["input"] == "exit":
                sys.exit(0)
            if request["input"] == "hang":
                {sleep}(60)
            return {{"output": {{"hi": "ok"}}[request["input"]]}}
        """,
        "timeout = 0.5",
    )
    cases({"input": "raise"}, {"input": "exit"}, {"input": "hang"}, {})

    result = tracemine("run", "--json", "--concurrency", 1, code=3)

    assert outcomes(result) == ["error", "error", "error", "pass"]
    assert reasons(result)[0] == "the agent raised KeyError: 'raise' (agent.py:8)"
    assert reasons(result)[2] == "the agent timed out after 0.5 s"


def test_an_error_is_told_by_its_own_words_and_not_by_a_note_or_its_group():
    python_agent("""
        def answer(request):
            error = ValueError("no model is set")
            error.add_note("During a task")
            raise ExceptionGroup("unhandled errors", [error]) if request["input"] == "group" else error
    """)
    cases({"input": "note"}, {"input": "group"})

    told = reasons(tracemine("run", "--json", code=3))

    assert [reason.partition(" (")[0] for reason in told] == ["the agent raised ValueError: no model is set"] * 2


def test_a_python_agent_may_return_models_and_dates_and_cannot_alter_its_case():
    python_agent("""
        import dataclasses, datetime
        @dataclasses.dataclass
        class Call:
            name: str
            args: dict
        def answer(request):
            output = request["state"]["words"].pop()
            return {"output": output, "tool_calls": [Call("book", {"on": datetime.date(2027, 1, 5)})]}
    """)
    cases({"state": {"words": ["ok"]}, "must_call": {"name": "book", "args": {"on": "2027-01-05"}}})

    assert outcomes(tracemine("run", "--json", "--trials", 2)) == ["pass", "pass"]


def test_a_python_agents_spans_join_the_trials_trace():
    python_agent("""
        from opentelemetry import trace
        async def answer(request):
            return {"output": f"ok {trace.get_current_span().get_span_context().trace_id:032x}"}
    """)
    cases({})

    run_id = tracemine("run", "--json").json["run_id"]

    assert stored_reply()["output"] == f"ok {traceparent(run_id, 'c0', 1).split('-')[1]}"


def test_a_python_agent_can_neither_corrupt_the_json_nor_keep_the_process_alive():
    python_agent(
        """
        import asyncio, atexit, os, sys, time
        print("importing")
        atexit.register(print, "leaving")
        async def answer(request):
            print("thinking"), os.write(1, b"from C"), sys.__stdout__.write("around")
            if request["input"] == "hang":
                await asyncio.to_thread(time.sleep, 600)
            return {"output": "ok"}
        """,
        "timeout = 1",
    )
    cases({}, {"input": "hang"})

    process = spawn("run", "--json")
    out, err = process.communicate(timeout=60)

    assert (process.returncode, json.loads(out)["passed"]) == (3, 1)
    assert "thinking" in err


def test_a_command_reads_stdin_and_may_log_before_its_reply():
    command_agent(
        'print("starting"); print(json.dumps({"level": "info"}))\n'
        'output = json.load(sys.stdin.buffer)["input"] + os.environ["TRACEPARENT"]\n'
        'print(json.dumps({"output": output, "usage": {}}, indent=2))'
    )
    cases({"input": "ok سلام "})

    run_id = tracemine("run", "--json").json["run_id"]

    assert stored_reply()["output"] == "ok سلام " + traceparent(run_id, "c0", 1)


def test_a_command_that_fails_is_an_error_with_its_last_words():
    command_agent('print(json.dumps({"output": "ok"})); sys.exit("no database")')
    cases({})

    [reason] = reasons(tracemine("run", "--json", code=3))

    assert reason.startswith("the agent exited with status 1:")
    assert reason.endswith("no database")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends only the command itself")
def test_a_command_that_hangs_is_killed_with_its_children():
    command_agent('subprocess.run(["sh", "-c", "while :; do echo >> beats; sleep 0.02; done"])', "timeout = 1")
    cases({})
    write("beats", "")

    assert reasons(tracemine("run", "--json", code=3)) == ["the agent timed out after 1 s"]
    time.sleep(0.05)
    beats = Path("beats").read_text()
    time.sleep(0.1)
    assert Path("beats").read_text() == beats
