"""Serving recorded tool results, and the promise that a replayed case acts on nothing real."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support import REPOSITORY, query, tracemine, write
from tests.support.running import cases, http_agent, outcomes, python_agent, reasons
from tracemine import replay
from tracemine.cases.yaml_text import parse_yaml

REPLAY = 'tools = "replay"'
CLIENT = httpx.Client(trust_env=False, verify=False)
LOOKUP = {"name": "lookup", "result": "found"}


def fetch(request, name, **args):
    response = CLIENT.post(request["tools_url"], json={"name": name, "args": args})
    return response.status_code, response.json()


def calling(*names):
    """Return an agent that fetches these tools and reports none of them."""
    return lambda request: ([fetch(request, name, id="7") for name in names], {"output": "ok"})[1]


def test_matches_are_served_in_order_and_the_last_repeats():
    served = []

    def answer(request):
        served.extend(fetch(request, "status", id=order, verbose=True) for order in "AABAA")
        return {"output": "ok"}

    recordings = [
        {"name": "status", "args": {"id": "A"}, "error": "busy"},
        {"name": "status", "args": {"id": "B"}, "result": None},
        {"name": "status", "args": {"id": "A"}, "result": "sent"},
    ]
    cases({"tools": recordings})
    with http_agent(answer, REPLAY):
        tracemine("run", "--trials", 2, "--concurrency", 1)

    sent = (200, {"result": "sent"})
    assert served == [(200, {"error": "busy"}), sent, (200, {"result": None}), sent, sent] * 2


def test_each_trial_has_its_own_url_which_ends_with_it():
    urls, stale = [], []

    def answer(request):
        stale.extend(fetch({"tools_url": url}, "lookup")[0] for url in urls)
        urls.append(request["tools_url"])
        return calling("lookup")(request)

    cases({"tools": [LOOKUP]})
    with http_agent(answer, REPLAY):
        tracemine("run", "--trials", 2, "--concurrency", 1)

    assert stale == [404]
    assert all(re.fullmatch(r"http://127\.0\.0\.1:\d+/[\w-]{32}", url) for url in urls)


def test_a_chunked_request_is_served_and_a_malformed_one_is_refused():
    statuses = []

    def answer(request):
        for body in (iter([b'{"name": "lo', b'okup"}']), b"{", b'{"args": {}}'):
            response = CLIENT.post(request["tools_url"], content=body)
            statuses.append((response.status_code, response.headers.get("Connection")))
        return {"output": "ok"}

    cases({"tools": [LOOKUP], "must_call": "lookup"}, {"tools": [LOOKUP], "must_not_call": "refund"})
    with http_agent(answer, REPLAY):
        assert outcomes(tracemine("run", "--concurrency", 1, "--json", code=3)) == ["pass", "error"]

    assert statuses == [(200, None), (400, "close"), (400, "close")] * 2


def test_the_record_of_calls_outranks_the_agents_report():
    def answer(request):
        calling("lookup", "refund")(request)
        return {"output": "ok", "tool_calls": [{"name": "lookup", "args": {"id": "8"}, "agent": "billing"}]}

    tools = [LOOKUP, {"name": "refund"}]
    cases(
        {"tools": tools, "must_not_call": "refund"},
        {"tools": tools, "must_call": {"name": "lookup", "args": {"id": "7"}, "agent": "billing"}},
    )
    with http_agent(answer, REPLAY):
        assert outcomes(tracemine("run", "--json", code=1)) == ["fail", "pass"]


@pytest.mark.parametrize("crashes", [False, True])
def test_a_miss_is_an_error_that_shows_the_entry_to_add(crashes):
    def answer(request):
        status, _ = fetch(request, "stock", sku="a: 1")
        return request["handler"].reply(500, b"") if crashes and status == 404 else {"output": "ok"}

    cases({"tools": [], "must_call": "refund"})
    with http_agent(answer, REPLAY):
        [reason] = reasons(tracemine("run", "--json", code=3))
        cases({"tools": parse_yaml(reason.splitlines()[-1])})
        tracemine("run", code=0)

    assert reason.startswith("no recorded result for stock")


@pytest.mark.parametrize(
    ("checks", "names", "outcome"),
    [
        ({"must_not_call": "cancel"}, ["cancel"], "fail"),
        ({"must_not_call": "cancel"}, ["stock", "cancel"], "fail"),
        ({"no_other_calls_to": "can*"}, ["cancel"], "fail"),
        ({"must_call": {"name": "cancel", "times": 0}}, ["cancel"], "fail"),
        ({"max_tool_calls": 1}, ["lookup", "stock"], "fail"),
        ({"max_tool_calls": 2}, ["stock"] * 3, "error"),
        ({"must_call": "stock"}, ["stock"], "error"),
        ({"must_include": "never said"}, ["stock"], "error"),
    ],
)
def test_a_miss_is_a_failure_only_if_no_recording_could_have_saved_it(checks, names, outcome):
    cases({"tools": [LOOKUP], **checks})
    with http_agent(calling(*names), REPLAY):
        assert outcomes(tracemine("run", "--json", code=None)) == [outcome]


def test_an_agent_that_loops_is_cut_off_and_fails_even_though_it_never_answers(monkeypatch):
    def answer(request):
        while fetch(request, "lookup")[0] == 200:
            pass
        request["handler"].reply(500, b"")

    monkeypatch.setattr("tracemine.limits.REPLAYED_CALLS", 15)
    cases({"tools": [LOOKUP]})
    with http_agent(answer, REPLAY):
        assert reasons(tracemine("run", "--json", code=1)) == ["too many tool calls: 15, at most 12 allowed"]


def test_an_agent_that_ignores_replay_acts_once_and_stops_the_run():
    def answer(request):
        return {"output": "ok", "tool_calls": [] if request["input"] == "chat" else [{"name": "lookup"}]}

    cases({"tools": [LOOKUP], "input": "chat"}, *[{"tools": [LOOKUP]}] * 9)
    with http_agent(answer, REPLAY) as seen:
        result = tracemine("run", "--concurrency", 8, "--json", code=3)

    assert len(seen) == 2
    assert "lookup that replay never served" in result.err
    assert (result.json["passed"], result.json["errors"], result.json["finished"]) == (1, 9, False)


def test_live_gives_no_url_and_grades_the_agents_report():
    cases({"tools": [LOOKUP], "must_call": "lookup"})
    with http_agent(lambda request: {"output": "ok", "tool_calls": [{"name": "lookup"}]}, REPLAY) as seen:
        tracemine("run", "--tools", "live")

    assert seen[0]["tools_url"] is None


DECORATED = """
    import asyncio, contextvars
    from tracemine.replay import replayable

    class Shop:
        @replayable(name="lookup")
        def find(self, id, depth=1, **more):
            open("went-live", "w").close()
            return "live"

    @replayable
    async def lookup(id, depth=1, **more):
        open("went-live", "w").close()
"""


@pytest.mark.parametrize(
    "agent",
    [
        'def answer(request): return {"output": Shop().find(request["input"], rush=True)}',
        'async def answer(request): return {"output": await asyncio.create_task(lookup(request["input"], rush=True))}',
    ],
    ids=["sync", "async"],
)
def test_decorated_tools_get_their_own_trials_results_under_concurrency(agent):
    python_agent(f"{DECORATED}\n    {agent}", REPLAY)
    rows = [
        {
            "input": f"order-{n}",
            "must_include": None,
            "equals": f"result {n}",
            "tools": [{**LOOKUP, "result": f"result {n}"}],
        }
        for n in range(40)
    ]
    cases(
        *[
            {**row, "must_call": {"name": "lookup", "args": {"id": row["input"], "depth": 1, "rush": True}}}
            for row in rows
        ]
    )

    assert tracemine("run", "--concurrency", 16, "--json").json["passed"] == 40
    assert not Path("went-live").exists()


def test_a_tool_called_where_its_trial_is_lost_does_not_go_live():
    agent = 'def answer(r): return {"output": contextvars.Context().run(Shop().find, 1)}'
    python_agent(f"{DECORATED}\n    {agent}", REPLAY)
    cases({"tools": [LOOKUP]})

    assert "outside a trial" in reasons(tracemine("run", "--json", code=3))[0]
    assert not Path("went-live").exists()


def test_a_case_that_says_live_uses_the_real_tools():
    python_agent(f'{DECORATED}\n    def answer(request): return {{"output": Shop().find(1)}}', REPLAY)
    cases({"must_include": "live", "live": True})

    assert outcomes(tracemine("run", "--json")) == ["pass"]


def test_without_the_switch_a_tools_url_is_ignored():
    with replay.replaying({"tools_url": "http://127.0.0.1:1/forged"}):
        assert replay.replayable(lambda: "live")() == "live"


def test_the_decorator_needs_only_the_standard_library():
    shutil.copy(replay.__file__, "copied.py")

    assert subprocess.run([sys.executable, "-S", "copied.py"], check=False).returncode == 0


def documented_agent_replays():
    found = {"name": "lookup_order", "args": {"order_id": "70315"}, "result": {"charges": [19.99]}}
    cases(
        {"must_include": "19.99", "tools": [found]},
        {"must_include": "look that up: shop is down", "tools": [{"name": "lookup_order", "error": "shop is down"}]},
        {"must_include": "19.99", "tools": [LOOKUP]},
        {"input": "Hello", "must_include": "Hello", "must_not_call": "*"},
    )
    return outcomes(tracemine("run", "--json", code=None)) == ["pass", "pass", "error", "pass"]


def test_the_python_recipe_in_the_docs_works():
    [recipe] = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/agents.md").read_text(encoding="utf-8"), re.S)
    python_agent(recipe, REPLAY)

    assert documented_agent_replays(), query("SELECT reason FROM results")


def test_the_typescript_recipe_in_the_docs_works():
    probe = ["node", "-p", "typeof fetch + ' ' + Boolean(process.features.typescript)"]
    abilities = subprocess.run(probe, capture_output=True, text=True).stdout.split() if shutil.which("node") else []
    if "function" not in abilities:
        pytest.skip("needs Node 18 or later")
    suffix = ".ts" if "true" in abilities else ".js"
    for path in (REPOSITORY / "docs/typescript").iterdir():
        source = path.read_text(encoding="utf-8")
        if suffix == ".js":
            # This Node cannot strip types. The recipe keeps them to aliases and to annotations on constants.
            source = re.sub(r"(?m)^type .*|(?<=\w): [A-Z]\w+(?= =)", "", source).replace(".ts", ".js")
        write(path.stem + suffix, source)
    write("package.json", {"type": "module"})
    write("tracemine.toml", f"[agent]\ncommand = {json.dumps(['node', 'agent' + suffix])}\n{REPLAY}")

    assert documented_agent_replays(), query("SELECT reason FROM results")
