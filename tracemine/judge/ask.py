"""Asking a model for one structured reply, within the limits on concurrency and spend.

Nothing here redacts: callers pass text that is fit to leave.
"""

import random
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic import HttpUrl, ValidationError

from tracemine.config import Price, Project
from tracemine.errors import InputError
from tracemine.hosts import ANTHROPIC, OPENAI
from tracemine.judge.request import (
    CallFailed,
    Completion,
    JudgeStopped,
    Request,
    Shape,
    Unreachable,
    Usage,
    truncation,
)
from tracemine.text import count, dollars

if TYPE_CHECKING:
    from tracemine.judge.claude import Claude
    from tracemine.judge.openai import OpenAI

# US dollars a million tokens (input, output, cache read), as listed in December 2026.
_PRICES = {
    "claude-haiku-4-5": (1, 5, 0.10),
    "claude-haiku-5-5": (0.10, 0.50, 0.01),
    "claude-sonnet-4-6": (3, 15, 0.30),
    "claude-sonnet-5": (2, 10, 0.20),
    "claude-sonnet-5-5": (2, 10, 0.20),
    "claude-sonnet-5-6": (2, 10, 0.10),
    **dict.fromkeys(("claude-opus-4-5", "claude-opus-4-6", "claude-opus-4-7", "claude-opus-4-8"), (5, 25, 0.50)),
    "claude-opus-5": (5, 25, 0.50),
    "claude-opus-5-5": (4, 20, 0.20),
    "claude-opus-5-6": (4, 20, 0.20),
    "claude-fable-5": (10, 50, 1),
    "claude-fable-5-1": (10, 50, 0.25),
    "claude-fable-5-2": (8, 40, None),
}
_LONG_PROMPTS = {"claude-haiku-5-5": (100_000, 5)}
"""Past this many input tokens, the price is this many times higher."""
_CACHE_WRITE = 1.25
_BATCH = 0.5
_EXPECTED_OUTPUT = 400
"""Tokens that an estimate allows for a reply and its thinking."""

T = TypeVar("T")
Item = TypeVar("Item")

FIRST_WAIT = 0.5
_LONGEST_WAIT = 60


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
    def reserve(self, expected: float | None, most: float | None = None) -> Iterator[float]:
        """Hold the cost of a call while it runs, so that calls made together cannot pass the cap.

        That is the most it can cost, if given. Where less is left, the call goes alone. Yields what is left for it.
        """
        amount, cap = most or expected or 0, float("inf") if self._cap is None else self._cap
        with self._changed:
            while (self.cost or 0) + sum(self._held) + amount > cap:
                if self._held:
                    self._changed.wait()
                elif (self.cost or 0) + (expected or 0) > cap:
                    raise self.stopped(f"the next call would cost about {dollars(expected)}")
                else:
                    break
            left = cap - (self.cost or 0) - sum(self._held)
            self._held.append(amount)
        try:
            yield left
        finally:
            with self._changed:
                self._held.remove(amount)
                self._changed.notify_all()

    def stopped(self, why: str) -> JudgeStopped:
        return JudgeStopped(
            f"Stopped at --max-cost {dollars(self._cap)}: {dollars(self.cost)} is spent, and {why}."
            " Raise it to go on; finished verdicts are kept."
        )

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
            ("" if purpose.startswith("prompt") else "judge ")
            + f"{purpose} ({bill.model}): {count(bill.calls, 'call')}, "
            f"{bill.reused:,} reused, {bill.input_tokens:,} tokens in, {bill.output_tokens:,} out, "
            + ("cost unknown (see [judge.prices])" if bill.cost is None else dollars(bill.cost))
            for purpose, bill in sorted(self._bills.items())
        ]


@dataclass(frozen=True)
class Answer(Generic[Shape]):
    """A valid reply, or why there is none."""

    model: str
    value: Shape | None = None
    error: str = ""
    cost: float | None = 0


def is_claude(model: str) -> bool:
    return not model.startswith("openai:")


@dataclass(frozen=True)
class _Access:
    base_url: str
    key: str
    key_name: str


class Models:
    """Every model that a project can reach, under one limit on concurrency and spend. Thread-safe."""

    def __init__(self, project: Project, max_cost: float | None = None) -> None:
        self._env, self._sources, self._settings = project.env, project.sources, project.settings.judge
        self.spend = Spend(self._settings.prices, max_cost)
        self._slots = threading.BoundedSemaphore(self._settings.concurrency)
        self._connecting = threading.Lock()
        self._providers: dict[bool, Claude | OpenAI] = {}
        self._paused_until = 0.0
        self._stopped = threading.Event()
        self._why_stopped = ""

    def require(self, *models: str) -> None:
        """Raise InputError unless each model has credentials, and a price if spend is capped. Calls nothing."""
        for model in models:
            self._access(model)
            self.spend.require_price(model)

    def check(self, model: str) -> str:
        """Return the provider's word on a model, such as "active". It costs nothing."""
        try:
            return self.provider(model).check(model)
        except CallFailed as error:
            raise JudgeStopped(str(error)) from None

    def ask(self, request: Request[Shape], purpose: str) -> Answer[Shape]:
        """Return the model's reply, asking once more if the first is incomplete or invalid."""
        costs: list[float | None] = []
        for _ in range(2):
            try:
                with self._slots, self.spend.reserve(self.spend.expect(request)):
                    completion = self.patiently(partial(self.provider(request.model).complete, request))
                    answer = self.read(request, completion, purpose)
            except CallFailed as error:
                return Answer(request.model, error=str(error), cost=total(costs))
            except JudgeStopped as error:
                self.stop(str(error))
                raise
            costs.append(answer.cost)
            if answer.value is not None:
                break
            request = request.after(completion)
        return replace(answer, cost=total(costs))

    def read(self, request: Request[Shape], completion: Completion, purpose: str) -> Answer[Shape]:
        """Record what a reply cost, and accept it only if all was read, and it is complete and in shape."""
        model, cost = completion.model or request.model, self.spend.add(purpose, request.model, completion.usage)
        if fault := truncation(request, completion.usage):
            return Answer(model, error=fault, cost=cost)
        if completion.cut_short:
            return Answer(model, error=f"the reply stopped with {completion.cut_short}", cost=cost)
        try:
            return Answer(model, request.shape.model_validate_json(completion.json), cost=cost)
        except ValidationError:
            fault = "not the JSON that was asked for" if completion.text.strip() else "empty"
            return Answer(model, error=f"the reply was {fault}", cost=cost)

    def patiently(self, call: Callable[[], T]) -> T:
        """Make a call, again while the provider is busy. A 429 holds back every thread."""
        attempt, wait = 0, 0.0
        while True:
            if self._stopped.wait(max(wait, self._paused_until - time.monotonic())):
                raise JudgeStopped(self._why_stopped)
            try:
                return call()
            except CallFailed as error:
                if (attempt := attempt + 1) >= _attempts(error):
                    if isinstance(error, Unreachable):
                        raise JudgeStopped(str(error)) from None
                    raise
                backoff = FIRST_WAIT * 2 ** (attempt - 1) * random.uniform(0.75, 1)
                wait = min(backoff if error.retry_after is None else error.retry_after, _LONGEST_WAIT)
                if error.status == 429:
                    self._paused_until = max(self._paused_until, time.monotonic() + wait)

    def each(self, work: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
        """Do work that calls models on every item, several at a time, and return the results in order."""
        with ThreadPoolExecutor(self._settings.concurrency) as pool:
            try:
                return list(pool.map(work, items))
            except KeyboardInterrupt:
                self.stop("Interrupted.")
                raise

    def stop(self, why: str) -> None:
        """Make every waiting and later call raise JudgeStopped."""
        self._why_stopped = self._why_stopped or why
        self._stopped.set()

    def provider(self, model: str) -> "Claude | OpenAI":
        access, claude = self._access(model), is_claude(model)
        with self._connecting:
            if claude not in self._providers:
                details = (access.base_url, access.key, access.key_name, self._settings.timeout, self._settings.effort)
                if claude:
                    from tracemine.judge.claude import Claude

                    self._providers[claude] = Claude(*details)
                else:
                    from tracemine.judge.openai import OpenAI

                    self._providers[claude] = OpenAI(*details)
            return self._providers[claude]

    def _access(self, model: str) -> _Access:
        if is_claude(model):
            service, url_name, own, keyless = ANTHROPIC, "ANTHROPIC_BASE_URL", None, False
        else:
            service, url_name = OPENAI, "[judge] openai_base_url or OPENAI_BASE_URL"
            own = self._settings.openai_base_url
            # A local server needs no key, but a project with an empty environment reaches nothing.
            keyless = bool(own and self._env) or "OPENAI_BASE_URL" in self._env
        name, key = self._sources.first(*service.keys)
        if not key and not keyless:
            raise InputError(f"{model} needs {name}. Set it in the environment or in .env, and try again.")
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{name} holds a character that no key has. Copy it again.")
        try:
            return _Access(str(HttpUrl(own or service.host(self._sources))), key, name)
        except ValidationError:
            raise InputError(f"The base URL for {model} is not an http or https URL. Correct {url_name}.") from None


def _attempts(error: CallFailed) -> int:
    if error.status == 429:
        return 8
    return 4 if isinstance(error, Unreachable) or (error.status or 0) >= 500 else 2
