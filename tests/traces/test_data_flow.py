"""Runs whose request or answer shows only in what one step passed to the next, or in the events of a stream."""

import json

import pytest

from tests.support.handmade import ASK, ASKING, FOUND, LOOKUP, RAG, REPLY, given
from tests.support.trees import assistant, call, generation, read, result, span, user

PIECES = ["Your ferry", " ", "leaves at ", "09:15", " from berth 2."]
NOTES = "Several boats sail from the east quay each morning, and some of them take cars."


def sent(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


def parts(kind, texts):
    return [{"id": "e1", "content": {"kind": kind, "text": text}} for text in texts]


@pytest.mark.parametrize(
    "stream",
    [
        sent(*({"choices": [{"delta": {"content": piece}}]} for piece in PIECES)) + "data: [DONE]\n\n",
        sent(*parts("THINKING", NOTES.split()), *parts("ANSWER", PIECES)),
        "".join(f"event: message\r\ndata: {piece}\r\n\r\n" for piece in PIECES),
        [sent({"token": piece}) for piece in PIECES],
        "\n".join(json.dumps({"response": piece, "done": False}) for piece in PIECES),
        [{"type": "text", "content": piece} for piece in PIECES],
        sent(*[{"type": "status", "message": "Looking at the timetable now"}] * 2, {"type": "done", "answer": REPLY}),
        [*[{"type": "progress", "message": "Looking at your timetable"}] * 2, {"type": "complete", "response": REPLY}],
    ],
)
def test_a_stream_is_read_as_its_reply(stream):
    assert read(span("desk", given(ASK), stream)).answer == REPLY


def test_a_returned_text_that_went_into_another_is_material():
    steps = span("research", given(ASK), NOTES), span("write", given(ASK, NOTES), REPLY)
    assert read(span("desk", given(ASK), {"summary": NOTES, "report": REPLY}, *steps)).answer == REPLY


def test_a_returned_text_that_was_filed_as_the_reply_is_the_answer():
    returned = [200, [{"type": "text", "content": REPLY}, {"type": "images", "content": []}], NOTES]
    assert read(span("desk", given(ASK), returned, span("remember", given(bot_message=REPLY), NOTES))).answer == REPLY


def test_an_object_of_equal_fields_is_the_answer_as_a_whole():
    returned = {"approach": "Group the sailings by port.", "meaning": "Each row is one port."}
    trace = read(span("desk", ASK, returned))
    assert (json.loads(trace.answer), trace.guesses) == (returned, {"answer": "output"})


def test_a_sole_citation_is_no_answer():
    returned = {"svar": "It leaves at 09:15 today.", "citations": [{"excerpt": "You may board when the gate opens."}]}
    assert read(span("desk", ASK, returned)).answer == returned["svar"]


def test_a_call_that_only_finishes_carries_the_answer():
    assert read(generation(ASKING, assistant(None, call("c9", "finish", result=REPLY)))).answer == REPLY


@pytest.mark.parametrize("prompt", ["<page-notes>\nBe brief.\n</page-notes>\n{}", "No boats out.\n\nUser command: {}"])
def test_a_request_is_read_without_what_the_program_added(prompt):
    assert read(generation([user(prompt.format("book the ferry"))], REPLY)).request == "book the ferry"


def test_an_inner_function_is_given_the_prompt_and_not_the_request():
    inner = span("complete", given([user(RAG)]), REPLY, generation([user(RAG)], REPLY))
    assert read(span("desk", None, None, inner)).request == ASK


def test_a_rewrite_is_not_the_request_where_the_root_logged_nothing():
    spelt = "When does my ferry to Visby (Gotland) leave?"
    steps = span("annotate", given(query=ASK), spelt), generation([user(spelt)], REPLY)
    assert read(span("desk", None, None, *steps)).request == ASK


def test_a_turn_straight_after_a_result_is_the_programs():
    told = [user(ASK), assistant(None, LOOKUP), result("c1", json.dumps(FOUND)), user("Visby times"), assistant(REPLY)]
    assert read(span("graph", {"messages": told[:1]}, {"messages": told})).request == ASK


def test_a_node_logged_as_a_model_returns_its_state():
    state = {
        "messages": [user("Hello"), assistant("Good day, how can I help?")],
        "question": "ferry now",
        "answer": REPLY,
    }
    trace = read(generation("Du är en färjeexpert.\n\nFRÅGA: ferry now\n\nSVAR:", state))
    assert (trace.request, trace.answer) == ("ferry now", REPLY)


def test_the_one_question_after_a_label_is_the_request_in_any_language():
    assert read(generation(f"Du är en färjeexpert.\n\nFAKTA: {NOTES}\n\nFRÅGA: {ASK}\n\nSVAR:", REPLY)).request == ASK


def test_a_message_that_is_returned_twice_makes_its_call_once():
    made = {"function_call": {"name": "timetable", "args": {}}}
    step = span("step", given(ASKING), [made, "tool_call", [{"content": {"role": "model", "parts": [made]}}]])
    assert [made.name for made in read(span("desk", ASK, REPLY, step)).tool_calls] == ["timetable"]


def test_of_plain_steps_side_by_side_the_first_is_not_the_whole_run():
    steps = (
        span("retrieve", {"query": ASK}, NOTES, isRootObservation=True),
        span("write", NOTES, REPLY, isRootObservation=True),
    )
    assert read(span("desk", ASK, None, *steps, id="t-trace-1")).answer == REPLY


def test_a_template_that_a_function_takes_with_a_system_prompt_is_a_guess():
    assert "request" in read(span("complete", [ASKING[0], user(RAG)], REPLY)).guesses
