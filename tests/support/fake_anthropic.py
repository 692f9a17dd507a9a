"""A scripted model server on loopback: Anthropic's messages, batches and models, and OpenAI's chat completions.

A reply is a dict (sent as JSON text), a string (sent as prose), a Message, a Failure or, in a batch, EXPIRED.
It refuses what the real API is documented to refuse, so that a request which could not work fails here too.
"""

import json
import random
import re
import threading
from collections import deque
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import takewhile

from tests.support import Handler, serve

KEY = "sk-ant-scripted-0123456789"
EXPIRED = object()


def verdict(outcome, confidence="high", reason=None):
    return {"reason": reason or f"scripted {outcome}", "verdict": outcome, "confidence": confidence}


@dataclass
class Message:
    content: dict | str | None
    stop_reason: str = "end_turn"
    thinking: bool = True
    usage: dict = field(default_factory=lambda: {"input_tokens": 1200, "output_tokens": 120})
    calls: tuple = ()
    """Each a tool's name and its arguments."""

    @property
    def text(self):
        return json.dumps(self.content) if isinstance(self.content, dict) else self.content


def calling(*calls, text=None):
    return Message(text, "tool_use", calls=calls)


@dataclass
class Failure:
    status: int
    message: str = "scripted failure"
    retry_after: float | None = 0
    code: str | None = None

    @property
    def body(self):
        kinds = {400: "invalid_request", 401: "authentication", 404: "not_found", 429: "rate_limit", 529: "overloaded"}
        details = {"details": {"error_code": self.code}} if self.code else {}
        error = {"type": f"{kinds.get(self.status, 'api')}_error", "message": self.message, **details}
        return {"type": "error", "error": error}


@dataclass
class Asked:
    body: dict
    batch: bool = False

    @property
    def model(self):
        return self.body["model"]

    @property
    def system(self):
        return _text(self.body.get("system") or self.body["messages"][0]["content"])

    @property
    def text(self):
        return _text(self.body["messages"][-1]["content"])

    @property
    def results(self):
        """The text of the tool results that the conversation ends with."""
        messages = self.body["messages"]
        if isinstance(blocks := messages[-1]["content"], list):
            return [block.get("content", "") for block in blocks if blocks[-1]["type"] == "tool_result"]
        return [one["content"] for one in takewhile(lambda one: one["role"] == "tool", reversed(messages))][::-1]

    def data(self, tag):
        """Return the JSON values inside a tag."""
        found = re.search(rf"^<{tag}>\n(.*?)\n</{tag}>$", self.text, re.S | re.M)
        return [json.loads(line) for line in found[1].split("\n")] if found else []


def _text(content):
    return content if isinstance(content, str) else "".join(block["text"] for block in content)


class FakeAnthropic:
    """Gives the scripted replies in order, and after them whatever answer(asked) returns."""

    def __init__(self, answer=lambda asked: verdict("pass")):
        self.answer = answer
        self.asked = []
        self.batches = {}
        self.batches_end = True
        """While false, every batch stays in progress."""
        self.lose_batch_reply = False
        self.batch_failures = deque()
        """What the next requests about batches get instead of an answer. None lets one through."""
        self.unknown_models = set()
        self._script = deque()
        self._lock = threading.Lock()
        self._stack = ExitStack()

    def __enter__(self):
        self.url = self._stack.enter_context(serve(type("Routes", (_Routes,), {"api": self})))
        self.env = {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": KEY}
        self.openai_env = {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": KEY}
        return self

    def __exit__(self, *details):
        self._stack.close()

    def script(self, *replies):
        self._script.extend(replies)

    @property
    def models(self):
        return [asked.model for asked in self.asked]

    def reply_to(self, asked):
        with self._lock:
            self.asked.append(asked)
            if refusal := self._refusal(asked.body):
                return refusal
            reply = self._script.popleft() if self._script else self.answer
        reply = reply(asked) if callable(reply) else reply
        return reply if isinstance(reply, Message | Failure) or reply is EXPIRED else Message(reply)

    def _refusal(self, body):
        if body["model"] in self.unknown_models:
            return Failure(404, f"model: {body['model']}")
        if rejected := body.keys() & {"temperature", "top_p", "top_k", "tool_choice", "thinking"}:
            return Failure(400, f"{min(rejected)} is not supported")
        if body["messages"][-1]["role"] not in ("user", "tool"):
            return Failure(400, "prefill is not supported")
        return next((Failure(400, fault) for fault in _tool_faults(body)), None)


def _tool_faults(body):
    for tool in body.get("tools", ()):
        tool = tool.get("function", tool)
        schema = tool.get("input_schema") or tool["parameters"]
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool["name"]):
            yield "a tool's name is invalid"
        if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf"}:
            yield "a tool's schema must be one object"
    waiting = set()
    for message in body["messages"]:
        blocks = message["content"] if isinstance(message["content"], list) else []
        waiting -= {message.get("tool_call_id"), *(block.get("tool_use_id") for block in blocks)}
        if waiting and message["role"] != "tool":
            yield "a call has no result"
        if any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            yield "text must not be empty"
        waiting |= {one["id"] for one in (*blocks, *message.get("tool_calls", ())) if "id" in one}


def _message(asked, reply):
    thinking = [{"type": "thinking", "thinking": "", "signature": "c2ln"}] if reply.thinking else []
    text = [] if reply.text is None else [{"type": "text", "text": reply.text}]
    calls = [
        {"type": "tool_use", "id": f"toolu_{len(asked.body['messages'])}_{at}", "name": name, "input": args}
        for at, (name, args) in enumerate(reply.calls)
    ]
    return {
        "id": "msg_scripted",
        "type": "message",
        "role": "assistant",
        "model": asked.model,
        "content": thinking + text + calls,
        "stop_reason": reply.stop_reason,
        "usage": {"service_tier": "batch" if asked.batch else "standard", **reply.usage},
    }


def _chat_completion(asked, reply):
    words = {"end_turn": "stop", "max_tokens": "length", "tool_use": "tool_calls"}
    message = {"role": "assistant", "content": reply.text}
    for at, (name, args) in enumerate(reply.calls):
        function = {"name": name, "arguments": args if isinstance(args, str) else json.dumps(args)}
        call = {"id": f"c_{len(asked.body['messages'])}_{at}", "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(call)
    return {
        "model": asked.model,
        "choices": [{"index": 0, "message": message, "finish_reason": words.get(reply.stop_reason, reply.stop_reason)}],
        "usage": {"prompt_tokens": reply.usage["input_tokens"], "completion_tokens": reply.usage["output_tokens"]},
    }


class _Routes(Handler):
    api: FakeAnthropic

    def do_POST(self):
        body = json.loads(self.body())
        if not self._is_admitted():
            return
        if self.path == "/v1/messages/batches":
            self._create_batch(body["requests"])
        elif shape := {"/v1/messages": _message, "/v1/chat/completions": _chat_completion}.get(self.path):
            reply = self.api.reply_to(asked := Asked(body))
            self._fail(reply) if isinstance(reply, Failure) else self.reply(200, shape(asked, reply))
        else:
            self._fail(Failure(404))

    def do_GET(self):
        if not self._is_admitted():
            return
        match self.path.partition("?")[0].split("/")[2:]:
            case ["models"]:
                self.reply(200, {"data": [{"id": "gpt-scripted"}]})
            case ["models", model] if model not in self.api.unknown_models:
                self.reply(200, {"type": "model", "id": model, "lifecycle": "active"})
            case ["messages", "batches"]:
                self.reply(200, {"data": [self._batch(name) for name in reversed(self.api.batches)], "has_more": False})
            case ["messages", "batches", name] if name in self.api.batches:
                self.reply(200, self._batch(name))
            case ["messages", "batches", name, "results"] if name in self.api.batches:
                self.reply(200, "".join(json.dumps(row) + "\n" for row in self.api.batches[name]["results"]).encode())
            case _:
                self._fail(Failure(404))

    def _is_admitted(self):
        failure = None
        # Early versions of the SDK send an API key in a header of its own.
        sent = (self.headers.get("Authorization"), self.headers.get("X-Api-Key"))
        if sent not in ((f"Bearer {KEY}", None), (None, KEY)):
            failure = Failure(401, "invalid key")
        elif "/batches" in self.path and self.api.batch_failures:
            failure = self.api.batch_failures.popleft()
        if failure:
            self._fail(failure)
        return not failure

    def _fail(self, failure):
        headers = {} if failure.retry_after is None else {"Retry-After": failure.retry_after}
        self.reply(failure.status, failure.body, headers)

    def _create_batch(self, requests):
        ids = [request["custom_id"] for request in requests]
        if len(set(ids)) < len(ids) or not all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in ids):
            self._fail(Failure(400, "custom_id is invalid"))
            return
        results = [{"custom_id": item["custom_id"], "result": self._result(item["params"])} for item in requests]
        random.Random(0).shuffle(results)
        name = f"msgbatch_{len(self.api.batches) + 1}"
        self.api.batches[name] = {"results": results, "created_at": datetime.now(UTC).isoformat()}
        if self.api.lose_batch_reply:
            self.close_connection = True
        else:
            self.reply(200, self._batch(name))

    def _result(self, params):
        reply = self.api.reply_to(asked := Asked(params, batch=True))
        if reply is EXPIRED:
            return {"type": "expired"}
        if isinstance(reply, Failure):
            return {"type": "errored", "error": reply.body}
        return {"type": "succeeded", "message": _message(asked, reply)}

    def _batch(self, name):
        batch, ended = self.api.batches[name], self.api.batches_end
        counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
        for row in batch["results"]:
            counts[row["result"]["type"] if ended else "processing"] += 1
        return {
            "id": name,
            "type": "message_batch",
            "created_at": batch["created_at"],
            "processing_status": "ended" if ended else "in_progress",
            "request_counts": counts,
            "results_url": f"{self.api.url}/v1/messages/batches/{name}/results" if ended else None,
        }
