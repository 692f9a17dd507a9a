"""A production trace: the rows that Langfuse holds, and the conversation read out of them."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import Field

from tracemine.models.base import Tolerant
from tracemine.models.conversation import Message, ToolCall, calls_in, final_answer


def trace_row_id(trace_id: str) -> str:
    """Return the id of the root row that holds a v3 trace's own input and output. It never gets an end time."""
    return f"t-{trace_id}"


class Observation(Tolerant):
    """One row of a trace, whichever server or file it came from. Times are in UTC; what is unset is None."""

    id: str
    trace_id: str
    parent_id: str | None = None
    is_root: bool = False
    type: str = "SPAN"
    name: str | None = None
    started_at: datetime
    ended_at: datetime | None = None
    updated_at: datetime | None = None
    level: str = "DEFAULT"
    status_message: str | None = None
    input: Any = None
    """Text, which often spells JSON, as is the output."""
    output: Any = None
    metadata: Any = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    project_id: str | None = None
    environment: str | None = None
    trace_name: str | None = None
    user_id: str | None = None
    session_id: str | None = None
    release: str | None = None
    tags: tuple[str, ...] = ()


class Score(Tolerant):
    """A score that Langfuse holds on a trace: user feedback, an annotation, a correction or a label."""

    id: str
    trace_id: str
    name: str
    value: bool | float | str
    data_type: str = "NUMERIC"
    source: str = "API"
    comment: str | None = None
    timestamp: datetime | None = None


class Trace(Tolerant):
    id: str
    started_at: datetime
    name: str | None = None
    project_id: str | None = None
    environment: str | None = None
    user_id: str | None = None
    session_id: str | None = None
    release: str | None = None
    tags: tuple[str, ...] = ()

    messages: tuple[Message, ...] = ()
    """The whole conversation, without the system prompt."""
    inherited: int = 0
    """How many leading messages are history that earlier traces produced."""
    system: str | None = None
    tool_definitions: tuple[Any, ...] = ()
    handoffs: tuple[str, ...] = ()
    """The agents that were handed the conversation, in order."""
    found_in: dict[str, str] = Field(default_factory=dict)
    """Where each part (request, answer, ...) was read from."""
    guesses: dict[str, str] = Field(default_factory=dict)
    """The parts that rest on weak evidence, each with the [pull] expression that names the place it was read from."""

    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None
    errors: tuple[str, ...] = ()
    """What failed other than a tool call."""
    cut_off: bool = False
    """The model stopped at its token limit."""
    paused: bool = False
    """It stopped to wait for a person, as for an approval. That is no failure, even with no answer."""
    complete: bool = True
    """False while it is still running, or when part of its tree is missing."""

    @property
    def turn_starts(self) -> list[int]:
        """The position in `messages` of each user turn."""
        return [index for index, message in enumerate(self.messages) if message.role == "user"]

    @property
    def request(self) -> str | None:
        """The last user turn."""
        return next((message.content for message in reversed(self.messages) if message.role == "user"), None)

    @property
    def answer(self) -> str | None:
        return final_answer(self.messages)

    @property
    def doubts(self) -> list[str]:
        """A sentence on each guess, with the override that settles it."""
        where = "under [pull] in tracemine.toml (docs/traces.md)"
        return [
            (
                f"The calls are a guess: one may be missing, or may never have run. Name their place {where}, as in"
                if part == "tool_calls"
                else f"The {part} is a guess. If it is wrong, name its place {where}. It was read from"
            )
            + f": {part} = {json.dumps(place, ensure_ascii=False)}"
            for part, place in self.guesses.items()
        ]

    @property
    def history(self) -> tuple[Message, ...]:
        """Everything before the request."""
        return self.messages[: max(self.turn_starts, default=0)]

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The calls that this trace made."""
        return calls_in(self.messages[self.inherited :])

    @property
    def steps(self) -> list[tuple[int, str | ToolCall]]:
        """Each thing said and each call made in this trace, with the position of its message."""
        own = list(enumerate(self.messages))[self.inherited :]
        return [(at, part) for at, message in own for part in message.parts]


@dataclass(frozen=True)
class ListedTrace:
    """A line of `tracemine traces`."""

    id: str
    suspicion: float
    reasons: list[str]
    mode: str | None
    label: str | None
    note: str | None
    started_at: datetime
    request: str
    filed_by: str | None = None
    """Either "human" or a model's id, if `mode` is one of the team's failure modes and not an automatic group."""
    served: str | None = None
    """A model's reading: yes, no or unclear."""
