"""Values as programs log them: JSON, JSON encoded twice, a Python repr, media in base64."""

import ast
import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from tracemine.limits import MB
from tracemine.text import load_json, storable

_REPR = re.compile(r"""\{'|\[[{(]*'|\(['{]|\[?[A-Z][\w.]*\(\s*\w+=""")
_ENUM_REPR = re.compile(r"<[\w.]+: ('[^'<>]*'|\d+)>")
_MEDIA_TOKEN = re.compile(r"@@@langfuseMedia:type=([\w.+/-]+)\|[^@]*@@@")
_DATA_URL = re.compile(r"data:([\w.+/-]{1,80})(?:;[\w=.-]{1,40}){0,3};base64,([\w+/=-]+)")
# How PNG, JPEG, GIF, PDF, WAV or WebP, and MP3 files begin in base64.
_ENCODED_FILE = re.compile(r'"((?:iVBORw0KGgo|/9j/|R0lGOD|JVBERi0|UklGR|SUQz)[\w+/=-]{200,})"')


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


def parsed(value: Any) -> Any:
    """Return what `unpacked` does, and read a Python repr too."""
    value = unpacked(value)
    if isinstance(value, str) and len(value) < MB and _REPR.match(value):
        try:
            with warnings.catch_warnings(action="ignore"):
                return storable(_literal(ast.parse(_ENUM_REPR.sub(r"\1", value), mode="eval").body))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            pass
    return value


def payload(value: Any) -> Any:
    """Return an observation's input or output, parsed and with a marker in place of each inline file."""
    if isinstance(value, str):
        if "@@@" in value:
            value = _MEDIA_TOKEN.sub(lambda found: media_marker(found[1]), value)
        if ";base64," in value:
            value = _DATA_URL.sub(lambda found: media_marker(found[1], found[2]), value)
        if len(value) > 20_000:
            value = _ENCODED_FILE.sub(lambda found: f'"{media_marker("file", found[1])}"', value)
    return parsed(value)


def media_marker(kind: str, base64: str = "") -> str:
    """Return what stands for a file in a conversation, such as `[image/png, 12 KB]`."""
    return f"[{kind}, {max(1, round(len(base64) * 0.75 / 1024)):,} KB]" if base64 else f"[{kind}]"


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
        case ast.Call(func=ast.Name(id=name), args=[], keywords=keywords):
            return {"type": name} | {str(keyword.arg): _literal(keyword.value) for keyword in keywords}
    return ast.unparse(node)
