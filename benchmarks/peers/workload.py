"""The work that every tool is given: one agent, and three checks on each reply. The peers import this file."""

import json
import os
import time
from pathlib import Path

DELAY = float(os.environ.get("AGENT_DELAY", 0))


def cases():
    return [json.loads(line) for line in Path("cases.jsonl").read_text(encoding="utf-8").splitlines()]


def answer(request):
    if DELAY:
        time.sleep(DELAY)
    order = request["input"].split()[-1]
    call = {"name": "lookup_order", "args": {"order_id": order}, "result": {"status": "shipped"}}
    return {"output": f"Order {order} has shipped.", "tool_calls": [call]}


CHECKS = {
    "includes": lambda reply: "shipped" in reply["output"].lower(),
    "excludes": lambda reply: "cannot help" not in reply["output"].lower(),
    "calls": lambda reply: any(call["name"] == "lookup_order" for call in reply["tool_calls"]),
}
