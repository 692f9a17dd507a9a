"""Numbers and codes in prose. What one is depends on its label, or else on its look, or on what was asked."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tracemine.privacy import vocabulary
from tracemine.privacy.code import SOURCE_FILE
from tracemine.privacy.hits import BLANK, DIGIT, LETTERS, Hit, PersonalType, essence, matches, places, quick
from tracemine.privacy.meaning import COUNTED, FILLERS, IDS, MARKERS, MEANINGS, PUBLIC, Meaning, label_words, meaning_of
from tracemine.privacy.shapes import is_phone, national_schemes

_SENTENCE_END = re.compile(rf"[.!?{BLANK}](?:(?<={BLANK}){BLANK}*|(?<!\b[Nn]o.)(?<![Nn]r.)(?:\s|$))")
_ABBREVIATED = re.compile(r'[".](?:(?<=[א-ת].)(?=[א-ת])|(?<=ת\.ז\.))')
_OF_MY = re.compile(
    r"(?:f(?<!\w.)or|o(?<!\w.)[fn]) (?:my|the|your|this|that|his|her) (?:\w+ ){1,2}(?=is|was|are)|/usr/"
)
_OWNER_OF_ID = re.compile(r"\b([A-Z][a-z]+)\**(?: \(| with | - |\s+- )\**ID\W*$")
_FAR_REACHING = ("id", "catalogue", "postcode", "phone", "card", "national_id", "iban")

_BOOKING = re.compile(r"(?<![A-Za-z])(?:(?:[Rr]e|[Pp]re|[Oo]ver)?booking|reservation)|Booking|Reservation")
_CANDIDATE = re.compile(
    r"""(?<![A-Za-z\d_])(?=[A-Za-z\d(+])(?!\d\d?+[:)]|[a-z]++[\s.,(=:)'"])(?:
        (?P<number> (?!0x)(?:0\d{2,4}\ ?/\ ?(?=\d{5})|\(?\+\ ?|\()? \d++ (?:(?:[ .-]|\)[ .-]?|\ ?\()\d++){0,7}
            (?:\ ?(?:x|ext\.?\ ?)\d{1,6})? )
            (?![A-Za-z_]|-[A-Za-z]*\d)
        | [A-Z]{1,2}\d[A-Z\d]?\ \d[A-Z][A-Z\d]\b                                      # a British or Canadian postcode
        | [A-Z]{5,8}(?![\w-]) | [A-Za-z]*+(?=\d|[_-][A-Za-z\d])[A-Za-z\d]*+(?:[_-][A-Za-z\d]++){0,8}+
    )""",
    re.VERBOSE,
)
_NO_ID = re.compile(
    r"""\d+\.\d{1,2} | (?!\d\d-\d{3})\d{1,3}-\d{1,3}
    | (?i: \d{1,6}(?:st|nd|rd|th|[ap]m|[kmgt]b|m?g|ml|k|x|h|min|p|-[a-z-]+) )
    | [A-Za-z]+(?:-[A-Za-z]+)+ | [A-Z]?0+ | u?int\d\d | test_\w+
    | \+?1[ .-]\(?8(\d)\1.* | 1-[78]00.*     # toll-free""",
    re.VERBOSE,
)
_UNIT = re.compile(
    r"(?i)[,:]\d|%| ?[$€£₪]| (?:dollars|euros|usd|eur|ils|nis|points|miles|[kmg]b|minutes|items|units|times"
    r"|ש\"ח|שקל|تومان|ریال|هزار|ريال|руб|(?:bytes|ms|seconds|rows|tokens|kg|km|gbp|inr|jpy|chf)\b)|[円元원]"
)
_MEASURE = re.compile(
    r"[\d.]{1,7}(?:[KMGT]i?B|[KMGT]i|[mnµu]?s|m|[kcm]m|kg|mc?g|ml|px|[kM]?Wh?|[kMG]?Hz|[kMG]bps|mAh|rpm)"
)
_POD = re.compile(r"-[b-df-hj-np-tv-z\d]{8,10}-[b-df-hj-np-tv-z\d]{5}$")
_NOT_ONLY_AN_ID = re.compile(r"(?i:ticket) \|.*-|[^ia']s:? \|\d{1,7}$|\|[a-z_]+$")
"""An issue's key, a count or a function's name, with a bar after its label."""
_LIST_GAP = re.compile(r"""(?:[\s,;&/*"'`#\[\]()-]|\d{1,2}\.|and|or|ו|و)*+""")
_LAST_FOUR = re.compile(
    r"(?i)(?:\bend(?:s|ing|ed)?(?: in| with)?|last (?:four|4)[\w ]{0,40}|[*x•.]{3}"
    r"|מסתיים ב|ספרות[\w ]{0,25}|رقم آخر[\w ]{0,20}|منتهی به|尾号|後四碼|下[4四]桁|[끝뒷]자리|endziffern?|endet auf"
    r"|termina(?:da|do|nt)? (?:en|em|par))[\s:*\"'#(-]{0,6}$"
)
_CALLING = re.compile(
    r"(?i)\b(?:tel|call|text|reach|contact|dial|ring|phone|mobile|messag|sms|fax|my number"
    r"|(?:desk|office)(?! (?-i:[A-Z][a-z])))"
    r"|התקשר|חייג|מספר|تماس|شماره|زنگ|appel|joignable|llam|anruf|erreich|звон|(?:мой|е[её]|его) номер|chiam|ligue|dzwo"
    r"|\b(?:mi|mio|meu|mon|mijn|meine|mitt|mera|mój|h[ei][rs]) n[uú]m"
)
_PHONE_LOOK = re.compile(
    r"""\(?\+.{8,} | 0\d+(?:[ .-]\d{2,}){2,}
    | (?:\d{1,3}[ .-])? (?: \(\d{2,4}\)\ ?\d{3,5}[ .-]?\d{3,4} | \d{3}([ .-])\d{3}\1\d{4} ) .*""",
    re.VERBOSE,
)
_PHONE_ABROAD = re.compile(
    r"""(?:[6-9]\d\d\ \d\d|[59]\d\d\ \d{3})\ \d\d\ \d\d | (?:[78]\ ?)?\(?\d{3}\)?\ \d{3}-\d\d-\d\d
    | 1[3-9]\d([ -])\d{4}\1\d{4} | \d\d\ 9\d{4}[ -]\d{4} | [6-9]\d{4}\ \d{5} | 0\d{1,4}[ /-]\d{6,8}""",
    re.VERBOSE,
)
"""How other countries group a phone's digits. A row of figures may look the same."""
_NO_PHONE = re.compile(r"\d+\.\d+|(?:(?:19|20)\d\d[ -]?)+|\d{1,3}(?:[ .]\d{3})*[ .]000|1[5-9]\d{8}(?:\d{3})?")
_THOUSANDS = re.compile(r"[\d.]{1,3}(?: [\d.]{1,3})+(?<! \d\d)|(?:(?:19|20)\d\d ?)+|.*\..*")
_POSTCODE = re.compile(r"\d{3,10}|\d{2,5}[ -]\d{2,5}|(?=.*\d)[A-Za-z\d]{2,4} ?[A-Za-z\d]{2,3}")
_ID_LOOK = re.compile(
    r"""(?=[A-Z\d]{6}$)(?:[A-Z]+\d+[A-Z]|\d+[A-Z]+\d|\d[A-Z]{5}|[A-Z]{4,5}\d).*      # a booking
    | [A-Z]\d{7,} | (?:cus|sub|acct|usr|user|pi|pm|ch|txn)_(?=.*[A-Z\d])[A-Za-z\d]{14,}""",
    re.VERBOSE,
)
_SIZES: dict[PersonalType, range] = {
    "phone": range(7, 21), "card": range(12, 20), "national_id": range(6, 20), "iban": range(15, 35),
}  # fmt: skip
_IDS = ("id", "record", "party", "card", "national_id")


class Label(NamedTuple):
    meaning: Meaning | None = None
    is_beside: bool = False
    """Nothing but filler stands between it and the value."""
    takes_amounts: bool = False
    """A plain number after it may well be a sum or a count: "a refund of 1200", "line 1200"."""
    is_vague: bool = False
    """It is "ID" alone, which does not say whose."""


@lru_cache(maxsize=4096)
def label_of(before: str) -> Label:
    words = label_words(_OF_MY.sub("", _SENTENCE_END.split(_ABBREVIATED.sub("", before))[-1]))
    while words and words[-1] in FILLERS:
        words.pop()
    # "created_at" holds a time, but "reach me at" does not.
    if words[-1:] != ["at"] and (meaning := meaning_of(words[-4:])):
        return Label(meaning, True, (words[-1] in COUNTED or before.endswith(", ")) and not before.endswith("#"))
    if words and words[-1] in IDS:
        # "Smart Watch (ID: 9408160950)", but not "Dana Brown (ID: 48213)".
        owner = _OWNER_OF_ID.search(before)
        is_things = owner and vocabulary.is_ordinary(word := owner[1].lower()) and not vocabulary.is_common_name(word)
        return Label("catalogue" if is_things else "id", True, is_vague=True)
    for end in range(len(words) - 1, 0, -1):
        if (meaning := meaning_of(words[max(0, end - 4) : end])) in _FAR_REACHING:
            return Label(meaning)
    return Label("record" if words[-1:] != ["code"] and MARKERS.intersection(words[-1:]) else None)


@lru_cache(maxsize=16)
def asked_for(question: str) -> set[Meaning | None]:
    words = label_words(question)
    return {meaning_of(words[max(0, end - 3) : end]) for end in range(1, len(words) + 1)}


def find_numbers(text: str, question: str) -> Iterator[Hit]:
    """Yield the personal numbers and codes. `question` is what the text answers, if anything."""
    label, done = Label(), 0
    is_booking = any(matches(_BOOKING, text, places(("ooking", "eservation"), text), 10))
    for match in quick(_CANDIDATE, text).finditer(text):
        start, end = match.start() + (match[0][0] == "(" and ")" not in match[0]), match.end()
        value = text[start:end]
        if len(value) < 3 or value.lower() in MEANINGS or _NO_ID.fullmatch(value):
            continue
        if is_quantity(text, start, end) or SOURCE_FILE.match(text, end):
            continue
        before, after = text[max(done, start - 70) : start], text[end : end + 12]
        # Each id in a list has the label of the first.
        if label.meaning not in ("id", "record", "catalogue", "thing") or not _LIST_GAP.fullmatch(before):
            label = label_of(before)
        done, before = end, before.rpartition(BLANK)[2]
        if before.endswith(" the ") and meaning_of(label_words(after)[:1]) == "thing":
            continue  # In "booking the BA102 flight", the label comes after.
        if label.is_vague and not value.isdecimal():
            label = label._replace(meaning="id")
        if len(value) == 4 and value.isdecimal() and _LAST_FOUR.search(before):
            yield Hit(start, end, "last_four")
        elif kind := _by_label(value, label):
            is_guess = not label.is_beside or label.is_vague or label.meaning == "record"
            # A label that is further off may be another value's.
            is_other = _NOT_ONLY_AN_ID.search(f"{before[-9:]}|{value}") and not vocabulary.has_name(value)
            is_weak = kind == "id" and (
                bool(is_other) or not (label.is_beside or _code_by_look(value, before, is_booking))
            )
            yield Hit(start, start + _size(value, kind), kind, is_guess, is_weak)
        elif not (label.is_beside and label.meaning in PUBLIC) or _PHONE_LOOK.fullmatch(value):
            kind = (
                _number_by_look(value, before, after) if match["number"] else _code_by_look(value, before, is_booking)
            )
            if kind := kind or (_by_question(value, question, len(text)) if question else None):
                label = Label("record", True) if kind == "id" else label
                yield Hit(start, start + _size(value, kind), kind, guess=True)
            elif len(value) > 10 and _PHONE_ABROAD.fullmatch(value) and not _UNIT.match(text, end):
                yield Hit(start, end, "phone", guess=True, weak=True)


def is_quantity(text: str, start: int, end: int) -> bool:
    """Say whether a number is a sum of money, or has a unit."""
    is_priced = text[max(0, start - 2) : start].rstrip().endswith(("$", "€", "£", "₪", "₹", "¥"))
    return is_priced or bool(_MEASURE.fullmatch(text, start, end) or (end - start < 7 and _UNIT.match(text, end)))


def _by_label(value: str, label: Label) -> PersonalType | None:
    """Return the kind of a labelled value, unless it cannot be what its label says."""
    flat, meaning = essence(value), label.meaning
    if meaning == "postcode":
        return meaning if _POSTCODE.fullmatch(value) and (label.is_beside or len(value) > 3) else None
    if meaning == "secret":
        return meaning if flat.isdecimal() else None
    if meaning in ("phone", "card", "national_id", "iban") and len(flat) in _SIZES[meaning]:
        may_have_letters = meaning in ("national_id", "iban")
        if len(DIGIT.findall(flat)) > 5 and (may_have_letters or not re.search(r"[a-df-su-wyz]", flat)):
            return meaning if label.is_beside or not _NO_PHONE.fullmatch(value) else None
    if meaning not in _IDS or _POD.search(value) or re.fullmatch(r"\d\d-\d{3}", value):
        return None
    if not DIGIT.search(value):
        if meaning == "party" and vocabulary.is_name(flat) and not vocabulary.is_ordinary(flat):
            return "person"
        is_handle = meaning == "id" and label.is_beside and "_" in value
        return "id" if is_handle or (value.isalpha() and not vocabulary.is_ordinary(flat)) else None
    if meaning != "id" and flat.isdecimal() and (re.fullmatch(r"(?:19|20)\d\d", flat) or label.takes_amounts):
        return "id" if len(flat) > 6 else None
    return "id" if len(flat) >= (6 if not label.is_beside else 3 if meaning == "id" else 4) else None


def _number_by_look(value: str, before: str, after: str) -> PersonalType | None:
    digits = essence(value)
    if re.fullmatch(r"\d{3}-\d\d-\d{4}", value):
        return "national_id"
    if len(digits) in _SIZES["phone"] and not _NO_PHONE.fullmatch(value):
        if _PHONE_LOOK.fullmatch(value) or _CALLING.search(before[-40:]) or _CALLING.match(after.lstrip(" -(")):
            return "phone"
        # Ten bare digits are as often a product's number.
        if len(digits) > 8 and (value[0] == "0" or not value.isdecimal()) and is_phone(value):
            return "phone"
    if re.fullmatch(r"1[3-9]\d{9}", value) and re.search("[\u4e00-\u9fff]", before) and not _UNIT.match(after):
        return "phone"  # A Chinese mobile.
    # One number in ten passes a check digit, so it takes a leading zero, or Hebrew or Persian around it, as well.
    if (value[0] == "0" or not before.isascii()) and {"il.idnr", "ir"}.intersection(national_schemes(value)):
        return "national_id"
    # Where the label is in a language that is not read, long groups that are no thousands are somebody's number.
    if len(digits) > 10 and value.count(" ") > 1 and not (before.isascii() or _THOUSANDS.fullmatch(value)):
        return "id"
    return "id" if re.search(r"#$|\w ?# $", before) and len(digits) > 4 else None


def _code_by_look(value: str, before: str, is_booking: bool) -> PersonalType | None:
    if " " in value:
        return "postcode"
    if _POD.search(value):
        return None
    if _ID_LOOK.fullmatch(value) or (before.endswith("#") and re.fullmatch(r"[A-Z]{1,3}-?\d{5,}", value)):
        return "id"
    words = LETTERS.findall(value.lower())
    if is_booking and len(value) == 6 and value.isalpha():
        return None if vocabulary.is_ordinary(words[0]) or vocabulary.is_proper_noun(words[0]) else "id"
    if not words or len(DIGIT.findall(value)) < 3 or value.isalnum():
        return None
    if any(meaning_of(label_words(" ".join(words[:size]))) in _IDS for size in (1, 2)):
        return "id"
    if "_" not in value or len(words) > 3 or len(words[0]) < 3 or not vocabulary.is_given(words[0]):
        return None
    return "id" if vocabulary.is_surname(words[-1]) or not vocabulary.is_ordinary(words[0]) else None


def _by_question(value: str, question: str, size: int) -> PersonalType | None:
    """Return the kind of a bare value in a text of this size that answers the question before it."""
    wanted = asked_for(question)
    if "postcode" in wanted and re.fullmatch(r"\d{5}", value):
        return "postcode"
    if size < 40 and re.fullmatch(r"\d{4,8}", value) and ("secret" in wanted or "last_four" in wanted):
        return "last_four" if len(value) == 4 else "id"
    if "catalogue" in wanted or size >= 200 or re.fullmatch(r"[A-Z]{2,3}\d{1,4}|\d{1,4}|[a-z_]+", value):
        return None
    kinds: tuple[PersonalType, ...] = ("phone", "national_id", "id")
    return next(filter(None, (_by_label(value, Label(kind, True)) for kind in kinds if kind in wanted)), None)


def _size(value: str, kind: PersonalType) -> int:
    """Return the value's length without a count that follows an id."""
    first = re.match(r"\d{5,}(?=[ (]+\d{1,2}$)", value) if kind in ("id", "postcode") else None
    return first.end() if first else len(value)
