"""Applications that log a run in part: a note for a model's turn, a phase for a call, a function for a model."""

import json

import pytest

from tests.support.handmade import ARGS, ASK, ASKING, FOUND, LOOKED_UP, LOOKUP, REPLY, TOLD, given
from tests.support.trees import assistant, calls_of, generation, read, span, tool, user


@pytest.mark.parametrize("note", ["TOOL_CALL: timetable", "[tool calls: timetable]", "Function call: ['timetable']"])
def test_a_note_in_place_of_a_call_names_it_and_is_no_answer(note):
    trace = read(span("desk", ASK, None, generation(ASKING, note), span("Tool Call Started", ARGS, type="EVENT")))
    assert (trace.answer, calls_of(trace)) == (None, [("timetable", ARGS, None)])


@pytest.mark.parametrize("note", ["TOOL_CALL: timetable", "[tool_calls]", "(2 tool calls)"])
def test_a_noted_call_counts_once_when_later_models_are_shown_it(note):
    trace = read(span("desk", ASK, None, generation(ASKING, note), generation(TOLD, "Hm"), generation(TOLD, REPLY)))
    assert (trace.answer, calls_of(trace)) == (REPLY, LOOKED_UP)


def test_a_reply_about_tool_calls_is_an_answer():
    reply = "Tool use: allowed on deck only."
    assert read(generation(ASKING, reply)).answer == reply


@pytest.mark.parametrize("phases", [("tool.request", "tool.response"), ("tool_call_started", "tool_call_finished")])
def test_the_phases_of_a_call_add_none(phases):
    events = [span(name, {"ok": index}, type="EVENT") for index, name in enumerate(phases)]
    assert calls_of(read(span("desk", ASK, REPLY, tool("timetable", ARGS, FOUND, *events)))) == LOOKED_UP


def test_a_call_that_nothing_names_is_a_guess():
    trace = read(span("desk", ASK, REPLY, span("Tool Call Started", ARGS, FOUND)))
    assert (calls_of(trace), list(trace.guesses)) == ([("tool", ARGS, FOUND)], ["tool_calls"])


@pytest.mark.parametrize("held", ["<input_7f>\n{}\n</input_7f>", '"""{}"""', "```\n{}\n```", '"{}"'])
def test_a_request_is_read_without_its_delimiters(held):
    prompt = f"You are a ferry clerk.\n\n# User question\n{held.format(ASK[:-1])}\n\n# Rules\nBe brief."
    assert read(generation(prompt, REPLY)).request == ASK[:-1]


def test_a_prompt_that_no_model_is_seen_to_get_is_a_guess():
    assert "request" in read(span("desk", f"You are a ferry clerk.\nRules: be brief.\n{ASK}", REPLY)).guesses


def test_a_message_in_a_result_is_not_the_request():
    state = {"results": [{"message": "Found one sailing to Visby"}], "input_text": "find my ferry"}
    assert read(span("write", state, REPLY)).request == "find my ferry"


def test_a_transcript_that_stops_at_a_question_gets_its_answer():
    first = [user("Hello there"), assistant("Good morning, how can I help?")]
    later = [*first, user(ASK)]
    trace = read(span("chat", later, REPLY, generation(first[:1], first[1]), generation(later, REPLY)))
    assert (trace.request, trace.answer) == (ASK, REPLY)


def test_a_turn_that_nobody_answered_gets_no_earlier_reply():
    told = [user("yes"), assistant("Shall I book it too?"), user("yes")]
    assert len(read(span("chat", told[:1], {"messages": told[1:]}, generation(told[:1], told[1]))).messages) <= 3


def test_a_call_before_the_programs_own_prompt_is_kept():
    trace = read(span("desk", ASK, None, generation(ASKING), generation([*TOLD, user("Answer now.")], REPLY)))
    assert calls_of(trace) == LOOKED_UP


def test_a_plain_function_that_calls_a_model_is_read_as_one():
    def asked(messages, reply):
        return span("complete", given(messages), json.dumps({"choices": [{"message": reply}]}))

    trace = read(span("desk", given(ASK), None, asked(ASKING, assistant(None, LOOKUP)), asked(TOLD, assistant(REPLY))))
    assert (trace.answer, calls_of(trace)) == (REPLY, LOOKED_UP)


@pytest.mark.parametrize(
    ("name", "logged"), [("agent_tool:timetable", ARGS), ("step_2", {"function": "timetable", "arguments": ARGS})]
)
def test_a_plain_span_that_names_its_tool_is_a_call(name, logged):
    assert calls_of(read(span("desk", ASK, REPLY, span(name, logged, FOUND)))) == LOOKED_UP


@pytest.mark.parametrize("name", ["tool_calls_found", "tool_call_detected", "tool_selected"])
def test_a_remark_on_tools_is_no_call(name):
    assert calls_of(read(span("desk", ASK, REPLY, span(name, type="EVENT")))) == []


def test_tools_that_are_only_listed_are_calls_and_a_guess():
    trace = read(generation(ASKING, REPLY, metadata={"tools_executed": ["timetable"], "tools": ["book"]}))
    assert (calls_of(trace), list(trace.guesses)) == ([("timetable", None, None)], ["tool_calls"])


def test_figures_of_the_run_are_no_answer():
    assert read(span("desk", ASK, {"status": "complete", "elapsed_ms": 840})).answer is None
    assert read(generation(ASKING, {"reply_length": 40, "cached": False})).answer is None


@pytest.mark.parametrize(
    "said",
    [
        '<function_calls><invoke name="timetable"><parameter name="port">Visby</parameter></invoke></function_calls>',
        "<tool_call>\n<function=timetable>\n<parameter=port>\nVisby\n</parameter>\n</function>\n</tool_call>",
        '<function=timetable>{"port": "Visby"}</function>',
        '<tool_call>{"name": "timetable", "args": {"port": "Visby"}}</tool_call>',
    ],
)
def test_a_call_in_tags_is_read_unless_it_is_quoted_as_code(said):
    assert calls_of(read(generation(ASKING, said))) == [("timetable", ARGS, None)]
    if "function" in said:
        assert calls_of(read(generation(ASKING, f"Write it so:\n```\n{said}\n```"))) == []


def test_data_fed_back_as_the_users_turn_is_not_the_request():
    later = [*ASKING, assistant("One moment."), user(json.dumps(FOUND))]
    trace = read(generation(ASKING, "One moment."), generation(later, REPLY))
    assert (trace.request, trace.answer) == (ASK, REPLY)


@pytest.mark.parametrize("logged", [None, ARGS, {"tool": "timetable", "args": ARGS}])
@pytest.mark.parametrize(("start", "end"), [("tool.request", "tool.response"), ("tool_started", "tool_call_finished")])
def test_phases_beside_a_call_add_none_and_may_hold_its_result(start, end, logged):
    for own, ended in ((FOUND, {"ok": True}), (None, FOUND)):
        steps = span(start, logged, type="EVENT"), tool("timetable", ARGS, own), span(end, None, ended, type="EVENT")
        assert calls_of(read(span("desk", ASK, REPLY, *steps))) == LOOKED_UP


def test_a_step_that_outlasts_the_model_beside_it_may_hold_the_answer():
    whole = span("llm-call", ASK, REPLY, endTime="2026-03-01T01:00:00Z")
    assert read(span("desk", None, None, whole, generation(ASKING, assistant(None, LOOKUP)))).answer == REPLY


def test_one_message_for_the_whole_turn_is_the_answer_once_its_calls_have_run():
    whole = assistant(REPLY, LOOKUP)
    trace = read(span("turn", ASK, whole, generation(ASKING, whole), tool("timetable", ARGS, FOUND)))
    assert ([message.content for message in trace.messages], list(trace.guesses)) == ([ASK, None, REPLY], ["answer"])
    assert read(span("turn", ASK, whole, generation(ASKING, whole))).answer is None


def test_a_tool_span_is_named_by_its_metadata_unless_that_was_handed_down():
    named = {"metadata": {"tool_name": "timetable"}}
    ran = tool("desk.tool.lookup", ARGS, FOUND, tool("fetch", {"page": 1}, "rows", **named), **named)
    assert [made.name for made in read(span("desk", ASK, REPLY, ran)).tool_calls] == ["timetable", "fetch"]


def test_a_models_timings_are_no_answer():
    assert read(generation(ASKING, {"time_elapsed": "Total: 2 s for the search", "created_at": 17})).answer is None
