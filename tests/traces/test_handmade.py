"""Traces that follow no dialect, the newer call types, and what is said when a reading is a guess."""

import json
import tomllib
from pathlib import Path

import pytest

from tests.support import tracemine, write
from tests.support.applications import APPLICATIONS, SECOND_LOT
from tests.support.handmade import ASK, ASKING, REPLY, SAMPLES
from tests.support.trees import assistant, calls_of, generation, read, rows, span, tool, user
from tracemine.config import load_project
from tracemine.store.database import open_database

INPUTS = Path(__file__).with_name("inputs")


def imported(name):
    held = json.loads((INPUTS / f"{name}.json").read_text())
    write("trace.json", json.dumps(held["download"]))
    tracemine("import", "trace.json")
    return held["expected"], tracemine("show", "a1a1", "--json").json


def cached(trace_rows):
    write("rows.jsonl", trace_rows)
    tracemine("import", "rows.jsonl")


@pytest.mark.parametrize("name", SAMPLES)
def test_a_hand_made_trace_reads_as_its_author_meant(name):
    assert SAMPLES[name].faults() == {}


@pytest.mark.parametrize("name", APPLICATIONS | SECOND_LOT)
def test_an_application_is_read_right(name):
    assert (APPLICATIONS | SECOND_LOT)[name].faults() == {}


def test_a_right_reading_is_seldom_called_a_guess():
    samples = (SAMPLES | APPLICATIONS | SECOND_LOT).values()
    assert sum(bool(read(*sample.roots).guesses) for sample in samples) < len(samples) / 15


def in_environments(**environments):
    return [
        row
        for trace_id, (outer, inner) in environments.items()
        for row in rows(
            span("ask", ASK, None, generation(ASKING, REPLY, environment=inner), environment=outer), trace_id=trace_id
        )
    ]


def test_import_leaves_experiments_out_of_a_file_with_production():
    tried = "sdk-experiment"
    write("rows.jsonl", in_environments(aaaa=(tried, tried), bbbb=("prod", "prod"), cccc=("prod", tried)))
    assert "Left out 1 trace of experiments" in tracemine("import", "rows.jsonl").err
    assert {trace["id"] for trace in tracemine("traces", "--json").json} == {"bbbb", "cccc"}
    assert tracemine("show", "cccc", "--json").json["answer"] == REPLY


def test_import_takes_a_file_of_experiments_alone():
    cached(in_environments(aaaa=("sdk-experiment", "sdk-experiment")))
    assert tracemine("show", "aaaa", "--json").json["answer"] == REPLY


@pytest.mark.parametrize("name", sorted(path.stem for path in INPUTS.iterdir()))
def test_a_download_reads_as_expected(name):
    expected, shown = imported(name)
    calls = [call["name"] for call in shown["tool_calls"]]
    assert {"request": shown["request"], "answer": shown["answer"], "tool_calls": calls} == expected


def test_escaped_letters_are_readable_and_found():
    imported("escaped-hebrew")
    assert "ברקוביץ" in tracemine("show", "a1a1", "--full").out
    assert len(tracemine("traces", "--search", "ברקוביץ", "--json").json) == 1


def test_a_pause_for_approval_is_no_error():
    _, shown = imported("graph-interrupt")
    assert (shown["paused"], shown["errors"]) == (True, [])
    assert "paused" in tracemine("show", "a1a1").out
    stopped = read(span("root", ASK, None, level="ERROR", statusMessage="KeyboardInterrupt()"))
    assert (stopped.paused, len(stopped.errors)) == (False, 1)


def test_a_guess_is_told_with_an_override_that_settles_it():
    imported("answer-in-plain-span")
    promoted = tracemine("promote", "a1a1", "--id", "x", "--must-include", "eight", "--yes", "--json").json
    [warning] = [text for text in promoted["warnings"] if "guess" in text]
    assert "The answer is a guess" in tracemine("show", "a1a1").out

    line = warning.partition("read from: ")[2]
    assert list(tomllib.loads(line)) == ["answer"]
    write("tracemine.toml", f"[pull]\n{line}\n")
    shown = tracemine("show", "a1a1", "--json").json
    assert (shown["answer"], shown["guesses"]) == ("It opens at seven.", {})


@pytest.mark.parametrize("root", [span("root", {"question": ASK}, {"answer": REPLY}), generation(ASKING, "Yes")])
def test_a_plain_reading_is_no_guess(root):
    assert read(root).guesses == {}


def test_a_cache_that_other_rules_filled_is_read_again():
    cached(rows(span("root", ASK, REPLY)))
    with open_database(load_project().state, "traces") as db:
        db.execute("UPDATE traces SET trace = replace(trace, 'berth', 'stale')")
    assert "stale" in tracemine("show", "trace-1", "--json").json["answer"]
    with open_database(load_project().state, "traces") as db:
        db.execute("DELETE FROM facts WHERE key = 'mapping'")
    assert tracemine("show", "trace-1", "--json").json["answer"] == REPLY


def test_a_long_session_is_whole_or_said_to_be_cut(monkeypatch, caplog):
    turns = (rows(span("turn", f"Q{n}", f"A{n}", sessionId="s"), trace_id=f"turn-{n:03}", minute=n) for n in range(500))
    cached([row for turn in turns for row in turn])
    assert len(tracemine("show", "turn-499", "--json").json["messages"]) == 1000
    monkeypatch.setattr("tracemine.store.cache.MOST_TURNS", 20)
    assert len(tracemine("show", "turn-499", "--json").json["messages"]) == 42
    assert "only the 20 traces before" in caplog.text


MCP = {"name": "wipe", "arguments": '{"id": 1}', "server_label": "files"}
APPROVAL = {"type": "mcp_approval_request", "id": "ap", **MCP}
APPROVED = {"type": "mcp_call", "id": "m", "approval_request_id": "ap", "output": "wiped", **MCP}
ANSWERED = {"type": "mcp_approval_response", "approval_request_id": "ap", "approve": True}
SEARCH_FAILED = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
DENIED = {"type": "execution-denied"}


@pytest.mark.parametrize(
    ("items", "made"),
    [
        *(
            (
                [
                    {"type": f"{name}_call", "id": "i", "call_id": "c", key: {"path": "a"}},
                    {"type": f"{name}_call_output", "call_id": "c", "output": "no", "status": status},
                ],
                (name, {"path": "a"}, *(("no", None) if status == "completed" else (None, "no"))),
            )
            for name, key, status in [
                ("shell", "action", "completed"),
                ("local_shell", "action", "completed"),
                ("apply_patch", "operation", "failed"),
            ]
        ),
        (
            [{"type": "image_generation_call", "id": "i", "revised_prompt": "A boat", "result": "AAAA"}],
            ("image_generation", {"revised_prompt": "A boat"}, "[image, 1 KB]", None),
        ),
        (
            [
                {"type": "tool_search_call", "id": "i", "call_id": None, "arguments": {"q": "x"}},
                {"type": "tool_search_output", "id": "o", "call_id": None, "tools": [{"name": "x"}]},
            ],
            ("tool_search", {"q": "x"}, [{"name": "x"}], None),
        ),
        ([{"type": "web_search_call", "id": "i", "status": "failed"}], ("web_search", {}, None, "the call failed")),
        (
            [assistant(None, {"id": "c", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}})],
            ("sql", "SELECT 1", None, None),
        ),
        (
            [
                {"type": "server_tool_call", "id": "s", "name": "find", "server_tool_call": {"type": "web", "q": "x"}},
                {"type": "server_tool_call_response", "id": "s", "server_tool_call_response": {"type": "web", "n": 3}},
            ],
            ("find", {"q": "x"}, {"n": 3}, None),
        ),
        ([APPROVAL, ANSWERED, APPROVED], ("wipe", {"id": 1}, "wiped", None)),
        ([APPROVAL, ANSWERED | {"approve": False}], ("wipe", {"id": 1}, None, "not approved")),
        (
            [
                {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
                {"type": "web_search_tool_result", "tool_use_id": "s", "content": SEARCH_FAILED},
            ],
            ("web_search", {}, None, json.dumps(SEARCH_FAILED)),
        ),
        (
            [
                {"type": "tool-call", "toolCallId": "c", "toolName": "wipe", "input": {}},
                {"type": "tool-result", "toolCallId": "c", "toolName": "wipe", "output": DENIED},
            ],
            ("wipe", {}, None, json.dumps(DENIED)),
        ),
    ],
)
def test_each_kind_of_call_is_read_once(items, made):
    trace = read(generation([user(ASK)], items))
    assert [(call.name, call.args, call.result, call.error) for call in trace.tool_calls] == [made]


def test_an_mcp_call_waits_for_its_approval_and_then_counts_once():
    asking = generation([user(ASK)], [APPROVAL])
    assert read(asking).paused
    for heard in ([ANSWERED], [user(ASK), APPROVAL, ANSWERED]):
        trace = read(span("root", ASK, None, asking, generation(heard, [APPROVED, assistant(REPLY)])))
        assert (calls_of(trace), trace.answer, trace.paused) == ([("wipe", {"id": 1}, "wiped")], REPLY, False)


def test_cited_text_keeps_its_sentence():
    blocks = [{"type": "text", "text": "It leaves "}, {"type": "text", "text": "at nine", "citations": [{"url": "u"}]}]
    assert read(generation(ASK, assistant([*blocks, {"type": "text", "text": "."}]))).answer == "It leaves at nine."


@pytest.mark.parametrize(
    ("logged", "meant"),
    [
        ("{'open': True, 'pier': None}", {"open": True, "pier": None}),
        ("name='a b=c' state=<State.OPEN: 'open'>", {"name": "a b=c", "state": "open"}),
        ("{'db': <app.Db object at 0x7f>, 'n': 1}", {"db": "<app.Db object at 0x7f>", "n": 1}),
        ("name='x' is not valid", "name='x' is not valid"),
        ({"status": "failed", "payment": 7}, {"status": "failed", "payment": 7}),
    ],
)
def test_a_result_is_decoded_where_it_is_a_repr(logged, meant):
    assert read(span("root", ASK, REPLY, tool("look", {}, logged))).tool_calls[0].result == meant


@pytest.mark.parametrize("name", ["tool_selection", "tool_node", "tools_condition", "toolbar", "execute_tool"])
def test_a_span_that_only_speaks_of_tools_is_no_call(name):
    assert read(span("root", ASK, REPLY, span(name, {"n": 1}, "next"))).tool_calls == []


@pytest.mark.parametrize(
    ("root", "part"),
    [
        (
            span("ask", ASK, {"blocked": True, "shown": "Sorry, I cannot say that."}, generation(ASKING, REPLY)),
            "answer",
        ),
        (span("ask", ASK, None, generation(ASKING, REPLY), generation(ASKING, "The user is going away.")), "answer"),
        (span("job", None, None, generation([user("Summarize this part:\nBoats sail daily.")], REPLY)), "request"),
    ],
)
def test_a_reading_with_a_fair_rival_is_a_guess(root, part):
    assert list(read(root).guesses) == [part]


def test_a_buried_earlier_turn_is_not_the_request():
    earlier = "Which of the ferries on the summer timetable take cars and bicycles?"
    state = {"event": {"state": {"memory": [{"blocks": [{"text": text}]} for text in (earlier, ASK)]}}}
    asking = [user(earlier), assistant("All of them do."), user(ASK)]
    assert read(span("step", state, REPLY, generation(asking, REPLY))).request == ASK
