"""Numbers and names as a speech transcript spells them out."""

import re
from collections.abc import Iterator
from random import Random

from tracemine.privacy.hits import Hit, cased_like, lowered, matches, places, shape, starts

_DIGITS = [
    listing.split()
    for listing in (
        "zero one two three four five six seven eight nine oh",
        "cero uno dos tres cuatro cinco seis siete ocho nueve",
        "zéro un deux trois quatre cinq six sept huit neuf",
        "null eins zwei drei vier fünf sechs sieben acht neun zwo",
    )
]
_DIGIT = "|".join(word for listing in _DIGITS for word in listing)
_NUMBER = rf"""{_DIGIT}|double|triple|ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)(?:teen(?:th)?|ty|tieth|th)
    |twenty|forty|first|second|third|ninth|tenth|eleventh|twelfth|twentieth"""
_MONTH = "january|february|march|april|may|june|july|august|september|october|november|december"
_GAP = r"(?:,?\ |-)"
_LETTERS = r"(?<![\w'.-])[a-z](?:(?:,?\ |-)[a-z]\b(?!')){3,40}"
_TWO_SAID = re.compile(rf"\ (?=[zotfsencudqh][ewhoiunrél])(?:{_NUMBER}),?\ (?:{_NUMBER})\b", re.VERBOSE)
_CERTAIN = re.compile(
    rf"\b(?:{_DIGIT})\b(?:{_GAP}(?:double\ |triple\ )?(?:{_DIGIT})\b){{3,40}} | {_LETTERS}", re.VERBOSE | re.IGNORECASE
)
_RUN = re.compile(
    rf"""\b(?:{_NUMBER}|{_MONTH})\b(?:{_GAP}(?:of\ |the\ )?(?:{_NUMBER}|{_MONTH}|two\ thousand)\b){{2,40}}
    | \b\w+\ (?:dot\ \w+\ )*at\ \w+(?:\ dot\ \w+)+""",
    re.VERBOSE | re.IGNORECASE,
)


def _hints(text: str) -> list[int]:
    """The whole patterns are slow, and most text has no two numbers or letters together."""
    return [match.start() for match in _TWO_SAID.finditer(" " + lowered(text).replace("\n", " ").replace("-", " "))]


def find_spelt(text: str) -> Iterator[Hit]:
    """Yield four or more digits or letters said one by one, unless they only count up."""
    letters = starts(r" a,? a,? a\b", shape(text).replace("-", " "))
    for match in matches(_CERTAIN, text, sorted(_hints(text) + letters), 60):
        said = re.findall(r"\w+", match[0].lower())
        in_order = " abcdefghijklmnopqrstuvwxyz " + " ".join(map("".join, _DIGITS))
        if "".join(said) not in in_order and len(set(said)) > 1:
            yield Hit(*match.span(), "spelt", guess=True)


def find_runs(text: str) -> list[tuple[int, int]]:
    """Return where a number, a date or an e-mail address may be said in words."""
    near = sorted(_hints(text) + places([" dot "], text))
    return [match.span() for match in matches(_RUN, text, near, 60)]


def digits_in(value: str) -> str:
    """Return the digits that are said, or nothing if the value holds any other word."""
    said = re.findall(r"\w+", value.lower())
    listing = next((listing for listing in _DIGITS if set(said) <= set(listing)), None)
    return "".join(str(2 if word == "zwo" else listing.index(word) % 10) for word in said) if listing else ""


def said_like(value: str, new: str, random: Random) -> str:
    """Return the new digits or letters, said as the value is. Where they run out, others are drawn."""
    said, news = set(re.findall(r"\w+", value.lower())), iter(new)
    listing = max(_DIGITS, key=lambda listing: len(said.intersection(listing)))

    def say(word: re.Match[str]) -> str:
        if len(word[0]) == 1:
            return cased_like(word[0], next(news, "") or random.choice("bcdfghjklmnprstvw"))
        is_digit = word[0].lower() in listing
        return cased_like(word[0], listing[int(next(news, "") or random.randrange(10))]) if is_digit else word[0]

    return re.sub(r"\w+", say, value)
