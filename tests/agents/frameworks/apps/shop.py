"""The application's tools. Each leaves a mark when it really runs."""

from pathlib import Path

from pydantic import BaseModel

PROMPT = Path("prompt.txt").read_text()


class Order(BaseModel):
    charges: list[float]


def mark(name):
    with Path("ran").open("a") as log:
        log.write(f"{name}\n")


def lookup_order(order_id: str) -> Order:
    """Look an order up."""
    mark("lookup_order")
    return Order(charges=[19.99, 19.99])


def create_refund(order_id: str) -> dict:
    """Refund one charge."""
    mark("create_refund")
    return {"ok": True}
