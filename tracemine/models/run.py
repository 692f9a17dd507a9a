"""A run and its trials, as the history keeps them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from tracemine.models.base import Strict
from tracemine.models.conversation import Message
from tracemine.models.reply import Reply
from tracemine.models.verdict import DETERMINISTIC, ERROR, HUMAN, Outcome, Verdict


class Run(Strict):
    id: str
    started_at: datetime
    finished_at: datetime | None = None
    git_sha: str | None = None
    dirty: bool = False
    agent_model: str | None = None
    judge_version: str | None = None
    options: dict[str, Any]
    """What was asked for: paths, tag, trials, tools, exclusions, and the run that this one regrades."""


class PlayedTurn(Strict):
    reply: Reply
    state: Any = None
    """The environment once the agent had answered."""


class Trial(Strict):
    run_id: str
    case_id: str
    number: int
    """Counted from 1."""
    started_at: datetime
    outcome: Outcome
    graded_by: str
    reason: str
    verdicts: tuple[Verdict, ...] = ()
    messages: tuple[Message, ...] = ()
    """What was said after the case's history."""
    reply: Reply | None = None
    """All the agent's turns taken together. None when it never answered."""
    turns: tuple[PlayedTurn, ...] = ()
    """The agent's turns one by one, for a case with scripted turns or a simulated user."""
    fault: str | None = None
    """What kept the trial from being played to its end, such as a timeout."""
    state_before: Any = None
    state_after: Any = None
    credit: float | None = None
    """Partial credit from the case's checkpoints."""


def final_verdict(verdicts: Sequence[Verdict]) -> tuple[Outcome, str, str]:
    """Return a trial's outcome, its grader and the reason. A failure stands even if another check could not be made."""
    if faults := [verdict for verdict in verdicts if verdict.outcome != "pass"]:
        first = min(faults, key=lambda verdict: (verdict.outcome != "fail", verdict.graded_by != DETERMINISTIC))
        return first.outcome, first.graded_by if first.outcome == "fail" else ERROR, place_of(first) + first.reason
    if judged := [verdict for verdict in verdicts if verdict.graded_by != DETERMINISTIC]:
        last_word = min(judged, key=lambda verdict: verdict.graded_by != HUMAN)
        return "pass", last_word.graded_by, last_word.reason
    return "pass", DETERMINISTIC, ""


def place_of(verdict: Verdict) -> str:
    """Return the words that lead in a verdict on one turn or one checkpoint."""
    if verdict.turn:
        return f"turn {verdict.turn}: "
    return f"checkpoint {verdict.checkpoint}: " if verdict.checkpoint else ""
