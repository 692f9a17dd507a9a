"""What a run's judging may cost, before any agent has answered."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from tracemine.config import JudgeSettings
from tracemine.judge.ask import is_claude
from tracemine.judge.cost import Spend, total
from tracemine.judge.prompt import request_for
from tracemine.models.case import Case
from tracemine.models.conversation import Message, Reply, ToolCall
from tracemine.models.question import Question
from tracemine.text import count, dollars

_TYPICAL_ANSWER = "word " * 120


@dataclass(frozen=True)
class Estimate:
    criteria: int
    low: float | None
    """The cheap model passes everything, and the strict one sees only the spot checks."""
    high: float | None
    """The strict model sees everything too."""

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def lines(self) -> list[str]:
        asked = f"judge: {count(self.criteria, 'verdict')}"
        if self.low is None or self.high is None:
            return [f"{asked}, cost unknown. Give each model's price under [judge.prices] in tracemine.toml."]
        return [
            f"{asked}, from about {dollars(self.low)} if the cheap model passes them all "
            f"to {dollars(self.high)} if all go on to the strict one",
            "Replies that fail a deterministic check, or were judged before, cost nothing.",
        ]


def estimate(plan: Iterable[tuple[Case, int]], settings: JudgeSettings, system: str, *, batch: bool) -> Estimate:
    questions = [
        (Question(criterion=criterion, reference=part.reference, messages=_likely_conversation(case)), trials)
        for case, trials in plan
        for part in case.parts
        for criterion in part.rubric
    ]
    spend = Spend(settings.prices)

    def cost(model: str) -> float | None:
        costs = []
        for question, trials in questions:
            each = spend.expect(request_for(question, model, system), batch=batch and is_claude(model))
            costs.append(None if each is None else each * trials)
        return total(costs)

    criteria = sum(trials for _, trials in questions)
    cheap, strict = cost(settings.cheap), 0 if settings.strict == settings.cheap else cost(settings.strict)
    if cheap is None or strict is None:
        return Estimate(criteria, None, None)
    return Estimate(criteria, cheap + strict * settings.spot_check, cheap + strict)


def _likely_conversation(case: Case) -> tuple[Message, ...]:
    """Return a conversation of about the size that a trial will have: every recording used, and a reply a turn."""
    calls = tuple(ToolCall(name=tool.name, args=tool.args, result=tool.result) for tool in case.tools)
    recorded = case.example or case.counterexample or Reply()
    said = [text for text in (case.input, *(turn.input for turn in case.turns)) if text is not None]
    said += [case.user.goal] * (case.user.max_turns - len(said)) if case.user else []
    answer = Message(role="assistant", content=max(recorded.output or "", _TYPICAL_ANSWER, key=len))
    turns = (message for text in said for message in (Message(role="user", content=text), answer))
    return (*case.history, *turns, Message(role="assistant", tool_calls=calls or recorded.tool_calls))
