"""Redacting what a stored trial added to its case."""

import re
from collections.abc import Iterable

from tracemine.config import Project
from tracemine.models.case import Case
from tracemine.models.run import Trial
from tracemine.redact import Redactor, beyond_case

# The word that a cut fell in, and the numbers and capitalised words that lead up to it.
_BEFORE_A_CUT = re.compile(r'(?<![^\s"])(?:(?=[^\s"]*[\dA-Z])[^\s"]+ ){0,8}[^\s"]*…')


def redactor_for(project: Project, case: Case, trials: Iterable[Trial]) -> Redactor:
    """Return a redactor that knows all that the trials' tools and states held, which an answer or a note may quote."""
    redactor = beyond_case(project.settings.redact, case)
    for trial in trials:
        for part in (trial.state_before, *(turn.state for turn in trial.turns), trial.state_after, *trial.messages):
            if part:
                redactor.learn(part)
    return redactor


def redacted_reason(redactor: Redactor, reason: str) -> str:
    """A reason quotes values cut short, and half an email or a card number is not recognised, so it is dropped."""
    return str(redactor.redact(_BEFORE_A_CUT.sub("…", reason)))
