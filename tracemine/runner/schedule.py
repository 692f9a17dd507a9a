"""The order in which a run's trials are done, so that they harm nothing and do not disturb one another."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tracemine.agents.pool import Pool
from tracemine.agents.workers import Displaced
from tracemine.cases.case import Case
from tracemine.errors import UnfinishedError
from tracemine.models.run import Trial
from tracemine.runner.grade import for_the_judge
from tracemine.runner.harness import Harness
from tracemine.runner.late import LateCalls
from tracemine.runner.play import Playing
from tracemine.runner.recorder import Recorder
from tracemine.runner.trial import Judging, Regrading
from tracemine.store import runs
from tracemine.store.database import Database, open_database, try_lock
from tracemine.store.runs import Plan

_LEAST_PATIENCE = 5
# An agent that never has a call to make never shows that it honours replay. After so many such trials, it is believed.
_ALONE_WITH_RECORDINGS = 20
_ALONE_WITHOUT = 5

Slot = tuple[Case, int]
"""A case and a trial number."""


class Listener(NamedTuple):
    progress: Callable[[Counter[str], int], None] = lambda tally, total: None
    """Called many times a second with the trials so far by outcome, and how many there will be."""
    note: Callable[[str], None] = lambda line: None
    """Called with what the user should know meanwhile, such as the reason for a long wait."""
    stored: Callable[[Trial, bool], None] = lambda trial, is_final: None
    """Called with each graded trial once it is committed, and whether it is past any change by this run."""


class _Sharing(NamedTuple):
    """A trial whose worker may end under it through another's fault."""

    playing: Playing
    again: list[Slot] | None
    """Takes the trial if it is to be played once more, alone."""

    def run(self) -> None:
        playing, harness = self.playing, self.playing.harness
        try:
            with harness.workers.trial():
                playing.run()
        except Displaced as reason:
            # What a live trial did, it would do twice.
            if self.again is not None and harness.replays(playing.case) and harness.replay_proved:
                self.again.append((playing.case, playing.number))
            else:
                playing.give_up(str(reason))

    def give_up(self, reason: str) -> None:
        self.playing.give_up(reason)


class Schedule:
    """Does the trials that a run still lacks."""

    def __init__(self, db: Database, harness: Harness, recorder: Recorder, plan: Plan, listener: Listener) -> None:
        self._db, self._harness, self._recorder, self._plan, self._listener = db, harness, recorder, plan, listener
        self._total = sum(trials for _, trials in plan)
        self._late = LateCalls(harness, recorder)
        self._pool = Pool(self._tick, self._late.hear_out)

    def work(self, concurrency: int | None) -> None:
        run = self._recorder.run
        concurrency = concurrency or self._harness.project.settings.agent.concurrency
        begun = {
            *runs.get_outcomes(self._db, run.id),
            *((t.case_id, t.number) for t in runs.get_unjudged(self._db, run.id)),
        }
        slots = [(case, n) for case, trials in self._plan for n in range(1, trials + 1) if (case.id, n) not in begun]
        if not self._harness.batch:
            self._judge_waiting()
        if regraded := run.options.regrade:
            self._regrade(regraded, slots, concurrency)
        else:
            self._play(slots, concurrency)
        self._judge_waiting()

    def _play(self, slots: list[Slot], concurrency: int) -> None:
        harness = self._harness
        replayed: list[Slot] = []
        live: list[Slot] = []
        for slot in slots:
            (replayed if harness.replays(slot[0]) else live).append(slot)
        shares = harness.has_environment or any(harness.runs_alone(case) for case, _ in self._plan)
        with self._environment() if shares else nullcontext():
            try:
                with self._late.listening():
                    self._play_all(self._prove_replay(replayed), concurrency)
                # Last, so that nothing real happens in a run that the replayed cases show to be set up wrongly.
                self._play_all(live, concurrency)
            finally:
                self._late.amend()

    def _play_all(self, slots: list[Slot], concurrency: int) -> None:
        alone: list[Slot] = []
        together: list[Slot] = []
        for slot in slots:
            (alone if self._harness.runs_alone(slot[0]) else together).append(slot)
        self._play_together(together, concurrency)
        for slot in alone:
            if not self._pool.settle(max(self._harness.project.settings.agent.timeout, _LEAST_PATIENCE)):
                raise UnfinishedError(
                    "A call that timed out is still going, and may yet change the environment under the next"
                    " trial. Restart the agent."
                )
            self._play_together([slot], 1)

    def _play_together(self, slots: list[Slot], concurrency: int) -> None:
        def job(slot: Slot, again: list[Slot] | None) -> _Sharing:
            return _Sharing(Playing(self._harness, self._recorder, self._late, *slot), again)

        displaced: list[Slot] = []
        self._pool.work((partial(job, slot, displaced) for slot in slots), concurrency)
        self._pool.work((partial(job, slot, None) for slot in displaced), 1)

    def _prove_replay(self, slots: list[Slot]) -> list[Slot]:
        """Play trials singly until the agent is seen to honour replay, and return the rest.

        An agent that ignores replay then acts only once. The trials likeliest to make a call go first.
        """
        waiting = deque(sorted(slots, key=lambda slot: (not slot[0].tools, slot[1], not slot[0].must_call)))
        while waiting and not self._harness.replay_proved:
            if len(slots) - len(waiting) >= (_ALONE_WITH_RECORDINGS if waiting[0][0].tools else _ALONE_WITHOUT):
                break
            self._play_all([waiting.popleft()], 1)
        return list(waiting)

    def _regrade(self, run_id: str, slots: list[Slot], concurrency: int) -> None:
        then = runs.get_cases(self._db, run_id)
        stored = (*runs.get_trials(self._db, run_id), *runs.get_unjudged(self._db, run_id))
        played = {(trial.case_id, trial.number): trial for trial in stored}
        job = partial(Regrading, self._harness, self._recorder)
        jobs = (partial(job, case, n, then[case.id], played.get((case.id, n))) for case, n in slots)
        self._pool.work(jobs, concurrency)

    def _judge_waiting(self) -> None:
        if not (judge := self._harness.judge) or not (waiting := runs.get_unjudged(self._db, self._recorder.run.id)):
            return
        cases = {case.id: case for case, _ in self._plan}
        jobs = [partial(Judging, self._harness, self._recorder, cases[trial.case_id], trial) for trial in waiting]
        if self._harness.batch:
            made = (make() for make in jobs)
            due = ((job.case, section) for job in made for section in for_the_judge(job.sections, job.verdicts))
            judge.batch([(case, *section.question) for case, section in due], self._listener.note)
        self._pool.work(jobs, judge.settings.concurrency)

    @contextmanager
    def _environment(self) -> Iterator[None]:
        """Keep other runs of this project out of the environment."""
        waited, state = False, replace(self._harness.project, scratch=None).state
        with open_database(state, "history"):
            pass  # A run that is kept elsewhere may be the first to need the folder.
        while True:
            with try_lock(state / "environment.lock") as held:
                if held:
                    yield
                    return
            if not waited:
                self._listener.note("Waiting for another run to finish with the environment.")
                waited = True

    def _tick(self) -> None:
        self._late.amend()
        self._listener.progress(self._recorder.tally, self._total)
