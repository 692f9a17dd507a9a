"""What is left after redaction that could still point to a person: whatever is not known to be harmless."""

import re
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal

from tracemine.privacy import dates, meaning, spoken, vocabulary
from tracemine.privacy.hits import DIGIT, UPPER, Hit, Normal, apart, blanked, essence, fold
from tracemine.privacy.numbers import is_quantity

_CASELESS = "\u0590-\u1cff\u3040-\ud7af"
_PASSAGE = re.compile(rf"[{_CASELESS}](?:[^\n.!?。।\0]{{0,300}}[{_CASELESS}])?")
"""Without capitals or a dictionary, a name cannot be told from the sentence around it."""
_WORD = re.compile(r"[^\W\d_]+(?:'[^\W\d_]{3,})?")
_HUMP = re.compile(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_CODE = re.compile(
    r"""(?=[\w@+])(?<![\w@])(?![a-zA-Z]++[ ,\n])(?: @[\w.]{2,40}\w
        | \+?\d{1,5}(?:[ -]\d{2,6}){2,5}(?![\w:]) | \d{3,5}\ \d{3,7}\b
        | (?=[\w.@+/!#$%-]{0,60}\d)[^\W_]++(?:[_.@+/!#$%-]{1,2}[^\W_]++){0,9}+ )""",
    re.VERBOSE,
)
_HOUSE = re.compile(rf"(?<![\w$€£:.,/-])\d{{1,5}}[A-Za-z]?(?: [{UPPER}][^\W\d_A-Z]+){{2,4}}")
_CAPITALS = re.compile(rf"[{UPPER}][^\W\d_]+(?: [{UPPER}][^\W\d_]+){{0,3}}")
_STREET = "|".join(sorted(vocabulary.STREETS | vocabulary.MORE_SUFFIXES))
_UNNUMBERED = re.compile(
    rf"""(?<=[,:]\ )((?:[{UPPER}][a-z]+\ ){{1,3}}[A-Z][a-z]+)(?=,\ [\d{UPPER}])
    | (?:lives?|living|address\ is)\ (?:at\ |on\ )?((?:[a-z]+\ ){{1,4}}?(?:{_STREET}))\b""",
    re.VERBOSE,
)
"""A house known by its name, or a street whose number is said in words."""
_OPENS_SENTENCE = re.compile(r"(?:\A|[.!?\n])[\s*#>\"'(-]*\Z")
_HARMLESS = re.compile(
    r"(?i)v?\d+(?:\.\d+)+[a-z]{0,2}\d?|\d{4}-\d\d(?:-\d\d(?:t\d\d)?)?|[1-9]\d?0{3,}|[\d.]+/[\d.]+|[\d.]+z|\d+(?:\.\d+)?e.?\d+"
)
_MANY_YEARS = 5


def find_doubts(text: str, harmless: Collection[str], suspected: set[str]) -> Iterator[str]:
    """Yield each doubtful value as it is written.

    `harmless` holds the essence of values and words that are not, and `suspected` the words that may be a name.
    """
    normal = Normal(text)
    text = normal.text
    spans = spoken.find_runs(text)
    if DIGIT.search(text):
        days = dates.spans(text)
        spans += [span for span in days if _is_long_past(text[slice(*span)])]
        text = blanked(text, days)
        spans += [match.span() for match in _HOUSE.finditer(text) if _may_be_house(match[0], harmless)]
    if "@" in text or DIGIT.search(text):
        codes = [match for match in _CODE.finditer(text) if _may_be_code(match, harmless)]
        spans += [match.span() for match in codes]
    spans += [match.span(match.lastindex or 0) for match in _UNNUMBERED.finditer(text) if _may_be_home(match, harmless)]
    if not text.isascii():
        passages = [match.span() for match in _PASSAGE.finditer(text)]
        spans += [span for span in passages if not all(_is_plain(w, harmless) for w in text[slice(*span)].split())]
        text = blanked(text, passages)
    spans += _words(text, harmless, suspected)
    for hit in apart([Hit(*span, "custom") for span in spans]):
        if essence(normal.text[hit.start : hit.end]) not in harmless:
            yield normal.original[slice(*normal.span(hit.start, hit.end))]


def towns_in(kept: str) -> Iterator[str]:
    """Yield the places among the words that an address kept. The bug may need a city, so a person decides."""
    for name in _CAPITALS.findall(kept):
        named = set(fold(name).split()) - vocabulary.ADDRESS_WORDS
        if any(map(vocabulary.is_place, named)) and not vocabulary.is_state(name):
            yield name


def _may_be_home(match: re.Match[str], harmless: Collection[str]) -> bool:
    *named, last = fold(match[1] or match[2]).split()
    is_dwelling = last in vocabulary.street_suffixes() or last in ("cottage", "house", "farm", "barn", "hall")
    return bool(match[2] or is_dwelling) and not all(word in harmless for word in named)


def _is_plain(word: str, harmless: Collection[str]) -> bool:
    flat = essence(word)
    return not flat or flat in harmless or flat in vocabulary.HEBREW_AND_PERSIAN or flat in meaning.MEANINGS


def _is_long_past(date: str) -> bool:
    return any(day.year <= datetime.now(UTC).year - _MANY_YEARS for day in dates.readings(date))


def _may_be_house(value: str, harmless: Collection[str]) -> bool:
    number, *words = fold(value).split()
    is_known = number in harmless or all(word in harmless or vocabulary.is_place(word) for word in words)
    return not is_known and vocabulary.NEVER_NAMES.isdisjoint(words)


def _may_be_code(match: re.Match[str], harmless: Collection[str]) -> bool:
    value, text = match[0], match.string
    if len(value) < 5 or _HARMLESS.fullmatch(value) or is_quantity(text, *match.span()):
        return False
    if value[0] == "@":
        return not vocabulary.is_ordinary(fold(value[1:]))
    left = [chunk for chunk in re.findall(r"[^\W_]+", fold(value)) if chunk not in harmless]
    if not re.search(r"[^\W\d]", value):
        return len("".join(left)) > (4 if value.isdecimal() else 6)
    digits = len(DIGIT.findall("".join(chunk for chunk in left if not re.fullmatch(r"20\d\d", chunk))))
    mixed = (chunk for chunk in left if len(chunk) > 5 and DIGIT.search(chunk))
    return digits > 2 or any(not vocabulary.is_ordinary(chunk[:-1]) for chunk in mixed)


@lru_cache(maxsize=65_536)
def _sort(word: str) -> Literal["name", "either", "unknown", ""]:
    """`either` is a word or place that is a name too, and a plain word has no sort."""
    folded = fold(word)
    if len(folded) < 2 or folded in vocabulary.NEVER_NAMES:
        return "either" if word in ("Will", "May", "April", "June") else ""
    if vocabulary.is_place(folded):
        return "either" if word[0].isupper() and vocabulary.is_usual_given(folded) else ""
    if vocabulary.is_ordinary(folded):
        is_borne = vocabulary.is_common_name(folded) and meaning.stem(folded) not in meaning.MEANINGS
        is_given = vocabulary.is_given(folded) and vocabulary.is_proper_noun(folded)
        return "either" if word[0].isupper() and (is_borne or is_given) else ""
    if len(folded) < 4 and not word.istitle():
        return "name" if word.islower() and len(word) == 3 and vocabulary.is_common_name(folded) else ""
    if vocabulary.is_name(folded):
        return "name"
    humps = _HUMP.findall(word)
    is_plain = vocabulary.is_derived(folded) or (
        len(humps) > 1 and sum(_sort(hump) != "" for hump in humps) <= any(_sort(hump) == "either" for hump in humps)
    )
    return "" if is_plain else "unknown"


def _is_used_as_a_word(word: str, before: str, after: str) -> bool:
    """Tell "Will you", "May 5", "Total Price", "Price:", "Fern & Field" and "in Austin" from a name."""
    if word in vocabulary.NEVER_NAMES:
        return bool(
            _OPENS_SENTENCE.search(before)
            or re.match(r",? \d|\W*$", after)
            or re.search(r"(?:\d|th|\bin|until|since|next|last|of) $", before)
        )
    if vocabulary.is_place(word):
        return bool(re.search(r"\b(?:in|near|San|Los) $", before) or re.match(r" \(?[A-Z]{3}\b", after))
    is_label = re.match(r"\**:| & |_", after) or re.search(r"(?:\b(?:[Tt]he|[Aa]n?|Total) |& |_)$", before)
    return bool(is_label) and not vocabulary.is_usual_given(word)


def _words(text: str, harmless: Collection[str], suspected: set[str]) -> list[tuple[int, int]]:
    """Return the doubtful words. Those that stand together are one value, as a first and a last name are."""
    wanted = {
        word for word in set(_WORD.findall(text)) if _sort(word) or (word[0].isupper() and fold(word) in suspected)
    }
    spans: list[tuple[int, int]] = []
    is_foreign = bool(wanted) and vocabulary.is_foreign(text)
    last = -9
    for match in _WORD.finditer(text) if wanted else ():
        if match[0] not in wanted and match.start() != last + 1:
            continue
        word, folded, (start, end) = match[0], fold(match[0]), match.span()
        before, after = text[max(0, start - 8) : start], text[end : end + 8]
        follows = start == last + 1 and before[-1] in " -" and text[spans[-1][0]].isupper() and word[0].isupper()
        if folded in harmless or after.startswith("'t"):
            continue
        if follows:
            is_borne = vocabulary.is_name(folded) or vocabulary.is_proper_noun(folded)
            is_doubt = word in wanted or (is_borne and folded not in vocabulary.NEVER_NAMES)
        elif word not in wanted or folded in suspected:
            is_doubt = word in wanted
        elif is_foreign and before[-1:] not in ("/", "@", "_", "="):
            # No dictionary knows the words of this language, so only a capital or a listed name stands out.
            is_doubt = not vocabulary.is_foreign_word(folded) and (_sort(word) == "name" or word[0].isupper())
        else:
            is_doubt = _sort(word) != "either" or not _is_used_as_a_word(folded, before, after)
        if is_doubt:
            spans[len(spans) - follows :], last = [(spans[-1][0] if follows else start, end)], end
    return spans
