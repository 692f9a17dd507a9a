"""Passwords, names, birthdays and homes that are made of ordinary words, so that only their telling gives them away."""

import re
from collections.abc import Iterator
from itertools import takewhile

from tracemine.privacy import spoken, vocabulary
from tracemine.privacy.hits import Hit, PersonalType, matches, places, words

_TOLD = re.compile(
    r"""(?P<own>\b(?:my|his|her|i|we|s?he)\ (?:(?:first|last|middle|maiden|full|new|home|now)\ )?)?(?<![a-z_])
    (?: (?: (?P<secret>pass(?:word|phrase)|pw|pin|security\ answer) | (?P<person>(?<!file\ )(?:sur|nick|user)?name)
          | (?P<spelt>birthday) | address )(?:\ is|'s) | liv(?:es?|ing)\ (?:at|on) )
    \ (?:the\ )?(?P<value>[a-z]++(?![\w'-])(?:\ [a-z]++(?![\w'-])){0,4})""",
    re.VERBOSE | re.IGNORECASE,
)
_HINTS = ("word is", "ase is", "pw is", "pin is", "PIN is", "wer is", "name is", "name's", "day is", "ress is", " liv")
_KINDS: tuple[PersonalType, ...] = ("secret", "person", "spelt")
_STATE = re.compile(r".*(?:ed|ect|alid|ong)")
_MAY_BE_STATE = re.compile(
    r""".*(?:ing|ly|ent|ble|ive|ory|ure|ten|ken|nown|less|ary|nal) | weak|short|old|same|blank|empty|fine|right|bad
    |safe|set|null|reset|gone|lost|hidden|stolen|simple|easy|complex|unique|public|private|ready|key""",
    re.VERBOSE,
)
"""What is said about a password, and is not the thing itself."""
_CLAUSE_END = re.compile(r"[.,!\n]|$| (?:and|but|if|so)\b")
_STREET_WORDS = vocabulary.STREETS | vocabulary.MORE_SUFFIXES
_STREET = re.compile(
    r"\b((?:(?:[a-z]*(?:teen|ty)|one|two|three|four|five|six|seven|eight|nine|oh|ten|eleven|twelve|\d+)[ -]){1,5})"
    rf"((?:[a-z]+ ){{1,2}})({'|'.join(sorted(_STREET_WORDS))})\b"
)
_ONLY_STREETS = words("street avenue road lane boulevard terrace crescent parkway")
_NO_STREET = vocabulary.GRAMMAR | words("second minute hour day mile percent way lane more other")


def find_told(text: str) -> Iterator[tuple[Hit, bool]]:
    """Yield each value, and whether it is likely enough to be replaced where nobody can be asked."""
    for match in matches(_TOLD, text, places(_HINTS, text), 60):
        kind: PersonalType = next((kind for kind in _KINDS if match[kind]), "address")
        said = [
            *takewhile(lambda word: word not in vocabulary.GRAMMAR - {"one", "two"}, match["value"].lower().split())
        ]
        if said and not _STATE.fullmatch(said[0]):
            likely = _likely(kind, said, match)
            end = match.start("value") + len(" ".join(likely or said))
            yield Hit(match.start("value"), end, kind, guess=True, weak=True), bool(likely)
    if len(text) < 2000 and text[1:200].islower() and not _STREET_WORDS.isdisjoint(re.findall("[a-z]+", text)):
        for match in _STREET.finditer(text):
            if _NO_STREET.isdisjoint(match[2].split()):
                is_likely = match[3] in _ONLY_STREETS or " " in match[1][:-1] or text.endswith(" at ", 0, match.start())
                is_said = spoken.is_number(re.split("[ -]", match[0])[0])
                yield Hit(*match.span(), "address", guess=True, weak=True), is_likely and is_said


def _likely(kind: PersonalType, said: list[str], match: re.Match[str]) -> list[str]:
    """Return the words that are what they are told as."""
    if kind == "secret":
        is_whole = _CLAUSE_END.match(match.string, match.start("value") + len(" ".join(said)))
        is_one = len(said) == 1 or match["secret"] == "passphrase"
        return said if is_whole and is_one and not any(map(_MAY_BE_STATE.fullmatch, said)) else []
    if kind == "spelt":
        return said if said[1:] and all(map(spoken.is_number, said)) else []
    if kind == "person":
        return [*takewhile(vocabulary.is_common_name, said)] if match["own"] else []
    ends = [at for at, word in enumerate(said) if at and vocabulary.is_dwelling(word)]
    return said[: ends[-1] + 1] if ends and match["own"] else []
