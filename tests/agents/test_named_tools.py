"""`[tools] replay` stubs an unedited agent's tools in place."""

import json
from pathlib import Path

import pytest

import tracemine as api
from tests.support import query, tracemine, write
from tests.support.promoting import refused_refund
from tests.support.running import cases, http_agent, outcomes, python_agent, reasons, stored_reply

SHOP = """
import dataclasses, datetime, decimal, functools
from os.path import join

def mark(): open("ran", "w").close()

def traced(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper

@dataclasses.dataclass
class Charge:
    amount: decimal.Decimal
    on: datetime.date

@traced
def lookup_order(order_id, ctx=None) -> "list[Charge] | None": mark()

@traced
async def refund(order_id): mark()

@functools.lru_cache
def rate(currency): mark()

def bare(function):
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper

@bare
@bare
def cancel(order_id): mark()

@bare
async def ship(order_id): mark()

def with_db(function):
    return functools.wraps(function)(lambda *args: function(object(), *args))

@with_db
def stock(db, item): mark()

find_order = lookup_order

class Bank:
    @functools.cache
    def fee(self, kind): mark()
    def pay(self, to, *, amount=1): mark()
    @staticmethod
    def balance(): mark()

class BaseTool:
    def run(self, **kwargs): return self._run(**kwargs)
BaseTool.__module__ = "framework"

class SearchTool(BaseTool):
    name = "search"
    def _run(self, query): mark()

search = SearchTool()

def add(a, b): return a / b
"""
IMPORTS = """
import asyncio, concurrent.futures as futures, multiprocessing, shop
from shop import lookup_order, refund, rate, add
pay, pool = shop.Bank().pay, futures.ThreadPoolExecutor(1)
pool.submit(int).result()
listed, fixed, enclosed = [rate], (rate,), shop.bare(rate)
bank = shop.Bank()
bank.rate = rate
"""


def agent(expression, replay, more=""):
    write("shop.py", SHOP)
    source = f'{IMPORTS}\ndef answer(request):\n    return {{"output": f"ok {{({expression})!r}}"}}'
    python_agent(source, f"[tools]\nreplay = {json.dumps(replay)}\n{more}")


@pytest.mark.parametrize(
    ("entry", "expression", "name", "args"),
    [
        ("shop", "pool.submit(lookup_order, '7', ctx='cookie').result()", "lookup_order", {"order_id": "7"}),
        ("shop:refund", "asyncio.run(refund('7'))", "refund", {"order_id": "7"}),
        ("shop:rate", "rate('EUR')", "rate", {"currency": "EUR"}),
        ("shop:rate", "listed[0]('EUR')", "rate", {"currency": "EUR"}),
        ("shop:rate", "enclosed('EUR'), rate.cache_info()", "rate", {"currency": "EUR"}),
        ("shop:rate", "bank.rate('EUR')", "rate", {"currency": "EUR"}),
        ("shop:Bank.fee", "bank.fee('wire')", "fee", {"kind": "wire"}),
        ("shop:cancel", "shop.cancel('7')", "cancel", {"order_id": "7"}),
        ("shop:ship", "asyncio.run(shop.ship('7'))", "ship", {"order_id": "7"}),
        ("shop:stock", "shop.stock('hat')", "stock", {"item": "hat"}),
        ("bank.send = shop:Bank.pay", "pay('Noor')", "bank.send", {"to": "Noor", "amount": 1}),
        ("shop:Bank", "shop.Bank.balance()", "balance", {}),
        ("shop:search", "shop.search.run(query='hats')", "search", {"query": "hats"}),
    ],
)
def test_what_is_named_is_served_from_the_case(entry, expression, name, args):
    agent(expression, entry)
    cases({"tools": [{"name": name, "result": "found"}], "must_include": "found", "must_call": name, "trials": 2})

    assert outcomes(tracemine("run", "--json")) == ["pass", "pass"]
    assert stored_reply()["tool_calls"][0]["args"] == args
    assert not Path("ran").exists()


def test_a_cache_that_cannot_be_taken_off_does_not_hide_a_forbidden_call():
    agent("fixed[0]('EUR')", "shop:rate")
    cases({"tools": [{"name": "rate"}]}, {"tools": [], "must_not_call": "rate"})

    assert "A cache answered a call to rate" in tracemine("run", "--concurrency", 1, code=2).err


def test_a_typed_result_comes_back_typed():
    agent("[(one.amount * 2, one.on.year) for one in lookup_order('7')]", "shop:lookup_order")
    cases({"tools": [{"name": "lookup_order", "result": [{"amount": "1.10", "on": "2027-01-02", "more": 1}]}]})

    tracemine("run")

    assert stored_reply()["output"] == "ok [(Decimal('2.20'), 2027)]"


def test_a_tool_that_may_run_does_and_its_outcome_is_recorded():
    agent("add(6, int(request['input']))", "shop", 'run = "ad*"')
    cases({"input": "2", "must_include": "3.0", "must_call": "add"}, {"input": "0", "must_not_call": "add"})

    assert outcomes(tracemine("run", "--json", code=1)) == ["pass", "fail"]
    [[worked], [failed]] = (json.loads(row)["reply"]["tool_calls"] for (row,) in query("SELECT record FROM trials"))
    assert (worked["result"], failed["error"]) == (3.0, "ZeroDivisionError: division by zero")


def test_live_runs_the_real_tools_and_sees_their_calls():
    agent("lookup_order('7')", "shop:lookup_order")
    cases({"must_call": {"name": "lookup_order", "args": {"order_id": "7"}}, "tools": []})

    tracemine("run", "--tools", "live")

    assert Path("ran").exists()


def test_a_decorated_tool_need_not_be_named_too():
    agent("other()", "shop:lookup_order")
    decorated = "\nfrom tracemine.replay import replayable\nother = replayable(name='other')(shop.mark)"
    write("agent.py", Path("agent.py").read_text() + decorated)
    cases({"tools": [{"name": "other"}]})

    assert outcomes(tracemine("run", "--json")) == ["pass"]


@pytest.mark.parametrize("knows", [{"tools": [{"name": "pay"}]}, {"must_not_call": "pay"}])
def test_a_known_tool_that_is_not_named_stops_the_run_before_any_call(knows):
    agent("pay('Noor')", "shop:lookup_order")
    cases(knows)

    assert 'replay = ["shop:lookup_order", "shop:Bank.pay"]' in tracemine("run", code=2).err
    assert "shop:Bank.pay" in tracemine("doctor", code=3).out
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("entry", "message"), [("shop:lookup", "no attribute"), ("os:getcwd", "not written in Python")]
)
def test_a_tool_that_cannot_be_stubbed_is_bad_input(entry, message):
    agent("1", entry)
    cases({})

    assert message in tracemine("run", code=2).err


def test_a_process_that_starts_afresh_calls_nothing_real():
    agent("multiprocessing.get_context('spawn').Pool(1).apply(lookup_order, ['7'])", "shop:lookup_order")
    cases({"tools": [{"name": "lookup_order"}]})

    assert "outside a trial" in reasons(tracemine("run", "--json", code=3))[0]
    assert not Path("ran").exists()


def test_naming_tools_chooses_nothing_for_an_agent_that_they_cannot_reach():
    cases({"tools": []})
    with http_agent(lambda request: {"output": "ok"}, '[tools]\nreplay = "shop"') as seen:
        assert "--tools" in tracemine("run", code=2).err

    assert not seen


def test_a_function_that_is_handed_over_has_its_tools_stubbed_too(monkeypatch):
    write("handed_over.py", "def lookup(): return 'real'")
    write("tracemine.toml", '[tools]\nreplay = "handed_over"')
    monkeypatch.syspath_prepend(".")
    monkeypatch.setattr("tracemine.replay._has_tools", False)
    from handed_over import lookup

    case = api.Case(id="a", input="hi", equals="found", tools=[{"name": "lookup", "result": "found"}])

    assert api.run(case, agent=lambda request: {"output": lookup()}, tools="replay")
    assert lookup() == "real"


def test_init_and_doctor_propose_the_tools_without_importing_them():
    refused_refund()
    write(
        "src/shop/orders.py", "open('ran', 'w')\nclass Orders:\n    @observe(name='lookup_order')\n    def get(): ..."
    )
    write("tests/test_orders.py", "def lookup_order(): ...")

    for out in (tracemine("init").out, tracemine("doctor", code=None).out):
        assert 'replay = ["lookup_order = shop.orders:Orders.get"]' in out
    assert not Path("ran").exists()
