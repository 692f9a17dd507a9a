"""The keys and values in YAML, Python reprs, XML, HTML, rows and commands, each with its place in the text.

Every reader gives records, whose keys then mean what they would in JSON. What is cut off counts as far as it parses.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from html.parser import HTMLParser
from itertools import accumulate
from typing import Any, NamedTuple

import yaml

from tracemine import limits
from tracemine.privacy.code import parsed
from tracemine.privacy.keyed import Pair
from tracemine.privacy.meaning import Keys, is_sum

Span = tuple[int, int]

_YAML = re.compile(r"""\s*[\[{][\s\[{]*["']\w[^\n]{0,60}["']:|(?:---\s|[ -]*[a-z_][\w-]*:(?: |\r?\n))""")
_YAML_LINES = re.compile(r"^[ -]*[a-z_][\w-]*:(?: .*)?\n(?:(?:[ -].*|[a-z_][\w-]*:(?: .*)?)?(?:\n|\Z))++", re.MULTILINE)
_NOT_DATA = re.compile(r"[\w.]+[\[(].*|.*[;,{]|int|bool|float|number|boolean|bytes|any|text|required|optional", re.I)
_CELL = re.compile(r"""\s*(?:[bN]?'((?:[^'\\\n]|\\.|'')*+)'|"((?:[^"\\\n]|\\.)*+)"|([\w.+-]++(?:\([^()]*\))?))\s*""")
_ROW = re.compile(rf"\((?<!\w.)(?:{_CELL.pattern},){{1,200}}+(?:{_CELL.pattern})?\)")
_INSERT = re.compile(r"[Ii](?<!\w.)(?i:nsert\s+into\s+([\w.`\"]+)\s*\(([^()]{1,2000})\)\s*values)")
_INNER = re.compile(r"(?:\s*+<[^<>]*>)*+\s*+([^<>]*?)\s*+(?:<[^<>]*>\s*+)*+")
_FLAG = re.compile(r"""(?<!\S)--([a-z][\w-]{1,40}) (?:"([^"\n]{1,200})"|'([^'\n]{1,200})'|([^\s"'$<-]\S{0,200}))""")


class Record(NamedTuple):
    owner: str
    """The key, tag, class or table that it stands under."""
    fields: list[tuple[str, Span]]


def find_fields(text: str, keys: Keys, selected: Sequence[str]) -> Iterator[Pair]:
    """`selected` are the table and columns of the last query, which rows without headings answer."""
    for owner, fields in _records(text, selected):
        meanings = keys.of_object(tuple(name for name, _ in fields), owner, keys.of(owner))
        for (name, (start, end)), meaning in zip(fields, meanings, strict=True):
            # As in JSON, a bare number under a vague key is a sum or a count.
            if (
                meaning
                and not is_sum(name, text[start:end])
                and not (meaning in ("record", "party") and re.fullmatch(r"\d{1,5}|\d+\.\d+", text[start:end]))
            ):
                yield Pair(start, end, meaning)


def _records(text: str, selected: Sequence[str]) -> Iterator[Record]:
    if ":" in text and _YAML.match(text):
        yield from _in_yaml(text, 0, len(text))
    elif ": " in text and "\n" in text:
        yield from (record for block in _YAML_LINES.finditer(text) for record in _in_yaml(text, *block.span()))
    if "=" in text and re.match(r"\[?[\w.]+\(\w+=", text):
        yield from _in_calls(text)
    if "</" in text or "/>" in text or "<input" in text:
        yield from _Markup(text).records
    if "(" in text and "," in text and ("'" in text or '"' in text):
        yield from _in_rows(text, selected)
    for flag in _FLAG.finditer(text) if " --" in text else ():
        yield Record("", [(flag[1], flag.span(flag.lastindex or 0))] if not flag[0].split()[1].isupper() else [])


def _ascii(text: str) -> str:
    """Parsers count bytes, and refuse control characters."""
    return re.sub(r"[^\t\r\n -~]", "x", text)


def _in_yaml(text: str, offset: int, end: int) -> list[Record]:
    records: list[Record] = []
    opened: list[tuple[Record, bool]] = [(Record("", []), False)]
    key: str | None = None
    # Without the marker, the parser looks ahead for a key, and gives nothing of a line that is cut off.
    marker = "--- " * text.startswith(("{", "["), offset)
    source, offset = marker + _ascii(text[offset:end]), offset - len(marker)
    with suppress(yaml.YAMLError):
        for event in yaml.parse(source, Loader=yaml.CSafeLoader):
            record, is_mapping = opened[-1]
            if isinstance(event, yaml.ScalarEvent):
                marks: Any = event.start_mark, event.end_mark
                quoted = event.style in ("'", '"')
                start, stop = offset + marks[0].index + quoted, offset + marks[1].index - quoted
                if is_mapping and key is None:
                    key = text[start:stop]
                    continue
                # A line of a form that has prose after its label is no key, and `token: Optional[str]` no value.
                name = key if key is not None else record.owner
                if quoted or not (event.style or " " in name or _NOT_DATA.fullmatch(text, start, stop)):
                    fields = record.fields if is_mapping else []
                    fields.append((name, (start, stop)))
                    records += [] if is_mapping else [Record("", fields)]
            elif isinstance(event, yaml.CollectionStartEvent):
                if len(opened) > limits.NESTING:
                    break
                records.append(Record(record.owner if key is None else key, []))
                opened.append((records[-1], isinstance(event, yaml.MappingStartEvent)))
            elif isinstance(event, yaml.CollectionEndEvent):
                opened.pop()
            key = None
    return records


def _in_calls(text: str) -> Iterator[Record]:
    plain = _ascii(text)
    tree, lines = parsed(plain), [0, 0, *accumulate(map(len, plain.splitlines(keepends=True)))]

    def span(node: Any) -> Span:
        quoted = isinstance(node.value, str)
        return lines[node.lineno] + node.col_offset + quoted, lines[node.end_lineno] + node.end_col_offset - quoted

    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)) if tree else ():
        fields = [(word.arg or "", span(word.value)) for word in call.keywords if isinstance(word.value, ast.Constant)]
        yield Record(getattr(call.func, "id", ""), fields)


def _in_rows(text: str, selected: Sequence[str]) -> Iterator[Record]:
    """Yield the tuples of an INSERT or a result. Their columns are named there, in a first row, or by the query."""
    (table, *columns), done = selected or [""], 0
    for row in _ROW.finditer(text):
        if insert := _INSERT.search(text, done, row.start()) or _INSERT.search(text, done, row.end() + 8):
            table, columns = insert[1].strip('`"'), [name.strip(' \n`"') for name in insert[2].split(",")]
            if insert.end() > row.start():
                continue
        cells = [cell.span(cell.lastindex or 0) for cell in _CELL.finditer(text, row.start() + 1, row.end() - 1)]
        values = [text[start:end] for start, end in cells]
        if not done and all(re.fullmatch("[a-z_]+", value) for value in values):
            columns = values
        elif len(cells) == len(columns):
            yield Record(table, list(zip(columns, cells, strict=True)))
        done = row.end()


class _Markup(HTMLParser):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.records = [Record("", [])]
        self._text, self._lines = text, [0, 0, *accumulate(len(line) + 1 for line in text.split("\n"))]
        self._open: list[tuple[str, int, Record]] = [("", 0, self.records[0])]
        self._headings: list[str] = []
        self._cells: list[tuple[str, Span]] = []
        with suppress(AssertionError):  # What it raises for a declaration that it cannot read.
            self.feed(text)

    @property
    def _place(self) -> int:
        line, column = self.getpos()
        return self._lines[line] + column

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        start, written = self._place, self.get_starttag_text() or ""
        given = {name: value for name, value in attrs if value and value in written}
        places = {name: start + written.rindex(value) for name, value in given.items()}
        fields = [(name, (at, at + len(given[name]))) for name, at in places.items()]
        label = given.get("name") or given.get("key") or given.get("id")
        if "value" in given and label:
            fields = [(label, dict(fields)["value"])]
        self.records.append(Record(written[1 : len(tag) + 1].rpartition(":")[2], fields))
        self._headings = [] if tag == "table" else self._headings
        if len(self._open) < limits.NESTING and tag not in ("br", "img", "input", "meta", "link", "hr"):
            self._open.append((tag, start + len(written), self.records[-1]))

    def handle_endtag(self, tag: str) -> None:
        if all(tag != name for name, *_ in self._open):
            return
        while (element := self._open.pop())[0] != tag:
            pass
        _, start, record = element
        inner = _INNER.fullmatch(self._text, start, self._place) if self._place - start < 500 else None
        span = inner.span(1) if inner else (start, start)
        if tag in ("th", "td", "dt", "dd"):
            self._cells.append((tag, span))
        elif span == (start, self._place):
            self._open[-1][2].fields.append((record.owner, span))
        if tag in ("tr", "dd"):
            cells, self._cells = self._cells, []
            names = [self._text[slice(*span)] for kind, span in cells if kind in ("th", "dt")]
            values = [span for kind, span in cells if kind in ("td", "dd")]
            self._headings = self._headings if values else names
            if len(names := names or self._headings) == len(values):
                self.records.append(Record("", list(zip(names, values, strict=True))))
