"""What users stored with a release opens whole in every later one. A folder under released/ is never edited."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support import REPOSITORY, query, tracemine, write

RESULTS = "SELECT run_id, ran_at, git_sha, agent_model, case_id, passed, graded_by, reason FROM results ORDER BY 2, 5"


@pytest.fixture(autouse=True, params=sorted((REPOSITORY / "tests/released").iterdir()), ids=lambda path: path.name)
def stored(request, project):
    shutil.copytree(request.param / "golden", "golden")
    (project / ".tracemine").mkdir()
    shutil.copy(request.param / "history.db", ".tracemine")
    write("tracemine.toml", '[agent]\npython = "tracemine.demo.agent:fixed"\ntools = "replay"\n')
    with closing(sqlite3.connect(".tracemine/history.db")) as db:
        return db.execute(RESULTS).fetchall()


def test_the_history_opens_whole(stored):
    assert [run["pass_rate"] for run in tracemine("history", "--json").json] == [0, 1, 1]
    assert query(RESULTS) == stored
    assert query("SELECT passed, judge_passed FROM results WHERE graded_by = 'human'") == [(1, 0)]
    assert "says how long delivery takes" in tracemine("trial", "judged").out
    waiting = tracemine("push", "--dry-run").out
    assert "tracemine.case_passes = true" in waiting and "tracemine.label = bad" in waiting


def test_the_cases_and_the_baseline_still_serve(stored):
    assert tracemine("lint", "--json").json["cases"] == 3
    assert tracemine("compare", "baseline", "latest", "--json").json["cases"] == 3
    assert tracemine("run", "golden/refund-double-charge.yaml", "golden/track-once.yaml", "--json").json["passed"] == 2
    assert len(query(RESULTS)) == len(stored) + 2
