"""`pytest --tracemine`, in a process of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import pushing, query, write
from tests.support.running import cases, python_agent

AGENT = """
def answer(request):
    return {"output": request["input"] if request["input"] != "crash" else 1 / 0}
"""
PASSES, FAILS, CRASHES = {"input": "ok"}, {"input": "no"}, {"input": "crash"}


def run_pytest(*args, code):
    command = [sys.executable, "-m", "pytest", "-p", "tracemine.pytest_plugin", "-v", *args]
    env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    assert done.returncode == code, done.stdout + done.stderr
    return dict(re.findall(r"^\S+::(\w+) ([A-Z]+)", done.stdout, re.MULTILINE))


@pytest.fixture(autouse=True)
def _project(project):
    python_agent(AGENT)
    write("tests/test_unit.py", "import sys\ndef test_unit():\n    assert 'pydantic' not in sys.modules\n")
    write("pytest.ini", "[pytest]\ntestpaths = tests\n")


def test_plain_pytest_is_unaffected():
    cases(FAILS)
    assert run_pytest(code=0) == {"test_unit": "PASSED"}
    assert not Path(".tracemine").exists()


def test_each_case_has_the_gates_verdict_in_one_run_even_with_xdist():
    python_agent(AGENT, "[gate.tags]\nhard = 0\n")
    cases(PASSES, FAILS, CRASHES, {**FAILS, "known_failing": True}, {**FAILS, "tags": ["hard"]}, {"tags": ["holdout"]})
    found = run_pytest("--tracemine", "-p", "xdist.plugin", "-n", "2", code=1)
    assert found == {"c0": "PASSED", "c1": "FAILED", "c2": "FAILED", "c3": "XFAIL", "c4": "XFAIL"}
    assert query("SELECT count(DISTINCT run_id), count(*) FROM results") == [(1, 5)]


def test_scores_are_sent_only_when_asked_for(monkeypatch):
    with pushing.connected(monkeypatch) as fake, pushing.http_agent(monkeypatch):
        run_pytest("--tracemine", code=1)
        assert not fake.scores
        assert run_pytest("--tracemine", "--tracemine-push", code=1) == {"refund": "FAILED"}
        assert pushing.values(fake)["case_passes"] == 0


def test_only_selected_cases_run():
    cases({**PASSES, "tags": ["quick"]}, FAILS, PASSES)
    assert run_pytest("--tracemine", "-k", "quick or c2", code=0) == {"c0": "PASSED", "c2": "PASSED"}
    assert query("SELECT case_id FROM results ORDER BY 1") == [("c0",), ("c2",)]


def test_cases_by_path_run_beside_other_tests():
    cases(FAILS)
    write("golden/more/b.yaml", {"id": "b", "must_include": "ok", **PASSES})
    write("tests/test_unit.py", "def test_unit(): pass")
    assert run_pytest("--tracemine", "golden/more", "tests", code=0) == {"b": "PASSED", "test_unit": "PASSED"}
    assert run_pytest("--tracemine", "tests", code=5) == {"test_unit": "PASSED"}


@pytest.mark.parametrize(
    ("rows", "args", "code"),
    [([], [], 5), ([PASSES], ["--collect-only"], 0), ([{"must_inclde": "x"}], [], 4), ([{"tools": []}], [], 2)],
)
def test_nothing_runs(rows, args, code):
    if rows:
        cases(*rows)
    assert not run_pytest("--tracemine", *args, code=code)
    assert not Path("__pycache__").exists()
