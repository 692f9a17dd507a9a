"""The one door through which production text leaves: for git, a model, a report or Langfuse.

A redactor first learns, from a whole document, which values are personal; then it replaces them wherever they are.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy, deepcopy
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from random import Random
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel

from tracemine.cases.case import Case
from tracemine.config import RedactSettings
from tracemine.privacy import dates, languages, spoken, vocabulary
from tracemine.privacy.code import code_in
from tracemine.privacy.detect import Detector
from tracemine.privacy.documents import Document, Leaf, documents_of, mapped, renamed
from tracemine.privacy.hits import (
    CHUNK,
    DIGIT,
    TOKEN,
    Hit,
    Normal,
    PersonalType,
    apart,
    cut,
    essence,
    fold,
    in_digits_of,
    spliced,
)
from tracemine.privacy.known import Choices, Known, parts_of
from tracemine.privacy.meaning import Keys
from tracemine.privacy.secrets import Secrets
from tracemine.privacy.secrets import without_secrets as without_secrets
from tracemine.privacy.stand_ins import StandIns

Model = TypeVar("Model", bound=BaseModel)

_RANDOM = Random()
_FIELD = re.compile(r"[a-z_]\w*|\S*[^\0-\u058f]\S*")
_ASKS = re.compile(r"[?؟]|lease")


class Change(NamedTuple):
    original: str
    stand_in: str
    kind: PersonalType


class _Reading(NamedTuple):
    """What a leaf shows by itself."""

    normal: Normal
    parts: list[str]
    hits: list[Hit]
    code: list[tuple[int, int]]
    """Where the original text is source code."""


class Redactor:
    """Replaces personal values with stand-ins, one for each value for as long as it lives. It saves nothing."""

    def __init__(
        self,
        settings: RedactSettings,
        keep: Iterable[str] = (),
        replace: Mapping[str, str] | None = None,
        *,
        reviewed: bool = False,
    ) -> None:
        """If a person will have `reviewed` the result, a weak guess is left in place for `doubts` to list."""
        self._reviewed = reviewed
        self._weak: dict[Leaf, list[Hit]] = {}
        self._left: dict[str, list[str]] = {}
        """The weak guesses and the doubtful addresses in each redacted text."""
        self._premises: set[str] = set()
        """The essence of each address and phone that seems to be a business's."""
        self._keys, self._detector = _rules(settings)
        self._known = Known()
        self._stand_ins = StandIns(self._known, _RANDOM)
        self._choices = Choices()
        self._readings: dict[Leaf, _Reading] = {}
        self._catalogue: set[str] = set()
        self._published: dict[str, set[str]] = {}
        self._done: dict[Leaf, str] = {}
        """Each leaf as it was last redacted, until more is learnt or chosen."""
        self._last: tuple[Any, list[Document], dict[Leaf, str]] = None, [], {}
        """The model that was redacted last, its original's documents and their new texts. Reading it anew is slow."""
        self._gone_through: list[Document] = []
        self._in_data: set[str] = set()
        self._changes: dict[str, Change] = {}
        self._kept: dict[str, None] = {}
        self._recalled: set[str] = set()
        for value in (*settings.allow, *keep):
            self.restore(value)
        for old, new in (replace or {}).items():
            self._choices.choose(old, new)
            self._stand_ins.chosen |= parts_of(old, new)
            self._stand_ins.taken.update(TOKEN.findall(fold(new)))

    @property
    def changes(self) -> list[Change]:
        """Each spelling that was replaced, in the order met."""
        return list(self._changes.values())

    @property
    def stand_ins(self) -> list[str]:
        """What a case must list so that lint knows it: the invented values, and what looks personal but was kept."""
        return list(dict.fromkeys([*(change.stand_in for change in self.changes), *self._kept]))

    def restore(self, original: str) -> None:
        """Leave this value as it is from now on."""
        self._choices.choose(original, None)
        self._done = {}
        for old in [old for old in self._changes if old in self._choices and not self._choices.stand_in(old)]:
            del self._changes[old]

    def mark(self, value: str) -> None:
        """Replace this value from now on: one that detection missed, or that was restored."""
        self._choices.undo(value)
        self._done = {}
        self._kept = {old: None for old in self._kept if old in self._choices}
        self._known.insist(Normal(value.strip()).text)

    def recall(self, changes: Iterable[Change]) -> None:
        """Carry on from an earlier redactor: find its values wherever they recur, and give them the same stand-ins."""
        for original, stand_in, kind in changes:
            if original != stand_in:
                value = Normal(original).text
                self._known.insist(value) if kind == "custom" else self._known.add(value, kind)
                self._stand_ins.recall(value, Normal(stand_in).text)
                self._recalled.add(essence(value))

    def unreviewed(self, doubts: Iterable[str]) -> "Redactor":
        """Return a redactor for a model, which shares this one's stand-ins and replaces what is doubtful too."""
        other = copy(self)
        other._reviewed, other._known, other._readings, other._done = False, deepcopy(self._known), {}, {}
        other._weak, other._left = {}, {}
        for leaf, hits in self._weak.items():
            for hit in hits:
                other._known.add(self._readings[leaf].normal.text[hit.start : hit.end], hit.kind, is_guess=True)
        for value in filter(_is_no_sentence, doubts):
            other._known.insist(Normal(value).text)
        return other

    def learn(self, document: Any, user_id: str | None = None) -> None:
        """Find the personal values in text, JSON or one of our models, so as to replace them wherever they recur."""
        self._learn([*self._documents(document), Document({"user_id": user_id}, self._keys)])

    def redact(self, document: Any) -> Any:
        """Return text or any JSON value in the same shape, with its personal values replaced."""
        return next(self._redacted([Document(document, self._keys)]))

    def redact_model(self, model: Model) -> Model:
        """Return a message, reply, case or trace redacted. Field names, roles and tool names stay."""
        values = self._redacted(documents := documents_of(model, self._keys, self._gone_through))
        redacted: Model = mapped(model, lambda value, name: next(values))
        self._last = redacted, documents, self._done
        return redacted

    def go_through(self, model: BaseModel) -> None:
        """Choose the stand-ins for all that a model holds, without building its redacted copy."""
        self._gone_through = documents_of(model, self._keys)
        self._replace_in(self._gone_through)

    def findings(self) -> Iterator[tuple[Normal, Hit]]:
        """Yield each place where a value was found by its key, cue or look."""
        return ((normal, hit) for normal, _, hits, _ in self._readings.values() for hit in hits)

    def doubts(self, redacted: Any) -> list[str]:
        """Return the values in a redacted document or model that a person should look at, in the order met."""
        from tracemine.privacy.doubts import find_doubts

        documents, done = self._last[1:] if redacted is self._last[0] else (self._documents(redacted), {})
        invented = {change.stand_in for change in self.changes}
        settled = fold(Normal("\n".join([*self.stand_ins, *self._choices.kept])).text)
        harmless = {*self._catalogue, *map(essence, settled.split("\n"))}
        harmless.update(TOKEN.findall(settled), CHUNK.findall(settled))
        harmless.update(word for word in self._stand_ins.public if not vocabulary.is_given(word))
        found: dict[str, str] = {}
        for leaf in _leaves_of(documents):
            text, meaning = done.get(leaf, leaf.text), leaf.meaning
            is_plain = meaning in ("measure", "catalogue") or (meaning == "field" and _FIELD.fullmatch(text))
            values = [] if is_plain or text in invented else [*find_doubts(text, meaning, harmless, self._known.names)]
            if left := self._left.get(text):
                listed = set(CHUNK.findall(" ".join(filter(_is_no_sentence, values))))
                values += [one for one in left if one not in self._choices and set(CHUNK.findall(one)) - listed]
            for value in values:
                names = self._published.get(TOKEN.findall(f"{value} x")[0], ())
                # An actor's first name may be a friend's too.
                if not any(value == name or (value in name and not vocabulary.is_given(fold(value))) for name in names):
                    found.setdefault(essence(value), value)
        # A surname that stands alone is settled along with the full name.
        full = (value.split() for value in found.values() if value.istitle() and value.replace(" ", "").isalpha())
        parts = {essence(word) for words in full if words[1:] for word in words}
        return [value for flat, value in found.items() if flat not in parts]

    def _documents(self, value: Any) -> list[Document]:
        return documents_of(value, self._keys) if isinstance(value, BaseModel) else [Document(value, self._keys)]

    def _learn(self, documents: list[Document]) -> None:
        fresh, question = [], ""
        for leaf in chain.from_iterable(document.leaves for document in documents):
            if leaf not in self._readings and leaf.text:
                self._readings[leaf] = self._read(leaf, "" if leaf.meaning else question)
                fresh.append(leaf)
            if leaf.meaning is None and " " in leaf.text:
                question = leaf.text[-300:] if _ASKS.search(leaf.text[-300:]) else ""
        # Guesses are weighed last, since a later result may show that a number is a product's.
        for leaf in fresh:
            normal, _, hits, code = self._readings[leaf]
            if hits:
                self._done = {}
                hits[:] = [
                    self._weighed(leaf, normal.text, hit) for hit in hits if not self._is_published(normal.text, hit)
                ]
                if self._reviewed and (weak := [hit for hit in hits if hit.weak]):
                    self._weak[leaf], hits[:] = weak, [hit for hit in hits if not hit.weak]
                hits[:] = [hit for hit in hits if self._accept(normal.text[hit.start : hit.end], hit)]
                self._in_data.update(essence(normal.text[hit.start : hit.end]) for hit in hits if not code)
        self._known.complete_names("\n".join([self._readings[leaf].normal.text for leaf in fresh if not leaf.meaning]))
        for leaf in filter(self._weak.get, fresh):
            # What stands beside a known name is the rest of it.
            text = self._readings[leaf].normal.text
            for one, two in pairwise(hit for hit in self._weak[leaf] if hit.kind == "person"):
                names = text[one.start : one.end], text[two.start : two.end]
                if one.end + 1 == two.start and not self._known.names.isdisjoint(map(fold, names)):
                    self._known.add(" ".join(names), "person", is_guess=True)

    def _weighed(self, leaf: Leaf, text: str, hit: Hit) -> Hit:
        """Weaken an address or a phone in prose that the document gives elsewhere as a business's."""
        is_contact = self._premises and hit.kind in ("address", "phone") and leaf.meaning != hit.kind
        return hit._replace(weak=True) if is_contact and essence(text[hit.start : hit.end]) in self._premises else hit

    def _is_published(self, text: str, hit: Hit) -> bool:
        """Say whether a word is part of what the document gives elsewhere as an actor, a title or a venue."""
        names = self._published.get(text[hit.start : hit.end], ()) if hit.kind in ("person", "address") else ()
        return any(name in text[max(0, hit.end - len(name)) : hit.start + len(name)] for name in names)

    def _accept(self, value: str, hit: Hit) -> bool:
        """Remember a hit's value, unless it is a guess at what the document shows to be public."""
        public = self._stand_ins.public if hit.kind == "person" else self._catalogue
        if not (hit.guess and public and essence(value) in public):
            self._known.add(value, hit.kind, is_guess=hit.guess)
            return True
        if hit.kind not in ("person", "id"):
            # Listed for lint, since a case may be cut before the result that showed it to be public.
            self._kept[value] = None
        return False

    def _read(self, leaf: Leaf, question: str) -> _Reading:
        normal = Normal(leaf.text)
        parts, hits = cut(normal.text), self._detector.find(normal.text, leaf.meaning, question, leaf.selected)
        self._stand_ins.taken.update(tokens := parts[1::2])
        if code := code_in(leaf.text) if len(leaf.text) > 15 else []:
            hits = [hit for hit in hits if not _is_code(normal, hit, code)]
        if not leaf.text.isascii():
            self._stand_ins.languages |= languages.shown_by_letters(leaf.text)
        if leaf.meaning == "published":
            for word in TOKEN.findall(normal.text):
                self._published.setdefault(word, set()).add(normal.text)
        self._premises.update(
            essence(normal.text[hit.start : hit.end]) for hit in hits if hit.weak and hit.kind in ("address", "phone")
        )
        if "@" in normal.text:
            self._stand_ins.taken.update(re.findall(r"@example\.\w+", normal.text.lower()))
        if leaf.meaning == "catalogue" or (leaf.meaning == "measure" and "-" in normal.text):
            self._catalogue.add("".join(tokens))
        elif leaf.meaning == "thing" and not hits:
            self._stand_ins.public.update(tokens)
        return _Reading(normal, parts, hits, code)

    def _replace_in(self, documents: list[Document]) -> None:
        self._learn(documents)
        for leaf in _leaves_of(documents):
            if leaf not in self._done:
                self._done[leaf] = self._replaced(leaf) if leaf.text else ""

    def _redacted(self, documents: list[Document]) -> Iterator[Any]:
        self._replace_in(documents)
        return (document.rebuilt([*map(self._done.__getitem__, document.leaves)]) for document in documents)

    def _replaced(self, leaf: Leaf) -> str:
        normal, parts, own, code = self._readings[leaf]
        is_whole = len(own) == 1 and own[0].end - own[0].start == len(normal.text)
        recurring = [] if is_whole else self._known.find(normal.text, parts, leaf.meaning)
        if self._published:
            recurring = [hit for hit in recurring if hit.kind == "person" or not self._is_published(normal.text, hit)]
        if code:
            # Code keeps its syntax tree, but for an id from the conversation, which must stay equal to itself.
            recurring = [hit for hit in recurring if not _is_code(normal, hit, code) or self._is_data(normal, hit)]
        hits = own + recurring + self._choices.find(normal.text)
        if not hits and leaf not in self._weak:
            return leaf.text
        edits, left = [], []
        for hit in apart(hits):
            value, (start, end) = normal.text[hit.start : hit.end], normal.span(hit.start, hit.end)
            original = leaf.text[start:end]
            new = self._stand_in(value, hit.kind)
            if new is None:
                self._kept[original] = None
            elif new != value:
                change = self._changes[original] = Change(original, in_digits_of(original, new), hit.kind)
                edits.append((start, end, change.stand_in))
                if self._reviewed and hit.kind == "address" and _is_unusual(value, new):
                    left.append(change.stand_in)
        redacted = spliced(leaf.text, edits)
        for hit in self._weak.get(leaf, ()):
            start, end = normal.span(hit.start, hit.end)
            if not (place := bisect_left(edits, (end,))) or edits[place - 1][1] <= start:
                left.append(value := leaf.text[start:end])
                if hit.kind not in ("person", "id") and DIGIT.search(value):
                    self._kept[value] = None  # Or lint would refuse it once it has been kept.
        if left:
            self._left[redacted] = left
        return redacted

    def _is_data(self, normal: Normal, hit: Hit) -> bool:
        flat = essence(normal.text[hit.start : hit.end])
        return hit.kind == "custom" or (flat in self._in_data and not flat.isalpha())

    def _stand_in(self, value: str, kind: PersonalType) -> str | None:
        return self._choices.stand_in(value) if value in self._choices else self._stand_ins.of(value, kind)


def beyond_case(
    settings: RedactSettings, case: Case, secrets: Secrets | None = None, *, reviewed: bool = False, graded: bool = True
) -> Redactor:
    """Return a redactor that leaves alone what the case already holds, for the judge, reports and Langfuse.

    A value on the case's open list is replaced, but for a whole sentence in text that a model must read to be `graded`.
    """
    return _BeyondCase(settings, case, secrets or Secrets({}), reviewed, graded)


class Replacer(Redactor):
    """Replaces only what it is told to, in what has been redacted already."""

    def __init__(self, marked: Sequence[str], chosen: Mapping[str, str]) -> None:
        super().__init__(RedactSettings(), replace=chosen)
        # Marking Hope leaves "hope", so if that is listed it is still to be looked at.
        self._settled = {form for value in (*marked, *chosen) for form in (value, value.title(), value.upper())}
        for value in marked:
            self.mark(value)

    def in_case(self, case: Case) -> Case:
        case = self.redact_model(case)
        # What is left of a longer value is still to be looked at.
        review = [self.redact(value) for value in case.review if value not in self._settled]
        stand_ins = [value for value in case.stand_ins if self.redact(value) == value] + self.stand_ins
        invented = set(" ".join(stand_ins).split())
        left = tuple(value for value in review if not invented.issuperset(value.split()))
        return case.model_copy(update={"stand_ins": tuple(dict.fromkeys(stand_ins)), "review": left})

    def _accept(self, value: str, hit: Hit) -> bool:
        return False


def may_be_shared(value: str) -> bool:
    """Say whether many users' having a value shows it to be nobody's. Many people are called Maria."""
    return not any(
        vocabulary.is_given(word) and not vocabulary.is_ordinary(word) for word in TOKEN.findall(fold(value))
    )


@lru_cache(maxsize=4)
def _rules(settings: RedactSettings) -> tuple[Keys, Detector]:
    keys = Keys(settings.keys)
    return keys, Detector(keys, settings.patterns)


class _BeyondCase(Redactor):
    def __init__(self, settings: RedactSettings, case: Case, secrets: Secrets, reviewed: bool, graded: bool) -> None:
        super().__init__(settings, reviewed=reviewed)
        self._open: set[str] = set()
        """What is yet to be looked at, and so no safer for being in the case."""
        if case.review and not reviewed:
            # The judge is given the criteria as a person wrote them, and must find their words in the reply.
            typed = [text for part in case.parts for text in (*part.rubric, part.reference or "")]
            needed = _tokens_of(typed if graded else ()) | _tokens_of(settings.allow)
            self._open = _tokens_of(case.review) - needed - _tokens_of([*{*case.stand_ins} - {*case.review}])
            for value in filter(_is_no_sentence, case.review) if graded else case.review:
                for part in [value] if needed.isdisjoint(_tokens_of([value])) else value.split():
                    if not self._open.isdisjoint(_tokens_of([part])):
                        self.mark(part)
        self._case, self._secrets = case, secrets
        # Seeded by nothing personal, so that one reply reads the same on every run and the judge's verdicts hold.
        self._stand_ins.random = Random(case.id)
        if self._open and not graded:
            # Chosen first, so that a listed value reads the same in the case as in each of its trials.
            self.redact(" | ".join(case.review))

    def redact(self, document: Any) -> Any:
        return super().redact(self._secrets.remove(document, self._case))

    def redact_model(self, model: Model) -> Model:
        model = self._secrets.remove(model, self._case)
        self._learn(documents_of(model, self._keys))
        # Only what was found can recur, so if the case holds all of that, there is nothing to look for.
        found = ((normal.text[hit.start : hit.end], hit.kind) for normal, hit in self.findings())
        if self._recalled or self._open or not all(self._is_held(*finding) for finding in found):
            model = super().redact_model(model)
        shown: Model = renamed(model, self.redact)
        return shown

    def doubts(self, redacted: Any) -> list[str]:
        return [value for value in super().doubts(redacted) if not self._is_held(Normal(value).text, "custom")]

    @cached_property
    def _held(self) -> tuple[str, set[dates.Day]]:
        """The case's tokens, first spaced and then joined, and its dates."""
        leaves = (leaf.text for document in documents_of(self._case, self._keys) for leaf in document.leaves)
        text = Normal(" | ".join([*self._case.stand_ins, *leaves])).text
        tokens = TOKEN.findall(fold(text))
        self._stand_ins.taken.update(tokens)
        days = {day for start, end in dates.spans(text) for day in dates.readings(text[start:end])}
        return f" {' '.join(tokens)} {''.join(tokens)}", days

    def _is_held(self, value: str, kind: PersonalType) -> bool:
        text, days = self._held
        is_open = self._open and not self._open.isdisjoint(TOKEN.findall(fold(value)))
        if is_open or (self._recalled and essence(value) in self._recalled):
            return False
        flat = essence(value)[-9 if kind == "phone" else 0 :]
        is_held = f" {' '.join(TOKEN.findall(fold(value)))} " in text or (len(flat) > 6 and flat in text)
        return is_held or (kind == "birth_date" and not days.isdisjoint(dates.readings(value)))

    def _stand_in(self, value: str, kind: PersonalType) -> str | None:
        return value if self._is_held(value, kind) else super()._stand_in(value, kind)


def _leaves_of(documents: list[Document]) -> Iterable[Leaf]:
    return dict.fromkeys(chain.from_iterable(document.leaves for document in documents))


def _is_code(normal: Normal, hit: Hit, code: list[tuple[int, int]]) -> bool:
    start, end = normal.span(hit.start, hit.end)
    place = bisect_left(code, (end, 0))
    return bool(place) and code[place - 1][1] > start and hit.kind not in ("card", "custom")


def _is_unusual(address: str, stand_in: str) -> bool:
    """Only the usual English forms of an address are read surely, so a person sees what is left of any other."""
    left = (_tokens_of([address]) & _tokens_of([stand_in])) - vocabulary.USUAL_IN_ADDRESS
    return any(len(word) > 2 and word.isalpha() for word in left)


def _is_no_sentence(value: str) -> bool:
    """Foreign text without capitals is listed by the sentence, and a model can make nothing of one that is replaced."""
    is_caseless = any(letter.isalpha() and letter.lower() == letter.upper() for letter in value)
    return not (is_caseless or (value.count(" ") > 3 and languages.is_foreign(value) and not spoken.digits_in(value)))


def _tokens_of(texts: Sequence[str]) -> set[str]:
    return set(TOKEN.findall(fold(Normal(" ".join(texts)).text)))
