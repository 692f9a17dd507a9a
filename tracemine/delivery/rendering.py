"""Making queued trials into spans that fit what Langfuse already holds: the mirrored dataset, and the agent's spans."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from itertools import groupby
from typing import TypeVar

from tracemine.agents.worker.spans import EVERY_TOOL
from tracemine.config import Project
from tracemine.delivery.dataset import mirror_id
from tracemine.delivery.shown import ShownTrials
from tracemine.langfuse_api import ids, writing
from tracemine.langfuse_api.client import Client, LangfuseError
from tracemine.langfuse_api.reading import CurrentReader, is_legacy
from tracemine.models.trace import Observation
from tracemine.privacy.secrets import secrets_of
from tracemine.store import outbox, runs
from tracemine.store.database import Database
from tracemine.store.outbox import Item
from tracemine.traces.rows import RowError
from tracemine.traces.selection import Window

T = TypeVar("T")

_EARLIER_TRIALS = 20
_PAUSES = (0.25, 0.75, 1.0, 1.0)
_RECENT = timedelta(minutes=10)
_DAY = timedelta(days=1)


class Renderer:
    """Its questions to the server only improve the spans, so none is tried twice and none can hold a trial back."""

    def __init__(self, project: Project, db: Database, client: Client, trials: ShownTrials) -> None:
        self._project, self._db, self._client, self._trials = project, db, client, trials
        self._secrets = secrets_of(project)
        self._earlier: dict[str, list[Observation]] = {}
        self._may_trace, self._is_silent, self._has_guessed = True, False, False

    def begin(self, may_trace: bool) -> None:
        """Start a sending. What went unanswered in an earlier one, perhaps hours ago, is asked again."""
        if self._has_guessed:
            self._earlier.clear()
            for name in ("has_experiments", "_dataset_id"):
                vars(self).pop(name, None)
        self._may_trace, self._is_silent, self._has_guessed = may_trace, False, False

    @cached_property
    def has_experiments(self) -> bool:
        return not self._ask(lambda: is_legacy(self._client))

    def _ask(self, question: Callable[[], T]) -> T | None:
        if not self._is_silent:
            try:
                with self._client.aside():
                    return question()
            except (LangfuseError, RowError) as error:
                self._has_guessed = True
                self._is_silent = isinstance(error, LangfuseError) and error.status in (None, 408, 429)
        return None

    def render(self, traces: list[Item]) -> Iterator[tuple[Item, bytes]]:
        for run_id, its in groupby(traces, key=lambda item: str(item.run_id)):
            items = sorted(its, key=lambda item: item.at)
            run = self._trials.redactor.run(runs.get_run(self._db, run_id))
            experiment = writing.Experiment(run, self._secrets.without_values, self._dataset_id)
            self._await_spans(items[-1])
            earlier = self.earlier_spans(run_id)
            own = self._agents_spans(items, is_expected=bool(earlier)) if self._may_trace else {}
            # A server's spans may still be on their way, and then the run before shows what kind it makes.
            known = [*earlier, *(row for rows in own.values() for row in rows)]
            seen = {EVERY_TOOL if row.type == "TOOL" else row.name for row in known}
            for item in items:
                case, trial, names = self._trials.get(run_id, *json.loads(item.body), keep=False)
                called = {call.name for call in trial.reply.tool_calls} if trial.reply else set()
                traced = {name for name in called if any({name, EVERY_TOOL} & some for some in (names, seen))}
                yield item, experiment.spans(item.id, case, trial, own.get(item.id, []), traced)

    def earlier_spans(self, run_id: str) -> list[Observation]:
        """Return some of the agent's own spans in the run that was pushed before this one."""
        if run_id not in self._earlier:
            self._client.renew()
            found = self._agents_spans(outbox.earlier_traces(self._db, run_id, _EARLIER_TRIALS))
            self._earlier[run_id] = [row for rows in found.values() for row in rows]
        return self._earlier[run_id]

    def _await_spans(self, last: Item) -> None:
        """Give the server a moment to show the spans that the agent says it sent, when only they know the cost."""
        _, trial, traced_tools = self._trials.get(str(last.run_id), *json.loads(last.body))
        is_recent = datetime.now(UTC) - trial.started_at < _RECENT
        if is_recent and traced_tools and trial.reply and trial.reply.cost is None:
            for pause in _PAUSES if self.has_experiments else ():
                if self._agents_spans([last]):
                    break
                time.sleep(pause)
            self._client.renew()

    @cached_property
    def _dataset_id(self) -> str | None:
        return self._ask(lambda: mirror_id(self._project, self._client)) if self.has_experiments else None

    def _agents_spans(self, items: list[Item], *, is_expected: bool = False) -> dict[str, list[Observation]]:
        """Return what an instrumented agent has put in these traces. If the first batch has none, the rest has none."""
        found: dict[str, list[Observation]] = defaultdict(list)
        reader = CurrentReader(self._client)
        for start in range(0, len(items), reader.batch) if self.has_experiments else ():
            batch = items[start : start + reader.batch]
            times = [datetime.fromtimestamp(item.at / 1000, UTC) for item in batch]
            window = Window(min(times) - _DAY, max(times) + _DAY)
            rows = self._ask(partial(reader.outlines, [item.id for item in batch], window)) or []
            sizes = Counter(row.trace_id for row in rows)
            ours = {ids.call_span_id(trace_id, at) for trace_id, size in sizes.items() for at in range(size)}
            ours.update(map(ids.root_span_id, sizes))
            for row in {(row.trace_id, row.id): row for row in rows}.values():
                if row.id not in ours:
                    found[row.trace_id].append(row)
            if not (found or is_expected):
                break
        return found
