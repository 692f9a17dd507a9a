"""What one person is working through: the queue, the labels given so far, and how to take them back."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain, filterfalse
from typing import NamedTuple

from tracemine.errors import InputError
from tracemine.models.trace import Trace
from tracemine.store import ranking, readings
from tracemine.store.database import transaction
from tracemine.store.labels import Label, Mark
from tracemine.store.readings import Reading
from tracemine.store.tally import Filing
from tracemine.triage.groups import SAMPLE, FailureRate, failure_rate, marks_by_number
from tracemine.triage.labelling import Triage
from tracemine.triage.search import terms

_RANDOM_EVERY = 8


class Ranking(NamedTuple):
    """The stored ranking, as far as the queue needs it."""

    order: list[int]
    groups: dict[str, list[int]]
    sample: list[int]

    @classmethod
    def of(cls, triage: Triage) -> "Ranking":
        triage.refresh()
        db = triage.cache
        return cls(ranking.in_order(db), ranking.groups(db), ranking.random_sample(db, SAMPLE))


class Finding(NamedTuple):
    """What has been made of a trace, beside its label."""

    reading: Reading | None
    filing: Filing


class Worklist:
    def __init__(self, triage: Triage) -> None:
        self.triage = triage
        self.ranking = Ranking.of(triage)
        self.labels = triage.labels()
        self.marks = marks_by_number(triage)
        self.promoted = set(ranking.numbers_of(triage.cache, triage.promoted()).values())
        self.only: set[int] | None = None
        """The traces that a search or a chosen group leaves."""
        self.hide_done = True
        self.refusal = ""
        """Why the search means nothing."""
        self._asks_for_done = False
        self.rows: list[int] = []
        self.random: set[int] = set()
        """The rows that are in the queue by chance rather than by rank."""
        self._changes: list[dict[int, tuple[Label, Filing]]] = []
        """For each step, how its traces were labelled and filed before."""
        self.arrange()

    def is_done(self, number: int) -> bool:
        return number in self.promoted or self.marks.get(number) in ("good", "bad")

    def narrow(self, query: str, among: Collection[int] | None) -> None:
        """Start the queue again, with only the traces that match the query and are among these."""
        try:
            found, self.refusal = self.triage.search(query), ""
        except InputError as error:
            found, self.refusal = set(), str(error)
        self.only = found if among is None else set(among) if found is None else found.intersection(among)
        self._asks_for_done = any(
            term.key in ("is", "id", "mode", "note") and not term.negated for term in terms(query)
        )
        self.arrange()

    def arrange(self, keep: int = 0) -> None:
        """Order the queue afresh, below its first `keep` rows, which the reader has reached and must not move.

        One trace of each unread group comes first, then the rest by suspicion, then what was deferred.
        """
        kept = self.rows[:keep]
        self.random.intersection_update(kept)
        done = {number for number in (*self.marks, *self.promoted) if self.is_done(number)}
        hidden = {*kept, *done} if self.hide_done and not self._asks_for_done else set(kept)
        order = self.ranking.order if self.only is None else filter(self.only.__contains__, self.ranking.order)
        if self.only is not None or not self.hide_done:
            self.rows = [*kept, *filterfalse(hidden.__contains__, order)]
            return
        deferred = [number for number in self.marks if number not in hidden]
        placed = hidden.union(deferred)
        firsts = [numbers[0] for numbers in self.ranking.groups.values() if placed.isdisjoint(numbers)]
        by_rank, by_lot = (filterfalse(placed.__contains__, it) for it in (chain(firsts, order), self.ranking.sample))
        self.rows = kept
        while True:
            is_random = (len(self.rows) + 1) % _RANDOM_EVERY == 0
            if (number := next(by_lot if is_random else by_rank, None)) is None:
                break
            placed.add(number)
            self.rows.append(number)
            if is_random:
                self.random.add(number)
        self.rows += [*dict.fromkeys(by_rank), *deferred]

    def label(self, numbers: Sequence[int], mark: Mark | None, note: str | None = None) -> None:
        """Label traces, as one step that `undo` takes back."""
        before = {}
        with transaction(self.triage.history):
            for number, trace, _ in ranking.read_traces(self.triage.cache, numbers):
                before[number] = self._state(trace)
                self._save(number, trace, mark, note)
        self._changes.append(before)

    def file(self, number: int, trace: Trace, mode: str | None) -> None:
        """File a trace under a mode, which labels it bad, or under none. It is one step for `undo`."""
        modes = self.triage.modes
        self._changes.append({number: self._state(trace)})
        with transaction(self.triage.history):
            if mode and self.marks.get(number) != "bad":
                self._save(number, trace, "bad", None)
            modes.save(trace, Filing(mode, None, tuple(modes.catalogue)))

    def findings(self, trace_ids: Collection[str]) -> dict[str, Finding]:
        read, filed = readings.of(self.triage.cache, trace_ids), self.triage.modes.filings(trace_ids)
        good = {key for key in filed if self.labels.get(key, Label()).verdict == "good"}
        return {key: Finding(read.get(key), Filing() if key in good else filed.get(key, Filing())) for key in trace_ids}

    def undo(self) -> list[int]:
        """Take back the last step, and return the traces that it touched."""
        before = self._changes.pop() if self._changes else {}
        with transaction(self.triage.history):
            for number, trace, _ in ranking.read_traces(self.triage.cache, before):
                label, filing = before[number]
                if self.labels.get(trace.id, Label()) != label:
                    self._save(number, trace, label.mark, label.note)
                if self.triage.modes.held(trace.id) != filing:
                    self.triage.modes.save(trace, filing)
        return list(before)

    def given(self) -> Counter[Mark]:
        """Count the labels of this worklist that still stand."""
        touched = {number for change in self._changes for number in change}
        return Counter(self.marks[number] for number in touched if number in self.marks)

    def progress(self) -> tuple[int, int]:
        """Return how many groups have a trace that someone has read, and how many there are."""
        done = set(filter(self.is_done, (*self.marks, *self.promoted)))
        return sum(not done.isdisjoint(numbers) for numbers in self.ranking.groups.values()), len(self.ranking.groups)

    def failure_rate(self) -> FailureRate:
        return failure_rate(self.ranking.sample, self.marks)

    def _state(self, trace: Trace) -> tuple[Label, Filing]:
        return self.labels.get(trace.id, Label()), self.triage.modes.held(trace.id)

    def _save(self, number: int, trace: Trace, mark: Mark | None, note: str | None) -> None:
        self.labels[trace.id] = self.triage.label(trace, mark, note)
        if mark:
            self.marks[number] = mark
        else:
            self.marks.pop(number, None)
