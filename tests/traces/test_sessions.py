"""Several turns under one span, and the repeated steps that only look like them."""

import pytest

from tests.support.handmade import ARGS, ASK, ASKING, FOUND, LOOKED_UP, REPLY
from tests.support.trees import assistant, calls_of, generation, read, span, tool, user

NEXT, PRICE = "And how much is it?", "A ticket costs twelve euros."
SAID = [ASK, REPLY, NEXT, PRICE]
TURNS = {
    "bare": (span("turn", ASK, REPLY), span("turn", NEXT, PRICE)),
    "numbered": (
        span("turn-1", {"message": ASK}, None, generation(ASKING, REPLY)),
        span("turn-2", {"message": NEXT}, None, generation([user(NEXT)], PRICE)),
    ),
    "silent models": (span("chat", ASK, REPLY, generation(ASKING)), span("chat", NEXT, PRICE, generation(NEXT))),
    "events": tuple(
        span(f"{role}_message", *sides, type="EVENT")
        for asked, said in (SAID[:2], SAID[2:])
        for role, sides in (("user", [asked]), ("assistant", [None, said]))
    ),
}


@pytest.mark.parametrize("sides", [(None, None), (ASK, PRICE), (NEXT, PRICE), ({"session_id": "s1"}, {"turns": 2})])
@pytest.mark.parametrize("name", TURNS)
def test_each_turn_keeps_its_own_answer(name, sides):
    trace = read(span("session", *sides, *TURNS[name]))
    assert ([message.content for message in trace.messages], trace.inherited) == (SAID, 0)


def test_a_call_stays_in_its_turn():
    trace = read(
        span("session", None, None, span("turn", ASK, REPLY, tool("timetable", ARGS, FOUND)), TURNS["bare"][1])
    )
    assert [bool(message.tool_calls) for message in trace.messages] == [False, True, False, False, False]
    assert calls_of(trace) == LOOKED_UP


@pytest.mark.parametrize(("returned", "count"), [(None, 3), (REPLY, 3), ({"turns": 2}, 3), (PRICE, 4)])
def test_a_last_turn_with_no_reply_gets_only_a_new_one_from_the_session(returned, count):
    trace = read(span("session", ASK, returned, TURNS["bare"][0], span("turn", NEXT)))
    assert [message.content for message in trace.messages] == SAID[:count]


def test_what_follows_the_last_turn_is_not_its_answer():
    digest = generation("Sum up the visit.", "Someone asked about times and prices.")
    assert read(span("session", None, None, *TURNS["bare"], digest)).answer == PRICE


@pytest.mark.parametrize(
    "steps",
    [
        (span("ask", "Which berth is used today?", "It is berth number two."), span("ask", NEXT, PRICE)),
        (span("chat", ASK, f"Find out: {NEXT}"), span("chat", NEXT, PRICE)),
        (span("chat", ASK, "It leaves quite soon."), span("chat", f"Be exact about this. {ASK}", REPLY)),
        (span("chat", ASK, "It leaves quite soon."), span("chat", "Improve: It leaves quite soon.", REPLY)),
        (
            span("chat", ASK, {"text": 'Find the "late" one\nfor me.'}),
            span("chat", 'Find the "late" one\nfor me.', PRICE),
        ),
        (span("chat", ASK, "timetable"), span("chat", "Visby sailings on this day", PRICE)),
    ],
)
def test_a_programs_own_questions_are_no_turns(steps):
    assert [message.content for message in read(span("desk", ASK, REPLY, *steps)).messages] == [ASK, REPLY]


def test_a_further_question_that_only_a_model_heard_is_a_guess():
    later = generation([*ASKING, assistant(REPLY), user(NEXT)], PRICE)
    assert "request" in read(span("desk", ASK, PRICE, generation(ASKING, REPLY), later)).guesses
