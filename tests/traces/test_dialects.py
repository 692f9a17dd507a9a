"""One exchange, told in every dialect and traced as many frameworks trace it, must always read the same."""

from json import dumps

import pytest

from tests.support.trees import agent, assistant, call, calls_of, generation, read, result, span, tool, user

SYSTEM = "You track parcels."
ASK = "Where is parcel 7?"
ARGS = {"parcel": 7}
FOUND = {"city": "Oslo"}
REPLY = "It is in Oslo."

system = {"role": "system", "content": SYSTEM}
requested = assistant(None, call("c1", "track", **ARGS))
chat = [system, user(ASK), requested, result("c1", dumps(FOUND))]


def text(words, key="text", type="text"):
    return {"type": type, key: words}


def constructor(name, **fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain_core", "messages", name], "kwargs": fields}


def parts(role, *items, key="parts"):
    return {"role": role, key: list(items)}


def content(role, *items):
    return parts(role, *items, key="content")


def flattened(value, path):
    if not isinstance(value, dict | list):
        return {} if value is None else {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, item in items for key, leaf in flattened(item, f"{path}.{name}").items()}


def inference(messages):
    wrapped = [m | {"tool_calls": [{"tool_call": c} for c in m.get("tool_calls", ())]} for m in messages]
    return [{"message": message} for message in wrapped]


# A dialect is the request, the call, the result and the answer, and how a request wraps its messages.
DIALECTS = {
    "OpenAI chat": (user(ASK), requested, chat[3], assistant(REPLY), lambda messages: [system, *messages]),
    "OpenAI functions": (
        user([text(ASK)]),
        {"role": "assistant", "function_call": {"name": "track", "arguments": dumps(ARGS)}},
        {"role": "function", "name": "track", "content": dumps(FOUND)},
        {"choices": [{"message": assistant(REPLY), "finish_reason": "stop"}]},
        lambda messages: {"messages": [system | {"role": "developer"}, *messages]},
    ),
    "OpenAI Responses": (
        user([text(ASK, type="input_text")]),
        {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "track", "arguments": dumps(ARGS)},
        {"type": "function_call_output", "call_id": "c1", "output": dumps(FOUND)},
        {"object": "response", "output": [{"type": "reasoning"}, assistant([text(REPLY, type="output_text")])]},
        lambda messages: {"instructions": SYSTEM, "input": messages},
    ),
    "Anthropic": (
        user(ASK),
        content(
            "assistant",
            text("Hm", "thinking", "thinking"),
            {"type": "tool_use", "id": "c1", "name": "track", "input": ARGS},
        ),
        content("user", {"type": "tool_result", "tool_use_id": "c1", "content": [text(dumps(FOUND))]}),
        [text(REPLY)],
        lambda messages: {"system": [text(SYSTEM)], "messages": messages},
    ),
    "Gemini": (
        parts("user", {"text": ASK}),
        parts("model", {"text": "Hm", "thought": True}, {"functionCall": {"name": "track", "args": ARGS}}),
        parts("user", {"functionResponse": {"name": "track", "response": FOUND}}),
        {"candidates": [{"content": parts("model", {"text": REPLY, "function_call": None})}]},
        lambda messages: {"systemInstruction": {"parts": [{"text": SYSTEM}]}, "contents": messages},
    ),
    "Bedrock": (
        content("user", {"text": ASK}),
        content("assistant", {"toolUse": {"toolUseId": "c1", "name": "track", "input": ARGS}}),
        content("user", {"toolResult": {"toolUseId": "c1", "status": "success", "content": [{"json": FOUND}]}}),
        {"output": {"message": content("assistant", {"text": REPLY})}, "stopReason": "end_turn"},
        lambda messages: {"system": [{"text": SYSTEM}], "messages": messages},
    ),
    "LangChain": (
        {"type": "human", "content": ASK},
        {"type": "ai", "content": "", "tool_calls": [{"name": "track", "args": ARGS, "id": "c1"}]},
        {"type": "tool", "content": dumps(FOUND), "tool_call_id": "c1"},
        {"generations": [[{"text": REPLY, "message": {"type": "ai", "data": {"content": REPLY}}}]]},
        lambda messages: {"messages": [["system", SYSTEM], *messages]},
    ),
    "LangChain constructors": (
        constructor("HumanMessage", content=ASK),
        constructor("AIMessageChunk", content="", tool_calls=[{"name": "track", "args": ARGS, "id": "c1"}]),
        constructor("ToolMessage", content=dumps(FOUND), tool_call_id="c1"),
        constructor("AIMessage", content=REPLY),
        lambda messages: [[constructor("SystemMessage", content=SYSTEM), *messages]],
    ),
    "a tool's name as the role": (
        user(ASK),
        requested,
        {"role": "track", "content": dumps(FOUND)},
        {"role": "parcel_agent", "content": REPLY},
        lambda messages: [system, *messages],
    ),
    "Vercel AI": (
        user([text(ASK)]),
        content("assistant", {"type": "tool-call", "toolCallId": "c1", "toolName": "track", "input": ARGS}),
        content("tool", {"type": "tool-result", "toolCallId": "c1", "output": {"type": "json", "value": FOUND}}),
        REPLY,
        lambda messages: {"system": SYSTEM, "messages": messages},
    ),
    "OpenTelemetry parts": (
        parts("user", text(ASK, "content")),
        parts("assistant", {"type": "tool_call", "id": "c1", "name": "track", "arguments": ARGS}),
        parts("tool", {"type": "tool_call_response", "id": "c1", "response": FOUND}),
        [parts("assistant", text("Hm", "content", "reasoning"), text(REPLY, "content"))],
        lambda messages: [parts("system", text(SYSTEM, "content")), *messages],
    ),
    "OpenTelemetry events": (
        {"event.name": "gen_ai.user.message", "content": ASK},
        {"event.name": "gen_ai.assistant.message", "tool_calls": requested["tool_calls"]},
        {"event.name": "gen_ai.tool.message", "id": "c1", "content": FOUND},
        {"event.name": "gen_ai.choice", "index": 0, "message": assistant(REPLY)},
        lambda messages: [{"event.name": "gen_ai.system.message", "content": SYSTEM}, *messages],
    ),
    "blocks as JSON in the content": (
        user(dumps([{"text": ASK}])),
        {"role": "assistant", "content": dumps([{"toolUse": {"toolUseId": "c1", "name": "track", "input": ARGS}}])},
        {"role": "tool", "content": dumps([{"toolResult": {"toolUseId": "c1", "content": [{"text": dumps(FOUND)}]}}])},
        {"message": dumps([{"text": REPLY}]), "finish_reason": "end_turn"},
        lambda messages: [system, *messages],
    ),
    "untyped blocks": (
        content("user", {"text": ASK}),
        content("assistant", {"tool_call": {"tool_name": "track", "arguments": ARGS, "id": "c1"}}),
        content("tool", {"tool_call_result": {"result": dumps(FOUND), "origin": {"tool_name": "track", "id": "c1"}}}),
        {"replies": [content("assistant", {"text": REPLY})]},
        lambda messages: [system, *messages],
    ),
    "Python reprs": (
        f"ChatMessage(role=<MessageRole.USER: 'user'>, blocks=[TextBlock(block_type='text', text={ASK!r})])",
        f"AIMessage(content='', tool_calls=[{{'name': 'track', 'args': {ARGS}, 'id': 'c1'}}])",
        f"ToolMessage(content={dumps(FOUND)!r}, tool_call_id='c1')",
        f"Message(content=[TextBlock(citations=None, text={REPLY!r}, type='text')], role='assistant')",
        lambda messages: {"messages": [repr(system), *messages]},
    ),
    "ReAct": (
        user(ASK),
        assistant(f"Thought: I must look.\nAction: track\nAction Input: {dumps(ARGS)}"),
        user(f"Observation: {dumps(FOUND)}"),
        f"Thought: I know it now.\nFinal Answer: {REPLY}",
        lambda messages: [system, *messages],
    ),
}


def assert_is_the_exchange(trace):
    assert (trace.request, trace.answer, trace.history) == (ASK, REPLY, ())
    assert calls_of(trace) == [("track", ARGS, FOUND)]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("tree", ["bare", "with a tool span", "encoded twice", "in keyword arguments"])
def test_every_dialect_reads_the_same(dialect, tree):
    ask, request, outcome, answer, wrap = DIALECTS[dialect]
    sides = [wrap([ask]), request, wrap([ask, request, outcome]), answer]
    if tree == "encoded twice":
        sides = [dumps(side if isinstance(side, str) else dumps(side)) for side in sides]
    if tree == "in keyword arguments":
        sides[::2] = [{"args": [], "kwargs": s if isinstance(s, dict) else {"messages": s}} for s in sides[::2]]
    between = [tool("track", ARGS, FOUND)] if tree == "with a tool span" else []

    trace = read(span("root", None, None, generation(*sides[:2]), *between, generation(*sides[2:])))

    assert_is_the_exchange(trace)
    assert trace.system == SYSTEM


def first_call(**fields):
    return generation(chat[:2], requested, **fields)


def second_call(**fields):
    return generation(chat, assistant(REPLY), **fields)


def in_attributes(messages, reply, input=None, output=None):
    attributes = flattened(inference(messages), "llm.input_messages")
    return generation(input, output, attributes=attributes | flattened(inference([reply]), "llm.output_messages"))


def traceloop(messages, reply):
    plain = [
        m | {"tool_calls": [c["function"] | {"id": c["id"]} for c in m.get("tool_calls", ())]}
        for m in (*messages, reply)
    ]
    return generation(attributes=flattened(plain[:-1], "gen_ai.prompt") | flattened(plain[-1:], "gen_ai.completion"))


gemini_ask, gemini_call, gemini_result, _, _ = DIALECTS["Gemini"]
gemini_reply = {"content": parts("model", {"text": REPLY}), "author": "parcels"}
ui_part = {"type": "tool-track", "toolCallId": "c1", "state": "output-available", "input": ARGS, "output": FOUND}

TREES = {
    "decorated functions": span(
        "handle",
        {"args": ["user-19", ASK], "kwargs": {"locale": "en"}},
        REPLY,
        first_call(),
        span("track", {"args": [7], "kwargs": {}}, FOUND),
        second_call(),
    ),
    "a decorated tool that the code calls": span(
        "handle",
        {"args": [], "kwargs": {"session_id": "s-1", "user_message": ASK}},
        {"status": "ok", "data": {"reply": REPLY}},
        tool("track", {"args": [], "kwargs": ARGS}, FOUND),
        generation(f"Context: Oslo\nQuestion: {ASK}", REPLY),
    ),
    "OpenInference attributes alone": span(
        "root", None, None, in_attributes(chat[:2], requested), in_attributes(chat, assistant(REPLY))
    ),
    "OpenInference attributes beside text": span(
        "Agent.run",
        {"start_event": "StartEvent()"},
        "StopEvent(result=<Output object at 0x7f>)",
        in_attributes(chat[:2], requested, {"kwargs": {}}, "assistant: None"),
        tool(
            "FunctionTool.acall",
            {"kwargs": ARGS},
            {"tool_name": "track", "raw_output": FOUND},
            tool("FunctionTool.call", {"kwargs": ARGS}, FOUND),
            attributes={"tool.name": "track"},
        ),
        in_attributes(chat[:2], assistant(REPLY), None, f"assistant: {REPLY}"),
    ),
    "OpenInference messages": span(
        "root",
        None,
        None,
        generation(inference(chat[:2]), flattened(inference([requested]), "llm.output_messages")),
        generation([flattened(message, "message") for message in chat], inference([assistant(REPLY)])),
    ),
    "gen_ai.prompt attributes": span(
        "root", None, None, traceloop(chat[:2], requested), traceloop(chat, assistant(REPLY))
    ),
    "a tool inside the generation that asked": span(
        "invocation",
        {"user_id": "u", "new_message": gemini_ask},
        gemini_reply,
        agent(
            "parcels",
            None,
            gemini_reply,
            generation(
                {"contents": [gemini_ask]},
                {"content": gemini_call},
                tool("execute_tool track", ARGS, {"id": "adk-1", "name": "track", "response": FOUND}),
            ),
            generation({"contents": [gemini_ask, gemini_call, gemini_result]}, gemini_reply),
        ),
    ),
    "an agent that writes code": agent(
        "CodeAgent.run",
        {"task": ASK, "stream": False},
        REPLY,
        generation({"messages": [system, user(f"New task:\n{ASK}")]}, assistant("<code>print(track(7))</code>")),
        tool(
            "SimpleTool",
            {"args": [7], "kwargs": {}},
            FOUND,
            attributes={"tool.name": "track", "tool.parameters": {"parcel": {}}},
        ),
        generation(
            {"messages": [user(f"New task:\n{ASK}"), {"role": "tool-response", "content": "Observation: Oslo"}]},
            assistant("<code>done()</code>"),
        ),
    ),
    "a pipeline of named components": span(
        "pipeline",
        {"prompt_builder": {"template_variables": {"query": ASK}, "template": "Answer this: {{query}}"}},
        {"llm": {"replies": [REPLY]}},
        tool("track", ARGS, FOUND),
        generation([user(f"Answer this: {ASK}")], [REPLY]),
    ),
    "a program of typed fields": span(
        "ReAct.forward",
        {"input_args": {"question": ASK}},
        f"Prediction(\n    reasoning='The tracker names a city, so I pass it on.',\n    answer={REPLY!r}\n)",
        generation({"prompt": None, "messages": [user(f"[[ ## question ## ]]\n{ASK}")]}, ["[[ ## next_tool ## ]]"]),
        tool("track.__call__", {"kwargs": ARGS}, FOUND),
        generation({"messages": [user(f"[[ ## question ## ]]\n{ASK}")]}, [f"[[ ## answer ## ]]\n{REPLY}"]),
    ),
    "one generation around every step": agent(
        "agent run: 'parcels'",
        ASK,
        {"text": REPLY, "files": []},
        generation({"messages": chat[:2]}, {"text": REPLY, "reasoning": []}, span("tool: 'track'", ARGS, FOUND)),
    ),
    "generations inside a generation": generation(
        {"system": SYSTEM, "prompt": ASK},
        REPLY,
        generation(chat[:2], [{"toolCallId": "c1", "toolName": "track", "input": dumps(ARGS)}]),
        span("ai.toolCall", ARGS, FOUND, attributes={"ai.toolCall.name": "track", "ai.toolCall.id": "c1"}),
        generation(chat, REPLY),
    ),
    "UI messages": span(
        "chat", [parts("user", text(ASK))], parts("assistant", {"type": "step-start"}, ui_part, text(REPLY))
    ),
    "a plugin's name before the tool's": span(
        "kernel", None, None, first_call(), tool("execute_tool Parcels-track", None, FOUND), second_call()
    ),
    "a tool span under a name of its own": span(
        "root", None, None, first_call(), tool("Parcel lookup", ARGS, FOUND), second_call()
    ),
    "a span around the tools": span(
        "root", None, None, first_call(), tool("run_all", [ARGS, {}], None, tool("track", ARGS, FOUND)), second_call()
    ),
    "a call logged by two layers": span("root", ASK, REPLY, first_call(), first_call(), second_call(), second_call()),
    "lists of strings": span(
        "http post /chat",
        None,
        None,
        generation(
            [SYSTEM, ASK],
            [REPLY],
            span(
                "tool_call track",
                attributes={"spring.ai.tool.call.arguments": dumps(ARGS), "spring.ai.tool.call.result": dumps(FOUND)},
            ),
        ),
    ),
    "a voice agent's attributes": span(
        "agent_session",
        None,
        None,
        span(
            "agent_turn",
            None,
            None,
            span(
                "function_tool",
                attributes={
                    "lk.function_tool.name": "track",
                    "lk.pii.function_tool.arguments": ARGS,
                    "lk.pii.function_tool.output": dumps(FOUND),
                },
            ),
            generation([user(ASK)], assistant(REPLY)),
            attributes={"lk.pii.user_input": ASK},
        ),
    ),
    "a summary on the root": span(
        "agent", {"input": ASK}, {"output": REPLY, "tool_calls": [{"name": "track", "args": ARGS, "result": FOUND}]}
    ),
    "a chat template": span(
        "root",
        None,
        None,
        tool("track", ARGS, FOUND),
        generation(
            f"<|im_start|>system\n{SYSTEM}<|im_end|>\n<|im_start|>user\n{ASK}<|im_end|>\n<|im_start|>assistant\n",
            f"<think>Oslo, it says.</think>\n{REPLY}",
        ),
    ),
    "a stream": span(
        "root",
        None,
        None,
        first_call(),
        generation(
            chat,
            [
                {"object": "chat.completion.chunk", "choices": [{"delta": {"content": piece}}]}
                for piece in (REPLY[:4], REPLY[4:])
            ],
        ),
    ),
}


@pytest.mark.parametrize("tree", TREES)
def test_every_shape_of_tree_reads_the_same(tree):
    assert_is_the_exchange(read(TREES[tree]))


@pytest.mark.parametrize(
    ("block", "marker"),
    [
        ({"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 4096}}, "[image/png, 3 KB]"),
        ({"type": "image", "source": {"media_type": "image/jpeg", "data": "A" * 4096}}, "[image/jpeg, 3 KB]"),
        ({"inline_data": {"mime_type": "audio/wav", "data": "A" * 4096}}, "[audio/wav, 3 KB]"),
        ({"type": "input_audio", "input_audio": {"data": "A" * 4096}}, "[audio, 3 KB]"),
        ({"type": "input_image", "image_url": "@@@langfuseMedia:type=image/png|id=1|source=bytes@@@"}, "[image/png]"),
    ],
)
def test_a_file_becomes_a_marker(block, marker):
    assert read(generation([user([text("What is this?"), block])])).request == f"What is this?\n{marker}"


def test_tool_definitions_are_kept_and_are_not_calls():
    offered = {"type": "function", "function": {"name": "track", "parameters": {}}}
    for given in ({"messages": chat[:2], "tools": [offered]}, [*chat[:2], {"role": "tool", "content": offered}]):
        trace = read(generation(given, REPLY))
        assert (trace.tool_definitions, trace.tool_calls) == ((offered,), [])


def test_an_answer_in_json_is_not_taken_for_blocks():
    for answer in ('{"name": "Ada", "type": "person"}', '[{"title": "A", "text": "B"}]'):
        assert read(generation([user(ASK)], assistant(answer))).answer == answer
