"""Keys and their values in text that is not JSON: cut-off JSON, a Python repr, a log line, a URL, XML, or a table."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tracemine.privacy.meaning import PUBLIC, Keys, Meaning

_PAIR = re.compile(
    r"""(?<![\w-])([\w-]{2,40}+)(?:
        \\{0,7}["']?\ ?[:=]\ ?\\{0,7} (?: "([^"\\\n\0]{1,200}) | '([^'\\\n\0]{1,200})' )
        | =([^\s&,;"'<>()\0]{1,200}) | >([^<\n\0]{1,200})</
    )""",
    re.VERBOSE,
)
_HEADING = r"""[ *"]*+(?!and |or )(?:[\w#.'/()-]++[ *"]*+){0,6}+"""
_HEADINGS = re.compile(rf"^{_HEADING}([,;\t|]){_HEADING}(?:\1{_HEADING})*+\r?\n", re.MULTILINE)


class Pair(NamedTuple):
    """Where a value is, and what its key means."""

    start: int
    end: int
    meaning: Meaning | None


def find_pairs(text: str, keys: Keys) -> Iterator[Pair]:
    if "=" in text or "</" in text or (":" in text and ('"' in text or "'" in text)):
        for pair in _PAIR.finditer(text):
            yield Pair(*pair.span(pair.lastindex or 0), keys.of(pair[1]))


def find_cells(text: str, keys: Keys) -> Iterator[Pair]:
    """Yield the cells of CSV and Markdown tables. The csv module would not say where in the text they are."""
    place, text = 0, re.sub(r"\r(?!\n)", "\n", text)
    while table := _HEADINGS.search(text, place):
        separator, place = table[1], table.end()
        meanings = keys.of_object(tuple(name.strip(' *"\r\n') for name in table[0].split(separator)), "", None)
        # The clauses of a sentence look like headings too, but few of them mean anything.
        if sum(map(bool, meanings)) < (2 if ", " in table[0] else 1):
            continue
        for row in _rows(text, place, separator):
            place = row[-1][1]
            # A stray separator shifts the cells, and must not move a phone under "SKU".
            cells = (Pair(*cell, meaning) for cell, meaning in zip(row, meanings, strict=False))
            yield from (cell for cell in cells if len(row) == len(meanings) or cell.meaning not in PUBLIC)


def _rows(text: str, start: int, separator: str) -> Iterator[list[tuple[int, int]]]:
    """Yield where each row's cells are, up to the first line that has text but no separator."""
    cells = re.compile(rf'(?: *+"((?:[^"]|""){{0,2000}}+)" *+\r?|[ *]*+([^{separator}\n]*+))(?:([{separator}])|\n|\Z)')
    row = []
    for cell in cells.finditer(text, start):
        group = 1 if cell[1] is not None else 2
        row.append((cell.start(group), cell.start(group) + len(cell[group].rstrip(" *\r"))))
        if not cell[3]:
            if len(row) == 1 and cell[group].strip():
                return
            yield row
            row = []
