"""The redaction of one promotion: its stand-ins, the reviewer's corrections, and its impersonal labels."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from tracemine.cases.case import Case, Recording, Source
from tracemine.config import Project
from tracemine.models.trace import Trace
from tracemine.privacy.hits import distinct
from tracemine.redact import Redactor, Replacer
from tracemine.results.redacting import unshared
from tracemine.traces.arguments import UUID, leaves, swapped, texts_in

_UNMISTAKABLE = ("email", "phone", "card", "iban", "secret")
_WORD = re.compile(r"[^\W_]+")
_PIECES = re.compile(r"[^\W\d_]+|\d+")


class Redaction:
    def __init__(
        self,
        project: Project,
        trace: Trace,
        earlier: Sequence[Trace],
        keep: Sequence[str],
        replace: Mapping[str, str],
    ) -> None:
        self._project, self._settings = project, project.settings.redact
        self.redactor = Redactor(self._settings, keep, dict(replace), reviewed=True)
        self.keeps_rest = False
        """Whether a person has passed whatever else would be listed."""
        self._marked: set[str] = set()
        self._passed: dict[str, None] = {}
        self._trace, self._first = trace, (earlier or [trace])[0]
        self._kept = dict.fromkeys(keep)
        self._lenders: dict[str, dict[str, str]] = {trace.id: {}}
        self.redactor.go_through(trace)
        self._personal = {change.original for change in self.redactor.changes}

    @property
    def for_a_model(self) -> Redactor:
        """The same stand-ins, and more for what would be listed, since a model is shown it before anyone has looked."""
        return self.redactor.unreviewed(value for value in self._doubts if value not in self._passed)

    @cached_property
    def _doubts(self) -> tuple[str, ...]:
        return self.listed(self.redactor.doubts(self.redactor.redact_model(self._trace)))

    def lent(self, recordings: Sequence[Recording], lender: Trace) -> list[Recording]:
        """Return recordings that name their lender, if its id is impersonal, and learn its values."""
        if lender.id not in self._lenders:
            self.redactor.learn(lender)
            is_plain = UUID.fullmatch(lender.id) or Redaction(self._project, lender, (), (), {})._is_plain(lender.id)
            self._lenders[lender.id] = {"lender": lender.id} if is_plain else {}
        return [recording.model_copy(update=self._lenders[lender.id]) for recording in recordings]

    def restore(self, value: str) -> None:
        self.redactor.restore(value)
        self._marked.discard(value)
        self._kept[value] = None

    def keep(self, value: str) -> None:
        """Take a value off the list. Where a detector found it, as it may the Brown of Mr Brown, it stays replaced."""
        self._passed[value] = None

    def mark(self, value: str) -> None:
        if all(value != change.stand_in for change in self.redactor.changes):
            self.redactor.mark(value)
            self._kept.pop(value, None)
            self._passed.pop(value, None)
            self._personal.add(value)
            self._marked.add(value)

    def redact(self, case: Case) -> Case:
        """Return the case redacted. Values that were kept on purpose join its stand-ins, so that lint accepts them."""
        case = self.redactor.redact_model(case)
        doubts = self.redactor.doubts(case)
        stand_ins = among(self.redactor.stand_ins, texts_in(_from_production(case)))
        case = case.model_copy(update={"stand_ins": stand_ins, "review": self.listed(doubts)})
        # A listed value that has a stand-in within it is nowhere in the trace, so it is replaced afterwards.
        left = [value for value in doubts if value in self._marked]
        return Replacer(left, {}).in_case(case) if left else case

    def listed(self, doubts: Sequence[str]) -> tuple[str, ...]:
        """Return the doubtful values that neither a person nor the cache has settled."""
        values = [value for value in doubts if value not in self._passed]
        return () if self.keeps_rest else unshared(self._project, values, self._trace.user_id)

    def changes_in(self, case: Case) -> dict[str, str | None]:
        """Map each real value behind a redacted case to its stand-in, or to None if it was kept."""
        changes = self._passed | {change.original: change.stand_in for change in self.redactor.changes} | self._kept
        held = set(among([stand_in or real for real, stand_in in changes.items()], texts_of(case)))
        return {real: stand_in for real, stand_in in changes.items() if (stand_in or real) in held}

    def real(self, document: Any) -> Any:
        """Return text or JSON in which a stand-in, copied from the preview or by a model, is the real value again."""
        text = json.dumps(document, ensure_ascii=False, default=str)
        # A pattern for thousands of stand-ins is slow to build.
        held = (change for change in self.redactor.changes if all(w in text for w in _WORD.findall(change.stand_in)))
        return swapped(document, {change.stand_in: change.original for change in held})

    def impersonal(self, text: str) -> str:
        """Return the words that are fit for an id."""
        text = self.real(text)
        plain = set(_WORD.findall(self.redactor.redact(text)))
        plain -= set(_WORD.findall(" ".join(self.redactor.doubts(text))))
        return " ".join(word for word in _WORD.findall(text) if word in plain and not self._is_personal(word))

    def label_fault(self, case: Case) -> str | None:
        """Return why the id or a tag may not be written. They cannot take stand-ins, since people must know them."""
        for what, label in (("The id", case.id), *(("A tag", tag) for tag in case.tags)):
            if not self._is_plain(label):
                return f"{what}, {label}, holds a personal value. Name the behaviour instead, or --keep the value."
        return None

    def source(self, turn: int | None) -> Source | None:
        """Return where the case came from, without any part that an application filled with a personal value."""
        trace = self._trace
        if not UUID.fullmatch(trace.id) and not self._is_plain(trace.id):
            return None
        # A session's id can be an e-mail address, whose digest anyone could test a guess against.
        session = trace.session_id and (trace.session_id if UUID.search(trace.session_id) else self._first.id)
        return Source(
            trace_id=trace.id,
            project=trace.project_id if trace.project_id and self._is_plain(trace.project_id) else None,
            environment=trace.environment if trace.environment and self._is_plain(trace.environment) else None,
            session_id=session and hashlib.sha256(session.encode()).hexdigest()[:16],
            turn=turn,
        )

    def _is_plain(self, label: str) -> bool:
        """Tell whether a label has neither one of the trace's values nor a contact or secret of its own."""
        # A redactor of its own, so that a word in a label is not learnt as somebody's name.
        finder = Redactor(self._settings, self._kept)
        finder.redact(label)
        return not self._is_personal(label) and not any(change.kind in _UNMISTAKABLE for change in finder.changes)

    def _is_personal(self, label: str) -> bool:
        """Tell whether a label has one of the trace's values, however its parts are joined or cased."""
        letters = set(label.casefold())
        near = (value for value in self._personal if not value[-1:].isalnum() or value.casefold()[-1] in letters)
        return any(has_value(label, value) for value in near if value not in self._kept)


def has_value(label: str, value: str) -> bool:
    label, value = f" {_spaced(label)} ", _spaced(value)
    is_there = f" {value} " in label or (len(value) >= 6 and value.replace(" ", "") in label.replace(" ", ""))
    return is_there and len(value) >= (4 if value.isdecimal() else 2)


def _spaced(text: str) -> str:
    return " ".join(_PIECES.findall(text.casefold()))


def texts_of(case: Case) -> list[str]:
    """Return each value of a case that came from production, followed by its key."""
    return [str(text) for key, value in leaves(_from_production(case)) for text in (value, key)]


def _from_production(case: Case) -> dict[str, Any]:
    return case.model_dump(exclude={"id", "tags", "stand_ins", "review", "source", "proof"}, exclude_defaults=True)


def among(values: Iterable[str], texts: Iterable[str]) -> tuple[str, ...]:
    """Return the values whose every word and number is in the texts. Searching for each would take quadratic time."""
    pieces = distinct(_PIECES, " ".join(set(texts)).casefold()) if (values := [*values]) else set()
    # Chinese puts no space around a name, and Hebrew none after a prefix.
    glued = " ".join(piece for piece in pieces if not piece.isascii())
    pieces.update(re.findall("[a-z]+", glued))
    lacking = ((value, set(_PIECES.findall(value.casefold())) - pieces) for value in values)
    return tuple(value for value, rest in lacking if not rest or all(not o.isascii() and o in glued for o in rest))
