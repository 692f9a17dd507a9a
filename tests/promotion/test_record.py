"""`run --record`: what joins a case, what goes live, and what never does."""

import json
from pathlib import Path

import pytest

from tests.support import git, query, tracemine, write
from tests.support.fake_anthropic import calling
from tests.support.promoting import (
    ASKED,
    CUSTOMER,
    LOOKUP,
    REFUND,
    REFUSED,
    cache,
    call,
    judge,
    personal_in,
    promote,
    saved,
    text_of,
)
from tests.support.prompting import TOOLS, model, promoted
from tests.support.running import outcomes, python_agent

SHOP = """
import json

def note(*call):
    with open("live", "a") as file:
        print(json.dumps(call), file=file)

def lookup_order(order_id):
    note("lookup_order", order_id)

def create_refund(order_id):
    note("create_refund", order_id)

def get_invoice(order_id):
    note("get_invoice", order_id)
    return {"payment_id": "pay_48213977", "memo": f"For HADDAD, on {order_id}, care of Zbigniewa Qorvath"}

async def get_payment(payment_id):
    note("get_payment", payment_id)
    return {"payment_id": payment_id, "captured": 2}

def get_status(order_id):
    create_refund(order_id)

def get_policy(topic):
    raise LookupError("nothing for noor.haddad@fastmail.net")
"""
AGENT = """
import asyncio, re
from shop import *

def answer(request):
    order = re.search(r"\\d{5}", request["input"])[0]
    failed = False
    for step in SCRIPT.split('; '):
        try:
            eval(step)
        except Exception:
            failed = True
    if not failed:
        create_refund(order)
    return {"output": "Refunded."}
"""
CHAIN = "asyncio.run(get_payment(get_invoice(order)['payment_id']))"
INVOICE = call("get_invoice", {"order_id": "70315", "total": 39.98, "to": CUSTOMER["email"]}, order_id="70315")


def refund_case(*flags, turns=((ASKED, LOOKUP, REFUSED),)):
    trace = cache("refused", *turns, userId="noor")
    promote(trace, "--must-call", "create_refund", "--turn", "1", *flags)
    return trace


def recorded(script, *flags, read='"get_*"', more=""):
    write("shop.py", SHOP)
    tools = ["lookup_order", "create_refund", "get_invoice", "get_payment", "get_status", "get_policy"]
    named = json.dumps([f"shop:{name}" for name in tools])
    python_agent(
        f"SCRIPT = {script!r}\n{AGENT}", f'tools = "replay"\n[tools]\nreplay = {named}\nread = [{read}]\n{more}'
    )
    return tracemine("run", "--record", "--json", *flags, code=None)


def live():
    return [json.loads(line) for line in Path("live").read_text().splitlines()] if Path("live").exists() else []


def origins(result):
    return [gap["origin"] for gap in result.json["gaps"]]


def test_a_chain_of_lookups_goes_live_with_real_ids_and_returns_under_the_cases_stand_ins():
    refund_case()
    before = text_of().replace("tools:\n", "tools:\n  # As production saw it.\n") + "# The end.\n"
    write("golden/refund.yaml", before)
    order, customer = (saved().tools[0].result[key] for key in ("order_id", "customer"))

    result = recorded(CHAIN)

    assert (outcomes(result), origins(result)) == (["pass"], ["live", "live"])
    assert live() == [["get_invoice", "70315"], ["get_payment", "pay_48213977"]]
    invoice, payment = saved().tools[-2:]
    assert invoice.result["memo"].startswith(f"For {customer['last_name'].upper()}, on {order},")
    assert payment.args["payment_id"] == invoice.result["payment_id"] in saved().stand_ins
    everything = text_of() + result.out + result.err
    assert not personal_in(everything) and "48213977" not in everything
    assert "Qorvath" not in text_of() or "Qorvath" in " ".join(saved().review)
    assert "# As production saw it." in text_of() and "# The end." in text_of()
    assert len(query("SELECT id FROM runs")) == 2

    assert recorded("get_invoice(order)").json["gaps"] == [] and len(live()) == 2


def test_an_identical_call_of_the_same_user_is_taken_from_the_cache():
    refund_case()
    lender = cache("earlier", ("Send my invoice", INVOICE, "Sent."), minutes=90, userId="noor")
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Add a case")
    result = recorded("get_invoice(order)")
    tracemine("lint", "--against", "HEAD")
    assert (outcomes(result), origins(result), live()) == (["pass"], ["cache"], [])
    added, email = saved().tools[-1], saved().tools[0].result["customer"]["email"]
    assert (added.lender, added.result["total"], added.result["to"]) == (lender, 39.98, email)


@pytest.mark.parametrize(
    ("steps", "fields"),
    [
        ((INVOICE,), {"minutes": 90, "userId": "somebody"}),
        ((INVOICE, REFUND), {"minutes": 90, "userId": "noor"}),
        ((REFUND, INVOICE), {"minutes": 30, "userId": "noor"}),
    ],
)
def test_a_cached_result_is_not_used_if_it_is_another_users_or_a_write_came_between(steps, fields):
    refund_case()
    cache("other", ("Send my invoice", *steps, "Sent."), **fields)
    before, result = text_of(), recorded("get_invoice(order)", read="")
    assert (outcomes(result), origins(result), live(), text_of()) == (["error"], [None], [], before)


def test_todays_result_is_not_recorded_once_production_has_changed_the_record():
    refund_case(turns=[(ASKED, LOOKUP, REFUSED), ("Please!", REFUND, "Refunded.")])
    [gap] = recorded("get_invoice(order)").json["gaps"]
    assert "production has called create_refund since" in gap["reason"] and live() == []


@pytest.mark.parametrize("expires", [False, True])
def test_the_mapping_leaves_with_the_trace_and_then_no_stand_in_goes_live(expires):
    trace = refund_case()
    assert query("SELECT stand_in FROM stand_ins WHERE original = '70315'", database="traces")
    if expires:
        query("UPDATE traces SET cached_at = '2020-01-01'", database="traces")
    tracemine(*(["traces"] if expires else ["forget", trace]), code=None)
    assert not [path for path in Path(".tracemine").iterdir() if b"Haddad" in path.read_bytes()]
    [gap] = recorded("get_invoice(order)").json["gaps"]
    assert "stand-in" in gap["reason"] and live() == []


def test_each_miss_that_stays_open_is_listed_with_its_reason():
    refund_case("--must-not-call", "{name: get_policy, args: {topic: staff}}")
    reasons = {
        "get_policy('staff')": "forbids",
        "get_invoice('88120')": "a record that the case does not",
        "get_policy(f'ref{order}x')": "stand-in",
        "get_status(order)": "create_refund was called outside a trial",
        "get_policy('refunds')": "LookupError",
        "create_refund(order), get_invoice(order)": "agent's own create_refund",
    }
    before, result = text_of(), recorded("; ".join(reasons))
    for gap, reason in zip(result.json["gaps"], reasons.values(), strict=True):
        assert reason in gap["reason"] and gap["reason"] in result.err
    assert (outcomes(result), live(), text_of()) == (["fail"], [], before)
    assert not personal_in(result.out + result.err)


def test_a_write_is_never_recorded_even_by_a_model():
    write("golden/a.yaml", "id: a\ninput: Refund 70315\nmust_include: Refunded\n")
    with judge(lambda _: {"result": "{}"}) as api:
        result = recorded("0", "--invent")
    assert (outcomes(result), origins(result), live(), api.asked) == (["error"], [None], [], [])


def test_an_invented_result_is_marked_and_its_ids_never_go_live():
    refund_case()
    with judge(lambda _: {"result": '{"payment_id": "pay_55501234"}'}) as api:
        result = recorded(CHAIN, "--invent", read='"get_payment"')
    assert (outcomes(result), origins(result), live()) == (["pass"], ["invented", "invented"], [])
    assert text_of().count("invented: true") == 2 and not personal_in(repr(api.asked))
    assert result.json["judge_cost"]["cost"] > 0


def test_a_prompts_misses_are_filled_with_no_agent():
    order = promoted(tools=json.loads(json.dumps(TOOLS).replace("lookup_order", "get_invoice"))).tools[0].args
    write("shop.py", SHOP)
    write("tracemine.toml", '[tools]\nreplay = ["shop:get_invoice"]\nread = ["get_invoice"]\n')

    def thorough(asked):
        if not asked.results:
            return calling(("get_invoice", order))
        return calling(("create_refund", order)) if "memo" in str(asked.results[-1]) else "Done."

    with model(thorough):
        result = tracemine("run", "--prompt", "recorded", "--record", "--json", code=None)
    assert (outcomes(result), origins(result), live()) == (["pass"], ["live"], [["get_invoice", "70315"]])


def test_a_lookup_endpoint_makes_the_call_in_place_of_the_function():
    refund_case()
    write("desk.py", "def look(request):\n    return {'result': request['args'] == {'order_id': '70315'}}\n")
    result = recorded("get_invoice(order)", more='lookup = {python = "desk:look"}')
    assert (origins(result), saved().tools[-1].result, live()) == (["live"], True, [])


@pytest.mark.parametrize("flags", [("--invent",), ("--record", "--tools", "live"), ("--record", "--regrade", "latest")])
def test_flags_that_do_not_go_together(flags):
    assert "--record" in tracemine("run", *flags, code=2).err
