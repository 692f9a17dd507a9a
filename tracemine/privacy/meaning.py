"""What a label says of the value beside it, whether the label is a JSON key or the words before a value in prose."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Literal, cast

from tracemine.privacy.hits import Normal, PersonalType, essence, fold, words

_LABELS = Normal(Path(__file__).with_name("labels.txt").read_text(encoding="utf-8")).text
MEANINGS = {
    term: cast("Meaning", meaning)
    for meaning, listing in re.findall(r"\[(\w+)]([^[]*)", _LABELS)
    for term in listing.split()
}
"""The file has each meaning's terms: in lower case, without Latin accents, and with their words joined."""

MACHINERY = words("""
    article document doc file call trace span observation thread assistant response completion project run step
    message event error agent app template request prompt test job build commit""")
"""Nouns whose ids point at nobody, though their contents may: a message_id stays, and a message is read as prose."""
IDS = words("id uuid guid uid identifier")
MARKERS = IDS | words(
    "नबर number num no nr nbr code nummer numero nro numer nomor номер सखय رقم מספר מס קוד מזהה شماره کد شناسه"
)
"""What turns a noun into the label of an id: order number."""
QUALIFIERS = words("""
    value str string text raw masked formatted normalized primary secondary new old list e iso info information
    detail data on file history used get datum tarihi""")
"""What may follow the head of a key and leave its meaning alone: phone_e164."""
COUNTING = words("is has num n max min total count")
"""A key that starts so holds a flag or a count: num_orders."""
COUNTED = words("""
    payment refund charge bill invoice transfer loan mortgage claim purchase line record user customer lease
    konto rechnung rekening factuur compte facture cuenta factura conta fatura conto fattura hesap 账户 口座 계좌""")
"""Nouns that a sum or a count may follow."""
SUMS = words("payment refund charge transfer loan mortgage purchase")
FILLERS = words("""
    is are was were be been s it its that this these those the a an my your his her their our should would might
    could must as of to new old following also actually now still just correct i think believe here other another
    second first again which under
    ist lautet est le es el e saya क
    הוא היא זה שלי שלך שלו שלה הינו תעודת ב ל ה מ
    من شما است هست به ام منزل""")
"""What may stand between a label and its value."""
PARTS: "dict[Meaning | None, frozenset[str]]" = {
    "person": words("first last middle given family full text value"),
    "address": words("line text value full formatted building house unit flat"),
    "phone": words("value home work primary secondary national international e"),
    "national_id": words("value"),
    "secret": words("value"),
    "id": words("value"),
}
"""The keys under which an object holds the value that its own key names."""

Meaning = (
    PersonalType
    | Literal["record", "party", "name", "coordinate", "policy", "premises", "credited"]
    | Literal["catalogue", "published", "thing", "measure", "number", "field"]
)
"""Besides the kinds of personal value:

record     a person's order, bill or device, so an id if it looks like one
party      a customer or passenger, so a name or an id if it looks like one
name       the name of something that may or may not be a person
coordinate a latitude or longitude
premises   the address or phone of what seems to be a business
credited   the author beside a book, who may be its reviewer
catalogue  the id of something that is the same for every customer, such as a product or a flight
published  the name of a public figure, a work or a venue
thing      a word that describes no person: a product's name, a colour, a city
measure    a price, a count or a time
number     any other JSON number
field      the name of a JSON field
policy     the system prompt
"""
PUBLIC = ("catalogue", "published", "thing", "measure", "number", "field")

_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")
_UNACCENTED = str.maketrans({"ß": "ss", "ı": "i", "ł": "l", "ø": "o", "đ": "d"})
_GLUED = re.compile(r"(.{3,}?)(id|number|nummer|num|nr|no|name|email|phone|address)")
_PERSONAL = ("person", "email", "phone", "birth_date", "national_id")
_BUSINESSES = words("""
    rating ratings stars reviews cuisine hours amenities venue restaurant restaurants hotel hotels theater theatre store
    stores branch branches clinic pharmacy salon stylist attraction practice museum property rent""")
_ON_SALE = words("name location price")
_BOOKS = words("book books isbn publisher genre year")
_OPINIONS = words("review reviews rating stars comment comments text body content")
_WORKS = words("genre genres imdb isbn starring")
_CREDITS = re.compile(r"(?i)title|directors?")
_VOCABULARY = {*MEANINGS, *MARKERS, *MACHINERY, *FILLERS, "name"}


def without_prefixes(word: str) -> list[str]:
    """Return the word, and what is left of it without the one or two letters that Hebrew joins to a word's front."""
    return [word, *(word[size:] for size in (1, 2) if len(word) > size + 2 and not word[:size].strip("והבלמשכ"))]


@lru_cache(maxsize=16_384)
def stem(word: str) -> str:
    """Return a word without the plural, article or possessive that hides a term."""
    word = word.lower()
    if word >= "\u3040":
        # With no spaces, the term is whatever the run ends with.
        bare = re.sub("[はが是为는은]$", "", word)
        forms = [
            form[-size:] for form in (bare, re.sub("(?:号码?|番号|번호|名)$", "", bare)) for size in (7, 6, 5, 4, 3, 2)
        ]
    elif word.isascii():
        forms = [word, word.removesuffix("s"), word.removesuffix("es"), word.removesuffix("ies") + "y"]
    else:
        forms = [*without_prefixes(word), *(word.removesuffix(ending) for ending in ("م", "ام", "تان", "ی", "ت"))]
    return next((form for form in forms if form in _VOCABULARY and (len(form) > 1 or form == word)), word)


def label_words(label: str) -> list[str]:
    if not label.isascii():
        label = re.sub("[À-ſ]", lambda letter: fold(letter[0]), Normal(label).text).translate(_UNACCENTED)
    return [stem(word) for word in _WORD.findall(label)]


def meaning_of(words: list[str]) -> Meaning | None:
    """Return what a label means by itself. Its last word is its head: "user email" is an e-mail address."""
    if (meaning := _term(words)) or not words:
        is_things = meaning == "person" and not words[-1].isascii() and "thing" in map(MEANINGS.get, words)
        return "thing" if is_things else meaning
    if words[-1] in MARKERS:
        meaning = "thing" if MACHINERY.intersection(words[-2:-1]) else meaning_of(words[:-1])
        if meaning in ("record", "party") or (words[-1] in IDS and meaning in ("address", "card", "email")):
            return "id"
        return "catalogue" if meaning in ("thing", "published") else None if meaning == "measure" else meaning
    if words[-1] == "name" and (meaning := _term(words[:-1])):
        return "person" if meaning in ("party", "card", "person") else "address" if meaning == "address" else "thing"
    return None


@lru_cache(maxsize=4096)
def of_key(key: str) -> Meaning | None:
    """Return what a key means wherever it stands."""
    words = _key_words(key)
    # Abroad, n_conto and num_cliente are numbers of one thing and not counts of many.
    is_numbered = key.startswith(("n_", "num_")) and key.endswith(("o", "nte", "doc", "ier", "za"))
    if not words or (words[0] in COUNTING and not (is_numbered and _term(words))):
        return "measure" if words else None
    if re.search(r"(?i)last[_ -]?4", key):
        return "last_four"
    if meaning := meaning_of(words):
        # Romance languages put the head first: telefono_cliente.
        return _term(words[:1]) if meaning == "party" and _term(words[:1]) in _PERSONAL else meaning
    if "address" in words and words[-1] in ("line", "one", "two"):
        return "address"
    if len(words) > 1 and words[-1] == "by":
        return "party"
    # An id of something unheard of is replaced: that costs nothing, since its stand-in is the same throughout.
    return "id" if len(words) > 1 and words[-1] in IDS else None


def is_sum(key: str, value: str, *, is_alone: bool = False) -> bool:
    """Say whether a number is how much was paid and not which payment it was, or `is_alone` under "orders"."""
    is_count = is_alone and key.lower().endswith("s") and of_key(key) in ("record", "party")
    is_summed = is_count or not SUMS.isdisjoint(_key_words(key)[-1:])
    return is_summed and bool(re.fullmatch(r"-?[1-9]\d{0,6}(?:\.\d+)?", value))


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


def _term(words: list[str]) -> Meaning | None:
    """Return the meaning of the longest term that the words end with."""
    for size in (3, 2, 1):
        if meaning := MEANINGS.get("".join(words[-size:])):
            return meaning
    return None


@lru_cache(maxsize=4096)
def _key_words(key: str) -> list[str]:
    words = label_words(key[-80:])
    if (
        words
        and words[-1] not in _VOCABULARY
        and (glued := _GLUED.fullmatch(words[-1]))
        and stem(glued[1]) in _VOCABULARY
    ):
        words[-1:] = stem(glued[1]), glued[2]
    while len(words) > 1 and words[-1] in QUALIFIERS and not _term(words):
        words.pop()
    return words


@lru_cache(maxsize=4096)
def _subject(parent: str) -> Meaning | None:
    """Return what an object is about, from its key or its tool: get_user_details is about a user."""
    words = label_words(parent[-80:].partition("_by_")[0].removesuffix("_status"))
    return meaning_of([word for word in words if word not in QUALIFIERS])


@lru_cache(maxsize=4096)
def _of_object(names: tuple[str, ...], parent: str, above: Meaning | None) -> list[Meaning | None]:
    meanings = [of_key(name) for name in names]
    if above == "name":
        above = "person"
    subject = above or _subject(parent)
    said = {word for name in (*names, parent) for word in label_words(name[-80:])}
    is_listing = {"party", "person", "record", "id"}.isdisjoint((subject, *map(MEANINGS.get, said), *meanings))
    for place, name in enumerate(names):
        own = _key_words(name)
        is_business = _BUSINESSES.intersection(said if is_listing else own) or (is_listing and said >= _ON_SALE)
        if is_business and (meanings[place] in ("address", "phone") or own[:2] == ["address", "of"]):
            meanings[place] = "premises"
        elif own[-1:] == ["author"] and not _BOOKS.isdisjoint(said):
            is_book = "title" in said and said & {"book", "books", "isbn"} and _OPINIONS.isdisjoint(said)
            meanings[place] = "published" if is_book else "credited"
    if not _WORKS.isdisjoint(said) or {"director", "title"} <= said:
        meanings = ["published" if _CREDITS.fullmatch(name) else one for name, one in zip(names, meanings, strict=True)]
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
    if word in MARKERS and (word != "code" or subject == "record"):
        if subject in ("record", "party") or (word in IDS and subject in ("card", "address")):
            return "id"
        return "catalogue" if subject == "thing" else subject
    if word in ("line", "street") and name[-1].isdecimal():
        return "address"
    return above if word in PARTS.get(above, ()) or (above == "measure" and not meaning) else meaning
