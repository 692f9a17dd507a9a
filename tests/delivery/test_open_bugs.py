"""tracemine.case_passes: which runs write it, and that it stays one score."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import git, tracemine, write
from tests.support.fake_langfuse import Fault, writes
from tests.support.pushing import FIXED, LIVE, connected, named, values


def repository(branch="main"):
    write("app.py", "broken")
    git("init", "-b", branch)
    git("add", ".")
    git("commit", "-m", "first")


@pytest.mark.parametrize("branch", [None, "main", "master", "live"])
def test_the_on_call_loop_ends_with_false_and_then_true(langfuse, agent, branch):
    if branch:
        repository(branch)
    tracemine("run", code=1)
    assert values(langfuse)["case_passes"] is False

    write("app.py", "fixed, and not yet committed")
    agent.reply = FIXED
    tracemine("run")

    assert [score["value"] for score in named(langfuse, "case_passes")] == [True]


def test_a_fix_on_a_branch_closes_the_bug_only_once_it_is_merged(langfuse, agent):
    repository()
    git("switch", "-c", "fix")
    tracemine("run", code=1)
    write("app.py", "fixed")
    agent.reply = FIXED
    assert "this is the branch fix, and not main" in tracemine("run").err
    git("commit", "-am", "fix")
    tracemine("run", "--no-push")
    git("switch", "main")
    tracemine("push")
    assert values(langfuse)["case_passes"] is False

    git("merge", "fix")
    tracemine("run")
    assert values(langfuse)["case_passes"] is True


ORIGIN = "update-ref refs/remotes/origin/live HEAD; symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/live"
ONLY_FIX = "switch -c fix; branch -D main"


@pytest.mark.parametrize(
    ("steps", "env", "is_written"),
    [
        ("switch --detach", {}, True),
        ("commit --allow-empty -m more; switch --detach HEAD~", {}, False),
        ("switch --detach; commit --allow-empty -m more", {}, False),
        (f"{ORIGIN}; commit --allow-empty -m more", {}, False),
        (f"{ORIGIN}; switch -c live; commit --allow-empty -m more", {}, True),
        ("switch --detach", {"GITHUB_HEAD_REF": "main", "GITHUB_REF": "refs/pull/7/merge"}, False),
        (ONLY_FIX, {"GITHUB_REF": "refs/heads/fix"}, False),
        (ONLY_FIX, {"GITHUB_REF": "refs/heads/fix", "GITHUB_EVENT_PATH": "event.json"}, True),
        ("switch --detach; branch -D main", {"CI_COMMIT_BRANCH": "live", "CI_DEFAULT_BRANCH": "live"}, True),
        ("switch --detach; branch -D main", {"CI_COMMIT_BRANCH": "fix", "CI_DEFAULT_BRANCH": "live"}, False),
        ("switch --detach; branch -D main", {"BUILDKITE_BRANCH": "main", "BUILDKITE_PULL_REQUEST": "false"}, True),
        ("switch --detach; branch -D main", {}, False),
    ],
)
def test_only_the_default_branch_writes_it(langfuse, agent, monkeypatch, steps, env, is_written):
    write("event.json", '{"repository": {"default_branch": "fix"}}')
    repository()
    for step in steps.split(";"):
        git(*step.split())
    for name, value in env.items():
        monkeypatch.setenv(name, value)

    said = tracemine("run", code=1).err

    assert ("case_passes" in values(langfuse), "left as it was" not in said) == (is_written, is_written)
    assert values(langfuse)["passed"] is False


def test_the_settings_can_name_the_branch(langfuse, agent):
    write("tracemine.toml", f'{LIVE}[langfuse]\nbranch = "release"\n')
    repository()
    tracemine("run", code=1)
    assert "case_passes" not in values(langfuse)

    git("switch", "-c", "release")
    tracemine("run", code=1)
    assert values(langfuse)["case_passes"] is False


@pytest.mark.parametrize("legacy", [False, True], ids=["v4", "v3"])
def test_it_stays_one_score_after_the_server_has_expired_its_events(monkeypatch, agent, legacy):
    with connected(monkeypatch, legacy=legacy) as langfuse:
        tracemine("run", code=1)
        writes.grow_old(langfuse)
        shutil.rmtree(".tracemine")
        agent.reply = FIXED
        tracemine("run")
        tracemine("push", "--verify", "--wait", 0)

    [score] = named(langfuse, "case_passes")
    assert (score["value"], len(langfuse.store["copies"][score["id"]])) == (True, 1)


def test_an_older_result_undoes_no_newer_one_whose_events_have_expired(langfuse, agent):
    tracemine("run", "--no-push", code=1)
    Path(".tracemine").rename("laptop")
    agent.reply = FIXED
    tracemine("run")
    writes.grow_old(langfuse)
    shutil.rmtree(".tracemine")
    Path("laptop").rename(".tracemine")

    tracemine("push")

    assert values(langfuse)["case_passes"] is True


def test_it_waits_alone_while_its_stored_version_cannot_be_read(langfuse, agent):
    langfuse.fault = lambda request: Fault(503) if request.path == "/v3/scores" else None
    assert "5 scores, 1 trace delivered; 1 score waiting" in tracemine("run", code=1).err

    langfuse.fail()
    tracemine("push")
    assert values(langfuse)["case_passes"] is False


@pytest.mark.parametrize("legacy", [False, True], ids=["v4", "v3"])
def test_verify_notices_a_stale_copy(monkeypatch, agent, legacy):
    with connected(monkeypatch, legacy=legacy) as langfuse:
        tracemine("run", code=1)
        writes.grow_old(langfuse)
        langfuse.fault = lambda request: Fault(404) if request.path.endswith("/scores") else None
        agent.reply = FIXED
        tracemine("run")
        langfuse.fail()

        assert "1 score missing: Langfuse also keeps an older copy" in tracemine("push", "--verify", code=3).out


@pytest.mark.parametrize("is_back", [True, False])
def test_the_github_job_sends_what_waits_or_says_that_it_could_not(langfuse, agent, monkeypatch, is_back):
    repository()
    tracemine("init", "--github")
    job = yaml.safe_load(Path(".github/workflows/tracemine.yml").read_text(encoding="utf-8"))["jobs"]["cases"]
    monkeypatch.setenv("CI", "true")
    langfuse.fault = lambda request: Fault(401)
    assert "lost with this CI runner" in tracemine("run", "--quiet", code=1).err
    if is_back:
        langfuse.fail()

    script = f'tracemine() {{ "{sys.executable}" -m tracemine "$@"; }}\n{job["steps"][-1]["run"]}'
    said = subprocess.check_output(["sh", "-ec", script], text=True, env=os.environ)

    assert job["steps"][-1]["if"] == "always()"
    assert (len(langfuse.scores), "::warning" in said) == ((6, False) if is_back else (0, True))
