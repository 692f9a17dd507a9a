"""Traces as people instrument their own applications, each with its right reading. All are model-written."""

import json
from typing import Any, NamedTuple

from tests.support.trees import agent, assistant, call, calls_of, generation, read, result, span, tool, user

ASK, REPLY = "When does my ferry to Visby leave?", "Your ferry leaves at 09:15 from berth 2."
ARGS, FOUND = {"port": "Visby"}, {"departs": "09:15", "berth": 2}
LOOKUP, LOOKED_UP = call("c1", "timetable", **ARGS), [("timetable", ARGS, FOUND)]
SYSTEM = {"role": "system", "content": "You work at a ferry desk."}
ASKING = [SYSTEM, user(ASK)]
TOLD = [*ASKING, assistant(None, LOOKUP), result("c1", json.dumps(FOUND))]
RAG = f"Answer from the context.\n\nContext:\nThe Visby boat sails 09:15, berth 2.\n\nQuestion: {ASK}\n\nAnswer:"
PERSONA, PAGE = "You are a clerk at the ferry desk, who answers briefly.", "https://example.org/ferries"
TAGGED = f"<tool_call>\n{json.dumps({'name': 'timetable', 'arguments': ARGS})}\n</tool_call>"
HUMAN = {"type": "human", "content": ASK}


class Sample(NamedTuple):
    roots: tuple[Any, ...]
    request: str | None
    answer: str | None
    calls: list[Any]

    def faults(self):
        trace = read(*self.roots)
        found = {"request": trace.request, "answer": trace.answer, "calls": calls_of(trace)}
        return {part: value for part, value in found.items() if value != getattr(self, part)}


def sample(*roots, request=ASK, answer=REPLY, calls=()):
    return Sample(roots, request, answer, list(calls))


def given(*args, **kwargs):
    """Return the input that @observe logs."""
    return {"args": args, "kwargs": kwargs}


SAMPLES = {
    "a dispatcher that takes the name and the arguments": sample(
        span(
            "run_agent",
            given(ASK),
            REPLY,
            span("call_llm", given(ASKING), None),
            tool("execute_tool", given("timetable", ARGS), FOUND),
        ),
        calls=LOOKED_UP,
    ),
    "a plain span with the tool in its name": sample(
        span(
            "chat",
            {"message": ASK},
            {"status": "success", "iterations": 2},
            generation(ASKING, "", name="llm-0"),
            span("tool-timetable", ARGS, FOUND),
            generation(ASKING, REPLY, name="llm-1"),
        ),
        calls=LOOKED_UP,
    ),
    "an endpoint whose reply is sent by a later step": sample(
        span(
            "webhook",
            {"event": "message.received", "payload": {"from": "+46700000000", "text": {"body": ASK}}},
            {"ok": True, "message": "Webhook processed"},
            generation(ASKING, REPLY),
            span("send_whatsapp", {"to": "+46700000000", "text": REPLY}, {"id": "wamid.1"}),
        )
    ),
    "arguments in metadata and the result in the next prompt": sample(
        span(
            "agent",
            ASK,
            REPLY,
            generation(ASKING, {"tool_calls": ["timetable"], "content": ""}),
            tool("timetable", metadata={"arguments": ARGS, "duration_ms": 12}),
            generation([*ASKING, {"role": "tool", "name": "timetable", "content": json.dumps(FOUND)}], REPLY),
        ),
        calls=LOOKED_UP,
    ),
    "a graph state with a draft and a final field": sample(
        span(
            "LangGraph",
            {"user_query": ASK, "retries": 0},
            {"user_query": ASK, "draft_answer": f"Draft, to be checked by the editor: {REPLY}", "final": REPLY},
            span("draft", None, None, generation(RAG, f"Draft, to be checked by the editor: {REPLY}")),
            span("edit", None, None, generation("Tidy the draft.", REPLY)),
        )
    ),
    "one call in three nested spans": sample(
        span(
            "turn",
            ASK,
            REPLY,
            generation(ASKING, assistant(None, LOOKUP)),
            tool(
                "tool_call",
                {"name": "timetable", "arguments": ARGS},
                FOUND,
                tool("mcp.call_tool", given("timetable", ARGS), FOUND, tool("GET /sailings", {"q": "Visby"}, [FOUND])),
            ),
            generation(TOLD, REPLY),
        ),
        calls=LOOKED_UP,
    ),
    "a sub-agent that reports as a human": sample(
        span(
            "LangGraph",
            {"messages": [HUMAN]},
            {"messages": [HUMAN, {"type": "human", "name": "sailings", "content": REPLY}], "next": "FINISH"},
            span("supervisor", None, {"next": "sailings"}, generation(ASKING, '{"next": "sailings"}')),
            span(
                "sailings",
                {"messages": [HUMAN]},
                {"messages": [{"type": "human", "name": "sailings", "content": REPLY}]},
                generation(ASKING, REPLY),
            ),
            span("supervisor", None, {"next": "FINISH"}, generation([*ASKING, user(REPLY)], '{"next": "FINISH"}')),
        )
    ),
    "reasoning left in the text": sample(
        span(
            "ask",
            {"q": ASK},
            {"response": f"<thinking>\nThe table says 09:15.\n</thinking>\n\n{REPLY}"},
            generation(ASKING, f"<thinking>\nThe table says 09:15.\n</thinking>\n\n{REPLY}"),
        )
    ),
    "a workflow of nodes with system variables": sample(
        span(
            "workflow",
            {"sys.query": ASK, "sys.files": [], "sys.user_id": "u1", "tone": "Be brief and always polite."},
            {"answer": REPLY, "files": []},
            span("question-classifier", {"query": ASK}, {"class_name": "sailings"}),
            span("tool", ARGS, {"text": "", "json": [FOUND]}, metadata={"node_type": "tool", "node_name": "timetable"}),
            generation([SYSTEM, user(RAG)], {"text": REPLY, "finish_reason": "stop"}, name="llm"),
        ),
        calls=[("timetable", ARGS, {"text": "", "json": [FOUND]})],
    ),
    "a stream with an empty root and a memory call last": sample(
        span(
            "chat_stream",
            given(request={"message": ASK, "session_id": "s1"}),
            "<async_generator object stream at 0x7f00>",
            generation(ASKING, REPLY, name="OpenAI-generation"),
            generation(
                [{"role": "system", "content": "List facts on the user."}, user(f"User: {ASK}\nDesk: {REPLY}")],
                '{"facts": ["Travels to Visby"]}',
                name="OpenAI-generation",
            ),
        )
    ),
    "a request that only a retriever holds bare": sample(
        span(
            "rag",
            None,
            None,
            span("search", {"query": ASK, "k": 4}, ["The Visby boat sails 09:15, berth 2."], type="RETRIEVER"),
            generation([user(RAG)], REPLY),
        )
    ),
    "a router's verdict as the root's output": sample(
        span(
            "handle",
            {"text": ASK},
            {"route": "sailings", "result": "answered", "latency_ms": 812},
            generation(f"Pick a desk for: {ASK}", "sailings", name="route"),
            agent("sailings", {"text": ASK}, None, generation(ASKING, REPLY)),
        )
    ),
    "a model that asks for tools in its own JSON": sample(
        span(
            "loop",
            {"goal": ASK},
            None,
            generation(ASKING, {"thought": "Look it up.", "action": "timetable", "action_input": ARGS}),
            span("timetable", ARGS, FOUND),
            generation(
                [*ASKING, user(f"Observation: {FOUND}")],
                {"thought": "I have the time and berth, so I can tell the traveller now.", "final_answer": REPLY},
            ),
        ),
        calls=LOOKED_UP,
    ),
    "calls listed in the root's output": sample(
        span(
            "support",
            {"customer_id": "c9", "message": ASK},
            {"reply": REPLY, "tool_calls": [{"tool": "timetable", "args": ARGS, "result": FOUND}], "steps": 2},
        ),
        calls=LOOKED_UP,
    ),
    "items of a node-based workflow": sample(
        span(
            "Ferry bot",
            [{"json": {"sessionId": "s1", "action": "sendMessage", "chatInput": ASK}}],
            None,
            span(
                "AI Agent",
                [{"json": {"chatInput": ASK}}],
                [{"json": {"output": REPLY}, "pairedItem": {"item": 0}}],
                generation(
                    {"messages": [f"System: You work at a ferry desk.\nHuman: {ASK}"]},
                    {"response": {"generations": [[{"text": REPLY}]]}},
                ),
            ),
            span("Append row", [{"json": {"output": REPLY}}], [{"json": {"result": "appended"}}]),
        )
    ),
    "a guardrail that replaces the model's words": sample(
        span(
            "answer",
            given(ASK),
            ["I cannot share that.", {"blocked": True}],
            generation(ASKING, "The captain's home address is Strandgatan 1."),
            span("check_output", None, {"safe": False, "message": "Address found in the text."}, type="GUARDRAIL"),
        ),
        answer="I cannot share that.",
    ),
    "an answer in a last plain span": sample(
        span(
            "pipeline",
            {"question": ASK},
            None,
            span("plan", {"question": ASK}, {"text": "First find the sailing, then the berth."}),
            span("compose", {"facts": FOUND}, {"final_response": REPLY}),
            span("save_history", {"n": 2}, {"message": "Saved two messages."}),
        )
    ),
    "a request in a template with a label": sample(generation([SYSTEM, user(RAG)], assistant(REPLY))),
    "a span and a request under two names": sample(
        span(
            "agent",
            ASK,
            REPLY,
            generation(ASKING, assistant(None, LOOKUP)),
            tool("FerryService.find_sailings", given("Visby"), FOUND),
            generation(TOLD, REPLY),
        ),
        calls=LOOKED_UP,
    ),
    "a request in another language's keys": sample(
        span(
            "atender",
            {"pregunta": ASK, "canal": "web"},
            {"respuesta": REPLY, "fuentes": ["horarios.pdf"], "motivo": "consulta de horario de salida"},
        )
    ),
    "a call and its result as two events": sample(
        span(
            "session",
            {"prompt": ASK},
            {"result": REPLY},
            span("tool_call", {"tool": "timetable", "args": ARGS}, type="EVENT"),
            span("tool_result", {"tool": "timetable"}, FOUND, type="EVENT"),
        ),
        calls=LOOKED_UP,
    ),
    "server-sent events as the output": sample(
        span(
            "stream",
            given(ASK),
            "".join(f"data: {json.dumps({'type': 'token', 'content': w})}\n\n" for w in (REPLY[:9], REPLY[9:])),
        )
    ),
    "a structured verdict through a forced tool": sample(
        span(
            "LangGraph",
            {"question": ASK},
            {"question": ASK, "generation": REPLY, "documents": ["The Visby boat sails 09:15."]},
            span(
                "grade",
                None,
                {"binary_score": "yes"},
                generation(f"Is this relevant to {ASK}", assistant(None, call("g", "GradeDocs", binary_score="yes"))),
                span("PydanticToolsParser", None, {"binary_score": "yes"}, type="CHAIN"),
            ),
            span("generate", None, {"generation": REPLY}, generation(RAG, REPLY)),
        )
    ),
    "a rewritten query before the answer": sample(
        span(
            "chat",
            None,
            None,
            span("user_message", {"content": ASK}, type="EVENT"),
            generation(f"Rewrite as a search query: {ASK}", "visby ferry departure", name="rewrite"),
            generation([SYSTEM, user("Query: visby ferry departure\nNotes: 09:15, berth 2")], REPLY),
            generation(f"Score from 1 to 5.\n{REPLY}", "5", name="quality"),
        )
    ),
    "a request object logged as a repr": sample(
        span(
            "post_chat",
            given(f"session_id='s1' message={ASK!r} stream=False"),
            f"ChatResponse(reply={REPLY!r}, created=datetime.datetime(2026, 3, 1, 9, 0))",
            generation([user(RAG)], f"{REPLY} [doc 1]"),
        )
    ),
    "a failed run with a message": sample(
        span(
            "chat",
            {"query": ASK},
            {"success": False, "error": "RateLimitError", "message": "Upstream returned 429"},
            generation(ASKING, None, level="ERROR", statusMessage="429"),
        ),
        answer=None,
    ),
    "a tool span that wraps its result": sample(
        agent(
            "assistant",
            {"input": ASK},
            {"output": REPLY},
            span("Tool: timetable", {"tool_name": "timetable", "parameters": ARGS}, str(FOUND)),
            generation(ASKING, f"The sailing is at 09:15, so say that.</think>\n{REPLY}"),
        ),
        calls=LOOKED_UP,
    ),
}

GRADER = {"role": "system", "content": "You are a strict evaluator."}
SAMPLES |= {
    "a short result that the reply holds": sample(
        span("ask", {"question": ASK}, {"result": "ferry"}, generation(ASKING, REPLY)), answer="ferry"
    ),
    "a grader with no name": sample(
        span("ask", ASK, None, generation(ASKING, REPLY), generation([GRADER, user(REPLY)], "It is right and polite."))
    ),
    "a span around a batch of calls": sample(
        span(
            "ask",
            ASK,
            REPLY,
            generation(ASKING, assistant(None, LOOKUP)),
            tool("execute_tools", {"tool_calls": [LOOKUP]}, [FOUND]),
            generation(TOLD, REPLY),
        ),
        calls=LOOKED_UP,
    ),
    "calls under a key of the application's own": sample(
        span("ask", ASK, {"answer": REPLY, "tools_used": [{"name": "timetable", "input": ARGS, "output": FOUND}]}),
        calls=LOOKED_UP,
    ),
    "tools told by their names alone": sample(
        span("ask", ASK, REPLY, span("mcp.tool.timetable", ARGS, FOUND), span("map_tool", given(**ARGS), "A map")),
        calls=[*LOOKED_UP, ("map_tool", ARGS, "A map")],
    ),
    "passages as a second argument": sample(span("ask", given(ASK, ["Boats sail daily.", "Berth 2 is north."]), REPLY)),
    "previews of both sides": sample(
        span("ask", {"query": f"{ASK[:20]}..."}, {"answer_preview": REPLY[:25]}, generation(ASKING, REPLY))
    ),
    "a question in the system prompt": sample(generation([{"role": "system", "content": RAG}], REPLY)),
    "a pause inside an endpoint": sample(
        span(
            "api",
            {"message": ASK},
            None,
            span("graph", None, {"__interrupt__": [{"value": {"question": "Which day?"}}]}, type="CHAIN"),
        ),
        answer="Which day?",
    ),
    "a reply returned with its sources": sample(span("ask", given(ASK), [REPLY, ["timetable.md"], 0.98])),
    "a chat box that returns its history": sample(
        span("respond", given(ASK, []), ["", [["Hi", "Hello!"], [ASK, REPLY]]], generation(ASKING, REPLY))
    ),
    "a final action in JSON": sample(
        span("loop", ASK, None, generation(ASKING, json.dumps({"action": "Final Answer", "action_input": REPLY})))
    ),
    "memories drawn after the reply": sample(
        span(
            "turn",
            ASK,
            None,
            generation(ASKING, REPLY),
            generation([SYSTEM | {"content": "Extract facts about the user."}, user(ASK)], "The user goes to Visby."),
        )
    ),
    "suggestions as one more turn": sample(
        span(
            "turn",
            ASK,
            None,
            generation(ASKING, REPLY),
            generation([*ASKING, assistant(REPLY), user("Suggest follow-up questions.")], "Is there a cafe on board?"),
        )
    ),
    "a critic with the last word": sample(
        span(
            "ask",
            ASK,
            None,
            generation(ASKING, REPLY),
            generation([user(REPLY)], "This needs no change.", name="critic"),
        )
    ),
    "a reply that is spoken into a file": sample(
        span("voice", None, "out/81.mp3", generation(ASKING, REPLY), generation(REPLY, "out/81.mp3", name="tts"))
    ),
    "a handler that returns a bare receipt": sample(span("bot", ASK, "Reply sent to user", generation(ASKING, REPLY))),
    "a system prompt passed by position": sample(
        span("chat", given(PERSONA, ASK), REPLY, generation(f"{PERSONA}\nUser: {ASK}\nAssistant:", REPLY))
    ),
    "calls in tags": sample(
        span(
            "ask",
            ASK,
            REPLY,
            generation(ASKING, TAGGED),
            generation(
                [*ASKING, assistant(TAGGED), user(f"<tool_response>\n{json.dumps(FOUND)}\n</tool_response>")], REPLY
            ),
        ),
        calls=LOOKED_UP,
    ),
    "names taken out and put back": sample(
        span(
            "ask",
            given(ASK),
            None,
            generation([user(ASK.replace("Visby", "<PLACE>"))], REPLY.replace("09:15", "<TIME>")),
            span("restore", REPLY.replace("09:15", "<TIME>"), REPLY),
        )
    ),
    "both sides as events around a router": sample(
        span(
            "turn",
            None,
            None,
            span("user_message", ASK, None, type="EVENT"),
            generation([user(f"Route it: {ASK}")], "times"),
            span("assistant_message", None, REPLY, type="EVENT"),
        )
    ),
    "a model that speaks only through a tool": sample(
        span("ask", ASK, None, generation(ASKING, assistant(None, call("c1", "send_reply", message=REPLY)))),
        calls=[("send_reply", {"message": REPLY}, None)],
    ),
    "a page that is read in parts": sample(
        span("digest", given(PAGE), REPLY, generation([user("Summarize this part:\nBoats sail daily.")], REPLY)),
        request=PAGE,
    ),
    "a status before the reply": sample(
        span("ask", ASK, ["All steps ran without errors", {"answer": REPLY}], generation(ASKING, REPLY))
    ),
    "a short reply before a note": sample(
        span("ask", ASK, ["09:15", "Found in the summer timetable"], generation(ASKING, "09:15")), answer="09:15"
    ),
    "instructions as the only argument": sample(
        span("loop", given("Be brief and always use plain words."), REPLY, generation(ASKING, REPLY))
    ),
    "a booking number as the reply": sample(span("book", ASK, "BK-1234", generation(ASKING, REPLY)), answer="BK-1234"),
}
