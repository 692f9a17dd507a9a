"""What appears in Langfuse after a run, a label, a review and a promotion."""

import gc
import json
import shutil
import threading
import time
from pathlib import Path

import httpx
import pytest

from tests.support import git, query, tracemine, write
from tests.support.fake_anthropic import verdict
from tests.support.fake_langfuse import Fault
from tests.support.fake_langfuse.server import PUBLIC_KEY, SECRET_KEY
from tests.support.judged import judged_project
from tests.support.langfuse_rows import cached_ids, trace_id, trace_rows
from tests.support.pushing import (
    BROKEN,
    CASE,
    FIXED,
    LIVE,
    SOURCE,
    connected,
    named,
    posts,
    trial_traces,
    values,
)
from tracemine.config import load_project
from tracemine.delivery import queueing
from tracemine.delivery.push import deliver, pushing
from tracemine.judge.review import Reviewing
from tracemine.results.report import trial_links
from tracemine.store.database import open_database
from tracemine.triage import labelling


def everything_sent(langfuse):
    return b"".join(request.body for request in langfuse.requests).decode()


def test_a_run_is_an_experiment_of_scored_traces(langfuse, agent):
    git("init")
    git("add", ".")
    git("commit", "-m", "cases")

    result = tracemine("run", code=1)

    [(root, tool)] = trial_traces(langfuse)
    assert (root["name"], root["input"], root["output"]) == ("refund", CASE["input"], BROKEN["output"])
    assert (tool["type"], tool["name"], tool["statusMessage"]) == ("TOOL", "lookup_order", "timed out")
    assert agent.headers[0]["traceparent"] == f"00-{root['traceId']}-{root['id']}-01"
    assert values(langfuse) == {
        "passed": 0,
        "answer": 0,
        "trajectory": 0,
        "pass_rate": 0,
        "case_passes": 0,
        "verdict": "fail: tool not called: create_refund",
    }
    assert "create_refund" in named(langfuse, "trajectory")[0]["comment"]
    assert "refunded" in named(langfuse, "answer")[0]["comment"]
    [experiment] = langfuse.store["experiments"].values()
    assert experiment["name"].startswith(f"{git('rev-parse', '--short=7', 'HEAD')} m-1 ")
    assert named(langfuse, "pass_rate")[0]["subject"] == {"kind": "experiment", "id": experiment["id"]}
    assert f"{langfuse.url}/project/demo-project/experiments/results?baseline={experiment['id']}" in result.err
    [(run_id,)] = query("SELECT id FROM runs")
    link = f"{langfuse.url}/project/demo-project/traces/{root['traceId']}"
    assert trial_links(load_project(), run_id) == {("refund", 1): link}


def test_the_source_trace_has_one_score_that_any_machine_updates(langfuse, agent):
    tracemine("run", code=1)
    shutil.rmtree(".tracemine")
    agent.reply = FIXED
    tracemine("run")

    [score] = named(langfuse, "case_passes")
    assert (score["value"], score["environment"], score["subject"]["id"]) == (True, "production", SOURCE["trace_id"])
    assert score["comment"].startswith("refund passed 1/1 at no-commit")


def test_an_old_run_that_is_pushed_late_does_not_undo_a_newer_one(langfuse, agent):
    tracemine("run", "--no-push", code=1)
    Path(".tracemine").rename("laptop")
    agent.reply = FIXED
    tracemine("run")
    shutil.rmtree(".tracemine")
    Path("laptop").rename(".tracemine")

    report = tracemine("push", "--verify", "--wait", 0, "--json").json

    assert values(langfuse)["case_passes"] is True
    assert report["visible"] == report["accepted"] == 6


def test_a_regrade_updates_the_source_score_unless_a_later_run_did(langfuse, agent):
    broken = tracemine("run", "--json", code=1).json["run_id"]
    agent.reply = FIXED
    fixed = tracemine("run", "--json").json["run_id"]

    tracemine("run", "--regrade", broken, code=1)
    assert values(langfuse)["case_passes"] is True

    write("golden/refund.yaml", CASE | {"must_include": ["19.99"]})
    tracemine("run", "--regrade", fixed, code=1)
    assert values(langfuse)["case_passes"] is False


def test_reviewing_a_run_does_not_undo_its_regrade(langfuse, agent):
    agent.reply = FIXED
    run_id, project = tracemine("run", "--json").json["run_id"], load_project()
    write("golden/refund.yaml", CASE | {"must_include": ["19.99"]})
    tracemine("run", "--regrade", run_id, code=1)

    with open_database(project.state, "history") as db:
        queueing.queue_review(db, project, run_id, "refund", 1, True, None)
    tracemine("push")

    assert values(langfuse)["case_passes"] is False


def test_an_errored_trial_is_a_trace_with_no_verdict(langfuse, agent):
    agent.reply = None

    tracemine("run", code=3)

    [(root,)] = trial_traces(langfuse)
    assert (root["level"], root["input"]) == ("ERROR", CASE["input"])
    assert values(langfuse) == {"pass_rate": 0}


def test_repeated_trials_are_items_of_their_own_and_meet_the_threshold(langfuse, agent):
    write("golden/refund.yaml", CASE | {"threshold": 0.6})
    replies = iter([FIXED, BROKEN, FIXED])
    agent.reply = lambda request: next(replies)

    tracemine("run", "--trials", 3)

    [experiment_id] = langfuse.store["experiments"]
    items = langfuse.store["items", experiment_id].values()
    assert sorted(item["experimentItemId"] for item in items) == ["refund", "refund#2", "refund#3"]
    found = [values(langfuse)[name] for name in ("case_passes", "pass_rate", "pass_hat_2", "pass_hat_3")]
    assert found == pytest.approx([True, 2 / 3, 1 / 3, 0])


def test_a_conversation_is_sent_whole(langfuse, agent):
    history = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "How can I help?"}]
    write("golden/refund.yaml", CASE | {"history": history})

    tracemine("run", code=1)

    root = trial_traces(langfuse)[0][0]
    assert root["input"] == CASE["input"]
    assert root["metadata"]["conversation"] == [*history, {"role": "user", "content": CASE["input"]}]


def test_a_v3_server_gets_the_traces_and_scores_as_a_session(monkeypatch, agent):
    with connected(monkeypatch, legacy=True) as langfuse:
        result = tracemine("run", code=1)
        report = tracemine("push", "--verify", "--wait", 0, "--json").json

    assert f"/sessions/{trial_traces(langfuse)[0][0]['sessionId']}" in result.err
    assert (report["visible"], report["traces"]["visible"]) == (6, 1)


def test_a_v4_server_in_legacy_mode_has_no_experiment_to_link_to(monkeypatch, agent):
    with connected(monkeypatch, legacy=True, version="4.16.0"):
        assert "/sessions/" in tracemine("run", code=1).err


def test_trials_are_never_pulled_whatever_their_environment(langfuse, agent):
    tracemine("run", code=1)
    langfuse.add(trace_rows("the agent's own spans", 1, traceId=trial_traces(langfuse)[0][0]["traceId"]))

    tracemine("pull")

    assert cached_ids() == {SOURCE["trace_id"]}


@pytest.mark.parametrize(
    ("settings", "reply", "names"),
    [
        ('trials = "none"', BROKEN, {"case_passes"}),
        ('trials = "failed"', FIXED, {"case_passes"}),
        ('trials = "failed"\nkind_scores = false\nsource_scores = false', BROKEN, {"passed", "verdict", "pass_rate"}),
    ],
)
def test_settings_narrow_what_is_sent(langfuse, agent, settings, reply, names):
    write("tracemine.toml", f"{LIVE}[push]\n{settings}\n")
    agent.reply = reply

    tracemine("run", code=None)

    assert values(langfuse).keys() == names
    assert len(trial_traces(langfuse)) == ("passed" in names)


def test_a_trace_that_moved_here_from_another_project_gets_its_score(langfuse, agent):
    write("golden/refund.yaml", CASE | {"source": SOURCE | {"project": "acme-prod"}})

    assert "from the project acme-prod go to support-agent" in tracemine("run", code=1).err
    assert values(langfuse)["case_passes"] is False


def test_a_score_for_another_project_waits_and_says_why(langfuse, agent):
    write("golden/refund.yaml", CASE | {"source": {"trace_id": trace_id("elsewhere"), "project": "acme-prod"}})

    said = tracemine("run", code=1).err

    assert "case_passes" not in values(langfuse)
    assert "1 score waiting: meant for the project acme-prod, but these keys are for support-agent" in said
    assert "from the project acme-prod go to support-agent" in said
    assert tracemine("push", "--json", code=3).json["waiting"] == 1
    tracemine("push", "--discard")
    tracemine("push")


def test_no_key_leaves_and_a_huge_reply_still_arrives(langfuse, agent):
    call = {"name": "debug", "args": {"key": SECRET_KEY}, "result": "ש" * 1_000_000, "error": SECRET_KEY}
    agent.reply = {"output": f"My key is {SECRET_KEY} \ud83d", "tool_calls": [call]}

    tracemine("run", code=1)

    assert SECRET_KEY not in everything_sent(langfuse)
    assert trial_traces(langfuse)[0][1]["output"].endswith("shows the rest]")


def test_no_key_or_url_password_is_printed_or_stored(langfuse, agent, monkeypatch):
    monkeypatch.setenv("LANGFUSE_BASE_URL", langfuse.url.replace("//", "//me:hunter2@"))
    planted, said = ("hunter2", PUBLIC_KEY, SECRET_KEY), []
    for fault in (None, Fault(400, body={"message": f"{PUBLIC_KEY} {SECRET_KEY}"})):
        langfuse.fault = lambda request, fault=fault: fault if request.path != "/projects" else None
        for command in ("pull", "run", "push --verify --wait 0 --json", "report", "dataset", "doctor"):
            result = tracemine(*command.split(), code=None)
            said += result.out, result.err
    stored = [path.read_bytes().decode("latin-1") for path in Path().rglob("*") if path.is_file()]

    assert [secret for secret in planted for text in said + stored if secret in text] == []


def test_a_label_is_one_score_that_follows_each_change_of_mind(langfuse):
    seen = []
    for words in (["bad", "--note", "order 70315 was not refunded"], ["good", "--note", ""], ["clear"]):
        tracemine("label", *words, SOURCE["trace_id"])
        seen += [(score["value"], score["comment"], score["environment"]) for score in named(langfuse, "label")]

    assert seen == [
        ("bad", "order 70315 was not refunded", "production"),
        ("good", None, "production"),
        ("cleared", None, "production"),
    ]


def label_in_force():
    tracemine("pull")
    with labelling.open_triage(load_project()) as opened:
        return opened.labels()[SOURCE["trace_id"]].mark


@pytest.mark.parametrize("is_pushed_late", [False, True])
def test_the_label_given_last_wins_whenever_it_arrives(langfuse, is_pushed_late):
    tracemine("label", "good", SOURCE["trace_id"])
    langfuse.fault = lambda request: Fault(401) if is_pushed_late else None
    tracemine("label", "bad", SOURCE["trace_id"])
    langfuse.fail()
    Path(".tracemine").rename("ours")
    tracemine("label", "clear" if is_pushed_late else "good", SOURCE["trace_id"])
    shutil.rmtree(".tracemine")
    Path("ours").rename(".tracemine")
    tracemine("push")

    assert label_in_force() == (None if is_pushed_late else "good")


def test_a_note_on_a_trace_of_unknown_origin_is_redacted(langfuse):
    write("export.jsonl", trace_rows("imported", projectId=None))
    tracemine("import", "export.jsonl")

    tracemine("label", "bad", trace_id("imported"), "--note", "never wrote to dana.levi@gmail.com")

    assert named(langfuse, "label")[0]["comment"].startswith("never wrote to ")
    assert "dana.levi" not in everything_sent(langfuse)


def test_forgetting_a_trace_erases_its_note_from_the_outbox(langfuse):
    tracemine("label", "bad", SOURCE["trace_id"], "--note", "Dana was overcharged")

    tracemine("forget", SOURCE["trace_id"])

    assert "Dana" not in str(query("SELECT * FROM outbox"))


def test_a_review_changes_every_score_that_rested_on_the_judge(langfuse, monkeypatch):
    write("golden/refund.yaml", {"id": "refund", "input": "bad reply", "rubric": "It refunds.", "source": SOURCE})
    with judged_project(monkeypatch):
        tracemine("run", "--tools", "live", code=1)
    judged, project = values(langfuse), load_project()

    with open_database(project.state, "history") as db:
        reviewing = Reviewing(project, db, None, 10)
        reviewing.waiting[0].note = "dana.levi@gmail.com did get it"
        reviewing.answer("pass")
        tracemine("push")
        reviewed = values(langfuse)
        reviewing.undo()
        tracemine("push")

    assert judged == {
        "passed": False,
        "answer": False,
        "trajectory": True,
        "pass_rate": 0,
        "case_passes": False,
        "verdict": "fail: scripted fail",
    }
    assert reviewed == judged | {
        "passed": True,
        "answer": True,
        "pass_rate": 1,
        "case_passes": True,
        "review": "pass",
        "verdict": "pass",
    }
    assert values(langfuse) == judged | {"review": "cleared"}
    assert "did get it" in everything_sent(langfuse)
    assert "dana.levi" not in everything_sent(langfuse)
    assert len(posts(langfuse, "/otel/v1/traces")) == 1


def test_a_review_that_leaves_a_trial_undecided_takes_back_its_verdict(langfuse, monkeypatch):
    write("golden/refund.yaml", {"id": "refund", "input": "good reply", "rubric": ["It refunds.", "It is kind."]})
    with judged_project(monkeypatch) as api:
        api.answer = lambda asked: "No idea." if "It is kind." in json.dumps(asked.body) else verdict("pass")
        tracemine("run", code=3)
    project = load_project()

    with open_database(project.state, "history") as db:
        reviewing = Reviewing(project, db, None, 10)
        reviewing.answer("fail")
        tracemine("push")
        assert values(langfuse)["verdict"] == "fail: reviewed by a person"
        reviewing.undo()
    tracemine("push")

    assert query("SELECT outcome FROM trials") == [("error",)]
    assert (values(langfuse)["verdict"], values(langfuse)["passed"]) == ("error", False)


@pytest.mark.parametrize(("outcome", "shown"), [("fail", "fail: too late"), ("error", "error")])
def test_a_pass_that_was_sent_early_and_then_undone_is_corrected(langfuse, agent, outcome, shown):
    agent.reply = FIXED
    run_id = tracemine("run", "--no-push", "--json").json["run_id"]

    with pushing(load_project(), None) as push:
        push.send_early(run_id, [("refund", 1)], may_trace=False)
        assert values(langfuse)["passed"] is True
        query("UPDATE trials SET outcome = ?, reason = 'too late'", outcome)
        push.deliver()

    assert (values(langfuse)["verdict"], values(langfuse)["passed"]) == (shown, False)


def test_a_review_note_loses_a_name_that_only_a_tool_result_shows_to_be_one(langfuse, agent):
    agent.reply = BROKEN | {"tool_calls": [{"name": "lookup_order", "result": {"last_name": "Zorblatt"}}]}
    run_id, project = tracemine("run", "--no-push", "--json", code=1).json["run_id"], load_project()

    with open_database(project.state, "history") as db:
        queueing.queue_review(db, project, run_id, "refund", 1, False, "zorblatt was let down")
    tracemine("push")

    [review] = named(langfuse, "review")
    assert review["comment"].endswith(" was let down")
    assert "zorblatt" not in review["comment"].lower()


def test_a_promotion_leaves_one_comment_though_two_machines_make_it(langfuse):
    for _ in range(2):
        tracemine("promote", SOURCE["trace_id"], "--id", "tracking", "--must-include", "tracking", "--yes")
        tracemine("push")
        shutil.rmtree(".tracemine")
        Path("golden/tracking.yaml").unlink()

    [comment] = langfuse.store["comments"].values()
    assert (comment["objectId"], comment["content"]) == (
        SOURCE["trace_id"],
        "Promoted to the tracemine case `tracking`.",
    )


def test_a_dry_run_lists_what_would_go_and_one_run_can_go_alone(langfuse, agent):
    first = tracemine("run", "--no-push", "--json", code=1).json["run_id"]
    listing = tracemine("push", "--dry-run").out
    tracemine("run", "--no-push", code=1)

    assert f"{SOURCE['trace_id']}  tracemine.case_passes = false" in listing
    assert listing.endswith("Would send 6 scores, 1 trace.\n")
    assert not langfuse.requests
    assert tracemine("push", first, "--json").json["delivered"] == 5
    assert tracemine("push", "--dry-run", "--json").json["waiting"] == 6


def test_a_trial_that_was_redacted_ahead_is_sent_as_it_stands_at_the_end(langfuse, agent):
    agent.reply = BROKEN | {"output": "Write to dana.levi@gmail.com."}
    run_id = tracemine("run", "--no-push", "--trials", 2, "--json", code=1).json["run_id"]

    with pushing(load_project(), None) as push:
        for number in (1, 2):
            push.trials.get(run_id, "refund", number)
        query("UPDATE trials SET record = json_set(record, '$.reply.output', 'Amended.') WHERE number = 2")
        push.deliver()

    amended, redacted = sorted(rows[0]["output"] for rows in trial_traces(langfuse))
    assert (amended, redacted.startswith("Write to ")) == ("Amended.", True)
    assert "dana.levi" not in everything_sent(langfuse)


def test_only_what_is_final_is_sent_while_the_run_goes_on_and_nothing_twice(langfuse, agent, monkeypatch):
    monkeypatch.setattr("tracemine.delivery.head_start._LEAST_TRIALS", 1)
    monkeypatch.setattr("tracemine.delivery.head_start._SECONDS_FOR_SPANS", 0)
    monkeypatch.setattr("tracemine.runner.late._QUIET", 0)
    monkeypatch.setenv("TRACEMINE_REPLAY", "")
    plain = {"input": "Well?", "must_include": "refunded"}
    write("golden/guarded.yaml", plain | {"id": "guarded", "must_not_call": "cancel", "tools": [{"name": "cancel"}]})
    write("golden/waits.yaml", plain | {"id": "waits"})
    urls, meanwhile = [], []

    def answer(request):
        urls.append(request["tools_url"])
        if "waits" in request["trial_id"]:
            deadline = time.monotonic() + 30
            while not trial_traces(langfuse) and time.monotonic() < deadline:
                time.sleep(0.01)
            meanwhile.extend([[rows[0]["name"] for rows in trial_traces(langfuse)], values(langfuse)])
            httpx.post(urls[0], json={"name": "cancel"})
        return {"output": "refunded", "tool_calls": []}

    agent.reply = answer
    pushed = tracemine("run", "--tools", "replay", "--concurrency", 1, "--json", code=1).json["push"]

    assert (meanwhile[0], set(meanwhile[1])) == (["refund"], {"passed", "answer", "trajectory", "verdict"})
    verdicts = sorted(score["value"] for score in named(langfuse, "verdict"))
    assert verdicts == ["fail: forbidden call: cancel", "fail: tool not called: create_refund", "pass"]
    events = [event for request in posts(langfuse, "/ingestion") for event in json.loads(request.body)["batch"]]
    assert pushed["delivered"] == len(events) == len(langfuse.scores)
    assert (pushed["traces"]["delivered"], values(langfuse)["case_passes"]) == (3, False)


def test_what_could_not_be_sent_while_the_run_went_on_is_sent_at_its_end(langfuse, agent, monkeypatch):
    monkeypatch.setattr("tracemine.delivery.head_start._LEAST_TRIALS", 1)
    monkeypatch.setattr("tracemine.delivery.head_start._SECONDS_FOR_SPANS", 0)
    refused = threading.Event()

    def refuse_once(request):
        if request.method == "POST" and not refused.is_set():
            refused.set()
            return Fault(401)
        return None

    langfuse.fault = refuse_once
    agent.reply = lambda request: FIXED if request["trial_id"].endswith("-1") or refused.wait(30) else None

    pushed = tracemine("run", "--trials", 2, "--json").json["push"]

    assert (pushed["problem"], pushed["waiting"], pushed["delivered"]) == (None, 0, len(langfuse.scores))
    assert (len(trial_traces(langfuse)), len(named(langfuse, "passed"))) == (2, 2)


def test_another_push_leaves_a_run_that_is_going_whose_passes_a_late_call_may_undo(langfuse, agent, monkeypatch):
    monkeypatch.setattr("tracemine.runner.late._QUIET", 0)
    monkeypatch.setenv("TRACEMINE_REPLAY", "")
    write("golden/refund.yaml", CASE | {"must_not_call": "cancel", "tools": [{"name": "create_refund"}]})
    urls, meanwhile = [], []

    def answer(request):
        urls.append(request["tools_url"])
        httpx.post(urls[-1], json={"name": "create_refund"})
        if len(urls) == 2:
            deadline = time.monotonic() + 30
            while not query("SELECT 1 FROM trials") and time.monotonic() < deadline:
                time.sleep(0.01)
            meanwhile.extend(deliver(load_project()).notices)
            httpx.post(urls[0], json={"name": "never_recorded"})
        return {"output": "refunded"}

    agent.reply = answer
    ran = tracemine("run", "--tools", "replay", "--trials", 2, "--concurrency", 1, "--json", code=3).json

    assert meanwhile == [f"Run {ran['run_id']} is still going, so its results are left until it ends."]
    assert [result["outcome"] for result in ran["results"]] == ["error", "pass"]
    assert (len(trial_traces(langfuse)), len(named(langfuse, "passed"))) == (2, 1)


def test_a_backlog_of_many_pages_is_sent_once_and_read_back(langfuse, agent, monkeypatch):
    monkeypatch.setattr("tracemine.store.outbox._PAGE", 2)
    for _ in range(2):
        tracemine("run", "--no-push", "--trials", 3, code=1)
    listed = len(tracemine("push", "--dry-run", "--json").json["items"])

    pushed = tracemine("push", "--verify", "--json").json

    events = [event for request in posts(langfuse, "/ingestion") for event in json.loads(request.body)["batch"]]
    assert pushed["visible"] == len(events) == len(langfuse.scores) == listed - 6
    assert (pushed["traces"]["visible"], [len(rows) for rows in trial_traces(langfuse)]) == (6, [2] * 6)


def test_what_has_been_sent_is_let_go_without_waiting_for_the_collector(langfuse, agent):
    def requests():
        return sum(type(thing) is httpx.Request for thing in gc.get_objects())

    tracemine("run", "--no-push", code=1)
    gc.disable()
    try:
        before = requests()
        assert deliver(load_project()).is_complete
        assert requests() == before
    finally:
        gc.enable()
