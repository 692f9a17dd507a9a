"""Street addresses in prose: a seed, such as "12 Oak Street" or "Suite 5", grown over what stands around it."""

import re
from collections.abc import Iterable, Iterator

from tracemine.privacy import hebrew_persian, lexicon, vocabulary
from tracemine.privacy.hits import DIGIT, LETTERS, UPPER, Hit, apart, fold


def _any(listed: Iterable[str]) -> str:
    return f"(?i:{'|'.join(sorted(listed, key=lambda word: (-len(word), word)))})"


_NAME = rf"[{UPPER}][^\W\d_]*+(?:['-][^\W\d_]+){{0,3}}"
_WORD = rf"(?:{_NAME}\.?|\d{{1,3}}(?:st|nd|rd|th)|{'|'.join(sorted(lexicon.PARTICLES))})"
_HOUSE = r"\d{1,6}[A-Za-z]?(?:[-/]\d{1,4})?\b"
_FREE = r"(?<![\w$€£#:/.,-])"
_PREFIX = _any(lexicon.STREET_PREFIXES - {"via", "plaza"})

_SEED_WORDS = lexicon.STREETS | lexicon.STREET_PREFIXES | lexicon.UNITS | lexicon.STREETS_AFTER_NAME | lexicon.MILITARY
_ENDING_HINT = re.compile(rf"(?:{'|'.join(lexicon.STREET_ENDINGS)})\.? \d")
_SEEDS = re.compile(
    rf"""{_FREE}(?:
        {_HOUSE},?\ (?P<street>(?:[\w']+\.?\ ){{1,3}}){_any(lexicon.STREETS)}\b     # 12 Oak Street
        | (?:{_HOUSE},?\ )?{_PREFIX}\.?\ (?:[^\W\d]+,?\ ){{1,4}}{_HOUSE}            # Rua Augusta 12
        | {_HOUSE},?\ {_PREFIX}\.?(?:\ (?:de|du|des|la|del))*\ [^\W\d]+             # 12 rue de Rivoli
        | Via(?:\ {_WORD}){{1,3}},?\ {_HOUSE}
        | [^\W\d]{{3,30}}?{_any(lexicon.STREET_ENDINGS)}\.?\ {_HOUSE}               # Hauptstraße 12
        | (?:{_NAME}\ ){{1,2}}{_any(lexicon.STREETS_AFTER_NAME)}\.?\ {_HOUSE}       # Kossuth utca 12
        | (?:(?i:p\.?\ ?o\.?\ box|postbox|apt|apartment|suite|psc)|Unit|Flat)\.?\ \#?{_HOUSE}
        | (?:US[NC]?[SVG]C?\ {_NAME}\s)?(?i:[adf]po\ a[aep])\ \d{{5}}
    )""",
    re.VERBOSE,
)
_NUMBER_AND_NAMES = re.compile(rf"(?=\d\d){_FREE}{_HOUSE},?((?: {_WORD}){{2,5}})(?<!\.)\b")
_NAMED_BETWEEN_NUMBERS = re.compile(rf"(?=\d{{3}}){_FREE}\d{{3,6}}((?: {_NAME}){{1,3}}) \d{{1,4}}(?=\n|, [A-Z])")
_CORNER = re.compile(rf"corner of ((?:[\w.]+ ){{1,5}}and(?: {_NAME}){{1,3}})")
_CUED = re.compile(
    rf"""(?: ddress(?:es)?\b[^.\d\0]{{0,40}}? | (?:live[sd]?|living|located|reside[sd]?)\ (?:at|on)\s
           | (?:[Ss]hip|[Dd]eliver|[Ss]end|[Mm]ail|[Mm]ov(?:ed|ing))\w{{0,4}}\ (?:\w+\ ){{0,4}}to:?\s )
    {_FREE}( {_HOUSE}(?:\ \d+)?(?:\ {_WORD}){{1,4}} | (?:{_NAME}\ ){{1,3}}\d{{1,4}}\b(?![,.:]\d) )""",
    re.VERBOSE,
)
_CUE_HINT = re.compile(r"ddress|liv|located|reside| to:?\s[A-Z\d]")
_COUNTED = re.compile(
    r"(?i)\d+ ?(?:[kmgt]b|min\w*|hours?|miles?|km|days?|[ap]m|usd|wheel|inch)\b|.* (?:hard|flash|usb) "
)
_BEFORE_SEED = re.compile(
    rf"(?=\d){_FREE}(?:{_HOUSE} ){{1,2}}(?:(?:(?:{_WORD}|[a-z]+(?= \d)) ){{1,5}}(?:{_HOUSE}\.?\s{{0,3}})?)?$"
)
_AFTER_SEED = re.compile(
    r"""(?: \.?[ ,]*\n[ ,]* | \.?,\ + | \ + | (?<=[Aa]pt|Ste)\.\  | (?<=\d|t|d|r)\.\ (?=Apt|Suite|Unit) )
    ( \#?\d{1,7}(?:-\d{3,4}|[A-Z]{1,2})? | [A-Z]{1,2}\d[A-Z\d]{0,2} | [^\W\d_]+(?:['-][^\W\d_]+)* )
    (?![\w:@]|[.,/-]\d)""",
    re.VERBOSE,
)
_STATE_AND_ZIP = re.compile(r"\b([A-Z][A-Za-z]+),? (\d{5}(?:-\d{4})?)\b(?![,.]\d)")
_SEGMENT = re.compile(r"[^\s,](?:[^,\n]*[^\s,])?")
_NEVER_IN_ADDRESS = lexicon.GRAMMAR - {"new", "great"}


def _seeds(text: str) -> Iterator[tuple[int, int]]:
    # The pattern is slow, and most text has none of its words.
    words = set(LETTERS.findall(text.lower()))
    if not words.isdisjoint(_SEED_WORDS) or _ENDING_HINT.search(text):
        for match in _SEEDS.finditer(text):
            if _NEVER_IN_ADDRESS.isdisjoint((match["street"] or "").lower().split()):
                yield match.span()
    has_named_number = re.search(rf"\d\w?,? [{UPPER}\d]", text)
    for match in _NUMBER_AND_NAMES.finditer(text) if has_named_number else ():
        # Hill, Park and Way end many names that are no street's, so they count only at the end of the capitals.
        street = re.split(r" (?:Apt|Suite|Unit)\b", match[0])[0]
        if street.count(" ") > 1 and fold(street.rpartition(" ")[2]) in vocabulary.street_suffixes():
            yield match.start(), match.start() + len(street)
    for match in _NAMED_BETWEEN_NUMBERS.finditer(text) if has_named_number else ():
        if not any(map(vocabulary.is_ordinary, fold(match[1]).split())):
            yield match.span()
    for match in _CORNER.finditer(text) if "corner of" in text else ():
        yield match.span(1)
    for match in _CUED.finditer(text) if _CUE_HINT.search(text) else ():
        named = LETTERS.findall(fold(match[1]))
        is_product = not match[1][0].isdecimal() and all(map(vocabulary.is_ordinary, named))
        if lexicon.CALENDAR.isdisjoint(named) and not is_product:
            yield match.start(1), match.start(1) + len(match[1].rstrip("."))


def _grown(text: str, start: int, end: int) -> Hit:
    """Take in the house number before a seed, and the unit, town and postcode after it."""
    if head := _BEFORE_SEED.search(text, max(0, start - 60), start):
        start = head.start()
    reached, previous, is_caseless = end, "", text[start:end].islower()
    while reached - start < 200 and (part := _AFTER_SEED.match(text, reached)):
        word, folded, reached = part[1], fold(part[1]), part.end()
        if DIGIT.search(word):
            is_unit = previous in lexicon.UNITS
            # A short number on a new line is the next item of a list.
            if not is_unit and len(word) < (4 if part[0].lstrip(".").startswith("\n") and "," not in part[0] else 2):
                break
            end = reached
            if len(word) > 4 and not is_unit:
                break
        elif not _continues(word, is_caseless):
            break
        elif folded in lexicon.STREETS or not vocabulary.is_ordinary(folded):
            end = reached
        previous = folded
    return Hit(start, end, "address")


def _continues(word: str, is_caseless: bool) -> bool:
    if fold(word) in _NEVER_IN_ADDRESS:
        return vocabulary.is_state(word)
    return word[0].isupper() or is_caseless or fold(word) in lexicon.ADDRESS_WORDS


def segments(text: str, start: int, end: int) -> Iterator[Hit]:
    """Yield each line or clause of an address, since forms and prose join them differently."""
    return (Hit(*match.span(), "address") for match in _SEGMENT.finditer(text, start, end))


def find_addresses(text: str) -> Iterator[Hit]:
    whole = [_grown(text, start, end) for start, end in _seeds(text) if not _COUNTED.match(text, start, end)]
    for hit in apart([*whole, *(() if text.isascii() else hebrew_persian.find_addresses(text))]):
        yield from segments(text, hit.start, hit.end)
    for match in _STATE_AND_ZIP.finditer(text) if re.search(r" \d{5}", text) else ():
        # ID, OK and OR are states too, so a town must come first.
        if vocabulary.is_state(match[1]) and re.search(
            r"[A-Z][a-z]+, $", text[max(0, match.start() - 20) : match.start()]
        ):
            yield Hit(*match.span(2), "postcode")
