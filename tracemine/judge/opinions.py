"""A model's answer to each request, asked directly or in a batch, paid for once and kept."""

import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Generic, cast

from tracemine.config import Project
from tracemine.judge.ask import Answer, Models, is_claude, total
from tracemine.judge.request import CallFailed, Completion, JudgeStopped, Request, Shape, digest
from tracemine.limits import MB
from tracemine.models.question import Opinion
from tracemine.store import judgements
from tracemine.store.database import Database, open_database, transaction
from tracemine.text import count

if TYPE_CHECKING:
    from tracemine.judge.claude import Claude

Requests = dict[str, Request[Shape]]

FIRST_POLL = 1.0
_LONGEST_POLL = 60
_MOST_MISSES = 10
# The API takes 100,000 requests and 256 MB, of which JSON escapes can use most.
_MOST_REQUESTS = 100_000
_MOST_TOKENS = 25 * MB


class Answers(ABC, Generic[Shape]):
    """Thread-safe. An error is never kept, so the next run asks again."""

    to_resume = "the same command"

    def __init__(self, project: Project, models: Models) -> None:
        self.project, self.models = project, models
        self.batched: dict[str, Answer[Shape]] = {}
        """What this command's batches gave, errors included, so that grading neither asks again nor counts a reuse."""
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._locking = threading.Lock()
        self._idle: list[tuple[ExitStack, Database]] = []
        weakref.finalize(self, self._idle.clear)

    @contextmanager
    def history(self) -> Iterator[Database]:
        """Lend a connection that no other thread is using. Opening one costs more than reusing a verdict."""
        try:
            opened, db = self._idle.pop()
        except IndexError:
            opened = ExitStack()
            db = opened.enter_context(open_database(self.project.state, "history"))
        with opened:
            yield db
            self._idle.append((opened.pop_all(), db))

    def key(self, request: Request[Shape]) -> str:
        effort = self.project.settings.judge.effort.get(request.model)
        # Opinions stored without this mark were not checked for a cut input, which Anthropic's own models refuse.
        mark = ["read whole"] if request.tokens > 2048 and not request.model.startswith("claude-") else []
        return digest(request.model, effort, request.system, request.text, request.schema, *mark)

    @abstractmethod
    def stored(self, history: Database, key: str) -> Answer[Shape] | None: ...

    @abstractmethod
    def keep(self, history: Database, key: str, answer: Answer[Shape]) -> None: ...

    def known(self, db: Database, key: str) -> Answer[Shape] | None:
        return self.batched.get(key) or self.stored(db, key)

    def get(self, request: Request[Shape], purpose: str) -> Answer[Shape]:
        key = self.key(request)
        with self._locking:
            lock = self._locks[key]
        # Trials that gave the same reply at the same time wait here for one call.
        with lock, self.history() as db:
            if answer := self.known(db, key):
                if key not in self.batched:
                    self.models.spend.add_reuse(purpose, request.model)
                return answer
            answer = self.models.ask(request, purpose)
            self.keep(db, key, answer)
            return answer


class Opinions(Answers[Opinion]):
    """The judge's answers, which the history holds for good."""

    to_resume = "the same command with --resume"

    def stored(self, history: Database, key: str) -> Answer[Opinion] | None:
        if not (stored := judgements.get_opinion(history, key)):
            return None
        model, opinion, cost = stored
        return Answer(model, opinion, cost=cost)

    def keep(self, history: Database, key: str, answer: Answer[Opinion]) -> None:
        if answer.value:
            judgements.save_opinion(history, key, answer.model, answer.value, answer.cost)


def in_batch(
    opinions: Answers[Shape], requests: Sequence[Request[Shape]], rung: str, progress: Callable[[str], None]
) -> list[Answer[Shape]]:
    """Return the answer to each request, all of which are to one model, through the Batch API at half price.

    A restart collects a batch that was already sent.
    """
    keys = [opinions.key(request) for request in requests]
    with opinions.history() as db:
        stored = {key: answer for key in keys if (answer := opinions.known(db, key))}
        missing = {key: request for key, request in zip(keys, requests, strict=True) if key not in stored}
        if missing and not is_claude(requests[0].model):
            progress(f"{requests[0].model} has no batches, so it is asked directly, at full price.")
            answers = opinions.models.each(partial(opinions.get, purpose=rung), missing.values())
            opinions.batched.update(zip(missing, answers, strict=True))
        elif missing:
            try:
                _Fetch(opinions, db, missing, rung, progress).finish()
            except CallFailed as error:
                raise JudgeStopped(f"The Batch API failed: {error}") from None
    return [stored.get(key) or opinions.batched[key] for key in keys]


class _Fetch(Generic[Shape]):
    def __init__(
        self,
        opinions: Answers[Shape],
        db: Database,
        missing: Requests[Shape],
        rung: str,
        progress: Callable[[str], None],
    ) -> None:
        self._opinions, self._models, self._db = opinions, opinions.models, db
        self._missing, self._rung, self._progress = missing, rung, progress
        self._claude = cast("Claude", self._models.provider(next(iter(missing.values())).model))
        self._failed_once: set[str] = set()

    def finish(self) -> None:
        self._collect()
        if self._missing and not self._failed_once:
            # A batch reports a bad parameter only when it ends, so one request goes ahead at full price.
            key, request = next(iter(self._missing.items()))
            self._settle(key, self._models.ask(request, self._rung))
        while self._missing:
            expected = total([self._models.spend.expect(request, batch=True) for request in self._missing.values()])
            with self._models.spend.reserve(expected):
                for requests in _within_limits(self._missing):
                    self._submit(requests)
            self._collect()

    def _submit(self, requests: Requests[Shape]) -> None:
        row = judgements.begin_batch(self._db, list(requests))

        def send() -> str:
            try:
                return self._claude.submit(requests)
            except JudgeStopped:
                judgements.leave_batch(self._db, row, [])
                raise
            except CallFailed as error:
                if error.status in (429, 529):
                    raise
                # The batch may exist all the same, so it is not sent again. Its row lets a restart look for it.
                raise JudgeStopped(f"The batch was not confirmed: {error}") from None

        judgements.name_batch(self._db, row, self._models.patiently(send))

    def _collect(self) -> None:
        for batch in judgements.open_batches(self._db):
            if self._missing.keys().isdisjoint(batch.requests):
                continue
            results: dict[str, Completion | CallFailed] = {}
            lost = partial(self._claude.batches_like, len(batch.requests), batch.sent_at)
            for batch_id in [batch.batch_id] if batch.batch_id else self._models.patiently(lost):
                self._progress(
                    f"Waiting for batch {batch_id} ({count(len(batch.requests), 'request')}, {self._rung} model). "
                    f"It can take hours; after Ctrl-C, {self._opinions.to_resume} goes on."
                )
                results |= self._wait(batch_id)
            ours = self._missing.keys() & batch.requests
            with transaction(self._db):
                for key in ours if batch.batch_id else ours & results.keys():
                    self._take(key, results.get(key, CallFailed("the batch gave no result")))
                # The rest of the batch is paid for, and the run that sent it may yet be resumed.
                judgements.leave_batch(self._db, batch.id, [key for key in batch.requests if key not in ours])

    def _wait(self, batch_id: str) -> dict[str, Completion | CallFailed]:
        pause, misses = FIRST_POLL, 0
        while True:
            try:
                if (results := self._claude.results(batch_id)) is not None:
                    return results
                misses = 0
            except CallFailed:
                # A wait of hours should outlast a short outage.
                if (misses := misses + 1) == _MOST_MISSES:
                    raise
            time.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_POLL)

    def _take(self, key: str, result: Completion | CallFailed) -> None:
        request = self._missing[key]
        if isinstance(result, Completion):
            answer, hopeless = self._models.read(request, result, self._rung), False
            self._missing[key] = request.after(result)
        else:
            answer, hopeless = Answer(request.model, error=str(result)), result.status == 400
        if answer.value or hopeless or key in self._failed_once:
            self._settle(key, answer)
        else:
            self._failed_once.add(key)

    def _settle(self, key: str, answer: Answer[Shape]) -> None:
        self._opinions.keep(self._db, key, answer)
        self._opinions.batched[key] = answer
        del self._missing[key]


def _within_limits(requests: Requests[Shape]) -> Iterator[Requests[Shape]]:
    part: Requests[Shape] = {}
    tokens = 0
    for key, request in requests.items():
        if part and (len(part) == _MOST_REQUESTS or tokens + request.tokens > _MOST_TOKENS):
            yield part
            part, tokens = {}, 0
        part[key] = request
        tokens += request.tokens
    yield part
