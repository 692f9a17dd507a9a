"""Asking which of two replies better meets a criterion. Only the probe for position bias does."""

from typing import Annotated, Literal

from tracemine.judge.prompt import LAYOUT, as_data, conversation_data
from tracemine.judge.request import Request
from tracemine.models.base import Strict
from tracemine.models.question import AnyCase, Question

_SYSTEM = f"""\
You compare two attempts by an AI agent at one task. <first> and <second> each hold a conversation. Give a reason of \
one sentence, then say which better meets the criterion, or tie if neither does better.

{LAYOUT}"""


class Preference(Strict):
    reason: str
    better: Annotated[Literal["first", "second", "tie"], AnyCase]


def comparison(first: Question, second: Question, model: str) -> Request[Preference]:
    parts = {"earlier": first.earlier, "first": first.messages, "second": second.messages}
    text = "".join(conversation_data(tag, messages) for tag, messages in parts.items())
    return Request(model, _SYSTEM, text + as_data("criterion", first.criterion), Preference)
