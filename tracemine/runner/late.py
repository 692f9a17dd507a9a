"""Calls that reach the replay server after their trial was graded, from work that the agent did not wait for."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from tracemine.agents.recordings import Playback
from tracemine.cases.case import Case, credit
from tracemine.errors import UnfinishedError
from tracemine.models.conversation import ToolCall
from tracemine.models.run import ERROR, Trial, final_verdict
from tracemine.runner import grade
from tracemine.runner.grade import Transcript
from tracemine.runner.harness import Harness
from tracemine.runner.recorder import Recorder

_QUIET = 1.0


class LateCalls:
    def __init__(self, harness: Harness, recorder: Recorder) -> None:
        self._harness, self._recorder = harness, recorder
        self._watched: dict[str, tuple[Playback, Case, int]] = {}
        self._quiet_at = 0.0
        """When the last trial will have been listened to for long enough."""

    def watch(self, url: str, playback: Playback, case: Case, number: int) -> None:
        """Keep serving a graded trial that one more call could fail."""
        server = self._harness.server
        assert server
        self._watched[url] = playback, case, number
        # A call may have come while the trial was being graded.
        server.used.add(url)
        self._quiet_at = time.monotonic() + _QUIET

    def amend(self) -> None:
        """Add to the trials the calls that have come since."""
        if not (server := self._harness.server):
            return
        urls = [server.used.pop() for _ in range(len(server.used))]
        for url in list(self._watched) if server.stray else self._watched.keys() & urls:
            playback, case, number = self._watched[url]
            # Nothing says which trial a stray call belongs to, so it may belong to any.
            fault = stray_fault(server.stray) if server.stray else playback.dropped and dropped_fault(playback.dropped)
            if (calls := playback.take_calls()) or fault:
                self._recorder.amend(case, number, partial(_amended, case, calls, fault))
            if fault:
                del self._watched[url]

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Give the block's last trials the time that the others have had, even if it is stopped or interrupted."""
        try:
            yield
            self.hear_out()
        except (UnfinishedError, KeyboardInterrupt):
            self.hear_out()
            raise
        if self._harness.server and (stray := self._harness.server.stray):
            raise UnfinishedError(f"The run stopped because {stray_fault(stray)}.")

    def hear_out(self) -> None:
        self._harness.linger(self._quiet_at)
        self.amend()


def stray_fault(name: str) -> str:
    return (
        f"{name} was called outside a trial, and did not run; hand each job to a thread with"
        " contextvars.copy_context().run, or behind `tracemine mcp` start the agent with TRACEMINE_REPLAY=1 and"
        " run with --concurrency 1 (docs/agents.md)"
    )


def dropped_fault(why: str) -> str:
    return f"a call could not be recorded: {why}"


def _amended(case: Case, calls: Sequence[ToolCall], fault: str | None, trial: Trial) -> Trial:
    """Return the trial with these calls too. They can break a check, but come too late to meet one."""
    transcript = Transcript.of(trial)
    if calls:
        transcript.add_calls(calls)
    transcript.fault = transcript.fault or fault
    if grade.misses(calls):
        fault = grade.miss_fault(calls)
    check = grade.already_broken if fault or transcript.fault or not trial.verdicts else grade.check_section
    sections = transcript.sections(case) if transcript.replies else []
    broken = {
        (verdict.check, verdict.turn, verdict.checkpoint): verdict
        for section in sections
        for verdict in check(section)
        if verdict.kind == "trajectory" and verdict.outcome == "fail"
    }
    others = (old for old in trial.verdicts if (old.check, old.turn, old.checkpoint) not in broken)
    verdicts = (*broken.values(), *others)
    outcome, graded_by, reason = final_verdict(verdicts) if broken else (trial.outcome, trial.graded_by, trial.reason)
    if fault and outcome == "pass":
        verdicts, outcome, graded_by, reason = (), "error", ERROR, fault
    graded = {"verdicts": verdicts, "outcome": outcome, "graded_by": graded_by, "reason": reason}
    return Trial(**{**dict(trial), **transcript.as_fields(), **graded, "credit": credit(case, verdicts)})
