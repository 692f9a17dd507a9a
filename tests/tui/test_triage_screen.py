import asyncio
from contextlib import asynccontextmanager
from functools import wraps
from pathlib import Path

from textual.events import Key

from tests.support import query, tracemine, write
from tests.support.fake_anthropic import FakeAnthropic
from tests.support.traffic import call, load, load_demo, score, talk
from tracemine.config import load_project
from tracemine.triage.labelling import open_triage
from tracemine.triage.worklist import Worklist
from tracemine.tui.triage import TriageApp


def in_a_loop(test):
    return wraps(test)(lambda *args, **kwargs: asyncio.run(test(*args, **kwargs)))


class Person:
    def __init__(self, pilot):
        self.pilot, self.screen = pilot, pilot.app.screen

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.pilot.app.workers.wait_for_complete()
        await self.pilot.pause()

    @property
    def sees(self):
        return "\n".join(strip.text for strip in self.pilot.app.screen._compositor.render_strips())


@asynccontextmanager
async def triage(size=(80, 24), search=""):
    with open_triage(load_project()) as opened:
        app = TriageApp(Worklist(opened), search)
        async with app.run_test(size=size) as pilot:
            await pilot.pause()
            yield Person(pilot)


def labels():
    return query("SELECT trace_id, label, note FROM labels ORDER BY trace_id")


def load_three():
    load(
        talk("a", "Refund [/INST] \x1b[31m החזר 退款", call("create_refund", error="declined"), "I have refunded it."),
        talk("b", "Cancel it", "I cannot help"),
        talk("c", "Where is it?", call("track", {"route": "x" * 200, "carrier": "Pigeon"}), "Close."),
    )


@in_a_loop
async def test_each_key_is_saved_at_once_and_undo_goes_back():
    load_three()
    async with triage() as person:
        assert "[/INST]" in person.sees
        assert "after create_refund failed" in person.sees

        await person.press("n", *"lies", "enter", "b", "d")
        assert labels() == [("a", "bad", "lies"), ("b", "deferred", "")]

        await person.press("u", "u")
        assert labels() == [("a", None, "lies"), ("b", None, "")]
        assert person.screen.trace.id == "a"


@in_a_loop
async def test_a_search_that_arrives_all_at_once_labels_nothing():
    load_three()
    async with triage() as person:
        for key in "/pigeon":
            person.pilot.app.post_message(Key("slash" if key == "/" else key, key))
        await person.press("enter")

        assert (person.screen.trace.id, labels()) == ("c", [])


@in_a_loop
async def test_the_queue_hides_what_anyone_labelled_or_promoted():
    load_three()
    load(score("a", "tracemine.label", "bad"))
    write("golden/b.yaml", {"id": "b", "input": "Hi", "must_include": "x", "source": {"trace_id": "b"}})
    tracemine("label", "good", "c")
    async with triage() as person:
        assert "Every cached trace has been read" in person.sees

        await person.press("b", "p", "s", "e", "x", "space", "s", "a")
        assert "1 of 3" in person.sees


@in_a_loop
async def test_search_then_open_a_payload_and_the_span_tree():
    load_three()
    async with triage(size=(120, 40)) as person:
        await person.press("slash", *"track", "enter")
        assert "1 of 1" in person.sees
        assert "Pigeon" not in person.sees

        await person.press("e")
        assert "Pigeon" in person.sees

        await person.press("t")
        assert "Spans" in person.sees

        await person.press("escape", "escape", "question_mark")
        assert "Take back the last label" in person.sees
    assert labels() == []


@in_a_loop
async def test_a_group_is_compared_with_a_sound_trace_and_labelled_in_one_key():
    bugs = load_demo()
    async with triage(size=(120, 40)) as person:
        await person.press("m", "enter", "s")
        assert "I cannot help" in person.sees
        assert "I have refunded" in person.sees

        await person.press("B")
        assert {trace_id for trace_id, *_ in labels()} == bugs["refuses a refund"]


@in_a_loop
async def test_promoting_saves_a_case_labels_the_trace_and_moves_on():
    load(talk("a", "Cancel it", "I cannot help"), talk("b", "Hi", "Hello"))
    async with triage(size=(120, 40)) as person:
        await person.press("p")
        await person.press("space", "s")

        assert len(list(Path("golden").glob("*.yaml"))) == 1
        assert labels() == [("a", "bad", "")]
        assert person.screen.trace.id == "b"


def test_the_queue_shows_each_group_once_before_any_repeat_and_mixes_in_random_traces():
    bugs = load_demo()
    with open_triage(load_project()) as opened:
        worklist = Worklist(opened)

    firsts = set(worklist.rows[: len(bugs)])
    assert all(len(firsts.intersection(numbers)) == 1 for numbers in worklist.ranking.groups.values())
    assert sorted(worklist.rows) == sorted(worklist.ranking.order)
    assert [row for row in range(24) if worklist.rows[row] in worklist.random] == [7, 15, 23]


@in_a_loop
async def test_it_can_start_with_a_search():
    load_three()
    async with triage(search="cancel") as person:
        await person.press("b")

    assert [tuple(row)[:2] for row in labels()] == [("b", "bad")]


def filed():
    return {trace["id"]: trace["mode"] for trace in tracemine("traces", "--json").json if trace["filed_by"]}


@in_a_loop
async def test_a_note_becomes_a_mode_and_the_next_trace_is_filed_under_it():
    load_three()
    async with triage() as person:
        await person.press("n", *"lies", "enter", "f", *"Lie", "enter", "f", "enter")
        assert Path("modes.yaml").read_text(encoding="utf-8") == "Lie: lies\n"
        assert filed() == {"a": "Lie", "b": "Lie"}
        assert labels() == [("a", "bad", "lies"), ("b", "bad", "")]

        await person.press("u")
        assert (filed(), labels()[1]) == ({"a": "Lie"}, ("b", None, ""))

        await person.press("m", "r", "s", "enter", "enter", "s", "X", "enter", "enter")
        assert 'mode:"Lies"' in person.sees
        await person.press("f", "X", "enter")
        assert filed() == {"a": "X"}

        await person.press("m", "M", "enter")
        assert filed() == {"a": "Lies"}


@in_a_loop
async def test_good_unfiles_a_trace_and_undo_files_it_again():
    load_three()
    tracemine("modes", "add", "Lie", "Lies.", "a")
    async with triage() as person:
        await person.press("a", "home", "g")
        assert query("SELECT mode FROM filings") == [(None,)]
        await person.press("u")
        assert (filed(), labels()) == ({"a": "Lie"}, [("a", "bad", "")])


@in_a_loop
async def test_a_reading_shows_in_the_queue_and_leads_to_its_step(monkeypatch):
    load(talk("a", "Track it", *(call("track", f"stop {n}", n=n) for n in range(40)), "Here."))
    report = {"sentence": "Step 32: took a [wrong] turn.", "step": 32, "rubric": "It goes straight.", "served": "no"}
    with FakeAnthropic(report) as api:
        for name, value in api.env.items():
            monkeypatch.setenv(name, value)
        tracemine("read")
    async with triage() as person:
        assert "took a [wrong] turn." in person.sees.splitlines()[2]
        assert "stop 30" not in person.sees

        await person.press("w")
        lines = person.sees.splitlines()
        assert "30" in lines[next(at for at, line in enumerate(lines) if "◆ model" in line) + 1]

        await person.press("escape", "slash", *"a:b")
        assert "There is no filter a:" in person.sees
