"""One class is all that a new check needs. It is added to a copy of the package, and nothing else is touched."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import REPOSITORY, git, spawn, write

NEW_CHECK = '''

class MustNotEndWith(Check[Many[Phrase]]):
    """Words on which the answer must not end."""

    key, kind, holds = "must_not_end_with", "answer", "phrases"
    forbids = holds_for_others = True
    blocks = "a bad ending"

    def fault(self, seen: Evidence) -> str | None:
        return _listed("ends with", filter(seen.answer.endswith, self.value))


class MustNotRunOn(Check[Many[Phrase]]):
    """Models that must not answer."""

    key, kind, holds = "must_not_run_on", "answer", "labels"
'''
CASE = {"id": "a", "input": "Well?", "must_not_end_with": ["whatever", "bye"]}
REDACT = """
from tracemine.cases.case import Case
from tracemine.config import RedactSettings
from tracemine.redact import Redactor

case = Case(id="a", input="Hi", must_not_end_with="ann.lee@gmail.com", must_not_run_on="small@gmail.com")
print(Redactor(RedactSettings()).redact_model(case).model_dump_json())
"""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extended")
    shutil.copytree(REPOSITORY / "tracemine", folder / "tracemine")
    with (folder / "tracemine/checks/answer.py").open("a", encoding="utf-8") as file:
        file.write(NEW_CHECK)
    return folder


@pytest.fixture
def extended(package, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(package), prepend=os.pathsep)

    def run(*args, code):
        process = spawn(*args)
        out, err = process.communicate()
        assert process.returncode == code, out + err
        return out + err

    return run


def test_it_is_loaded_and_graded_and_blocks_the_gate(extended):
    write("agent.py", "def answer(request):\n    return {'output': request['input']}\n")
    write("tracemine.toml", '[agent]\npython = "agent:answer"\n[gate]\nmin_pass_rate = 0.5\n')
    write("golden/cases.jsonl", [CASE, CASE | {"id": "b", "input": "Well, whatever"}])
    out = extended("run", code=1)
    assert "1/2 pass" in out
    assert 'ends with: "whatever"' in out
    assert "a bad ending in b" in out


def test_it_is_in_the_schema(extended):
    key = json.loads(extended("lint", "--schema", code=0))["properties"]["must_not_end_with"]
    assert key["description"] == "Words on which the answer must not end."
    assert {"type": "null"} in key["anyOf"]


def test_lint_sees_it_loosened(extended):
    write("golden/a.yaml", CASE)
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Add a case")
    write("golden/a.yaml", CASE | {"must_not_end_with": ["whatever"]})
    assert "must_not_end_with lost or loosened bye" in extended("lint", "--against", "HEAD", code=1)


@pytest.mark.usefixtures("extended")
def test_its_value_is_redacted_as_it_declares():
    case = json.loads(subprocess.check_output([sys.executable, "-c", REDACT]))
    [phrase] = case["must_not_end_with"]
    assert "@" in phrase
    assert "ann.lee" not in phrase
    assert case["must_not_run_on"] == ["small@gmail.com"]
