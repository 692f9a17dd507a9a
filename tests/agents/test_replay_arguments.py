"""`@replayable` records what the model passed, and nothing that the program added."""

import json

import pytest

from tests.support import query, tracemine
from tests.support.running import cases, python_agent
from tracemine.replay import replayable

PRELUDE = """
import dataclasses, datetime, enum, typing
from typing import Annotated
from pydantic import BaseModel, Field
from tracemine.replay import replayable

COOKIE = "plum-walrus-7"

@dataclasses.dataclass
class RunContext:
    deps: object

@dataclasses.dataclass
class ShopDeps:
    visitor: str = COOKIE

class RunnableConfig(typing.TypedDict): ...
class InjectedToolArg: ...
class InjectedVisitor(InjectedToolArg): ...

class Connection:
    def __repr__(self): return COOKIE

class Visit(BaseModel):
    cookie: str = COOKIE

class Refund(BaseModel):
    order: str
    on: datetime.date

Speed = enum.Enum("Speed", {"FAST": "fast"})
"""


def recorded(parameters, passed, options="", future=""):
    tool = f"@replayable({options})\ndef tool({parameters}): ...\n"
    python_agent(f'{future}{PRELUDE}{tool}def answer(request): return {{"output": tool({passed})}}', 'tools = "replay"')
    cases({"tools": [{"name": "tool", "result": "ok"}]})
    tracemine("run")
    [(record,)] = query("SELECT record FROM trials")
    assert "walrus" not in record
    return json.loads(record)["reply"]["tool_calls"][0]["args"]


@pytest.mark.parametrize(
    ("parameter", "passed"),
    [
        ("wrapper", "RunContext(COOKIE)"),
        ("shop", "ShopDeps()"),
        ("settings: RunnableConfig", "{'configurable': COOKIE}"),
        ("who: Annotated[str, InjectedToolArg]", "COOKIE"),
        ("who: Annotated[str, InjectedVisitor()]", "COOKIE"),
        ("runtime_of: 'ToolRuntime | None'", "{'a': COOKIE}"),
        ("ctx", "COOKIE"),
        ("context", "{'visitor': COOKIE}"),
        ("session", "Visit()"),
        ("request", "Visit()"),
        ("db", "Connection()"),
        ("things", "[1, Connection()]"),
        ("**more", "tool_context={'visitor': COOKIE}"),
        ("dsn=COOKIE", ""),
        ("extra={'visitor': COOKIE}", ""),
    ],
)
def test_what_the_program_adds_is_left_out(parameter, passed):
    assert recorded(f"order, {parameter}", f"'7', {passed}") == {"order": "7"}


def test_postponed_annotations_are_read_too():
    parameters, future = "order, who: Annotated[str, InjectedVisitor]", "from __future__ import annotations"

    assert recorded(parameters, "'7', COOKIE", future=future) == {"order": "7"}


def test_what_the_model_passes_is_recorded():
    parameters = "context, state, request: Refund, speed: Annotated[Speed, Field(description='Context')], n=3, to='USD'"
    passed = "'some text', ['CA'], Refund(order='7', on='2027-01-02'), Speed.FAST"

    assert recorded(parameters, passed) == {
        "context": "some text",
        "state": ["CA"],
        "request": {"order": "7", "on": "2027-01-02"},
        "speed": "fast",
        "n": 3,
        "to": "USD",
    }


def test_an_argument_can_be_named_either_way():
    options = "ignore=['tenant'], record='state'"

    assert recorded("tenant, state", "COOKIE, {'open': True}", options) == {"state": {"open": True}}
    with pytest.raises(TypeError, match="no argument tenent"):
        replayable(ignore=["tenent"])(lambda tenant: None)
