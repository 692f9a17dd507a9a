"""What the words before a value in prose, or the question that it answers, call it."""

import re
from functools import lru_cache
from typing import NamedTuple

from tracemine.privacy import terms, vocabulary
from tracemine.privacy.hits import BLANK
from tracemine.privacy.meaning import Meaning, label_words, meaning_of

_SENTENCE_END = re.compile(rf"(?<!\b[Nn]o)[.!?](?:\s|$)|{BLANK}+")
_ABBREVIATED = re.compile(r'(?<=[א-ת])[".](?=[א-ת])|(?<=ת\.ז)\.')
_OF_MY = re.compile(r"\b(?:for|of|on) (?:my|the|your|this|that|his|her) (?:\w+ ){1,2}(?=is|was|are)")
_OWNER_OF_ID = re.compile(r"\b([A-Z][a-z]+)\**(?: \(| with | - |\s+- )\**ID\W*$")
_FAR_REACHING = ("id", "catalogue", "postcode", "phone", "card", "national_id", "iban")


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
    while words and words[-1] in terms.FILLERS:
        words.pop()
    # "created_at" holds a time, but "reach me at" does not.
    if words[-1:] != ["at"] and (meaning := meaning_of(words[-4:])):
        return Label(meaning, True, (words[-1] in terms.COUNTED or before.endswith(", ")) and not before.endswith("#"))
    if words and words[-1] in terms.IDS:
        # "Smart Watch (ID: 9408160950)", but not "Dana Brown (ID: 48213)".
        owner = _OWNER_OF_ID.search(before)
        is_things = owner and vocabulary.is_ordinary(word := owner[1].lower()) and not vocabulary.is_common_name(word)
        return Label("catalogue" if is_things else "id", True, is_vague=True)
    for end in range(len(words) - 1, 0, -1):
        if (meaning := meaning_of(words[max(0, end - 4) : end])) in _FAR_REACHING:
            return Label(meaning)
    return Label()


@lru_cache(maxsize=16)
def asked_for(question: str) -> set[Meaning | None]:
    words = label_words(question)
    return {meaning_of(words[max(0, end - 3) : end]) for end in range(1, len(words) + 1)}
