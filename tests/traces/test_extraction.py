"""What is the request, the answer and a call, in trees where the obvious place is wrong or missing."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.trees import agent, assistant, call, calls_of, generation, read, result, rows, span, tool, user
from tracemine.config import PullSettings
from tracemine.errors import InputError
from tracemine.models.trace import Trace
from tracemine.traces.extraction import extract
from tracemine.traces.rows import observation

ASK, REPLY = "Where is parcel 7?", "It is in Oslo."
TRACK = call("c1", "track", parcel=7)


def said(trace):
    return [message.content for message in trace.messages]


def test_the_root_outranks_a_templated_prompt_and_a_later_generation():
    trace = read(
        span(
            "root",
            {"question": ASK},
            {"answer": REPLY},
            generation(f"Use this.\n{ASK}", REPLY),
            generation("Rate", "4"),
        )
    )
    assert said(trace) == [ASK, REPLY]
    assert trace.found_in == {"request": "input.question of span root", "answer": "output.answer of span root"}


def test_chores_around_the_conversation_are_passed_over():
    chores = (
        generation(f"Name this: {ASK}", "Parcels", name="make-title"),
        span("judge", None, None, generation("?", "5")),
    )
    trace = read(
        span("root", None, None, generation(f"Route: {ASK}", "parcels"), generation([user(ASK)], REPLY), *chores)
    )
    assert said(trace) == [ASK, REPLY]


@pytest.mark.parametrize(
    "output",
    [
        {"status": "ok"},
        "<generator object run at 0x7f3a>",
        "done",
        {"preview_text": "It is far away, but not lost, in the city of..."},
    ],
)
def test_a_root_output_that_is_not_the_answer_gives_way(output):
    reply = "It is far away, but not lost, in the city of Oslo."
    assert read(span("root", ASK, output, generation([user(ASK)], reply))).answer == reply


def test_a_sub_task_of_an_unfinished_run_is_no_answer():
    step = span("write-sql", None, {"sql": "SELECT 1"}, generation("Write SQL", "SELECT 1"))
    trace = read(span("root", {"question": ASK}, None, step, endTime=None))
    assert (said(trace), trace.complete) == ([ASK], False)


def test_text_beside_a_call_is_no_answer_and_the_call_counts_without_a_result():
    trace = read(generation([user(ASK)], assistant("Let me look.", TRACK)))
    assert (trace.answer, said(trace), calls_of(trace)) == (
        None,
        [ASK, "Let me look."],
        [("track", {"parcel": 7}, None)],
    )


def test_calls_in_the_history_belong_to_earlier_traces():
    earlier = [user(ASK), assistant(None, TRACK), result("c1", "Oslo"), assistant(REPLY), user("And now?")]
    again = [assistant(None, TRACK), result("c1", "Bergen")]
    trace = read(
        span(
            "root",
            {"messages": earlier[-1:]},
            {"messages": [*earlier, *again, assistant("In Bergen.")]},
            generation(earlier, again[0]),
            generation([*earlier, *again], "In Bergen."),
        )
    )
    assert calls_of(trace) == [("track", {"parcel": 7}, "Bergen")]
    assert (trace.inherited, trace.history[1].tool_calls[0].result, trace.answer) == (3, "Oslo", "In Bergen.")


def test_a_repeated_call_counts_each_time():
    told, steps = [user(ASK)], []
    for city in ("Oslo", "Bergen", "Bodø"):
        steps += [generation(told, assistant(None, TRACK)), tool("track", {"parcel": 7}, city)]
        told = [*told, assistant(None, TRACK), result("c1", city)]
    assert [made.result for made in read(span("root", ASK, None, *steps)).tool_calls] == ["Oslo", "Bergen", "Bodø"]


def test_parallel_calls_get_their_own_results_whatever_order_they_ran_in():
    both = assistant(None, TRACK, call("c2", "track", parcel=8))
    trace = read(
        generation([user(ASK)], both), tool("track", {"parcel": 8}, "Rome"), tool("track", {"parcel": 7}, "Oslo")
    )
    assert [made.result for made in trace.messages[1].tool_calls] == ["Oslo", "Rome"]


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"output": "Error: no such parcel"}, "Error: no such parcel"),
        ({"output": {"error": "gone"}}, '{"error": "gone"}'),
        ({"output": {"content": [{"type": "text", "text": "gone"}], "isError": True}}, "gone"),
        ({"level": "ERROR", "statusMessage": "timed out"}, "timed out"),
        ({"output": "KeyError: 7"}, "KeyError: 7"),
        ({"output": "Failed to invoke `track`."}, "Failed to invoke `track`."),
        ({"output": {"error": None, "city": "Oslo"}}, None),
        ({"output": "Errors are rare."}, None),
    ],
)
def test_a_result_that_is_plainly_an_error_sets_error(fields, error):
    trace = read(span("root", ASK, None, tool("track", {}, **fields)))
    assert (trace.tool_calls[0].error, trace.errors) == (error, ())


def test_numbers_stay_as_they_were_written():
    trace = read(span("root", "41822", "007", tool("sum", '{"n": 123456789012345678901234567890}', "41822")))
    assert said(trace) == ["41822", None, "007"]
    assert calls_of(trace) == [("sum", {"n": 123456789012345678901234567890}, "41822")]


def test_several_turns_in_one_trace():
    first, second = [user(ASK)], [user(ASK), assistant(REPLY), user("Thanks")]
    generations = generation(first, REPLY), generation(second, "Welcome")
    turn_spans = (
        span("turn", ASK, REPLY, generations[0]),
        span("turn", "Thanks", "Welcome", generation("Thanks", "Welcome")),
    )
    transcript = span("root", first, [*second[1:], assistant("Welcome")])
    for roots in (generations, [span("session", None, None, *turn_spans)], [transcript]):
        trace = read(*roots)
        assert (said(trace), trace.inherited) == ([ASK, REPLY, "Thanks", "Welcome"], 0)


def test_a_program_that_prompts_itself_adds_no_user_turn():
    state = [user(ASK), assistant("Dunno"), user("Try harder."), assistant(REPLY)]
    steps = generation(state[:1], "Dunno"), span("critic", None, {"messages": state[2:3]}), generation(state[:3], REPLY)
    assert said(read(span("graph", {"messages": state[:1]}, {"messages": state}, *steps))) == [ASK, REPLY]


def test_handoffs_and_the_agent_behind_each_call():
    desk = agent(
        "desk",
        None,
        None,
        generation([user(ASK)], assistant(None, call("c0", "transfer_to_parcels"))),
        tool("handoff to parcels"),
    )
    parcels = agent(
        "parcels", None, None, generation([user(ASK)], assistant(None, TRACK)), generation([user(ASK)], REPLY)
    )
    trace = read(span("root", None, None, desk, parcels))
    assert [(made.agent, made.name) for made in trace.tool_calls] == [
        ("desk", "transfer_to_parcels"),
        ("parcels", "track"),
    ]
    assert (trace.handoffs, trace.answer) == (("parcels",), REPLY)


def test_a_model_inside_a_tool_gives_no_answer():
    trace = read(span("root", ASK, None, tool("summarise", {}, "Short.", generation("Summarise", "Short."))))
    assert (trace.request, trace.answer) == (ASK, None)


def test_a_missing_parent_or_a_loop_of_parents_still_reads():
    for parent in ("never-exported", "o0"):
        trace = read(generation([user(ASK)], REPLY, parentObservationId=parent))
        assert (said(trace), trace.complete) == ([ASK, REPLY], False)


def test_figures_are_not_counted_twice():
    usage = {"usageDetails": {"input": 10, "input_cached_tokens": 5, "output": 2}, "totalCost": 0.5, "model": "m"}
    cut = {"choices": [{"message": assistant("It is"), "finish_reason": "length"}]}
    inner = generation(ASK, "Hm", **usage), generation(ASK, cut, **usage)
    trace = read(generation(ASK, None, *inner, usageDetails={"input": 30, "output": 4}, totalCost=1))
    assert (trace.input_tokens, trace.output_tokens, trace.cost, trace.model) == (30, 4, 1, "m")
    assert (trace.seconds, trace.cut_off) == (5, True)


def test_expressions_override_each_part_where_they_find_something():
    odd = span(
        "root",
        {"a": ASK, "question": "not this", "b": [user("Hi"), assistant("Hello")]},
        {"d": [{"tool": "track", "args": {"parcel": 7}, "result": "Oslo"}], "answer": "nor this"},
        span("final", None, {"c": REPLY}),
    )
    trace = read(odd, request="input.a", history="input.b", tool_calls="output.d", answer="observations[-1].output.c")
    assert (said(trace), calls_of(trace)) == (["Hi", "Hello", ASK, None, REPLY], [("track", {"parcel": 7}, "Oslo")])
    assert trace.found_in["request"] == "[pull] request = input.a"
    assert read(odd, request="input.missing").request == "not this"
    with pytest.raises(InputError, match=r"\[pull\] answer is not valid JMESPath"):
        read(odd, answer="output.[")


def test_a_very_deep_tree_needs_no_recursion():
    chain = [rows(span("step", ASK, REPLY))[0] | {"id": str(n), "parentObservationId": str(n - 1)} for n in range(3000)]
    assert said(extract([observation(row) for row in chain], PullSettings())) == [ASK, REPLY]


KEYS = """role content type text parts messages tool_calls function name arguments args kwargs id tool_call_id choices
message input output result toolCallId toolName state candidates functionCall toolUse source image_url generations
system tools additional_kwargs response error question answer history data event.name message.role a.0.b origin"""
WORDS = "user assistant tool system text tool_use tool_result function_call image human ai track final_answer error"
leaves = st.one_of(
    st.sampled_from(
        [*WORDS.split(), "", "\ud83d", '["\\ud83d"]', "[" * 150 + "]" * 150, "{'a': -1}", None, True, 10**30]
    ),
    st.floats(),
    st.text(max_size=5),
)
payloads = st.recursive(
    leaves,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=15,
)
nodes = st.tuples(st.sampled_from(["SPAN", "GENERATION", "TOOL", "AGENT"]), payloads, payloads, payloads)


@given(st.lists(nodes, min_size=1, max_size=4))
def test_any_payloads_give_a_trace_that_can_be_stored(drawn):
    root, *children = [span("track", input, output, type=type, metadata=more) for type, input, output, more in drawn]
    trace = read((root[0], children))
    assert Trace.model_validate_json(trace.model_dump_json()).request == trace.request
    json.dumps(trace.model_dump(mode="json"), allow_nan=False)


def test_a_draft_outranks_its_review_and_a_lone_argument_its_template():
    steps = generation("Write a poem on fjords.", "Cold water, tall stone."), generation("Rate it.", "Fine")
    trace = read(span("poem", {"args": ["fjords"]}, {"poem": "Cold water, tall stone.", "rating": "Fine"}, *steps))
    assert said(trace) == ["fjords", "Cold water, tall stone."]


@pytest.mark.parametrize(
    "output",
    [
        assistant(""),
        {"choices": [{"message": assistant(None)}]},
        {"text": ""},
        {"messages": []},
        {"messages": [assistant("")]},
        [{"result": {"messages": [assistant("")]}}],
        {"answer": ""},
        "",
    ],
)
def test_an_empty_reply_is_no_answer(output):
    assert said(read(span("root", ASK, output, generation([user(ASK)], output)))) == [ASK]


@pytest.mark.parametrize("shell", [{"a.0.b": 1}, {"type": "tool_call"}, {"role": "tool"}, {"tool_calls": [1]}])
def test_nesting_does_not_multiply_the_work(shell):
    payload = {}
    for _ in range(60):
        payload = shell | {"content": payload}
    assert (
        read(generation([user(ASK)], None), span("nested", payload, payload, generation(payload, payload))).request
        == ASK
    )


@pytest.mark.parametrize("logs_output", [True, False])
def test_remarks_beside_calls_are_cut_from_an_answer_that_runs_them_together(logs_output):
    steps = [
        span("step", None, output, generation([user(ASK)], output if logs_output else None))
        for output in (assistant("Let me see.", TRACK), assistant(REPLY))
    ]
    assert read(agent("root", ASK, f"Let me see.{REPLY}", *steps)).answer == REPLY


def test_an_input_that_runs_every_turn_together_is_not_the_request():
    turns = [user("Hi"), assistant("Hello"), user(ASK)]
    assert said(read(agent("root", f"Hi\nHello\n{ASK}", REPLY, generation(turns, REPLY)))) == [
        "Hi",
        "Hello",
        ASK,
        REPLY,
    ]


def test_a_reply_may_have_a_finish_reason_and_no_role():
    assert read(generation(ASK, {"finish_reason": "stop", "content": REPLY})).answer == REPLY


def test_orphans_belong_to_the_one_root():
    trace = read(span("root", ASK, REPLY), generation("Draft a reply.", "A draft", parentObservationId="dropped"))
    assert said(trace) == [ASK, REPLY]


def test_under_an_empty_root_the_step_that_was_asked_has_the_answer():
    assert read(span("POST /chat", None, None, agent("desk", ASK, REPLY, generation([user(ASK)])))).answer == REPLY


def test_a_summary_that_restates_a_call_adds_none():
    told = [user(ASK), assistant(None, TRACK), result("c1", "Oslo"), assistant("Oslo", TRACK), assistant(REPLY)]
    assert calls_of(read(span("root", ASK, told))) == [("track", {"parcel": 7}, "Oslo")]


def test_the_error_that_a_run_ended_on_is_no_answer():
    crash = {"error_code": "ValueError"}
    asking = generation([user(ASK)], assistant(None, TRACK))
    assert read(span("trace", ASK, crash, agent("desk", ASK, crash, asking, level="ERROR"))).answer is None


def test_retold_calls_run_in_the_order_of_their_spans():
    told = [assistant(None, TRACK), result("c1", "Oslo"), assistant(REPLY)]
    trace = read(span("root", ASK, told, tool("track", {"parcel": 7}, "Oslo"), tool("notify", {}, "sent")))
    assert [made.name for made in trace.tool_calls] == ["track", "notify"]


def test_a_dump_of_messages_inside_a_written_transcript_is_read():
    dump = [user(ASK), assistant(None, TRACK), result("c1", "Oslo")]
    trace = read(generation(f"user: {ASK}\nuser: {dump}\ntool: Oslo", REPLY))
    assert (trace.request, calls_of(trace)) == (ASK, [("track", {"parcel": 7}, "Oslo")])
