"""YAML as case files use it: JSON's types only, with no surprises and no unbounded expansion.

Values are built from the parser's events, because PyYAML's own loader turns `no` into false, `007` into 7 and a date
into an object, keeps the last of two equal keys without a word, and follows aliases and nesting without limit.
"""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import yaml

from tracemine import limits
from tracemine.checks import Checks, holding
from tracemine.models.base import Location

# A subset of what PyYAML resolves, so that every string that it writes bare is read back as a string.
_WORDS = dict.fromkeys(("", "~", "null", "Null", "NULL")) | {
    spelling: word == "true" for word in ("true", "false") for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,999})(\.[0-9]+(?:[eE][-+][0-9]+)?)?")
_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
# A comment has a space after its #, or stands well apart and starts with a word.
_LOST_TEXT = re.compile(r" #(?!TODO|FIXME|NOTE)[^\s#]|[ \t]+#[A-Za-z-]{0,4}\d")
_NUMBERED = re.compile(r"(?i)\b(?:order|ticket|invoice|issue|case|account|booking|item|room|flight|number|is) # \d")
_REORDERING = "\u202a-\u202e\u2066-\u2069"
_NO_PROSE = ("id", "description", "tags", "name", "role", "after", *holding("calls", "tools"))
_PHRASES = holding("phrases")
_ONE_LINE = 90
_BULKY = 200_000
_NOT_AS_IN_YAML = re.compile(r'e(?<=\de)[-+]\d+[]},]|NaN[]},]|Infinity[]},]|\n.{1000,}(?:[^\\]|\\\\)": ')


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


def parse_yaml(text: str, slips: list[YamlError] | None = None) -> Any:
    """Return the one document in the text, or None when it is empty. Raises YamlError.

    To `slips` is added each place where valid YAML says something other than what a person would take it to say.
    """
    try:
        return _Builder(text, [] if slips is None else slips).document()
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
            name, value = value.value[-1] if isinstance(value, yaml.MappingNode) else (None, value.value[-1])
            # An alias has the place of its anchor, and stands on the line of its key.
            value = name if name and value.start_mark.index < name.start_mark.index else value
        spans[key.value] = slice(key.start_mark.line, value.end_mark.line + bool(value.end_mark.column))
    return spans


def dump_yaml(value: Any, *, share_results: bool = False) -> str:
    """With `share_results`, a tool's result that recurs is written once, and after that as an alias."""
    plain, sharing = (_BulkDumper, _SharingBulkDumper) if len(repr(value)) > _BULKY else (_Dumper, _SharingDumper)
    dumper = sharing if share_results else plain
    text = yaml.dump(value, Dumper=dumper, allow_unicode=True, sort_keys=False, width=120)
    return re.sub(f"[{_REORDERING}]", lambda mark: f"\\u{ord(mark[0]):04X}", text)


class _Builder:
    def __init__(self, text: str, slips: list[YamlError]) -> None:
        self._events: Iterator[Any] = iter(yaml.CSafeLoader(text).get_event, None)
        self._lines = _LINE_BREAK.split(text) if "#" in text else []
        self._slips = slips
        self._keys: list[str] = []
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        self._values = 0
        self._characters = 0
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
            value, values, characters, height = self._anchors[str(event.anchor)]
            self._count(event, values, characters, depth + height)
            return value
        if type(event) is yaml.ScalarEvent and event.style and not event.anchor:
            # Quoted text is most of a large case, and needs none of the care below.
            self._count(event, 1, len(event.value), depth)
            return _scalar(event)
        values, characters, deepest, self._deepest = self._values, self._characters, self._deepest, 0
        is_scalar = isinstance(event, yaml.ScalarEvent)
        self._count(event, 1, len(event.value) if is_scalar else 0, depth)
        if is_scalar:
            value = _scalar(event)
            if self._lines and not event.style and (isinstance(value, str) or not event.value):
                self._note_lost_text(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(depth + 1)
        else:
            value = self._mapping(depth + 1, event.flow_style)
        if event.anchor:
            size = self._values - values, self._characters - characters
            self._anchors[event.anchor] = (value, *size, self._deepest - depth)
        self._deepest = max(self._deepest, deepest)
        return value

    def _sequence(self, depth: int) -> list[Any]:
        items, last = [], None
        holds_phrases = self._check() in _PHRASES
        for event in self._children():
            items.append(self._value(event, depth))
            if holds_phrases and last and _splits_a_number(last, event):
                self._slips.append(_fault(event, 'a comma splits this number in two; write ["1,000"] or [1, 200]'))
            last = event
        return items

    def _mapping(self, depth: int, is_flow: bool) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key in self._children():
            if not isinstance(key, yaml.ScalarEvent):
                raise _fault(key, "a key must be text; put a value that starts with { or [ in quotes")
            if key.value in mapping:
                raise _fault(key, f"{key.value} appears twice; merge the two")
            self._characters += len(key.value)
            self._keys.append(key.value)
            value = self._value(event := next(self._events), depth)
            if value is None and isinstance(event, yaml.ScalarEvent):
                self._note_no_value(key, event.value, is_flow)
            self._keys.pop()
            if key.value == "<<" and not key.style and isinstance(value, dict):
                merged = value
            else:
                mapping[key.value] = value
        return merged | mapping

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _check(self) -> str | None:
        """Return the check whose value is being read. The same word inside a tool's result is only data."""
        match self._keys:
            case [key] | ["turns" | "checkpoints", key] if key in Checks.model_fields:
                return key
        return None

    def _note_lost_text(self, event: Any) -> None:
        if not self._keys or (event.value and self._keys[-1] in _NO_PROSE and "args" not in self._keys):
            return
        end = event.end_mark
        rest = "".join(self._lines[end.line : end.line + 1])[end.column : end.column + 100]
        if _LOST_TEXT.match(rest) or (rest.startswith(" # ") and _NUMBERED.search(event.value[-12:] + rest[:4])):
            advice = f'write {self._keys[-1]}: "… #…" in quotes, or set a comment off with two spaces and "# "'
            self._slips.append(YamlError(f"# starts a comment, which cuts this value short; {advice}", end.line + 1))

    def _note_no_value(self, key: Any, spelling: str, is_flow: bool) -> None:
        check = self._check()
        if check and check != "reference" and not spelling:
            self._slips.append(_fault(key, f"{check} is empty, so it would check nothing; fill it in or remove it"))
        elif check in holding("phrases", "json") and not key.style:
            self._slips.append(_fault(key, f'{check}: {spelling} checks nothing; write "{spelling}", or remove it'))
        elif is_flow and not spelling:
            advice = 'put a space after each colon, and quotes round a value with a comma, as in {amount: "1,000"}'
            self._slips.append(_fault(key, f"a key between {{ and }} has no value; {advice}"))

    def _count(self, event: Any, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > limits.NESTING:
            raise _fault(event, f"nested more than {limits.NESTING} levels deep; flatten it")
        if self._values > limits.CASE_VALUES:
            raise _fault(event, f"more than {limits.CASE_VALUES:,} values, aliases included; make the case smaller")
        if self._characters > limits.CASE_BYTES:
            raise _fault(event, f"over {limits.CASE_BYTES // limits.MB} MB, aliases included; make the case smaller")


def _splits_a_number(first: Any, second: Any) -> bool:
    if not all(isinstance(event, yaml.ScalarEvent) and not event.style for event in (first, second)):
        return False
    is_adjacent = (first.end_mark.line, first.end_mark.column + 1) == (second.start_mark.line, second.start_mark.column)
    return bool(is_adjacent and first.value[-1:].isdigit() and re.match(r"\d{3}(?!\d)", second.value))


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
        # YAML counts these three as line breaks, so only escapes keep them. Nor may the rest reorder a diff.
        style = '"' if re.search(f"[\x85\u2028\u2029{_REORDERING}]", text) else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def analyze_scalar(self, scalar: str) -> Any:
        if len(scalar) > 1000 and "\n" in scalar:
            # It will be a block unless some character forbids that, and the library looks at each one in turn.
            short = self.analyze_scalar("x\n" + "".join(set(scalar) - {" "}) + "x")
            short.scalar = scalar
            return short
        analysis = super().analyze_scalar(scalar)
        # A space before a line break would turn the whole text into one escaped string, which nobody can review.
        if analysis.multiline and not analysis.allow_block:
            analysis.allow_block = super().analyze_scalar(scalar.replace(" ", "x")).allow_block
        return analysis

    def write_literal(self, text: str) -> None:
        """Write a block a line at a time, where the library goes a character at a time."""
        hints = self.determine_block_hints(text)
        self.write_indicator(f"|{hints}", True)
        self.open_ended = hints.endswith("+")
        self.write_line_break()
        for line in text.removesuffix("\n").split("\n"):
            if line:
                self.write_indent()
                self.stream.write(line)
            self.write_line_break()

    def represent_data(self, data: Any) -> yaml.Node:
        node: yaml.Node = super().represent_data(data)
        if isinstance(node, yaml.CollectionNode):
            parts = node.value if isinstance(node, yaml.SequenceNode) else (value for _, value in node.value)
            holds_a_block = any(isinstance(part, yaml.CollectionNode) and not part.flow_style for part in parts)
            node.flow_style = not holds_a_block and len(shown := repr(data)) <= _ONE_LINE and "\\" not in shown
        return node

    def represent_fields(self, fields: dict[str, Any]) -> yaml.Node:
        node = self.represent_mapping("tag:yaml.org,2002:map", fields)
        is_call = "name" in fields
        for at, (key, value) in enumerate(node.value):
            if key.value == "stand_ins" or (is_call and key.value in ("args", "result")):
                # Data runs on from line to line, but a document in it is easier to read as a block.
                if isinstance(value, yaml.CollectionNode) and "\\n" not in repr(fields[key.value]):
                    value.flow_style = True
                if key.value == "result":
                    node.value[at] = key, self.result_node(fields["result"], value)
        return node

    def result_node(self, result: Any, node: yaml.Node) -> yaml.Node:
        return node

    def serialize(self, node: Any) -> None:
        node.flow_style = False
        super().serialize(node)


class _SharingDumper(_Dumper):
    ANCHOR_TEMPLATE = "result%d"

    @cached_property
    def _results(self) -> dict[str, yaml.Node]:
        return {}

    def result_node(self, result: Any, node: yaml.Node) -> yaml.Node:
        return self._results.setdefault(shown, node) if len(shown := repr(result)) > _ONE_LINE else node


class _Json(str):
    """JSON, with a line break wherever a line may end."""


class _BulkDumper(_Dumper):
    """Writes the data of a case too large to read as JSON, which is YAML too and is written ten times as fast."""

    def represent_fields(self, fields: dict[str, Any]) -> yaml.Node:
        keys = ("args", "result") if "name" in fields else ("stand_ins", "review")
        data = {key: _as_json(fields[key]) for key in keys if key in fields}
        return super().represent_fields(fields | data)

    def analyze_scalar(self, scalar: str) -> Any:
        analysis = super().analyze_scalar("x" if type(scalar) is _Json else scalar)
        analysis.scalar = scalar
        return analysis

    def write_plain(self, text: str, split: bool = True) -> None:
        if type(text) is not _Json:
            return super().write_plain(text, split)
        for place, line in enumerate(re.findall(r"(?s)(.{1,110}|[^\n]+)(?:\n|\Z)", text)):
            if place:
                self.write_indent()
            self.write_indicator(line.replace("\n", " "), True)
        return None


class _SharingBulkDumper(_BulkDumper, _SharingDumper):
    pass


def _as_json(value: Any) -> Any:
    if not isinstance(value, dict | list | str) or (isinstance(value, str) and "\n" in value):
        return value
    text = json.dumps(value, ensure_ascii=False, separators=(",\n", ": "))
    return _Json(text) if text.replace("\n", "").isprintable() and not _NOT_AS_IN_YAML.search(f"\n{text}") else value


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(dict, _Dumper.represent_fields)
_BulkDumper.add_representer(dict, _BulkDumper.represent_fields)
_BulkDumper.add_representer(_Json, lambda dumper, text: yaml.ScalarNode("tag:yaml.org,2002:str", text))
