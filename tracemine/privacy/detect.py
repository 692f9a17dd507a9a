"""The detectors in order, for prose and for a value under a key. To add one, call it from `Detector._in_prose`."""

import re
from collections.abc import Iterable, Iterator, Sequence

from tracemine.privacy import dates, hebrew_persian, lexicon, shapes, vocabulary
from tracemine.privacy.addresses import find_addresses, segments
from tracemine.privacy.hits import DIGIT, LETTERS, Hit, apart, blanked, essence, fold
from tracemine.privacy.meaning import PUBLIC, Keys, Meaning
from tracemine.privacy.names import find_names
from tracemine.privacy.numbers import find_birth_dates, find_numbers
from tracemine.privacy.secrets import find_secrets

_NAME_PART = re.compile(r"[^\W\d_]+(?:['-][^\W\d_]+)*")
# A key and its value in what is not quite JSON: cut-off JSON, a Python repr, a log line, a query string, XML.
_PAIR = re.compile(
    r"""(?<![\w-])([\w-]{2,40}+)(?:
        \\{0,7}["']?\ ?[:=]\ ?\\{0,7} (?: "([^"\\\n\0]{1,200}) | '([^'\\\n\0]{1,200})' )
        | =([^\s&,;"'<>()\0]{1,200}) | >([^<\n\0]{1,200})</
    )""",
    re.VERBOSE,
)
_INERT = re.compile(r"[a-z_]{1,19}|\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]+)?")
"""An enum or a time, which JSON is full of, and in which no detector would find anything."""
_ACCOUNT_HINT = re.compile("@|/home/|Users|ser ?name|login")
_FEWEST_DIGITS = {"phone": 6, "card": 12, "iban": 8, "national_id": 4, "postcode": 1, "last_four": 4}


class Detector:
    def __init__(self, keys: Keys, patterns: Sequence[str]) -> None:
        self._keys = keys
        self._patterns = [re.compile(pattern) for pattern in patterns]

    def find(self, text: str, meaning: Meaning | None, question: str = "") -> list[Hit]:
        """Return the personal values in a normalised text, in order. `question` is what the text answers."""
        if meaning in PUBLIC and (text.isidentifier() if meaning == "field" else text.replace(".", "").isalnum()):
            is_card = meaning == "number" and len(text) > 12 and shapes.is_card(text)
            hits = [Hit(0, len(text), "card", guess=True)] if is_card else find_secrets(text) if len(text) > 19 else []
        elif meaning in (None, "measure") and not question and _INERT.fullmatch(text):
            hits = []
        else:
            hits = _under_key(text, meaning) or self._in_prose(text, question)
        if hits and (meaning in PUBLIC or meaning == "policy"):
            hits = _without_doubtful_names(text, hits, meaning)
        for pattern in self._patterns:
            hits[:0] = (Hit(*match.span(), "custom") for match in pattern.finditer(text) if essence(match[0]))
        return apart(hits)

    def _in_prose(self, text: str, question: str) -> list[Hit]:
        hits: list[Hit] = []

        def take(found: Iterable[Hit]) -> None:
            nonlocal text
            if new := [*found]:
                hits.extend(new := apart(new))
                text = blanked(text, (hit[:2] for hit in new))

        take(find_secrets(text))
        if _ACCOUNT_HINT.search(text):
            take(shapes.find_accounts(text))
        if "=" in text or "</" in text or (":" in text and ('"' in text or "'" in text)):
            take(self._in_pairs(text))
        if has_digit := DIGIT.search(text):
            take(shapes.find_network_addresses(text))
            take(shapes.find_bank_numbers(text))
            if days := dates.spans(text):
                take(find_birth_dates(text, days, question))
                text = blanked(text, days)
        if has_digit or not text.isascii():
            take(find_addresses(text))
        take(find_numbers(text, question))
        take(find_names(text, question))
        if not text.isascii():
            take(hebrew_persian.find_names(text))
        return hits

    def _in_pairs(self, text: str) -> Iterator[Hit]:
        for pair in _PAIR.finditer(text):
            start, end = pair.span(pair.lastindex or 0)
            for hit in _under_key(text[start:end], self._keys.of(pair[1])):
                yield hit._replace(start=start + hit.start, end=start + hit.end)


def _without_doubtful_names(text: str, hits: list[Hit], meaning: Meaning | None) -> list[Hit]:
    """A system prompt may name the customer, but its other capitals are products and headings, as a label's are."""
    kept: list[Hit] = []
    is_only_a_name = len(hits) == text.count(" ") + 1 > 1
    for hit in hits:
        is_doubtful = hit.guess and hit.kind == "person" and not (kept and kept[-1].end + 1 == hit.start)
        word = fold(text[hit.start : hit.end])
        may_be_person = meaning != "label" or (is_only_a_name and not vocabulary.is_ordinary(word))
        if not is_doubtful or (may_be_person and vocabulary.is_given(word)):
            kept.append(hit)
    return kept


def _under_key(text: str, meaning: Meaning | None) -> list[Hit]:
    """Return the value as what its key says it is, or nothing if it cannot be that."""
    if meaning is None or meaning in PUBLIC or meaning == "policy":
        return []
    value = text.strip()
    if essence(value) in lexicon.PLACEHOLDERS or not essence(value):
        return []
    start = len(text) - len(text.lstrip())
    end = start + len(value.removesuffix(".0"))
    if meaning == "custom" or (meaning == "secret" and _is_secret(value)):
        return [Hit(start, end, meaning, guess=meaning == "secret" and not find_secrets(value))]
    if len(value) > 200 or shapes.EMAIL.search(value):
        return []
    if meaning == "coordinate":
        return [Hit(*match.span(), "id") for match in re.finditer(r"(?<=\d\.)\d{3,}", text)]
    if meaning in ("person", "party", "name") and _is_name(value, meaning):
        parts = [part for part in _NAME_PART.finditer(text) if fold(part[0]) not in lexicon.TITLES]
        return [Hit(*part.span(), "person") for part in parts if len(parts) == 1 or part[0] not in lexicon.PARTICLES]
    if meaning == "address":
        return list(segments(text, start, end)) if _is_address(value) else []
    if meaning == "birth_date":
        spans = dates.spans(text) or [(start, end)] * value.isdecimal()
        return [Hit(*span, meaning) for span in spans]
    if meaning in ("phone", "card", "iban", "national_id", "postcode", "last_four") and _is_number(value, meaning):
        return [Hit(start, end, meaning)]
    is_id = meaning in ("id", "record", "party", "person", "card", "national_id") and _is_id(value, meaning)
    return [Hit(start, end, "id")] if is_id else []


def _is_secret(value: str) -> bool:
    """A sentence or a ${VARIABLE} is none, and what follows "Bearer" is found as in prose."""
    is_wrapped = value.startswith(("Bearer ", "Basic ", "-----")) and find_secrets(value)
    return len(value) > 2 and value.count(" ") < 6 and not value.startswith(("${", "<", "{")) and not is_wrapped


def _is_number(value: str, meaning: str) -> bool:
    digits = len(DIGIT.findall(value))
    has_words = len(essence(value)) - digits > 8 and meaning != "iban"
    return digits >= _FEWEST_DIGITS[meaning] and not has_words and "_" not in value


def _is_address(value: str) -> bool:
    """Memory, web and IP addresses are not, and nor is "home"."""
    if re.search(r"://|^[\d.:]{7,}$|^0x", value) or (value.islower() and vocabulary.is_ordinary(value)):
        return False
    return bool(DIGIT.search(value)) or value.count(" ") < 4


def _is_name(value: str, meaning: Meaning) -> bool:
    words = LETTERS.findall(fold(value))
    if not 0 < len(words) < 8 or DIGIT.search(value) or "_" in value:
        return False
    if meaning == "person":
        return len(words) < 3 or len(lexicon.GRAMMAR.intersection(words)) < 2
    # {"user": ...} holds a name in a record, but a message in a transcript.
    is_capitalised = all(word[0].isupper() or word in lexicon.PARTICLES for word in value.split())
    is_given = vocabulary.is_given(words[0])
    if not (is_capitalised or is_given) or len(words) > 4 or (meaning == "name" and not (is_given and words[1:])):
        return False
    is_wordy = (words[0] in lexicon.NEVER_NAMES and len(words) == 1) or not lexicon.GRAMMAR.isdisjoint(words[1:])
    named = (word for word in words if len(word) > 1 and word not in lexicon.TITLES)
    return not is_wordy and all(vocabulary.is_name(word) or not vocabulary.is_ordinary(word) for word in named)


def _is_id(value: str, meaning: Meaning | None) -> bool:
    """One or two characters point at nobody, and could not be told from a count elsewhere in the case."""
    if len(value.lstrip("-")) < 3 or dates.spans(value) or re.fullmatch(r"-?\d+\.\d*[1-9]\d*|.*://.*", value):
        return False
    if any(shapes.find_bank_numbers(value)) and not value.isdecimal():
        return False
    if " " in value:
        return meaning == "id" and len(DIGIT.findall(value)) * 2 > len(essence(value))
    if DIGIT.search(value):
        return meaning == "id" or len(value) > 4
    is_plain = all(map(vocabulary.is_ordinary, LETTERS.findall(fold(value))))
    return not is_plain and (meaning in ("id", "party") or (value.isupper() and len(value) > 4))
