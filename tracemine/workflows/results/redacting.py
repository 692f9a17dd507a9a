"""Redacting what a stored trial added to its case."""

from collections.abc import Iterable

from tracemine.config import Project
from tracemine.models.case import Case
from tracemine.models.run import Trial
from tracemine.redact import Redactor, beyond_case


def redactor_for(project: Project, case: Case, trials: Iterable[Trial]) -> Redactor:
    """Return a redactor that knows all that the trials' tools and states held, which an answer or a note may quote."""
    redactor = beyond_case(project.settings.redact, case)
    for trial in trials:
        for part in (trial.state_before, *(turn.state for turn in trial.turns), trial.state_after, *trial.messages):
            if part:
                redactor.learn(part)
    return redactor
