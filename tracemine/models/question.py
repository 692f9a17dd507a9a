"""What the judge is asked, what a model answers, and what a person answers."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from tracemine.models.base import Strict, Text
from tracemine.models.conversation import Message


def _lowered(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


# Structured output does not guarantee the letter case of an enum's values.
AnyCase = BeforeValidator(_lowered)
PassOrFail = Annotated[Literal["pass", "fail"], AnyCase]


class Question(Strict):
    """One criterion about one conversation."""

    criterion: str
    reference: str | None = None
    earlier: tuple[Message, ...] = ()
    """Context, which the agent under test is not graded on."""
    messages: tuple[Message, ...]


class Opinion(Strict):
    reason: str
    verdict: PassOrFail
    confidence: Annotated[Literal["high", "low"], AnyCase]


class Review(Strict):
    """A person's answer to a question."""

    id: str
    """The question's key in the history where it was reviewed."""
    verdict: PassOrFail
    case_id: Text
    note: str = ""
    question: Question


Fitness = Literal["fit to gate", "unfit", "too few labels"]
