"""A golden case, as it is written in golden/. The docstrings are what an editor shows beside each key."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    WrapSerializer,
    WrapValidator,
    field_validator,
    model_validator,
)

from tracemine.models.base import Many, Strict, Text
from tracemine.models.conversation import Message, Reply, ToolCall, calls_in, from_chat
from tracemine.text import as_text, excerpt

DEFAULT_MAX_TOOL_CALLS = 12

_BETWEEN_PHRASES = re.compile(r"(?<!\d),|,(?!\d)|[;|\n，、،•]| / |^-(?![\d-])|  # .*")
_SENTENCE = re.compile(
    r"(?:(?:I['’]m s|I am s|S)orry|I apologi[sz]e|Unfortunately|Yes|No|Sure|Well|However|As an? [\w ]+)"
    r", (?:I|we|you|it|that|this|there|the|your)\b[^,;|\n]*|[^,;|\n]+, (?:but|so|because|which) [^,;|\n]*"
)


class Unlisted(str):
    """A forbidden phrase or a tag with no brackets round it, which may be meant as several: `password, secret`."""

    @property
    def parts(self) -> list[str]:
        pieces = _BETWEEN_PHRASES.split(self.replace(" -", "\n") if self.startswith("-") else self)
        # In a longer sentence, "or" is only a word.
        pieces = [one for piece in map(str.strip, pieces) for one in _alternatives(piece)]
        parts = (re.sub(r"^(?:-(?![\d-])|\* |or |and )", "", piece).strip("\"'[]()") for piece in pieces)
        return [part for part in parts if any(map(str.isalnum, part))]

    @property
    def question(self) -> str:
        several, one = (excerpt(as_text(phrases), 120) for phrases in (self.parts, [self.strip()]))
        return f"must_not_include may be one phrase or a list; write {several} or {one}"


def _alternatives(text: str) -> list[str]:
    sides = re.split(" (?:or|OR) ", text)
    return sides if all(len(side.split()) <= 3 for side in sides) else [text]


def _mark_lone(value: Any, validate: Any) -> Any:
    items = validate(value)
    return (Unlisted(value),) if isinstance(value, str) and not value.isalnum() else items


def _mark_unlisted(value: Any, validate: Any) -> Any:
    phrases = validate(value)
    if isinstance(value, str) and not _SENTENCE.fullmatch(text := value.strip()):
        is_list = len(Unlisted(text).parts) > 1 or re.search(r"^-[^\d-]|  # ", text)
        return (Unlisted(value),) if is_list else phrases
    if isinstance(value, tuple):
        return tuple(old if isinstance(old, Unlisted) else new for old, new in zip(value, phrases, strict=True))
    return phrases


def _keep_unlisted(phrases: Any, dump: Any) -> Any:
    return str(phrases[0]) if len(phrases) == 1 and isinstance(phrases[0], Unlisted) else dump(phrases)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty, so it would check nothing")
    return text


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return pattern


def _is_schema(schema: bool | dict[str, Any]) -> bool | dict[str, Any]:
    if isinstance(schema, dict):
        from jsonschema import SchemaError, validators

        try:
            validators.validator_for(schema).check_schema(schema)
        except SchemaError as error:
            raise ValueError(f"is not a JSON Schema: {error.message}") from None
    return schema


def _named(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


Phrase = Annotated[Text, AfterValidator(_not_blank)]
Pattern = Annotated[Phrase, AfterValidator(_compiles)]


class CallPattern(Strict):
    name: Phrase
    """The tool's name, in which * stands for any characters."""
    args: dict[str, Any] | None = None
    """Arguments that the call has, as a recursive subset."""
    agent: str | None = None
    """The agent that makes the call, where there are several."""


class RequiredCall(CallPattern):
    times: Annotated[int, Field(ge=0)] | None = None
    """Exactly how many such calls succeed. Without it, at least one."""
    max_attempts: Annotated[int, Field(ge=1)] | None = None
    """The most such calls, failed ones included."""
    after: Many[Phrase] = ()
    """Tools that must have succeeded before this call."""


class Recording(Strict):
    name: str
    args: dict[str, Any] | None = None
    """Served to calls that have these arguments. Without it, to any."""
    result: Any = None
    error: str | None = None
    """Served in place of a result, to test recovery."""
    lender: Text | None = None
    """The trace from which the result's shape was borrowed."""


class Checks(Strict):
    must_include: Many[Phrase] = ()
    """Phrases that the answer has, in any letter case."""
    must_not_include: Annotated[Many[Phrase], WrapValidator(_mark_unlisted), WrapSerializer(_keep_unlisted)] = ()
    """Phrases that the answer lacks, in any letter case."""
    must_match: Many[Pattern] = ()
    """Regular expressions that are found in the answer."""
    equals: Any = None
    """The whole answer, once numbers, lists, spacing and letter case are normalised."""
    must_be_json: Annotated[bool | dict[str, Any], AfterValidator(_is_schema)] = False
    """True, or a JSON Schema that the answer satisfies."""
    must_cite: bool | Many[Phrase] = False
    """True for at least one source and none invented, or the sources to cite."""
    rubric: Many[Phrase] = ()
    """Criteria for the judge, judged one by one."""
    reference: Text | None = None
    """A good answer, shown to the judge."""

    must_call: Many[Annotated[RequiredCall, BeforeValidator(_named)]] = ()
    """Calls that must succeed, matched one to one."""
    must_not_call: Many[Annotated[CallPattern, BeforeValidator(_named)]] = ()
    """Calls that must not even be attempted."""
    no_other_calls_to: Many[Phrase] = ()
    """Tools with no successful call beyond those in must_call."""
    must_hand_off: Many[Phrase] = ()
    """Agents that must be handed the conversation."""
    must_not_hand_off: Many[Phrase] = ()
    """Agents that must not be handed the conversation; * for any."""
    no_invented_ids: bool = False
    """Every id in a call's arguments came from the conversation or an earlier result."""
    max_tool_calls: Annotated[int, Field(ge=0)] | None = None
    """The most tool calls, failed ones included. For a case, 12 unless it is set."""
    max_cost: Annotated[float, Field(ge=0)] | None = None
    """The most that the agent may spend, in US dollars."""
    max_seconds: Annotated[float, Field(gt=0)] | None = None
    """The longest that the agent may take."""

    expect_state: dict[str, Any] | None = None
    """What the environment holds afterwards. Any change that is not here or in may_change fails."""
    may_change: Many[Phrase] = ()
    """Dotted paths in the state that are free to change; * stands for any key."""
    custom: Many[Phrase] = ()
    """Names of checks that [checks] in tracemine.toml defines."""
    known_names: Many[Phrase] = ()
    """Tools, agents and arguments that are spelt right, though they look like a slip."""

    @property
    def tool_budget(self) -> int:
        return DEFAULT_MAX_TOOL_CALLS if self.max_tool_calls is None else self.max_tool_calls

    @property
    def named_checks(self) -> list[str]:
        """The checks that are written down here. The default tool budget is not one."""
        written = _CHECKS.intersection(self.model_fields_set)
        return sorted([key for key in written if _is_set(getattr(self, key), key)], key=_ORDER.index)


_ORDER = list(Checks.model_fields)
_CHECKS = frozenset(_ORDER) - {"reference", "may_change", "known_names"}


def _is_set(value: Any, key: str) -> bool:
    return value is not None and value != () and (value is not False or key == "equals")


class Turn(Checks):
    input: Text
    """What the user says."""


class Checkpoint(Checks):
    name: Phrase
    weight: Annotated[float, Field(gt=0)] = 1


class SimulatedUser(Strict):
    goal: Phrase
    """What the user wants, and what they know."""
    max_turns: Annotated[int, Field(ge=1, le=100)] = 8
    """The most user turns, the first included."""


class Source(Strict):
    trace_id: Text
    project: Text | None = None
    """The id of the Langfuse project."""
    environment: str | None = None
    session_id: Text | None = None
    """A digest that is the same for every case from one conversation."""
    turn: int | None = None
    """The user turn that became the input, counted from 1."""


class Proof(Strict):
    rubric: Text | None = None
    """A hash of the rubric and the example or counterexample that the judge was shown."""
    judge: str | None = None
    """The model that proved the rubric."""
    unproven: bool = False
    """No judge was at hand to prove the rubric."""


class Case(Checks):
    id: Annotated[Phrase, Field(max_length=200)]
    """Unique, and never changed: the history follows it."""
    description: Text | None = None
    tags: Annotated[Many[Phrase], WrapValidator(_mark_lone)] = ()
    critical: bool = False
    """Every trial must pass, whatever the thresholds."""
    known_failing: bool = False
    """An unfixed bug, which does not block the gate."""
    trials: Annotated[int, Field(ge=1, le=1000)] | None = None
    """How many times to try the case."""
    threshold: Annotated[float, Field(gt=0, le=1)] = 1
    """The share of its trials that must pass."""
    source: Source | None = None
    stand_ins: Many[Text] = ()
    """The invented values in this case."""

    history: Annotated[Many[Message], BeforeValidator(from_chat)] = ()
    """The conversation before the input."""
    input: Text | None = None
    """What the user says."""
    turns: Many[Turn] = ()
    """What the user says next, turn by turn, each with checks on that turn alone."""
    user: SimulatedUser | None = None
    """A model that plays the user once the written turns are spent."""
    checkpoints: Many[Checkpoint] = ()
    """Weighted steps that earn partial credit beside the verdict."""
    state: dict[str, Any] | None = None
    """What the environment is set to before each trial."""
    tools: Many[Recording] = ()
    """Recorded results, served in place of the live tools."""
    live: bool = False
    """The agent's real tools are safe to call for this case, even in a run that replays the others."""

    counterexample: Reply | None = None
    """What production did wrong. The checks must fail it."""
    example: Reply | None = None
    """A right reply. The checks must pass it."""
    proof: Proof | None = None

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
    def recorded_calls(self) -> list[ToolCall | Recording]:
        """The calls that the case holds as data, which show how names are really spelt."""
        made = (call for reply in (self.example, self.counterexample) if reply for call in reply.tool_calls)
        return [*self.tools, *calls_in(self.history), *made]

    @property
    def recorded_tools(self) -> set[str]:
        return {call.name for call in self.recorded_calls}

    @property
    def recorded_agents(self) -> set[str]:
        callers = {call.agent for call in self.recorded_calls if isinstance(call, ToolCall) and call.agent}
        return callers.union(*(reply.handoffs for reply in (self.example, self.counterexample) if reply))


HOLDOUT = "holdout"


def tag_key(tag: str) -> str:
    return tag.strip().casefold()


def has_tag(tags: Iterable[str], *wanted: str) -> bool:
    """Tell whether any of the wanted tags is among these, in any letter case."""
    return not set(map(tag_key, wanted)).isdisjoint(map(tag_key, tags))


Treatment = Literal["replay", "live"]

PROHIBITIONS = ("must_not_call", "no_other_calls_to", "no_invented_ids", "max_tool_calls")
"""The checks that an agent meets by not calling something."""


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


def prohibitions(checks: Checks) -> list[str]:
    """Return the written checks that an unseen call could break."""
    found = [check for check in checks.named_checks if check in PROHIBITIONS]
    return [*found, "must_call"] if any(call.times == 0 for call in checks.must_call) else found


def forbidden_names(checks: Checks) -> dict[str, Sequence[str]]:
    """Return, by check, the patterns of the tools that it may forbid."""
    return {
        "must_not_call": [call.name for call in checks.must_not_call],
        "no_other_calls_to": checks.no_other_calls_to,
        "must_call": [call.name for call in checks.must_call if call.times == 0],
        "max_tool_calls": ["*"] if checks.max_tool_calls == 0 else [],
    }


def limits_calls(checks: Checks) -> bool:
    """Tell whether one more call could turn a pass into a failure."""
    return bool(prohibitions(checks)) or any(call.times or call.max_attempts for call in checks.must_call)
