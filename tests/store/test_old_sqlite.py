"""The stores keep to SQLite 3.34, which RHEL 9 ships. A newer library is made to refuse what that one lacks."""

import ast
import re
import sqlite3
from functools import partial

from tests.support import REPOSITORY, query
from tests.support.traffic import load, ranked, talk

NEWER = re.compile(
    r"\b(?:RETURNING|MATERIALIZED|STRICT|DROP COLUMN|(?:RIGHT|FULL)(?: OUTER)? JOIN|DISTINCT FROM)\b|->"
    r"|\b(?:unixepoch|timediff|format|concat(?:_ws)?|string_agg|octet_length|unhex|unistr|if|sign|json_pretty|jsonb\w*"
    r"|json_error_position|ceil(?:ing)?|floor|trunc|ln|log\d*|exp|pow(?:er)?|sqrt|mod|pi|median|percentile\w*)\("
    r"|ON CONFLICT DO UPDATE|table_list|'subsec|secure-delete|contentless_delete"
)


class Old(sqlite3.Connection):
    def execute(self, sql, *values):
        if found := NEWER.search(re.sub("--.*", "", sql)):
            raise sqlite3.OperationalError(f'near "{found[0]}": syntax error')
        return super().execute(sql, *values)


def test_traces_are_stored_changed_and_found(monkeypatch):
    monkeypatch.setattr("sqlite3.connect", partial(sqlite3.connect, factory=Old))
    load(talk("one", "Where is my lamp?", "Close."), talk("two", "Hello", "Hi."))
    load(talk("one", "Where is my kettle?", "Close."))

    assert list(ranked("--search", "kettle")) == ["one"]
    assert len(ranked()) == query("SELECT count(*) FROM trees", database="traces")[0][0] == 2


def test_no_statement_needs_a_newer_one():
    texts = [re.sub("--.*", "", path.read_text()) for path in (REPOSITORY / "tracemine").rglob("*.sql")]
    for path in (REPOSITORY / "tracemine/store").rglob("*.py"):
        texts += [str(node.value) for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant)]

    assert [found[0] for text in texts if (found := NEWER.search(text))] == []
