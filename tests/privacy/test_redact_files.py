"""`tracemine redact` gives back the shape that it was given, or says why it cannot."""

import json
import re

import pytest

from tests.support import tracemine, write
from tracemine import limits

RECORD = '{ "zip" :30318,\t"price":1.50e0, "n": [NaN, 1e999, %s], "odd": "\\ud800\\u00e9\\/", "zip": "30318" }' % (
    "9" * 5000
)


def masked(text):
    return re.sub(r"\b\d{5}\b", "#####", text)


@pytest.mark.parametrize(
    "text",
    [
        RECORD,
        RECORD.replace(",", ",\r\n  ") + "\r\n",
        json.dumps({"result": json.dumps({"inner": RECORD}, indent=1)}),
        f"{RECORD}\n\n{RECORD}\r\n",
        f"Export of Monday\n{RECORD}\n{RECORD}\n{RECORD[:20]}",
        "zip code 30318\r\n\r\nagain: 30318",
    ],
    ids=["json", "indented", "json in strings", "jsonl", "jsonl with a title and a cut-off row", "text"],
)
def test_only_the_values_change(text):
    out = tracemine("redact", write("in", "\ufeff" + text)).out

    assert masked(out) == masked(text)
    assert "30318" not in out.partition("30318,")[0] + out.partition("30318,")[2]


def test_each_jsonl_line_is_a_document_of_its_own():
    rows = [{"zip": "30318"}, {"note": "we sold 30318"}]

    first, second = map(json.loads, tracemine("redact", write("rows.jsonl", rows)).out.splitlines())

    assert (first != rows[0], second) == (True, rows[1])


def test_an_array_with_an_item_on_each_line_is_one_document():
    assert "30318" not in tracemine("redact", stdin='[\n{"zip": "30318"},\n{"note": "in 30318"}\n]').out


def test_nothing_gives_nothing():
    assert tracemine("redact", stdin="").out == ""


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("Zoë".encode("utf-16"), "UTF-8"),
        ("Zoe".encode("utf-16-le"), "UTF-8"),
        (b"[" * 101 + b"]" * 101, "nested"),
        (b"[" * 100_000, "nested"),
    ],
    ids=["utf-16", "utf-16 without a mark", "deep", "endless"],
)
def test_what_cannot_be_read_is_refused(content, advice):
    result = tracemine("redact", stdin=content, code=2)

    assert (result.out, advice in result.err) == ("", True)


def test_a_missing_file_is_named():
    assert "absent.json" in tracemine("redact", "absent.json", code=2).err


def test_the_size_limit_is_for_one_document(monkeypatch):
    monkeypatch.setattr(limits, "REDACT_BYTES", 100)

    assert tracemine("redact", stdin='{"n": 1}\n' * 100).out == '{"n": 1}\n' * 100
    assert "Split it" in tracemine("redact", stdin="some words\n" * 100, code=2).err
