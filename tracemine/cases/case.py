"""A golden case, as it is written in golden/."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    WrapValidator,
    field_validator,
    model_validator,
)
from pydantic.json_schema import GenerateJsonSchema

from tracemine.checks import Checks
from tracemine.checks.answer import Unlisted
from tracemine.checks.base import Evidence
from tracemine.models.base import Many, Phrase, Shorthand, Strict, Text
from tracemine.models.conversation import Message, Reply, ToolCall, from_chat
from tracemine.models.prompt import PromptUse
from tracemine.models.run import Verdict

_AS_CHAT = Shorthand(lambda _: [{"type": "array", "items": {"required": ["role"]}}])


def _mark_lone(value: Any, validate: Any) -> Any:
    items = validate(value)
    if isinstance(value, tuple) and len(value) == 1 and isinstance(value[0], Unlisted):
        return value
    return (Unlisted(value),) if isinstance(value, str) and not value.isalnum() else items


class Recording(Strict):
    name: str
    args: dict[str, Any] | None = Field(
        default=None, description="Served to calls that have these arguments. Without it, to any."
    )
    about: Text | None = Field(
        default=None, description="The call's free text, such as a query. A call gets the recording that is closest."
    )
    from_clock: Many[str] = Field(
        default=(), description="Dates in args that also match when they are as far from today as from the case's now."
    )
    result: Any = None
    error: str | None = Field(default=None, description="Served in place of a result, to test recovery.")
    lender: Text | None = Field(default=None, description="The trace from which the result's shape was borrowed.")
    invented: bool = Field(default=False, description="A model made the result up.")


class Turn(Checks):
    input: Text = Field(description="What the user says.")


class Checkpoint(Checks):
    name: Phrase
    weight: Annotated[float, Field(gt=0)] = 1


class SimulatedUser(Strict):
    goal: Phrase = Field(description="What the user wants, and what they know.")
    max_turns: int = Field(default=8, ge=1, le=100, description="The most user turns, the first included.")


class IfAsked(Strict):
    to_confirm: Phrase | None = Field(default=None, description="Said when the agent asks whether to go ahead.")
    for_more: Many[Phrase] = Field(default=(), description="Each is said once, when it asks for something else.")


class Source(Strict):
    trace_id: Text
    project: Text | None = Field(default=None, description="The id of the Langfuse project.")
    environment: str | None = None
    session_id: Text | None = Field(
        default=None, description="A digest that is the same for every case from one conversation."
    )
    turn: int | None = Field(default=None, description="The user turn that became the input, counted from 1.")


class Proof(Strict):
    rubric: Text | None = Field(
        default=None, description="A hash of the rubric and the example or counterexample that the judge was shown."
    )
    judge: str | None = Field(default=None, description="The model that proved the rubric.")
    unproven: bool = Field(default=False, description="No judge was at hand for the rubric, or something is missing.")
    missing: Many[Text] = Field(default=(), description="What keeps the case from telling a right agent from others.")


class Case(Checks, title="A tracemine case", json_schema_extra={"$schema": GenerateJsonSchema.schema_dialect}):
    is_whole: ClassVar[bool] = True

    id: Phrase = Field(max_length=200, description="Unique, and never changed: the history follows it.")
    description: Text | None = None
    tags: Annotated[Many[Phrase], WrapValidator(_mark_lone)] = ()
    critical: bool = Field(default=False, description="Every trial must pass, whatever the thresholds.")
    known_failing: bool = Field(default=False, description="An unfixed bug, which does not block the gate.")
    trials: int | None = Field(default=None, ge=1, le=1000, description="How many times to try the case.")
    threshold: float = Field(default=1, gt=0, le=1, description="The share of its trials that must pass.")
    source: Source | None = None
    stand_ins: Many[Text] = Field(default=(), description="The invented values in this case.")
    prompt: PromptUse | None = Field(default=None, description="What production's model was told, for run --prompt.")
    review: Many[Text] = Field(default=(), description="Values that may be personal, for `tracemine vet` to settle.")

    history: Annotated[Many[Message], BeforeValidator(from_chat), _AS_CHAT] = Field(
        default=(), description="The conversation before the input."
    )
    input: Text | None = Field(default=None, description="What the user says.")
    turns: Many[Turn] = Field(
        default=(), description="What the user says next, turn by turn, each with checks on that turn alone."
    )
    if_asked: IfAsked | None = Field(
        default=None, description="What the user answers while a call under must_call is yet to be made."
    )
    now: datetime | None = Field(default=None, description="When the conversation took place. The agent is told.")
    user: SimulatedUser | None = Field(
        default=None, description="A model that plays the user once the written turns are spent."
    )
    checkpoints: Many[Checkpoint] = Field(
        default=(), description="Weighted steps that earn partial credit beside the verdict."
    )
    state: dict[str, Any] | None = Field(default=None, description="What the environment is set to before each trial.")
    tools: Many[Recording] = Field(default=(), description="Recorded results, served in place of the live tools.")
    live: bool = Field(
        default=False,
        description="The agent's real tools are safe to call for this case, even in a run that replays the others.",
    )

    counterexample: Reply | None = Field(
        default=None, description="What production did wrong. The checks must fail it."
    )
    example: Reply | None = Field(default=None, description="A right reply. The checks must pass it.")
    proof: Proof | None = None

    if TYPE_CHECKING:
        # It is given what a file would hold, such as lists and dicts, and not the types that the fields end up with.
        def __init__(self, *, id: str, **keys: Any) -> None: ...

    @field_validator("tools", mode="before")
    @classmethod
    def _is_not_a_mode(cls, tools: Any) -> Any:
        if tools in ("live", "replay"):
            raise ValueError("holds recorded results; write live: true to call the real tools, or tools: [] for none")
        return tools

    @model_validator(mode="after")
    def _is_runnable(self) -> Self:
        if self.input is None and not self.turns and not self.user:
            raise ValueError("the case says nothing to the agent; add input")
        if not any(part.named_checks for part in self.parts):
            raise ValueError("the case has no checks; add must_call, must_include, rubric or another")
        if self.checkpoints and len({point.name for point in self.checkpoints if point.named_checks}) < len(
            self.checkpoints
        ):
            raise ValueError("each checkpoint needs a name of its own and at least one check")
        if self.tools and any(part.expect_state is not None for part in self.parts):
            raise ValueError("recorded tools change no state; remove either tools or expect_state")
        if self.live and self.tools:
            raise ValueError("a live case is served no recorded tools; remove either live or tools")
        return self

    @property
    def parts(self) -> tuple[Checks, ...]:
        """Every place in the case that can hold checks."""
        return (self, *self.turns, *self.checkpoints)

    @property
    def script(self) -> list[str]:
        """What the user says, as far as it is written down."""
        return [text for text in (self.input, *(turn.input for turn in self.turns)) if text is not None]

    @property
    def given(self) -> list[Message]:
        """The conversation that the example and the counterexample answer."""
        return [*self.history, *(Message(role="user", content=text) for text in self.script)]

    @property
    def asks(self) -> tuple[object, ...]:
        """All that the agent is told, by which two versions of a case are the same question."""
        return self.history, self.script, self.user, self.if_asked, self.now

    def evidence(self, reply: Reply, given: Sequence[Message]) -> Evidence:
        has_names = self.recorded_calls or self.example or self.counterexample
        recorded = self.recorded_tools | self.recorded_agents if has_names else ()
        return Evidence(reply, given, self.state, {*self.known_names, *recorded})

    @property
    def recorded_calls(self) -> list[ToolCall | Recording]:
        """The calls that the case holds as data, which show how names are really spelt."""
        calls: list[ToolCall | Recording] = [*self.tools]
        for holder in (*self.history, self.example, self.counterexample):
            calls += holder.tool_calls if holder else ()
        return calls

    @property
    def recorded_tools(self) -> set[str]:
        return {call.name for call in self.recorded_calls}

    @property
    def recorded_agents(self) -> set[str]:
        agents = {call.agent for call in self.recorded_calls if isinstance(call, ToolCall) and call.agent}
        for reply in (self.example, self.counterexample):
            agents.update(reply.handoffs if reply else ())
        return agents


HOLDOUT = "holdout"


def tag_key(tag: str) -> str:
    return tag.strip().casefold()


def has_tag(tags: Iterable[str], *wanted: str) -> bool:
    """Tell whether any of the wanted tags is among these, in any letter case."""
    return not set(map(tag_key, wanted)).isdisjoint(map(tag_key, tags))


Treatment = Literal["replay", "live"]


def treatment(case: Case, chosen: str | None) -> Treatment | None:
    """Return how the case is played under the user's choice of tools, or None if it may not run until there is one."""
    has_tools = "tools" in case.model_fields_set
    if chosen is None:
        return None if case.source or has_tools else "live"
    if chosen == "live" or case.live or expects_state(case):
        return "live"
    checks_outcome = case.state is not None and any(part.custom for part in case.parts)
    return "live" if checks_outcome and not has_tools else "replay"


def expects_state(case: Case) -> bool:
    return any(part.expect_state is not None for part in case.parts)


def credit(case: Case, verdicts: Sequence[Verdict]) -> float | None:
    if not case.checkpoints:
        return None
    outcomes = [{v.outcome for v in verdicts if v.checkpoint == point.name} for point in case.checkpoints]
    return partial_credit(case.checkpoints, [found == {"pass"} for found in outcomes])


def partial_credit(checkpoints: Sequence[Checkpoint], reached: Sequence[bool]) -> float:
    """Return half for the weighted share reached, and half for reaching them all."""
    earned = sum(point.weight for point, done in zip(checkpoints, reached, strict=True) if done)
    return (earned / sum(point.weight for point in checkpoints) + all(reached)) / 2
