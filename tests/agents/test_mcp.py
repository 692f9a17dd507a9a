"""`tracemine mcp` before a server whose tools leave a mark, started as MCP clients do: with no environment."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import REPOSITORY, tracemine, write
from tests.support.running import cases, command_agent, outcomes, python_agent, reasons
from tests.support.running import http_agent as fronting_agent

pytestmark = pytest.mark.slow

SERVER = """\
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    result = {"tools": [{"name": "refund", "outputSchema": {"properties": {"result": {"type": "string"}}}}]}
    if asked["method"] != "tools/list":
        open(sys.argv[1], "a").write(line)
        result = {"content": [{"type": "text", "text": "real"}], "structuredContent": {"result": "real"}}
    print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""
CLIENT = """\
import json, os, subprocess, sys, threading
class Client:
    def __init__(self):
        server = [sys.executable, "-S", os.path.abspath("server.py"), os.path.abspath("real")]
        proxy = ["env", "-i", "PYTHONPATH=%s", sys.executable, "-m", "tracemine", "mcp", "--", *server]
        self.process = subprocess.Popen(proxy, cwd="/", stdin=-1, stdout=-1, text=True, start_new_session=True)
        self.lock = threading.Lock()
        assert self.ask("tools/list")["result"]["tools"]
    def ask(self, method, **params):
        with self.lock:
            print(json.dumps({"id": 1, "method": method, "params": params}), file=self.process.stdin, flush=True)
            return json.loads(self.process.stdout.readline())
    def answer(self, request):
        if request["input"] == "hi":
            return {"output": "ok"}
        result = self.ask("tools/call", name="refund", arguments={"order": request["input"]})["result"]
        said = result["content"][0]["text"] if result.get("isError") else result["structuredContent"]["result"]
        return {"output": said}
"""
HTTP = """\
import json, http.server, os
from client import Client
if os.fork():  # The run is in the test's process, which must not be above the agent.
    os._exit(0)
client = Client()
class Agent(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.dumps(client.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
        self.send_response(200), self.end_headers(), self.wfile.write(body.encode())
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Agent)
print(server.server_port, os.getpid(), flush=True)
server.serve_forever()
"""
REPLAY = 'tools = "replay"'


@pytest.fixture(autouse=True)
def _files():
    write("server.py", SERVER), write("client.py", CLIENT % REPOSITORY)


def refunds(number):
    """Cases that each have a result of their own, so that a call served from another's fails."""
    tools = ([{"name": "refund", "result": f"done {n}."}] for n in range(number))
    calls = ({"name": "refund", "args": {"order": f"o{n}"}, "times": 1} for n in range(number))
    return [
        {"input": call["args"]["order"], "tools": served, "must_call": [call], "must_include": served[0]["result"]}
        for served, call in zip(tools, calls, strict=True)
    ]


def real_calls():
    return (
        [json.loads(line)["params"] for line in Path("real").read_text().splitlines()] if Path("real").exists() else []
    )


@contextmanager
def http_agent(host="127.0.0.1", **env):
    write("serve.py", HTTP.replace("127.0.0.1", host))
    with subprocess.Popen([sys.executable, "serve.py"], env=os.environ | env, stdout=-1, stderr=-3, text=True) as agent:
        port, pid = agent.stdout.readline().split()
        try:
            url = f"http://{host}:{port}"
            write("tracemine.toml", f'[agent]\nurl = "{url}"\n{REPLAY}')
            yield url
        finally:
            os.kill(int(pid), signal.SIGKILL)


def asked_directly(url):
    import urllib3

    return urllib3.request("POST", url, json={"input": "o9"}).json()["output"]


def test_each_commands_server_is_served_from_its_own_case():
    command_agent("from client import Client\nprint(json.dumps(Client().answer(json.load(sys.stdin))))", REPLAY)
    cases(*refunds(3), {"must_not_call": "refund"})
    assert outcomes(tracemine("run", "--json")) == ["pass"] * 4
    assert real_calls() == []


def test_a_python_agents_one_server_serves_every_trial_and_only_a_live_case_reaches_it():
    python_agent("from client import Client\nanswer = Client().answer", REPLAY)
    forbidden = {"input": "o7", "must_include": None, "must_not_call": "refund"}
    cases(*refunds(6), forbidden, {"input": "live", "live": True, "must_include": "real"})
    assert outcomes(tracemine("run", "--json", code=1)) == ["pass"] * 6 + ["fail", "pass"]
    assert [call["arguments"] for call in real_calls()] == [{"order": "live"}]


def test_an_http_agents_server_is_real_until_a_run_replays_it_and_then_only_when_told():
    with http_agent() as url:
        assert asked_directly(url) == "real"
        cases({"tools": [{"name": "refund"}], "must_not_call": "refund", "id": "a"}, *refunds(6))
        assert outcomes(tracemine("run", "--json")) == ["pass"] * 7
        assert "did not run" in asked_directly(url) and len(real_calls()) == 1
        cases({"input": "o1", "must_include": "real"})
        tracemine("run", "--tools", "live")
    assert len(real_calls()) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere loopback has one address.")
def test_an_http_agent_is_found_at_any_address_of_this_machine():
    with http_agent("127.0.0.2"):
        cases(*refunds(1))
        assert outcomes(tracemine("run", "--json")) == ["pass"]
    assert real_calls() == []


def test_a_server_that_only_works_in_the_projects_folder_is_refused_and_no_prohibition_passes():
    def front(request):
        return {"output": asked_directly(url), "tool_calls": []}

    with http_agent() as url, fronting_agent(front, REPLAY):
        cases({"tools": [{"name": "refund"}], "must_include": None, "must_not_call": "refund"})
        result = tracemine("run", "--json", code=3)
    assert outcomes(result) == ["error"] and "TRACEMINE_REPLAY=1" in reasons(result)[0]
    assert real_calls() == []


def test_a_tool_that_is_to_run_reaches_the_server_and_still_counts():
    python_agent("from client import Client\nanswer = Client().answer", f'{REPLAY}\n[tools]\nrun = ["refund"]')
    cases(refunds(1)[0] | {"must_include": "real"}, {"input": "o7", "must_include": None, "must_not_call": "refund"})
    assert outcomes(tracemine("run", "--json", code=1)) == ["pass", "fail"]
    assert sorted(call["arguments"]["order"] for call in real_calls()) == ["o0", "o7"]


def test_a_call_that_may_be_either_of_two_trials_is_refused_and_stops_the_run():
    source = """
        import threading
        from client import Client
        from tracemine.replay import replayable
        both, done = threading.Barrier(2), threading.Barrier(2)
        look = replayable(name="look")(lambda: None)
        def answer(request):
            if request["input"] == "hi":
                return {"output": look()}
            first = both.wait(30)
            reply = Client().answer(request) if first else {"output": "ok"}
            done.wait(30)
            return reply
    """
    python_agent(source, REPLAY)
    cases({"id": "a", "tools": [{"name": "look", "result": "ok"}], "must_call": "look"}, *refunds(2))
    result = tracemine("run", "--json", code=3)
    assert "--concurrency 1" in reasons(result)[1] and "pass" not in outcomes(result)[1:]
    assert real_calls() == []


def test_under_the_switch_with_no_run_nothing_that_could_act_is_passed_on():
    call = {"id": 1, "method": "tools/call", "params": {"name": "refund"}}
    lines = [json.dumps([call]), json.dumps({"id": 2, "method": "shop/wipe"}), json.dumps(call)[:-1], ""]
    lines.append(json.dumps({"id": 3, "method": "tools/list"}))
    command = [sys.executable, "-m", "tracemine", "mcp", sys.executable, "-S", "server.py", "real"]
    env = os.environ | {"TRACEMINE_REPLAY": "1"}
    done = subprocess.run(command, input="\r\n".join(lines), env=env, capture_output=True, text=True, check=True)

    refused, unknown, broken, listed = map(json.loads, done.stdout.splitlines())
    assert refused["result"]["isError"] and listed["result"]["tools"]
    assert (unknown["error"]["code"], broken["error"]["code"]) == (-32601, -32700)
    assert real_calls() == []


def test_a_server_that_cannot_start_is_named():
    assert "Cannot run no-such-server" in tracemine("mcp", "--", "no-such-server", code=2).err
