"""`tracemine show`, for people and for programs."""

from tests.support import tracemine, write
from tests.support.trees import assistant, call, generation, result, rows, span, tool, user


def cache(*roots, **options):
    tracemine("import", write("rows.jsonl", rows(*roots, **options)))


def cancellation(ask="Cancel order 7.", outcome="Error: already shipped"):
    prompt = [{"role": "system", "content": "You run a shop."}, user("Hi"), assistant("Hello"), user(ask)]
    request = assistant("One moment.", call("c1", "cancel", order=7))
    steps = generation(prompt, request), generation([*prompt, request, result("c1", outcome)], "Done.")
    return span("support", {"message": ask}, None, *steps)


def test_it_prints_the_conversation_and_where_each_part_was_found():
    cache(cancellation())
    lines = [line.strip() for line in tracemine("show", "trace").out.splitlines()]
    expected = [
        "You run a shop.",
        "── earlier turns ──",
        "User  turn 2",
        '✗ cancel {"order": 7}',
        "→ Error: already shipped",
        "Done.",
        "request     from input.message of span support",
        "answer      from output of generation chat",
    ]
    assert [line for line in lines if line in expected] == expected


def test_json_gives_history_and_messages_in_chat_form():
    cache(cancellation())
    shown = tracemine("show", "trace-1", "--json").json
    assert shown["history"] == [user("Hi"), {"role": "assistant", "content": "Hello"}]
    assert [message["role"] for message in shown["messages"][2:]] == ["user", "assistant", "tool", "assistant"]
    assert shown["tool_calls"] == [
        {"name": "cancel", "args": {"order": 7}, "result": None, "error": "Error: already shipped", "agent": None}
    ]


def test_long_values_are_folded_unless_asked_for():
    cache(cancellation(outcome="word " * 100 + "END"))
    assert "END" not in tracemine("show", "trace-1").out
    assert "END" in tracemine("show", "trace-1", "--full").out


def test_trace_text_stays_text():
    hostile = "[/INST] [bold]x \x1b[2J \u202e :smile:"
    cache(span(hostile, hostile, hostile, tool(hostile, {hostile: 1}, hostile, level="ERROR"), userId=hostile))
    out = tracemine("show", "trace-1", "--full").out
    assert out.count("[/INST] [bold]x") > 5
    assert "\x1b" not in out
    assert "\u202e" not in out


def test_redact_reaches_the_conversation_the_labels_and_the_scores():
    address = "dana.reyes@fastmail.com"
    root = cancellation(f"Write to {address}.", f"Sent to {address}")
    root[0].update(userId=address, name=f"ticket from {address}", level="ERROR", statusMessage=f"no user {address}")
    score = {"id": "s", "traceId": "trace-1", "name": "stars", "value": 1, "comment": f"I am {address}"}
    tracemine("import", write("rows.jsonl", [*rows(root), score]))
    for options in ([], ["--json"]):
        assert address in tracemine("show", "trace-1", *options).out
        assert "reyes" not in tracemine("show", "trace-1", "--redact", *options).out


def test_a_session_supplies_the_earlier_turns_once():
    turns = [("Cancel order 7.", None), ("Cancel order 7.", "Are you sure?"), ("Yes, go ahead.", "Cancelled.")]
    for minute, turn in enumerate(turns):
        cache(span("chat", *turn, sessionId="s-1"), trace_id=f"turn-{minute}", minute=minute)
    shown = tracemine("show", "turn-2", "--json").json
    assert [message["content"] for message in shown["history"]] == ["Cancel order 7.", "Are you sure?"]
    assert shown["found_in"]["history"] == "earlier traces of the session"


def test_an_expression_in_the_settings_applies_to_what_is_already_cached():
    cache(span("chat", {"a": "Not this one at all", "b": "This"}, "Fine."))
    write("tracemine.toml", '[pull]\nrequest = "input.b"\n')
    assert tracemine("show", "trace-1", "--json").json["request"] == "This"
