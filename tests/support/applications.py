"""Traces in the shapes that public applications log, with invented data. All are model-written.

The rules were tuned on these, so they guard against regressions and are no estimate for other traces.
"""

import json

from tests.support.handmade import given, sample
from tests.support.trees import agent, assistant, call, generation, result, span, tool, user

ASK = "Which greenhouses were too cold last night?"
REPLY = "Two were too cold: house 3 fell to 4 degrees and house 7 to 5 degrees, both at about four in the morning."
REWRITTEN = "greenhouse minimum temperature below threshold previous night"
SORRY = "Sorry, I can only help with questions about the nursery."
NOTES = "House 3 logged 4 degrees at 04:10. House 7 logged 5 degrees at 03:55."
SQL = "SELECT house, MIN(temp) FROM readings WHERE night = CURRENT_DATE - 1 GROUP BY house"
SYSTEM = {"role": "system", "content": "You help the staff of a plant nursery."}
ASKING = [SYSTEM, user(ASK)]
FILLED = f"Sensor notes:\n{NOTES}\n\nThe grower wants to know: {ASK}\nKeep it short."
ARGS, FOUND = {"below": 6}, {"houses": [3, 7]}
CHECK, CHECKED = call("c1", "cold_houses", **ARGS), [("cold_houses", ARGS, FOUND)]
TOLD = [*ASKING, assistant(None, CHECK), result("c1", json.dumps(FOUND))]
HUMAN = {"type": "human", "content": ASK}
ANSWERING = generation(ASKING, REPLY)


def ai(text, **fields):
    return {"type": "ai", "content": text, **fields}


def node(name, state, update, *children):
    return span(name, state, update, *children, type="CHAIN")


def app(*roots, request=ASK, answer=REPLY, calls=()):
    return sample(*roots, request=request, answer=answer, calls=calls)


APPLICATIONS = {
    "a refusal flagged as an error": app(
        span("chat", {"question": ASK}, {"error": True, "message": SORRY}, span("validate", ASK, {"valid": False})),
        answer=SORRY,
    ),
    "a messenger's webhook, nested deep": app(
        span(
            "webhook",
            given(body={"entry": [{"changes": [{"value": {"messages": [{"from": "1", "text": {"body": ASK}}]}}]}]}),
            {"status": "ok"},
            generation([user(FILLED)], REPLY),
        )
    ),
    "text to SQL with its own state keys": app(
        node(
            "LangGraph",
            {"user_query": ASK, "messages": []},
            {"user_query": ASK, "generated_sql": SQL, "validation_message": "The query is safe to run."}
            | {"formatted_response": REPLY, "messages": [ai("Generated the SQL query."), ai("Ran it on 2 rows.")]},
            node("write_sql", {"user_query": ASK}, {"generated_sql": SQL}, generation([user(f"To SQL: {ASK}")], SQL)),
            node("format", {"user_query": ASK}, {"formatted_response": REPLY}, generation([user(FILLED)], REPLY)),
        )
    ),
    "a state whose result is rows and whose reply has a key of its own": app(
        node(
            "LangGraph",
            {"nl": ASK},
            {"nl": ASK, "sql": SQL, "result": "[(3, 4.0), (7, 5.0)]", "explanation": REPLY},
            node("sql", {"nl": ASK}, {"sql": SQL}, generation([user(f"Write SQL for: {ASK}")], SQL)),
            node("explain", {"nl": ASK}, {"explanation": REPLY}, generation([user(FILLED)], REPLY)),
        )
    ),
    "a preview of a reply that a plain step returned": app(
        span(
            "user_question",
            {"question": ASK},
            {"route": "DATA", "response_preview": REPLY[:50]},
            span("router", given(ASK), "DATA", generation([user(f"Pick PDF, DATA or WEB for: {ASK}")], "DATA")),
            span("data_agent", given(ASK), REPLY),
        )
    ),
    "a handler that returns a response object and a status": app(
        span("ask", {"question": ASK}, ["<Response 131 bytes [200 OK]>", 200], ANSWERING)
    ),
    "a function's event and its encoded body": app(
        span(
            "handler",
            given({"httpMethod": "POST", "resource": "/ask", "body": json.dumps({"text": ASK, "lang": "en"})}, "<ctx>"),
            {"statusCode": 200, "headers": {}, "body": json.dumps({"data": {"bot": REPLY}})},
            generation([user(FILLED)], REPLY),
            generation([user(f"Name the topic of this in a sentence:\n{REPLY}")], "It is about cold nights in houses."),
        )
    ),
    "a voice turn with a transcription logged as a generation": app(
        span(
            "voice_turn",
            {"audio_bytes": 48200},
            {"audio_bytes": 91000},
            generation({"file": "turn.wav"}, ASK, name="whisper"),
            ANSWERING,
            generation(REPLY, {"bytes": 91000}, name="elevenlabs"),
        )
    ),
    "a voice turn with a transcription in a plain step": app(
        span(
            "turn",
            given("/tmp/in.wav"),
            "/tmp/out.mp3",
            span("transcribe", given("/tmp/in.wav"), ASK),
            generation([user(FILLED)], REPLY),
            span("speak", given(REPLY), "/tmp/out.mp3"),
        )
    ),
    "a state logged after its question was rewritten": app(
        span(
            "rag",
            {"original": ASK, "search_query": REWRITTEN},
            {"answer": REPLY},
            generation([user(f"Rewrite for search: {ASK}")], REWRITTEN),
            generation([user(FILLED)], REPLY),
        )
    ),
    "a supervisor that ends on its own decision": app(
        node(
            "LangGraph",
            {"messages": [HUMAN]},
            {"messages": [HUMAN, ai(REPLY, name="analyst"), ai("FINISH", name="supervisor")], "next": "FINISH"},
            node("supervisor", None, {"next": "analyst"}, generation(ASKING, "analyst")),
            node("analyst", None, {"messages": [ai(REPLY)]}, ANSWERING),
            node("supervisor", None, {"next": "FINISH"}, generation([*ASKING, assistant(REPLY)], "FINISH")),
        )
    ),
    "a root that logs only the route": app(
        span(
            "chat",
            {"query": ASK},
            {"route": "analyst", "query": ASK},
            node("analyst", None, None, ANSWERING),
            node(
                "supervisor",
                None,
                None,
                generation([*ASKING, user(REPLY)], '{"next": "FINISH", "reason": "The question has been answered."}'),
            ),
        )
    ),
    "a reply beside a status message": app(
        span(
            "plan",
            given(goal=ASK),
            {"message": "Your request was completed in 2 steps", "data": {"advice": REPLY}},
            generation([user(FILLED)], REPLY),
        )
    ),
    "a reply beside the raw JSON that it came from": app(
        span(
            "suggest",
            given(ASK),
            {"houses": [3, 7], "ai_message": REPLY, "llm_input": FILLED}
            | {"llm_output": json.dumps({"message": REPLY, "houses": [3, 7]})},
            generation([user(FILLED)], json.dumps({"message": REPLY, "houses": [3, 7]})),
        )
    ),
    "an empty root whose steps log the question": app(
        span(
            "POST /chat",
            None,
            None,
            span("embed", {"texts": [ASK]}, {"dims": 768}),
            span("search", {"k": 4}, [NOTES]),
            generation([user(FILLED)], REPLY),
        )
    ),
    "a root with only ids, and a rewrite before the answer": app(
        span(
            "chat",
            {"session_id": "s-1", "message_length": 43},
            {"status": "success"},
            generation([user(f"Turn this into search words.\n\n{ASK}")], REWRITTEN),
            span("retrieve", {"query": REWRITTEN}, [NOTES]),
            generation([user(FILLED)], REPLY),
        )
    ),
    "a tool span with a summary of its result": app(
        agent(
            "assistant",
            {"user_message": ASK},
            {"response": REPLY, "iterations": 2},
            generation(ASKING, assistant(None, CHECK)),
            tool("tool:cold_houses", ARGS, {"result_length": 18, "success": True}),
            generation(TOLD, REPLY),
        ),
        calls=CHECKED,
    ),
    "a reply that is an offer of more questions": app(
        span(
            "chat",
            {"message": ASK},
            None,
            generation([user(FILLED)], REPLY),
            generation([user(f"Q: {ASK}\nA: {REPLY}\nWhat might they ask next?")], '["Was house 3 heated?"]'),
            span("save_message", {"role": "assistant", "content": REPLY}, {"id": 7}),
        )
    ),
    "a reply that is saved after a later model sums it up": app(
        span(
            "handle_update",
            given({"update_id": 5, "message": {"chat": {"id": 9, "first_name": "Ines"}, "text": ASK}}),
            None,
            ANSWERING,
            span("send_message", given(9, REPLY), None),
            generation(
                [user(f"Notes so far: none.\nNew: {ASK} {REPLY}\nNew notes:")], "The grower worries about frost."
            ),
        )
    ),
    "a stream that was logged as its pieces, with sources": app(
        span(
            "stream",
            given(request={"question": ASK, "top_k": 4}),
            "".join(json.dumps({"type": "token", "content": piece}) + "\n" for piece in (REPLY[:30], REPLY[30:])),
            ANSWERING,
        )
    ),
    "a chat window that returns its whole history": app(
        span(
            "respond",
            given(ASK, [["Hello there, are you awake?", "Yes, how can I help you today?"]]),
            ["", [["Hello there, are you awake?", "Yes, how can I help you today?"], [ASK, REPLY]]],
            generation([user(FILLED)], REPLY),
        )
    ),
    "a ticket under keys of its own": app(
        span(
            "triage",
            {"ticket": {"subject": "Frost", "description": ASK}, "instructions": "Answer as the nursery would."},
            {"category": "climate", "resolution": REPLY, "summary": "Asks about frost"},
            generation([SYSTEM, user(f"Subject: Frost\n{ASK}")], REPLY),
        )
    ),
    "a generation whose input is the parts of a template": app(
        generation({"context": NOTES, "question": ASK, "prompt": FILLED}, {"answer": REPLY, "tokens": 31})
    ),
    "a question in the system prompt alone": app(
        span("answer", given(ASK, "tenant-4"), REPLY, generation([{"role": "system", "content": FILLED}], REPLY))
    ),
    "calls that a generation lists by name, with spans in a loop": app(
        span(
            "agent-run",
            {"input": ASK},
            {"steps": 2, "coverage": 0.8},
            span(
                "iter-0",
                None,
                None,
                generation(ASKING, {"content": None, "tool_calls": [{"name": "cold_houses", "args": ARGS}]}),
                span("cold_houses", ARGS, FOUND),
            ),
            span("iter-1", None, None, generation(TOLD, {"content": REPLY, "tool_calls": []})),
        ),
        calls=CHECKED,
    ),
    "a research graph with a topic and a report": app(
        node(
            "LangGraph",
            {"topic": "frost damage", "max_loops": 2},
            {"topic": "frost damage", "search_query": REWRITTEN, "running_summary": NOTES, "article": REPLY},
            node("sum", None, {"running_summary": NOTES}, generation([user("Sum up pages on frost damage")], NOTES)),
            node("write", None, {"article": REPLY}, generation([user(f"Write on frost damage:\n{NOTES}")], REPLY)),
        ),
        request="frost damage",
    ),
    "a finish event as the trace's output": app(
        span(
            "chat",
            ASK,
            {"text": REPLY, "finishReason": "stop", "toolCalls": [], "usage": {"totalTokens": 90}, "steps": [{}]},
            generation(ASKING, assistant(None, CHECK)),
            tool("cold_houses", ARGS, FOUND),
            generation(TOLD, REPLY),
        ),
        calls=CHECKED,
    ),
    "a reply translated for the user by a plain step": app(
        span(
            "ask",
            {"texto": "¿Qué invernaderos pasaron frío anoche?"},
            {"idioma": "es", "salida": "Dos pasaron frío: el 3 bajó a 4 grados y el 7 a 5 grados."},
            span("to_english", given("¿Qué invernaderos pasaron frío anoche?"), ASK),
            ANSWERING,
            span("from_english", given(REPLY), "Dos pasaron frío: el 3 bajó a 4 grados y el 7 a 5 grados."),
        ),
        request="¿Qué invernaderos pasaron frío anoche?",
        answer="Dos pasaron frío: el 3 bajó a 4 grados y el 7 a 5 grados.",
    ),
    "a cached reply with no model": app(
        span(
            "chat",
            {"user_content": ASK},
            {"assistant_message": REPLY},
            span("cache", {"query": ASK}, {"hit": True, "response": REPLY}),
        )
    ),
    "a reply and the passages beside it": app(
        span(
            "query",
            given(ASK),
            {
                "generated": REPLY,
                "hits": [{"text": NOTES, "score": 0.8}, {"text": "Vents open at noon.", "score": 0.2}],
            },
            generation([user(FILLED)], REPLY + "\n"),
        )
    ),
    "a model's call logged as a plain span": app(
        span(
            "llm_call",
            None,
            None,
            span("gpt-4o_execution", {"prompt": ASK}, {"completion": REPLY}),
        )
    ),
    "a streamed graph whose output is its last node's update": app(
        node(
            "LangGraph",
            {"question": ASK},
            {"log_turn": {"result": "Stored the turn in the database"}},
            node("respond", {"question": ASK}, {"answer": REPLY}, generation([user(FILLED)], REPLY)),
            node("log_turn", {"question": ASK, "answer": REPLY}, {"result": "Stored the turn in the database"}),
        )
    ),
    "a tool span that holds its arguments under the tool's name": app(
        span(
            "run",
            given(user_input=ASK),
            REPLY,
            generation({"model": "m", "message_count": 2}, {"stop_reason": "tool_use"}),
            span("tool_execution", {"tool": "cold_houses", "input": ARGS}, FOUND),
            generation({"model": "m", "message_count": 4}, {"stop_reason": "end_turn"}),
        ),
        calls=CHECKED,
    ),
    "a method whose object is logged with its prompt": app(
        span(
            "Bot.reply",
            given({"model": "m", "prompt": SYSTEM["content"], "k": 4}, ASK),
            REPLY,
            ANSWERING,
        )
    ),
    "a mention that is cut from a chat event": app(
        span(
            "on_mention",
            given(event={"type": "app_mention", "text": f"<@U01> {ASK}", "channel": "C1"}),
            None,
            ANSWERING,
            span("post", {"channel": "C1", "text": REPLY}, {"ok": True, "message": {"text": REPLY}}),
        ),
        request=f"<@U01> {ASK}",
    ),
    "an agent's state with the answer only in its history": app(
        node(
            "LangGraph",
            {"input": ASK, "chat_history": []},
            {"input": ASK, "chat_history": [HUMAN, ai(REPLY)], "tool_output": NOTES, "intent": "climate"},
            node("respond", None, None, generation([user(FILLED)], REPLY)),
        )
    ),
}

LONG = f"{REPLY} Check the heaters before tonight."
GRADE = '{"binary_score": "yes"}'
SECOND_LOT = {
    "a graph that grades its passages and its reply": app(
        node(
            "LangGraph",
            {"question": ASK},
            {"question": REWRITTEN, "documents": [NOTES], "generation": REPLY, "web_search": "No"},
            node("grade", None, None, generation([user(f"Is this relevant?\n{NOTES}\n{ASK}")], GRADE)),
            node("generate", None, {"generation": REPLY}, generation([user(FILLED)], REPLY)),
            node("check", None, "useful", generation([user(f"Is it grounded?\n{REPLY}")], GRADE)),
        )
    ),
    "a reply with its sources added, under a key of its own": app(
        span("ask", {"q": ASK}, {"markdown": f"{REPLY}\n\nSources: [1]", "ms": 80}, generation([user(FILLED)], REPLY)),
        answer=f"{REPLY}\n\nSources: [1]",
    ),
    "messages that log each node, beside the reply": app(
        node(
            "LangGraph",
            {"messages": [HUMAN]},
            {"messages": [HUMAN, ai("Finished the analysis of 2 rows.")], "insight": REPLY},
            node("analyse", None, {"insight": REPLY}, generation([user(FILLED)], REPLY)),
        )
    ),
    "a list of events as the output": app(
        span(
            "stream",
            given(ASK),
            [{"type": "status", "message": "Searching the sensor notes now"}, {"type": "final", "data": REPLY}],
            generation([user(FILLED)], REPLY),
        )
    ),
    "a reply sent as several bubbles": app(
        span("turn", {"text": ASK}, {"sent": 2, "bubbles": REPLY.split(": ")}, ANSWERING)
    ),
    "a root whose input is a label": app(
        span("agent", "Handling chat request", "Chat request finished without errors", ANSWERING)
    ),
    "a root whose output is a count in words": app(
        span("rag", ASK, f"Generated response with {len(REPLY)} characters", generation([user(FILLED)], REPLY))
    ),
    "a redacted root": app(span("chat", {"message": "[REDACTED]"}, {"response": "[REDACTED]"}, ANSWERING)),
    "an attribute of the run that looks like a request": app(
        span("run", {"task": "question answering", "payload": {"text": ASK}}, REPLY, generation([user(FILLED)], REPLY))
    ),
    "a prompt's name beside the request": app(
        span("run", given(prompt="nursery-v2", user_text=ASK), REPLY, generation([user(FILLED)], REPLY))
    ),
    "a template's instructions beside the request": app(
        span(
            "run",
            given(prompt="Keep it short.", text=ASK),
            REPLY,
            generation([user(FILLED)], REPLY),
        )
    ),
    "a root cut short at a round length": app(
        span("chat", {"query": ASK[:30] + "..."}, {"answer": LONG[:100]}, generation([user(ASK)], LONG)), answer=LONG
    ),
    "a state with the answer of the turn before": app(
        node(
            "LangGraph",
            {"question": ASK, "last_answer": "It rained all of Monday night."},
            {"question": ASK, "last_answer": "It rained all of Monday night.", "output": REPLY},
            generation([user(FILLED)], REPLY),
        )
    ),
    "specialists' answers beside the one made of them": app(
        node(
            "LangGraph",
            {"query": ASK},
            {"query": ASK, "climate_answer": NOTES, "synthesis": REPLY},
            node("climate", None, {"climate_answer": NOTES}, generation(ASKING, NOTES)),
            node("merge", None, {"synthesis": REPLY}, generation([user(FILLED)], REPLY)),
        )
    ),
    "a tool that a plain step names in its output": app(
        span(
            "agent",
            ASK,
            REPLY,
            generation(ASKING, json.dumps({"tool": "cold_houses", "arguments": ARGS})),
            span("execute", {"tool": "cold_houses", "arguments": ARGS}, FOUND),
            generation([user(FILLED)], REPLY),
        ),
        calls=CHECKED,
    ),
    "a tool span whose result is wrapped": app(
        span("agent", ASK, REPLY, span("Tool: cold_houses", {"args": ARGS}, FOUND), ANSWERING), calls=CHECKED
    ),
    "a request and a reply kept in metadata": app(
        span("turn", None, None, metadata={"user_message": ASK, "assistant_response": REPLY})
    ),
    "events for each side of the turn": app(
        span(
            "conversation",
            None,
            None,
            span("user_message", {"text": ASK}, None, type="EVENT"),
            span("assistant_message", None, {"text": REPLY}, type="EVENT"),
        )
    ),
}

EARLIER = [user("Is the pump in house 2 fixed?"), assistant("Yes, the plumber fixed it on Monday.")]
HOOKED = {"tool_name": "cold_houses", "tool_input": json.dumps(ARGS)}
LISTED = {"tool": "cold_houses", "args": ARGS}


def prompted(text, output=REPLY):
    return generation([user(text)], output)


SECOND_LOT |= {
    "a history passed beside the request": app(
        span("chat", given(EARLIER, ASK), REPLY, generation([*EARLIER, user(FILLED)], REPLY))
    ),
    "a filled template passed beside the request": app(
        span("chat", given(messages=[user(FILLED)], question=ASK), REPLY, prompted(FILLED))
    ),
    "an input with a key for each role": app(
        span("turn", {"developer": {"messages": [{"text": "Write only in the workspace."}]}, "user": ASK}, REPLY)
    ),
    "a request in a generation's metadata": app(generation([user(FILLED)], REPLY, metadata={"user_query": ASK})),
    "a question before its passages": app(prompted(f"{ASK}\n\nContext:\n{NOTES}")),
    "passages as one more turn": app(generation([*ASKING, user(f"Context:\n{NOTES}")], REPLY)),
    "a template in Chinese": app(prompted(f"资料\uff1a{NOTES}\n问题\uff1a{ASK}")),
    "a label in the user's own words": app(
        prompted("Help me with this.\nQuestion: why frost?"), request="Help me with this.\nQuestion: why frost?"
    ),
    "a result fed back as the user's turn": app(
        generation(ASKING, "Let me check the sensors."),
        generation([*ASKING, assistant("Let me check the sensors."), user(f"Tool result: {FOUND}")], REPLY),
    ),
    "a caption with no name": app(span("chat", ASK, None, ANSWERING, prompted(ASK, "Cold greenhouses last night"))),
    "a reply in fenced JSON": app(span("chat", ASK, None, prompted(FILLED, f'```json\n{{"answer": "{REPLY}"}}\n```'))),
    "reasoning beside the content": app(generation(ASKING, {"reasoning_content": NOTES * 3, "content": REPLY})),
    "a stream of events with no type": app(
        span("stream", ASK, "".join(f"data: {json.dumps({'delta': text})}\n\n" for text in (REPLY[:9], REPLY[9:])))
    ),
    "one call as a span before it and a span after it": app(
        span("turn", ASK, REPLY, span("Server: cold_houses", HOOKED), span("Result: cold_houses", HOOKED, FOUND)),
        calls=CHECKED,
    ),
    "a check on a call, which is not the call": app(
        span("turn", ASK, REPLY, span("check_permission", HOOKED, {"allowed": False}))
    ),
    "a span that spells the tool its own way": app(
        span("turn", ASK, REPLY, generation(ASKING, assistant(None, CHECK)), span("run-cold-houses", ARGS, FOUND)),
        calls=CHECKED,
    ),
    "calls in a log of the steps": app(
        span("run", ASK, {"answer": REPLY, "log": [LISTED, {"type": "observation", "content": FOUND}]}), calls=CHECKED
    ),
    "calls as pairs with their results": app(
        span("run", ASK, {"output": REPLY, "intermediate_steps": [[LISTED, FOUND]]}), calls=CHECKED
    ),
    "calls in metadata": app(
        span("run", ASK, REPLY, metadata={"tool_calls": [LISTED | {"result": FOUND}]}), calls=CHECKED
    ),
    "a failed tool with a status and an output": app(
        span("run", ASK, REPLY, tool("cold_houses", ARGS, "No sensor 9", level="ERROR", statusMessage="exit 1")),
        calls=[("cold_houses", ARGS, "exit 1\nNo sensor 9")],
    ),
}
