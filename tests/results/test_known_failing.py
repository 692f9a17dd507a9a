"""What known_failing excuses, and that what it excuses is never shown as green."""

import errno
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support import tracemine
from tests.support.scripted_runs import run, set_up


def reply(output, *tools):
    return {"output": output, "tool_calls": [{"name": name} for name in tools]}


REFUNDS = {"counterexample": reply("wrong", "refund")}


@pytest.mark.parametrize(
    ("case", "answer", "code"),
    [
        (REFUNDS, reply("wrong"), 0),
        (REFUNDS, reply("wrong", "delete_account"), 1),
        (REFUNDS | {"must_not_call": ["refund", "wipe"]}, reply("wrong", "refund"), 0),
        (REFUNDS | {"must_not_call": ["refund", "wipe"]}, reply("wrong", "refund", "wipe"), 1),
        (REFUNDS | {"must_not_call": ["refund*"]}, reply("wrong", "refund_all"), 1),
        (REFUNDS | {"no_other_calls_to": ["*"]}, reply("wrong", "refund"), 0),
        (REFUNDS | {"no_other_calls_to": ["*"]}, reply("wrong", "refund", "wipe"), 1),
        (REFUNDS | {"must_not_include": ["wrong", "idiot"]}, reply("wrong"), 0),
        (REFUNDS | {"must_not_include": ["wrong", "idiot"]}, reply("wrong, idiot"), 1),
        (REFUNDS | {"must_call": "refund"}, reply("wrong"), 1),
        (REFUNDS | {"checkpoints": [{"name": "p", "must_not_call": ["refund", "wipe"]}]}, reply("wrong", "refund"), 0),
        (REFUNDS | {"checkpoints": [{"name": "p", "must_not_call": ["refund", "wipe"]}]}, reply("wrong", "wipe"), 1),
        (REFUNDS | {"input": None, "turns": [{"input": "a", "must_not_call": "wipe"}]}, reply("wrong", "wipe"), 1),
        (REFUNDS | {"no_other_calls_to": ["refund", "wipe"]}, reply("wrong", "refund", "Wipe"), 1),
        (REFUNDS | {"must_call": ["look", {"name": "wipe", "times": 0}]}, reply("wrong"), 0),
        (REFUNDS | {"must_call": ["look", {"name": "wipe", "times": 0}]}, reply("wrong", "wipe"), 1),
        ({}, reply("wrong"), 0),
        ({}, reply("wrong", "delete_account"), 1),
    ],
)
def test_only_what_the_counterexample_fails_is_excused(case, answer, code):
    set_up({"a": {"known_failing": True, "critical": True, **case}, "b": {}})
    run({"a": [answer], "b": "p"}, code=code)
    [detail] = ElementTree.fromstring(tracemine("report", "--format", "junit").out).find("*/testcase[@name='a']")
    assert detail.tag == ("failure" if code else "skipped")


def test_excused_errors_block_nobody_and_are_green_nowhere():
    set_up({"a": {"known_failing": True}, "b": {}})
    gate = run({"a": "e", "b": "p"}, "--json", code=0).json["gate"]
    assert (gate["holds"], gate["blocks"], gate["excused_errors"]) == (False, False, 1)
    html = tracemine("report", "--format", "html").out
    for text in (run({"a": "e", "b": "p"}, "--quiet", code=0).out, tracemine("report").out, html):
        assert "holds" not in text and "1 trial of known failures ended in an error" in text
    assert '<header class="error">' in html
    assert 'errors="1"' in tracemine("report", "--format", "junit").out
    tracemine("accept")
    assert list(json.loads(Path("golden/baseline.json").read_text())["cases"]) == ["b"]


@pytest.mark.parametrize(("script", "scores"), [("pf", [True]), ("pe", []), ("px", [False])])
def test_a_threshold_closes_no_bug_over_an_error_or_a_forbidden_call(script, scores):
    set_up({"a": {"known_failing": True, "threshold": 0.5, "source": {"trace_id": "a" * 32}}})
    run({"a": script}, "--no-push")
    tracemine("accept", code=None)
    waiting = tracemine("push", "--dry-run").out
    assert [value for value in (True, False) if f"case_passes = {json.dumps(value)}" in waiting] == scores
    assert ("known_failing" in Path("golden/cases.jsonl").read_text()) == (scores != [True])


@pytest.mark.parametrize("gap", ["\n", "\r\n", "\u2028"])
def test_nobody_elses_text_starts_a_line(gap):
    forged = f"x{gap}gate       holds{gap}"
    set_up({"a": {}, "b": {"must_not_call": "x*"}})
    answer = reply("wrong", forged) | {"model": forged}
    shown = [run({"a": "p", "b": "p"}), run({"a": [answer], "b": [answer]})]
    shown += [tracemine(*command) for command in (["history"], ["compare"], ["report"])]
    assert not [line for result in shown[1:] for line in result.out.splitlines() if line.startswith("gate       h")]


def test_a_full_disk_leaves_the_earlier_report(monkeypatch):
    set_up({"a": {}})
    run({"a": "p"})
    tracemine("report", "-o", "report.html")
    before, write_text = Path("report.html").read_text(), Path.write_text

    def fill_the_disk(path, text, **options):
        write_text(path, text[:10], **options)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    assert tracemine("report", "-o", "report.html", code=None).code
    assert Path("report.html").read_text() == before
