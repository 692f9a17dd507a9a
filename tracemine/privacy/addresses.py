"""Street addresses in prose: a seed, such as "12 Oak Street" or "Suite 5", grown over what stands around it."""

import re
from collections.abc import Iterable, Iterator

from tracemine.privacy import hebrew_persian, vocabulary
from tracemine.privacy.hits import DIGIT, LETTERS, UPPER, Hit, apart, distinct, fold, shape, starts, stretches

_NAME = rf"[{UPPER}][^\W\d_]*+(?:['-][^\W\d_]+){{0,3}}"
_WORD = rf"(?:{_NAME}\.?|\d{{1,3}}(?:st|nd|rd|th)|{'|'.join(sorted(vocabulary.PARTICLES))})"
_HOUSE = r"\d{1,6}(?:-?[A-Za-z])?(?:[-/]\d{1,4})?\b"
_FREE = r"(?<![\w$€£#:/.,-])"

_SEED_WORDS = vocabulary.STREETS.union(
    vocabulary.STREET_PREFIXES,
    vocabulary.DOUBTFUL_PREFIXES,
    vocabulary.UNITS,
    vocabulary.STREETS_AFTER_NAME,
    vocabulary.MILITARY,
)
_AFTER_ENDING = re.compile(rf"(?:{'|'.join(vocabulary.STREET_ENDINGS)})\.? \d")
_NUMBER_AND_NAMES = re.compile(
    rf"[0-9](?<![\w$€£#:/.,-].)\d{{0,5}}(?:-?[A-Za-z])?(?:[-/]\d{{1,4}})?,?((?: {_WORD}){{2,5}})(?<!\.)\b"
)
# With no street word, a name must be unusual and stand between numbers, before a postcode and town, or after "at".
_UNUSUAL = re.compile(
    rf"""{_FREE}(?:
        \d{{3,6}}(?:\ {_NAME}){{1,3}}\ \d{{1,4}}(?=\n|,\ [A-Z])
        | {_NAME}(?:\ {_WORD}){{0,3}},?\ {_HOUSE}(?=[,\n]\ ?(?:\d{{4,5}}|\d\d-\d{{3}})(?:\ ?[A-Z]{{2}})?[,\s]+[{UPPER}])
        | (?P<at> (?<=\ at\ )(?=.[a-zà-ÿ]{{7}}){_NAME}\ {_HOUSE}(?![,.:]\d|\ [a-z]+s\b|\ [ap]m) )
    )""",
    re.VERBOSE,
)
_UNUSUAL_HINT = re.compile(r" \d[\w/-]{0,9}[,\n]| at [^\W\da-z]\S{7,40} \d")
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
    rf"(?=\d){_FREE}(?:{_HOUSE} ){{1,2}}(?:(?:(?:{_WORD}|[a-z]+(?= \d)),? ){{1,5}}(?:{_HOUSE}\.?\s{{0,3}})?)?$"
)
_BEFORE_CASELESS_SEED = re.compile(rf"(?=\d){_FREE}{_HOUSE} (?:\w+ ){{1,2}}(\w+),? $")
_AFTER_SEED = re.compile(
    r"""(?: \.?[ ,]*\n[ ,]* | \.?,\ + | \ + | (?<=[a-z])-(?=\d{6})
          | (?<=[Aa]pt|pto|Ste|\ No|\ кв|,\ д|\d\ m|lok|int)\.\  | (?<=\d|t|d|r)\.\ (?=Apt|Suite|Unit) )
    ( \d{4}\ [A-Z]{2}(?=[,.\n])
      | \#?\d{1,8}(?:-\d{3,4}|[A-Zo°]{1,2})? | [A-Z]{1,2}\d[A-Z\d]{0,2} | [^\W\d_]+(?:['-][^\W\d_]+)* )
    (?![\w:@]|[.,/]\d|-\d{1,5}\b)""",
    re.VERBOSE,
)
_TOWN = re.compile(r"(?:(\d{4,6}|\d\d-\d{3}) )?([^\W\d]+(?:[ '-][^\W\d]+){0,3})(?: (\d{4,6}(?:-\d{4})?))?")
_ZIP = re.compile(r" (\d{5}(?:-\d{4})?)\b(?![,.]\d)")
_BEFORE_ZIP = re.compile(r"(?:(?P<town>[A-Z][a-z]+, )|(?P<in>\bin (?:[A-Z][a-z]+ )?))(?P<region>[A-Z][A-Za-z]+),?$")
_SEGMENT = re.compile(r"[^\s,](?:[^,\n]*[^\s,])?")
_NEVER_IN_ADDRESS = vocabulary.GRAMMAR - {"new", "great"}


def segments(text: str, start: int, end: int) -> Iterator[Hit]:
    """Yield each line or clause of an address, since forms and prose join them differently.

    The bug may need the town, so that is weak, and apart from its postcode.
    """
    for place, match in enumerate(_SEGMENT.finditer(text, start, end)):
        town = _TOWN.fullmatch(text, *match.span()) if place else None
        if (
            town
            and _SEED_WORDS.isdisjoint(named := fold(town[2]).split())
            and named[-1] not in vocabulary.street_suffixes()
        ):
            yield from (Hit(*town.span(code), "postcode") for code in (1, 3) if town[code])
            if not vocabulary.is_state(town[2]):
                yield Hit(*town.span(2), "address", weak=True)
        else:
            yield Hit(*match.span(), "address")


def find_addresses(text: str) -> Iterator[Hit]:
    numbered = stretches(text, starts("0(?<![a0_]0)", shape(text)), 90)
    seeds = ((at + start, at + end) for at, stop in numbered for start, end in _seeds(text[at:stop]))
    whole = [_grown(text, start, end) for start, end in seeds if not _COUNTED.match(text, start, end)]
    for hit in apart([*whole, *hebrew_persian.find_addresses(text)]):
        yield from segments(text, hit.start, hit.end)
    for match in _ZIP.finditer(text):
        if _leads_to_zip(text[max(0, match.start() - 40) : match.start()]):
            yield Hit(*match.span(1), "postcode")


def _any(listed: Iterable[str]) -> str:
    return f"(?i:{'|'.join(sorted(listed, key=lambda word: (-len(word), word)))})"


_PREFIX = _any(vocabulary.STREET_PREFIXES)
_DOUBTFUL_PREFIX = rf"(?!via\ (?![^\W\d]+\ \d+,)|Al\ |AV\ ){_any(vocabulary.DOUBTFUL_PREFIXES)}"
_SEEDS = re.compile(
    rf"""(?=\S){_FREE}(?:
        {_HOUSE},?\ (?P<street>(?:[\w']+\.?\ ){{1,3}}){_any(vocabulary.STREETS)}\b     # 12 Oak Street
        | (?:{_HOUSE},?\ )?(?:{_PREFIX}\.?|C/)\ (?:[^\W\d]+,?\ |(?:д|No)\.\ ){{1,5}}{_HOUSE}            # Rua Augusta 12
        | {_HOUSE}(?:\ bis|\ ter)?,?\ (?:{_PREFIX}|{_DOUBTFUL_PREFIX}(?=\ (?:d[eu]|[{UPPER}]))
            |(?<=,\ )(?:avenue|boulevard))
            \.?(?:\ (?:de|du|des|la|del))*\ [^\W\d]+                                # 12 rue de Rivoli
        | {_DOUBTFUL_PREFIX}\.?(?:\ {_WORD}){{1,5}},?\ {_HOUSE}             # Via Roma 12
        | (?:{_NAME}-)?(?=\w{{1,50}}+\.?\ \d)
            [^\W\d]{{0,30}}?(?<=[\w-]{{2}}){_any(vocabulary.STREET_ENDINGS)}\.?\ {_HOUSE}  # Hauptstraße 12
        | {_NAME}(?<=\w{{5}}er)\ (?=[A-Z]){_any(vocabulary.STREET_ENDINGS)}\.?\ {_HOUSE}  # Berliner Allee 12
        | (?:{_NAME}\ ){{1,2}}{_any(vocabulary.STREETS_AFTER_NAME)}\.?\ {_HOUSE}       # Kossuth utca 12
        | (?:(?i:p\.?\ ?o\.?\ box|postbox|apt|apartment|suite|psc)|Unit|Flat)\.?\ \#?{_HOUSE}
        | {_HOUSE}(?:\ {_NAME}){{1,3}}(?=,(?:\ {_NAME}){{1,3}},\ [A-Z]{{2}},?\ \d{{5}}\b)  # 12 Broadway, Troy, NY 12180
        | (?:US[NC]?[SVG]C?\ {_NAME}\s)?(?i:[adf]po\ a[aep])\ \d{{5}}
    )""",
    re.VERBOSE,
)


def _seeds(text: str) -> Iterator[tuple[int, int]]:
    # The pattern is slow, and most text has none of its words.
    lower = text.lower()
    said = distinct(LETTERS, lower)
    is_hinted = any(word.endswith(vocabulary.STREET_ENDINGS) for word in said) and _AFTER_ENDING.search(lower)
    if not _SEED_WORDS.isdisjoint(said) or is_hinted or "c/ " in lower or re.search(r", [a-z][a-z],? \d{5}", lower):
        for match in _SEEDS.finditer(text):
            if _NEVER_IN_ADDRESS.isdisjoint((match["street"] or "").lower().split()):
                yield match.span()
    for match in _NUMBER_AND_NAMES.finditer(text):
        # Hill, Park and Way end many names that are no street's, so they count only at the end of the capitals.
        street = re.split(r" (?:Apt|Suite|Unit)\b|(?<=[a-z]{4})\. ", match[0])[0]
        number, *names = fold(street).split()
        # One digit is more often a count: 3 Ocean Views.
        is_count = len(number) < 2 and (street.isupper() or all(map(vocabulary.is_ordinary, names[:-1])))
        if names[1:] and names[-1] in vocabulary.street_suffixes() and not is_count:
            yield match.start(), match.start() + len(street)
    for match in _UNUSUAL.finditer(text) if _UNUSUAL_HINT.search(text) else ():
        named = {word for word in LETTERS.findall(fold(match[0])) if len(word) > 3}
        if named and not any(
            vocabulary.is_ordinary(word) or (match["at"] and vocabulary.is_place(word)) for word in named
        ):
            yield match.span()
    for match in _CUED.finditer(text) if _CUE_HINT.search(text) else ():
        named = set(LETTERS.findall(fold(match[1])))
        is_product = not match[1][0].isdecimal() and all(map(vocabulary.is_ordinary, named))
        if vocabulary.CALENDAR.isdisjoint(named) and not is_product:
            yield match.start(1), match.start(1) + len(match[1].rstrip("."))


def _grown(text: str, start: int, end: int) -> Hit:
    """Take in the house number before a seed, and the unit, town and postcode after it."""
    if head := _BEFORE_SEED.search(text, max(0, start - 60), start):
        start = head.start()
    elif text[start].islower() and (head := _BEFORE_CASELESS_SEED.search(text, max(0, start - 60), start)):
        start = head.start() if fold(head[1]) in vocabulary.street_suffixes() else start
    reached, previous, is_caseless = end, "", text[start:end].islower()
    while reached - start < 200 and (part := _AFTER_SEED.match(text, reached)):
        word, folded, reached = part[1], fold(part[1]), part.end()
        if DIGIT.search(word):
            is_unit = previous in vocabulary.UNITS
            # A short number on a new line is the next item of a list.
            if not is_unit and len(word) < (4 if part[0].lstrip(".").startswith("\n") and "," not in part[0] else 2):
                break
            end = reached
            if len(word) > 4 and not is_unit:
                # Where the postcode follows the street, the town follows the postcode.
                town = None if previous else re.compile(rf" ({_NAME})").match(text, end)
                return Hit(start, town.end() if town and not vocabulary.is_ordinary(fold(town[1])) else end, "address")
        elif not _continues(word, is_caseless):
            break
        elif folded in vocabulary.STREETS or not vocabulary.is_ordinary(folded) or re.match(r", [A-Z].{4}", part[0]):
            end = reached
        previous = folded
    return Hit(start, end, "address")


def _continues(word: str, is_caseless: bool) -> bool:
    if fold(word) in _NEVER_IN_ADDRESS:
        return vocabulary.is_state(word)
    return word[0].isupper() or is_caseless or fold(word) in vocabulary.ADDRESS_WORDS


def _leads_to_zip(before: str) -> bool:
    """ID, OK and OR are states too, so a town must come first."""
    if not (place := _BEFORE_ZIP.search(before)):
        return bool(re.search(r"\b(?:lives?|living) in$", before))
    if place["town"]:
        return vocabulary.is_state(place["region"])
    return vocabulary.is_place(fold(place["region"])) or (before.endswith(",") and place["in"] != "in ")
