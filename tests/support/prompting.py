"""Traces that show what their model was told, and a scripted model to tell it to again."""

import json
import os
from contextlib import contextmanager
from unittest.mock import patch

from tests.support.fake_anthropic import FakeAnthropic
from tests.support.promoting import ASKED, LOOKUP, REFUSED, cache, promote

ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": f"Does {name}.", "parameters": ORDER}}
    for name in ("lookup_order", "create_refund")
]
SYSTEM = "You work for a shop. Never refund.\nThe customer's e-mail address is {email}. It is now {now}."


def traced(name="refused", email="noor.haddad@fastmail.net", now="2027-01-02 09:14", tools=TOOLS, **fields):
    system = fields.pop("system", SYSTEM).format(email=email, now=now)
    told = {"messages": [{"role": "system", "content": system}, {"role": "user", "content": ASKED}], "tools": tools}
    fields = {"input": json.dumps(told), "type": "GENERATION", "model": "claude-sonnet-5", **fields}
    return cache(name, (ASKED, LOOKUP, REFUSED), **fields)


def promoted(case_id="refund", **trace):
    return promote(traced(case_id, **trace), "--must-call", "create_refund", case_id=case_id)


@contextmanager
def model(answer):
    with FakeAnthropic(answer) as api, patch.dict(os.environ, api.env | api.openai_env):
        yield api
