"""Other people's text, made safe to show, and JSON as the rest of the code reads and writes it."""

import json
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from tracemine.errors import InputError

# Listed by range: dropping every format character would break Persian (U+200C) and emoji (U+200D).
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
CUT = "…"
# What keys, addresses and names are written in: printable ASCII but for space and ", and the scripts that use spaces.
_UNBROKEN = "!" + "".join(map(chr, [*range(0x23, 0x7F), *range(0xC0, 0x700)]))
_LABEL = re.compile(r"(?!.*(?:\d{9}|\d{3}\W\d\d\W\d{4}|(?:\d{3}\W.*){2}\d{4}))[A-Za-z][\w.:/+-]*(?:@\d+)?", re.ASCII)
"""How programs name a model, a tool or an agent: one word, and no number as long as a card's or a phone's."""


def printable(untrusted: str) -> str:
    """Return text that cannot drive a terminal, override text direction or break an XML file."""
    return _UNSAFE.sub("\N{REPLACEMENT CHARACTER}", untrusted.replace("\r\n", "\n"))


def as_text(value: Any) -> str:
    """Return a string as it is, and any other value as readable JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def excerpt(value: Any, width: int = 80) -> str:
    """Return the start of a value on one line.

    No word is cut in two, since half a key or half an address would not be recognised and removed later.
    """
    text = as_text(value)
    line = " ".join(text[: width * 8].split())
    if len(line) <= width and len(text) <= width * 8:
        return line
    kept = line[: width - 1]
    return (kept if line[width - 1 : width] in (" ", '"') else kept.rstrip(_UNBROKEN)) + CUT


def ending(text: str, width: int) -> str:
    """Return the end of a text on one line, likewise with no word cut in two."""
    line = " ".join(text.split())
    if len(line) <= width:
        return line
    kept = line[1 - width :]
    return CUT + (kept if line[-width] in ' "' else kept.lstrip(_UNBROKEN))


@lru_cache(maxsize=1024)
def is_label(name: str) -> bool:
    return len(name) <= 200 and bool(_LABEL.fullmatch(name))


def count(number: int, noun: str) -> str:
    """Return "1 case" or "1,200 cases"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(value: float | None) -> str:
    return "-" if value is None else f"${value:,.2f}" if value >= 1 else f"${value:.4f}"


def decoded(value: Any) -> Any:
    """Return the object or array that a string spells in JSON. Anything else, `41822` included, stays as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def read_text(path: Path) -> str:
    """Return a UTF-8 file's text, with or without a byte order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 and try again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
