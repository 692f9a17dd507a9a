"""Sending what waits in the outbox. An item is marked only after its reply, and sending twice adds nothing."""

import json
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import Any, get_args

from tracemine.config import Project
from tracemine.delivery.queueing import Itemiser, is_shared
from tracemine.delivery.rendering import Renderer
from tracemine.delivery.shown import ShownTrials
from tracemine.errors import TracemineError, UnfinishedError
from tracemine.langfuse_api import ids, writing
from tracemine.langfuse_api.client import (
    BACKOFF,
    LONGEST_WAIT,
    NOT_SERVED,
    UNNAMED,
    Client,
    LangfuseError,
    identify,
    require_keys,
)
from tracemine.langfuse_api.reading import IDS_A_REQUEST, LegacyReader, found_here, time_in
from tracemine.langfuse_api.writing import Refusal
from tracemine.privacy.secrets import secrets_of
from tracemine.store import outbox
from tracemine.store.database import Database, open_database, try_lock
from tracemine.store.outbox import Group, Item, ItemType, State, StateChange, Undelivered
from tracemine.text import count, printable
from tracemine.traces.rows import Row

BRIEF = 3.0
"""The patience of a command whose main job is something else."""

# Langfuse takes 4.5 MB, but a proxy in front of it often stops at 1 MB, and it answers 250 scores well within BRIEF.
_BATCH_ITEMS, _BATCH_BYTES = 250, 900_000
_MOST_FAULTS = 8
"""So many 5xx in a row mean that the route is down, and not that some item upsets it."""
_MOST_HALVES = 64
"""With so many batches put off, they go first, or a server that refuses all would fill the memory."""

Batch = list[tuple[Item, bytes]]

_REASONS_SHOWN = 5


@dataclass
class Delivery:
    delivered: Counter[ItemType] = field(default_factory=Counter)
    """What the server accepted this time."""
    undelivered: list[Group] = field(default_factory=list)
    """What the outbox still holds, from this time or before."""
    problem: str | None = None
    """Why the sending stopped."""
    notices: set[str] = field(default_factory=set)
    is_in_ci: bool = False
    run_urls: dict[str, str] = field(default_factory=dict)
    read_back: dict[str, Counter[ItemType]] = field(default_factory=dict)
    """After --verify: all that was ever "accepted", and how much of it is "visible"."""

    def left(self, kind: ItemType, state: State) -> int:
        return sum(group.items for group in self.undelivered if (group.kind, group.state) == (kind, state))

    @property
    def is_complete(self) -> bool:
        return not (self.undelivered or self.problem)

    def as_json(self) -> dict[str, Any]:
        def counts(kind: ItemType) -> dict[str, int]:
            left = {state: self.left(kind, state) for state in get_args(Undelivered)}
            read_back = {word: items[kind] for word, items in self.read_back.items() if kind != "comment"}
            return {"delivered": self.delivered[kind], **left, **read_back}

        return {
            **counts("score"),
            "traces": counts("trace"),
            "comments": counts("comment"),
            "reasons": [group._asdict() for group in self.undelivered if group.reason],
            "problem": self.problem,
            "notices": sorted(self.notices),
            "run_urls": self.run_urls,
        }


def deliver(project: Project, run_id: str | None = None, patience: float | None = None) -> Delivery:
    with pushing(project, patience) as push:
        return push.deliver(run_id)


@contextmanager
def pushing(project: Project, patience: float | None) -> Iterator["Push"]:
    """With `patience`, each sending gives up once nothing has got through for that many seconds."""
    with open_database(project.state, "history") as db, ExitStack() as stack:
        yield Push(project, db, patience, stack)


class Push:
    def __init__(self, project: Project, db: Database, patience: float | None, stack: ExitStack) -> None:
        self._project, self._db, self._patience, self._stack = project, db, patience, stack
        self.trials = ShownTrials(project, db)
        self._itemiser = Itemiser(db, project, self.trials)
        self._done = Delivery(is_in_ci=project.sources.environment.get("CI", "").lower() in ("true", "1"))

    def deliver(self, run_id: str | None = None) -> Delivery:
        """Send what waits, for one run or for all. Trouble with the keys or the server is reported, not raised."""
        done = self._done
        self._itemiser.put_owed()
        done.notices |= self._itemiser.notices
        if any(group.state == "waiting" for group in outbox.undelivered(self._db, run_id)):
            try:
                self._send(run_id, may_trace=True)
            except TracemineError as error:
                done.problem = str(error)
        done.undelivered = outbox.undelivered(self._db, run_id)
        return done

    def send_early(self, run_id: str, trials: Sequence[tuple[str, int]], *, may_trace: bool) -> None:
        """Send some trials of a run that is still going. Their agent's own spans are looked for if it `may_trace`."""
        self._itemiser.put_early(run_id, trials)
        self._send(run_id, may_trace=may_trace)

    def agent_traced_before(self, run_id: str) -> bool:
        return bool(self._sender.renderer.earlier_spans(run_id))

    def _send(self, run_id: str | None, *, may_trace: bool) -> None:
        with _alone(self._project, self._patience):
            self._sender.send_all(run_id, may_trace)

    @cached_property
    def _sender(self) -> "_Sender":
        client = self._stack.enter_context(Client(require_keys(self._project), self._patience))
        renderer = Renderer(self._project, self._db, client, self.trials)
        return _Sender(self._project, self._db, client, renderer, self._done, self._patience)


def delivery_lines(done: Delivery, run_id: str | None = None) -> list[str]:
    """Return the counts, the reasons, the next step, and the link to this run or to each run that was sent."""
    left = {
        state: Counter({kind: done.left(kind, state) for kind in get_args(ItemType)}) for state in get_args(Undelivered)
    }
    parts = [f"{amounts(items)} {state}" for state, items in {"delivered": done.delivered, **left}.items() if +items]
    lines = [f"Langfuse: {'; '.join(parts)}"] if parts else []
    if done.read_back:
        lines.append(
            f"Read back: {amounts(done.read_back['visible'])} visible, of {amounts(done.read_back['accepted'])}"
        )
    reasons = sorted((group for group in done.undelivered if group.reason), key=lambda group: -group.items)
    lines += [f"  {count(why.items, why.kind)} {why.state}: {why.reason}" for why in reasons[:_REASONS_SHOWN]]
    lines += [f"  {line}" for line in (*sorted(done.notices), done.problem) if line]
    if +left["waiting"] and done.is_in_ci:
        lines.append("  What waits is lost with this CI runner, unless `tracemine push` gets it through first.")
    elif +left["waiting"]:
        lines.append("  Nothing is lost: the next run or `tracemine push` sends what waits.")
    if +left["rejected"] or +left["missing"]:
        lines.append("  `tracemine push --retry` sends these again, and `tracemine push --discard` gives them up.")
    return lines + [f"  {url}" for run, url in done.run_urls.items() if run_id in (None, run)]


def amounts(items: Mapping[ItemType, int]) -> str:
    """Return "12 scores, 3 traces"."""
    return ", ".join(count(items[kind], kind) for kind in get_args(ItemType) if items.get(kind)) or "nothing"


@contextmanager
def _alone(project: Project, patience: float | None) -> Iterator[None]:
    """Wait for any other push to end, since two at once could both write one comment."""
    deadline = time.monotonic() + (patience or LONGEST_WAIT)
    while time.monotonic() < deadline:
        with try_lock(project.state / "push.lock") as held:
            if held:
                yield
                return
    raise UnfinishedError("Another push is under way.")


class _Sender:
    def __init__(
        self, project: Project, db: Database, client: Client, renderer: Renderer, done: Delivery, patience: float | None
    ) -> None:
        self._db, self._client, self._done = db, client, done
        self._backoff = BACKOFF[:1] if patience else BACKOFF
        self.renderer, self._secrets = renderer, secrets_of(project)
        # This one tries each generation's route for scores, so the server need not be asked which it is.
        self._reader = LegacyReader(client)
        self._moved: set[str] = set()
        try:
            self._home = identify(client)
        except LangfuseError as error:
            if error.status not in NOT_SERVED:
                raise
            self._home = UNNAMED

    def send_all(self, run_id: str | None, may_trace: bool) -> None:
        """Go round until nothing waits, or until some rounds in a row have delivered nothing."""
        self.renderer.begin(may_trace)
        self._find_moved(outbox.addressed(self._db, run_id))
        pauses, due = iter(self._backoff), self._due(run_id)
        self._client.renew()
        while due:
            before = self._done.delivered.total()
            failure = self._round(due)
            if self._done.delivered.total() > before:
                pauses = iter(self._backoff)
            elif failure:
                raise failure
            elif (pause := next(pauses, None)) is None:
                return
            else:
                time.sleep(pause)
            due = self._due(run_id)

    def _due(self, run_id: str | None) -> dict[ItemType, Iterator[list[Item]]]:
        """Return the pages of each kind that has something to send."""
        due: dict[ItemType, Iterator[list[Item]]] = {}
        for kind in get_args(ItemType):
            pages = filter(None, map(self._sendable, outbox.waiting(self._db, run_id, kind)))
            if first := next(pages, None):
                due[kind] = chain([first], pages)
        return due

    def _find_moved(self, items: list[Item]) -> None:
        """Look here for the traces that are said to be in another project. If that fails, what is for them waits."""
        if foreign := [item for item in items if not self._home.holds(item.origin)]:
            self._client.renew()
            with suppress(LangfuseError):
                self._moved = found_here(self._client, set(map(_addressee, foreign)))

    def _sendable(self, items: list[Item]) -> list[Item]:
        """Hold back what is addressed to a trace in another project, and speak up about the rest from one."""
        sendable, name = [], self._home.name
        held: list[StateChange] = []
        for item in items:
            if self._home.holds(item.origin):
                sendable.append(item)
            elif item.kind == "trace" or _addressee(item) in self._moved:
                self._done.notices.add(f"Results for traces and cases from the project {item.origin} go to {name}.")
                sendable.append(item)
            else:
                held.append((item, "waiting", f"meant for the project {item.origin}, but these keys are for {name}"))
        outbox.settle(self._db, held)
        return sendable

    def _round(self, due: Mapping[ItemType, Iterator[list[Item]]]) -> LangfuseError | None:
        """Send each item once. When one route fails the others are still tried, unless the whole server is at fault."""
        failure: LangfuseError | None = None

        def events(scores: list[Item]) -> Iterator[tuple[Item, bytes]]:
            nonlocal failure
            if not failure:
                try:
                    return self._events(scores, self._stored(scores))
                except LangfuseError as error:
                    failure = error
                    self._client.renew()
            # Sent blind, the shared ones could leave a stale copy for good. The others can go.
            return self._events([item for item in scores if not is_shared(item)], {})

        routes = (
            _batches(chain.from_iterable(map(events, due.get("score", ())))),
            _batches(chain.from_iterable(map(self.renderer.render, due.get("trace", ())))),
            ([(item, b"")] for page in due.get("comment", ()) for item in page),
        )
        for batches in routes:
            try:
                self._send_route(batches)
            except LangfuseError as error:
                if error.status in (401, 429):
                    raise
                failure = error
                if error.status in (None, 408):
                    break
        return failure

    def _stored(self, scores: list[Item]) -> dict[str, Row]:
        """A production trace's score may be there already, from any machine and of any age."""
        stored: dict[str, Row] = {}
        shared = (item.id for item in scores if is_shared(item))
        while batch := list(islice(shared, IDS_A_REQUEST)):
            for row in self._reader.stored_scores(batch):
                stored.setdefault(row["id"], row)
            self._client.renew()
        return stored

    def _events(self, scores: list[Item], stored: dict[str, Row]) -> Iterator[tuple[Item, bytes]]:
        for item in scores:
            if (row := stored.get(item.id)) and writing.is_superseded(json.loads(item.body), row):
                self._settle([(item, b"")], [None])
            else:
                first = time_in(row.get("timestamp")) if row else None
                first_at = outbox.milliseconds(first) if first else None
                yield item, writing.score_event(item.id, item.at, item.body, first_at)

    def _send_route(self, batches: Iterator[Batch]) -> None:
        """One item, or the size, can fail a whole request. A batch that fails is halved, and goes after the others."""
        halves: deque[Batch] = deque()
        fault, faults = None, 0
        while batch := (len(halves) < _MOST_HALVES and next(batches, None)) or (halves and halves.popleft()):
            try:
                self._settle(batch, self._post(batch, retry=fault is None))
                faults = 0
            except LangfuseError as error:
                is_final = writing.is_final(error.status) or (error.status, batch[0][0].kind) == (404, "comment")
                if not (is_final or (error.is_server_fault and not error.wait)):
                    raise
                self._settle(batch, [Refusal(error.reason, is_final and len(batch) == 1)] * len(batch))
                if not is_final:
                    fault, faults = error, faults + 1
                # A server that refuses everything would otherwise be asked about every item, however long that takes.
                if faults == _MOST_FAULTS or self._client.time_left() < 0:
                    raise
                if middle := len(batch) // 2:
                    halves += batch[:middle], batch[middle:]
        if fault:
            raise fault

    def _post(self, batch: Batch, retry: bool) -> list[Refusal | None]:
        first, payloads = batch[0][0], [payload for _, payload in batch]
        if first.kind == "score":
            return writing.send_scores(self._client, [(item.id, item.at) for item, _ in batch], payloads, retry)
        if first.kind == "comment":
            content = json.loads(first.body)["content"]
            writing.send_comment(self._client, self._home.id or first.origin, _addressee(first), content)
        else:
            writing.send_spans(self._client, payloads, retry)
            for run_id in {str(item.run_id) for item, _ in batch}:
                outbox.save_destination(self._db, run_id, self._client.url, self._home.id)
                self._link(run_id)
        return [None] * len(batch)

    def _link(self, run_id: str) -> None:
        if self._home.id:
            page = ids.experiment_url if self.renderer.has_experiments else ids.session_url
            self._done.run_urls[run_id] = page(self._client.url, self._home.id, ids.experiment_id(run_id))

    def _settle(self, batch: Batch, refusals: list[Refusal | None]) -> None:
        outbox.settle(self._db, (self._state_after(item, why) for (item, _), why in zip(batch, refusals, strict=True)))
        if accepted := refusals.count(None):
            self._done.delivered[batch[0][0].kind] += accepted
            self._client.renew()

    def _state_after(self, item: Item, refusal: Refusal | None) -> StateChange:
        if refusal is None:
            return item, "accepted", None
        reason = printable(self._secrets.remove(refusal.reason))
        if item.kind == "comment" and refusal.is_final:
            # A comment is a courtesy, so one that is refused is mentioned once and fails no push.
            self._done.notices.add(f"A promotion comment was refused: {reason}")
            return item, "discarded", reason
        return item, "rejected" if refusal.is_final else "waiting", reason


def _addressee(item: Item) -> str:
    return str(json.loads(item.body)["traceId"])


def _batches(payloads: Iterable[tuple[Item, bytes]]) -> Iterator[Batch]:
    batch: Batch = []
    size = 0
    for entry in payloads:
        if batch and (len(batch) == _BATCH_ITEMS or size + len(entry[1]) > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(entry)
        size += len(entry[1])
    if batch:
        yield batch
