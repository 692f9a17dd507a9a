"""All that trials talk to: the agent, the replay server, the environment, custom checks and the judge.

It is put together before the first call, so that whatever is missing is reported before anything is spent.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tracemine.agents.connection import AGENT, Connection, connect
from tracemine.agents.workers import Workers
from tracemine.cases.case import Case, expects_state, treatment
from tracemine.config import Endpoint, Project
from tracemine.errors import InputError
from tracemine.models.custom import UserCheck
from tracemine.replay import SWITCH

if TYPE_CHECKING:
    from tracemine.agents.replay_server import ReplayServer
    from tracemine.judge.judge import Judge


@dataclass
class Harness:
    project: Project
    tools: str | None
    """What the user chose: replay or live."""
    workers: Workers
    agent: Connection | None = None
    """None when stored answers are regraded."""
    server: "ReplayServer | None" = None
    """None unless a case is replayed."""
    reset: Connection | None = None
    read: Connection | None = None
    checks: dict[str, Connection] = field(default_factory=dict)
    judge: "Judge | None" = None
    batch: bool = False
    replay_proved: bool = False
    """The agent has fetched a result or acknowledged a trial, and reported no call that it did not fetch."""

    @property
    def has_environment(self) -> bool:
        return bool(self.reset or self.read)

    def replays(self, case: Case) -> bool:
        return treatment(case, self.tools) == "replay"

    def sets_state(self, case: Case) -> bool:
        return self.has_environment and not self.replays(case) and (case.state is not None or expects_state(case))

    def runs_alone(self, case: Case) -> bool:
        """Tell whether the case looks at something that any other trial might change."""
        commands = self.command_checks
        return self.sets_state(case) or bool(commands and any(commands.intersection(p.custom) for p in case.parts))

    def linger(self, until: float) -> None:
        """Give the calls that the agent did not wait for until this monotonic time to arrive."""
        while time.monotonic() < until and self.agent and not self.agent.is_idle():
            time.sleep(0.01)

    @cached_property
    def command_checks(self) -> set[str]:
        """The custom checks that are commands, and so see the files and services around them."""
        return {name for name, check in self.project.settings.checks.items() if check.command}


@contextmanager
def early_workers(project: Project, tools: str | None, *, plays: bool) -> Iterator[Workers]:
    """Yield the run's workers. One loads the agent while the cases are read, if the user has said that it may run."""
    tools = tools or project.settings.agent.tools
    with closing(Workers(project, replays=plays and tools == "replay")) as workers:
        if plays and tools and project.settings.agent.python:
            workers.begin(AGENT, project.settings.agent.python)
        yield workers


@contextmanager
def open_harness(
    project: Project,
    cases: Sequence[Case],
    tools: str | None,
    judge: "Judge | None",
    *,
    plays: bool,
    batch: bool,
    agent: Callable[..., Any] | None,
    workers: Workers,
) -> Iterator[Harness]:
    """Yield what these cases need, or raise InputError. Unless it `plays`, that is only what grades them."""
    settings = project.settings
    with ExitStack() as stack:
        if workers.replays != (plays and tools == "replay"):
            # A run that is resumed keeps its own choice.
            workers.close()
            workers = stack.enter_context(closing(Workers(project, replays=not workers.replays)))
        harness = Harness(project, tools, workers, judge=judge, batch=batch)

        def reach(endpoint: Endpoint, role: str, function: Callable[..., Any] | None = None) -> Connection:
            connection = connect(project, endpoint, role, function, workers)
            stack.callback(connection.close)
            return connection

        if plays:
            if agent is None and not settings.agent.is_set:
                raise InputError(
                    "No agent is set. Set AGENT_URL, or give [agent] in tracemine.toml a url, python or command"
                    " (docs/agents.md)."
                )
            _require_safety(project, cases, tools)
            if tools == "replay":
                # For an agent in this process or started by it. It stays on, since an overdue call may outlive the run.
                os.environ[SWITCH] = "1"
                if any(map(harness.replays, cases)):
                    from tracemine.agents.replay_server import ReplayServer

                    harness.server = ReplayServer(settings.agent)
                    stack.callback(harness.server.close)
            harness.agent = reach(settings.agent, AGENT, agent)
            if harness.agent.stubbed and harness.server:
                from tracemine.agents.tools import require_replayed

                require_replayed(project, list(filter(harness.replays, cases)), harness.agent.stubbed)
            if settings.environment.reset:
                harness.reset = reach(settings.environment.reset, "the reset hook")
            if settings.environment.read:
                harness.read = reach(settings.environment.read, "the read hook")
        for name, given in _custom_checks(project, cases).items():
            harness.checks[name] = reach(Endpoint() if given else settings.checks[name], f"the check {name}", given)
        yield harness


def _custom_checks(project: Project, cases: Sequence[Case]) -> dict[str, UserCheck | None]:
    """Return each name that the cases use, with its function unless tracemine.toml defines it."""
    found: dict[str, UserCheck | None] = {}
    uses = [(case.id, name) for case in cases for part in case.parts for name in part.custom]
    for case_id, name in uses:
        given = name if isinstance(name, UserCheck) else None
        if given is None and name not in project.settings.checks:
            raise InputError(f"The case {case_id} names the check {name}. Define [checks.{name}] in tracemine.toml.")
        first = found.setdefault(str(name), given)
        if (first and first.function) is not (given and given.function):
            raise InputError(f"Two different checks are called {name}. Give each function a name of its own.")
    return found


def _require_safety(project: Project, cases: Sequence[Case], tools: str | None) -> None:
    if waiting := next((case for case in cases if treatment(case, tools) is None), None):
        raise InputError(
            f"The case {waiting.id} {'came from production' if waiting.source else 'has recorded tools'}. An agent with"
            " real tools would act on it, so nothing was run.\n"
            "Say which holds, with --tools (tools= in Python) or with tools under [agent] in tracemine.toml:\n"
            "  replay  its tools are served from the case (docs/agents.md shows how)\n"
            "  live    its own tools are safe to call"
        )
    hooks = project.settings.environment
    if not (hooks.reset and hooks.read) and (stateful := next(filter(expects_state, cases), None)):
        raise InputError(
            f"The case {stateful.id} has expect_state, which needs hooks that set and read the state."
            " Give [environment] in tracemine.toml a reset and a read (docs/cases.md)."
        )
