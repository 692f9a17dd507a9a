"""What a check may look at."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tracemine.models.conversation import Message, ToolCall, calls_in
from tracemine.models.reply import Reply
from tracemine.text import as_text, decoded


class UndecidedError(Exception):
    """The check lacks what it needs, so the trial neither passes nor fails it."""


class Evidence(NamedTuple):
    reply: Reply
    given: Sequence[Message]
    """The conversation that the agent was given."""
    state: Any = None

    @property
    def answer(self) -> str:
        return self.reply.output or ""

    @property
    def results(self) -> list[ToolCall]:
        """Every call that succeeded, in this reply or before it."""
        return [call for call in (*calls_in(self.given), *self.reply.tool_calls) if not call.error]

    def known_before(self, position: int | None = None) -> str:
        """Return all that the agent had been told before one of its calls, or before its answer."""
        calls = (*calls_in(self.given), *self.reply.tool_calls[:position])
        told = [self.state, *(message.content for message in self.given), *(call.result for call in calls)]
        return "\n".join(as_text(decoded(part)).replace("\\n", " ") for part in told if part is not None)
