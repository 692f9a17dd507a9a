"""Part of a word is no word, however the name is written."""

import pytest

from tests.support import tracemine
from tests.support.traffic import call, load, ranked, score, talk
from tests.support.trees import generation, read, span, user
from tracemine.traces.phrases import is_escalation, is_write


def spellings(name):
    first, *rest = words = name.split()
    return [*(mark.join(words) for mark in "_-. "), "_".join(words).upper(), first + "".join(map(str.title, rest))]


def answer_when_the_last_call_is(name):
    asked = [user("What is my plan?")]
    return read(span("root", None, None, generation(asked, "First."), generation(asked, "Last.", name=name))).answer


@pytest.mark.parametrize("name", ["entitlements agent", "vanguard advisor", "classifieds agent", "guardian reply"])
def test_an_agent_whose_name_holds_part_of_a_chore_gives_the_answer(name):
    assert {answer_when_the_last_call_is(spelt) for spelt in spellings(name)} == {"Last."}


@pytest.mark.parametrize("name", ["make title", "output guardrails", "suggest follow ups", "llm judge"])
def test_a_chore_does_not(name):
    assert {answer_when_the_last_call_is(spelt) for spelt in spellings(name)} == {"First."}


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        *((name, 0.0) for name in ("markdown quality", "account resolution", "pharmacy accuracy", "harmlessness")),
        *((name, 0.0) for name in ("unbiased answer", "country match", "timeliness", "download ok", "user sentiment")),
        *((name, 1.0) for name in ("thumbs down", "thumbsdown", "has errors", "pii leaked", "off topic", "downvote")),
        ("token count", None),
    ],
)
def test_a_score_is_read_by_the_words_of_its_name(name, bad):
    values = {f"t{n}-{value:g}": (spelt, value) for n, spelt in enumerate(spellings(name)) for value in (0.0, 1.0)}
    load(
        *(talk(key, "Hello", "Hello there.") for key in values), *(score(key, *given) for key, given in values.items())
    )

    assert {row["id"] for row in ranked().values() if row["reasons"]} == {
        key for key in values if values[key][1] == bad
    }


def test_a_tool_is_read_by_the_words_of_its_name():
    for name in ("handle delivery", "route deliveries", "list merchandise operators", "deescalate alert"):
        assert not any(map(is_escalation, spellings(name))), name
    for name in ("transfer to human agents", "handoff to live agent", "escalate ticket"):
        assert all(map(is_escalation, spellings(name))), name
    assert all(map(is_write, spellings("transfer tokens")))
    assert not any(map(is_write, spellings("transfer to billing")))


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        (["Pay", call("charge_card", error="timeout"), "Your tissues are on the way."], "did not say"),
        (["Total?", call("get_bill", {"id": 1245}), "It is $24."], "no tool returned the $24"),
        (["Yesterday my blue lamp broke", "Hello!", "Yesterday my blue lamp broke", "Oh."], "repeat a message"),
    ],
)
def test_a_sign_of_failure_is_not_excused_by_part_of_a_word(steps, reason):
    load(talk("bad", *steps))

    assert reason in " ".join(ranked()["bad"]["reasons"])


def test_looking_is_not_booking():
    assert "KQZWTR" in tracemine("redact", stdin="I am looking at this. It shows KQZWTR today.").out
    assert "KQZWTR" not in tracemine("redact", stdin="I am rebooking all this. It shows KQZWTR today.").out
