"""Prices, what a command has spent, and the cap on it."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

from tracemine.config import Price
from tracemine.errors import InputError
from tracemine.judge.request import JudgeStopped, Request, Usage
from tracemine.text import count, dollars

# US dollars a million tokens (input, output, cache read), as listed in December 2026.
_PRICES = {
    "claude-haiku-4-5": (1, 5, 0.10),
    "claude-haiku-5-5": (0.10, 0.50, 0.01),
    "claude-sonnet-5": (2, 10, 0.20),
    "claude-sonnet-5-5": (2, 10, 0.20),
    "claude-sonnet-5-6": (2, 10, 0.10),
    "claude-opus-5": (5, 25, 0.50),
    "claude-opus-5-5": (4, 20, 0.20),
    "claude-opus-5-6": (4, 20, 0.20),
    "claude-fable-5-2": (8, 40, None),
}
_LONG_PROMPTS = {"claude-haiku-5-5": (100_000, 5)}
"""Past this many input tokens, the price is this many times higher."""
_CACHE_WRITE = 1.25
_BATCH = 0.5
_EXPECTED_OUTPUT = 400
"""Tokens that an estimate allows for a reply and its thinking."""


def total(amounts: list[float | None]) -> float | None:
    """Return the sum, which is unknown if any part is."""
    return None if None in amounts else sum(amount or 0 for amount in amounts)


@dataclass
class Bill:
    model: str = ""
    calls: int = 0
    reused: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0


class Spend:
    """What was spent, by purpose: a rung of the ladder, the simulated user, a draft. Thread-safe."""

    def __init__(self, prices: Mapping[str, Price], cap: float | None = None) -> None:
        self._prices, self._cap = prices, cap
        self._bills: defaultdict[str, Bill] = defaultdict(Bill)
        self._held: list[float] = []
        self._changed = threading.Condition()

    @property
    def cost(self) -> float | None:
        return total([bill.cost for bill in self._bills.values()])

    def price(self, model: str, usage: Usage) -> float | None:
        """Return what the usage costs, or None for a model with no price."""
        undated, tokens = re.sub(r"-\d{8}$", "", model), usage.prompt
        factor = _BATCH if usage.batch else 1
        if own := self._prices.get(model) or self._prices.get(undated):
            fresh, output, read = own.input, own.output, own.cache_read
        elif undated in _PRICES:
            fresh, output, read = _PRICES[undated]
            limit, times = _LONG_PROMPTS.get(undated, (0, 1))
            factor *= times if tokens > limit else 1
        else:
            return None
        cached = usage.cache_read * (fresh if read is None else read) + usage.cache_write * fresh * _CACHE_WRITE
        return (usage.input * fresh + usage.output * output + cached) * factor / 1e6

    def expect(self, request: Request[Any], *, batch: bool = False) -> float | None:
        return self.price(request.model, Usage(request.tokens, _EXPECTED_OUTPUT, batch=batch))

    def require_price(self, model: str) -> None:
        if self._cap is not None and self.price(model, Usage()) is None:
            raise InputError(
                f"--max-cost needs the price of {model}. Add it to tracemine.toml, in US dollars a million tokens:\n"
                f'  [judge.prices]\n  "{model}" = {{ input = 1.0, output = 5.0 }}'
            )

    @contextmanager
    def reserve(self, expected: float | None) -> Iterator[None]:
        """Hold the expected cost of a call while it runs, so that calls made together cannot pass the cap."""
        amount, cap = expected or 0, float("inf") if self._cap is None else self._cap
        with self._changed:
            while (self.cost or 0) + sum(self._held) + amount > cap:
                if not self._held:
                    raise JudgeStopped(
                        f"Stopped at --max-cost {dollars(cap)}: {dollars(self.cost)} is spent, and the next call would "
                        f"cost about {dollars(amount)}. Raise it to go on; finished verdicts are kept."
                    )
                self._changed.wait()
            self._held.append(amount)
        try:
            yield
        finally:
            with self._changed:
                self._held.remove(amount)
                self._changed.notify_all()

    def add(self, purpose: str, model: str, usage: Usage) -> float | None:
        """Record a call and return its cost."""
        cost = self.price(model, usage)
        with self._changed:
            bill = self._bills[purpose]
            bill.model = model
            bill.calls += 1
            bill.input_tokens += usage.prompt
            bill.output_tokens += usage.output
            bill.cost = total([bill.cost, cost])
        return cost

    def add_reuse(self, purpose: str, model: str) -> None:
        with self._changed:
            self._bills[purpose].model = model
            self._bills[purpose].reused += 1

    def as_json(self) -> dict[str, Any]:
        return {"cost": self.cost, **{purpose: asdict(bill) for purpose, bill in sorted(self._bills.items())}}

    def lines(self) -> list[str]:
        return [
            f"judge {purpose} ({bill.model}): {count(bill.calls, 'call')}, {bill.reused:,} reused, "
            f"{bill.input_tokens:,} tokens in, {bill.output_tokens:,} out, "
            + ("cost unknown (see [judge.prices])" if bill.cost is None else dollars(bill.cost))
            for purpose, bill in sorted(self._bills.items())
        ]
