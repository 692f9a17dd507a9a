"""A file to redact, cut into its documents: all of it for text and JSON, and each line for JSONL."""

import io
import sys
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from tracemine import limits
from tracemine.errors import InputError
from tracemine.privacy.documents import is_json

_SAMPLE = 50
"""How many lines decide whether a file is JSONL, so that a title or a cut-off row does not."""


def documents_in(path: Path | None) -> Iterator[str]:
    """Yield texts that join up to the whole file, or to standard input. JSONL is read a line at a time."""
    name = path or "Standard input"
    try:
        binary = path.open("rb") if path else sys.stdin.buffer
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    with io.TextIOWrapper(binary, encoding="utf-8-sig", newline="\n") as stream:
        try:
            for document in _cut(stream):
                if len(document) > limits.REDACT_BYTES:
                    raise InputError(
                        f"{name} holds a document of over {limits.REDACT_BYTES // limits.MB} MB. Split it."
                    )
                if "\0" in document:
                    raise UnicodeError
                is_json(document)  # Refuses JSON that is nested too deeply.
                yield document
        except UnicodeError:
            raise InputError(f"{name} is not UTF-8 text. Unpack it or save it as UTF-8, and try again.") from None


def _cut(stream: io.TextIOWrapper) -> Iterator[str]:
    lines = iter(lambda: stream.readline(limits.REDACT_BYTES + 1), "")
    head, size = [], 0
    for line in islice(lines, _SAMPLE):
        head.append(line)
        if (size := size + len(line)) > limits.REDACT_BYTES:
            break
    filled = [line for line in head if line.strip()]
    # An array with one item on each line has commas, so few of its lines are JSON by themselves.
    rows = [line for line in filled if line.lstrip()[0] in '{["' and is_json(line)]
    if rows and 2 * len(rows) >= len(filled):
        yield from chain(head, lines)
    else:
        yield "".join(head) + stream.read(max(0, limits.REDACT_BYTES + 1 - size))
