"""Numbers, codes and birth dates in prose. What one is depends on the words before it, or else on its look."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from tracemine.privacy import dates, terms, vocabulary
from tracemine.privacy.hits import BLANK, DIGIT, LETTERS, Hit, Kind, essence
from tracemine.privacy.meaning import Meaning, label_words, meaning_of
from tracemine.privacy.shapes import is_phone, national_schemes

_CANDIDATE = re.compile(
    r"""(?=[A-Za-z\d(+])(?<![A-Za-z\d_])(?:
        (?P<number> (?:\(?\+\ ?|\()? \d++ (?:(?:[ .-]|\)[ .-]?|\ ?\()\d++){0,7} (?:\ ?(?:x|ext\.?\ ?)\d{1,6})? )
            (?![A-Za-z_]|-[A-Za-z]*\d)
        | [A-Z]{1,2}\d[A-Z\d]?\ \d[A-Z][A-Z\d]\b                                      # a British or Canadian postcode
        | [A-Z]{5,8}(?![\w-]) | [A-Za-z]*+(?=\d|[_-][A-Za-z\d])[A-Za-z\d]*+(?:[_-][A-Za-z\d]++){0,8}+
    )""",
    re.VERBOSE,
)
_NO_ID = re.compile(
    r"""\d+\.\d{1,2} | \d{1,3}-\d{1,3} | (?i: \d+(?:st|nd|rd|th|[ap]m|[kmgt]b|m?g|ml|k|x|h|min|p|-[a-z-]+) )
    | [A-Za-z]+(?:-[A-Za-z]+)+ | [A-Z]?0+ | \+?1[ .-]\(?8(\d)\1.* | 1-[78]00.*     # toll-free""",
    re.VERBOSE,
)
_UNIT = re.compile(
    r"(?i)[,:]\d|%| ?[$€£₪]| (?:dollars|euros|usd|eur|ils|nis|points|miles|[kmg]b|minutes|items|units|times"
    r"|ש\"ח|שקל|تومان|ریال|هزار)"
)
_LIST_GAP = re.compile(r"""(?:[\s,;&/*"'`#\[\]()-]|\d{1,2}\.|and|or|ו|و)*+""")
_SENTENCE_END = re.compile(rf"(?<!\b[Nn]o)[.!?](?:\s|$)|{BLANK}+")
_ABBREVIATED = re.compile(r'(?<=[א-ת])[".](?=[א-ת])|(?<=ת\.ז)\.')
_OF_MY = re.compile(r"\b(?:for|of|on) (?:my|the|your|this|that|his|her) (?:\w+ ){1,2}(?=is|was|are)")
_LAST_FOUR = re.compile(
    r"(?i)(?:\bend(?:s|ing|ed)?(?: in| with)?|last (?:four|4)[\w ]{0,40}|[*x•.]{3}"
    r"|מסתיים ב|ספרות[\w ]{0,25}|رقم آخر[\w ]{0,20}|منتهی به)[\s:*\"'#(-]{0,6}$"
)
_CALLING = re.compile(
    r"(?i)\b(?:call|text|reach|contact|dial|ring|phone|mobile|messag|sms|desk|office|fax|my number)"
    r"|התקשר|חייג|מספר|تماس|شماره|زنگ"
)
_PHONE_LOOK = re.compile(
    r"""\(?\+.{8,} | 0\d+(?:[ .-]\d{2,}){2,}
    | (?:\d{1,3}[ .-])? (?: \(\d{2,4}\)\ ?\d{3,4}[ .-]?\d{3,4} | \d{3}([ .-])\d{3}\1\d{4} ) .*""",
    re.VERBOSE,
)
_NO_PHONE = re.compile(r"\d+\.\d+|(?:(?:19|20)\d\d[ -]?)+|\d{1,3}(?:[ .]\d{3})*[ .]000|1[5-9]\d{8}(?:\d{3})?")
_BIRTH = re.compile(r"(?i)birth|\bborn\b|\bd\.?o\.?b\b|\bbday|לידה|נולד|יליד|تولد")
_POSTCODE = re.compile(r"\d{4,10}|\d{2,5}[ -]\d{2,5}|(?=.*\d)[A-Za-z\d]{2,4} ?[A-Za-z\d]{2,3}")
_BOOKING_CODE = re.compile(r"(?=[A-Z\d]{6}$)(?:[A-Z]+\d+[A-Z]|\d+[A-Z]+\d|\d[A-Z]{5}|[A-Z]{4,5}\d).*")
_SIZES: dict[Kind, range] = {
    "phone": range(7, 21), "card": range(12, 20), "national_id": range(6, 20), "iban": range(15, 35),
}  # fmt: skip
_IDS = ("id", "record", "party", "card", "national_id")


class _Label(NamedTuple):
    meaning: Meaning | None = None
    is_beside: bool = False
    """Nothing but filler stands between it and the value."""
    takes_amounts: bool = False
    """A plain number after it may well be a sum or a count: "a refund of 1200", "line 1200"."""


@lru_cache(maxsize=4096)
def _label(before: str) -> _Label:
    """Return what the words before a value call it."""
    words = label_words(_OF_MY.sub("", _SENTENCE_END.split(_ABBREVIATED.sub("", before))[-1]))
    while words and words[-1] in terms.FILLERS:
        words.pop()
    if meaning := meaning_of(words[-4:]):
        return _Label(meaning, True, (words[-1] in terms.COUNTED or before.endswith(", ")) and not before.endswith("#"))
    if words and words[-1] in terms.IDS:
        return _Label("id", True)
    for end in range(len(words) - 1, 0, -1):
        if (meaning := meaning_of(words[max(0, end - 4) : end])) in ("id", "catalogue", "postcode", *_SIZES):
            return _Label(meaning)
    return _Label()


def _by_label(value: str, label: _Label) -> Kind | None:
    """Return the kind of a labelled value, unless it cannot be what its label says."""
    flat, meaning = essence(value), label.meaning
    if meaning == "postcode":
        return meaning if _POSTCODE.fullmatch(value) else None
    if meaning == "secret":
        return meaning if flat.isdecimal() else None
    if meaning in ("phone", "card", "national_id", "iban") and len(flat) in _SIZES[meaning]:
        may_have_letters = meaning in ("national_id", "iban")
        if len(DIGIT.findall(flat)) > 5 and (may_have_letters or not re.search(r"[a-df-su-wyz]", flat)):
            return meaning if label.is_beside or not _NO_PHONE.fullmatch(value) else None
    if meaning not in _IDS:
        return None
    if not DIGIT.search(value):
        is_handle = meaning == "id" and label.is_beside and "_" in value
        return "id" if is_handle or (value.isalpha() and not vocabulary.is_ordinary(flat)) else None
    if meaning != "id" and flat.isdecimal() and (re.fullmatch(r"(?:19|20)\d\d", flat) or label.takes_amounts):
        return "id" if len(flat) > 6 else None
    return "id" if len(flat) >= (6 if not label.is_beside else 3 if meaning == "id" else 4) else None


def _number_by_look(value: str, before: str, after: str) -> Kind | None:
    digits = essence(value)
    if re.fullmatch(r"\d{3}-\d\d-\d{4}", value):
        return "national_id"
    if len(digits) in _SIZES["phone"] and not _NO_PHONE.fullmatch(value):
        if _PHONE_LOOK.fullmatch(value) or _CALLING.search(before[-40:]) or _CALLING.match(after.lstrip(" -(")):
            return "phone"
        # Ten bare digits are as often a product's number.
        if len(digits) > 8 and (value[0] == "0" or not value.isdecimal()) and is_phone(value):
            return "phone"
    # One number in ten passes a check digit, so it takes a leading zero, or Hebrew or Persian around it, as well.
    if (value[0] == "0" or not before.isascii()) and {"il.idnr", "ir"}.intersection(national_schemes(value)):
        return "national_id"
    return "id" if before.endswith("#") and len(digits) > 4 else None


def _code_by_look(value: str, before: str, is_about_bookings: bool) -> Kind | None:
    if " " in value:
        return "postcode"
    if _BOOKING_CODE.fullmatch(value) or (before.endswith("#") and re.fullmatch(r"[A-Z]{1,3}-?\d{5,}", value)):
        return "id"
    words = LETTERS.findall(value.lower())
    if is_about_bookings and len(value) == 6 and value.isalpha():
        return None if vocabulary.is_ordinary(words[0]) or vocabulary.is_proper_noun(words[0]) else "id"
    if not words or len(DIGIT.findall(value)) < 3 or value.isalnum():
        return None
    if any(meaning_of(label_words(" ".join(words[:size]))) in ("record", "party", "card") for size in (1, 2)):
        return "id"
    if "_" not in value or len(words) > 3 or len(words[0]) < 3 or not vocabulary.is_given(words[0]):
        return None
    return "id" if vocabulary.is_surname(words[-1]) or not vocabulary.is_ordinary(words[0]) else None


@lru_cache(maxsize=16)
def _wanted(question: str) -> set[Meaning | None]:
    words = label_words(question)
    return {meaning_of(words[max(0, end - 3) : end]) for end in range(1, len(words) + 1)}


def _by_question(value: str, question: str) -> Kind | None:
    """Return the kind of a bare value that answers the question before it."""
    wanted = _wanted(question)
    if "postcode" in wanted and re.fullmatch(r"\d{5}", value):
        return "postcode"
    if "catalogue" in wanted or re.fullmatch(r"[A-Z]{2,3}\d{1,4}|\d{1,4}|[a-z_]+", value):
        return None
    kinds: tuple[Kind, ...] = ("phone", "national_id", "id")
    return next(filter(None, (_by_label(value, _Label(kind, True)) for kind in kinds if kind in wanted)), None)


def find_numbers(text: str, question: str) -> Iterator[Hit]:
    """Yield the personal numbers and codes. `question` is what the text answers, if anything."""
    label, done = _Label(), 0
    is_about_bookings = "eservation" in text or "ooking" in text
    for match in _CANDIDATE.finditer(text):
        value, (start, end) = match[0], match.span()
        if len(value) < 3 or _NO_ID.fullmatch(value):
            continue
        before, after = text[max(done, start - 70) : start], text[end : end + 12]
        if before.rstrip().endswith(("$", "€", "£", "₪")) or (len(value) < 7 and _UNIT.match(after)):
            continue
        # Each id in a list has the label of the first.
        if label.meaning not in ("id", "record", "catalogue", "label") or not _LIST_GAP.fullmatch(before):
            label = _label(before)
        done, before = end, before.rpartition(BLANK)[2]
        if before.endswith(" the ") and meaning_of(label_words(after)[:1]) == "label":
            continue  # In "booking the BA102 flight", the label comes after.
        is_public = label.is_beside and label.meaning in ("catalogue", "label", "measure")
        if len(value) == 4 and value.isdecimal() and _LAST_FOUR.search(before):
            yield Hit(start, end, "last_four")
        elif kind := _by_label(value, label):
            yield Hit(*_trimmed(match, kind), kind, guess=not label.is_beside or label.meaning == "record")
        elif not is_public or _PHONE_LOOK.fullmatch(value):
            kind = (
                _number_by_look(value, before, after)
                if match["number"]
                else _code_by_look(value, before, is_about_bookings)
            )
            if kind := kind or (_by_question(value, question) if question and len(text) < 200 else None):
                label = _Label("record", True) if kind == "id" else label
                yield Hit(*_trimmed(match, kind), kind, guess=True)


def _trimmed(match: re.Match[str], kind: Kind) -> tuple[int, int]:
    """Return the span without a bracket that is not the number's, or a count that follows an id."""
    start, end = match.span()
    if kind in ("id", "postcode") and (first := re.match(r"\d{5,}(?=[ (]+\d{1,2}$)", match[0])):
        end = start + first.end()
    return start + (match[0][0] == "(" and ")" not in match[0]), end


def find_birth_dates(text: str, spans: list[tuple[int, int]], question: str) -> Iterator[Hit]:
    """Yield the dates that follow a word for birth, or that are long past and stand near one or after a name."""
    done = 0
    for start, end in spans:
        before, done = text[max(done, start - 60) : start], end
        if not (days := dates.readings(text[start:end])):
            continue
        year = next(iter(days)).year
        is_old = (year + 621 if year < 1500 else year) <= datetime.now(UTC).year - 10
        cue = _BIRTH.search(before)
        if cue and (is_old or not re.search(r"[,;.\n] ?\w+ \w|\n.*\w", before[cue.end() :])):
            yield Hit(start, end, "birth_date")
            continue
        is_answer = len(text) < 80 and len(spans) == 1 and not before.endswith(("on ", "for ", "to "))
        is_near_cue = is_old and (_BIRTH.search(text, max(0, start - 300), end + 30) or _ends_in_name(before))
        if is_near_cue or ((is_old or is_answer) and _BIRTH.search(question)):
            yield Hit(start, end, "birth_date", guess=True)


def _ends_in_name(text: str) -> bool:
    name = re.search(r"\b([A-Z]\w+) ([A-Z]\w+)[*, (|-]+$", text)
    return bool(name and (vocabulary.is_given(name[1].lower()) or vocabulary.is_common_name(name[2].lower())))
