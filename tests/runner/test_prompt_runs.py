"""`run --prompt`: a model in the built-in tool loop, in place of the agent."""

import json
import shutil
from itertools import count
from pathlib import Path

import pytest

from tests.support import git, query, tracemine, write
from tests.support.fake_anthropic import Failure, Message, calling
from tests.support.fake_langfuse.server import route
from tests.support.langfuse_rows import langfuse
from tests.support.promoting import saved
from tests.support.prompting import model, promoted, traced
from tests.support.running import cases, outcomes, python_agent, reasons

CASE = "golden/refund.yaml"
BOTH = pytest.mark.parametrize("name", ["claude-sonnet-5", "gpt-scripted"])
REFUSES = "def answer(request):\n    open('ran', 'w')\n    return {'output': 'No.', 'tool_calls': []}"


def obedient(asked):
    """Refund unless the prompt says never to."""
    if asked.results or "Never refund" in asked.system:
        return "Done." if asked.results else "I cannot help."
    return calling(("create_refund", {"order_id": saved().tools[0].args["order_id"]}))


def with_file(*flags, text="Help.", code=0):
    return tracemine("run", "--prompt", write("p.txt", text), "--json", *flags, code=code)


@route("GET", "/v2/prompts/(.+)")
def _prompt(fake, request, name):
    versions = fake.store["prompts"].get(name, [])
    for number, version in enumerate(versions, 1):
        if request.param("version") == str(number) or request.param("label") in version["labels"]:
            return {"name": name, "version": number, **version}
    return 404, {"message": "Prompt not found"}


def test_one_command_tells_how_often_a_traces_bug_reproduces():
    turns = count()

    def flaky(asked):
        return "Done." if asked.results else "No." if next(turns) < 3 else calling(("create_refund", refund()))

    def refund():
        return saved().tools[0].args

    trace = traced()
    shutil.rmtree(".tracemine")
    with model(flaky) as api, langfuse([json.loads(Path("rows.jsonl").read_text())]) as server:
        flags = ("--id", "refund", "--must-call", "create_refund", "--yes", "--reproduce", 5)
        said = tracemine("promote", f"{server.url}/project/shop/traces/{trace}", *flags, code=1)

    assert "refund reproduced in 3 of 5 trials (95% interval 23.1% to 88.2%)" in said.out
    assert "prompt recorded  model claude-sonnet-5  2/5 pass" in said.out and "not the agent" in said.out
    assert "prompt (claude-sonnet-5): 7 calls" in said.err
    first = api.asked[0]
    assert saved().tools[0].result["customer"]["email"] in first.system and "Haddad" not in json.dumps(first.body)
    assert [tool["name"] for tool in first.body["tools"]] == ["lookup_order", "create_refund"]


def test_a_prompt_that_fixes_the_bug_is_never_taken_for_the_agent():
    python_agent(REFUSES, 'tools = "live"')
    promoted()
    git("init")
    git("add", ".")
    git("commit", "-m", "Start")
    with model(obedient), langfuse([]) as server:
        fixed = with_file(CASE)
        assert (fixed.json["now_passing"], fixed.json["passed"]) == ([], 1) and not Path("ran").exists()
        assert fixed.json["prompt"].startswith("p.txt:")
        assert "only prompts" in tracemine("accept", code=3).err
        assert "tested a prompt" in tracemine("accept", "latest", code=2).err
        assert tracemine("run", "--regrade", "latest", "--json").json["now_passing"] == []
        assert not [score for score in server.scores.values() if score["name"] == "tracemine.case_passes"]
        assert any(b"prompt p.txt:" in request.body for request in server.requests)

        agents = tracemine("run", CASE, "--json", code=1).json["run_id"]
        with_file(CASE, "--failed")
        assert tracemine("run", "--failed", "--json", code=1).json["reruns"] == agents

    assert saved().known_failing
    compared = tracemine("compare", agents, fixed.json["run_id"]).out
    assert "the agent itself" in compared and "prompt p.txt:" in compared and "model claude-sonnet-5" in compared
    assert "p.txt" in tracemine("history").out and "not the agent" in tracemine("report", fixed.json["run_id"]).out
    assert query("SELECT count(*), sum(passed) FROM results WHERE prompt IS NULL") == [(2, 0)]


def test_a_failure_of_the_recorded_prompt_does_not_make_the_agents_fix_a_flake():
    promoted()
    reply = {"output": "Done.", "tool_calls": [{"name": "create_refund"}], "model": "claude-sonnet-5"}
    python_agent(f"def answer(request): return {reply}", 'tools = "live"')
    tracemine("run")
    with model(obedient):
        tracemine("run", CASE, "--prompt", "recorded", code=1)

    tracemine("accept")
    assert not saved().known_failing


@BOTH
def test_parallel_calls_history_and_odd_names_go_through_either_api(name):
    earlier = {"role": "assistant", "content": "", "tool_calls": [{"name": "orders.find", "args": {"id": 1}}]}
    tools = [{"name": "orders.find", "result": {"n": 2}}, {"name": "orders_find", "error": "down"}]
    cases({"history": [earlier], "tools": tools, "must_call": "orders.find", "turns": [{"input": "And?"}]})

    def answer(asked):
        offered = [tool.get("function", tool)["name"] for tool in asked.body["tools"]]
        return "ok" if asked.results else calling(*((tool, {"id": 7}) for tool in offered), text="")

    with model(answer) as api:
        result = with_file("--model", name)

    assert "orders.find, orders_find" in result.err
    assert [asked.results for asked in api.asked] == [[], ['{"n": 2}', "down"]] * 2
    if "claude" in name:
        assert api.asked[0].body["messages"][0]["role"] == "user"
        assert api.asked[1].body["messages"][-2]["content"][0] == {
            "type": "thinking",
            "thinking": "",
            "signature": "c2ln",
        }


@BOTH
@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Message("ok", "max_tokens", calls=[("wipe", {})]), "cut off"),
        (Message(None, "refusal"), "filter"),
        (Message(None), "neither an answer"),
        (Failure(400, "bad schema"), "bad schema"),
    ],
)
def test_an_unfinished_reply_is_an_error_and_never_a_pass(name, reply, reason):
    cases({"must_include": None, "must_not_call": "wipe"})
    with model(lambda asked: reply):
        result = with_file("--model", name, code=3)
    assert outcomes(result) == ["error"] and reason in reasons(result)[0] and not result.json["stopped"]


def test_a_model_that_never_stops_calling_fails_at_the_budget_and_broken_arguments_come_back_to_it():
    cases({"tools": [{"name": "look", "result": 1}], "max_tool_calls": 2})
    with model(lambda asked: calling(("look", '{"id": '))) as api:
        result = with_file("--model", "openai:local", code=1)
    assert len(api.asked) == 3 and "not a JSON object" in api.asked[1].results[0] and outcomes(result) == ["fail"]


def test_with_no_definitions_a_forbidden_tool_is_still_on_offer():
    cases({"must_not_call": "delete_account"}, {"live": True}, {"must_hand_off": "billing"})
    with model(lambda asked: "ok" if asked.results else calling((asked.body["tools"][0]["name"], {}))):
        result = with_file("--model", "claude-haiku-5-5", code=1)
    assert "delete_account" in reasons(result)[0] and list(result.json["excluded"]) == ["c1", "c2"]


def test_an_answer_given_as_a_call_is_the_answer_and_a_harmless_tool_is_no_miss():
    cases({"equals": "ok"})
    write("tracemine.toml", '[tools]\nrun = ["think"]')
    with model(lambda asked: calling(("final_answer", {"answer": "ok"}) if asked.results else ("think", {}))) as api:
        with_file("--model", "claude-haiku-5-5")
    assert "Carry on" in api.asked[1].results[0]


def test_cost_is_estimated_capped_and_resumed_only_with_the_same_prompt():
    promoted()
    python_agent(REFUSES, 'tools = "live"')
    flags = (CASE, "--trials", 6, "--concurrency", 1)
    with model(lambda asked: "No.") as api:
        assert 0.01 < with_file(*flags, "--dry-run").json["prompt_cost"] < 0.2 and not api.asked
        stopped = with_file(*flags, "--max-cost", 0.012, code=3).json
        assert (len(api.asked), round(stopped["cost"], 4)) == (3, 0.0108)
        assert tracemine("run", *flags, "--resume", "--json", code=1).json["run_id"] != stopped["run_id"]
        assert "has changed" in with_file(*flags, "--resume", text="Other.", code=2).err
        assert with_file(*flags, "--resume", code=1).json["run_id"] == stopped["run_id"] and len(api.asked) == 6
        assert "price of openai:gpt-4o" in with_file("--model", "gpt-4o", "--max-cost", 1, code=2).err


@BOTH
def test_long_replies_made_together_stay_under_the_cap_and_the_one_that_it_cuts_is_played_again(name):
    billed = []

    def wordy(asked):
        written = min(6000, asked.body.get("max_tokens") or asked.body.get("max_completion_tokens") or 6000)
        billed.append((10 * 2 + written * 10) / 1e6)
        ending = "end_turn" if written == 6000 else "max_tokens"
        return Message("ok", ending, usage={"input_tokens": 10, "output_tokens": written})

    cases({})
    write("tracemine.toml", '[judge.prices]\n"openai:gpt-scripted" = { input = 2, output = 10 }')
    flags = ("--model", name, "--trials", 8)
    with model(wordy):
        assert "more than was left" in with_file(*flags, "--max-cost", 0.15, code=3).json["stopped"]
        assert 0.14 < sum(billed) <= 0.15
        assert outcomes(with_file(*flags, "--resume")) == ["pass"] * 8


def test_a_copy_of_the_recorded_file_is_edited_and_run_as_people_save_it():
    case = promoted()
    text = Path(f"golden/prompts/{case.prompt.id}.prompt").read_text().replace("Never refund", "Refund {{limit}}")
    copy = write("fix.prompt", "\ufeff" + text.replace("\n", "\r\n"))
    with model(obedient) as api:
        assert "--var limit=VALUE" in tracemine("run", "--prompt", copy, code=2).err
        tracemine("run", CASE, "--prompt", copy, "--var", "limit={{case.1}}=5")
    assert f"Refund {{{{case.1}}}}=5.\nThe customer's e-mail address is {case.prompt.values[0]}." in api.asked[0].system


def test_words_taken_out_beside_a_variable_are_not_put_back_as_its_value():
    promoted(system="You work for a shop. Write to {email}. Never refund.")
    with model(obedient) as api:
        result = with_file(CASE, text="You work for a shop. Write to {{email}}", code=2)
    assert "--var email" in result.err and not api.asked


def test_a_langfuse_version_gets_productions_values_by_label_or_by_number():
    email, now = promoted().prompt.values
    deployed = "You work for a shop. Never refund.\nThe customer's e-mail address is {{email}}. It is now {{ now }}."
    chat = [
        {"type": "chatmessage", "role": "system", "content": "At {{now}}, be kind to {{email}}."},
        {"type": "placeholder", "name": "history"},
        {"role": "user", "content": "<ask>{{words}}</ask>"},
    ]
    with model(obedient) as api, langfuse([]) as server:
        server.store["prompts"]["shop/support"] = [
            {"type": "text", "prompt": deployed, "labels": ["production"]},
            {"type": "chat", "prompt": chat, "labels": ["staging"], "config": {"model": "claude-opus-5-5"}},
        ]
        new = tracemine("run", CASE, "--prompt", "langfuse:shop/support@staging", "--json").json
        tracemine("run", CASE, "--prompt", "langfuse:shop/support@1", code=1)
        assert (
            "no prompt shop/support with the label qa"
            in tracemine("run", "--prompt", "langfuse:shop/support@qa", code=2).err
        )

    assert (new["prompt"], new["agent_model"]) == ("langfuse:shop/support@2", "claude-opus-5-5")
    assert (api.asked[0].system, api.asked[0].text) == (f"At {now}, be kind to {email}.", f"<ask>{saved().input}</ask>")
    assert api.asked[-1].system.endswith(f"address is {email}. It is now {now}.")


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--prompt", "recorded"], "no prompt was recorded"),
        (["--prompt", "p.txt"], "--model"),
        (["--prompt", "p.txt", "--model", "claude-opus-5"], "ANTHROPIC_API_KEY"),
        (["--prompt", "recoded"], "no file recoded"),
        (["--prompt", "bad.yaml"], "did you mean system"),
        (["--prompt", "cut.yaml"], "cut.yaml:1"),
        (["--prompt", "p.txt", "--var", "a=1"], "has no {{a}}"),
        (["--prompt", "p.txt", "--tools", "live"], "no real tools"),
        (["--model", "gpt-4o"], "go with --prompt"),
    ],
)
def test_what_cannot_work_is_refused_before_a_run_begins(flags, advice):
    cases({}), write("p.txt", "Help."), write("bad.yaml", "sytem: Help.")
    write("cut.yaml", "system: Refund order #70315")
    assert advice in tracemine("run", *flags, code=2).err
    assert query("SELECT * FROM runs") == []
