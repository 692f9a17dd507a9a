"""What happened in a trial, and the part of it that each set of checks in the case looks at."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from tracemine.agents.replies import taken_together
from tracemine.models.case import Case, Checks
from tracemine.models.conversation import Message
from tracemine.models.reply import Reply
from tracemine.models.run import PlayedTurn, Trial
from tracemine.models.verdict import Verdict


class Section(NamedTuple):
    """The whole conversation under the case's own checks or a checkpoint's, or one turn under that turn's."""

    checks: Checks
    reply: Reply
    given: list[Message]
    """What the agent was told, as opposed to what it found out."""
    conversation: list[Message]
    """From the start of the history to the end of the section."""
    before: Any
    after: Any
    turn: int | None = None
    checkpoint: str | None = None

    @property
    def question(self) -> tuple[Checks, list[Message], tuple[Any, Any]]:
        """What the judge is given. The states only tell it which values are personal."""
        return self.checks, self.conversation, (self.before, self.after)

    def label(self, verdicts: list[Verdict]) -> list[Verdict]:
        if self.turn is None and self.checkpoint is None:
            return verdicts
        return [verdict.model_copy(update={"turn": self.turn, "checkpoint": self.checkpoint}) for verdict in verdicts]

    def owns(self, verdict: Verdict) -> bool:
        return (verdict.turn, verdict.checkpoint) == (self.turn, self.checkpoint)


@dataclass
class Transcript:
    messages: list[Message] = field(default_factory=list)
    """What was said after the case's history."""
    replies: list[Reply] = field(default_factory=list)
    states: list[Any] = field(default_factory=lambda: [None])
    """The environment before the first turn, and after each."""
    fault: str | None = None

    @classmethod
    def of(cls, trial: Trial) -> Self:
        turns = trial.turns or ([PlayedTurn(reply=trial.reply, state=trial.state_after)] if trial.reply else [])
        states = [trial.state_before, *(turn.state for turn in turns)]
        return cls(list(trial.messages), [turn.reply for turn in turns], states, trial.fault)

    def add_reply(self, reply: Reply) -> None:
        self.messages += reply.as_messages()
        self.replies.append(reply)
        self.states.append(None)

    def as_fields(self) -> dict[str, Any]:
        """Return the fields of a Trial from which `of` makes this again."""
        fields: dict[str, Any] = {"messages": self.messages, "fault": self.fault, "state_before": self.states[0]}
        if self.replies:
            fields |= {"reply": taken_together(self.replies), "state_after": self.states[-1]}
        if len(self.replies) > 1:
            played = zip(self.replies, self.states[1:], strict=True)
            fields["turns"] = [PlayedTurn(reply=reply, state=state) for reply, state in played]
        return fields

    def sections(self, case: Case) -> list[Section]:
        """Return one for each scripted turn that was answered, one for the case, and one for each checkpoint."""
        given = [*case.history, *(message for message in self.messages if message.role == "user")]
        seen = (taken_together(self.replies), given, [*case.history, *self.messages], self.states[0], self.states[-1])
        checkpoints = [Section(point, *seen, checkpoint=point.name) for point in case.checkpoints]
        return [*self.turn_sections(case), Section(case, *seen), *checkpoints]

    def turn_sections(self, case: Case) -> list[Section]:
        if not case.turns:
            return []
        whole = [*case.history, *self.messages]
        starts = [at for at, message in enumerate(whole) if at >= len(case.history) and message.role == "user"]
        ends = [*starts[1:], len(whole)]
        answered = range(0 if case.input is None else 1, min(len(self.replies), len(starts)))
        return [
            Section(
                turn,
                self.replies[at],
                whole[: starts[at] + 1],
                whole[: ends[at]],
                self.states[at],
                self.states[at + 1],
                n,
            )
            for n, (turn, at) in enumerate(zip(case.turns, answered, strict=False), 1)
        ]


def script(case: Case) -> list[str]:
    """Return what the user says, as far as it is written down."""
    return [*([] if case.input is None else [case.input]), *(turn.input for turn in case.turns)]
