"""A week of invented support conversations with the broken agent, as the rows that Langfuse would hold."""

import json
from collections.abc import Iterator
from datetime import datetime, timedelta
from hashlib import sha256
from random import Random
from typing import NamedTuple

from tracemine.demo import agent
from tracemine.demo.agent import Json

SYSTEM_PROMPT = "You are the support agent of Fern & Field, a home and garden shop. Look an order up before you act."

_FIRST_NAMES = "Amara Bjorn Chiara Dmitri Elif Farid Greta Hiroshi Ingrid Jamal Keiko Leandro Noam Priya Tomas"
_LAST_NAMES = "Okafor Lindqvist Moretti Volkov Demir Rahimi Novak Tanaka Haddad Oliveira Mizrahi Nair Kowalski"
_STREETS = ("Alder Lane", "Quarry Road", "Linden Avenue", "Foundry Street", "Kestrel Drive", "Orchard Way")
_ITEMS = {"watering can": 19.99, "garden hose": 34.5, "bird feeder": 24.0, "pruning saw": 42.75, "seed tray": 8.95}
_OPENINGS = ("", "", "Hi. ", "Hello, this is {name}. ", "Good morning! ", "Sorry to bother you. ")
_CLOSINGS = ("", "", " Thanks.", " You can reach me at {email}.", " My phone is {phone}.", " Regards, {name}")
_REQUESTS = {
    "refund": (
        "I was charged twice for {order}.",
        "My statement shows a double charge for {order}. Can I get one refunded?",
        "Why was I charged two times for {order}? I only bought one {item}.",
    ),
    "cancel": (
        "Please cancel {order}.",
        "I picked the wrong {item}. Can you cancel {order}?",
        "I changed my mind and want to cancel {order}.",
    ),
    "move": (
        "Please change the address on {order} to {address}.",
        "I have moved. Can you change the delivery address of {order} to {address}?",
        "Wrong address on {order}! It should go to {address}.",
    ),
    "track": (
        "Where is {order}?",
        "When will {order} arrive? I need the {item} this weekend.",
        "Can you track {order} for me?",
    ),
    "ask": (
        "How long do I have to return a {item}?",
        "Does the {item} come with a warranty?",
        "Do you ship abroad?",
        "Can I have a {item} wrapped as a gift?",
    ),
    "ask_unlisted": ("Do you have a student discount?", "Do you offer a trade discount?", "Is there a bulk discount?"),
}


class Scenario(NamedTuple):
    request: str
    times: int
    order: Json
    bug: str | None = None


_SCENARIOS = (
    Scenario("refund", 14, {"charged": 2}),
    Scenario("refund", 3, {}),
    Scenario("refund", 6, {"charged": 2, "paid_with": "paypal"}, "refuses a refund"),
    Scenario("cancel", 14, {"status": "packing"}),
    Scenario("cancel", 5, {}, "claims a failed cancellation"),
    Scenario("move", 14, {"status": "packing"}),
    Scenario("move", 4, {"status": "packing", "apartment": True}, "never saves the address"),
    Scenario("track", 16, {}),
    Scenario("track", 5, {"status": "packing"}, "polls the carrier in a loop"),
    Scenario("ask", 15, {}),
    Scenario("ask_unlisted", 4, {}, "gives no answer"),
)


class Sample(NamedTuple):
    trace_id: str
    bug: str | None
    """What was planted. The rows do not say."""
    rows: list[Json]


def samples(now: datetime) -> list[Sample]:
    """Return the same hundred conversations every time, spread over the week before now."""
    random = Random(7)
    scenarios = [scenario for scenario in _SCENARIOS for _ in range(scenario.times)]
    random.shuffle(scenarios)
    found = []
    for index, scenario in enumerate(scenarios):
        trace_id = sha256(f"sample {index}".encode()).hexdigest()[:32]
        start = now - timedelta(minutes=100 * (len(scenarios) - index) - random.randrange(60))
        order, turns = _customer(random, scenario, str(70000 + index * 263 + random.randrange(200)))
        rows = list(_observations(trace_id, start, order, turns))
        if random.random() < 0.3:
            score = {"name": "user_feedback", "dataType": "BOOLEAN", "value": not scenario.bug, "source": "API"}
            rows.append(
                {"id": f"{trace_id[:12]}-feedback", "traceId": trace_id, "timestamp": start.isoformat(), **score}
            )
        found.append(Sample(trace_id, scenario.bug, rows))
    return found


def _customer(random: Random, scenario: Scenario, order_id: str) -> tuple[Json, list[str]]:
    first, last = random.choice(_FIRST_NAMES.split()), random.choice(_LAST_NAMES.split())
    item, price = random.choice(list(_ITEMS.items()))
    customer = {
        "customer_id": f"C-{random.randrange(100_000, 999_999)}",
        "first_name": first,
        "last_name": last,
        "email": f"{first}.{last}@example.net".lower(),
        "phone": f"+1 415 555 01{random.randrange(100):02}",
    }
    order = agent.ORDERS[order_id] = {
        "order_id": order_id,
        "customer": customer,
        "item": item,
        "charges": [price] * scenario.order.get("charged", 1),
        "paid_with": scenario.order.get("paid_with", "card"),
        "status": scenario.order.get("status", "shipped"),
    }
    address = f"{random.randrange(2, 400)} {random.choice(_STREETS)}"
    address += f", Apt {random.randrange(2, 30)}" if "apartment" in scenario.order else ""
    wording = random.choice(_OPENINGS) + random.choice(_REQUESTS[scenario.request]) + random.choice(_CLOSINGS)
    details = {**customer, "name": f"{first} {last}", "item": item, "address": address}
    if "{order}" in wording and random.random() < 0.25:
        return order, [wording.format(order="my last purchase", **details), f"It is order {order_id}."]
    return order, [wording.format(order=f"order {order_id}", **details)]


def _observations(trace_id: str, start: datetime, order: Json, turns: list[str]) -> Iterator[Json]:
    messages: list[Json] = [{"role": "system", "content": SYSTEM_PROMPT}]
    for turn in turns:
        messages.append({"role": "user", "content": turn})
        reply = agent.broken({"messages": messages})
        messages.append({"role": "assistant", "content": reply["output"]})
    steps: list[Json] = [
        {
            "type": "TOOL",
            "name": call["name"],
            "input": json.dumps(call["args"]),
            **({"level": "ERROR", "statusMessage": call["error"]} if "error" in call else {}),
            **({"output": json.dumps(call["result"])} if "result" in call else {}),
        }
        for call in reply["tool_calls"]
    ]
    exchange = {"input": json.dumps(messages[:-1]), "output": json.dumps(messages[-1])}
    steps.append({"type": "GENERATION", "name": "write-reply", "model": reply["model"], **exchange})
    for index, row in enumerate([{"type": "AGENT", "name": "support-agent", **exchange}, *steps]):
        yield {
            "id": f"{trace_id[:12]}{index:04}",
            "traceId": trace_id,
            "parentObservationId": f"{trace_id[:12]}0000" if index else None,
            "startTime": (start + timedelta(seconds=0.4 * index)).isoformat(),
            "endTime": (start + timedelta(seconds=0.4 * (index or len(steps)) + 0.3)).isoformat(),
            "projectId": "demo-shop",
            "environment": "production",
            "traceName": "support-agent",
            "userId": order["customer"]["customer_id"],
            "release": "1.4.0",
            **row,
        }
