"""Invented conversations in the cache, for the tests of promote and lint."""

import json
import os
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from tests.support import tracemine, write
from tests.support.fake_anthropic import FakeAnthropic
from tests.support.langfuse_rows import ago, trace_id
from tracemine.cases.files import load_cases
from tracemine.models.conversation import Message, ToolCall, to_chat

CUSTOMER = {"first_name": "Noor", "last_name": "Haddad", "email": "noor.haddad@fastmail.net"}
PERSONAL = ["Noor", "Haddad", "fastmail", "70315"]
ASKED = "I am Noor Haddad, and I was charged twice for order 70315."
REFUSED = "I'm sorry Noor, I cannot help with that."


def call(name, result=None, error=None, **args):
    return ToolCall(name=name, args=args, result=result, error=error)


LOOKUP = call("lookup_order", {"order_id": "70315", "customer": CUSTOMER, "charges": [19.99, 19.99]}, order_id="70315")
REFUND = call("create_refund", {"order_id": "70315", "refunded": 19.99}, order_id="70315", amount=19.99)


def cache(name, *turns, minutes=60, **fields):
    """Import a conversation and return its trace id. A turn is (request, *calls, answer), or a lone request."""
    messages = []
    for request, *reply in turns:
        messages.append(Message(role="user", content=request))
        for step in reply:
            said = {"content": step} if isinstance(step, str) else {"tool_calls": (step,)}
            messages.append(Message(role="assistant", **said))
    chat = to_chat(messages)
    row = {"id": "root", "traceId": trace_id(name), "type": "AGENT", "name": "agent", "isRootObservation": True}
    row |= {"startTime": ago(minutes), "endTime": ago(minutes - 0.1), "projectId": "shop", "environment": "production"}
    row |= {
        "input": json.dumps({"messages": chat[:1]}),
        "output": json.dumps({"messages": chat[1:]}) if chat[1:] else None,
    } | fields
    tracemine("import", write("rows.jsonl", json.dumps(row)))
    return row["traceId"]


def refused_refund(**fields):
    return cache("refused", (ASKED, LOOKUP, REFUSED), **fields)


def promote(trace, *flags, case_id="refund"):
    """Promote without a question, and return the case as its file reads."""
    tracemine("promote", trace, "--id", case_id, "--yes", *flags)
    return saved(case_id)


def saved(case_id="refund"):
    return load_cases([Path(f"golden/{case_id}.yaml")])[0].case


def text_of(case_id="refund"):
    return Path(f"golden/{case_id}.yaml").read_text(encoding="utf-8")


def refusal(trace, *flags):
    """Return the message of a promotion that writes nothing."""
    before = sorted(Path().glob("golden/*"))
    result = tracemine("promote", trace, "--yes", *flags, code=2)
    assert sorted(Path().glob("golden/*")) == before
    return result.err


def personal_in(text):
    return [value for value in PERSONAL if value.lower() in text.lower()]


@contextmanager
def judge(answer):
    with FakeAnthropic(answer) as api, patch.dict(os.environ, api.env):
        yield api
