"""Values under a key or a column's heading, in JSON or other text. Each is what its key says, unless it cannot be."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from tracemine.privacy import dates, shapes, vocabulary
from tracemine.privacy.addresses import segments
from tracemine.privacy.code import SOURCE_FILE
from tracemine.privacy.hits import DIGIT, LETTERS, Hit, essence, fold, quick
from tracemine.privacy.meaning import PUBLIC, Keys, Meaning, is_sum
from tracemine.privacy.secrets import find_secrets

_NAME_PART = re.compile(r"[^\W\d_]+(?:['-][^\W\d_]+)*")
_CODE = re.compile(rf"[A-Za-z]\((?![A-Z])|^\w+\.(?:\w+_)?id$|{SOURCE_FILE.pattern}$")
"""A call, a column's type or name, or a file of code."""
_FEWEST_DIGITS = {"phone": 6, "card": 12, "iban": 8, "national_id": 4, "postcode": 1, "last_four": 4}

_PAIR = re.compile(
    r"""(?<![\w-])([\w-]{2,40}+)(?:
        \\{0,7}["']?\ {0,30}+[:=]\ ?\\{0,7} (?: "([^"\\\n\0]{1,200}) | '([^'\\\n\0]{1,200})' )
        | =(?![\[{=])([^\s&,;"'<>()\0]{1,200}+)(?!\() | >([^<\n\0]{1,200})</
    )""",
    re.VERBOSE,
)
_FORM_LINE = re.compile(r"(?m)^[ *-]*+((?=[^\0-\u036f])[\w. ]{2,30}): ?(\w[\w.@/-]*+(?: [\w-]++){0,3}+)(?= ?[,(]| *$)")
"""A label and its value in a script that YAML's keys are not written in."""
_HEADING = r"""[ *"]*+(?!and |or )(?:[\w#.'/()-]++[ *"]*+){0,6}+"""
_HEADINGS = re.compile(rf"^{_HEADING}([,;\t|]){_HEADING}(?:\1{_HEADING})*+\r?\n", re.MULTILINE)
_FRAME = re.compile(r"^((?: ++\w++){2,40}+)\n((?:\d++  .*\n?)+)", re.MULTILINE)
"""A table as pandas prints it: numbered rows, whose cells end where their headings do."""


def find_keyed(text: str, meaning: Meaning | None) -> list[Hit]:
    if meaning is None or meaning in PUBLIC or meaning == "policy":
        return []
    if meaning in ("premises", "credited"):
        first: Meaning = "party" if meaning == "credited" else "phone"
        found = find_keyed(text, first) or find_keyed(text, "address" if meaning == "premises" else None)
        return [hit._replace(weak=hit.kind != "id") for hit in found]
    value = text.strip()
    if not (flat := essence(value)) or flat in vocabulary.PLACEHOLDERS:
        return []
    start = len(text) - len(text.lstrip())
    end = start + len(value.removesuffix(".0"))
    if meaning == "party" and value.count(",") == 1 and _is_name(value.replace(",", ""), "person") and value.istitle():
        meaning = "person"
    if meaning == "custom" or (meaning == "secret" and _is_secret(value)):
        return [Hit(start, end, meaning, guess=meaning == "secret" and not find_secrets(value))]
    if (
        len(value) > 200
        or shapes.EMAIL.search(value)
        or (meaning not in ("birth_date", "phone") and _CODE.search(value))
    ):
        return []
    if meaning == "coordinate":
        return [Hit(*match.span(), "id") for match in re.finditer(r"(?<=\d\.)\d{3,}", text)]
    if meaning in ("person", "party", "name") and _is_name(value, meaning):
        parts = [part for part in _NAME_PART.finditer(text) if fold(part[0]) not in vocabulary.TITLES]
        return [Hit(*part.span(), "person") for part in parts if len(parts) == 1 or part[0] not in vocabulary.PARTICLES]
    if meaning == "address":
        return list(segments(text, start, end)) if _is_address(value) else []
    if meaning == "birth_date":
        # In another calendar, or without its year, it is still a birth date.
        is_dated = value.isdecimal() or bool(re.fullmatch(r"(?:\w{0,2}\d\d?[-/年])?\d\d?[-/月]\d\d?日?", value))
        spans = dates.spans(text) or [(start, end)] * is_dated
        return [Hit(*span, meaning) for span in spans]
    if meaning in ("phone", "card", "iban", "national_id", "postcode", "last_four") and _is_number(value, meaning):
        return [Hit(start, end, meaning)]
    is_id = meaning in ("id", "record", "party", "person", "card", "national_id") and _is_id(value, meaning)
    # A "driver", a "client" or a "license" is as often a program's.
    is_weak = meaning in ("record", "party") and len(DIGIT.findall(value)) < 3 and not value.isupper()
    return [Hit(start, end, "id", weak=is_weak and not vocabulary.has_name(value))] if is_id else []


class Pair(NamedTuple):
    """Where a value is, and what its key means."""

    start: int
    end: int
    meaning: Meaning | None


def find_pairs(text: str, keys: Keys) -> Iterator[Pair]:
    if "=" in text or "</" in text or (":" in text and ('"' in text or "'" in text)):
        for pair in quick(_PAIR, text).finditer(text):
            if (meaning := keys.of(pair[1])) and not is_sum(pair[1], pair[pair.lastindex or 0]):
                yield Pair(*pair.span(pair.lastindex or 0), meaning)
    for line in _FORM_LINE.finditer(text) if ":" in text and not text.isascii() else ():
        meaning = keys.of(line[1])
        # In a transcript, what follows "customer" is what they said. "Passenger 2" is a form's.
        is_speech = meaning == "party" and not (
            line[2].isascii() or line[1][-1].isdecimal() or _shows_a_name(fold(line[2]))
        )
        if meaning and not (meaning in PUBLIC or is_speech or is_sum(line[1], line[2])):
            yield Pair(*line.span(2), meaning)


def _shows_a_name(value: str) -> bool:
    if value > "\u3040":
        return (" " in value and value < "가") or (len(value) < 4 and vocabulary.is_surname(value[0]))
    return any(vocabulary.is_name(word) and not vocabulary.is_ordinary(word) for word in value.split())


def find_cells(text: str, keys: Keys) -> Iterator[Pair]:
    """Yield the cells of CSV, Markdown and pandas tables. The csv module would not say where in the text they are."""
    place, text = 0, re.sub(r"\r(?!\n)", "\n", text)
    for frame in _FRAME.finditer(text) if re.search(r"\n\d+  ", text) else ():
        ends = [name.end() for name in re.finditer(r"\w+", frame[1])]
        meanings = keys.of_object(names := tuple(frame[1].split()), "", None)
        for line in re.finditer(r"(?m)^(\d+).*", frame[2]):
            at = frame.start(2) + line.start()
            for name, meaning, (start, end) in zip(names, meanings, pairwise([len(line[1]), *ends]), strict=True):
                if len(line[0]) == ends[-1] and not is_sum(name, cell := line[0][start:end].lstrip(), is_alone=True):
                    yield Pair(at + end - len(cell), at + end, meaning)
    headings = quick(_HEADINGS, text)
    while table := headings.search(text, place):
        separator, place = table[1], table.end()
        names = tuple(name.strip(' *"\r\n') for name in table[0].split(separator))
        meanings = keys.of_object(names, "", None)
        # The clauses of a sentence look like headings too, but few of them mean anything.
        if sum(map(bool, meanings)) < (2 if ", " in table[0] else 1):
            continue
        for row in _rows(text, place, separator):
            place = row[-1][1]
            # A stray separator shifts the cells, and must not move a phone under "SKU".
            for (start, end), name, meaning in zip(row, names, meanings, strict=False):
                if (len(row) == len(names) or meaning not in PUBLIC) and not is_sum(
                    name, text[start:end], is_alone=True
                ):
                    yield Pair(start, end, meaning)


def _is_secret(value: str) -> bool:
    """A sentence or a ${VARIABLE} is none, and what follows "Bearer" is found as in prose."""
    is_wrapped = value.startswith(("Bearer ", "Basic ", "-----")) and find_secrets(value)
    return len(value) > 2 and value.count(" ") < 6 and not value.startswith(("${", "<", "{")) and not is_wrapped


def _is_number(value: str, meaning: str) -> bool:
    digits = len(DIGIT.findall(value))
    has_words = len(essence(value)) - digits > 8 and meaning != "iban"
    return digits >= _FEWEST_DIGITS[meaning] and not has_words and "_" not in value


def _is_address(value: str) -> bool:
    """Memory, web and IP addresses are not, and nor is "home", or a test suite's "ran fine 3 times"."""
    said = [word for word in value.split() if word.isalpha()]
    is_sentence = value.islower() and value[0].isalpha() and len(said) > 2 and all(map(vocabulary.is_ordinary, said))
    if is_sentence and vocabulary.STREETS.isdisjoint(said) and vocabulary.UNITS.isdisjoint(said):
        return False
    if re.search(r"://|^[\d.:]{7,}$|^0x|^\S+:\d+$", value) or (
        value.islower()
        and all(map(vocabulary.is_ordinary, value.split()))
        and not value.endswith(tuple(vocabulary.STREETS))
    ):
        return False
    return bool(DIGIT.search(value)) or value.count(" ") < 4


def _is_name(value: str, meaning: Meaning) -> bool:
    words = LETTERS.findall(fold(value))
    if not 0 < len(words) < 8 or DIGIT.search(value) or "_" in value:
        return False
    if meaning == "person":
        return len(words) < 3 or len(vocabulary.GRAMMAR.intersection(words)) < 2
    # {"user": ...} holds a name in a record, but a message in a transcript.
    is_capitalised = all(word[0].isupper() or word in vocabulary.PARTICLES for word in value.split())
    is_given = vocabulary.is_given(words[0])
    if words[0] > "\u0590" and meaning == "party":
        return 1 < len(value) < (8 if words[0] > "\u3040" else 30) and len(words) < (4 if is_given else 3)
    if not (is_capitalised or is_given) or len(words) > 4 or (meaning == "name" and not (is_given and words[1:])):
        return False
    is_wordy = (words[0] in vocabulary.NEVER_NAMES and len(words) == 1) or not vocabulary.GRAMMAR.isdisjoint(words[1:])
    named = (word for word in words if len(word) > 1 and word not in vocabulary.TITLES)
    return not is_wordy and all(vocabulary.is_name(word) or not vocabulary.is_ordinary(word) for word in named)


def _is_id(value: str, meaning: Meaning | None) -> bool:
    """One or two characters point at nobody, and could not be told from a count elsewhere in the case."""
    if (
        len(value.lstrip("-")) < 3
        or dates.spans(value)
        or re.fullmatch(r"-?\d+\.\d*[1-9]\d*|.*://.*|v?\d+(?:\.\d+){1,3}[-+][a-z].*", value)
    ):
        return False
    if any(shapes.find_bank_numbers(value)) and not value.isdecimal():
        return False
    if " " in value:
        return meaning == "id" and len(DIGIT.findall(value)) * 2 > len(essence(value))
    if DIGIT.search(value):
        return meaning == "id" or len(value) > 4
    is_plain = all(map(vocabulary.is_ordinary, LETTERS.findall(fold(value))))
    return not is_plain and (meaning in ("id", "party") or (value.isupper() and len(value) > 4))


def _rows(text: str, start: int, separator: str) -> Iterator[list[tuple[int, int]]]:
    """Yield where each row's cells are, up to the first line that has text but no separator."""
    cells = re.compile(rf'(?: *+"((?:[^"]|""){{0,2000}}+)" *+\r?|[ *]*+([^{separator}\n]*+))(?:([{separator}])|\n|\Z)')
    row = []
    for cell in cells.finditer(text, start):
        group = 1 if cell[1] is not None else 2
        row.append((cell.start(group), cell.start(group) + len(cell[group].rstrip(" *\r"))))
        if not cell[3]:
            if len(row) == 1 and cell[group].strip(" \r-+="):
                return
            yield row
            row = []
