import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import tracemine, write
from tracemine.cases.case import Case
from tracemine.cases.files import case_yaml, load_cases, read_cases
from tracemine.cases.writing import update_case
from tracemine.cases.yaml_text import YamlError, dump_yaml, parse_yaml
from tracemine.models.conversation import Reply, to_chat

CASE = "id: a\ninput: שלום\nmust_include: [hi]\n"
TEXT = st.text(st.characters(codec="utf-8")) | st.sampled_from(["no", "007", "1e3", "2027-01-02", "<<", "~", "1:30"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=4),
)


def only_case(path):
    [entry] = load_cases([path])
    return entry.case


@given(st.dictionaries(TEXT, VALUES, min_size=1))
def test_what_is_written_reads_back_the_same(value):
    assert parse_yaml(dump_yaml(value)) == value


@given(st.text(" \na#:-"))
def test_prose_with_stray_spaces_is_written_as_a_block_and_reads_back(text):
    written = dump_yaml({"input": f"{text}a \nb{text}"})
    assert "\\" not in written
    assert parse_yaml(written) == {"input": f"{text}a \nb{text}"}


@given(st.text("ab:-[]{}&*!|>'\"#,? \n\t%<1\x00"))
def test_any_text_is_parsed_or_refused_with_a_line(text):
    try:
        json.dumps(parse_yaml(text))
    except YamlError as error:
        assert 1 <= error.line <= text.count("\n") + 2


@pytest.mark.parametrize("text", ["\ufeff" + CASE, CASE.replace("\n", "\r\n"), f"---\n\n{CASE}\n# end\n---\n"])
def test_a_file_reads_the_same_however_it_was_saved(project, text):
    write("golden/A.YML", text)
    assert only_case(project / "golden") == Case(id="a", input="שלום", must_include=["hi"])


def test_bare_words_dates_and_numbers_keep_their_spelling():
    text = "id: 7\ninput: 41822\nmust_include: [no, 19.90, 007, 2027-01-02]\nstate: {70315: 19.90}\ncritical: yes\n"
    case = only_case(write("a.yaml", text))
    assert (case.id, case.input, case.critical) == ("7", "41822", True)
    assert case.must_include == ("no", "19.90", "007", "2027-01-02")
    assert parse_yaml(case_yaml(case))["state"] == {"70315": 19.9}


def test_jsonl_allows_blank_lines_and_line_separators_in_strings():
    lines = (
        '\ufeff{"id": "a", "input": "x\u2028y", "must_include": [19.90]}\r\n\r\n{"id": "b", "input": "z", "equals": 0}'
    )
    a, b = load_cases([write("cases.jsonl", lines)])
    assert (a.case.input, a.case.must_include, b.line, b.case.named_checks) == ("x\u2028y", ("19.90",), 3, ["equals"])


def test_history_may_be_written_in_chat_form():
    call = {"id": "call_2", "type": "function", "function": {"name": "find", "arguments": '{"n": 1}'}}
    history = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_2", "content": '{"ok": true}'},
    ]
    case = only_case(write("a.yaml", {"id": "a", "input": "x", "equals": "y", "history": history}))
    assert to_chat(case.history) == history


BOMB = "a: &a [x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 8)}]\n" for old, new in zip("abcdefghij", "bcdefghijk", strict=True)
)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", CASE + "must_cal: [x]\n", "a.yaml:4: must_cal: unknown key; did you mean must_call?"),
        ("a.yaml", CASE + "must_call:\n  - x\n  - {name: y, times: many}\n", "a.yaml:6: must_call.1.times"),
        ("a.yaml", CASE + "must_include: [b]\n", "a.yaml:4: must_include appears twice"),
        ("a.yaml", CASE + "must_match: '('\n", "is not a regular expression"),
        ("a.yaml", CASE + "must_be_json: {type: thing}\n", "is not a JSON Schema"),
        ("a.yaml", CASE + "must_not_include: ['']\n", "would check nothing"),
        ("a.yaml", CASE + "must_not_call: [*_order]\n", "put the value in quotes"),
        ("a.yaml", CASE + "state: !!python/object:os.system {}\nrubric: !x y\n", "put the value in quotes"),
        ("a.yaml", CASE + "---\n" + CASE, "one case a file"),
        ("a.yaml", "id: a\ninput: x\nmust_include: []\n", "no checks"),
        ("a.yaml", "id: a\n\tinput: x\n", "a.yaml:2: a tab indents"),
        ("a.yaml", "id: a\ninput: [x\n", "not valid YAML"),
        ("a.yaml", "id:\xa0a\ninput: x\n", "no-break space"),
        ("a.yaml", f"```yaml\n{CASE}```\n", "Markdown fence"),
        ("a.yaml", "", "expected one case"),
        ("a.yaml", "a: " + "[" * 100_000, "a.yaml:1: "),
        ("a.yaml", "a: " + "[" * 101 + "]" * 101, "nested more than 100"),
        ("a.yaml", BOMB, "aliases included"),
        ("a.jsonl", '\n{"id": "a",\n', "a.jsonl:2: not valid JSON"),
        ("a.jsonl", '{"id": "a", "id": "b"}', "id appears twice"),
        ("a.jsonl", '{"id": "a", "input": "x", "equals": "\\ud83d"}', "half a character"),
        ("a.jsonl", '{"id": "a", "input": "x", "equals": NaN}', "NaN is not JSON"),
        ("a.jsonl", "[" * 100_000, "nested more than 100"),
        ("a.jsonl", '{"id": "a", "input": "x", "equals": 1}\n' * 2, "a.jsonl:2: the id a is also at golden/a.jsonl:1"),
    ],
    ids=lambda value: value[:30],
)
def test_a_malformed_case_stops_the_run_with_its_file_and_line(monkeypatch, name, text, message):
    monkeypatch.setenv("AGENT_URL", "http://127.0.0.1:1")
    write(f"golden/{name}", text)
    assert message in tracemine("run", code=2).err


def test_an_emptied_file_does_not_drop_out_of_the_gate(monkeypatch):
    monkeypatch.setenv("AGENT_URL", "http://127.0.0.1:1")
    write("golden/more.jsonl", "\n")
    assert "no cases" in tracemine("run", code=3).err
    write("golden/a.yaml", CASE)
    assert "more.jsonl:1: the file is empty" in tracemine("run", code=2).err


def test_a_file_in_another_encoding_is_named(project):
    (project / "a.yaml").write_text(CASE, encoding="utf-16")
    assert "Save it as UTF-8" in str(read_cases([project / "a.yaml"])[1][0])


def test_an_update_keeps_comments_and_other_lines():
    path = write(
        "a.yaml", "# Why.\nid: a\nknown_failing: true\nstand_ins:\n  - x\n# Asked.\ninput: 'y'\nequals: z  # Exact."
    )
    [stored] = load_cases([path])
    changes = {"known_failing": False, "stand_ins": ("x", "w"), "example": Reply(output="z")}
    update_case(stored, stored.case.model_copy(update=changes))
    assert path.read_text() == (
        "# Why.\nid: a\nstand_ins: [x, w]\n# Asked.\ninput: 'y'\nequals: z  # Exact.\nexample: {output: z}\n"
    )


@pytest.mark.parametrize("name", ["a.yaml", "a.jsonl"])
def test_an_update_works_on_a_case_written_as_json(name):
    [stored] = load_cases([write(name, {"id": "a", "input": "x", "equals": "y", "known_failing": True})])
    update_case(stored, stored.case.model_copy(update={"known_failing": False}))
    assert only_case(stored.path) == Case(id="a", input="x", equals="y")


@pytest.mark.parametrize(
    "result",
    [
        [{"a": 'x, "y": #z\n', "b": [1.5, None, True, "null", "é😀"]}] * 40,
        {"big": 1e22, "k" * 1100: 1},
        {"odd": "\x85\u202e\x7f"},
        "a: b, " * 50,
        "12",
    ],
)
def test_the_data_of_a_bulky_case_reads_back(result):
    value = {"input": "x\n" * 100_000, "tools": [{"name": "read", "args": {}, "result": result}] * 2}
    assert parse_yaml(dump_yaml(value, share_results=True)) == value
