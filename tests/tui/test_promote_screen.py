"""The promote screen, by key presses at 80x24."""

import asyncio
from pathlib import Path

import pytest

from tests.support import tracemine
from tests.support.fake_anthropic import verdict
from tests.support.promoting import ASKED, LOOKUP, REFUSED, cache, judge, personal_in, refused_refund, saved, text_of
from tracemine.config import load_project
from tracemine.export import find_trace
from tracemine.tui.app import FullScreen
from tracemine.tui.promote import PromoteScreen


def press(trace, *steps):
    """Press each key, or call each function with the screen. Return what it dismissed with, and what it last said."""
    project, results, said = load_project(), [], []
    screen = PromoteScreen(project, find_trace(project, trace))

    async def session():
        app = FullScreen()
        async with app.run_test(size=(80, 24)) as pilot:
            await app.push_screen(screen, results.append)
            for step in (None, *steps):
                if step:
                    step(screen) if callable(step) else await pilot.press(step)
                await pilot.pause()
                await app.workers.wait_for_complete()
                await pilot.pause()
                said.extend(str(status.content) for status in screen.query("#status"))
        assert app.failure is None

    asyncio.run(session())
    return (results or [None])[0], said[-1]


def enter(text):
    return lambda screen: setattr(screen.prompt, "value", text), "enter"


def test_two_keys_tick_a_suggestion_and_save(project):
    path, _ = press(refused_refund(), "space", "s")
    assert path == project / "golden/never-says-i-cannot-help.yaml"
    assert personal_in(path.read_text()) == []


def test_an_unproved_case_is_not_saved():
    path, status = press(refused_refund(), "a", *enter("must_call: lookup_order"), "s")
    assert (path, list(Path().glob("golden/*"))) == (None, [])
    assert "do not fail" in status


def test_a_mistyped_check_is_explained_and_escape_leaves_nothing():
    assert "did you mean must_call" in press(refused_refund(), "a", *enter("must_cal: x"))[1]
    assert press(refused_refund(), "space", "a", "escape", "escape")[0] is None
    assert not Path("golden").exists()


def test_the_turn_id_tags_and_a_stand_in_copied_from_the_preview():
    def copy_the_order(screen):
        screen.prompt.value = f"must_include: {screen.changes.changes['70315']}"

    trace = cache("long", (ASKED, LOOKUP, REFUSED), ("[/INST] \x1b[2J [bold]Why?", "[/] Policy."))
    press(trace, "a", copy_the_order, "enter", "[", "i", *enter("refund"), "t", *enter("a, b"), "c", "s")

    case = saved()
    assert (case.source.turn, case.tags, case.critical) == (1, ("a", "b"), True)
    assert case.must_include == (case.tools[0].args["order_id"],)


@pytest.mark.parametrize(("keys", "is_kept"), [("r", True), ("rr", False)])
def test_one_key_restores_a_hit_and_undoes_that(keys, is_kept):
    def choose_the_order(screen):
        screen.changes.highlighted = list(screen.changes.changes).index("70315")

    press(refused_refund(), "space", "i", *enter("refund"), "r", choose_the_order, *keys, "s")
    assert personal_in(text_of()) == ["70315"] * is_kept
    assert tracemine("lint", "--json").json["problems"] == []


def test_one_key_marks_a_miss_everywhere():
    trace = cache("miss", ("The zorblat account is locked.", "I cannot help with the Zorblat account."))
    press(trace, "space", "i", *enter("refund"), "tab", lambda screen: screen.preview.go_to("zorblat"), "m", "s")
    assert "zorblat" not in text_of().lower()


def test_a_rubric_is_judged_on_saving():
    with judge(lambda asked: verdict("fail")):
        press(refused_refund(), "a", *enter("It refunds: once."), "i", *enter("refund"), "s")
    assert (saved().rubric, saved().proof.unproven) == (("It refunds: once.",), False)


def test_one_key_each_keeps_replaces_or_always_allows_a_listed_value():
    trace = cache("list", ("Is Zorblax down? See Okonjo, or see Quillmere.", "I cannot help."))
    press(trace, "space", "i", *enter("refund"), "v", "space", "m", "w", "s")
    assert (saved().review, "Zorblax" in text_of(), "Okonjo" in text_of()) == ((), True, False)
    assert load_project().settings.redact.allow == ("Quillmere",)
