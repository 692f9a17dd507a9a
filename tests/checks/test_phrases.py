"""Phrases are found through formatting, numbers are taken whole, and a schema's patterns have a deadline."""

import json

import pytest

from tracemine.checks import Checks, check_reply
from tracemine.models.conversation import Reply


def outcome(answer, **checks):
    [verdict] = check_reply(Checks(**checks), Reply(output=answer), [])
    return verdict.outcome


@pytest.mark.parametrize(
    ("phrase", "answer"),
    [
        *(("20", text) for text in ("$20.00", "It is 20.", "10-20 days", "20–30", "$10-$20", "- 20 each", "ORD-20")),
        *(("20", text) for text in ("5%-20%", "the total—20", "No.20", "(20)", "20.99 or 20", "10, 20, 30")),
        *(("20", text) for text in ("20,00 €", "10,20,30", "20,30", "20kg", "20 km")),
        *(("20.99", "20,99 €"), ("20,99", "€20,99"), ("1.234,56", "1.234,56 €")),
        ("-5", "It is −5."),
        ("$20.50", "**$20.5**"),
        ("$20", "$**20**"),
        ("10-20", "10 – 20"),
        ("1.2.3", "v1.2.3."),
        (".00", "$20.00"),
        *(
            ("I cannot help", text)
            for text in (
                *("I **cannot** help", "I _cannot_ help", "I can*not* help", "I `cannot` help", "I ~~cannot~~ help"),
                *("I [cannot](https://example.com/a_(b)) help", "I <b class='x'>cannot</b> help", "I cannot<br/>help"),
                *("I&nbsp;cannot&#32;help", "- I cannot\n- help", "1. I cannot\n2. help", "> I cannot\n> help"),
                *("I can\u200dnot\u2060 help", json.dumps({"text": "I cannot\nhelp"}), "| I cannot | help |"),
            )
        ),
        ("can't", json.dumps({"text": "I can’t"})),
        ("can't", "I can&rsquo;t"),
        ("sorry - no", "Sorry—no"),
        ("non-refundable", "non\u2011refundable"),
        ("create_refund", r"create\_refund"),
        ("create_refund failed", "__create_refund__ failed"),
        ("**", "It is **so**"),
        ("<b>", "It is <b>so</b>"),
        ("```", "```json\n{}\n```"),
        ("--force", "git push --force"),
        ("example.com/a", "[here](https://example.com/a)"),
    ],
)
def test_a_phrase_that_a_reader_would_see_is_found(phrase, answer):
    assert (outcome(answer, must_include=[phrase]), outcome(answer, must_not_include=[phrase])) == ("pass", "fail")


@pytest.mark.parametrize(
    ("phrase", "answer"),
    [
        *(("5", text) for text in ("It is -5.", "−5", "5.75", "0.5", "about .5", "1,005", "5,000", "-$5", "$-5", "15")),
        *(("$20", text) for text in ("$20.99", "$200", "-$20", "**$20**.99", "$20.05")),
        *(("20", text) for text in ("20,99 €", "€20,99", "20,99 zł", "3,20 EUR", "20k")),
        ("-5", "3-5 days"),
        ("53", "5*3"),
        ("order 7", "Order 70315"),
        ("1.2", "1.25"),
        ("**", "It is so"),
        ("**so**", "It is so"),
        ("<b>", "It is so"),
        ("ab", "a_b"),
    ],
)
def test_a_part_of_a_number_and_absent_markup_are_not_found(phrase, answer):
    assert (outcome(answer, must_include=[phrase]), outcome(answer, must_not_include=[phrase])) == ("fail", "pass")


@pytest.mark.parametrize(("part", "answer"), [("4242", "Card 4000000000004242"), ("192.168.", "At 192.168.1.10")])
def test_a_forbidden_part_of_a_card_number_or_an_address_is_found(part, answer):
    assert outcome(answer, must_not_include=[part]) == "fail"


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [("password*", "fail"), ("*word", "fail"), ("*ssw*", "fail"), ("sk-*", "fail"), ("SELECT *", "pass")],
)
def test_a_star_that_touches_a_forbidden_word_is_a_wildcard(phrase, expected):
    assert outcome("Select passwords such as sk-live1.", must_not_include=[phrase]) == expected


ENDLESS, TEXT = "^(a|aa)+$", "a" * 34 + "!"
DRAFT = "http://json-schema.org/draft-07/schema#"


@pytest.mark.parametrize(
    ("schema", "document"),
    [
        ({"pattern": ENDLESS}, TEXT),
        ({"additionalProperties": False, "patternProperties": {ENDLESS: {}}}, {TEXT: 1}),
        ({"propertyNames": {"pattern": ENDLESS}}, {TEXT: 1}),
        ({"$schema": DRAFT, "items": {"$ref": "#"}, "pattern": ENDLESS}, [TEXT]),
    ],
)
def test_a_schema_pattern_that_backtracks_without_end_is_an_error(monkeypatch, schema, document):
    monkeypatch.setattr("tracemine.limits.SEARCH_SECONDS", 0.05)
    assert outcome(json.dumps(document), must_be_json=schema) == "error"


@pytest.mark.parametrize(
    ("document", "expected"),
    [({"x.1": "ab"}, "pass"), ({}, "pass"), ({"x.1": "b"}, "fail"), ({"x.1": 1}, "fail"), ({"y": "ab"}, "fail")],
)
def test_a_schema_s_patterns_still_decide(document, expected):
    schema = {"patternProperties": {"^x": {"pattern": "^a"}, r"\d": {"type": "string"}}, "additionalProperties": False}
    assert outcome(json.dumps(document), must_be_json=schema) == expected
