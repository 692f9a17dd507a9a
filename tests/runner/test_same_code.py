"""--resume, --failed, --regrade and accept never report or close more than was run on this code."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import git, query, tracemine, write
from tests.support.running import cases, http_agent, outcomes

# It logs each call beside itself, and takes its answers from outside the project, as a model's come from.
AGENT = """
import json, pathlib

def answer(request):
    with open("calls.txt", "a") as log:
        print(request["input"], file=log)
    answers = json.loads((path := pathlib.Path("../answers.json")).read_text())
    path.write_text(json.dumps(answers[1:]))
    return {"output": answers[0] if answers else "ok"}
"""
SETTINGS = '[agent]\npython = "agent:answer"\nconcurrency = 1\n'
KNOWN = {"known_failing": True}


@pytest.fixture(autouse=True)
def agent(project):
    write("agent.py", AGENT)
    write("tracemine.toml", SETTINGS)
    answers()


def answers(*said):
    write("../answers.json", json.dumps(said))


def calls():
    return len(Path("calls.txt").read_text().splitlines())


def commit():
    git("init")
    git("add", "-A")
    git("commit", "--allow-empty", "-m", "Save")


def edit_agent():
    write("agent.py", Path("agent.py").read_text() + "# Edited.\n")


def interrupted(*args):
    """Leave the history as a kill after the first trial does."""
    tracemine("run", *args)
    query("DELETE FROM trials WHERE rowid > 1")
    query("UPDATE runs SET finished_at = NULL")


def is_open():
    return "known_failing" in Path("golden/cases.jsonl").read_text()


@pytest.mark.parametrize("earlier", [[()], [("--set", "smoke")], [(), ("--regrade", "latest")]])
def test_resume_never_reports_a_finished_run_as_todays(earlier):
    cases({"tags": ["smoke"]}, {})
    for args in earlier:
        tracemine("run", *args)
    answers("no", "no")
    assert outcomes(tracemine("run", "--resume", "--json", code=1)) == ["fail", "fail"]


@pytest.mark.parametrize("in_git", [True, False])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (edit_agent, "agent.py has changed"),
        (lambda: write("tools/new.py", ""), "tools/new.py has changed"),
        (lambda: write("prompts/system.txt", "Be brief."), "system.txt has changed"),
        (lambda: write("tracemine.toml", SETTINGS.replace("answer", "other")), "agent's settings"),
        (lambda: cases({}, {"must_include": "more"}), "the case c1"),
        (lambda: cases({}, {}, {}), "the case c2"),
    ],
)
def test_resume_refuses_to_mix_two_versions(change, cause, in_git):
    cases({}, {})
    if in_git:
        commit()
    interrupted()
    change()
    assert cause in tracemine("run", "--resume", code=2).err
    assert calls() == 2


@pytest.mark.parametrize(
    ("setting", "flag", "today"),
    [
        ("tools = 'live'", (), "replay"),
        ("tools = 'replay'", ("--tools", "live"), "replay"),
        ("", ("--tools", "live"), ""),
    ],
)
def test_leave_to_go_live_is_not_remembered(setting, flag, today):
    cases(*[{"tools": [{"name": "refund", "result": 1}]}] * 2)
    write("tracemine.toml", SETTINGS + setting)
    interrupted(*flag)
    write("tracemine.toml", SETTINGS + (today and f"tools = '{today}'"))

    assert "tools were live" in tracemine("run", "--resume", code=2).err
    assert calls() == 2
    assert tracemine("run", "--resume", "--tools", "live", "--json").json["passed"] == 2


def test_resume_goes_on_only_with_the_same_selection():
    cases({"tags": ["smoke"]}, {"tags": ["smoke"]}, {})
    interrupted("--set", "smoke")
    assert "`tracemine run --set smoke --resume`" in tracemine("run", "--resume", code=2).err
    assert tracemine("run", "--set", "Smoke", "--resume", "--json").json["passed"] == 2
    assert calls() == 3


def test_the_manuals_sql_agrees_with_history_on_an_interrupted_run():
    cases({"trials": 3}, {"trials": 2})
    interrupted()
    [run] = tracemine("history", "--json").json
    assert query("SELECT avg(passed) FROM results GROUP BY run_id") == [(run["pass_rate"],)] == [(0.2,)]
    assert query("SELECT count(DISTINCT case_id || trial), sum(graded_by = 'error') FROM results") == [(5, 4)]


def test_failed_and_regrade_keep_the_named_cases_and_their_trials():
    path = cases(KNOWN)
    answers("ok", "no", "ok", "ok", "no", "ok")
    tracemine("run", path, "--trials", 3, code=1)
    assert outcomes(tracemine("run", "--failed", "--json", code=1)) == ["pass", "fail", "pass"]
    assert "the agent was not run" in tracemine("run", "--regrade", "latest", code=1).out


@pytest.mark.parametrize("gate", ["min_pass_rate = 0.5", "max_regressions = 2"])
def test_a_rerun_of_the_failures_is_not_given_the_allowance_of_the_whole(gate):
    cases({}, {}, {})
    write("tracemine.toml", f"{SETTINGS}[gate]\n{gate}")
    answers("no", "no", "no", "no")
    tracemine("run", code=1)
    edit_agent()
    assert "1 case failed again" in tracemine("run", "--failed", code=1).out


def test_a_failure_that_is_deleted_has_not_passed():
    cases({}, {})
    answers("no", "no")
    tracemine("run", code=1)
    cases({})
    edit_agent()
    assert "c1 did not pass before" in tracemine("run", "--failed", code=3).out
    assert 'errors="1"' in tracemine("report", "--format", "junit").out


def test_a_flaky_bug_is_not_retried_until_it_closes():
    path = cases(KNOWN)
    answers("no")
    tracemine("run", path, code=1)
    assert "FIXED" not in tracemine("run", "--failed", code=3).out
    tracemine("run", path)
    assert list(tracemine("accept", "--json").json["still_open"]) == ["c0"] and is_open()

    edit_agent()
    tracemine("run", path)
    assert tracemine("accept", "--json").json["cleared"] == ["c0"] and not is_open()


@pytest.mark.parametrize(("before", "stays_open"), [(["no"], False), (["no", "ok", "ok"], True)])
def test_an_agent_at_a_url_may_have_been_fixed_out_of_sight(before, stays_open):
    cases(KNOWN)
    said = iter(before)
    with http_agent(lambda request: {"output": next(said, "ok")}):
        tracemine("run", "--trials", len(before))
        tracemine("run")
    tracemine("accept")
    assert is_open() == stays_open


def test_a_flaky_bug_at_a_url_needs_more_trials_after_each_failed_try():
    cases(KNOWN)
    said = iter(["no", "ok", "ok", "no"])
    with http_agent(lambda request: {"output": next(said, "ok")}):
        for _ in range(3):
            tracemine("run", "--trials", 2)
        tracemine("accept")
        assert is_open()
        tracemine("run", "--trials", 4)
    tracemine("accept")
    assert not is_open()


def test_accept_refuses_another_branchs_run_and_a_regrade_of_it():
    cases(KNOWN)
    commit()
    git("checkout", "-b", "fix")
    edit_agent()
    git("commit", "-am", "Fix")
    tracemine("run")
    git("checkout", "-")

    assert "agent.py has changed" in tracemine("accept", code=2).err
    assert "FIXED" not in tracemine("run", "--regrade", "latest").out
    tracemine("accept", code=2)
    assert is_open() and not Path("golden/baseline.json").exists()


@pytest.mark.parametrize("in_git", [True, False])
def test_accept_takes_the_same_content_whatever_was_written_or_committed_since(in_git):
    cases(KNOWN)
    write("calls.txt", "earlier\n")
    write("policy.json", "{}")
    if in_git:
        commit()
        git("config", "core.autocrlf", "true")
    write("agent.py", AGENT.replace("\n", "\r\n") + "# Fixed.\r\n")
    write("new helper é.py", "")
    write("dump.json", " " * 2_000_000)
    for _ in range(2):
        write("run.json", tracemine("run", "--json").out)
        for name in ("report.html", "report.md", "junit.xml"):
            tracemine("report", "-o", name)
    write("tracemine.toml", f"{SETTINGS}timeout = 9\n[gate]\nmax_regressions = 0")
    commit()

    assert tracemine("accept", "--json").json["cleared"] == ["c0"]
    tracemine("accept")
    write("policy.json", '{"refunds": false}')
    assert "policy.json has changed" in tracemine("accept", code=2).err


def test_a_project_that_the_repository_around_it_ignores(project, monkeypatch):
    cases(KNOWN)
    shutil.copytree(project, project / "scratch")
    write(".gitignore", "scratch\n")
    write("answers.json", "[]")
    commit()
    monkeypatch.chdir("scratch")
    tracemine("run")
    edit_agent()
    tracemine("accept", code=2)


@pytest.mark.parametrize("allowed", [0, 1])
def test_accept_takes_a_regression_only_when_told_and_for_that_version_of_the_case(allowed):
    cases({}, {})
    write("tracemine.toml", f"{SETTINGS}[gate]\nmax_regressions = {allowed}")
    tracemine("run")
    tracemine("accept")
    baseline = Path("golden/baseline.json").read_text()
    answers(*["no", "ok"] * 3)
    tracemine("run", code=1 - allowed)

    assert "--with-failures" in tracemine("accept", code=2).err
    assert Path("golden/baseline.json").read_text() == baseline
    tracemine("accept", "--with-failures")
    tracemine("run")
    cases({"input": "another question"}, {})
    tracemine("run", code=1 - allowed)
