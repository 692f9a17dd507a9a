"""One grader's word on one trial."""

from typing import Literal

from tracemine.models.base import Strict

Outcome = Literal["pass", "fail", "error"]
Kind = Literal["answer", "trajectory", "outcome"]

DETERMINISTIC = "deterministic"
HUMAN = "human"
ERROR = "error"


class Verdict(Strict):
    check: str
    """The key in the case that asked for it, such as must_call or rubric."""
    kind: Kind
    outcome: Outcome
    reason: str = ""
    graded_by: str = DETERMINISTIC
    """DETERMINISTIC, an exact model id, HUMAN or ERROR."""
    turn: int | None = None
    """The scripted turn that it is about, counted from 1."""
    checkpoint: str | None = None
    """The checkpoint that it is about."""
    criterion: str | None = None
    judge_version: str | None = None
    judgement: str | None = None
    """The key under which the history keeps what the judge was shown and what each model said."""
