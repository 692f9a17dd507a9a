"""What one person is working through: the queue, the labels given so far, and how to take them back."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain, filterfalse
from typing import NamedTuple

from tracemine.models.trace import Trace
from tracemine.store import ranking
from tracemine.store.database import transaction
from tracemine.store.labels import Label, Mark
from tracemine.triage.labelling import Triage
from tracemine.triage.modes import SAMPLE, FailureRate, failure_rate, marks_by_number

_RANDOM_EVERY = 8


class Ranking(NamedTuple):
    """The stored ranking, as far as the queue needs it."""

    order: list[int]
    modes: dict[str, list[int]]
    sample: list[int]

    @classmethod
    def of(cls, triage: Triage) -> "Ranking":
        triage.refresh()
        db = triage.cache
        return cls(ranking.in_order(db), ranking.modes(db), ranking.random_sample(db, SAMPLE))


class Worklist:
    def __init__(self, triage: Triage) -> None:
        self.triage = triage
        self.ranking = Ranking.of(triage)
        self.labels = triage.labels()
        self.marks = marks_by_number(triage)
        self.promoted = set(ranking.numbers_of(triage.cache, triage.promoted()).values())
        self.only: set[int] | None = None
        """The traces that a search or a chosen mode leaves."""
        self.hide_done = True
        self._asks_for_done = False
        self.rows: list[int] = []
        self.random: set[int] = set()
        """The rows that are in the queue by chance rather than by rank."""
        self._changes: list[dict[int, Label]] = []
        self.arrange()

    def is_done(self, number: int) -> bool:
        return number in self.promoted or self.marks.get(number) in ("good", "bad")

    def narrow(self, query: str, among: Collection[int] | None) -> None:
        """Start the queue again, with only the traces that match the query and are among these."""
        found = self.triage.search(query)
        self.only = found if among is None else set(among) if found is None else found.intersection(among)
        self._asks_for_done = bool(re.search(r"(?i)(?<!\S)(is|id):", query))
        self.arrange()

    def arrange(self, keep: int = 0) -> None:
        """Order the queue afresh, below its first `keep` rows, which the reader has reached and must not move.

        One trace of each unread failure mode comes first, then the rest by suspicion, then what was deferred.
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
        firsts = [numbers[0] for numbers in self.ranking.modes.values() if placed.isdisjoint(numbers)]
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
                before[number] = self.labels.get(trace.id, Label())
                self._save(number, trace, mark, note)
        self._changes.append(before)

    def undo(self) -> list[int]:
        """Take back the last step, and return the traces that it touched."""
        before = self._changes.pop() if self._changes else {}
        with transaction(self.triage.history):
            for number, trace, _ in ranking.read_traces(self.triage.cache, before):
                self._save(number, trace, before[number].mark, before[number].note)
        return list(before)

    def given(self) -> Counter[Mark]:
        """Count the labels of this worklist that still stand."""
        touched = {number for change in self._changes for number in change}
        return Counter(self.marks[number] for number in touched if number in self.marks)

    def progress(self) -> tuple[int, int]:
        """Return how many failure modes have a trace that someone has read, and how many there are."""
        done = set(filter(self.is_done, (*self.marks, *self.promoted)))
        return sum(not done.isdisjoint(numbers) for numbers in self.ranking.modes.values()), len(self.ranking.modes)

    def failure_rate(self) -> FailureRate:
        return failure_rate(self.ranking.sample, self.marks)

    def _save(self, number: int, trace: Trace, mark: Mark | None, note: str | None) -> None:
        self.labels[trace.id] = self.triage.label(trace, mark, note)
        if mark:
            self.marks[number] = mark
        else:
            self.marks.pop(number, None)
