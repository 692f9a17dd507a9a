"""Invented values of the same type, shape, case and script as the originals.

Stand-ins are drawn at random, never computed from the original. They are chosen part by part (a word, a run of digits,
a code), so that Mia, MIA LI, mia_li_3668 and mia.li@... all change in step.
"""

import re
import string
from collections.abc import Callable
from datetime import UTC, datetime
from ipaddress import IPv4Address
from random import Random

from tracemine.privacy import dates, languages, shapes, spoken, vocabulary
from tracemine.privacy.hits import CHUNK, DIGIT, TOKEN, Normal, PersonalType, cased_like, essence, fold
from tracemine.privacy.known import Known
from tracemine.privacy.secrets import PREFIX

_SECRET_PREFIX = re.compile(rf"(?:{PREFIX}|A[KS]IA)(?=.{{16}})", re.VERBOSE)
_PREFIXES = vocabulary.STREET_PREFIXES | vocabulary.DOUBTFUL_PREFIXES
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_ADDRESS_MARKS = "省市区县都府県町村丁目番地路街大道号號幢栋楼单元室层"
_TRIES = 12
"""After this many draws that are all taken, the stand-in grows by a character or a word."""


class StandIns:
    def __init__(self, known: Known, random: Random) -> None:
        self._known = known
        self.random = random
        self.chosen: dict[str, str] = {}
        """The stand-in of each folded part."""
        self.taken: set[str] = set()
        """Every folded word and number of the originals and of the stand-ins so far. No new stand-in is one of them."""
        self.public: set[str] = set()
        """Folded words that an address keeps, since the document has them as a city or a product too."""
        self.languages: set[str] = set()
        """Those that the document's letters show."""
        self._given: dict[str, str] = {}
        self._codes: dict[str, str] = {}

    def of(self, value: str, kind: PersonalType) -> str:
        """Return the stand-in for a normalised value: the same one, however the value is spelt."""
        # The first answer stands, though what is learnt later may show more names in an id.
        if value not in self._given:
            is_code = kind not in ("person", "address", "email", "birth_date", "ip", "spelt")
            self._given[value] = self._of_code(value, kind) if is_code else self._invent(value, kind)
        return self._given[value]

    def recall(self, value: str, new: str) -> None:
        """Give a value, and each of its parts, the stand-in that it had before."""
        self._given[value] = new
        if len(flat := essence(value)) == len(essence(new)) and DIGIT.search(flat):
            self._codes[flat] = essence(new)
        for pattern in (CHUNK, TOKEN):
            olds, news = pattern.findall(fold(value)), pattern.findall(new)
            self.taken.update(olds, map(fold, news))
            for old, other in zip(olds, news, strict=True) if len(olds) == len(news) else ():
                if old != fold(other) and (len(old) > 2 or (old.isalpha() and pattern is CHUNK)):
                    self.chosen.setdefault(old, other)

    def _of_code(self, value: str, kind: PersonalType) -> str:
        """A number that is grouped one way here and another there, or labelled differently, is still one number."""
        flat = essence(value)
        if flat in self._codes:
            return _cased_by_letter(value, _laid_over(value, self._codes[flat]))
        new = self._invent(value, self._known.kind_of(value) if kind == "id" else kind)
        if len(new) == len(value) and DIGIT.search(flat):
            self._codes[flat] = essence(new)
        return new

    def _invent(self, value: str, kind: PersonalType) -> str:
        match kind:
            case "person":
                return self._word(value) if value.isascii() and value.isalpha() else self._tokens(value)
            case "address":
                return self._address(value)
            case "email" if "@" in value:
                return self._email(value)
            case "email" if " at " in value:
                own = re.sub(r"\b(?!dot\b)\w+", lambda word: self._tokens(word[0]), value.rpartition(" at ")[0])
                return f"{own} at example dot com"
            case "phone" if DIGIT.search(value):
                return self._phone(value)
            case "card" | "iban" | "national_id" if len(flat := essence(value)) > 6:
                new = self._iban(flat) if kind == "iban" else self._checked(flat, kind)
                return _laid_over(value, new.lower() if value.islower() else new.upper())
            case "birth_date" if dates.readings(value):
                return self._birth_date(value)
            case "birth_date" if not value.isdecimal():
                return re.sub(r"\d+", lambda part: self._part_of_a_date(part[0]), value)
            case "ip":
                return self._choose(f"ip {value.lower()}", lambda tries: self._ip(value, tries))
            case "spelt":
                # In step with the same number or name where it is written as usual.
                digits, flat = spoken.digits_in(value), essence(value)
                new = self.of(digits, "id") if digits else self.chosen.get(flat, "")
                return spoken.said_like(value, new, self.random)
            case "secret":
                return self._secret(value)
        return self._id(value, keeps_prefix=kind != "custom")

    def _choose(self, original: str, draw: Callable[[int], str]) -> str:
        """Return the original's stand-in, drawing until one is free. `draw` is told how many draws have failed."""
        if original not in self.chosen:
            self.taken.add(original)
            tries = 0
            while (folded := fold(new if (new := draw(tries)).isascii() else Normal(new).text)) in self.taken:
                tries += 1
            self.taken.add(folded)
            self.chosen[original] = new
        return self.chosen[original]

    def _random_digits(self, size: int) -> str:
        return "".join(self.random.choices(string.digits, k=size))

    def _digits(self, digits: str) -> str:
        """A long number ends in the stand-in of its last four, so that "ending in 1486" still points at it."""
        # Most short numbers are somewhere in any document, so those need differ only from each other.
        mark = "#" if len(digits) < 3 else ""

        def draw(tries: int) -> str:
            first = self.random.choice(("23456789" if len(digits) == 7 else "123456789").replace(digits[0], ""))
            first = "0" if digits[0] == "0" and len(digits) not in (1, 4, 7) else first
            ending = self._digits(digits[-4:])[:4] if len(digits) > 6 and tries < _TRIES else ""
            return mark + first + self._random_digits(len(digits) - 1 - len(ending) + tries // _TRIES) + ending

        return self.chosen.get(digits) or self._choose(mark + digits, draw).removeprefix(mark)

    def _word(self, word: str) -> str:
        folded = fold(word)
        names = () if folded in self.chosen else languages.names_like(folded, self.taken, self.languages)

        def draw(tries: int) -> str:
            if len(folded) == 1 and folded.isascii() and tries < _TRIES:
                return self.random.choice("BCDFGHJKLMNPRTVW")
            new = "".join([self.random.choice(names) for _ in range(1 + tries // _TRIES)]).capitalize()
            # Nor may a short original hide inside it, as Li does in Alicia.
            is_echo = tries < _TRIES and not self._known.names.isdisjoint(vocabulary.pieces(new))
            return folded if is_echo else new

        return cased_like(word, self._choose(folded, draw))

    def _tokens(self, text: str) -> str:
        return TOKEN.sub(lambda token: self._digits(token[0]) if token[0].isdecimal() else self._word(token[0]), text)

    def _scrambled(self, chunk: str) -> str:
        """Without vowels, so that it spells nothing."""
        letters = "bcdfghjklmnpqrstvwxz" if chunk.strip(string.hexdigits) or len(chunk) < 4 else "abcdef"
        return "".join([self.random.choice("123456789" if old.isdecimal() else letters) for old in chunk])

    def _code(self, chunk: str) -> str:
        new = self._choose(fold(chunk), lambda tries: self._scrambled(chunk + chunk[-1] * (tries // _TRIES)))
        return _cased_by_letter(chunk, new)

    def _id(self, value: str, *, keeps_prefix: bool) -> str:
        """Keep the words that say what kind of id it is (gift_card_, ORD-, W), if enough is left to change."""
        if _UUID.fullmatch(value):
            # Its version and variant stay, since validators look at them.
            new = _laid_over(value, self._code(value.replace("-", "")))
            return new[:14] + value[14] + new[15:19] + value[19] + new[20:]
        may_keep = keeps_prefix and (len(DIGIT.findall(value)) > 1 or bool(re.match(r"[a-z]+_\w*[A-Z]", value)))

        def change(chunk: re.Match[str]) -> str:
            word, *rest = TOKEN.findall(chunk[0])
            if max(chunk[0]) > "\u3040":
                return re.sub(f"[^{_ADDRESS_MARKS}]+", lambda part: self._tokens(part[0]), chunk[0])
            if len(rest) > 1 or (rest and word.isdecimal()):
                return self._code(chunk[0])
            is_acronym = word.isupper() and len(word) < 5
            if word.isdecimal() or (fold(word) in self._known.names and not is_acronym):
                return self._tokens(chunk[0])
            is_prefix = vocabulary.is_ordinary(fold(word)) or (len(word) < 5 and chunk.start() < 2)
            if may_keep and is_prefix and (not rest or len(rest[0]) > 3):
                return chunk[0][: len(word)] + self._tokens("".join(rest))
            is_worded = len(word) > 3 and not (keeps_prefix and word.isupper())
            return self._tokens(chunk[0]) if is_worded else self._code(chunk[0])

        return CHUNK.sub(change, value)

    def _address(self, value: str) -> str:
        """Words such as "Street" stay, and so do large places, unless the street is named after one."""
        first, *others = fold(value).split(" ")
        is_numbered = first.isdecimal() and len(others) == 2 and others[1] in vocabulary.street_suffixes()
        name_start = len(first) + 1 if is_numbered or first.rstrip(".") in _PREFIXES else -1

        def change(chunk: re.Match[str]) -> str:
            word, rest = fold(chunk[0]), fold(value[chunk.end() : chunk.end() + 12]).replace(".", " ").split()
            if not word.isalpha() or word > "\u3040":
                ordinal = re.fullmatch(r"(\d+)(?:st|nd|rd|th)", word)
                return self._digits(ordinal[1]) + "th" if ordinal else self._id(chunk[0], keeps_prefix=True)
            if first.isalpha() and spoken.is_number(first) and spoken.is_number(word):
                return spoken.said_like(chunk[0], "", self.random)
            is_last = not rest or rest[0] in vocabulary.UNITS
            is_suffix = is_last and value.count(" ") > 1 and word in vocabulary.street_suffixes()
            is_streets_name = (bool(rest) and rest[0] in vocabulary.STREETS) or chunk.start() == name_start
            if is_streets_name and len(word) > 2 and word not in vocabulary.ADDRESS_WORDS:
                return self._word(chunk[0])
            stays = is_suffix or vocabulary.is_generic(word) or word in self.public
            return chunk[0] if stays and word not in self._known.names else self._word(chunk[0])

        return CHUNK.sub(change, value)

    def _email(self, value: str) -> str:
        """The domain becomes one that takes no mail, so that a replayed case cannot write to a stranger."""

        def draw(tries: int) -> str:
            if tries < 3:
                return f"@example.{('com', 'org', 'net')[tries]}"
            return f"@mail{self._random_digits(tries // 3)}.example.com"

        own, _, domain = value.rpartition("@")
        new = f"@{domain}" if shapes.is_reserved(value) else self._choose(f"@{domain.lower()}", draw)
        return self._tokens(own) + (new.upper() if domain.isupper() else new)

    def _phone(self, value: str) -> str:
        """The country and area stay. The last seven digits are what every spelling of a number shares."""
        number, mark, extension = re.split("(x|X|$)", value, maxsplit=1)
        digits = "".join(DIGIT.findall(number))
        kept, middle, last = digits[:-7][:5], digits[5:-7], digits[-7:]
        new = iter(kept + self._tokens(middle)[: len(middle)] + self._tokens(last))
        number = DIGIT.sub(lambda _: next(new), number) + "".join(new)
        return number + mark + re.sub(r"\d+", lambda run: self._digits(run[0]), extension)

    def _checked(self, flat: str, kind: PersonalType) -> str:
        """Return a card or national id that passes the checks which the original passes."""
        if not flat.isdecimal():
            return self._id(flat.upper(), keeps_prefix=True)
        ending, schemes = self._digits(flat[-4:])[:4], shapes.national_schemes(flat)[:2]

        def draw(tries: int) -> str:
            first = flat[:2] if kind == "card" else "0" if flat[0] == "0" else self.random.choice("1234567")
            new = first + self._random_digits(len(flat) - len(first) - 4 + tries // 1000) + ending
            if kind == "card":
                return shapes.with_luhn(new)
            return new if tries > 300 or set(schemes) <= set(shapes.national_schemes(new)) else flat

        return self._choose(flat, draw)

    def _iban(self, flat: str) -> str:
        def draw(tries: int) -> str:
            ending = self._digits(flat[-4:])[:4] if flat[-4:].isdecimal() else self._scrambled(flat[-4:])
            return shapes.iban_for(flat[:2], self._scrambled(flat[4:-4] + "0" * (tries // _TRIES)) + ending)

        return self._choose(flat, draw) if re.fullmatch(r"[a-z]{2}[a-z0-9]{8,40}", flat) else self._code(flat)

    def _birth_date(self, value: str) -> str:
        """The year moves by one, so that a child stays a child."""
        readings = dates.readings(value)
        day = next((day for day in readings if day in self._known.days), next(iter(readings)))

        def draw(tries: int) -> str:
            step = -1 if day.year > datetime.now(UTC).year - 3 else self.random.choice((-1, 1))
            # A date that can be read either way round stays so.
            of_month = self.random.randint(*((1, 12) if day.day < 13 else (13, 28)))
            new = dates.Day(day.year + step * (1 + tries // _TRIES), self.random.randint(1, 12), of_month)
            return " ".join(map(str, day if new in self._known.days else new))

        new = self._choose(" ".join(map(str, day)), draw)
        return dates.written_like(value, readings[day], dates.Day(*map(int, new.split())))

    def _part_of_a_date(self, part: str) -> str:
        """Whichever part it is, in whichever calendar, it stays one."""
        number = int(part)
        others = range(1, 13) if number < 13 else range(13, 29) if number < 32 else (number - 1, number + 1)
        return str(self.random.choice([other for other in others if other != number])).zfill(len(part))

    def _ip(self, value: str, tries: int) -> str:
        """These ranges are set aside: for documentation, for benchmarks, and for private networks."""
        if ":" in value:
            return "2001:db8:" + ":".join(f"{self.random.getrandbits(16):x}" for _ in range(6))
        network, bits = ("198.18.0.0", 17) if tries < _TRIES else ("10.0.0.0", 24)
        return str(IPv4Address(network) + self.random.getrandbits(bits))

    def _secret(self, value: str) -> str:
        """A long one says EXAMPLE, so that neither a reader nor a scanner takes it for a leak."""
        prefix = match[0] if (match := _SECRET_PREFIX.match(value)) else ""
        flat = "".join(CHUNK.findall(body := value[len(prefix) :]))
        if not flat or flat.isdecimal():
            return prefix + self._tokens(body)
        mark = "EXAMPLE" if len(flat) > 15 else ""
        return prefix + _laid_over(body, mark + self._code(flat)[len(mark) :])


def _laid_over(original: str, flat: str) -> str:
    """Return new letters and digits within the original's punctuation."""
    new = iter(flat)
    return "".join([next(new, "") if character.isalnum() else character for character in original]) + "".join(new)


def _cased_by_letter(original: str, new: str) -> str:
    olds = original.ljust(len(new), original[-1])
    return "".join([letter.upper() if old.isupper() else letter for old, letter in zip(olds, new, strict=False)])
