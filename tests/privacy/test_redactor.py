"""The redactor's promises, on any input, and as promotion, the judge and lint use it."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import shared
from tests.support.conversations import LABELLED
from tracemine.cases.case import Case
from tracemine.config import RedactSettings
from tracemine.promotion.leaks import find_leaks
from tracemine.redact import Redactor, beyond_case, without_secrets

SETTINGS = RedactSettings()
TOKEN = "ghp" + "_" + "a1B2" * 9

keys = st.sampled_from(
    ["name", "id", "email", "phone", "address", "zip", "dob", "card", "iban", "ssn", "ip", "password", "user", "orders"]
)
fragments = st.sampled_from(
    [
        *"@.-_ \n\"\\'(+#:=%\u200c\ud800İß²۴ל王",
        "Mia",
        "my name is ",
        "4929 1234 5678 9015",
        "1990-04-05",
        "12 Oak St",
        "x",
    ]
)
texts = st.text(max_size=12) | st.lists(fragments | st.integers(0, 10**11).map(str), max_size=8).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(keys | texts, inner, max_size=4) | inner.map(json.dumps)
    ),
    max_leaves=12,
)
names = st.from_regex(r"[A-Z][a-z]{2}q[a-z]{2,5}", fullmatch=True)
people = st.fixed_dictionaries(
    {
        "first_name": names,
        "surname": names,
        "orderNo": st.from_regex(r"[1-9][0-9]{5,9}", fullmatch=True),
        "booking_ref": st.from_regex(r"[A-Z][0-9][A-Z]{2}[0-9][A-Z]", fullmatch=True),
    }
)


def shape(value):
    if isinstance(value, dict):
        return [shape(item) for item in value.values()], "object"
    return [shape(item) for item in value] if isinstance(value, list) else type(value)


@given(values)
def test_any_json_keeps_its_shape_as_a_value_and_as_text(value):
    redactor = Redactor(SETTINGS)

    assert shape(redactor.redact(value)) == shape(value)
    assert shape(json.loads(redactor.redact(json.dumps([value])))) == [shape(value)]


@given(st.lists(people, min_size=1, max_size=6), st.sampled_from([" ", "_", "/", "\n", " ל"]))
def test_no_detected_value_survives_and_distinct_values_stay_distinct(records, gap):
    originals = [value for record in records for value in record.values()]
    document = {"people": records, "note": gap.join(originals), "shout": gap.join(originals).upper()}

    result = Redactor(SETTINGS).redact(document)

    stand_ins = [value for record in result["people"] for value in record.values()]
    assert (result["note"], result["shout"]) == (gap.join(stand_ins), gap.join(stand_ins).upper())
    assert set(originals).isdisjoint(stand_ins)
    assert len(set(stand_ins)) == len(set(originals))


def test_stand_ins_stay_distinct_when_their_kind_runs_out():
    originals = [str(number) for number in range(100, 1000)]

    result = Redactor(SETTINGS).redact({"order_ids": originals})["order_ids"]

    assert len(set(result) - set(originals)) == len(originals)


def test_a_person_can_restore_a_hit_and_mark_a_miss():
    redactor, text = Redactor(SETTINGS), "Ask Olga about the blue shed, Sunny."
    redactor.redact(text)

    redactor.restore("Olga")
    redactor.mark("blue shed")
    assert re.fullmatch(r"Ask Olga about the (?!blue)[a-z]+ (?!shed)[a-z]+, \w+\.", redactor.redact(text))
    assert "Olga" in set(redactor.stand_ins) - {change.original for change in redactor.changes}

    redactor.mark("Olga")
    assert "Olga" not in redactor.redact(text)


def promoted(messages, **more):
    redactor = Redactor(SETTINGS)
    case = Case(id="a", history=messages, input="Go on.", must_call=["get_order"], source={"trace_id": "1"}, **more)
    return redactor.redact_model(case).model_copy(update={"stand_ins": tuple(redactor.stand_ins)})


def test_checks_get_the_stand_ins_of_the_conversation():
    case = promoted(LABELLED["retail"][0], must_match=[r"\bInes\s+Okonkwo"], must_not_include=[30318])

    assert re.match(case.must_match[0], case.history[2].content)
    assert case.must_not_include[0] in case.history[2].content
    assert (case.history[3].tool_calls[0].name, case.named_checks[0]) == (
        "find_user_id_by_name_zip",
        "must_not_include",
    )


@pytest.mark.parametrize("domain", LABELLED)
def test_a_fresh_case_raises_no_alarm_and_passes_beyond_case_unchanged(domain):
    case = promoted(LABELLED[domain][0])

    assert find_leaks(SETTINGS, case) == []
    assert beyond_case(SETTINGS, case).redact_model(case) == case


def test_beyond_a_case_new_values_are_replaced_the_same_way_each_time():
    case = Case(id="a", input="I am Olga Petrenko, born 1990-04-05, on 415-867-2210.", must_include="x")
    known = "Olga, born April 5, 1990, phone +14158672210, "

    first, second = (beyond_case(SETTINGS, case).redact(known + "meet Dmitri Volkov") for _ in range(2))

    assert first == second
    assert first.startswith(known)
    assert "Volkov" not in first


@pytest.mark.parametrize("is_known", [True, False])
@pytest.mark.parametrize("value", ["zq81.longname@fastmail.com", "4539 1488 0343 6467", "(415) 867-2210"])
def test_a_value_goes_though_an_excerpt_cuts_it_short(value, is_known):
    redactor = beyond_case(SETTINGS, Case(id="a", input="Hi", must_include="x"))
    redactor.learn(value if is_known else "")

    result = redactor.redact(f"Let me check… it is {value[: len(value) * 4 // 5]}…")

    assert result.startswith("Let me check… it is ")
    assert not re.search("longname|1488|867", result)


def test_a_known_address_goes_though_an_excerpt_cuts_it_short():
    assert (
        "Evergreen" not in Redactor(SETTINGS).redact({"street": "742 Evergreen Terrace", "a": "742 Evergreen Te…"})["a"]
    )


@pytest.mark.parametrize(
    ("text", "by_hand", "in_promoted"),
    [
        (f"use {TOKEN}", [True], [True]),
        ("write to olga.p@fastmail.com", [True], [True]),
        ("pay with 5425 2334 3010 9903", [True], [True]),
        ("ring +44 20 7946 0958", [True], [True]),
        ("pay with 4242 4242 4242 4242", [False], [False]),
        ("my password is hunter22", [False], [False]),
        ("jane@example.com, 212-555-0123", [], [False, False]),
        ("My name is Jane, order 41822.", [], [False]),
    ],
)
def test_which_leaks_are_certain(text, by_hand, in_promoted):
    for source, expected in ((None, by_hand), ({"trace_id": "1"}, in_promoted)):
        case = Case(id="a", input="Hi", must_include="x", tools=[{"name": "t", "result": [text]}], source=source)

        assert [leak.certain for leak in find_leaks(SETTINGS, case)] == expected


def test_secrets_are_blanked_in_any_value():
    env = {"SHOP_API_KEY": 'plain "words"', "HOME": "/home/someone"}
    document = {"log": [f'\n{TOKEN} plain "words" /home/someone', 7], "password": "x"}

    assert without_secrets(document, env) == {"log": ["\n[secret] [secret] /home/someone", 7], "password": "[secret]"}


def test_the_labelled_data_meets_its_targets():
    shared("redaction")
    from benchmarks import redaction

    traces = list(redaction.conversations("held-out"))
    results = (
        redaction.measure_traces(traces),
        redaction.measure_traces(traces, prose_only=True),
        redaction.measure_prose(redaction.prose()),
    )

    for (gone, kept), (least_gone, least_kept) in zip(results, [(0.99, 0.99), (0.92, 0.99), (0.7, 0.98)], strict=True):
        assert (gone.rate >= least_gone, kept.rate >= least_kept) == (True, True), f"gone {gone}; kept {kept}"
