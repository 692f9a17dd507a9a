from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.support import query, tracemine
from tests.support.scripted_runs import run, set_up
from tracemine.cases.results import Tally
from tracemine.results.summary import passes

HOSTILE = "<script>x</script> | [a](http://127.0.0.1) ![b](c) \x1b[2J [/INST] ]]>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.links = set(), "", []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(autouse=True)
def two_runs():
    set_up(
        {
            "fine": {},
            "broke": {"equals": "right", "must_include": []},
            "down": {},
            "known": {"known_failing": True},
            HOSTILE: {},
        }
    )
    script = {"fine": "p", "broke": "p", "down": "p", "known": "f", HOSTILE: "p"}
    run(script)
    call = {"name": "look", "result": {"first_name": "Zelmira", "email": "zq81@gmail.com"}}
    leaky = {"output": "Hello Zelmira", "tool_calls": [call], "prompt_version": "v7"}
    assert "\x1b" not in run(script | {"broke": [leaky], "down": "e", HOSTILE: [{"output": HOSTILE}]}).out


@pytest.mark.parametrize("form", ["html", "markdown", "junit"])
def test_no_report_holds_what_live_tools_returned_or_a_control_code(form):
    text = tracemine("report", "--format", form).out
    assert "the answer is" in text
    assert not [leak for leak in ("Zelmira", "zq81", "\x1b") if leak in text]


def test_the_page_stands_alone_and_shows_text_as_text(project):
    tracemine("report", "--output", "out/report.HTML")
    page = Page((project / "out/report.HTML").read_text(encoding="utf-8"))
    assert "svg" in page.tags and not page.tags & {"script", "img", "link"}
    assert all(link.startswith("#") for link in page.links)
    for part in ("<script>x</script>", "1/5 pass", "regressed", "the agent is down", "v7", "max_tool_calls 12"):
        assert part in page.text
    assert "threshold" not in page.text


def test_the_page_opens_with_the_verdict_and_then_the_cases_worst_first_with_their_reasons():
    text = Page(tracemine("report", "--format", "html").out.partition("<body>")[2]).text
    parts = ["The gate fails", "broke", "the answer is", "down", "the agent is down", "known failing", "fine", "Trend"]
    assert text.split()[1:4] == ["The", "gate", "fails:"]
    assert sorted(parts, key=text.index) == parts


def test_what_there_is_no_room_for_is_left_out_whole_and_failures_get_the_room(monkeypatch):
    monkeypatch.setattr("tracemine.results.redacting._MOST_SHOWN", 15_000)
    call = {"name": "look", "args": {"email": "zq81@gmail.com"}}
    set_up({"a-fine": {}, "b": {}, "c": {}})
    run(dict.fromkeys(("a-fine", "b", "c"), "p"))
    said = {"a-fine": "right apples", "b": "wrong pears", "c": "wrong plums"}
    run({case: [{"output": f"{words} {'and so on ' * 500}", "tool_calls": [call]}] for case, words in said.items()})

    text = Page(tracemine("report", "--format", "html").out).text
    assert [words for words in said.values() if words in text] == ["wrong pears"]
    assert "tracemine trial c 1 --run" in text and "zq81" not in text
    partings = tracemine("compare", "--json").json["partings"]
    assert "@example." in partings["b"]["b"] and "zq81" not in str(partings)
    unquoted = "(no room to quote; see `tracemine trial`)"
    assert partings["c"] == {"step": 1, "a": f"answers {unquoted}", "b": f"calls look {unquoted}"}


def test_the_page_lacks_the_values_of_a_case_that_nobody_has_looked_at():
    history = [{"role": "user", "content": "Ask Quillfeather"}, {"role": "assistant", "content": "I will."}]
    set_up({"a": {"history": history, "description": "About Quillfeather", "review": ["Quillfeather"]}})
    run({"a": "f"})
    text = tracemine("report", "--format", "html").out
    assert "I will." in text and "About " in text and "Quillfeather" not in text


def test_markdown_shows_text_as_text():
    page = Page(MarkdownIt().enable("table").render(tracemine("report").out))
    assert "table" in page.tags and not page.tags & {"script", "img", "a"}
    assert "<script>x</script> | [a](http://127.0.0.1)" in page.text


def test_junit_tells_failures_errors_and_known_bugs_apart(project):
    tracemine("report", "-o", "junit.xml")
    suite = ElementTree.parse(project / "junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["5", "2", "1", "1"]


@pytest.mark.parametrize(
    ("case", "script", "path", "tags"),
    [
        ({"threshold": 0.5}, "pf", "golden", []),
        ({"threshold": 0.5}, "px", "golden", ["failure"]),
        ({"threshold": 0.5}, "pe", "golden", ["error"]),
        ({"known_failing": True}, "f", "golden/cases.jsonl", ["failure"]),
    ],
)
def test_junit_is_not_green_where_a_case_keeps_the_gate_from_holding(case, script, path, tags):
    set_up({"a": case})
    assert bool(run({"a": script}, path).code) == bool(tags)
    suite = ElementTree.fromstring(tracemine("report", "--format", "junit").out)
    assert [detail.tag for detail in suite.find("testsuite/testcase")] == tags


@pytest.mark.parametrize(
    ("gate", "script", "tag"),
    [
        ("min_pass_rate = 0.5", "f", "skipped"),
        ("max_regressions = 1", "f", "skipped"),
        ("min_pass_rate = 0.6", "f", "failure"),
        ("min_pass_rate = 0.5", "x", "failure"),
        ("min_pass_rate = 0.5", "e", "error"),
    ],
)
def test_junit_skips_a_failure_that_the_gate_allows(gate, script, tag):
    set_up({"a": {}, "b": {}}, gate)
    assert (run({"a": script, "b": "p"}).code == 0) == (tag == "skipped")
    [detail] = ElementTree.fromstring(tracemine("report", "--format", "junit").out).find("*/testcase[@name='a']")
    assert (detail.tag, "allowed by the gate" in detail.get("message")) == (tag, tag == "skipped")


def test_a_value_that_a_reason_cuts_short_does_not_leak():
    held = {"email": "zq81.longname@fastmail.com", "card": "4539 1488 0343 6467", "address": "418 Quillfeather Lane"}
    calls = [{"name": "look", "result": held}]
    replies = [
        {"output": f"{'x ' * words}{value} and so on, at some length", "tool_calls": calls}
        for value in held.values()
        for words in range(19, 28)
    ]
    set_up({"a": {"equals": "right", "must_include": []}})
    run({"a": replies})
    for form in ("html", "junit"):
        text = tracemine("report", "--format", form).out
        assert "x x x" in text and not [part for part in ("zq8", "4539 1", " 418 Q") if part in text]


@pytest.mark.parametrize("levels", [97, 101])
def test_one_deeply_nested_reply_does_not_cost_the_report(levels):
    deep = "[" * levels + "]" * levels
    set_up({"deep": {}, "broke": {}})
    run({"deep": [{"output": "wrong", "tool_calls": [{"name": "look", "args": deep}]}], "broke": "f"}, code=1)
    text = tracemine("report", "--format", "html").out
    assert "phrase missing" in text and ("withheld" in text) == (levels > 100)


def test_the_accepted_run_is_compared_with_the_one_before_and_not_with_itself():
    set_up({"fine": {}})
    run({"fine": "f"})
    tracemine("accept", "--with-failures")
    assert "1 regressed" in tracemine("report").out
    run({"fine": "p"})
    assert "Since baseline" in tracemine("report").out


def test_only_a_perfect_run_reads_as_one():
    assert [passes(Tally(passed, 6001)) for passed in (6000, 6001)] == [
        "6000/6001 pass (99.9%)",
        "6001/6001 pass (100.0%)",
    ]


def test_an_unknown_format_is_refused():
    assert "--format" in tracemine("report", "-o", "report.pdf", code=2).err


def test_a_run_cut_short_after_its_last_trial_is_green_in_no_report():
    set_up({"a": {}})
    run({"a": "p"})
    query("UPDATE runs SET finished_at = NULL")
    for form in ("html", "markdown", "junit"):
        text = tracemine("report", "--format", form).out
        assert "the run has not finished" in text and "holds" not in text


def test_compare_redacts_the_names_of_changed_tools():
    set_up({"a": {}})
    for name in ("look", "mail zq81@gmail.com"):
        run({"a": [{"output": "right", "tool_definitions": [{"name": name}]}]})
    look, mail = tracemine("compare", "--json").json["changed_tools"]
    assert (look, mail.startswith("mail "), "zq81" in mail) == ("look", True, False)
