"""What happened in a trial, and the part of it that each set of checks in the case looks at."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from tracemine.agents.replies import taken_together
from tracemine.models.case import Case, Checks
from tracemine.models.conversation import Message, ToolCall
from tracemine.models.reply import Reply, Testimony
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
    testimony: Sequence[Testimony]
    """Of each turn in it."""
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
    testimony: list[Testimony] = field(default_factory=list)
    states: list[Any] = field(default_factory=lambda: [None])
    """The environment before the first turn, and after each."""
    fault: str | None = None

    @classmethod
    def of(cls, trial: Trial, *, reported: bool = False) -> Self:
        """`reported` says that an empty list of calls in a trial stored without testimony was the agent's own."""
        turns = trial.turns or ([PlayedTurn(reply=trial.reply, state=trial.state_after)] if trial.reply else [])
        states = [trial.state_before, *(turn.state for turn in turns)]
        replies = [turn.reply for turn in turns]
        testimony = list(trial.testimony) or [
            Testimony(
                calls=bool(reply.tool_calls) or (reported and "tool_calls" in reply.model_fields_set),
                handoffs="handoffs" in reply.model_fields_set,
            )
            for reply in replies
        ]
        return cls(list(trial.messages), replies, testimony, states, trial.fault)

    def add_reply(self, reply: Reply, testimony: Testimony) -> None:
        self.messages += reply.as_messages()
        self.replies.append(reply)
        self.testimony.append(testimony)
        self.states.append(None)

    def add_calls(self, calls: Sequence[ToolCall]) -> None:
        """Add calls that no reply came with: to the last turn, or as the turn that the agent never answered."""
        if not self.replies or len(self.replies) < sum(message.role == "user" for message in self.messages):
            self.add_reply(Reply(tool_calls=tuple(calls)), Testimony(calls=True))
            return
        last = self.replies[-1]
        self.replies[-1] = last.model_copy(update={"tool_calls": (*last.tool_calls, *calls)})
        self.messages[len(self.messages) - len(last.as_messages()) :] = self.replies[-1].as_messages()

    def as_fields(self) -> dict[str, Any]:
        """Return the fields of a Trial from which `of` makes this again."""
        fields: dict[str, Any] = {"messages": self.messages, "fault": self.fault, "state_before": self.states[0]}
        if self.replies:
            fields |= {"reply": taken_together(self.replies), "state_after": self.states[-1]}
            fields["testimony"] = self.testimony
        if len(self.replies) > 1:
            played = zip(self.replies, self.states[1:], strict=True)
            fields["turns"] = [PlayedTurn(reply=reply, state=state) for reply, state in played]
        return fields

    def sections(self, case: Case) -> list[Section]:
        """Return one for each scripted turn that was answered, one for the case, and one for each checkpoint."""
        given = [*case.history, *(message for message in self.messages if message.role == "user")]
        whole = [*case.history, *self.messages]
        seen = (taken_together(self.replies), given, whole, self.states[0], self.states[-1], self.testimony)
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
                self.testimony[at : at + 1],
                n,
            )
            for n, (turn, at) in enumerate(zip(case.turns, answered, strict=False), 1)
        ]


def script(case: Case) -> list[str]:
    """Return what the user says, as far as it is written down."""
    return [*([] if case.input is None else [case.input]), *(turn.input for turn in case.turns)]
