"""Numbers, names, birth dates and e-mail addresses as a speech transcript spells them out."""

import re
from collections.abc import Iterable, Iterator
from random import Random

from tracemine.privacy import dates, vocabulary
from tracemine.privacy.hits import Hit, cased_like, lowered, matches, places, shape, starts, words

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
_ALIKE = [
    listing.split()
    for listing in (
        _MONTH.replace("|", " "),
        "first second third fourth fifth sixth seventh eighth ninth",
        "tenth eleventh twelfth thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth",
        "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen",
        "forty fifty sixty seventy eighty ninety",
    )
]
"""The words that can stand in for each other and leave a date a date."""
_NUMBER_WORDS = words("nineteen twenty thirty thirtieth hundred").union(_DIGITS[0], *_ALIKE)
_GAP = r"(?:,?\ |-)"
_LETTERS = r"(?<![\w'.-])[a-z](?:(?:,?\ |-)[a-z]\b(?!')){3,40}"
_TWO_SAID = re.compile(rf"\ (?=[zotfsencudqh][ewhoiunrél])(?:{_NUMBER}),?\ (?:{_NUMBER})\b", re.VERBOSE)
_CERTAIN = re.compile(
    rf"\b(?:{_DIGIT})\b(?:{_GAP}(?:double\ |triple\ )?(?:{_DIGIT})\b){{3,40}} | {_LETTERS}", re.VERBOSE | re.IGNORECASE
)
_RUN = re.compile(
    rf"""\b(?:{_NUMBER}|{_MONTH})\b(?:{_GAP}(?:of\ |the\ )?(?:{_NUMBER}|{_MONTH}|two\ thousand)\b){{2,40}}
    | \b(?P<own>\w+\ (?:(?:dot|underscore|dash)\ \w+\ |(?:{_NUMBER})\ ){{0,8}})at\ (?P<host>\w+)(?:\ dot\ \w+)+""",
    re.VERBOSE | re.IGNORECASE,
)
_MAIL_HOSTS = words("gmail outlook hotmail yahoo icloud aol proton protonmail")


def _hints(text: str) -> list[int]:
    """The whole patterns are slow, and most text has no two numbers or letters together."""
    return [match.start() for match in _TWO_SAID.finditer(" " + lowered(text).replace("\n", " ").replace("-", " "))]


def find_said(text: str, question: str) -> Iterator[Hit]:
    """Yield what is given in words. `question` is what the text answers, if anything."""
    near, done = _hints(text), 0
    yield from _spelt(text, near)
    for run in _runs(text, near):
        said, before, done = run[0].lower().split(), text[max(done, run.start() - 60) : run.start()], run.end()
        if run["own"]:
            if run["host"].lower() in _MAIL_HOSTS or said[1] != "at" or not vocabulary.is_ordinary(said[0]):
                yield Hit(*run.span(), "email", guess=True)
        elif said[3:] and re.search(_MONTH, run[0].lower()) and dates.BIRTH.search(f"{question} {before}".lower()):
            yield Hit(*run.span(), "spelt", guess=True)


def _spelt(text: str, near: list[int]) -> Iterator[Hit]:
    """Yield four or more digits or letters said one by one, unless they only count up."""
    letters = starts(r" a,? a,? a\b", shape(text).replace("-", " "))
    for match in matches(_CERTAIN, text, sorted(near + letters), 60):
        said = re.findall(r"\w+", match[0].lower())
        in_order = " abcdefghijklmnopqrstuvwxyz " + " ".join(map("".join, _DIGITS))
        if "".join(said) not in in_order and len(set(said)) > 1:
            yield Hit(*match.span(), "spelt", guess=True)


def find_runs(text: str) -> list[tuple[int, int]]:
    """Return where a number, a date or an e-mail address may be said in words."""
    return [match.span() for match in _runs(text, _hints(text))]


def _runs(text: str, near: list[int]) -> Iterable[re.Match[str]]:
    return matches(_RUN, text, sorted(near + places([" dot "], text)) if " dot " in text else near, 60)


def is_number(word: str) -> bool:
    """Say whether the word is a number or a month."""
    return word in _NUMBER_WORDS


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
        if (old := word[0].lower()) in listing:
            return cased_like(word[0], listing[int(next(news, "") or random.randrange(1, 10))])
        others = [other for alike in _ALIKE if old in alike for other in alike if other != old]
        return cased_like(word[0], random.choice(others or [old]))

    return re.sub(r"\w+", say, value)
