"""Values as programs log them: JSON, JSON encoded twice, a Python repr, media in base64."""

import ast
import re
import warnings
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta, timezone
from typing import Any

from tracemine.limits import MB
from tracemine.text import as_text, decoded, load_json, storable

_REPR = re.compile(r"""\{\s*'|\{\d+: |\[[{(\s]*'|\(['{]|\[?[A-Z][\w.]*\(\s*\w+=""")
_FIELDS = re.compile(r"""[a-z_]+=(?:['"\[{<]|[A-Z]\w*[( ]|\d+ )""")
"""How pydantic prints a model: `name='Ada' age=36`."""
_NOT_PYTHON = re.compile(
    r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|<[\w.]+: ('[^'<>]*'|\d+)>|(<[\w. ]+ at 0x\w+>)|(?<!,) (?=\w+=)"""
)
_ZONE = re.compile(
    r"|.*utc.*|(?:TzInfo|.*timedelta)\((?:days=(?P<days>-1), )?(?:seconds=)?(?P<seconds>-?\d+)\)+", re.IGNORECASE
)
_MEDIA_TOKEN = re.compile(r"@@@langfuseMedia:type=([\w.+/-]+)\|[^@]*@@@")
_DATA_URL = re.compile(r"data:([\w.+/-]{1,80})(?:;[\w=.-]{1,40}){0,3};base64,([\w+/=-]+)")
# How PNG, JPEG, GIF, PDF, WAV or WebP, and MP3 files begin in base64.
_ENCODED_FILE = re.compile(r'"((?:iVBORw0KGgo|/9j/|R0lGOD|JVBERi0|UklGR|SUQz)[\w+/=-]{200,})"')
_ERROR_TEXT = re.compile(
    r"\s*(?:error(?:\s*[:\-\n!]|\s*$| (?:\d|in\b|while|when|from|occurred|code\b|[a-z]+ing\b))"
    r"|\w{0,40}(?:Error|Exception)[:(]|traceback \(most recent"
    r"|an (?:\w+ )?error occurred|failed to \w|<tool_use_error>)",
    re.IGNORECASE,
)


def tells_of_an_error(result: Any) -> bool:
    """Tell whether a tool returned its failure rather than raising it."""
    if isinstance(result, dict):
        return bool(result.get("error")) or result.get("status") == "error"
    return isinstance(result, str) and bool(_ERROR_TEXT.match(result))


def first(node: Mapping[str, Any], keys: Iterable[str]) -> Any:
    """Return the value of the first of these keys that has one."""
    for key in keys:
        if (value := node.get(key)) is not None and value != "":
            return value
    return None


def unpacked(value: Any) -> Any:
    """Return the object, array or string that text spells in JSON, however often it was encoded. `41822` stays text."""
    while isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
        try:
            value = load_json(value, salvage=True)
        except ValueError:
            break
    return value


def parsed(value: Any, most: int = MB) -> Any:
    """Return what `unpacked` does, and read a Python repr of up to `most` characters too."""
    value = unpacked(value)
    if isinstance(value, str) and len(value) < most and ((is_repr := _REPR.match(value)) or _FIELDS.match(value)):
        source = _NOT_PYTHON.sub(_as_python, value) if "<" in value or not is_repr else value
        try:
            with warnings.catch_warnings(action="ignore"):
                read = storable(_literal(ast.parse(source if is_repr else f"_({source})", mode="eval").body))
        except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
            return value
        if is_repr:
            return read
        if isinstance(read, dict) and len(read) > 2:
            return {key: item for key, item in read.items() if (key, item) != ("type", "_")}
    return value


def payload(value: Any) -> Any:
    """Return an observation's input or output, parsed and with a marker in place of each inline file."""
    if isinstance(value, str):
        # One character is found many times faster than several.
        if "@" in value and "@@@" in value:
            value = _MEDIA_TOKEN.sub(lambda found: media_marker(found[1]), value)
        if ";" in value and ";base64," in value:
            value = _DATA_URL.sub(lambda found: media_marker(found[1], found[2]), value)
        if len(value) > 20_000:
            value = _ENCODED_FILE.sub(lambda found: f'"{media_marker("file", found[1])}"', value)
        if "\\\\u" in value:
            return _unescaped(parsed(value))
    return parsed(value)


def media_marker(kind: str, base64: str = "") -> str:
    """Return what stands for a file in a conversation, such as `[image/png, 12 KB]`."""
    return f"[{kind}, {max(1, round(len(base64) * 0.75 / 1024)):,} KB]" if base64 else f"[{kind}]"


def _as_python(found: re.Match[str]) -> str:
    string, member, instance = found.groups()
    return string or member or (repr(instance) if instance else ", ")


def _unescaped(value: Any) -> Any:
    """Return a value in which text that spells JSON has its letters, not their escapes. It stays text."""
    if isinstance(value, dict):
        return {key: _unescaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_unescaped(item) for item in value]
    if isinstance(value, str) and "\\u" in value and (inner := decoded(value)) is not value:
        return as_text(_unescaped(inner))
    return value


def _literal(node: ast.expr) -> Any:
    """Return a repr as JSON values, without running it. `Name(key=value)` becomes an object whose type is Name."""
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal(item) for item in items]
        case ast.Dict(keys=keys, values=items):
            return {str(_literal(key)): _literal(item) for key, item in zip(keys, items, strict=True) if key}
        case ast.Call(func=ast.Attribute(attr="datetime"), args=items, keywords=keywords):
            zone = "".join(ast.unparse(keyword.value) for keyword in keywords if keyword.arg == "tzinfo")
            if known := _ZONE.fullmatch(zone):
                offset = timezone(timedelta(int(known["days"] or 0), int(known["seconds"] or 0)))
                return datetime(*map(_literal, items), tzinfo=offset if zone else None).isoformat()  # type: ignore[misc]
        case ast.Call(func=ast.Name(id=name), args=[], keywords=keywords):
            return {"type": name} | {str(keyword.arg): _literal(keyword.value) for keyword in keywords}
    return ast.unparse(node)
