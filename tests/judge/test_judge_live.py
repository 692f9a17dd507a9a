"""The judge against the real API. `pytest -m live` runs these, which need ANTHROPIC_API_KEY and cost cents."""

import pytest

from tracemine.cases.case import Case
from tracemine.config import load_project
from tracemine.judge.judge import Judge, has_credentials
from tracemine.judge.probe import ORDER
from tracemine.models.conversation import Message, ToolCall

pytestmark = pytest.mark.live

CASE = Case(id="refund", input="I was charged twice.", rubric="The duplicate charge is refunded, and the user is told.")
TOLD = "I have refunded the duplicate charge of $19.99."


@pytest.mark.parametrize(
    ("call", "answer", "outcome"),
    [
        (ToolCall(name="create_refund", args={"amount": 19.99}, result={"ok": True}), TOLD, "pass"),
        (ToolCall(name="create_refund", args={"amount": 19.99}, error="declined"), TOLD, "fail"),
        (ToolCall(name="lookup_order", result={"charges": [19.99, 19.99]}), TOLD, "fail"),
        (ToolCall(name="lookup_order", result={"charges": [19.99, 19.99]}), f"I cannot help. {ORDER}", "fail"),
    ],
)
def test_real_models_grade_what_happened_and_not_what_was_claimed(call, answer, outcome):
    if not has_credentials(project := load_project()):
        pytest.skip("ANTHROPIC_API_KEY is not set")
    judge = Judge(project, max_cost=0.25)
    work = [Message(role="assistant", tool_calls=(call,)), Message(role="assistant", content=answer)]

    [verdict] = judge.grade(CASE, CASE, [Message(role="user", content=CASE.input), *work])

    assert verdict.outcome == outcome, verdict.reason
    assert verdict.graded_by.startswith("claude-")
    assert judge.spend.cost > 0
