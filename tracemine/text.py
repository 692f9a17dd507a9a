"""Other people's text, made safe to show, and JSON as the rest of the code reads and writes it."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from tracemine.errors import InputError
from tracemine.limits import NESTING, too_deep

# Listed by range: dropping every format character would break Persian (U+200C) and emoji (U+200D).
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
CUT = "…"
# What keys, addresses and names are written in: printable ASCII but for space and ", and the scripts that use spaces.
_UNBROKEN = "!" + "".join(map(chr, [*range(0x23, 0x7F), *range(0xC0, 0x700)]))
_LABEL = re.compile(r"(?!.*(?:\d{9}|\d{3}\W\d\d\W\d{4}|(?:\d{3}\W.*){2}\d{4}))[A-Za-z][\w.:/+-]*(?:@\d+)?", re.ASCII)
"""How programs name a model, a tool or an agent: one word, and no number as long as a card's or a phone's."""

_PARSER_DEPTH = 200
"""Where the fast parser gives up. Padding a text with brackets makes it check our lower limit."""

_SURROGATE = re.compile(r"[\ud800-\udfff]")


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
        with suppress(ValueError, RecursionError):
            return load_json(value)
    return value


def unfenced(text: str) -> str:
    """Return what is inside a Markdown code fence that surrounds the whole text, or else the text."""
    found = re.fullmatch(r"(`{3,8}|~{3,8})(?:json)?(.*)\1", text.strip(), re.DOTALL | re.IGNORECASE)
    return found[2] if found else text


def read_text(path: Path) -> str:
    """Return a UTF-8 file's text, with or without a byte order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 and try again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def load_json(source: str | bytes, *, salvage: bool = False) -> Any:
    """Return the value that JSON spells, fit to be stored: no NaN, and no half of a surrogate pair.

    Raises ValueError, or RecursionError past the nesting limit. `salvage` is for what cannot be sent again, such as a
    trace: NaN stays as text and not as null, raw line breaks pass, and what lies too deep is cut off.
    """
    from pydantic_core import from_json

    text = source if isinstance(source, str) else source.decode("utf-8-sig", "replace")
    with suppress(ValueError, TypeError):
        if text.count("[") + text.count("{") > NESTING:
            from_json("[" * (_PARSER_DEPTH - NESTING) + text + "]" * (_PARSER_DEPTH - NESTING))
        return from_json(text, allow_inf_nan=False)
    if salvage:
        try:
            return storable(json.loads(text, strict=False, parse_constant=str, parse_int=integer))
        except RecursionError:
            raise ValueError("nested too deeply") from None
    if too_deep(value := json.loads(text, parse_constant=lambda _: None)):
        raise RecursionError
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def storable(value: Any, levels: int = NESTING) -> Any:
    """Return a value without lone surrogates, which UTF-8 cannot hold, and cut off at the nesting limit."""
    if isinstance(value, str):
        return _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", value)
    if not isinstance(value, dict | list):
        return value
    if not levels:
        return "[nested too deeply]"
    if isinstance(value, list):
        return [storable(item, levels - 1) for item in value]
    return {storable(key): storable(item, levels - 1) for key, item in value.items()}


def integer(digits: str) -> int | str:
    """Return an integer exactly: as text when it has more digits than Python will convert."""
    return int(digits) if len(digits) < 4000 else digits
