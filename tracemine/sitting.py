"""One sitting of triage: the queue, the labels given so far, and how to take them back."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice
from typing import NamedTuple

from tracemine.models.trace import Trace
from tracemine.modes import SAMPLE, FailureRate, failure_rate, marks_by_number
from tracemine.store import ranking
from tracemine.store.database import transaction
from tracemine.store.labels import Label, Mark
from tracemine.triage import Triage

_RANDOM_EVERY = 8


class Standing(NamedTuple):
    """The stored ranking, as far as the queue needs it."""

    order: list[int]
    modes: dict[str, list[int]]
    sample: list[int]

    @classmethod
    def of(cls, triage: Triage) -> "Standing":
        triage.refresh()
        db = triage.cache
        return cls(ranking.in_order(db), ranking.modes(db), ranking.random_sample(db, SAMPLE))


class Sitting:
    def __init__(self, triage: Triage) -> None:
        self.triage = triage
        self.standing = Standing.of(triage)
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
        """Order the queue afresh, below its first `keep` rows, which the reader has reached and must not move."""
        kept = self.rows[:keep]
        self.random.intersection_update(kept)
        done = {number for number in (*self.marks, *self.promoted) if self.is_done(number)}
        hidden = {*kept, *done} if self.hide_done and not self._asks_for_done else set(kept)
        order = self.standing.order if self.only is None else filter(self.only.__contains__, self.standing.order)
        waiting = [number for number in order if number not in hidden]
        if self.only is not None or not self.hide_done:
            self.rows = kept + waiting
            return
        deferred = dict.fromkeys(number for number in self.marks if number not in hidden)
        ranked = self._one_of_each_mode_first([number for number in waiting if number not in deferred], hidden)
        self.rows = [*self._with_random(kept, ranked), *deferred]

    def _one_of_each_mode_first(self, waiting: list[int], seen: set[int]) -> list[int]:
        modes = self.standing.modes.items()
        unread = {number: mode for mode, numbers in modes if seen.isdisjoint(numbers) for number in numbers}
        firsts: dict[str, int] = {}
        for number in filter(unread.__contains__, waiting):
            firsts.setdefault(unread[number], number)
        leaders = set(firsts.values())
        return [*firsts.values(), *(number for number in waiting if number not in leaders)]

    def _with_random(self, kept: list[int], ranked: list[int]) -> list[int]:
        rows, left = list(kept), set(ranked)
        by_rank, by_lot = (filter(left.__contains__, numbers) for numbers in (ranked, self.standing.sample))
        for number in by_lot:
            left.remove(number)
            for ahead in islice(by_rank, (-len(rows) - 1) % _RANDOM_EVERY):
                left.remove(ahead)
                rows.append(ahead)
            rows.append(number)
            self.random.add(number)
        return rows + list(by_rank)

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

    @property
    def can_undo(self) -> bool:
        return bool(self._changes)

    def given(self) -> Counter[Mark]:
        """Count the labels of this sitting that still stand."""
        touched = {number for change in self._changes for number in change}
        return Counter(self.marks[number] for number in touched if number in self.marks)

    def progress(self) -> tuple[int, int]:
        """Return how many failure modes have a trace that someone has read, and how many there are."""
        done = set(filter(self.is_done, (*self.marks, *self.promoted)))
        return sum(not done.isdisjoint(numbers) for numbers in self.standing.modes.values()), len(self.standing.modes)

    def failure_rate(self) -> FailureRate:
        return failure_rate(self.standing.sample, self.marks)

    def _save(self, number: int, trace: Trace, mark: Mark | None, note: str | None) -> None:
        self.labels[trace.id] = self.triage.label(trace, mark, note)
        if mark:
            self.marks[number] = mark
        else:
            self.marks.pop(number, None)
