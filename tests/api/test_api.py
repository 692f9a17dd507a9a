"""The names on `tracemine`."""

import asyncio
import os
import pkgutil
import re
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tracemine as api
from tests.support import REPOSITORY, pushing, query, tracemine, write
from tests.support.promoting import refused_refund
from tests.support.running import cases, http_agent
from tracemine import Case, InputError, UnfinishedError

OK = Case(id="a", input="hi", must_include=["ok"])


def fine(request):
    return {"output": "ok", "tool_calls": []}


def never(request):
    Path("called").touch()


def python(source):
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(source)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_manuals_examples_run_and_it_has_every_name():
    refused_refund()
    page = (REPOSITORY / "docs/python.md").read_text(encoding="utf-8")
    printed = python("".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)))
    assert "lookup_order" in printed and "Haddad" not in printed
    assert not [name for name in api.__all__ if f"`{name}" not in page]


def test_no_name_is_a_submodule_and_replay_loads_only_the_standard_library():
    assert not {module.name for module in pkgutil.iter_modules(api.__path__)} & set(api.__all__)
    assert all(getattr(api, name).__name__ == name and name in dir(api) for name in api.__all__)
    loaded = python("import sys; old = set(sys.modules); import tracemine.replay; print(*set(sys.modules) - old)")
    assert {name.partition(".")[0] for name in loaded.split()} - sys.stdlib_module_names == {"tracemine"}


def test_a_function_runs_in_a_loop_or_a_thread_and_prints_nothing(capfd):
    async def agent(request):
        return fine(request)

    async def inside():
        return api.run(OK, agent=agent, trials=2)

    with ThreadPoolExecutor() as pool:
        both = [asyncio.run(inside()), pool.submit(api.run, [OK], agent=lambda r: fine(r), trials=2).result()]
    for results in both:
        assert results and results.exit_code == 0
        assert [trial.reply.output for trial in results.cases["a"].trials] == ["ok", "ok"]
    assert capfd.readouterr() == ("", "")


def test_a_failure_is_false_and_redacted():
    results = api.run(Case(id="a", input="hi", equals="yes"), agent=lambda _: {"output": "noor.haddad@fastmail.net"})
    case = results.cases["a"]
    assert (bool(results), results.exit_code, case.outcome, case.blocks) == (False, 1, "fail", True)
    assert "@" in case.reason and "fastmail" not in f"{results}{results!r}{case.trials[0].reply}"


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ([OK, OK], {}, "used twice"),
        (OK.model_copy(update={"must_inclde": ("x",)}), {}, "did you mean must_include"),
        (OK.model_copy(update={"must_include": ()}), {}, "no checks"),
        (Case(id="a", input="hi", must_not_call="a, b"), {}, "must_not_call"),
        (Case(id="a", input="hi", must_include="ok", tags="alpha, beta"), {}, "tags"),
        (Case(id="a", input="hi", must_include="ok", tags="smoke, refunds"), {}, "tags"),
        (Case(id="a", input="hi", must_include="ok", tools=[]), {}, "Say which holds"),
        (Case(id="a", input="hi", custom="nowhere"), {}, "checks.nowhere"),
        ([OK, "golden"], {}, "either paths or Case"),
        (OK, {"tools": "Replay"}, "tools"),
        (OK, {"trials": 0}, "trials"),
        (OK, {"push": True}, "pushed"),
    ],
)
def test_what_is_wrong_is_refused_before_any_call(given, options, message):
    with pytest.raises(InputError, match=message):
        api.run(given, agent=never, **options)
    assert not Path("called").exists()


def test_an_empty_list_is_not_all_of_golden():
    cases({})
    with pytest.raises(UnfinishedError, match="No cases were given"):
        api.run([], agent=never)


def test_the_files_promise_and_agent_url_are_vetted():
    cases({})
    with http_agent(fine, 'tools = "live"') as seen:
        with pytest.raises(InputError, match="another agent"):
            api.run(agent=never)
        write(".env", "AGENT_URL=http://127.0.0.1:1/agent")
        with pytest.raises(InputError, match="AGENT_URL"):
            api.run()
        assert api.run(agent=fine, tools="live") and not seen


def test_only_files_against_the_configured_agent_join_the_history():
    cases({"must_include": "yes"})
    with http_agent(fine):
        first = api.run()
        assert api.run(agent=lambda _: {"output": "yes"})
        assert api.run(api.load_cases()[0].model_copy(update={"must_include": ("ok",)}))
        assert query("SELECT id FROM runs") == [(first.run_id,)]
        assert tracemine("run", "--failed", "--json", code=1).json["reruns"] == first.run_id


HOST = """
import os, signal, subprocess, sys, threading, tracemine
from concurrent.futures import ThreadPoolExecutor
from tracemine.replay import ReplayError, replayable, replaying
live = []
@replayable
def refund():
    live.append(1)
def attempt():
    try:
        refund()
    except ReplayError:
        print("refused")
def state():
    wrapped = subprocess.Popen.__init__, threading.Thread.start
    return dict(os.environ), list(sys.path), wrapped, sys.stdout, signal.getsignal(15)
case = tracemine.Case(id="a", input="hi", must_call="refund", tools=[{"name": "refund", "result": 1}])
"""


def test_the_process_is_left_as_it_was():
    source = """
before = state()
async def agent(request):
    return {"output": refund()}
for one in (agent, lambda request: {"output": refund()}):
    assert tracemine.run(case, agent=one, tools="replay") and not live
    assert state() == before
refund()
ThreadPoolExecutor().submit(refund).result()
print(len(live))
"""
    assert python(HOST + source) == "2\n"


def test_listing_traces_leaves_the_callers_numpy_its_threads(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    source = "import os, tracemine\nbefore = dict(os.environ)\ntracemine.list_traces()\nprint(os.environ == before)"
    assert python(source) == "True\n"


def test_push_sends_the_scores_or_says_that_they_wait(monkeypatch):
    with pushing.connected(monkeypatch) as fake, pushing.http_agent(monkeypatch) as agent:
        agent.reply = pushing.FIXED
        assert not api.run().pushed and not fake.scores
        with monkeypatch.context() as wrong:
            wrong.setenv("LANGFUSE_SECRET_KEY", "sk-lf-wrong")
            results = api.run(push=True)
        assert results and not results.pushed and "waiting" in str(results) and not fake.scores
        results = api.run(push=True)
        assert results.pushed and "delivered" in str(results)
        assert pushing.values(fake)["case_passes"] == 1


def test_work_that_outlives_the_run_never_goes_live():
    source = """
over, warm, jobs = threading.Event(), ThreadPoolExecutor(1), []
warm.submit(int).result()
def late():
    over.wait()
    attempt()
    ThreadPoolExecutor().submit(attempt).result()
    child = [sys.executable, "-c", "import os; print(os.environ['TRACEMINE_REPLAY'])"]
    print(subprocess.check_output(child, text=True).strip())
def agent(request):
    jobs.append(ThreadPoolExecutor().submit(late))
    jobs.append(warm.submit(lambda: (jobs[0].result(), attempt())))
    return {"output": refund()}
tracemine.run(case, agent=agent, tools="replay")
assert "TRACEMINE_REPLAY" not in os.environ
over.set()
[job.result() for job in jobs]
assert not live
refund()
assert live
"""
    assert python(HOST + source).split() == ["refused", "refused", "1", "refused"]


def test_redacted_takes_any_json_and_refuses_the_rest():
    shown = api.redacted({"to": ("noor.haddad@fastmail.net",), "cc": "li@fastmail.net"}, keep="li@fastmail.net")
    assert "fastmail" not in shown["to"][0] and shown["cc"] == "li@fastmail.net"
    with pytest.raises(InputError, match="Convert it"):
        api.redacted({"module": os})
