"""What a label says of the value beside it, whether the label is a JSON key or the words before a value in prose."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from tracemine.privacy import terms
from tracemine.privacy.hits import Kind, essence

Meaning = (
    Kind
    | Literal["record", "party", "name", "coordinate", "catalogue", "thing", "measure", "number", "field", "policy"]
)
"""Besides the kinds of personal value:

record     a person's order, bill or device, so an id if it looks like one
party      a customer or passenger, so a name or an id if it looks like one
name       the name of something that may or may not be a person
coordinate a latitude or longitude
catalogue  the id of something that is the same for every customer, such as a product or a flight
thing      a word that describes no person: a product's name, a colour, a city
measure    a price, a count or a time
number     any other JSON number
field      the name of a JSON field
policy     the system prompt
"""
PUBLIC = ("catalogue", "thing", "measure", "number", "field")

_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")
_GLUED = re.compile(r"(.{3,}?)(id|number|num|no|name|email|phone|address)")
_PERSONAL = ("person", "email", "phone", "birth_date", "national_id")
_VOCABULARY = {*terms.MEANINGS, *terms.MARKERS, *terms.MACHINERY, *terms.FILLERS, "name"}


def without_prefixes(word: str) -> list[str]:
    """Return the word, and what is left of it without the one or two letters that Hebrew joins to a word's front."""
    return [word, *(word[size:] for size in (1, 2) if len(word) > size + 2 and not word[:size].strip("והבלמשכ"))]


@lru_cache(maxsize=16_384)
def stem(word: str) -> str:
    """Return a word without the plural, article or possessive that hides a term."""
    word = word.lower()
    if word.isascii():
        forms = [word, word.removesuffix("s"), word.removesuffix("es"), word.removesuffix("ies") + "y"]
    else:
        forms = [*without_prefixes(word), *(word.removesuffix(ending) for ending in ("م", "ام", "تان", "ی", "ت"))]
    return next((form for form in forms if form in _VOCABULARY and (len(form) > 1 or form == word)), word)


def label_words(label: str) -> list[str]:
    return [stem(word) for word in _WORD.findall(label)]


def _term(words: list[str]) -> Meaning | None:
    """Return the meaning of the longest term that the words end with."""
    for size in (3, 2, 1):
        if meaning := terms.MEANINGS.get("".join(words[-size:])):
            return meaning
    return None


def meaning_of(words: list[str]) -> Meaning | None:
    """Return what a label means by itself. Its last word is its head: "user email" is an e-mail address."""
    if (meaning := _term(words)) or not words:
        return meaning
    if words[-1] in terms.MARKERS:
        meaning = "thing" if terms.MACHINERY.intersection(words[-2:-1]) else meaning_of(words[:-1])
        if meaning in ("record", "party") or (words[-1] in terms.IDS and meaning in ("address", "card", "email")):
            return "id"
        return "catalogue" if meaning == "thing" else None if meaning == "measure" else meaning
    if words[-1] == "name" and (meaning := _term(words[:-1])):
        return "person" if meaning in ("party", "card", "person") else "address" if meaning == "address" else "thing"
    return None


@lru_cache(maxsize=4096)
def _key_words(key: str) -> list[str]:
    words = label_words(key[-80:])
    if words and words[-1] not in _VOCABULARY and (glued := _GLUED.fullmatch(words[-1])) and glued[1] in _VOCABULARY:
        words[-1:] = glued.groups()
    while len(words) > 1 and words[-1] in terms.QUALIFIERS and not _term(words):
        words.pop()
    return words


@lru_cache(maxsize=4096)
def of_key(key: str) -> Meaning | None:
    """Return what a key means wherever it stands."""
    words = _key_words(key)
    if not words or words[0] in terms.COUNTING:
        return "measure" if words else None
    if re.search(r"(?i)last[_ -]?4", key):
        return "last_four"
    if meaning := meaning_of(words):
        return meaning
    if "address" in words and words[-1] in ("line", "one", "two"):
        return "address"
    if len(words) > 1 and words[-1] == "by":
        return "party"
    # An id of something unheard of is replaced: that costs nothing, since its stand-in is the same throughout.
    return "id" if len(words) > 1 and words[-1] in terms.IDS else None


@lru_cache(maxsize=4096)
def _subject(parent: str) -> Meaning | None:
    """Return what an object is about, from its key or its tool: get_user_details is about a user."""
    words = [word for word in label_words(parent[-80:].partition("_by_")[0]) if word not in terms.QUALIFIERS]
    return meaning_of(words)


@lru_cache(maxsize=4096)
def _of_object(names: tuple[str, ...], parent: str, above: Meaning | None) -> list[Meaning | None]:
    meanings = [of_key(name) for name in names]
    if above == "name":
        above = "person"
    subject = above or _subject(parent)
    if subject in (None, "record", "policy"):
        if any(meaning in _PERSONAL for meaning in meanings):
            subject = "party"
        elif not subject and "price" in names:
            subject = "thing"
    return [_in_context(name, meaning, subject, above) for name, meaning in zip(names, meanings, strict=True)]


def _in_context(name: str, meaning: Meaning | None, subject: Meaning | None, above: Meaning | None) -> Meaning | None:
    """Return what a vague key such as id, name, number or value means within its object."""
    word = "".join(_key_words(name))
    if above in ("custom", "birth_date") and word not in ("type", "format", "description", "place"):
        return above
    if word in ("name", "displayname"):
        return "thing" if subject in ("thing", "catalogue") else "person" if subject in ("party", "card") else "name"
    if word in terms.MARKERS and (word != "code" or subject == "record"):
        if subject in ("record", "party") or (word in terms.IDS and subject in ("card", "address")):
            return "id"
        return "catalogue" if subject == "thing" else subject
    if word in ("line", "street") and name[-1].isdecimal():
        return "address"
    return above if word in terms.PARTS.get(above, ()) or (above == "measure" and not meaning) else meaning


class Keys:
    """The meanings of keys, with those that [redact] adds."""

    def __init__(self, personal: Iterable[str]) -> None:
        self._personal = {essence(key) for key in personal}

    def of(self, key: str) -> Meaning | None:
        return "custom" if self._personal and essence(key) in self._personal else of_key(key)

    def of_object(self, names: tuple[str, ...], parent: str, above: Meaning | None) -> list[Meaning | None]:
        """Return the meaning of each key of an object that stands under `parent`, whose own meaning is `above`."""
        meanings = _of_object(names, parent, above)
        if not self._personal:
            return meanings
        return ["custom" if self.of(n) == "custom" else meaning for n, meaning in zip(names, meanings, strict=True)]
