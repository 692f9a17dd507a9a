"""Calls that a model, a span and a retelling each spell in their own way, and the doubts that are left."""

import json

import pytest

from tests.support import tracemine, write
from tests.support.handmade import ARGS, ASK, ASKING, FOUND, LOOKED_UP, LOOKUP, REPLY, TOLD, given
from tests.support.trees import assistant, call, calls_of, generation, read, result, rows, span, tool, user

ASKS, ANSWERS = generation(ASKING, assistant(None, LOOKUP)), generation(TOLD, REPLY)
WRITES = generation([user(f"{ASK}\nData: {json.dumps(FOUND)}")], REPLY)
FAILS = tool("timetable", ARGS, level="ERROR", statusMessage="timed out")
ORDER = json.dumps({"tool": "timetable", "args": ARGS})
SUMMARY = "A traveller asked about a sailing and was given its time and its berth."


def run(*steps, output=REPLY):
    return span("handle", given(ASK), output, *steps)


def told_in_words(order, label="Observation:"):
    return generation(ASKING, order), generation(
        [*ASKING, assistant(order), user(f"{label} {json.dumps(FOUND)}")], REPLY
    )


def form(name, **fields):
    return generation(ASKING, assistant(None, call("f1", name, **fields)))


def ordered(order):
    return generation(ASKING, order), span("timetable", ARGS, FOUND), WRITES


ONE_CALL = {
    "tried three times": (ASKS, FAILS, FAILS, tool("timetable", ARGS, FOUND), ANSWERS),
    "a span of another name, with more arguments": (ASKS, tool("Db.find", {"to": "Visby", "n": 3}, [FOUND]), ANSWERS),
    "a span of another name that logs nothing": (ASKS, tool("Look up a sailing"), ANSWERS),
    "a plain span has the result": (ASKS, span("check", ARGS, "allowed"), span("sql", "to = 'Visby'", FOUND), WRITES),
    "the result is the user's turn": (ASKS, generation([*ASKING, user(f"Tool result: {json.dumps(FOUND)}")], REPLY)),
    "retold with more arguments": (
        ASKS,
        generation([*ASKING, assistant(None, call("x", "timetable", **ARGS, n=3)), result("x", FOUND)], REPLY),
    ),
    "JSON and no span": told_in_words(ORDER, "Result of timetable:"),
    "written as a function": told_in_words('Thought: I will look.\nAction: timetable(port="Visby")'),
    "written after a colon": told_in_words(f"Action: timetable: {json.dumps(ARGS)}\nPAUSE"),
    "in a fence": ordered(f"Here it is:\n```json\n{ORDER}\n```"),
    "in a plan": ordered(json.dumps({"steps": [{"tool": "timetable", "input": ARGS}]})),
    "beside its arguments": ordered(json.dumps({"action": "timetable", **ARGS})),
    "in XML": ordered('<invoke name="timetable"><parameter name="port">Visby</parameter></invoke>'),
    "after some words": ordered(f"I will check. {ORDER}"),
    "in a list, by name": ordered([{"name": "timetable", "args": ARGS}]),
    "only its name was logged": ordered({"tool_calls": ["timetable"]}),
    "only its result shows it": (
        generation(ASKING, ""),
        span("timetable", ARGS, FOUND),
        span("tidy", None, FOUND),
        generation([*ASKING, result("c1", json.dumps(FOUND))], REPLY),
    ),
    "listed in metadata, with its result in a span": (
        generation(ASKING, None, metadata={"tool_calls": [{"name": "timetable", "arguments": ARGS}]}),
        span("timetable", ARGS, FOUND),
        WRITES,
    ),
    "logged again under another name": (ASKS, tool("timetable", ARGS, FOUND), tool("Db.find", ARGS, FOUND), ANSWERS),
    "after a router's structured output": (form("final_result", desk="ferries"), ASKS, ANSWERS),
}


@pytest.mark.parametrize("name", ONE_CALL)
def test_one_call_is_read_once_with_its_result(name):
    trace = read(run(*ONE_CALL[name]))
    assert (trace.request, calls_of(trace), trace.answer, trace.guesses) == (ASK, LOOKED_UP, REPLY, {})


def test_a_call_that_failed_every_try_is_one_error():
    assert calls_of(read(run(ASKS, FAILS, FAILS, output=None))) == [("timetable", ARGS, "timed out")]


def test_a_tool_that_the_program_ran_by_itself_stays_a_call_of_its_own():
    trace = read(run(ASKS, tool("note_visit", {"desk": 4}, "noted"), ANSWERS))
    assert calls_of(trace) == [*LOOKED_UP, ("note_visit", {"desk": 4}, "noted")]


def test_a_routers_choice_is_no_call():
    choice = json.dumps({"action": "timetable", "reason": "It is about times."})
    assert calls_of(read(run(*ordered(choice)))) == []


@pytest.mark.parametrize("taken", ["I will parse the times.", {"text": "Visby"}])
def test_a_step_that_takes_a_models_words_is_no_call(taken):
    said = taken if isinstance(taken, str) else json.dumps({"parse": "Visby"})
    assert calls_of(read(run(generation(ASKING, said), span("parse", taken, "ok"), WRITES))) == []


@pytest.mark.parametrize("logged", [given, lambda port: {"port": port, "tenant": "se"}])
def test_parallel_calls_keep_their_own_results(logged):
    ports = ["Visby", "Oslo"]
    asks = generation(ASKING, assistant(None, *(call(port, "timetable", port=port) for port in ports)))
    spans = (tool("timetable", logged(port), f"To {port}") for port in reversed(ports))
    assert calls_of(read(run(asks, *spans, WRITES))) == [("timetable", {"port": p}, f"To {p}") for p in ports]


def test_structured_output_under_any_name_is_the_answer_and_no_call():
    filled = assistant(None, call("f1", "Sailing", answer=REPLY, sure=True))
    state = {"messages": [user(ASK), filled, result("f1", "Returning structured response: answer='...'")]}
    trace = read(run(generation(ASKING, filled), output=state))
    assert (trace.answer, calls_of(trace)) == (REPLY, [])


@pytest.mark.parametrize(
    "steps",
    [
        (form("sort_request", desk="ferries"), ASKS, ANSWERS),
        told_in_words("I need the timetable."),
        ordered("timetable"),
    ],
)
def test_a_doubtful_or_missing_call_is_called_a_guess(steps):
    write("rows.jsonl", rows(run(*steps)))
    tracemine("import", "rows.jsonl")
    shown = tracemine("show", "trace-1")
    assert "The calls are a guess" in shown.out + shown.err


def test_the_override_that_is_offered_finds_the_missing_call():
    trace = run(*ordered("timetable"))
    settled = read(trace, **read(trace).guesses)
    assert (calls_of(settled), settled.guesses) == (LOOKED_UP, {})


@pytest.mark.parametrize("text", ["yes", "订单号是4471"])
def test_a_request_without_spaces_is_not_lost_beside_its_history(text):
    history = [user(ASK), assistant(REPLY)]
    trace = read(span("chat", given(text, history), "Booked.", generation([*history, user(text)], "Booked.")))
    assert (trace.request, len(trace.history)) == (text, 2)


def test_a_reply_is_not_displaced_by_the_summary_returned_beside_it():
    steps = generation(ASKING, REPLY), generation([user(f"For the log: {REPLY}")], SUMMARY)
    assert read(run(*steps, output={"reply": REPLY, "summary": SUMMARY})).answer == REPLY


@pytest.mark.parametrize("output", [None, {"甲": REPLY, "乙": SUMMARY}])
def test_an_answer_that_only_came_last_is_a_guess(output):
    steps = generation(ASKING, REPLY), generation([user(f"Für das Protokoll: {REPLY}")], SUMMARY)
    assert "answer" in read(run(*steps, output=output)).guesses
