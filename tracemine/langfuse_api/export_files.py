"""Export files, recognised by their content: JSON, JSON Lines, CSV or Parquet, gzipped or not. All of them stream."""

import codecs
import csv
import gzip
import io
import json
import re
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from tracemine.errors import InputError
from tracemine.limits import MB, ROW_BYTES
from tracemine.models.trace import Observation, Score
from tracemine.text import integer
from tracemine.traces.extraction.dialects.vendors import unflattened
from tracemine.traces.rows import PRINTED_BYTES, Events, RowError, field_name, read_row, rows_in
from tracemine.traces.values import parsed, unpacked

STDIN = Path("-")

_SUFFIX = re.compile(r"\.(json|jsonl|ndjson|csv|tsv|parquet)(\.gz)?$", re.IGNORECASE)
_JSON = re.compile(r'\s*(?:[\[{]|"[\[{]+(?:\\n| )*[\\{])')  # It may have been encoded twice.
_PYTHON = re.compile(r"\s*(?:[\[{\s]*\{\s*'\w+': |(?:data=)?\[?[A-Z]\w*\(\s*\w+=|id=')")
_SPREAD = ("input.", "output.", "metadata.", "usage.")
_BAD_ROWS_IN_A_RUN = 1000

Documents = Iterator[tuple[int, Any]]
"""Each document with the line it starts on. A RowError stands for one that could not be parsed."""

_TOO_LARGE = f"a row is over {ROW_BYTES // MB} MB, so the rest of the file was not read"

_CHUNK = 64 * 1024
_DECODER = json.JSONDecoder(parse_constant=str, parse_int=integer)
_BETWEEN_ROWS = re.compile(r"(?:[\s,\ufeff]+|(?:```|//|#)[^\n]*\n|```\Z)*+")
"""A note or the fence of a pasted block cannot be part of a row here, so it is passed over too."""
_ROWS = r'\s*"(?:data|traces|observations|scores)"\s*:\s*\['
_LIST_OF_ROWS = re.compile(rf"\[|\{{{_ROWS}")
_PAGE_GOES_ON = re.compile(rf"\s*(?:(?P<ends>\}})|,(?P<rows>(?={_ROWS}))?)")


@dataclass(frozen=True)
class BadRow:
    path: Path
    line: int | None
    """None when the fault is the whole file's. In Parquet, the row's number."""
    reason: str

    def __str__(self) -> str:
        return f"{'stdin' if self.path == STDIN else self.path}{f':{self.line}' if self.line else ''}: {self.reason}"


def files_in(path: Path) -> list[Path]:
    """Return the path itself, or for a folder, the export files at any depth in it."""
    if path == STDIN or not path.is_dir():
        if path != STDIN and not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        return [path]
    found = [
        file
        for file in sorted(path.rglob("*"))
        if _SUFFIX.search(file.name)
        and file.is_file()
        # A blob-storage export keeps lists of its own files in manifests/.
        and not any(part.startswith(".") or part == "manifests" for part in file.relative_to(path).parts)
    ]
    if not found:
        raise InputError(f"{path} holds no JSON, JSONL, CSV or Parquet file. Name the folder that has the export.")
    return found


def read_file(path: Path) -> Iterator[Observation | Score | BadRow]:
    """Yield all that a file holds. A fault costs only its own row, or if it must, the rest of the file."""
    line = None
    try:
        with ExitStack() as stack:
            bad_in_a_run, events = 0, Events()
            for line, document in chain(_documents(path, stack), events.rows()):
                for row in rows_in(document):
                    try:
                        if isinstance(row, RowError):
                            raise row
                        if Events.kind(row):
                            events.add(row, line)
                            continue
                        yield from read_row(row)
                        bad_in_a_run = 0
                    except RowError as error:
                        yield BadRow(path, line, str(error))
                        if (bad_in_a_run := bad_in_a_run + 1) == _BAD_ROWS_IN_A_RUN:
                            raise InputError(f"gave up after {bad_in_a_run:,} bad rows in a run") from None
    except UnicodeDecodeError:
        yield BadRow(path, None, f"not UTF-8 text{_after(line)}; save it as UTF-8")
    except (EOFError, zlib.error, gzip.BadGzipFile):
        yield BadRow(path, None, f"the gzip data is damaged or cut short{_after(line)}; download it again")
    except OSError as error:
        yield BadRow(path, None, f"cannot be read: {error.strerror or error}")
    except RecursionError:
        yield BadRow(path, line, "nested too deeply")
    except InputError as error:
        yield BadRow(path, None, str(error))


def _after(line: int | None) -> str:
    return f" after line {line}" if line else ""


def _documents(path: Path, stack: ExitStack) -> Documents:
    file: Any = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
    if path == STDIN or not file.seekable():
        # The format is told by looking ahead, and Parquet is read from its end.
        source, file = file, stack.enter_context(TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(source, file)
        file.seek(0)
    if file.peek(2)[:2] == b"\x1f\x8b":
        file = gzip.GzipFile(fileobj=file)
    if file.peek(4)[:4] == b"PAR1":
        return _parquet_rows(file)
    text = stack.enter_context(io.TextIOWrapper(file, encoding="utf-8-sig", newline=""))
    head = list(io.StringIO(codecs.getincrementaldecoder("utf-8-sig")().decode(file.peek(_CHUNK)), newline=""))
    if _PYTHON.match("".join(head)):
        return _printed_rows(text)
    for number, line in enumerate(head):
        if _JSON.match(line):
            return _json_documents(text)
        if separator := _separator(line):
            return _csv_rows(text, number, separator)
    if not "".join(head).strip():
        return _json_documents(text)
    raise InputError("not a Langfuse export: expected JSON, Parquet, or CSV with id and startTime columns")


def _printed_rows(text: IO[str]) -> Documents:
    """Yield each value that Python printed. One goes on while its lines are indented, as pprint's are."""
    start, held, size = 1, [""], 0
    for number, line in enumerate(chain(_lines(text), ["end"]), 1):
        if line[0] not in " \t\r\n])}":
            if source := "".join(held).strip():
                yield start, source
            start, held, size = number, [], 0
        held.append(line)
        if (size := size + len(line)) >= PRINTED_BYTES:
            raise InputError(f"a printed value is over {PRINTED_BYTES // MB} MB; save the rows as JSON")


def _separator(line: str) -> str | None:
    """Return what separates the columns, if this line is an export's header."""
    for separator in ",;\t|":
        names = {field_name(cell) for cell in line[:4096].split(separator)}
        if len(names & {"id", "traceid"}) + (not names.isdisjoint(("starttime", "timestamp"))) > 1:
            return separator
    return None


def _csv_rows(text: IO[str], skipped: int, separator: str) -> Documents:
    csv.field_size_limit(ROW_BYTES)
    reader = csv.reader(islice(_lines(text), skipped, None), delimiter=separator, skipinitialspace=True, strict=True)
    header: list[str] = []
    blank = 0
    while blank < ROW_BYTES // 64:
        line = skipped + reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if "field limit" in str(error):
                raise InputError(_TOO_LARGE) from None
            yield line, RowError(f"not valid CSV ({error})")
            continue
        if not any(map(str.strip, cells)):
            blank += 1
        elif not header:
            header = [name.strip() for name in cells]
        elif len(cells) < len(list(filter(None, header))) or any(cells[len(header) :]):
            yield line, RowError(f"the header has {len(header)} columns and this row has {len(cells)}")
        elif cells != header:  # Files that were joined end to end repeat it.
            yield line, _csv_row(header, cells)
    raise InputError("gave up after millions of blank rows")


def _csv_row(header: list[str], cells: list[str]) -> dict[str, Any]:
    row = {name: cell.strip() for name, cell in zip(header, cells, strict=False) if name}
    if row.get("id", "").startswith('"'):
        # Older versions of Langfuse write every cell as JSON, strings and nulls included.
        return {name: None if cell == "null" else unpacked(cell) for name, cell in row.items()}
    # A data frame spreads an object over columns such as input.question.
    spread = {name: parsed(cell) for name, cell in row.items() if cell and name.startswith(_SPREAD)}
    return row | unflattened(spread) if spread else row


def _lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(ROW_BYTES):
        if len(line) == ROW_BYTES:
            raise InputError(_TOO_LARGE)
        yield line


def _parquet_rows(file: IO[bytes]) -> Documents:
    try:
        import pyarrow
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise InputError("Parquet needs an extra: pip install 'tracemine[parquet]'") from None
    try:
        batches = ParquetFile(file, buffer_size=_CHUNK, pre_buffer=False).iter_batches(
            batch_size=256, use_threads=False
        )
        yield from enumerate(chain.from_iterable(map(_parquet_batch, batches)), 1)
    except (pyarrow.ArrowException, ValueError) as error:
        raise InputError(f"not valid Parquet ({error}); download it again") from None


def _parquet_batch(batch: Any) -> Iterator[Any]:
    for row in batch.to_pylist(maps_as_pydicts="lossy"):
        row = {name: cell.decode() if isinstance(cell, bytes) else cell for name, cell in row.items()}
        too_large = sum(len(cell) for cell in row.values() if isinstance(cell, str)) > ROW_BYTES
        yield RowError(_TOO_LARGE) if too_large else row


def _json_documents(text: IO[str]) -> Documents:
    """Yield each value with the line it starts on, and a RowError in place of one that is not valid JSON.

    The text is JSON Lines, one large array, an API page, or several of those end to end. Streaming parsers stop for
    good at the first fault and cannot say on which line it was, so this feeds the standard decoder one value at a time.
    """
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


def _cause(error: json.JSONDecodeError) -> str:
    near = error.doc[max(error.pos - 200, 0) : error.pos + 1].rstrip(), error.doc[error.pos : error.pos + 200]
    if re.search(r",\s*[\]}]$", near[0]) or re.match(r",\s*[\]}]", near[1]):
        return "a trailing comma before a closing bracket; remove it"
    if near[1].startswith(("//", "/*", "#")):
        return "a comment, which JSON does not allow; remove it"
    return error.msg.removesuffix(" at").lower()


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
        raise InputError(_TOO_LARGE)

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
                    return self._skip_row(f"not valid JSON ({_cause(error)})")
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
        raise InputError(_TOO_LARGE)

    def _read_on(self) -> bool:
        """Double what is in view, so that a long row is parsed only a few times. False at the end of the file."""
        held = len(self.text) - self.at
        if held >= ROW_BYTES:
            raise InputError(_TOO_LARGE)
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
