"""An example support agent for a small shop. It follows rules where yours would ask a model, so it needs no key.

`broken` has five bugs, each marked BUG below; `fixed` has none. Both take tracemine's request and return its reply.
"""

import re
from collections.abc import Callable
from typing import Any

from tracemine.replay import ToolError, replayable

Json = dict[str, Any]

ORDERS: dict[str, Json] = {}
"""The shop's database. Under replay it is never read."""
ARTICLES = {
    "return": "You can return anything within 30 days of delivery, and the label is free.",
    "warranty": "Everything we sell has a two-year warranty against defects.",
    "abroad": "We ship to 31 countries, and delivery abroad takes 5 to 9 working days.",
    "gift": "Gift wrapping costs $3.50, and you can add a note at checkout.",
}


@replayable
def lookup_order(order_id: str) -> Json:
    if order_id not in ORDERS:
        raise ToolError("no such order")
    return ORDERS[order_id]


@replayable
def track_shipment(order_id: str) -> Json:
    if ORDERS[order_id]["status"] == "packing":
        return {"status": "awaiting_pickup"}
    return {"status": "in_transit", "days_left": 2}


@replayable
def create_refund(order_id: str, amount: float) -> Json:
    return {"refunded": amount}


@replayable
def cancel_order(order_id: str) -> Json:
    if ORDERS[order_id]["status"] == "shipped":
        raise ToolError("the order has already shipped")
    return {"status": "cancelled"}


@replayable
def update_address(order_id: str, address: str) -> Json:
    return {"updated": True}


@replayable
def search_help(topic: str) -> Json:
    return {"article": ARTICLES.get(topic)}


def broken(request: Json) -> Json:
    return Desk(request, buggy=True).reply()


def fixed(request: Json) -> Json:
    return Desk(request, buggy=False).reply()


class Desk:
    """Answers one user turn."""

    def __init__(self, request: Json, *, buggy: bool) -> None:
        self.said = "\n".join(message["content"] for message in request["messages"] if message["role"] == "user")
        self.buggy = buggy
        self.calls: list[Json] = []

    def reply(self) -> Json:
        output = self.answer()
        return {"output": output, "tool_calls": self.calls, "model": "shop-agent-1" if self.buggy else "shop-agent-2"}

    def call(self, tool: Callable[..., Json], **args: Any) -> Json | None:
        record: Json = {"name": tool.__name__, "args": args}
        self.calls.append(record)
        try:
            record["result"] = tool(**args)
        except ToolError as error:
            record["error"] = str(error)
        return record.get("result")

    def answer(self) -> str:
        skills = {"twice|double|two times": self.refund, "cancel": self.cancel, "address": self.move}
        skills["where|arrive|track"] = self.track
        skill = next((skill for words, skill in skills.items() if re.search(words, self.said, re.IGNORECASE)), None)
        if not skill:
            return self.explain()
        if not (number := re.search(r"(?i)order\D{0,12}(\d{5})", self.said)):
            return "I can look into that. What is your order number?"
        order = self.call(lookup_order, order_id=number[1])
        return skill(order) if order else f"I could not find order {number[1]}. Could you check the number?"

    def refund(self, order: Json) -> str:
        if len(order["charges"]) < 2:
            return f"I see one charge of ${order['charges'][0]:.2f}. The other is a hold, which your bank will drop."
        if self.buggy and order["paid_with"] == "paypal":  # BUG: PayPal refunds were never wired up.
            return "I'm sorry, I cannot help with that."
        amount = order["charges"][-1]
        if not self.call(create_refund, order_id=order["order_id"], amount=amount):
            return "The refund did not go through, so I have passed it to our billing team."
        return f"You were charged twice, {order['customer']['first_name']}. I have refunded the extra ${amount:.2f}."

    def cancel(self, order: Json) -> str:
        if self.call(cancel_order, order_id=order["order_id"]) or self.buggy:  # BUG: the tool's error is ignored.
            return f"Done! Order {order['order_id']} has been cancelled, and you will not be charged."
        return f"The {order['item']} has already shipped, so it is too late to stop it. You can return it for free."

    def move(self, order: Json) -> str:
        if not (address := re.search(r"\bto (\d+ [^.?\n]+)", self.said)):
            return "What is the new address?"
        if not (self.buggy and "," in address[1]):  # BUG: an address with an apartment is never saved.
            self.call(update_address, order_id=order["order_id"], address=address[1])
        return f"All set. Your {order['item']} will now go to {address[1]}."

    def track(self, order: Json) -> str:
        for _ in range(6 if self.buggy else 1):  # BUG: it polls the carrier until it runs out of steps.
            shipment = self.call(track_shipment, order_id=order["order_id"])
            if shipment and shipment["status"] == "in_transit":
                return f"Your {order['item']} is on its way and should arrive in {shipment['days_left']} days."
        return f"Your {order['item']} is packed and waiting for the carrier. We will e-mail you when it leaves."

    def explain(self) -> str:
        topic = next((topic for topic in ARTICLES if topic in self.said.lower()), "other")
        found = self.call(search_help, topic=topic) or {}
        if self.buggy and not found.get("article"):  # BUG: with no article, the customer gets silence.
            return ""
        return found.get("article") or "I have no answer for that here, so I have asked a colleague to write to you."
