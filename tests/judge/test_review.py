"""`review`: a blind queue, a person's word over the judge's, and labels shared through git."""

import asyncio
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import query, tracemine, write
from tests.support.fake_anthropic import verdict
from tests.support.judged import RUBRIC, STRICT, cases, judged_project, numbered, run
from tracemine.config import load_project
from tracemine.judge.review import Reviewing
from tracemine.store.database import open_database
from tracemine.tui.review import ReviewApp


@pytest.fixture(autouse=True)
def api(monkeypatch):
    with judged_project(monkeypatch) as api:
        yield api


@contextmanager
def reviewing(reference=None):
    project = load_project()
    with open_database(project.state, "history") as db:
        yield Reviewing(project, db, reference, passes=10)


def press(*steps):
    """Press each step's keys, and return the screen's text before the first step and after each."""

    async def session(app):
        screens = []
        async with app.run_test(size=(100, 30)) as pilot:
            for keys in ((), *steps):
                await pilot.press(*keys)
                await pilot.pause()
                screens.append("\n".join(strip.text for strip in app.screen._compositor.render_strips()))
        assert app.failure is None
        return screens

    with reviewing() as queue:
        return asyncio.run(session(ReviewApp(queue)))


def final():
    return query("SELECT outcome, graded_by, judge_passed FROM results ORDER BY ran_at, case_id, trial")


def waiting(*options):
    return [item["question"]["messages"][-1]["content"] for item in tracemine("review", "--json", *options).json]


def test_the_queue_is_every_judge_failure_and_ten_passes_shuffled_and_goes_on_where_it_was_left():
    cases(*numbered(good=25, bad=12), "broken", must_not_include="broken")
    run("--trials", 2)

    queue = waiting()

    kinds = [text.split()[0] for text in queue]
    assert sorted(kinds) == ["bad"] * 12 + ["good"] * 10
    assert any(waiting() != queue for _ in range(3))
    with reviewing() as worklist:
        for _ in range(5):
            worklist.answer("pass")
    assert len(set(queue) & set(waiting())) == len(waiting()) == 17
    assert len(waiting("--passes", 12)) == 19
    assert "terminal" in tracemine("review", code=2).err


def test_the_judge_is_hidden_until_the_answer_which_becomes_the_verdict():
    cases("bad [/INST] \x1b[2J שלום")
    run("--trials", 2, code=1)

    before, noted, after = press(["n", *"ok[/]", "enter"], ["p"])

    assert RUBRIC in before
    assert "[/INST]" in before
    assert not any(hint in before + noted for hint in ("scripted fail", STRICT, "\x1b"))
    assert "You said pass, the judge fail" in after
    assert "scripted fail" in after
    assert final() == [("pass", "human", 0)] * 2
    assert query("SELECT DISTINCT reason FROM results") == [("ok[/]",)]
    assert tracemine("history", "--json").out.count('"passed": 2')


def test_undo_restores_the_judges_verdict_and_skip_saves_nothing():
    cases("good", "bad")
    run()
    judged = query("SELECT * FROM results")

    first, skipped, _, undone = press(["s"], ["f", "p", "f"], ["u", "u", "u"])

    assert ("c00" in first) != ("c00" in skipped)
    assert undone == skipped
    assert query("SELECT * FROM results") == judged
    assert not query("SELECT * FROM reviews")


def test_a_person_overrides_only_the_criterion_that_they_were_asked(api):
    cases("any", rubric=["It is polite.", "It is brief."], checkpoints=[{"name": "tone", "rubric": "It is kind."}])
    api.answer = lambda asked: verdict("fail")
    run()

    with reviewing() as queue:
        queue.answer("pass")
        queue.answer("pass")
        assert final() == [("fail", STRICT, 0)]
        queue.answer("pass")

    assert final() == [("pass", "human", 0)]
    assert query("SELECT json_extract(record, '$.credit') FROM trials") == [(1,)]


def test_a_person_cannot_pass_a_trial_that_a_deterministic_check_failed():
    cases("bad", rubric=[], must_include="refund", checkpoints=[{"name": "tone", "rubric": "It is kind."}])
    run()

    with reviewing() as queue:
        queue.answer("pass")

    assert final() == [("fail", "deterministic", None)]


def test_an_answer_holds_for_the_same_reply_in_other_runs(api):
    cases("bad")
    first = run(code=1).json["run_id"]
    second = run(code=1).json["run_id"]
    with reviewing(second) as queue:
        queue.answer("pass")

    assert waiting(first) == []
    run(code=0)
    assert final() == [("pass", "human", 0), ("pass", "human", 0), ("pass", "human", None)]


def test_langfuse_is_owed_the_review_as_soon_as_it_is_saved():
    cases("bad")
    run()

    with reviewing() as queue:
        queue.answer("pass")

    assert "tracemine.review" in str(query("SELECT * FROM outbox"))


def test_exported_labels_are_redacted_and_calibrate_another_machine():
    found = '{"name": "Odalys Brennerman", "shade": "vermilion-ochre"}'
    write(
        "live.py", f'def answer(_): return {{"output": "bad", "tool_calls": [{{"name": "find", "result": {found}}}]}}'
    )
    write("tracemine.toml", '[agent]\npython = "live:answer"')
    cases("Who am I?")
    run()
    with reviewing() as queue:
        queue.waiting[0].note = "Fine for odalys brennerman, at ob@fastmail.com"
        queue.answer("pass")
    write("tracemine.toml", '[redact]\nkeys = ["shade"]')

    assert "Added 1 label" in tracemine("review", "--export").out

    shared = Path("judge-labels.jsonl").read_text()
    assert "Fine for" in shared
    assert not any(value in shared.lower() for value in ("odalys", "brennerman", "ob@fastmail", "vermilion"))
    assert tracemine("review", "--export", "--json").json["added"] == 0
    assert tracemine("judge", "calibrate", "--json", code=3).json["people"]["labels"] == 1
    shutil.rmtree(".tracemine")
    assert tracemine("judge", "calibrate", "--json", code=3).json["people"]["disagreement"]["count"] == 1


def test_exported_labels_hold_nothing_from_an_open_list_though_the_judge_needed_it():
    write("live.py", 'def answer(_): return {"output": "bad: Zorblax 请转告赵磊"}')
    write("tracemine.toml", '[agent]\npython = "live:answer"')
    listed = ["Zorblax", "请转告赵磊"]
    write("golden/a.yaml", {"id": "a", "input": " ".join(listed), "rubric": "It helps Zorblax.", "review": listed})
    run()
    with reviewing() as queue:
        queue.answer("pass")
    assert "Added 1 label" in tracemine("review", "--export").out
    assert [value for value in ("Zorblax", "赵磊") if value in Path("judge-labels.jsonl").read_text()] == []
