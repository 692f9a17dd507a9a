"""Each model's opinion on each question, paid for once and kept in the history."""

import threading
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tracemine.config import Project
from tracemine.judge.ask import Answer, Models
from tracemine.judge.request import Request, digest
from tracemine.models.question import Opinion
from tracemine.store import judgements
from tracemine.store.database import Database, open_database


class Opinions:
    """Thread-safe. An error is never kept, so the next run asks again."""

    def __init__(self, project: Project, models: Models) -> None:
        self.project, self.models = project, models
        self.batched: dict[str, Answer[Opinion]] = {}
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

    def key(self, request: Request[Opinion]) -> str:
        effort = self.project.settings.judge.effort.get(request.model)
        # Opinions stored without this mark were not checked for a cut input, which Anthropic's own models refuse.
        mark = ["read whole"] if request.tokens > 2048 and not request.model.startswith("claude-") else []
        return digest(request.model, effort, request.system, request.text, request.schema, *mark)

    def known(self, db: Database, key: str) -> Answer[Opinion] | None:
        if key in self.batched:
            return self.batched[key]
        if not (stored := judgements.get_opinion(db, key)):
            return None
        model, opinion, cost = stored
        return Answer(model, opinion, cost=cost)

    def keep(self, db: Database, key: str, answer: Answer[Opinion]) -> None:
        if answer.value:
            judgements.save_opinion(db, key, answer.model, answer.value, answer.cost)

    def get(self, request: Request[Opinion], purpose: str) -> Answer[Opinion]:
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
