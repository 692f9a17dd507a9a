"""The personal values met so far, those whose stand-in a person chose, and where they recur."""

import re
from collections.abc import Iterator
from itertools import accumulate, compress, pairwise

from tracemine.privacy import dates, spoken, vocabulary
from tracemine.privacy.hits import CHUNK, TOKEN, Hit, Normal, PersonalType, cased_like, essence, fold
from tracemine.privacy.meaning import Meaning, without_prefixes
from tracemine.privacy.vocabulary import is_generic

_LONG = 48
"""A longer value recurs only as it was written, which keeps the search linear."""
_MOMENT = re.compile(r"\d{4}-\d\d-\d\dT[\d:.+Z-]+")
_GAP = re.compile(r"[ ().#+_/'@&!*$%^:-]{0,3}")
_AMOUNT_BEFORE = re.compile(r"(?:[$€£₪] ?|\d[-/:.,]|[A-WYZa-wyz]-?)\Z")
_AMOUNT_AFTER = re.compile(r"[-/:.,]\d|[A-Za-z]| ?(?:[$€£₪%]|dollars|USD|[MG]B)")
_OBJECT = re.compile(r" (?:the|an?|no|all|it|them|any|as)\b(?! (?:is|was)\b|')")
_CAPITALS = re.compile(r"[A-Z](?<!\w.)[A-ZÀ-Þ]{3,}+(?:[ /-][A-ZÀ-Þ]{3,}+\b){1,6}")
_NAME_GAPS = (" ", "_", ".", "-", ", ", "/", "+")


class _Tokens:
    """A text's runs of letters and of digits."""

    def __init__(self, text: str, parts: list[str]) -> None:
        self.text = text
        self.folded = parts[1::2]
        edges = [*accumulate(map(len, parts))]
        self.spans = [*zip(edges[::2], edges[1::2], strict=False)]

    def gap_before(self, place: int) -> str | None:
        return self.text[self.spans[place - 1][1] : self.spans[place][0]] if 0 < place < len(self.spans) else None


class Known:
    def __init__(self) -> None:
        self.names: set[str] = set()
        """The folded words of people's names."""
        self.days: set[dates.Day] = set()
        self._words: dict[str, PersonalType] = {}
        self._name_starts: set[str] = set()
        self._in_capitals: set[str] = set()
        self._values: dict[str, PersonalType] = {}
        self._beginnings: set[str] = set()
        self._marked: dict[str, PersonalType] = {}
        self._as_written: set[str] = set()
        """Marked names that are words too: Will, but not will."""
        self._long: dict[str, dict[str, PersonalType]] = {}

    def add(self, value: str, kind: PersonalType, *, is_guess: bool = False) -> None:
        """Remember a value, and those of its parts that identify it by themselves."""
        if kind == "birth_date" and (days := dates.readings(value)):
            if self.days.isdisjoint(days):
                self.days.add(next(iter(days)))
        elif kind == "person" or (kind == "custom" and value.isalpha()):
            # A guess at MIA LI is no reason to take the airport MIA for her.
            self._add_name(value.title() if is_guess else value)
        elif kind == "address":
            self._add_address(value)
        elif kind == "phone":
            self._add_phone(value)
        elif kind == "spelt":
            self._add_value(spoken.digits_in(value) or value, "id")
        elif kind != "ip":
            self._add_value(value, kind, shortest=3 if kind in ("id", "custom") else 4)
            if kind in ("card", "iban", "national_id"):
                self._add_value(essence(value)[-4:], "last_four")
            elif kind in ("id", "email", "postcode"):
                self._add_parts(value.partition("@")[0], kind)

    def insist(self, value: str) -> None:
        """Remember a value that a person marked, however short or ordinary it is."""
        is_name = all(word.isalpha() and not word.islower() for word in re.split(r"[\s,.'-]+", value) if word)
        kind: PersonalType = "person" if is_name else "spelt" if spoken.digits_in(value) else "custom"
        if dates.spans(value) == [(0, len(value))] and dates.readings(value):
            self.add(value, "birth_date")
            return
        if is_name:
            self._add_name(value)
            if value.isalpha() and (vocabulary.is_ordinary(fold(value)) or fold(value) in vocabulary.NEVER_NAMES):
                self._as_written.update((value, value.title(), value.upper()))
                return
        self._add_value(value, kind, shortest=1)
        # As it is written too, whatever stands between its parts or beside it.
        self._marked[fold(value)] = kind

    def complete_names(self, text: str) -> None:
        """Remember the words in capitals that are joined to a known name, and that no dictionary has."""
        for run in _CAPITALS.findall(text) if self.names else ():
            said = TOKEN.findall(fold(run))
            for name, word in (*pairwise(said), *pairwise(reversed(said))):
                is_word = vocabulary.is_ordinary(word) or vocabulary.is_place(word) or vocabulary.is_derived(word)
                if name in self.names and len(word) > 3 and not (is_word or vocabulary.is_ordinary(name)):
                    self._add_name(word)

    def _add_name(self, value: str) -> None:
        tokens = TOKEN.findall(fold(value))
        if len(tokens) > 1 and len(tokens[0]) == 1:
            self._add_value(value, "person", shortest=2)
        for word in tokens:
            if len(word) > 1:
                self.names.add(word)
                self._words[word] = "person"
                self._name_starts.add(word[:3])
        if re.fullmatch("[가-힣]{3,4}", value):
            self._add_name(value[-2:])  # Korean calls people by the last two syllables.
        if value.isupper():
            self._in_capitals.update(tokens)

    def _add_address(self, value: str) -> None:
        tokens = TOKEN.findall(fold(value))
        if len(tokens) > 1:
            self._add_value(value, "address")
        if len(tokens) > 2 and tokens[0].isdecimal():
            self._add_value(value[len(tokens[0]) :], "address")
        for token in tokens:
            if token.isdecimal() and len(token) > 4:
                self._add_value(token, "postcode")
            elif token.isalpha() and len(token) > 3 and not (is_generic(token) or vocabulary.is_ordinary(token)):
                self._words.setdefault(token, "address")

    def _add_phone(self, value: str) -> None:
        """It may recur with or without its country, its area and the zero before that."""
        digits = re.sub(r"x.*|\D", "", value.lower())[-20:]
        with_zero = ("0" + digits[-size:] for size in (8, 9, 10))
        for spelling in {digits, digits[-7:], digits[-9:], digits[-10:], *with_zero}:
            self._add_value(spelling, "phone")
        self._add_value(digits[-4:], "last_four")

    def _add_parts(self, value: str, kind: PersonalType) -> None:
        tokens = TOKEN.findall(fold(value))
        if kind == "email" and (len(tokens) > 1 or not vocabulary.is_ordinary(fold(value))):
            self._add_value(value, "id")
        for token in tokens if len(tokens) < 7 else ():
            if token.isdecimal() and len(token) > (3 if kind == "id" else 4):
                self._add_value(token, "last_four" if len(token) == 4 else "postcode" if kind == "postcode" else "id")
        words = [chunk.rstrip("0123456789") for chunk in CHUNK.findall(fold(value))[:2]]
        if words and not value.isupper() and _starts_a_name(words):
            for word in filter(str.isalpha, words):
                if vocabulary.is_name(word) or not vocabulary.is_ordinary(word):
                    self._add_name(word)

    def _add_value(self, value: str, kind: PersonalType, shortest: int = 4) -> None:
        flat = essence(value)
        if len(flat) > _LONG:
            value = re.sub(r"^[\W_]+", "", value)
            self._long.setdefault(value[:_LONG], {})[value] = kind
        elif len(flat) >= shortest and (flat not in self._values or (len(flat) > 6 and self._values[flat] == "id")):
            self._values[flat] = kind
            self._beginnings.update(accumulate(flat))

    def kind_of(self, value: str) -> PersonalType:
        """Return what an id is known to be: a contact's "id" may be a phone number elsewhere."""
        return self._values.get(essence(value), "id")

    def find(self, text: str, parts: list[str], meaning: Meaning | None) -> list[Hit]:
        """Return every place where a known value recurs in a normalised text, whose `cut` is given."""
        folded = parts[1::2]
        hits = list(self._birth_dates(text)) if self.days and len(parts) > 5 else []
        lower = fold(text) if self._marked else ""
        for value, kind in self._marked.items():
            hits += (Hit(*span, kind) for span in _places_of(value, lower))
        if _is_plainly_public(text, meaning) or (meaning == "number" and self._values.get(text) == "last_four"):
            return hits
        is_unrelated = self._beginnings.isdisjoint(folded) and self._words.keys().isdisjoint(folded)
        starts = self._name_starts
        glued = [w for w in {*folded} if len(w) > 5 and (w[:3] in starts or w[1:4] in starts)] if starts else ()
        for word in filter(self._is_glued, glued):
            self._words[word], is_unrelated = "person", False
        if is_unrelated and text.isascii() and not self._long:
            return hits
        tokens, beginnings = _Tokens(text, parts), self._beginnings
        related = {word for word in {*folded} if word in beginnings or word in self._words or not word.isascii()}
        for place, word in compress(enumerate(folded), folded if self._long else map(related.__contains__, folded)):
            is_begun = word in beginnings and (word in self._values or "".join(folded[place : place + 2]) in beginnings)
            if is_begun or self._long:
                hits += self._values_at(tokens, place)
            if word in self._words:
                if self._is_meant(tokens, place, is_thing=meaning == "thing"):
                    hits.append(Hit(*tokens.spans[place], self._words[word]))
            elif word.isascii():
                continue
            elif "가" <= word < "힤" and (size := next((n for n in (3, 2) if word[:n] in self.names), 0)):
                hits.append(Hit(tokens.spans[place][0], tokens.spans[place][0] + size, "person"))  # Before a particle.
            elif bare := next(filter(self._words.get, without_prefixes(word)), None):
                hits.append(Hit(tokens.spans[place][1] - len(bare), tokens.spans[place][1], self._words[bare]))
        return hits + list(self._cut(text)) if "…" in text else hits

    def _is_glued(self, word: str) -> bool:
        """Say whether a word is a known name joined to another or to an initial: lakshmiraman, lraman."""
        splits = ((word[:at], word[at:]) for at in range(1, min(len(word), 20)))
        if word in self.names or not word.isascii() or vocabulary.is_ordinary(word):
            return False
        return not (vocabulary.is_name(word) or vocabulary.is_proper_noun(word)) and any(
            (one in self.names and (two in self.names or two[2:] in self.names or (len(two) == 1 and two != "s")))
            or (len(one) == 1 and two in self.names)
            for one, two in splits
        )

    def _cut(self, text: str) -> Iterator[Hit]:
        """Yield the start of each value that the end of an excerpt cuts short."""
        for cut in re.finditer(r"(?<=[^\W_])[ @._-]?…", text):
            for chunk in CHUNK.finditer(text, max(0, cut.start() - _LONG), cut.start()):
                flat = essence(text[chunk.start() : cut.start()])
                if len(flat) > 4 and flat in self._beginnings and not vocabulary.is_ordinary(flat):
                    yield Hit(chunk.start(), cut.start(), "custom")

    def _birth_dates(self, text: str) -> Iterator[Hit]:
        for start, end in dates.spans(text):
            if not self.days.isdisjoint(dates.readings(text[start:end])):
                yield Hit(start, end, "birth_date")

    def _values_at(self, tokens: _Tokens, first: int) -> Iterator[Hit]:
        flat, text, start = "", tokens.text, tokens.spans[first][0]
        for value, long_kind in self._long.get(text[start : start + _LONG], {}).items():
            if text.startswith(value, start):
                yield Hit(start, start + len(value), long_kind)
        for last in range(first, len(tokens.spans)):
            flat += tokens.folded[last]
            if flat not in self._beginnings or (last > first and not _GAP.fullmatch(tokens.gap_before(last) or "")):
                return
            if (kind := self._values.get(flat)) and _stands_alone(text, start, tokens.spans[last][1], flat):
                yield Hit(start, tokens.spans[last][1], kind)

    def _is_meant(self, tokens: _Tokens, place: int, *, is_thing: bool) -> bool:
        """Tell Mia from the airport MIA, and Mr Brown from a brown bag."""
        text, word, (start, end) = tokens.text, tokens.folded[place], tokens.spans[place]
        spelt = text[start:end]
        if place and tokens.folded[place - 1] in ("san", "santa", "saint", "fort") and tokens.gap_before(place) == " ":
            return tokens.folded[place - 1] in self.names
        is_acronym = spelt.isupper() and len(word) < 4 and word not in self._in_capitals
        if spelt in self._as_written or (len(word) > 2 and not is_acronym and not vocabulary.is_ordinary(word)):
            return True
        for other, gap in ((place - 1, tokens.gap_before(place)), (place + 1, tokens.gap_before(place + 1))):
            if gap in _NAME_GAPS and tokens.folded[other] != word and tokens.folded[other] in self.names:
                return True
        if word in vocabulary.NEVER_NAMES or word in vocabulary.HEBREW_AND_PERSIAN:
            # "Will you", "May 5"
            is_inside = re.fullmatch(r"[a-z,] ", text[max(0, start - 2) : start]) and spelt.istitle()
            is_subject = spelt.istitle() and text.startswith((" will ", " can ", " said ", " wants "), end)
            return spelt == text or is_subject or bool(is_inside and not re.match(r" \d", text[end : end + 2]))
        if _OBJECT.match(text, end) and text[max(0, start - 3) : start].rstrip(" ")[-1:] in ".-\n":
            return False  # "Mark the ticket as solved."
        return not (is_acronym or is_thing) and (not spelt.islower() or bool(re.match(r"_?\d{3}", text[end : end + 4])))


def parts_of(old: str, new: str) -> dict[str, str]:
    """Pair the parts that also arrive alone: a full name as a first and a last name, an id as its bare digits."""
    olds, news = TOKEN.findall(_plain(old)), TOKEN.findall(new)
    is_name = old.replace(" ", "").isalpha()
    pairs = zip(olds, news, strict=True) if len(olds) == len(news) else ()
    parts = {one: other for one, other in pairs if is_name or (one.isdecimal() and len(one) > 4)}
    return parts | ({_plain(old)[1:]: new.removeprefix("#")} if re.match(r"#\w", old) else {})


class Choices:
    def __init__(self) -> None:
        self._stand_ins: dict[str, str | None] = {}
        """By folded value. None means that it stays."""

    def __contains__(self, value: str) -> bool:
        return bool(self._stand_ins) and _plain(value) in self._stand_ins

    @property
    def kept(self) -> list[str]:
        return [value for value, new in self._stand_ins.items() if new is None]

    def choose(self, old: str, new: str | None) -> None:
        if old.strip():
            self._stand_ins[_plain(old)] = new
            for part, other in parts_of(old, new or old).items():
                self._stand_ins.setdefault(part, new and other)

    def undo(self, value: str) -> None:
        for part in (_plain(value), *parts_of(value, value)):
            self._stand_ins.pop(part, None)

    def stand_in(self, value: str) -> str | None:
        new = self._stand_ins[_plain(value)]
        return cased_like(value, new) if new and new.istitle() and value.replace(" ", "").isalpha() else new

    def find(self, text: str) -> list[Hit]:
        """Return where a normalised text has a chosen value."""
        if not self._stand_ins:
            return []
        folded = fold(text)
        return [Hit(*span, "custom") for value in self._stand_ins for span in _places_of(value, folded)]


def _places_of(value: str, folded: str) -> list[tuple[int, int]]:
    if not value or value not in folded:
        return []
    return [match.span() for match in re.finditer(rf"(?<![a-z\d]){re.escape(value)}(?![a-z\d])", folded)]


def _is_plainly_public(text: str, meaning: Meaning | None) -> bool:
    """A price that equals a postcode is still a price, and the colour Brown is no surname."""
    if meaning in ("measure", "catalogue"):
        return text.replace(".", "").isdecimal() or bool(_MOMENT.fullmatch(text))
    return meaning in ("thing", "field") and text.isalpha() and (len(text) < 4 or vocabulary.is_ordinary(fold(text)))


def _starts_a_name(words: list[str]) -> bool:
    first, last = words[0], words[-1]
    if len(first) < 3 or not first.isalpha():
        return False
    has_second = last.isalpha() and last != first
    if vocabulary.is_ordinary(first):
        return has_second and vocabulary.is_common_name(first) and vocabulary.is_surname(last)
    return vocabulary.is_given(first) or (has_second and vocabulary.is_common_name(last))


def _stands_alone(text: str, start: int, end: int, flat: str) -> bool:
    """Say whether a short match is the value, and not part of a price, a date or a longer code."""
    before, after = text[max(0, start - 12) : start], text[end : end + 8]
    if not flat.isdecimal():
        return len(flat) > 7 or not any(edge.isascii() and edge.isalnum() for edge in (before[-1:], after[:1]))
    if len(flat) > 6:
        return not re.fullmatch(r"\d+\.\d\d", text[start:end])
    is_year = re.fullmatch(r"(?:19|20)\d\d", flat) and re.search(r"(?:\d,|[A-Z][a-z]+|since) $", before)
    return end - start == len(flat) and not (is_year or _AMOUNT_BEFORE.search(before) or _AMOUNT_AFTER.match(after))


def _plain(value: str) -> str:
    return fold(Normal(value.strip()).text)
