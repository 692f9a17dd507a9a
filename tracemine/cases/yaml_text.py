"""YAML as case files use it: JSON's types only, with no surprises and no unbounded expansion.

Values are built from the parser's events, because PyYAML's own loader turns `no` into false, `007` into 7 and a date
into an object, keeps the last of two equal keys without a word, and follows aliases and nesting without limit.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from tracemine import limits
from tracemine.models.base import Location

# A subset of what PyYAML resolves, so that every string that it writes bare is read back as a string.
_WORDS = dict.fromkeys(("", "~", "null", "Null", "NULL")) | {
    spelling: word == "true" for word in ("true", "false") for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,999})(\.[0-9]+(?:[eE][-+][0-9]+)?)?")


class YamlError(ValueError):
    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


class SpeltFloat(float):
    """A number that remembers its spelling, so that the phrase 19.90 does not become 19.9."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling

    def __str__(self) -> str:
        return self.spelling


def parse_yaml(text: str) -> Any:
    """Return the one document in the text, or None when it is empty. Raises YamlError."""
    try:
        return _Builder(yaml.parse(text, Loader=yaml.CSafeLoader)).document()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        raise YamlError(f"not valid YAML: {error.problem}", mark.line + 1 if mark else 1) from None
    except (yaml.YAMLError, UnicodeError):
        raise YamlError("not valid YAML: it holds a control character", 1) from None


def line_of(text: str, location: Location) -> int:
    """Return the line of the deepest part of a location that the (valid) text has."""
    node, line = next(yaml.compose_all(text, Loader=yaml.CSafeLoader)), 0
    for step in location:
        if isinstance(node, yaml.MappingNode):
            start, node = next((pair for pair in node.value if pair[0].value == step), (None, node))
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            start = node = node.value[step]
        else:
            start = None
        line = start.start_mark.line if start else line
    return line + 1


def key_lines(text: str) -> dict[str, slice]:
    """Return the lines that each top-level key of a valid case takes up, without the comments that follow it."""
    spans = {}
    for key, value in next(yaml.compose_all(text, Loader=yaml.CSafeLoader)).value:
        while isinstance(value, yaml.CollectionNode) and not value.flow_style:
            value = value.value[-1][1] if isinstance(value, yaml.MappingNode) else value.value[-1]
        spans[key.value] = slice(key.start_mark.line, value.end_mark.line + bool(value.end_mark.column))
    return spans


def dump_yaml(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=120)


class _Builder:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = 0
        self._deepest = 0

    def document(self) -> Any:
        document = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                value = self._value(event, 0)
                if value is not None and document is not None:
                    raise _fault(event, "a second document starts here; keep one case a file")
                document = document if value is None else value
        return document

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _fault(event, "a bare * starts a YAML alias; put the value in quotes")
            value, values, height = self._anchors[str(event.anchor)]
            self._count(event, values, depth + height)
            return value
        values, deepest, self._deepest = self._values, self._deepest, 0
        self._count(event, 1, depth)
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - values, self._deepest - depth)
        self._deepest = max(self._deepest, deepest)
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key in self._children():
            if not isinstance(key, yaml.ScalarEvent):
                raise _fault(key, "a key must be text; put a value that starts with { or [ in quotes")
            if key.value in mapping:
                raise _fault(key, f"{key.value} appears twice; merge the two")
            value = self._value(next(self._events), depth)
            if key.value == "<<" and not key.style and isinstance(value, dict):
                merged = value
            else:
                mapping[key.value] = value
        return merged | mapping

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _count(self, event: Any, values: int, depth: int) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if depth > limits.NESTING:
            raise _fault(event, f"nested more than {limits.NESTING} levels deep; flatten it")
        if self._values > limits.CASE_VALUES:
            raise _fault(event, f"more than {limits.CASE_VALUES:,} values, aliases included; make the case smaller")


def _scalar(event: Any) -> Any:
    if event.tag not in (None, "tag:yaml.org,2002:str"):
        raise _fault(event, "a bare ! starts a YAML tag; put the value in quotes")
    if event.style or event.tag:
        return event.value
    if number := _NUMBER.fullmatch(event.value):
        return SpeltFloat(event.value) if number[1] else int(event.value)
    return _WORDS.get(event.value, event.value)


def _fault(event: Any, message: str) -> YamlError:
    return YamlError(message, event.start_mark.line + 1)


class _Dumper(yaml.SafeDumper):
    """Writes for a reader of diffs: prose as blocks, and short lists and mappings on one line."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_text(self, text: str) -> yaml.Node:
        # YAML counts these three as line breaks, so only escapes keep them.
        style = '"' if re.search("[\x85\u2028\u2029]", text) else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def analyze_scalar(self, scalar: str) -> Any:
        analysis = super().analyze_scalar(scalar)
        # A space before a line break would turn the whole text into one escaped string, which nobody can review.
        if analysis.multiline and not analysis.allow_block:
            analysis.allow_block = super().analyze_scalar(scalar.replace(" ", "x")).allow_block
        return analysis

    def represent_data(self, data: Any) -> yaml.Node:
        node: yaml.Node = super().represent_data(data)
        if isinstance(node, yaml.CollectionNode):
            node.flow_style = len(shown := repr(data)) <= 90 and "\\" not in shown
        return node

    def serialize(self, node: Any) -> None:
        node.flow_style = False
        super().serialize(node)


_Dumper.add_representer(str, _Dumper.represent_text)
