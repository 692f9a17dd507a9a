"""Having a model read traces: which ones, at what cost, and how far the team agrees with it."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

from tracemine.judge.ask import Answer, Models, is_claude, total
from tracemine.judge.opinions import Answers, in_batch
from tracemine.judge.request import Request, digest
from tracemine.results.statistics import wilson
from tracemine.store import cache, judgements, ranking, readings
from tracemine.store.database import Database
from tracemine.store.readings import Reading
from tracemine.text import count, dollars, excerpt
from tracemine.traces.turns import with_earlier_turns
from tracemine.triage.labelling import Triage
from tracemine.triage.reading_prompt import Report, request_to_read

PURPOSE = "reader"
_UNFINISHED = "traces being read"


@dataclass(frozen=True)
class _Asking(Request[Report]):
    number: int = 0
    trace_id: str = ""
    steps: int = 0
    started_at: datetime | None = None


class Reader(Answers[Report]):
    """One sitting of a model over some traces. Making it sends nothing."""

    def __init__(self, triage: Triage, models: Models, limit: int, only: set[int] | None) -> None:
        super().__init__(triage.project, models)
        self._triage, self.model = triage, triage.project.settings.judge.cheap
        db, chosen = triage.cache, _choose(triage.cache, limit, only)
        made = {}
        for number, trace, _ in ranking.read_traces(db, chosen):
            request = request_to_read(self.project, with_earlier_turns(trace, cache.get_session(db, trace)))
            made[number] = _Asking(
                **vars(request), number=number, trace_id=trace.id, steps=len(trace.steps), started_at=trace.started_at
            )
        self._asking = {self.key(made[number]): made[number] for number in chosen if number in made}
        self.answers: dict[str, Answer[Report]] = {}
        """By trace id, as far as the sitting has got."""

    def __len__(self) -> int:
        return len(self._asking)

    def estimate(self, batch: bool) -> float | None:
        batch = batch and is_claude(self.model)
        return total([self.models.spend.expect(request, batch=batch) for request in self._asking.values()])

    def announcement(self, batch: bool) -> str:
        price = priced(self.estimate(batch))
        tokens = sum(request.tokens for request in self._asking.values())
        return f"{self.model} will read {count(len(self), 'redacted trace')} ({tokens:,} tokens) {price}."

    def read(self, batch: bool, progress: Callable[[str], None]) -> None:
        """Read them all, keeping each answer as it comes. Raises JudgeStopped once no call can succeed."""
        requests = list(self._asking.values())
        cache.set_fact(self._triage.cache, _UNFINISHED, json.dumps([request.number for request in requests]))
        # What an earlier sitting sent in a batch is paid for, with or without --batch now.
        sent = {key for one in judgements.open_batches(self._triage.history) for key in one.requests}
        in_batch(self, [request for key, request in self._asking.items() if batch or key in sent], PURPOSE, progress)
        if not batch:
            self.models.each(partial(self.get, purpose=PURPOSE), requests)
        cache.set_fact(self._triage.cache, _UNFINISHED, "[]")

    def key(self, request: Request[Report]) -> str:
        # Stand-ins differ each time, so a batch is found again by the trace's place in the cache, not by its text.
        assert isinstance(request, _Asking)
        return digest(request.model, request.system, request.number, request.started_at, request.steps)

    def stored(self, history: Database, key: str) -> None:
        """Only unread traces are chosen."""

    def keep(self, history: Database, key: str, answer: Answer[Report]) -> None:
        request, reading = self._asking[key], Reading(answer.model, None)
        if report := answer.value:
            wrong = report.served == "no"
            step = report.step if wrong and 1 <= report.step <= request.steps else None
            rubric = excerpt(report.rubric, 400) if wrong else ""
            reading = Reading(answer.model, report.served, step, excerpt(report.sentence, 400), rubric)
        with self._locking:
            readings.save(self._triage.cache, request.number, reading)
            self.answers[request.trace_id] = answer


def priced(cost: float | None) -> str:
    return "at a cost that is unknown (see [judge.prices])" if cost is None else f"for about {dollars(cost)}"


def _choose(db: Database, limit: int, only: set[int] | None) -> list[int]:
    """Return what an interrupted sitting left, or else the suspects and the random sample by turns."""
    done = readings.answered(db)
    by_rank = [number for number in ranking.in_order(db) if number not in done and (only is None or number in only)]
    wanted = set(by_rank)
    # The same traces again, since a batch of them may be paid for already.
    chosen = [number for number in json.loads(cache.get_fact(db, _UNFINISHED) or "[]") if number in wanted]
    if not (chosen and limit):
        by_lot = ranking.random_sample(db, len(done) + len(by_rank)) if only is None else []
        turns = zip_longest(by_rank, filter(wanted.__contains__, by_lot))
        chosen = list(dict.fromkeys(filter(None, chain.from_iterable(turns))))
    return list(islice(chosen, limit or None))


class Agreement(NamedTuple):
    """The traces on which both a person and the model gave a verdict."""

    caught: int
    missed: int
    false_alarms: int
    cleared: int

    @classmethod
    def of(cls, triage: Triage) -> "Agreement":
        served = readings.served(triage.cache)
        pairs = Counter((label.verdict, served.get(trace_id)) for trace_id, label in triage.labels().items())
        return cls(pairs["bad", False], pairs["bad", True], pairs["good", False], pairs["good", True])

    def as_json(self) -> dict[str, Any]:
        agreed, compared = self.caught + self.cleared, sum(self)
        return {"compared": compared, "agreed": agreed, "interval": wilson(agreed, compared), **self._asdict()}

    def lines(self) -> Iterator[str]:
        agreed, compared = self.caught + self.cleared, sum(self)
        if not compared:
            yield "No trace that it read has a label yet, so its agreement with the team is unknown."
            return
        low, high = wilson(agreed, compared)
        yield (
            f"It agrees with {agreed:,} of the team's {count(compared, 'label')} ({low:.0%} to {high:.0%}): it missed "
            f"{self.missed:,} of {self.caught + self.missed:,} bad, and faulted {self.false_alarms:,} of "
            f"{self.false_alarms + self.cleared:,} good."
        )
