"""A case takes nothing of another user's, and `forget` finds all that was made from a user's traces."""

import shutil
from pathlib import Path

import pytest

from tests.support import query, tracemine
from tests.support.langfuse_rows import ago
from tests.support.promoting import ASKED, REFUSED, cache, call, promote, text_of

STORY = "HIV positive, going through a divorce"
PRIVATE = ["HIV", "divorce", "Sikh", "penicillin", "54000", "E11", "Acme", "1987", "bankrupt", "88120"]


def refund(name, order, customer, opening="I was charged twice for order {}.", **fields):
    found = call("lookup_order", {"order_id": order, "charges": [8.5, 8.5], "customer": customer}, order_id=order)
    result = {"order_id": order, "refund_id": f"RF-{order[::-1]}", "status": "confirmed", "ok": True, "via": "wire"}
    made = call("create_refund", result, order_id=order)
    return cache(name, (opening.format(order), found, made, "Refunded."), **fields)


def lender(**options):
    customer = {
        "notes": STORY,
        "diagnosis": "HIV",
        "faith": "Sikh",
        "employer": "Acme",
        "viral_load": 54000,
        "has_disability": True,
        "since": "1987-03-02",
        "allergies": {"penicillin": "severe"},
        "flags": {STORY: True, "E11.9": 1, "bankrupt": True},
        "community": {"Sikh": True},
        "raw": '{"memo": "bankrupt"}',
    }
    return refund("theirs", "88120", customer, **options)


def private_in(text):
    return [value for value in PRIVATE if value in text]


def test_a_borrowed_result_keeps_its_shape_and_nothing_of_the_lenders():
    theirs = lender()
    case = promote(cache("ours", (ASKED, REFUSED)), "--must-call", "create_refund")
    order, made = (recording.result for recording in case.tools)

    assert private_in(text_of().replace(theirs, "")) == []
    assert (made["status"], made["ok"], order["charges"]) == ("confirmed", True, [8.5, 8.5])
    assert made["order_id"] == order["order_id"] and made["order_id"] in case.input
    customer = order["customer"]
    assert (customer["notes"], customer["viral_load"], customer["has_disability"]) == ("[withheld]", 0, False)
    assert [recording.lender for recording in case.tools] == [theirs, theirs]
    assert tracemine("lint", "--json").json["problems"] == []


def test_the_same_opening_words_do_not_make_a_lender_ours():
    lender(opening="I was charged twice.")
    promote(cache("ours", ("I was charged twice.", REFUSED)), "--must-call", "create_refund")
    assert private_in(text_of()) == []


def test_prose_becomes_a_placeholder_and_a_personal_trace_id_is_not_recorded():
    said = call("create_refund", f"Refunded. Customer is {STORY}.", order_id="88120")
    cache("theirs", (ASKED, said, "Refunded."), traceId="tomas.l@fastmail.net-7")
    [recording] = promote(cache("ours", (ASKED, REFUSED)), "--must-call", "create_refund").tools
    assert (recording.result, recording.lender) == ("[withheld]", None)


@pytest.mark.parametrize(
    ("users", "orders", "tier"),
    [("abc", "123", "gold"), ("aaa", "123", "[withheld]"), ("abc", "111", "[withheld]"), ("ab", "12", "[withheld]")],
    ids=["three-users", "one-user", "one-record", "two-users"],
)
def test_a_word_stays_only_if_several_other_users_have_it(users, orders, tier):
    for n, (user, order) in enumerate(zip(users, orders, strict=True)):
        refund(f"t{n}", f"8812{order}", {"tier": "gold", "diagnosis": "HIV", "notes": STORY}, userId=user)
    case = promote(cache("ours", (ASKED, REFUSED)), "--must-call", "create_refund")
    assert case.tools[0].result["customer"] == {"tier": tier, "diagnosis": "[withheld]", "notes": "[withheld]"}


def test_one_persons_traces_are_not_several_users_for_want_of_a_user_id():
    for n in range(3):
        profile = call("get_profile", {"club": "Rainbow"}, customer_id="c-7781", fields=n)
        cache(f"t{n}", (ASKED, profile, "Done."))
    case = promote(cache("ours", (ASKED, REFUSED)), "--must-call", "get_profile")
    assert case.tools[0].result == {"club": "[withheld]"}


def on_disk():
    return b"".join(path.read_bytes() for path in Path(".tracemine").iterdir())


def expire():
    query("UPDATE traces SET cached_at = ?", ago(60 * 24 * 31), database="traces")
    assert tracemine("traces", "--json").json == []


@pytest.mark.parametrize("since", ["nothing", "expiry", "cache deleted", "upgrade and expiry"])
def test_forgetting_a_user_erases_their_notes_and_names_their_cases(since):
    theirs = lender(userId="mira-4471")
    ours = cache("ours", (ASKED, REFUSED), userId="noa-5582")
    tracemine("label", "bad", theirs, "--note", "she mentioned chemotherapy")
    tracemine("label", "bad", ours, "--note", "refused outright")
    promote(theirs, "--must-include", "sorry", case_id="hers")
    promote(ours, "--must-call", "create_refund", case_id="borrows")
    promote(ours, "--must-not-include", "cannot help", "--must-call", "apologise", case_id="unrelated")
    if "upgrade" in since:
        query("DELETE FROM owners")
    if "expiry" in since:
        expire()
        assert b"mira-4471" not in on_disk()
    elif since == "cache deleted":
        Path(".tracemine/traces.db").unlink()
    shutil.copytree(".tracemine", "before")

    said = tracemine("forget", "--user", "mira-4471", "--json").json

    assert b"chemotherapy" not in on_disk() and b"mira-4471" not in on_disk()
    assert said == {"forgotten": [theirs], "cases": ["borrows", "hers"], "unattributed": []}
    assert query("SELECT note, label FROM labels WHERE vector NOT NULL") == [("refused outright", "bad")]
    assert tracemine("forget", "--user", "mira-4471", "--json").json["forgotten"] == []
    shutil.rmtree(".tracemine")
    shutil.move("before", ".tracemine")
    assert "borrows, hers" in tracemine("forget", "--user", "mira-4471").out


def test_a_note_that_outlived_its_trace_before_users_were_kept_is_pointed_out():
    theirs = lender(userId="mira")
    tracemine("label", "bad", theirs, "--note", "she mentioned chemotherapy")
    expire()
    query("DELETE FROM owners")

    assert theirs in tracemine("forget", "--user", "mira").err
    tracemine("forget", theirs)
    assert b"chemotherapy" not in on_disk()
    assert tracemine("forget", "--user", "mira").err == ""


def test_a_measure_of_the_lender_is_no_sum_on_a_bill():
    refund("theirs", "88120", {"total_cholesterol": 291, "arrest_count": 3, "order_total": 17, "item_quantity": 2})
    case = promote(cache("ours", (ASKED, REFUSED)), "--must-call", "create_refund")
    assert list(case.tools[0].result["customer"].values()) == [0, 0, 17, 2]


def test_a_common_answer_to_a_sensitive_lookup_is_withheld():
    for n in range(3):
        cache(f"t{n}", (ASKED, call("get_diagnosis", {"finding": "HIV"}, patient_id=f"p-{n}"), "Done."), userId=f"u{n}")
    case = promote(cache("ours", (ASKED, REFUSED)), "--must-call", "get_diagnosis")
    assert case.tools[0].result == {"finding": "[withheld]"}
