"""JSON files read a row at a time: JSON Lines, one large array, an API page, or several of those end to end.

Streaming parsers stop for good at the first fault and cannot say on which line it was, so this feeds the standard
decoder one value at a time.
"""

import json
import re
import zlib
from collections.abc import Iterator
from typing import IO, Any

from tracemine.errors import InputError
from tracemine.limits import MB, ROW_BYTES
from tracemine.traces.extraction.values import integer
from tracemine.traces.rows import RowError

TOO_LARGE = f"a row is over {ROW_BYTES // MB} MB, so the rest of the file was not read"

_CHUNK = 64 * 1024
_DECODER = json.JSONDecoder(parse_constant=str, parse_int=integer)
_BETWEEN_ROWS = re.compile(r"[\s,\ufeff]*")
_ROWS = r'\s*"(?:data|traces|observations|scores)"\s*:\s*\['
_LIST_OF_ROWS = re.compile(rf"\[|\{{{_ROWS}")
_PAGE_GOES_ON = re.compile(rf"\s*(?:(?P<ends>\}})|,(?P<rows>(?={_ROWS}))?)")


def json_documents(text: IO[str]) -> Iterator[tuple[int, Any]]:
    """Yield each value with the line it starts on, and a RowError in place of one that is not valid JSON."""
    window = _Window(text)
    closers: list[str] = []
    while window.skip_blanks():
        if closers and window.text[window.at] == "]":
            window.advance(window.at + 1)
            if closers.pop() == "}":
                window.leave_page()
        elif len(closers) < 2 and (opening := _LIST_OF_ROWS.match(window.text, window.at)):
            closers.append("]" if opening[0] == "[" else "}")
            window.advance(opening.end())
        else:
            yield window.line, (value := window.decode())
            if isinstance(value, RowError) and not window.text[window.at :][:1]:
                closers.clear()
    if window.failure:
        raise window.failure
    if closers:
        yield window.line, RowError("the file ends in the middle of a list; download it again")


class _Window:
    """The part of a file that is in memory, and a position in it."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self._indent = 0
        self.text, self.at, self.line = "", 0, 1
        self.failure: Exception | None = None
        """Why the file ended early. It is raised once the rows before it have been read."""

    def advance(self, to: int) -> None:
        if lines := self.text.count("\n", self.at, to):
            self.line += lines
            self._indent = to - self.text.rfind("\n", self.at, to) - 1
        self.at = to

    def skip_blanks(self) -> bool:
        """Move to the next value, with a little of what follows in view, and tell whether there is one."""
        for _ in range(ROW_BYTES // _CHUNK):
            self.advance(_BETWEEN_ROWS.match(self.text, self.at).end())  # type: ignore[union-attr]
            if len(self.text) - self.at > 1024 or not self._read_on():
                return self.at < len(self.text)
        raise InputError(TOO_LARGE)

    def leave_page(self) -> None:
        """After a page's list of rows, read whatever else it holds as an object of its own."""
        if rest := _PAGE_GOES_ON.match(self.text, self.at):
            self.advance(rest.end())
            if rest["ends"] is None:
                # An empty list of rows marks the rest as part of a page, in which other keys are no fault.
                opening = '{"":0,"data":[],' if rest["rows"] is None else "{"
                self.text, self.at = opening + self.text[self.at :], 0

    def decode(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.at)
            except json.JSONDecodeError as error:
                is_cut_short = error.msg.startswith("Unterminated") or len(self.text) - error.pos < 16
                if not (is_cut_short and self._read_on()):
                    return self._skip_row(f"not valid JSON ({error.msg.removesuffix(' at').lower()})")
            except RecursionError:
                return self._skip_row("nested too deeply")
            else:
                self.advance(end)
                return value

    def _skip_row(self, reason: str) -> RowError:
        """Move to the next line on which a row begins as deeply indented as this one."""
        next_row = re.compile(rf"\n[ \t]{{0,{self._indent}}}(?=\{{)")
        for _ in range(ROW_BYTES // _CHUNK):
            if found := next_row.search(self.text, self.at):
                self.advance(found.end())
                return RowError(reason)
            self.advance(max(self.at, len(self.text) - 256))
            if not self._read_on():
                self.advance(len(self.text))
                return RowError(f"{reason}; no row after it could be found")
        raise InputError(TOO_LARGE)

    def _read_on(self) -> bool:
        """Double what is in view, so that a long row is parsed only a few times. False at the end of the file."""
        held = len(self.text) - self.at
        if held >= ROW_BYTES:
            raise InputError(TOO_LARGE)
        pieces: list[str] = []
        try:
            for _ in range(max(_CHUNK, min(held, ROW_BYTES - held)) // 4096):
                if self.failure or not (piece := self._file.read(4096)):
                    break
                pieces.append(piece)
        except (UnicodeDecodeError, EOFError, OSError, zlib.error) as error:
            self.failure = error
        if pieces:
            self.text, self.at = "".join([self.text[self.at :], *pieces]), 0
        return bool(pieces)
