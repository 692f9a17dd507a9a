"""Unedited agents on the real frameworks, in an environment that lacks tracemine. `make test-frameworks` builds it."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import REPOSITORY, Handler, serve, tracemine, write
from tests.support.fake_langfuse import FakeLangfuse
from tests.support.running import cases, outcomes, python_agent, stored_reply

pytestmark = pytest.mark.frameworks

ENVIRONMENT = REPOSITORY / ".venv/frameworks"
FRAMEWORKS = ["langgraph", "openai_agents", "pydantic_ai"]
REQUEST = "I was charged twice for order 70315."
RECORDED = [{"name": "lookup_order", "result": {"charges": [4.5, 4.5]}}, {"name": "create_refund", "result": {"ok": 1}}]
REFUNDS = {
    "input": REQUEST,
    "must_include": "refunded",
    "must_call": ["lookup_order", {"name": "create_refund", "args": {"order_id": "70315"}, "times": 1}],
    "tools": RECORDED,
}


def next_message(asked):
    """Act as a model that uses each tool once, and refunds only if its system prompt says that it may."""
    offered = [tool["function"]["name"] for tool in asked.get("tools", ())]
    called = {call["function"]["name"] for said in asked["messages"] for call in said.get("tool_calls") or ()}
    may_refund = "may refund" in json.dumps(asked["messages"][0])
    order = {"order_id": re.findall(r"order (\d+)", json.dumps(asked["messages"]))[0]}
    steps = {"transfer_to_billing": {}, "ask_billing": {"input": REQUEST}, "lookup_order": order}
    steps |= {"create_refund": order} if may_refund else {}
    steps["final_result"] = {"input": "I refunded it."}
    if name := next((name for name in steps if name in offered and name not in called), None):
        function = {"name": name, "arguments": json.dumps(steps[name])}
        return {"content": None, "tool_calls": [{"id": f"id-{name}", "type": "function", "function": function}]}
    if "ask_billing" in called:
        return {"content": str(asked["messages"][-1]["content"])}
    return {"content": "I refunded the second charge." if "create_refund" in called else "I cannot help with that."}


@pytest.fixture(autouse=True)
def model(monkeypatch):
    """Copy the application here, and yield the requests that its model gets."""
    seen = []

    class Model(Handler):
        def do_POST(self):
            seen.append(asked := json.loads(self.body()))
            said = {"role": "assistant", **next_message(asked)}
            choice = {"index": 0, "message": said, "finish_reason": "stop" if said["content"] else "tool_calls"}
            usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}
            head = {"id": f"reply-{len(seen)}", "object": "chat.completion", "created": 1, "model": "scripted"}
            self.reply(200, {**head, "choices": [choice], "usage": usage})

    shutil.copytree(Path(__file__).with_name("apps"), ".", dirs_exist_ok=True)
    write("prompt.txt", "You may refund a double charge.")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    with serve(Model) as url:
        variables = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "none", "VIRTUAL_ENV": str(ENVIRONMENT)}
        for name, value in {**variables, "LANGSMITH_TRACING": "false", "FASTMCP_CHECK_FOR_UPDATES": "off"}.items():
            monkeypatch.setenv(name, value)
        yield seen


def configure(framework, name="agent", more='tools = "replay"'):
    write("tracemine.toml", f'[agent]\npython = "with_{framework}:{name}"\n{more}')


def really_ran():
    return Path("ran").read_text().split() if Path("ran").exists() else []


def test_the_environment_lacks_tracemine():
    done = subprocess.run([ENVIRONMENT / "bin/python", "-c", "import tracemine"], capture_output=True, check=False)

    assert b"No module named 'tracemine'" in done.stderr


@pytest.mark.parametrize("framework", [*FRAMEWORKS, "mcp"])
def test_a_bug_is_traced_promoted_and_fixed(framework, monkeypatch):
    write("prompt.txt", "Look orders up.")
    with FakeLangfuse() as langfuse:
        for name, value in langfuse.env.items():
            monkeypatch.setenv(name, value)
        subprocess.run([ENVIRONMENT / "bin/python", f"with_{framework}.py", REQUEST], check=True, env=os.environ)
        assert really_ran() == ["lookup_order"]
        Path("ran").unlink()
        [trace] = langfuse.traces
        configure(framework, more='[tools]\nreplay = "mcp"' if framework == "mcp" else 'tools = "replay"')
        tracemine("promote", trace, "--id", "twice", "--must-call", "create_refund", "--yes")

        assert outcomes(tracemine("run", "golden/twice.yaml", "--json", "--no-push", code=1)) == ["fail"]
        write("prompt.txt", "You may refund a double charge.")
        assert outcomes(tracemine("run", "golden/twice.yaml", "--json", "--no-push", "--trials", 3)) == ["pass"] * 3

    assert really_ran() == []


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_history_is_converted_and_a_live_case_reports_its_calls(framework, model):
    configure(framework)
    looked = {"role": "assistant", "tool_calls": [{**RECORDED[0], "args": {"order_id": "70315"}}]}
    history = [{"role": "user", "content": "Hello"}, looked, {"role": "assistant", "content": "Found it."}]
    failing = [RECORDED[0], {"name": "create_refund", "error": "bank is closed"}]
    cases(
        {**REFUNDS, "history": history, "must_call": "create_refund", "must_not_call": "lookup_order"},
        {**REFUNDS, "live": True, "tools": None},
        *[{**REFUNDS, "tools": failing, "must_call": "lookup_order"}] * (framework != "langgraph"),
    )

    assert set(outcomes(tracemine("run", "--json", "--concurrency", 1))) == {"pass"}
    assert really_ran() == ["lookup_order", "create_refund"]
    assert (stored_reply()["model"], stored_reply()["usage"]["output_tokens"]) in [("scripted", 4), ("scripted", 6)]
    # Of the others, one hides an error's words from the model and one lets the error end the run.
    assert framework != "pydantic_ai" or "bank is closed" in json.dumps(model)


@pytest.mark.parametrize(
    ("framework", "name", "checks", "run"),
    [
        *((framework, "over_mcp", {}, []) for framework in FRAMEWORKS),
        ("langgraph", "handing_off", {"must_hand_off": "billing"}, []),
        ("openai_agents", "handing_off", {"must_hand_off": "billing"}, []),
        ("langgraph", "delegating", {}, ["ask_billing"]),
        ("pydantic_ai", "delegating", {}, ["ask_billing"]),
        ("openai_agents", "delegating", {"must_call": ["ask_billing", "create_refund"]}, []),
        ("pydantic_ai", "structured", {"must_be_json": True}, []),
    ],
)
def test_the_tools_of_servers_and_sub_agents_are_replayed(framework, name, checks, run, model):
    configure(framework, name, f'tools = "replay"\n[tools]\nrun = {json.dumps(run)}')
    cases(REFUNDS | checks)

    assert outcomes(tracemine("run", "--json")) == ["pass"]
    assert "4.5" in json.dumps(model)
    assert really_ran() == []


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_an_approval_still_pauses_the_agent(framework):
    configure(framework, "approving")
    cases(REFUNDS | {"must_include": "approval: create_refund", "must_call": None, "must_not_call": "create_refund"})

    assert outcomes(tracemine("run", "--json")) == ["pass"]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_hosted_tool_that_could_act_is_refused(framework, model):
    configure(framework, "hosted")
    cases(REFUNDS)

    assert "could act" in tracemine("run", code=2).err
    assert not model


@pytest.mark.parametrize(
    ("early", "config"), [("import with_langgraph", 'tools = "replay"'), ("", '[tools]\nreplay = "shop:mark"')]
)
def test_a_framework_inside_a_plain_function_is_guarded_even_if_it_is_imported_late(early, config):
    answer = "with_langgraph.agent.invoke({'messages': request['messages']})['messages'][-1].text"
    python_agent(f"{early}\ndef answer(request):\n    import with_langgraph\n    return dict(output={answer})", config)
    cases(REFUNDS | ({} if early else {"tools": [], "must_call": None, "must_not_call": "lookup_*"}))

    assert (outcomes(tracemine("run", "--json", code=None)), really_ran()) == (["pass" if early else "fail"], [])


def test_a_tool_that_a_node_calls_directly_is_replayed():
    configure("langgraph", "by_hand")
    cases(REFUNDS | {"must_call": "create_refund"})

    assert (outcomes(tracemine("run", "--json")), really_ran()) == (["pass"], [])


def test_a_tool_that_a_node_makes_and_a_method_that_it_calls_are_replayed():
    configure("langgraph", "made_late")
    recorded = [{"name": "void"}, {"name": "close"}, {"name": "notify"}, {"name": "pay_back", "result": "paid"}]
    calls = ["void", "close", {"name": "notify", "args": {"text": "Done."}, "times": 2}, "pay_back"]
    cases({"tools": recorded, "must_call": calls, "must_include": "paid"})

    assert (outcomes(tracemine("run", "--json")), really_ran()) == (["pass"], [])


def test_a_known_function_that_is_no_tool_of_the_framework_stops_the_run(model):
    configure("langgraph")
    cases(REFUNDS | {"must_not_call": "mark"})

    assert 'replay = ["shop:mark"]' in tracemine("run", code=2).err
    assert not model
