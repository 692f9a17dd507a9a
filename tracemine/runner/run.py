"""Running cases: play each trial, grade it, store it, and queue its scores."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from tracemine.agents.connection import vet_agent_url
from tracemine.agents.host import interruptible
from tracemine.agents.mcp.desk import Desk
from tracemine.cases.case import Case
from tracemine.config import Project
from tracemine.delivery import queueing
from tracemine.errors import Exit, InputError, UnfinishedError
from tracemine.models.run import Run
from tracemine.results.code import once_run
from tracemine.results.redacting import stop_message
from tracemine.results.summary import Summary, summarise
from tracemine.runner.harness import Harness, early_workers, open_harness
from tracemine.runner.plan import Options, plan_run
from tracemine.runner.recorder import Recorder
from tracemine.runner.schedule import Listener, Schedule
from tracemine.store import runs
from tracemine.store.database import open_database, run_lock, transaction, try_lock
from tracemine.store.runs import Plan

if TYPE_CHECKING:
    from tracemine.judge.judge import Estimate, Judge
    from tracemine.runner.prompting.scripts import Scripts

__all__ = ["Listener", "Options", "Ran", "preview", "run"]


@dataclass(frozen=True)
class Ran:
    run: Run
    judge: "Judge | None"
    summary: Summary
    stopped: str | None = None
    """Why the run could not finish. What it had done is stored, and it can be resumed."""

    @property
    def exit_code(self) -> Exit:
        return Exit.UNFINISHED if self.stopped else self.summary.exit_code


def run(project: Project, options: Options, listener: Listener | None = None, *, judge: "Judge | None" = None) -> Ran:
    """Do a run, or the rest of one. Anything wrong with the cases or the set-up is raised before the first call.

    Runs that are given the same `judge` share its cap on spending.
    """
    listener = listener or Listener()
    is_agents = not options.regrade and options.prompt is None
    if is_agents and (notice := vet_agent_url(project, options.tools)):
        listener.note(notice)
    early = early_workers(project, options.tools, plays=is_agents)
    # First, since an agent may start its MCP servers as it is loaded.
    desk = Desk(project, options.tools or project.settings.agent.tools) if is_agents else None
    with (
        closing(desk) if desk else nullcontext(),
        interruptible(),
        early as workers,
        open_database(project.state, "history") as db,
    ):
        planned, plan, code, resumed, scripts = plan_run(project, db, options)
        cases, asked = [case for case, _ in plan], planned.options
        plays, batch = not asked.regrade, options.batch or asked.batch
        has_rubric = any(part.rubric for case in cases for part in case.parts)
        asks_judge = has_rubric or (plays and any(case.user for case in cases))
        # A prompt's calls go through the judge's client too, so that one cap holds for both.
        judge = _judge(project, options, judge, is_asked=asks_judge) if asks_judge or scripts else None
        harness = open_harness(
            project, cases, asked.tools, judge, plays=is_agents, batch=batch, agent=options.agent, workers=workers
        )
        with harness as ready, _prompted(ready, scripts, cases, listener), _sole_owner(project, planned):
            if desk and ready.agent:
                ready.agent = desk.before(ready.agent, ready.server, asked.tools)
            if not resumed:
                planned = planned.model_copy(update={"judge_version": judge.version if judge and has_rubric else None})
                runs.start_run(db, planned, plan, code)
            try:
                with closing(Recorder(project, db, planned, listener.stored)) as recorder:
                    Schedule(db, ready, recorder, plan, listener).work(options.concurrency)
            except UnfinishedError as error:
                return Ran(
                    planned, judge, summarise(project, planned.id), stop_message(project, planned.id, str(error))
                )
            except KeyboardInterrupt:
                if judge:
                    judge.models.stop("Interrupted.")
                raise
            with transaction(db):
                if code and plays:
                    runs.save_code(db, planned.id, once_run(project, code))
                finished = runs.finish_run(db, planned.id)
                queueing.queue_run(db, planned.id)
    return Ran(finished, judge, summarise(project, finished.id))


class Preview(NamedTuple):
    plan: Plan
    judge: "Estimate"
    scripts: "Scripts | None"
    prompt_cost: float | None


def preview(project: Project, options: Options) -> Preview:
    """Return what a run would do and what it may cost, calling no agent and no model."""
    from tracemine.judge.judge import Judge

    with open_database(project.state, "history") as db:
        planned, plan, *_, scripts = plan_run(project, db, options)
        done = Counter(case_id for case_id, _ in runs.get_outcomes(db, planned.id))
    left = [(case, trials - done[case.id]) for case, trials in plan if trials > done[case.id]]
    judge, cost = Judge(project), None
    if scripts:
        from tracemine.runner.prompting.loop import estimate

        cost = estimate(judge.models, scripts, left)
    return Preview(left, judge.estimate(left, options.batch or planned.options.batch), scripts, cost)


@contextmanager
def _prompted(harness: Harness, scripts: "Scripts | None", cases: Sequence[Case], listener: Listener) -> Iterator[None]:
    """Put the built-in tool loop in the place of the agent, which is then never loaded or called."""
    if not (scripts and harness.judge):
        yield
        return
    from tracemine.runner.prompting.loop import PromptAgent

    with closing(PromptAgent(harness.judge.models, scripts, cases)) as agent:
        harness.agent, harness.server, harness.replay_proved = agent, agent.server, True
        for line in scripts.notes:
            listener.note(line)
        yield


def _judge(project: Project, options: Options, given: "Judge | None", *, is_asked: bool) -> "Judge":
    from tracemine.judge.judge import Judge

    # The project's own history, for the verdicts that are already paid for.
    judge = given or Judge(replace(project, scratch=None), options.max_cost)
    if is_asked:
        judge.require_credentials()
    return judge


@contextmanager
def _sole_owner(project: Project, planned: Run) -> Iterator[None]:
    path = run_lock(project.state, planned.id)
    with try_lock(path) as held:
        if not held:
            raise InputError(f"Run {planned.id} is still going in another process. Wait for it, or stop it first.")
        yield
    path.unlink(missing_ok=True)
