"""Choosing cases, storing trials, and what `run` prints."""

import re
import threading
from pathlib import Path

import pytest

from tests.support import git, query, tracemine, write
from tests.support.running import cases, http_agent, outcomes, python_agent, reasons

ECHO = """
    def answer(request):
        with open("calls", "a") as log:
            log.write(request["input"] + "\\n")
        return {"output": request["input"], "model": "m-1"}
"""


def calls():
    return sorted(Path("calls").read_text().split()) if Path("calls").exists() else []


def test_a_run_ends_on_its_headline_and_failures():
    python_agent(ECHO)
    cases({"input": "ok"}, {"id": "refund", "must_call": "create_refund"})
    git("init")
    git("add", ".")
    git("commit", "-m", "first")
    sha = git("rev-parse", "HEAD")

    *_, headline, failure = tracemine("run", code=1).out.splitlines()

    assert re.fullmatch(rf"run \S+Z  sha {sha[:7]}  model m-1  1/2 pass \(50.0%\)", headline)
    assert failure == "FAIL refund  deterministic: tool not called: create_refund"
    assert query("SELECT git_sha, dirty, agent_model, case_id, passed, graded_by FROM results ORDER BY case_id") == [
        (sha, 0, "m-1", "c0", 1, "deterministic"),
        (sha, 0, "m-1", "refund", 0, "deterministic"),
    ]


def test_uncommitted_changes_mark_the_run_dirty():
    python_agent(ECHO)
    cases({"input": "ok"})
    git("init")
    git("add", ".")
    git("commit", "-m", "first")
    python_agent(ECHO + "\n")

    assert tracemine("run", "--json").json["dirty"]


def test_quiet_prints_only_the_ending():
    python_agent(ECHO)
    cases({"input": "ok"})

    result = tracemine("run", "--quiet")

    assert (len(result.out.splitlines()), result.err) == (1, "")


def test_ten_cases_with_two_timeouts_are_eight_passes_and_two_errors():
    release = threading.Event()
    cases(*[{}] * 8, {"input": "hang"}, {"input": "hang"})
    with http_agent(lambda r: (r["input"] == "hang" and release.wait(30), {"output": "ok"})[1], "timeout = 1") as seen:
        result = tracemine("run", "--json", code=3)
        release.set()

    assert [result.json[key] for key in ("trials", "passed", "failed", "errors", "pass_rate")] == [10, 8, 0, 2, 0.8]
    assert reasons(result)[-1] == "the agent timed out after 1 s"
    assert len(seen) == 10
    assert query("SELECT DISTINCT graded_by FROM results WHERE NOT passed") == [("error",)]


def test_each_trial_is_a_call_of_its_own_and_a_case_may_set_the_count():
    cases({}, {"trials": 2})
    with http_agent(lambda request: {"output": "ok"}) as seen:
        result = tracemine("run", "--trials", 3, "--json")

    assert [(row["case_id"], row["trial"]) for row in result.json["results"]] == [
        *[("c0", number) for number in (1, 2, 3)],
        *[("c1", number) for number in (1, 2)],
    ]
    assert len({request["trial_id"] for request in seen}) == 5


@pytest.mark.parametrize(("flags", "expected"), [((), 4), (("--concurrency", 6), 6)])
def test_concurrency_is_reached_and_never_exceeded(flags, expected):
    together, inside, peaks = threading.Barrier(expected, timeout=20), [], []

    def answer(request):
        inside.append(request)
        peaks.append(len(inside))
        together.wait()
        inside.pop()
        return {"output": "ok"}

    cases(*[{}] * 12)
    with http_agent(answer):
        tracemine("run", *flags)

    assert max(peaks) == expected


def test_set_picks_a_tag_and_holdouts_run_only_when_asked_for():
    python_agent(ECHO)
    cases({"input": "ok-a", "tags": ["smoke"]}, {"input": "ok-b"}, {"input": "ok-c", "tags": ["smoke", "holdout"]})
    write("golden/held.yaml", {"id": "held", "input": "ok-d", "must_include": "ok", "tags": ["holdout"]})

    def ran(*args):
        return [row["case_id"] for row in tracemine("run", "--json", *args).json["results"]]

    assert ran() == ran("golden/cases.jsonl") == ["c0", "c1"]
    assert ran("--set", "Smoke") == ["c0"]
    assert ran("--set", "holdout") == ["c2", "held"]
    assert ran("golden/held.yaml") == ["held"]
    assert "Left out 2 cases: holdout" in tracemine("run").err


def test_a_known_failure_blocks_only_when_its_file_is_named():
    python_agent(ECHO)
    cases({"known_failing": True})

    tracemine("run", "golden", code=0)
    tracemine("run", "./golden/cases.jsonl", code=1)


@pytest.mark.parametrize(
    ("rows", "args", "code", "message"),
    [
        ([], (), 3, "There are no cases in golden"),
        ([{"tags": ["smoke"]}], ("--set", "smok"), 3, "tags in use: smoke"),
        ([{"tags": ["holdout"]}], (), 3, "--set holdout"),
        ([{}, {"must_cal": "x"}], (), 2, "did you mean must_call"),
        ([{}, {"tools": [{"name": "x"}]}], (), 2, "replay  its tools are served"),
        ([{}, {"expect_state": {"a": 1}}], (), 2, "[environment]"),
        ([{}, {"custom": "tests"}], (), 2, "Define [checks.tests]"),
        ([{}, {"rubric": "Polite."}], (), 2, "ANTHROPIC_API_KEY"),
        ([{}, {"user": {"goal": "A refund."}}], (), 2, "ANTHROPIC_API_KEY"),
        ([{}], ("nowhere.yaml",), 2, "no such file"),
        ([{}], ("--resume", "--failed"), 2, "only one of"),
        ([{}], ("--regrade", "latest"), 3, "no runs yet"),
    ],
)
def test_what_cannot_be_run_is_refused_before_any_call(rows, args, code, message):
    python_agent(ECHO)
    if rows:
        cases(*rows)

    assert message in tracemine("run", *args, code=code).err
    assert (calls(), query("SELECT * FROM runs")) == ([], [])


def test_failed_reruns_only_what_did_not_pass():
    python_agent(ECHO)
    cases({"input": "ok"}, {"input": "no"})
    tracemine("run", code=1)
    cases({"input": "ok"}, {"input": "ok-now"})

    assert outcomes(tracemine("run", "--failed", "--json")) == ["pass"]
    assert calls() == ["no", "ok", "ok-now"]
    assert "none of these failed" in tracemine("run", "--failed", code=3).err


def test_regrade_applies_edited_checks_to_stored_answers_as_a_new_run():
    python_agent(ECHO)
    cases({"input": "yes", "trials": 2}, {"input": "ok"}, {"input": "ok-gone"})
    first = tracemine("run", "--json", code=1).json["run_id"]
    cases({"input": "yes", "must_include": "yes"}, {"input": "ok, but another question"})
    write("tracemine.toml", "")

    result = tracemine("run", "--regrade", first, "--json", code=3)

    assert outcomes(result) == ["pass", "pass", "error"]
    assert "changed what it asks" in reasons(result)[2]
    assert (result.json["agent_model"], list(result.json["excluded"]), len(calls())) == ("m-1", ["c2"], 4)
    assert query("SELECT sum(passed) FROM results WHERE run_id = ? AND case_id = 'c0'", first) == [(0,)]


def test_dry_run_counts_and_calls_nothing():
    python_agent(ECHO)
    cases({"rubric": "Polite."}, {})

    planned = tracemine("run", "--dry-run", "--trials", 3, "--json").json

    assert (planned["cases"], planned["trials"]) == (2, 6)
    assert "Would run 2 trials of 2 cases" in tracemine("run", "--dry-run").out
    assert (calls(), query("SELECT * FROM runs")) == ([], [])


def test_a_threshold_on_a_misspelt_tag_is_refused():
    python_agent("def answer(request): return {'output': 'no'}", "[gate]\nmin_pass_rate = 0\ntags = {safty = 1}")
    cases({"tags": ["safety"]})
    assert "safty" in tracemine("run", code=2).err
