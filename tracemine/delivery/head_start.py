"""Pushing a run's trials while it waits for the agent, on a thread of its own.

Langfuse takes back no span or score, so a trial that a late call could still change is only redacted ahead. What is
about the whole run waits for its end, as does all that goes wrong here: the last push tries again, and reports it.
"""

import time
from collections import deque
from contextlib import ExitStack, suppress
from functools import cached_property
from threading import Event, Thread
from typing import TYPE_CHECKING

from tracemine.agents.worker.calling import OURS
from tracemine.config import Project
from tracemine.models.run import Trial

if TYPE_CHECKING:
    from tracemine.delivery.push import Delivery, Push

_SECONDS_A_STEP = 0.05
_SECONDS_FOR_SPANS = 30
"""For an agent's own spans to reach Langfuse. Ours are made to fit them."""
_LEAST_TRIALS = 100
"""To a request, since Langfuse limits how many are made."""


class HeadStart:
    def __init__(self, project: Project) -> None:
        self._project, self._stack = project, ExitStack()
        self._arrived: deque[tuple[str, str, int, bool]] = deque()
        self._final: deque[tuple[float, str, int]] = deque()
        # A Python agent's worker sees its spans. Of any other, only Langfuse can tell.
        self._may_trace = not project.settings.agent.python
        self._sent_at = 0.0
        self._ended, self._thread = Event(), Thread(target=self._work, name=f"{OURS}push", daemon=True)

    def take(self, trial: Trial, is_final: bool) -> None:
        """Hear of a trial that has been stored."""
        if self._project.settings.push.trials == "all":
            self._arrived.append((trial.run_id, trial.case_id, trial.number, is_final))
            if not self._thread.ident:
                self._thread.start()

    def finish(self) -> "Delivery":
        """Send the rest, and whatever else waits."""
        self._stop()
        with self._stack:
            return self._push.deliver()

    def close(self) -> None:
        # After Ctrl-C, a request that hangs is not waited for.
        self._stop(_SECONDS_A_STEP)
        if not self._thread.is_alive():
            self._stack.close()

    @cached_property
    def _push(self) -> "Push":
        from tracemine.delivery.push import BRIEF, pushing

        return self._stack.enter_context(pushing(self._project, BRIEF))

    def _stop(self, seconds: float | None = None) -> None:
        self._ended.set()
        if self._thread.is_alive():
            self._thread.join(seconds)

    def _work(self) -> None:
        with suppress(Exception):
            while not self._ended.wait(_SECONDS_A_STEP):
                while self._arrived and not self._ended.is_set():
                    self._step(*self._arrived.popleft())

    def _step(self, run_id: str, case_id: str, number: int, is_final: bool) -> None:
        push, now = self._push, time.monotonic()
        if push.trials.has_room:
            self._may_trace |= bool(push.trials.get(run_id, case_id, number).traced_tools)
        if is_final:
            self._final.append((now, case_id, number))
        if len(self._final) < _LEAST_TRIALS:
            return
        self._may_trace = self._may_trace or push.agent_traced_before(run_id)
        ripe = now - (_SECONDS_FOR_SPANS if self._may_trace else 0)
        if max(self._final[_LEAST_TRIALS - 1][0], self._sent_at) <= ripe:
            due = []
            while self._final and self._final[0][0] <= ripe:
                due.append(self._final.popleft()[1:])
            push.send_early(run_id, due, may_trace=self._may_trace)
            self._sent_at = now
