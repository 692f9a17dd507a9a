"""A JSON value, one of our models or a file as a flat list of texts, and back. JSON inside a string is opened."""

import io
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from tracemine import limits
from tracemine.checks import holding
from tracemine.errors import InputError
from tracemine.models.trace import Trace
from tracemine.privacy.hits import DIGIT, words
from tracemine.privacy.meaning import PUBLIC, Keys, Meaning, is_sum
from tracemine.text import is_label

_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
_SCALAR = re.compile(f"{_STRING}|{_NUMBER}", re.DOTALL)
_OPENS = re.compile(r'\s*[{\["]')
_SELECT = re.compile(r"(?is)\bselect\s+(?:distinct\s+)?(\S.{0,1000}?)\s+from\s+([\w.`\"]+)")
_DATA_KEYS: dict[Meaning | None, Meaning | None] = {"thing": "catalogue", "name": None}
_TOO_DEEP = (
    f"The document is nested more than {limits.NESTING} levels deep. Flatten it, or redact its parts one by one."
)

_STRUCTURE = words("""
    id role name agent after tags source proof stand_ins review handoffs
    model prompt_version usage check kind outcome graded_by project_id environment release
    run_id case_id checkpoint judge_version judgement tool_definitions lender""").union(
    holding("tools", "agents", "labels")
)
_STRUCTURE_OF_A_TRACE = _STRUCTURE - words("name tags handoffs")
_COLUMNS = words("columns cols column_names headers header fields")
_NAMES = words("name agent handoffs model prompt_version")
_ANY_JSON = ("args", "result", *holding("json"))
_MAY_HOLD_TEXT = (str, tuple, dict, BaseModel)

_SAMPLE = 50
"""How many lines decide whether a file is JSONL, so that a title or a cut-off row does not."""


class Leaf(NamedTuple):
    """A key, a string or a number."""

    text: str
    meaning: Meaning | None
    selected: tuple[str, ...] = ()
    """The table and columns of the last query, if the text may be its rows."""


def is_json(text: str) -> bool:
    """Say whether the text is one JSON value. JSON that is nested too deeply is refused."""
    try:
        value = _DECODER.decode(text)
    except ValueError:
        return False
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    if text.count("[") + text.count("{") > limits.NESTING:
        Document(value, Keys(()))
    return True


class Document:
    def __init__(self, value: Any, keys: Keys, name: str = "", selected: tuple[str, ...] = ()) -> None:
        """`name` is the key that the whole value stands under, or the tool that it belongs to."""
        self.source = id(value), name, selected
        self.selected = selected
        self._value = value
        self._keys = keys
        self.leaves: list[Leaf] = []
        self._opened: set[int] = set()
        self._read(value, name, None, 0)

    def _read(self, value: Any, key: str, meaning: Meaning | None, depth: int) -> None:
        if meaning == "record" and (isinstance(value, str) or _is_number(value)) and is_sum(key, str(value)):
            meaning = "number"
        if isinstance(value, str):
            if not (_OPENS.match(value) and self._open(value, key, meaning, depth)):
                leaf = _number(str(value), meaning) if type(value) is _Number else _string(value, meaning)
                self.leaves.append(leaf._replace(selected=self.selected) if self.selected and "(" in value else leaf)
                self.selected = (len(value) > 15 and _selected_in(value)) or self.selected
        elif _is_number(value):
            self.leaves.append(_number(str(value), meaning))
        elif depth >= limits.NESTING and isinstance(value, dict | list | tuple):
            raise InputError(_TOO_DEEP)
        elif isinstance(value, (dict, _Object)):
            self._read_object(list(value.items()) if isinstance(value, dict) else value, key, meaning, depth + 1)
        elif isinstance(value, (list, tuple)):
            self._read_list(value, key, meaning, depth + 1)

    def _read_list(self, items: Sequence[Any], key: str, meaning: Meaning | None, depth: int) -> None:
        """A list within a list is a row, whose columns the first row, a key beside it or the last query names."""
        table, *columns = self.selected or [key]
        for place, item in enumerate(items):
            is_row = type(item) in (list, tuple) and depth < limits.NESTING
            if is_row and not place and len(item) > 1 and _are_headings(item) and any(map(self._keys.of, item)):
                columns = list(item)
            elif is_row and columns and len(item) == len(columns):
                meanings = self._keys.of_object(tuple(columns), table, None)
                for cell, name, of_cell in zip(item, columns, meanings, strict=True):
                    self._read(cell, name, of_cell or meaning, depth + 1)
                continue
            self._read(item, key, meaning, depth)

    def _read_object(self, pairs: list[tuple[Any, Any]], parent: str, above: Meaning | None, depth: int) -> None:
        names = tuple([key if isinstance(key, str) else "" for key, _ in pairs])
        if "id" in names and not above:
            parent = _said(pairs, "object", "resourceType", "__typename") or parent
        for key, value in pairs if not _COLUMNS.isdisjoint(names) else ():
            if key in _COLUMNS and type(value) is list and _are_headings(value):
                self.selected = (self.selected[0] if self.selected else parent, *value)
        is_policy = ("role", "system") in pairs or ("role", "developer") in pairs
        meanings = self._keys.of_object(names, parent, above)
        for (key, value), name, meaning, field in zip(pairs, names, meanings, _fields(names), strict=True):
            if field:
                self.leaves.append(field)
            elif isinstance(key, str) or _is_number(key):
                self.leaves.append(Leaf(str(key), _DATA_KEYS.get(above, above)))
            if name in ("content", "arguments"):
                name = _said(pairs, "name") or name
            elif name == "value" and not meaning:
                meaning = self._keys.of(_said(pairs, "key", "field", "name", "label", "system", "type"))
                meaning = None if meaning in PUBLIC else meaning
            elif meaning in ("record", "party") and type(value) in (int, _Number):
                meaning = "number" if is_sum(name, str(value), is_alone=True) else meaning
            self._read(value, name if field else parent, meaning or ("policy" if is_policy else None), depth)

    def _open(self, text: str, key: str, meaning: Meaning | None, depth: int) -> bool:
        """Read the JSON that a string holds. What does not parse, or is too deep, is left to be read as prose."""
        place = len(self.leaves)
        self.leaves.append(Leaf("", None))
        try:
            self._read(_DECODER.decode(text), key, meaning, depth)
        except (ValueError, RecursionError, InputError):
            self._opened.difference_update(range(place, len(self.leaves)))
            del self.leaves[place:]
            return False
        self._opened.add(place)
        return True

    def rebuilt(self, texts: Sequence[str]) -> Any:
        """Return the value with each leaf replaced by the text at its position."""
        return self._rebuild(self._value, enumerate(texts))

    def _rebuild(self, value: Any, texts: Iterator[tuple[int, str]]) -> Any:
        if isinstance(value, str):
            place, text = next(texts)
            return _SCALAR.sub(lambda match: self._respell(match[0], texts), value) if place in self._opened else text
        if isinstance(value, dict):
            return {self._rebuild(key, texts): self._rebuild(item, texts) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return type(value)([self._rebuild(item, texts) for item in value])
        if _is_number(value) and (text := next(texts)[1]) != str(value):
            return json.loads(_as_number(text))
        return value

    def _respell(self, token: str, texts: Iterator[tuple[int, str]]) -> str:
        if token[0] != '"':
            return text if (text := next(texts)[1]) == token else _as_number(text)
        old = _DECODER.decode(token) if "\\" in token else token[1:-1]
        new = self._rebuild(old, texts)
        return token if new == old else json.dumps(new, ensure_ascii=token.isascii() or "\\u" in token)


def mapped(value: Any, change: Callable[[Any, str], Any], name: str = "") -> Any:
    """Return a model with each field that holds free text changed. `change` gets its value and what that is about."""
    if isinstance(value, tuple):
        return tuple(mapped(item, change, name) for item in value)
    if not isinstance(value, BaseModel):
        return change(value, name)
    update = {}
    structure = _STRUCTURE_OF_A_TRACE if type(value) is Trace else _STRUCTURE
    for field, old in vars(value).items():
        if old and field not in structure and (field in _ANY_JSON or isinstance(old, _MAY_HOLD_TEXT)):
            if field in ("user_id", "session_id", "system"):
                # These say what they are by their key, and a system prompt by its role.
                new = change({"role": field, field: old}, "")[field]
            else:
                new = mapped(old, change, getattr(value, "name", "") if field in _ANY_JSON else "")
            if new != old:
                update[field] = new
    return value.model_copy(update=update) if update else value


def renamed(value: Any, change: Callable[[str], str], field: str = "") -> Any:
    """Return a model with what an agent calls its model, prompt, tools and agents changed, where that is free text."""
    if isinstance(value, tuple):
        return tuple(renamed(item, change, field) for item in value)
    if isinstance(value, BaseModel):
        fields = ((name, old, renamed(old, change, name)) for name, old in vars(value).items() if old)
        update = {name: new for name, old, new in fields if new != old}
        return value.model_copy(update=update) if update else value
    return change(value) if field in _NAMES and isinstance(value, str) and not is_label(value) else value


def documents_of(model: BaseModel, keys: Keys, read: Iterable[Document] = ()) -> list[Document]:
    """Return each field that `mapped` visits as a document, in the same order.

    One that is among those `read` from another model, as a case's results are its trace's, is not read again.
    """
    documents: list[Document] = []
    earlier = {document.source: document for document in read}

    def collect(value: Any, name: str) -> Any:
        selected = documents[-1].selected if documents else ()
        documents.append(earlier.get((id(value), name, selected)) or Document(value, keys, name, selected))
        return value

    mapped(model, collect)
    return documents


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


class _Object(list[tuple[str, Any]]):
    """A JSON object with every pair that was written, since a repeated key can hold a value too."""


class _Number(str):
    """A number as it was written."""


_DECODER = json.JSONDecoder(object_pairs_hook=_Object, parse_int=_Number, parse_float=_Number, strict=False)


@lru_cache(maxsize=4096)
def _fields(names: tuple[str, ...]) -> list[Leaf | None]:
    """In {"orders": {"70315": {...}}} the key is data and no field, and the record still belongs to "orders"."""
    return [Leaf(name, "field") if name and len(DIGIT.findall(name)) < 3 else None for name in names]


def _selected_in(text: str) -> tuple[str, ...]:
    """Return the table and then the columns of a SELECT."""
    if not (("SELECT" in text or "select" in text) and (query := _SELECT.search(text[:2000]))):
        return ()
    columns = re.sub(r"\([^()]*\)", "", query[1]).split(",")
    names = [re.split(r"[\s.]", column.strip())[-1].strip('`"') for column in (query[2], *columns)]
    return tuple(names) if all(name.isidentifier() for name in names) else ()


def _are_headings(row: Sequence[Any]) -> bool:
    return all(isinstance(cell, str) and re.fullmatch(r"[^\W\d][\w .#-]{0,40}", cell) for cell in row)


def _is_number(value: Any) -> bool:
    # Python refuses to spell an integer of thousands of digits, and none is personal.
    return isinstance(value, (int, float)) and type(value) is not bool and abs(value) < 1e100


def _string(text: str, meaning: Meaning | None) -> Leaf:
    """A sentence is prose, whatever its key."""
    return Leaf(text, None if meaning in ("thing", "measure", "catalogue") and text.count(" ") > 5 else meaning)


@lru_cache(maxsize=4096)
def _number(text: str, meaning: Meaning | None) -> Leaf:
    """{"bill": 1200} is more likely a sum than an id, and {"orders": 1200} a count."""
    is_vague = meaning in ("record", "party") and not (len(text) > 5 and text.isdecimal())
    if "e" in text.lower():
        return Leaf(text, "measure")
    return Leaf(text, "number" if is_vague or meaning in (None, "policy", "name") else meaning)


def _said(pairs: list[tuple[Any, Any]], *keys: str) -> str:
    """Return what an object says that it is about: {"name": "get_user", ...}, {"type": "ssn", "value": ...}."""
    return next((value for key, value in pairs if key in keys and isinstance(value, str) and len(value) < 80), "")


def _as_number(text: str) -> str:
    """Return JSON for what replaces a number, which --replace may have made a word."""
    return text if re.fullmatch(_NUMBER, text) else json.dumps(text)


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
