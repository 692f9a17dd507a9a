"""Against Langfuse in its default or legacy mode: `pytest -m live` for the server that LANGFUSE_BASE_URL names.

They leave traces, scores, experiments and a dataset behind, so give them the keys of a scratch project.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

import pytest
import yaml

from tests.support import git, query, tracemine, write
from tests.support.judged import judged_project
from tests.support.langfuse_rows import ago, cached_ids
from tests.support.live import loopback_server, real_server
from tests.support.pushing import BROKEN, CASE, FIXED, LIVE, http_agent
from tracemine.config import load_project
from tracemine.judge.review import Reviewing
from tracemine.langfuse_api import ids
from tracemine.store.database import open_database

# A process of its own, because Langfuse() takes over the tracing of the process that makes it.
SEED = """
import sys
from langfuse import Langfuse
client = Langfuse(environment=sys.argv[1])
for answer in ("I cannot help.", "I refunded it."):
    request = [{"role": "user", "content": "I was charged twice. Write to dana.levi@example.org."}]
    with client.start_as_current_observation(name="chat", input=request) as root:
        with client.start_as_current_observation(name="lookup_order", as_type="tool", input={"latest": True}) as tool:
            tool.update(output={"charges": [19.99, 19.99]})
        root.update(output=answer, metadata={"note": "long " * 100})
        print(root.trace_id)
client.shutdown()
"""
# An agent that ignores traceparent, and so traces a trial as ordinary traffic.
UNAWARE = """
import json, pathlib, sys
from langfuse import Langfuse
client = Langfuse()
with client.start_as_current_observation(name="chat", input=json.load(sys.stdin)["input"]) as root:
    root.update(output="I refunded it.")
client.shutdown()
pathlib.Path("own-trace").write_text(root.trace_id)
print(json.dumps({"output": "I refunded it."}))
"""
INSTRUMENTED = """
from langfuse import get_client, observe

@observe(as_type="tool")
def create_refund():
    return {"ok": True}

@observe()
def answer(request):
    spend = {"usage_details": {"input": 70, "output": 7}, "cost_details": {"total": 0.5}}
    with get_client().start_as_current_observation(name="model", as_type="generation", **spend):
        result = create_refund()
    return {"output": "I refunded it.", "tool_calls": [{"name": "create_refund", "result": result}]}
"""
SPEND = {"usage": {"prompt_tokens": 120, "completion_tokens": 30}, "cost": 0.25}
HIDDEN = "sdk-experiment"
DAY = 24 * 60


@pytest.fixture(params=[pytest.param("real", marks=pytest.mark.live), "loopback", "loopback-legacy"])
def server(request, monkeypatch):
    write("tracemine.toml", LIVE)
    with real_server(monkeypatch) if request.param == "real" else loopback_server("legacy" in request.param) as found:
        yield found


def pull(server, *options):
    return tracemine("pull", "--environment", server.environment, "--json", *options).json


def seeded(server):
    """Have the SDK make a bad trace and a good one, and pull until both are whole."""

    def pulled():
        pull(server, "--since", "1h")
        trees = query("SELECT id, observations FROM traces JOIN trees USING (number)", database="traces")
        spans = {id: {row.get("name"): row for row in json.loads(tree) if row["id"] != f"t-{id}"} for id, tree in trees}
        return {id: (set(rows), "long " * 100 in str(rows)) for id, rows in spans.items()}

    bad, good = subprocess.check_output([sys.executable, "-c", SEED, server.environment], text=True).split()
    server.eventually(dict.fromkeys((bad, good), ({"chat", "lookup_order"}, True)), pulled)
    return bad, good


def run(*options, code=0):
    return tracemine("run", "--json", *options, code=code).json["run_id"]


def verified(server, code=0):
    return tracemine("push", "--verify", "--wait", server.patience, "--json", code=code).json


def test_a_pull_misses_nothing(server, monkeypatch):
    def feedback(*options):
        pull(server, *options)
        return dict(query("SELECT name, value FROM scores WHERE trace_id = ?", old, database="traces"))

    bad, _ = seeded(server)
    assert [call["name"] for call in tracemine("show", bad, "--json").json["tool_calls"]] == ["lookup_order"]
    old = server.trace("Where is my order?", 2 * DAY, tags=["eu, west"])
    helpful = {"id": f"{old}-helpful", "traceId": old, "name": "helpful", "environment": server.environment}
    server.score(uuid4().hex, ago(2 * DAY - 1), **helpful, value=1)
    server.eventually(1, lambda: pull(server, "--tag", "eu, west", "--since", "3d")["traces"])
    server.eventually({"helpful": 1}, feedback, "--sample", 1, "--since", "3d")

    for options, value in (((), 0), (("--sample", 1), 1)):
        server.score(uuid4().hex, ago(0), **helpful, value=value)
        server.eventually({"helpful": value}, feedback, *options)
        assert pull(server, *options)["traces"] == 2, "the old trace was fetched again, so this showed nothing"

    monkeypatch.setenv("LANGFUSE_SECRET_KEY", f"sk-lf-{uuid4()}")
    assert "Invalid credentials" in tracemine("pull", code=3).err


def test_a_bug_is_promoted_shown_and_closed(server, monkeypatch):
    def on_source(name):
        scores = server.get("/v3/scores", traceId=bad, name=f"tracemine.{name}", fields="subject")
        return [(score["value"], score["environment"], score["subject"]["kind"]) for score in scores]

    def session(run_id):
        traces = server.get("/traces", sessionId=ids.experiment_id(run_id), fromTimestamp=server.since)
        return [(trace["input"], trace["output"], set(server.values(traceId=trace["id"]))) for trace in traces]

    def items(run_id):
        wanted = {"fromStartTime": server.since, "experimentId": ids.experiment_id(run_id), "fields": "core,io,scores"}
        return {
            row["experimentItemId"]: (row["input"], row["expectedOutput"], row["output"], scores_of(row))
            for row in server.get("/experiment-items", **wanted)
        }

    def experiment(run_id):
        rows = server.get(
            "/experiments", fromStartTime=server.since, id=ids.experiment_id(run_id), fields="core,scores"
        )
        return [(row["datasetId"], row["itemCount"], scores_of(row)) for row in rows]

    def scores_of(row):
        return {score["name"].removeprefix("tracemine."): score["value"] for score in row["scores"]}

    def check_what_a_reader_sees(reply, verdict):
        agent.reply, passes = reply | SPEND, verdict == "pass"
        run_id = run("golden/refund.yaml", "--trials", 2, "--no-push", code=int(not passes))
        link = tracemine("push", "--json").json["run_urls"][run_id]
        page = "sessions/" if server.is_legacy else "experiments/results?baseline="
        assert link == f"{server.url}/project/{server.project_id}/{page}{ids.experiment_id(run_id)}"
        shown = {"environments": {HIDDEN}, "tools": [reply["tool_calls"][0]["name"]], "spend": (0.25, 120, 30)}
        server.eventually(shown | {"on the root": [verdict]}, server.trial, run_id)
        if server.is_legacy:
            server.eventually([(question, reply["output"], {passes, verdict})] * 2, session, run_id)
        else:
            scores = dict.fromkeys(("passed", "answer", "trajectory"), passes) | {"verdict": verdict}
            item = question, "must include: refunded\nmust call: create_refund", reply["output"], scores
            server.eventually({"refund": item, "refund#2": item}, items, run_id)
            server.eventually([(dataset_id, 2, {"pass_rate": passes, "pass_hat_2": passes})], experiment, run_id)
        server.eventually([(passes, name, "trace")], on_source, "case_passes")

    name, (bad, _) = server.environment, seeded(server)
    tracemine("promote", bad, "--id", "refund", "--must-call", "create_refund", "--must-include", "refunded", "--yes")
    case = Path("golden/refund.yaml").read_text(encoding="utf-8")
    assert "dana.levi" not in case
    question = yaml.safe_load(case)["input"]
    write("tracemine.toml", f'{LIVE}[langfuse]\nbranch = "main"\n')
    for step in ("init -b main", "add .", f"commit -m {name}"):
        git(*step.split())
    tracemine("label", "bad", bad, "--note", "no refund")
    assert tracemine("dataset", "--name", name, "--json").json["written"] == ["refund"]
    dataset_id = server.ask("GET", f"/v2/datasets/{name}")["id"]

    with http_agent(monkeypatch) as agent:
        assert tracemine("doctor", "--json").json["ok"]
        check_what_a_reader_sees(BROKEN, "fail: tool not called: create_refund")
        git("switch", "-c", "fix")
        git("commit", "--allow-empty", "-m", "fix")
        agent.reply = FIXED
        run()
        verified(server)
        assert on_source("case_passes") == [(False, name, "trace")]
        git("switch", "main")
        check_what_a_reader_sees(FIXED, "pass")

    report = verified(server)
    assert (report["accepted"], report["visible"], report["traces"]["visible"]) == (27, 27, 5)
    assert on_source("label") == [("bad", name, "trace")]
    assert ["`refund`" in row["content"] for row in server.get("/comments", objectType="TRACE", objectId=bad)] == [True]

    assert tracemine("dataset", "--name", name, "--json").json["unchanged"] == ["refund"]
    assert [item["sourceTraceId"] for item in server.get("/dataset-items", datasetName=name)] == [bad]
    Path("golden/refund.yaml").unlink()
    write("golden/other.yaml", {"id": "other", "input": "42", "must_include": ["42"]})
    assert tracemine("dataset", "--name", name, "--json").json["archived"] == ["refund"]
    assert [item["input"] for item in server.get("/dataset-items", datasetName=name)] == [{"input": "42"}]


def test_trials_stay_out_of_production_traffic(server, monkeypatch):
    def unaware(request):
        env = os.environ | {"LANGFUSE_TRACING_ENVIRONMENT": server.environment}
        return json.loads(subprocess.check_output(command, input=json.dumps(request), text=True, env=env))

    def own_trace(run_id):
        tracemine("push")
        server.eventually(True, lambda: bool(server.trial(run_id)))
        trace_id = Path("own-trace").read_text(encoding="utf-8")
        server.eventually(1, lambda: len(server.rows(trace_id)))
        # Another machine knows of a trial only what Langfuse holds.
        Path(".tracemine").rename(run_id)
        return trace_id

    command = [sys.executable, "-c", UNAWARE]
    write("golden/refund.yaml", {"id": "refund", "input": f"Refund {server.environment}", "must_include": "refunded"})
    write("tracemine.toml", f"{LIVE}command = {json.dumps(command)}\n")
    assert [row["environment"] for row in server.rows(own_trace(run()))] == [HIDDEN]

    write("tracemine.toml", LIVE)
    users = server.trace("Where is my order?", 0)
    with http_agent(monkeypatch) as agent:
        agent.reply = unaware
        echo = own_trace(run())
    server.eventually(([echo], {users}), lambda: (pull(server)["left_out"], cached_ids()))

    tracemine("pull", "--since", "15m", "--environment", HIDDEN, "--name", "refund")
    assert not any(map(ids.is_trial_trace, cached_ids()))


def test_an_instrumented_agents_calls_show_once_and_its_cost_shows(server):
    def shown(run_id):
        """Wait for the agent's three spans and ours."""
        server.eventually(4, lambda: len(server.rows(ids.trial_trace_id(run_id, "refund", 1))))
        server.eventually(["pass"], lambda: (server.trial(run_id) or {}).get("on the root"))
        trial = server.trial(run_id)
        assert (trial["environments"], trial["tools"]) == ({HIDDEN}, ["create_refund"])
        return trial["spend"]

    write("golden/refund.yaml", CASE | {"source": None})
    write("instrumented.py", INSTRUMENTED)
    write("tracemine.toml", f'{LIVE}python = "instrumented:answer"\n')
    # Without experiments, the trace's own total is what shows.
    spend = (0, 0, 0) if server.is_legacy else (0.5, 70, 7)

    run_id = run()
    tracemine("push")
    # A run waits only a moment for its agent's spans, which a busy server may outlast.
    assert shown(run_id) == spend or server.is_real

    trace_id = ids.trial_trace_id(run_id := run("--no-push"), "refund", 1)
    server.eventually(3, lambda: len(server.rows(trace_id)))
    tracemine("push")
    assert shown(run_id) == spend
    assert not server.is_legacy or server.ask("GET", f"/traces/{trace_id}")["totalCost"] == 0.5


def test_a_bug_keeps_one_score_after_its_events_have_expired_and_a_stale_copy_is_noticed(server, monkeypatch):
    def copies(case_id):
        """Return the values under the first date, and under any later one."""
        return [
            server.values(id=scores[case_id]["id"], **{bound: yesterday}) for bound in ("toTimestamp", "fromTimestamp")
        ]

    scores, yesterday = {}, ago(DAY)
    for case_id in ("kept", "copied"):
        source = {"trace_id": uuid4().hex, "environment": server.environment}
        write(f"golden/{case_id}.yaml", CASE | {"id": case_id, "source": source})
        score = {"id": ids.digest("case_passes", source["trace_id"], case_id), "name": "tracemine.case_passes"}
        scores[case_id] = score | {"traceId": source["trace_id"], "environment": server.environment}
        server.score(score["id"], ago(3 * DAY), **scores[case_id], value=0)
    for case_id, score in scores.items():
        server.eventually([[False], []], copies, case_id)
        # As good as expired: the event is replaced by one that the server passes over, for want of its config.
        server.score(score["id"], ago(0), **score, value=0, configId="no-such-config")
    server.score(uuid4().hex, ago(0), **scores["copied"], value=1)
    server.eventually(True, lambda: [True] in copies("copied"))
    if copies("copied") != [[False], [True]]:
        (pytest.skip if server.is_real else pytest.fail)("this server made no second copy of a plainly changed score")

    with http_agent(monkeypatch) as agent:
        agent.reply = FIXED
        run()
    [stale] = verified(server, code=3)["reasons"]

    assert copies("kept") == [[True], []]
    assert (stale["items"], scores["copied"]["traceId"] in stale["reason"]) == (1, True)


def test_a_long_run_is_sent_as_it_goes_and_a_review_changes_its_scores_in_place(server, monkeypatch):
    def answer(request):
        run_id, _, number = request["trial_id"].split("-")
        if int(number) == trials:
            server.eventually(True, lambda: bool(server.trial(run_id)))
        return {"output": "bad reply"}

    def check(passed, verdict):
        report = verified(server)
        assert report["visible"] == report["accepted"] > 100
        traces = ",".join(ids.trial_trace_id(run_id, "refund", number + 1) for number in range(trials))
        assert server.values(traceId=traces, name="tracemine.passed") == [passed] * trials
        assert server.values(traceId=traces, name="tracemine.verdict") == [verdict] * trials
        assert server.values(experimentId=ids.experiment_id(run_id), name="tracemine.pass_rate") == [passed]
        assert report["traces"]["visible"] == trials

    trials = 26
    monkeypatch.setattr("tracemine.delivery.head_start._LEAST_TRIALS", 10)
    monkeypatch.setattr("tracemine.delivery.head_start._SECONDS_FOR_SPANS", 0)
    write("golden/refund.yaml", {"id": "refund", "input": "Well?", "rubric": "It refunds."})
    with judged_project(monkeypatch), http_agent(monkeypatch) as agent:
        agent.reply = answer
        ran = tracemine("run", "--trials", trials, "--concurrency", 1, "--json", code=1).json
    run_id = ran["run_id"]
    assert ran["errors"] == 0, "no trial reached Langfuse while the run was going"
    check(False, "fail: scripted fail")

    monkeypatch.setattr("tracemine.store.outbox._PAGE", 50)
    with open_database((project := load_project()).state, "history") as db:
        Reviewing(project, db, None, 0).answer("pass")
    check(True, "pass")
