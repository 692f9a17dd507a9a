"""A run as a program gets it back. All its text is redacted, as the command's output is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Self

from tracemine.config import Project
from tracemine.errors import Exit
from tracemine.models.conversation import Reply
from tracemine.models.run import Outcome, Trial
from tracemine.results.redacting import TrialRedactor
from tracemine.results.summary import Summary, fault_words, first_fault, gate_words, remarks, summary_lines
from tracemine.runner.run import Ran
from tracemine.store import runs
from tracemine.store.database import open_database


@dataclass(frozen=True)
class TrialOutcome:
    number: int
    outcome: Outcome
    graded_by: str
    reason: str
    _redact: Callable[[], Trial] | None = field(repr=False, compare=False)

    @cached_property
    def reply(self) -> Reply | None:
        """What the agent said and called, or None if it never answered."""
        return self._redact().reply if self._redact else None


@dataclass(frozen=True)
class CaseOutcome:
    id: str
    outcome: Outcome
    blocks: bool
    """It keeps the gate from holding. A known failure does not, nor does one that the gate allows."""
    reason: str
    """Why a trial did not pass, if one did not."""
    trials: tuple[TrialOutcome, ...]


@dataclass(frozen=True)
class Results:
    run_id: str
    exit_code: Exit
    """What `tracemine run` would exit with."""
    gate: str
    """The decision in words."""
    pass_rate: float
    interval: tuple[float, float]
    cases: dict[str, CaseOutcome]
    stopped: str | None
    """Why the run could not finish."""
    _summary: Summary = field(repr=False, compare=False)
    pushed: bool = False
    """Whether the scores were sent and nothing is left in the outbox."""
    _delivery: tuple[str, ...] = field(default=(), repr=False, compare=False)

    def __bool__(self) -> bool:
        """Whether the gate lets the run through, so that `assert results` never passes by merely having some."""
        return self.exit_code == Exit.OK

    def __str__(self) -> str:
        lines = [line for line, _ in summary_lines(self._summary)]
        return "\n".join([*lines, *filter(None, [self.stopped]), *self._delivery])

    @classmethod
    def of(cls, project: Project, ran: Ran) -> Self:
        summary, redactor, cases = ran.summary, TrialRedactor(project), {}
        with open_database(project.state, "history") as db:
            planned = runs.get_cases(db, ran.run.id)
            played = {
                (trial.case_id, trial.number): partial(redactor.trial, planned[trial.case_id], trial)
                for trial in runs.get_trials(db, ran.run.id)
            }
        blocking = set(summary.gate.blocking)
        for case in summary.totals.cases:
            trials = tuple(
                TrialOutcome(one.number, one.outcome, one.graded_by, one.reason, played.get((case.id, one.number)))
                for one in case.trials
            )
            reason = fault_words(fault) + remarks(case) if (fault := first_fault(case)) else ""
            cases[case.id] = CaseOutcome(case.id, case.outcome, case.id in blocking, reason, trials)
        rate, interval = summary.totals.tally.rate, summary.totals.interval
        return cls(ran.run.id, ran.exit_code, gate_words(summary), rate, interval, cases, ran.stopped, summary)
