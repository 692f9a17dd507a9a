"""The detectors in order, for prose and for a value under a key. To add one, call it from `Detector._in_prose`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from tracemine.privacy import dates, hebrew_persian, shapes, spoken, vocabulary
from tracemine.privacy.addresses import find_addresses
from tracemine.privacy.dates import find_birth_dates
from tracemine.privacy.hits import BLANK, DIGIT, Hit, apart, blanked, essence, fold, unusual
from tracemine.privacy.keyed import Pair, find_cells, find_keyed, find_pairs
from tracemine.privacy.meaning import PUBLIC, Keys, Meaning
from tracemine.privacy.names import find_names
from tracemine.privacy.numbers import find_numbers
from tracemine.privacy.secrets import find_secrets
from tracemine.privacy.told import find_told

_INERT = re.compile(r"[a-z_]{1,19}|\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]+)?")
"""An enum or a time, which JSON is full of, and in which no detector would find anything."""
_CONTACTS = ("address", "phone", "email", "birth_date", "national_id")
_BEFORE_CONTACT = re.compile(r",?\s\(?")
_STRUCTURED = re.compile(r"""[:<(-](?:(?<=[\w'"]:)[\s'"\d]|(?<=<)[\w/]|(?<=\()(?:['"\d]|\w+[=,(])|(?<= -)-)""")


class Detector:
    def __init__(self, keys: Keys, patterns: Sequence[str]) -> None:
        self._keys = keys
        self._patterns = [re.compile(pattern) for pattern in patterns]
        # The trials of a run repeat the same keys and short values.
        self._find_short = lru_cache(maxsize=4096)(self._find)

    def find(self, text: str, meaning: Meaning | None, question: str = "", selected: tuple[str, ...] = ()) -> list[Hit]:
        """Return the personal values in a normalised text, in order. `question` is what the text answers."""
        return list((self._find_short if len(text) < 1000 else self._find)(text, meaning, question, selected))

    def _find(self, text: str, meaning: Meaning | None, question: str, selected: tuple[str, ...]) -> list[Hit]:
        if _is_public_word(text, meaning):
            hits = _in_public_word(text, meaning) if len(text) > 12 else []
        elif meaning in (None, "measure") and not question and _INERT.fullmatch(text):
            hits = []
        else:
            hits = find_keyed(text, meaning) or self._in_prose(text, question, selected)
        if meaning == "published":
            hits = [hit for hit in hits if hit.kind != "person"]
        elif hits and (meaning in PUBLIC or meaning == "policy"):
            hits = _without_doubtful_names(text, hits, meaning)
        if meaning == "thing":
            hits = [hit._replace(weak=True) if hit.kind == "person" else hit for hit in hits]
        for pattern in self._patterns:
            hits[:0] = (Hit(*match.span(), "custom") for match in pattern.finditer(text) if essence(match[0]))
        return apart(hits)

    def _in_prose(self, text: str, question: str, selected: tuple[str, ...]) -> list[Hit]:
        hits: list[Hit] = []

        def take(found: Iterable[Hit]) -> None:
            nonlocal text
            if new := [*found]:
                hits.extend(new := apart(new))
                text = blanked(text, (hit[:2] for hit in new))

        fields: list[Pair] = []
        if _STRUCTURED.search(text):
            # Loaded when needed, as most replies have no use for its parsers.
            from tracemine.privacy.structure import find_fields

            fields += find_fields(text, self._keys, selected)
        take(find_secrets(text))
        take(shapes.find_accounts(text))
        if not text.strip(BLANK):
            return hits
        take(shapes.find_cut(text))
        if fields:
            take(_in_pairs(text, fields))
            text = _without_public(text, fields)
        take(_in_pairs(text, pairs := list(find_pairs(text, self._keys))))
        text = _without_public(text, [pair for pair in pairs if pair.meaning in ("catalogue", "measure")])
        if "\n" in text or "\r" in text:
            take(_in_pairs(text, cells := list(find_cells(text, self._keys))))
            text = _without_public(text, cells)
        if has_digit := DIGIT.search(text):
            take(shapes.find_network_addresses(text))
            take(shapes.find_bank_numbers(text))
            if days := dates.spans(text):
                take(find_birth_dates(text, days, question))
                text = blanked(text, days)
        if not text.isascii() and any(
            "\u0900" <= letter < "\u0980" or letter > "\u3040" for letter in set(unusual(text))
        ):
            from tracemine.privacy import caseless

            take(caseless.find(text))
        if has_digit or not text.isascii():
            take(find_addresses(text))
        take(spoken.find_said(text, question))
        take(find_numbers(text, question))
        take(_beside_contacts(text, [*find_names(text, question)], hits))
        take(hebrew_persian.find_names(text))
        take(hit for hit, is_likely in find_told(text) if is_likely)
        return hits


def _beside_contacts(text: str, names: list[Hit], others: list[Hit]) -> Iterator[Hit]:
    """A name that leads up to somebody's address, phone or birth date is theirs."""
    sure = {hit.start for hit in others if hit.kind in _CONTACTS and not hit.weak} if names else set()
    for hit in sorted(names, reverse=True):
        if (gap := _BEFORE_CONTACT.match(text, hit.end)) and gap.end() in sure:
            sure.add(hit.start)
    return (hit._replace(weak=False) if hit.start in sure else hit for hit in names)


def _is_public_word(text: str, meaning: Meaning | None) -> bool:
    return meaning in PUBLIC and (text.isidentifier() if meaning == "field" else text.replace(".", "").isalnum())


def _without_public(text: str, pairs: list[Pair]) -> str:
    """A product's number would otherwise take its label from the value before it."""
    public = [
        Hit(start, end, "id")
        for start, end, meaning in pairs
        if _is_public_word(word := text[start:end], meaning) and not _in_public_word(word, "number")
    ]
    return blanked(text, (hit[:2] for hit in apart(public)))


def _in_public_word(text: str, meaning: Meaning | None) -> list[Hit]:
    if meaning == "number" and shapes.is_card(text):
        return [Hit(0, len(text), "card", guess=True)]
    return find_secrets(text) if len(text) > 19 else []


def _in_pairs(text: str, pairs: Iterable[Pair]) -> Iterator[Hit]:
    for start, end, meaning in pairs:
        for hit in find_keyed(text[start:end], meaning) if meaning and BLANK not in text[start:end] else ():
            yield hit._replace(start=start + hit.start, end=start + hit.end)


def _without_doubtful_names(text: str, hits: list[Hit], meaning: Meaning | None) -> list[Hit]:
    """A system prompt may name the customer, but its other capitals are products and headings, as a thing's are."""
    kept: list[Hit] = []
    is_only_a_name = len(hits) == text.count(" ") + 1 > 1
    for hit in hits:
        is_doubtful = hit.guess and hit.kind == "person" and not (kept and kept[-1].end + 1 == hit.start)
        word = fold(text[hit.start : hit.end])
        may_be_person = meaning != "thing" or (is_only_a_name and not vocabulary.is_ordinary(word))
        if not is_doubtful or (may_be_person and vocabulary.is_given(word)):
            kept.append(hit)
    return kept
