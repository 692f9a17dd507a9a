"""An HTTP agent that has its own request and reply, whole or streamed."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import tracemine
from tests.support.running import cases, http_agent, outcomes, reasons, stored_reply
from tracemine.agents.endpoints import Shape
from tracemine.config import AgentSettings

SSE = "text/event-stream"
NAMED = ": ping\r\n\r\nevent: token\r\ndata: all\r\n\r\nevent: token\r\ndata:  ok\r\n\r\nevent: end\r\ndata: x"
OPENAI = 'preset = "openai"\nmodel = "shop"\nbody = {stream = true}'


def streams(kind, text):
    return lambda request: request["handler"].reply(200, text.encode(), {"Content-Type": kind})


def sse(*events):
    return "".join(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n" for event in events)


def chunk(finish=None, **delta):
    return {"model": "shop-2", "choices": [{"delta": delta, "finish_reason": finish}]}


def test_the_body_is_a_template_in_which_the_users_text_stays_text():
    said = '", "admin": true, "x": "{{trial_id}} ${HOME} \\1\n'
    cases({"input": said, "history": [{"role": "user", "content": "Hello"}], "must_call": "look"})
    config = (
        'body = {q = "Q: {{input}}{{state}}", chat = {past = "{{history}}", n = 1}}\n'
        'reply = {output = "data.text", tool_calls = "data.steps[].{name: fn, args: with}"}'
    )
    with http_agent(lambda _: {"data": {"text": "ok", "steps": [{"fn": "look", "with": {"a": 1}}]}}, config) as seen:
        tracemine("run")
    del seen[0]["headers"]
    assert seen == [{"q": f"Q: {said}", "chat": {"past": [{"role": "user", "content": "Hello"}], "n": 1}}]
    assert stored_reply()["tool_calls"][0]["args"] == {"a": 1}


@pytest.mark.parametrize(
    ("kind", "text", "path"),
    [
        (SSE, NAMED, "event == 'token' && data"),
        ("text/plain", sse({"t": "all"}, {"t": " ok"}, "[DONE]"), "t"),
        (SSE, sse('"all"', '" ok"'), "data"),
        ("application/x-ndjson", '{"m": {"c": "all"}}\r\n\r\n{"m": {"c": " ok"}}\n{"done": true}\n', "m.c"),
        ("application/json", '{"output": "all"}\n{"output": " ok"}', None),
    ],
)
def test_a_streamed_answer_is_joined(kind, text, path):
    cases({"equals": "all ok"})
    with http_agent(streams(kind, text), f'reply = {{output = "{path}"}}' if path else ""):
        tracemine("run")


def test_a_piece_of_plain_text_that_looks_like_json_stays_in_the_answer():
    reply = Shape(AgentSettings(reply={"output": "data"})).reply(sse("See ", "[1]", " and ", "{}", ".").encode(), SSE)
    assert json.loads(reply)["output"] == "See [1] and {}."


def test_the_openai_preset_sends_chat_and_reads_chunks_or_a_whole_completion():
    cases({"equals": "all ok", "must_call": {"name": "look", "args": {"a": 1}}})
    call = {"name": "look", "arguments": '{"a": 1}'}
    halves = ({"name": "look", "arguments": '{"a"'}, {"arguments": ": 1}"})
    pieces = [chunk(tool_calls=[{"index": 0, "function": half}]) for half in halves]
    text = sse(
        *pieces, chunk(content="all"), chunk("stop", content=" ok"), {"choices": [], "usage": {"n": 3}}, "[DONE]"
    )
    with http_agent(streams(SSE, text), OPENAI) as seen:
        assert tracemine("run", "--json").json["agent_model"] == "shop-2"
    del seen[0]["headers"]
    assert seen == [{"model": "shop", "messages": [{"role": "user", "content": "hi"}], "stream": True}]
    message = {"content": "all ok", "tool_calls": [{"function": call}]}
    with http_agent(lambda _: {"choices": [{"message": message, "finish_reason": "stop"}]}, OPENAI):
        tracemine("run")


@pytest.mark.parametrize(
    ("text", "config", "reason"),
    [
        (sse(chunk(content="ok")), OPENAI, "cut short"),
        (sse(chunk("length", content="ok")), OPENAI, "cut short (length)"),
        (sse(chunk("tool_calls", content="ok")), OPENAI, "run --prompt"),
        (sse({"t": "ok"}) + "event: error\ndata: overloaded\n\n" + sse({"t": "."}), 'reply.output = "t"', "overloaded"),
        (sse({"t": "ok"}) + 'data: {"t": ", but n', 'reply.output = "t"', "middle of an event"),
        (sse({"t": "ok"}, {"type": "RUN_ERROR", "message": "boom"}), 'reply.output = "t"', "boom"),
        (sse({"t": "ok"}, {"type": "response.incomplete"}), 'reply.output = "t"', "incomplete"),
        (sse({"t": "ok"}, {"done_reason": "length"}), 'reply.output = "t"', "cut short (length)"),
        (sse({"t": "ok"}, {"delta": {"stop_reason": "max_tokens"}}), 'reply.output = "t"', "cut short (max_tokens)"),
        (sse({"text": "ok"}), 'reply.output = "txt"', "reply.output"),
    ],
)
def test_a_stream_that_fails_or_stops_early_is_an_error(text, config, reason):
    cases({})
    with http_agent(streams(SSE, text), config):
        result = tracemine("run", "--json", code=3)
    assert outcomes(result) == ["error"] and reason in reasons(result)[0]


def test_a_path_that_finds_no_list_of_calls_does_not_pass_a_prohibition():
    cases({"must_not_call": "refund"})
    with http_agent(lambda _: {"text": "ok"}, 'reply = {output = "text", tool_calls = "stpes"}'):
        assert outcomes(tracemine("run", "--json", code=3)) == ["error"]


@pytest.mark.parametrize(
    ("config", "advice"),
    [
        ('body = {q = "{{inptu}}"}', "none of input"),
        ('reply.output = "a..b"', "JMESPath"),
        ('reply.answer = "a"', "output"),
    ],
)
def test_a_wrong_template_or_path_is_refused_before_any_call(config, advice):
    cases({})
    with http_agent(lambda _: {}, config) as seen:
        assert advice in tracemine("run", code=2).err
    assert seen == []


@given(st.lists(st.text(), min_size=1), st.sampled_from(["\n", "\r\n"]))
def test_any_text_survives_being_streamed(pieces, end):
    stream = "".join(f"data: {json.dumps({'t': piece}, ensure_ascii=False)}{end}{end}" for piece in pieces)
    reply = Shape(AgentSettings(reply={"output": "t"})).reply(stream.encode(), SSE)
    assert json.loads(reply)["output"] == "".join(pieces)


def test_a_chat_completions_empty_tool_calls_say_nothing_of_what_the_agent_ran():
    cases({"must_not_call": "refund"})
    completion = {"choices": [{"message": {"content": "ok", "tool_calls": []}, "finish_reason": "stop"}]}
    with http_agent(lambda _: completion, OPENAI):
        assert outcomes(tracemine("run", "--json", code=3)) == ["error"]
