"""`tracemine import` on each kind of file that Langfuse and its users produce, whole and damaged."""

import csv
import gzip
import io
import json
import re
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import query, tracemine, write
from tests.support.trees import assistant, call, generation, rows, span, tool, user
from tracemine.langfuse_api import export_files

ASK, REPLY = 'איפה "חבילה" 7?\nמהר', "It is in Oslo, Norway."
ROWS = rows(
    span(
        "support",
        {"question": ASK},
        REPLY,
        generation([user(ASK)], assistant(None, call("c1", "track", parcel=7))),
        tool("track", {"parcel": 7}, {"city": "Oslo"}),
    )
)
TRACE = {"id": "trace-1", "timestamp": "2026-03-01T00:00:00Z", "name": "support", "input": ASK, "output": REPLY}
SCORE = {"id": "s1", "traceId": "trace-1", "name": "thumbs", "dataType": "BOOLEAN", "value": 0, "comment": "No"}


def snake(row):
    """Return a row as blob storage spells it."""
    spelt = {re.sub("[A-Z]", lambda found: "_" + found[0].lower(), key): value or "" for key, value in row.items()}
    return spelt | {key: spelt[key][:19].replace("T", " ") + ".000000" for key in spelt if key.endswith("_time")}


def lines(items):
    return "".join(json.dumps(item) + "\n" for item in items)


def table(items, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(items[0]), **dialect)
    writer.writeheader()
    writer.writerows(items)
    return text.getvalue()


def parquet(items):
    import pyarrow
    from pyarrow.parquet import write_table

    columns = pyarrow.Table.from_pylist([i | {"start_time": datetime.fromisoformat(i["start_time"])} for i in items])
    usage = pyarrow.array([[("input", 3)]] * len(items), pyarrow.map_(pyarrow.string(), pyarrow.uint64()))
    write_table(columns.append_column("usage_details", usage), file := io.BytesIO())
    return file.getvalue()


FILES = {
    "JSON Lines": lambda: lines(ROWS),
    "a batch export": lambda: json.dumps(ROWS),
    "indented, with a BOM and CRLF": lambda: "\ufeff" + json.dumps(ROWS, indent=2).replace("\n", "\r\n"),
    "API pages": lambda: lines({"data": [row], "meta": {"cursor": "c"}} for row in ROWS),
    "indented pages, end to end": lambda: "".join(json.dumps({"meta": {}, "data": [r]}, indent=1) for r in ROWS),
    "a v4 download": lambda: json.dumps({"scores": [SCORE], "observations": ROWS, "note": "mine"}),
    "a v3 download": lambda: json.dumps({"trace": TRACE, "observations": ROWS[:2]}),
    "a v3 API trace": lambda: json.dumps(TRACE | {"observations": ROWS, "scores": [SCORE]}),
    "an SDK dump": lambda: json.dumps([TRACE | {"observations": [snake(row) for row in ROWS]}], indent=2),
    "a script's own wrapping": lambda: json.dumps({"count": 1, "runs": {"first": {"spans": ROWS}}}),
    "rows under any key of a trace": lambda: json.dumps(TRACE | {"spans": {row["id"]: row for row in ROWS}}),
    "a dated list of traces": lambda: json.dumps({"id": "e", "timestamp": 1, "traces": [TRACE | {"steps": ROWS}]}),
    "rows encoded twice": lambda: json.dumps(json.dumps([json.dumps(row) for row in ROWS])),
    "span ids": lambda: lines(ROWS).replace('"id": "o', '"span_id": "o'),
    "CSV with an object spread over columns": lambda: table(
        [row | {"input.question": ""} for row in ROWS[:2]] + [ROWS[2] | {"input": "", "input.question": ASK}]
    ),
    "CSV": lambda: table(ROWS, quoting=csv.QUOTE_ALL),
    "CSV of JSON cells": lambda: table([{key: json.dumps(value) for key, value in row.items()} for row in ROWS]),
    "CSV from a spreadsheet": lambda: "\ufeffsep=;\r\nTraces\r\n\r\n" + table(ROWS, delimiter=";") + ";;;\r\n",
    "CSV from blob storage": lambda: table([snake(row) for row in ROWS]),
    "Parquet": lambda: parquet([snake(row) for row in ROWS]),
}


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def assert_cached():
    shown = tracemine("show", "trace-1", "--json").json
    assert (shown["request"], shown["answer"]) == (ASK, REPLY)
    assert [(made["name"], made["args"], made["result"]) for made in shown["tool_calls"]] == [
        ("track", {"parcel": 7}, {"city": "Oslo"})
    ]
    return shown


@pytest.mark.parametrize("kind", FILES)
def test_every_kind_of_file_gives_the_same_trace_plain_or_gzipped(kind):
    content = as_bytes(FILES[kind]())
    Path("export").write_bytes(content)

    assert tracemine("import", "export", "--json").json["changed"] == 1
    assert_cached()
    before = query("SELECT * FROM traces", database="traces")
    again = tracemine("import", "-", "--json", stdin=gzip.compress(content)).json
    assert (again["traces"], again["changed"]) == (1, 0)
    assert query("SELECT * FROM traces", database="traces") == before


def test_a_folder_of_blob_storage_tables_is_joined():
    write("blob/p/observations/1.jsonl", [snake(row) for row in ROWS[:2]])
    write("blob/p/traces/1.JSON", [TRACE | {"user_id": "u-1"}])
    write("blob/p/scores/1.csv", table([snake(SCORE) | {"value": 0}]))
    write("blob/README.md", "Not an export.")

    assert "Imported 1 trace (3 observations, 1 score)" in tracemine("import", "blob").out
    shown = assert_cached()
    assert (shown["user_id"], shown["scores"][0]["value"]) == ("u-1", False)


def test_a_nested_tree_need_not_repeat_the_ids_of_what_is_above():
    *inner, root = ({k: v for k, v in row.items() if k not in ("traceId", "parentObservationId")} for row in ROWS)
    tracemine("import", write("x.json", json.dumps(TRACE | {"children": [root | {"children": inner}]})))
    assert_cached()
    [(stored,)] = query("SELECT observations FROM trees", database="traces")
    assert [row["parent_id"] for row in json.loads(stored) if "parent_id" in row] == [root["id"]] * 2


def test_score_columns_of_a_batch_export_become_scores():
    write(
        "x.csv",
        table([row | {"tags": '["vip"]', "comments": "[]", "tone": '["rude"]', "stars": "[2]"} for row in ROWS]),
    )
    tracemine("import", "x.csv")
    shown = assert_cached()
    assert (shown["tags"], {s["name"]: s["value"] for s in shown["scores"]}) == (["vip"], {"tone": "rude", "stars": 2})


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ('{"id": "x", "input": "secret', "not valid JSON"),
        ('{"id": "x", "input":', "not valid JSON"),
        ('{"id": "x", "traceId": "t", "startTime": "1/2/26 9:00"}', "startTime is not a time"),
        ('{"id": "x", "startTime": "2026-03-01"}', "traceId is missing"),
        ('{"hello": "secret"}', "not a Langfuse observation"),
        ('{"a":' * 200_000, "nested too deeply"),
    ],
    ids=range(6),
)
def test_a_bad_row_is_named_and_the_others_are_kept(bad, reason):
    write("x.jsonl", lines(ROWS[:1]) + "\n" + bad + "\n" + lines(ROWS[1:]))
    result = tracemine("import", "x.jsonl", code=3)
    assert f"x.jsonl:3: {reason}" in result.err
    assert "1 problem" in result.err
    assert "secret" not in result.err
    assert_cached()


def test_a_bad_row_in_an_array_or_a_table_is_named_by_its_line():
    write("x.json", json.dumps([{"id": 1}, *ROWS], indent=2).replace('"id": 1', '"id": oops'))
    write("x.csv", table(ROWS) + "only,two\n")
    result = tracemine("import", "x.json", "x.csv", "--json", code=3).json
    assert [problem.split(": ")[0] for problem in result["problems"]] == ["x.json:2", "x.csv:5"]
    assert result["observations"] == 3


@pytest.mark.parametrize("pack", [lambda data: data[:-20], lambda data: gzip.compress(data)[:-30]])
def test_a_download_that_was_cut_short_keeps_its_whole_rows(pack):
    filler = [ROWS[0] | {"traceId": f"other-{number}"} for number in range(300)]
    Path("cut").write_bytes(pack(json.dumps([*ROWS, *filler]).encode()))
    tracemine("import", "cut", code=3)
    assert_cached()


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (b"", "holds no rows"),
        (b"name,age\nAda,36\n", "not a Langfuse export"),
        (lines(ROWS).encode("utf-16"), "save it as UTF-8"),
        (b"PAR1 and no more", "not valid Parquet"),
        (b"\x1f\x8b and no more", "gzip data is damaged"),
        (b"{}\n" * 5000, "gave up after 1,000 bad rows"),
    ],
    ids=range(6),
)
def test_a_file_with_nothing_readable_is_refused(content, advice):
    Path("x").write_bytes(content)
    assert advice in tracemine("import", "x", code=2).err


def test_a_missing_path_stops_the_import_before_it_starts():
    assert "nowhere does not exist" in tracemine("import", write("x.jsonl", ROWS), "nowhere", code=2).err
    assert not Path(".tracemine").exists()


@pytest.mark.parametrize("start", ['{"input": "', " ", "id,startTime\n"])
def test_a_gzip_bomb_is_refused_at_the_row_limit(start, monkeypatch):
    for module in (export_files, export_files):
        monkeypatch.setattr(module, "ROW_BYTES", 2**20)
    Path("bomb.gz").write_bytes(gzip.compress(start.encode() + b" " * 2**23))
    assert "a row is over" in tracemine("import", "bomb.gz", code=2).err


def test_values_that_strict_json_forbids_are_kept():
    odd = '{"n": NaN, "half": "\\ud83d", "big": ' + "9" * 5000 + ', "deep": ' + "[" * 180 + "]" * 180 + "}"
    row = json.dumps(rows(tool("odd", odd, "fine", metadata="ODD"))[0]).replace('"ODD"', odd)
    tracemine("import", write("x.jsonl", row))
    args = tracemine("show", "trace-1", "--json").json["tool_calls"][0]["args"]
    assert (args["n"], args["half"], args["big"]) == ("NaN", "\ufffd", "9" * 5000)


values = st.recursive(
    st.none() | st.integers() | st.text() | st.just("x" * 70_000),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "data"]), inner),
    max_leaves=4,
)


@given(st.lists(values, max_size=5), st.sampled_from([None, 0, 2]), st.sampled_from(["lines", "array", "page"]))
def test_streaming_reads_what_a_whole_parse_would(drawn, indent, layout):
    items = [{"id": number, "value": value} for number, value in enumerate(drawn)]
    documents = {"lines": items, "array": [items], "page": [{"data": items}]}[layout]
    text = "\n".join(json.dumps(document, indent=indent) for document in documents)
    read = list(export_files._json_documents(io.StringIO(text)))
    assert [value for _, value in read] == items
    assert all("{" in text.split("\n")[line - 1] for line, _ in read)


@pytest.mark.parametrize(("cell", "cost"), [("0,125", 0.125), ("1,5", 1.5), ("$2.50", 2.5), ("n/a", None)])
def test_figures_from_a_spreadsheet_are_read(cell, cost):
    tracemine("import", write("x.csv", table([ROWS[0] | {"totalCost": cell, "inputUsage": "1,250"}], delimiter=";")))
    shown = tracemine("show", "trace-1", "--json").json
    assert (shown["cost"], shown["input_tokens"]) == (cost, 1250)


def test_an_ambiguous_cost_is_named():
    write("x.csv", table([ROWS[0] | {"totalCost": "1,250"}, ROWS[1] | {"totalCost": "1"}]))
    [problem] = tracemine("import", "x.csv", "--json", code=3).json["problems"]
    assert problem.startswith("x.csv:2: totalCost is ambiguous")


@pytest.mark.parametrize("around", ["```json\n{}\n```\n", "```\r\n{}\r\n```", "// Monday's\n{}\n# the end\n"])
@pytest.mark.parametrize("text", [json.dumps(ROWS, indent=2), "\n".join(map(json.dumps, ROWS))], ids=["json", "jsonl"])
def test_a_fence_or_a_note_around_the_rows_changes_nothing(around, text):
    write("pasted.json", around.format(text))
    assert "3 observations" in tracemine("import", "pasted.json").out


@pytest.mark.parametrize(("slip", "cause"), [(",\n}", "a trailing comma"), (",\n  // why\n}", "a comment")])
def test_a_slip_inside_a_row_is_named(slip, cause):
    write("edited.json", json.dumps(ROWS[0]) + "\n" + json.dumps(ROWS[1])[:-1] + slip)
    assert f"edited.json:2: not valid JSON ({cause}" in tracemine("import", "edited.json", code=3).err
