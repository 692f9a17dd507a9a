"""A run, its trials and their verdicts, as the history keeps them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from tracemine.models.base import Strict
from tracemine.models.conversation import Message, Reply, Testimony

Outcome = Literal["pass", "fail", "error"]
CheckKind = Literal["answer", "trajectory", "outcome"]

DETERMINISTIC = "deterministic"
HUMAN = "human"
ERROR = "error"

TRIAL_ENVIRONMENT = "sdk-experiment"
"""Where trials are filed in Langfuse: its environment for experiments, which its tables hide by default."""


class Verdict(Strict):
    check: str
    """The key in the case that asked for it, such as must_call or rubric."""
    kind: CheckKind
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
    beyond_the_bug: bool = False
    """A custom check of a known failure failed, and does not fail the counterexample."""


class TestedPrompt(Strict):
    """What tracemine's own tool loop played in place of the agent."""

    asked: str
    """What --prompt was given, as `model` is what --model was."""
    model: str | None = None
    name: str
    """With its version, or a digest of its file."""
    digest: str
    """Of all that the models were told."""


class RunOptions(Strict):
    """What a run was asked for."""

    paths: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    trials: int = 1
    tools: Literal["replay", "live"] | None = None
    batch: bool = False
    named: tuple[str, ...] = ()
    """The cases whose files were named, which count even if they are known to fail."""
    excluded: dict[str, str] = Field(default_factory=dict)
    """Why each case that was left out was."""
    regrade: str | None = None
    """The run whose answers this one grades again."""
    stale: bool = False
    """Those answers came from other code."""
    rerun: str | None = None
    """The run whose failures this one tries again."""
    gone: tuple[str, ...] = ()
    """Those of its failures that no case file holds any more."""
    flaky: tuple[str, ...] = ()
    """Those of them that failed on this very code, so that a pass is only another try."""
    unmerged: str | None = None
    """What set its checkout apart from the default branch."""
    prompt: TestedPrompt | None = None
    """Set if the run says nothing of the agent itself."""

    def can_show_fixed(self, case_id: str) -> bool:
        return not (self.stale or self.prompt) and case_id not in self.flaky


class Code(Strict):
    """What gave a run's answers."""

    commit: str | None
    agent: str
    """A digest of the agent's settings."""
    edits: dict[str, str]
    """The git id of the content of each file that differs from the commit, or "" for one that is deleted."""
    untracked: tuple[str, ...]
    written: tuple[str, ...] | None = None
    """The files that changed while the run went on. None until it has ended."""


class Run(Strict):
    id: str
    started_at: datetime
    finished_at: datetime | None = None
    git_sha: str | None = None
    dirty: bool = False
    agent_model: str | None = None
    judge_version: str | None = None
    options: RunOptions

    @property
    def commit(self) -> str:
        return f"{self.git_sha[:7]}{'+dirty' if self.dirty else ''}" if self.git_sha else "none"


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
    testimony: tuple[Testimony, ...] = ()
    """One for each of the agent's turns."""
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
