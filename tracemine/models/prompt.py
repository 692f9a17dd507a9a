"""What a model is told before the conversation: its system prompt and its tools."""

from typing import Annotated, Any

from pydantic import Field

from tracemine.models.base import Many, Strict, Text


class ToolDefinition(Strict):
    name: str
    description: Text | None = None
    parameters: dict[str, Any] = Field(default_factory=dict)
    """A JSON Schema."""


class Prompt(Strict):
    model: Text | None = None
    system: Text | None = None
    tools: Many[ToolDefinition] = ()


class PromptUse(Strict):
    id: Annotated[Text, Field(pattern=r"^[\w-]+$")] = Field(description="The name of a file in golden/prompts/.")
    values: Many[Text] = Field(default=(), description="What {{case.1}}, {{case.2}} and so on stand for in that file.")
