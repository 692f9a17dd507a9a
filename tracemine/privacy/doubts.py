"""What is left after redaction that could still point to a person: whatever is not known to be harmless."""

import re
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from itertools import accumulate
from typing import Literal

from tracemine.privacy import dates, languages, meaning, spoken, vocabulary
from tracemine.privacy.hits import (
    CHUNK,
    DIGIT,
    UPPER,
    Hit,
    Normal,
    apart,
    blanked,
    essence,
    fold,
    matches,
    quick,
    shape,
    starts,
    unusual,
    words,
)
from tracemine.privacy.numbers import is_quantity
from tracemine.privacy.told import find_told

Span = tuple[int, int]

_CASELESS = "\u0590-\u1cff\u3040-\ud7af"
_PASSAGE = re.compile(rf"[{_CASELESS}](?:[^\n.!?。।\0]{{0,300}}[{_CASELESS}])?")
"""Without capitals or a dictionary, a name cannot be told from the sentence around it."""
_UNCAPITALISED = re.compile(r"(?:\A|(?<=\n)|(?<=[.!?] ))(?![A-Z])[^\W\d_]+(?:,? [\w'-]+){2,60}")
_WORD = re.compile(r"([^\W\d_][^\W\d_]*(?:'[^\W\d_]{3,})?)")
_HUMP = re.compile(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_CODE = re.compile(
    r"""(?<![\w@])(?=[\w@+(])(?![a-z]++[ ,\n=])(?: @[\w.]{2,40}\w
        | (?:\(\d{2,4}\)|\+?\d{1,5})(?:[ -]\d{2,6}){2,5}(?![\w:]) | \d{3,5}\ \d{3,7}\b
        | \d\d?\.\d{4,},\ ?-?\d{1,3}\.\d{4,}                                            # a place on the map
        | (?P<plate> \d{4}\ [A-Z]{2}(?=[,.\n]|\ [A-Z]) | [A-Z]{1,3}[ -]?\d{2,4}[ -][A-Z]{2,3} | \d{4}\ [B-Z]{3}
                   | (?<=,\ )\d\d-\d{3} | (?<=\ )\d\d-\d{3}(?!\ [a-z]{3}) | [a-z]{1,2}\d[a-z\d]?\ \d[a-z]{2} )\b
        | (?!\d{1,4}+[ :\n])(?=[\w.@+/!#$%-]{0,60}\d)[^\W_]++(?:[_.@+/!#$%-]{1,2}[^\W_]++){0,9}+ )""",
    re.VERBOSE,
)
_HOUSE = re.compile(rf"[0-9](?<![\w$€£:.,/-]\d)\d{{0,4}}(?:/\d+|[A-Za-z])?(?: [{UPPER}][^\W\d_A-Z]+){{2,4}}")
_HANDLE = re.compile(r"\b(?<!\.)([a-z]{1,20}+)[._]([a-z]{2,20}+)(?![\w(])")
_HANDLE_END = re.compile(r"[._](?<=[a-z].)([a-z]{2,20}+)(?![\w(])")
_HOME = re.compile(r"[A-Z](?<!\w.)[a-z]+(?: [A-Z][a-z]+){1,3}")
_NUMBER_BEFORE = re.compile(r"(?:\A|(?<=[,:'\"\n])) ?(\d[\d/-]{0,8}[A-Za-z]?,? (?:[^\W\dA-Z]{2,8}\.? ){0,2})$")
_NUMBER_AFTER = re.compile(r",? \d{1,5}[A-Za-z]?(?:[/-]\w{1,3})?(?:, \w{2,5}\.? \d{1,4})?(?=,? ?\n|, |\.?$|\. [A-Z])")
_DAY = re.compile(r"[0-9](?<!\w\d)\d?\.? (?:de )?[^\W\d]{3,12} (?:de )?(?:19\d\d|20[01]\d)\b")
"""A date long past, whatever the language of its month."""
_BEFORE_THING = re.compile(r"(?i)(?:\b(?:the|an?|my|your|our|this|that|its|in|near|per|total|san|los|new)|&) $|_$")
_BEFORE_PERSON = re.compile(r"(?i)\b(?:with|and|by|from|tell|ask|hi|thanks|i'm|am|named|called|son|\w+ter|wife),? $")
_HARMLESS = re.compile(
    r"""v?\d+(?!\.\d{3}\.\d{3})(?:\.\d+){1,3}[a-z]{0,2}\d? | \d{4}-\d\d(?:-\d\d(?:t\d\d)?)?
    | [1-9]\d?0{3,} | [\d.]+/[\d.]+ | [\d.]+z | \d+(?:\.\d+)?e.?\d+""",
    re.VERBOSE | re.IGNORECASE,
)
_PERSONAL = ("person", "party", "address", "phone", "birth_date", "national_id", "postcode", "secret", "email")
_UNPUNCTUATED = words("im ive youre theyre dont doesnt didnt isnt wasnt havent hasnt couldnt wouldnt thats whats")
_MANY_YEARS = 5


def find_doubts(text: str, key: meaning.Meaning | None, harmless: Collection[str], names: set[str]) -> Iterator[str]:
    """Yield each doubtful value as it is written.

    `harmless` holds the essence of values and words that are not, and `names` the words of the people known.
    """
    normal = Normal(text)
    text = normal.text
    spans = spoken.find_runs(text)
    told = (hit[:2] for hit, _ in find_told(text))
    spans += [span for span in told if not any(word in harmless for word in fold(text[slice(*span)]).split())]
    spans += [match.span() for match in _HOME.finditer(text) if _may_be_home(match[0], harmless)]
    ends = [end.start() for end in _HANDLE_END.finditer(text) if vocabulary.is_name(end[1])]
    spans += [one.span() for one in matches(_HANDLE, text, ends, 21) if _may_be_handle(one[1], one[2], harmless)]
    if key in _PERSONAL and text.count(" ") < 6 and len(text) < 60 and _may_fill_a_field(text, harmless):
        spans.append((0, len(text)))
    if DIGIT.search(text) or "@" in text:
        days = dates.spans(text)
        spans += [span for span in days if _is_long_past(text[slice(*span)])]
        text = blanked(text, days)
        spans += [match.span() for match in _DAY.finditer(text)]
        spans += [match.span() for match in _HOUSE.finditer(text) if _may_be_house(match[0], harmless)]
        codes = matches(quick(_CODE, text), text, starts("[0@][^ ]*", shape(text)), 70)
        spans += [match.span() for match in codes if _may_be_code(match, harmless)]
    if not text.isascii() and _PASSAGE.search(unusual(text)):
        passages = [match.span() for match in _PASSAGE.finditer(text)]
        spans += [span for span in passages if not all(_is_plain(w, harmless) for w in text[slice(*span)].split())]
        text = blanked(text, passages)
    named, is_foreign = _words(text, harmless, names)
    spans += [_with_numbers(text, *span, harmless) for span in named]
    # A sentence that no dictionary can read comes after its own doubtful words, which can be replaced alone.
    unread = [said.span() for said in _UNCAPITALISED.finditer(text) if said[0][0].islower()] if is_foreign else []
    spans = [hit[:2] for hit in apart([Hit(*span, "custom") for span in spans])]
    for start, end in (*spans, *(span for span in unread if languages.is_foreign(text[slice(*span)]))):
        if essence(normal.text[start:end]) not in harmless:
            yield normal.original[slice(*normal.span(start, end))]


def _with_numbers(text: str, start: int, end: int, harmless: Collection[str]) -> Span:
    """A number that stands with a doubtful name in a clause of their own may be a house's."""
    before, after = _NUMBER_BEFORE.search(text, max(0, start - 30), start), _NUMBER_AFTER.match(text, end)
    if not text[start].isupper() or any(CHUNK.findall(part[0])[0] in harmless for part in (before, after) if part):
        return start, end
    return before.start(1) if before else start, after.end() if after else end


def _may_fill_a_field(text: str, harmless: Collection[str]) -> bool:
    """Its key says that it is personal, though it did not look it."""
    chunks = CHUNK.findall(fold(text))
    is_wording = (
        text.islower() and all(map(vocabulary.is_ordinary, chunks)) and not any(map(vocabulary.is_given, chunks))
    )
    is_blank = len(flat := "".join(chunks)) < 3 or flat in vocabulary.PLACEHOLDERS or flat in meaning.MEANINGS
    return not (is_wording or is_blank or any(chunk in harmless for chunk in chunks))


def _is_plain(word: str, harmless: Collection[str]) -> bool:
    flat = essence(word)
    return not flat or flat in harmless or flat in vocabulary.HEBREW_AND_PERSIAN or flat in meaning.MEANINGS


def _is_long_past(date: str) -> bool:
    return any(day.year <= datetime.now(UTC).year - _MANY_YEARS for day in dates.readings(date))


def _may_be_house(value: str, harmless: Collection[str]) -> bool:
    number, *named = fold(value).split()
    is_known = number in harmless or all(word in harmless or vocabulary.is_place(word) for word in named)
    return not is_known and vocabulary.NEVER_NAMES.isdisjoint(named)


def _may_be_handle(first: str, last: str, harmless: Collection[str]) -> bool:
    named = [part for part in (first, last) if len(part) > 1]
    return last not in harmless and all(map(vocabulary.is_name, named)) and not all(map(vocabulary.is_ordinary, named))


def _may_be_home(value: str, harmless: Collection[str]) -> bool:
    *named, last = value.lower().split()
    return vocabulary.is_dwelling(last) and not any(word in harmless for word in named)


def _may_be_code(match: re.Match[str], harmless: Collection[str]) -> bool:
    value, text = match[0], match.string
    if len(value) < 5 or value.lower() in harmless or _HARMLESS.fullmatch(value) or is_quantity(text, *match.span()):
        return False
    before = text[max(0, match.start() - 40) : match.start()]
    if before.endswith("=") and meaning.of_key(before.rpartition(" ")[2]) in ("catalogue", "measure"):
        return False
    if value[0] == "@":
        return not vocabulary.is_ordinary(fold(value[1:]))
    left = [chunk for chunk in CHUNK.findall(fold(value)) if chunk not in harmless]
    if match["plate"] or not re.search(r"[^\W\d]", value):
        return len("".join(left)) > (4 if value.isdecimal() or match["plate"] else 6)
    digits = len(DIGIT.findall("".join(chunk for chunk in left if not re.fullmatch(r"20\d\d", chunk))))
    mixed = (chunk for chunk in left if len(chunk) > 5 and DIGIT.search(chunk))
    return digits > 2 or any(not vocabulary.is_ordinary(chunk[:-1]) for chunk in mixed)


@lru_cache(maxsize=65_536)
def _sort(word: str) -> Literal["name", "unknown", "place", "common", "rare", ""]:
    """An ordinary word is a `common` name too, or has a capital and so may be a `rare` one. A plain one has no sort."""
    folded = fold(word)
    if len(folded) < 2 or folded in vocabulary.NEVER_NAMES:
        return "common" if word in ("Will", "May", "April", "June") else ""
    if vocabulary.is_place(folded):
        return "common" if vocabulary.is_usual_given(folded) else "place" if word.istitle() else ""
    if vocabulary.is_ordinary(folded):
        if meaning.stem(folded) in meaning.MEANINGS and not vocabulary.is_usual_given(folded):
            return ""
        is_given = vocabulary.is_given(folded) and vocabulary.is_proper_noun(folded)
        if is_given or vocabulary.is_usual_given(folded) or (word[0].isupper() and vocabulary.is_common_name(folded)):
            return "common"
        return (
            "rare" if word.istitle() and not (folded in vocabulary.MODERN or folded in vocabulary.ADDRESS_WORDS) else ""
        )
    if len(folded) < 4 and not word.istitle():
        is_borne = vocabulary.is_common_name(folded) or (
            vocabulary.is_given(folded) and vocabulary.is_proper_noun(folded)
        )
        return "name" if len(word) == 3 and is_borne and (word.islower() or vocabulary.is_common_name(folded)) else ""
    if vocabulary.is_name(folded):
        return "name"
    if len(humps := _HUMP.findall(word)) > 1:
        sorts = [sort for hump in humps if (sort := _sort(hump)) not in ("", "rare")]
        return "" if sorts in ([], ["common"]) else "unknown"
    if vocabulary.is_derived(folded) or (vocabulary.is_public(folded) and not vocabulary.is_proper_noun(folded)):
        return "rare" if word.istitle() else ""
    return "" if folded in _UNPUNCTUATED else "unknown"


def _is_used_as_a_name(word: str, before: str, after: str, is_caseless: bool) -> bool:
    """Tell a name from "Will you", "May 5", "the Total Price", "Price:", "Fern & Field", "in Austin" and "I hope"."""
    folded, sort = fold(word), _sort(word)
    is_inside = bool(re.search(r"[a-z,] $", before))
    if folded in vocabulary.NEVER_NAMES:
        is_date = re.match(r",? \d", after) or re.search(
            r"(?:\d|th|\b(?:in|until|since|next|last|of|for|to)) $", before
        )
        return not is_date and (is_inside or not re.match(r" (?:I|you|we|it|th\w+|he|she|my|be|do)\b", after))
    if word.islower():
        return is_caseless and not (_BEFORE_THING.search(before) or re.search(r"\b(?:i|we|can|please|pls) $", before))
    if vocabulary.is_place(folded):
        way = "from|to|at|of|via|for" if sort == "place" else "in"
        is_place = re.search(rf"(?:\b(?:{way})|[A-Z][a-z]+(?<!Hi)) $", before) or re.match(r" \(?[A-Z]{3}\b", after)
        return not (is_place or _BEFORE_THING.search(before)) and (sort == "common" or not re.match(r" [A-Z]|$", after))
    if _BEFORE_THING.search(before) or re.match(r"\**:| & |_", after):
        is_speaker = after.startswith(":") and re.search(r":\d\d\]? $", before)
        return vocabulary.is_given(folded) if is_speaker else vocabulary.is_usual_given(folded)
    following = re.match(rf" ([{UPPER}][^\W\d_]+)", after)
    if sort == "common" and (vocabulary.is_common_name(folded) or not following):
        return True
    if following:
        return (is_inside or vocabulary.is_given(folded)) and _sort(following[1]) in ("name", "unknown", "common")
    if is_inside:
        return vocabulary.is_name(folded) or bool(_BEFORE_PERSON.search(before))
    return vocabulary.is_given(folded) and not re.match(r" (?!will|can|from)[a-z]+(?<!s|d)\b", after)


def _words(text: str, harmless: Collection[str], names: set[str]) -> tuple[list[Span], bool]:
    """Return the doubtful words, and whether the text is foreign. Words that stand together are one value."""
    parts = quick(_WORD, text).split(text)
    said = set(parts[1::2])
    is_caseless = text[1:200].replace("I ", "").islower() and " " in text and len(text) < 2000
    wanted = {word for word in said if (sort := _sort(word)) and (is_caseless or sort != "common" or word[0].isupper())}
    known = {word for word in said if len(word) > 2 and fold(word) in names and not word.isupper()} if names else set()
    wanted = {word for word in wanted | known if fold(word) not in harmless}
    spans: list[Span] = []
    is_foreign, last = bool(wanted) and languages.is_foreign(text), -9
    for word, start in zip(parts[1::2], [*accumulate(map(len, parts))][::2], strict=False) if wanted else ():
        if word not in wanted and start != last + 1:
            continue
        folded, end = fold(word), start + len(word)
        before, after = text[max(0, start - 12) : start], text[end : end + 16]
        follows = start == last + 1 and before[-1] in " -._" and text[spans[-1][0]].isupper() == word[0].isupper()
        if folded in harmless or after.startswith("'t"):
            continue
        if start == last + 1 and word in vocabulary.PARTICLES and re.match(f" [{UPPER}]", after):
            last = end
            continue
        if follows and word[0].isupper() and before[-1] != ".":
            is_doubt = folded not in vocabulary.NEVER_NAMES
        elif word not in wanted:
            is_doubt = (
                follows and is_caseless and vocabulary.is_common_name(folded) and folded not in vocabulary.GRAMMAR
            )
        elif word in known:
            is_doubt = folded not in vocabulary.NEVER_NAMES or word.istitle()
        elif is_foreign and before[-1:] not in ("/", "@", "_", "="):
            is_word = languages.is_foreign_word(folded) and not (word.istitle() and vocabulary.is_given(folded))
            is_doubt = not is_word and (_sort(word) == "name" or word[0].isupper())
        else:
            is_doubt = _sort(word) in ("name", "unknown") or _is_used_as_a_name(word, before, after, is_caseless)
        if is_doubt:
            spans[len(spans) - follows :], last = [(spans[-1][0] if follows else start, end)], end
    return spans, is_foreign
