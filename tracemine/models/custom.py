"""A user's own check: a decorated function, and what it is shown of a trial."""

import dis
import inspect
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from types import CodeType, SimpleNamespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tracemine.models.conversation import Message, ToolCall


class NeedsEnvironment(BaseException):
    """A check read the state where there is none. Not an Exception, so that the check's own `except` lets it by."""


@dataclass(frozen=True)
class Answer:
    """What the agent said and did in a trial, or in one turn for that turn's checks."""

    output: str = ""
    tool_calls: tuple["ToolCall", ...] = ()
    messages: tuple["Message", ...] = ()
    """The whole conversation, this answer included."""
    states: tuple[Any, Any] | None = field(default=(None, None), repr=False)
    """The environment before and after. None for a case's example or counterexample, which no trial gave."""

    @property
    def input(self) -> str:
        """What the user said last."""
        return next((said.content or "" for said in reversed(self.messages) if said.role == "user"), "")

    @property
    def state_before(self) -> Any:
        return self._state(0)

    @property
    def state(self) -> Any:
        return self._state(1)

    def _state(self, at: int) -> Any:
        if self.states is None:
            raise NeedsEnvironment
        return self.states[at]


Finding = bool | str | None
CheckFunction = Callable[[Answer], Finding | Awaitable[Finding]]


class UserCheck(str):
    """A name that carries its function, so that it stands in a case's `custom` as any other name does."""

    function: CheckFunction

    def __new__(cls, name: str, function: CheckFunction | None = None) -> "UserCheck":
        self = super().__new__(cls, name)
        if function:
            self.function, self.__doc__ = function, function.__doc__
        return self

    def __call__(self, answer: Answer) -> Finding | Awaitable[Finding]:
        return self.function(answer)

    def respond(self, request: dict[str, Any]) -> Any:
        """Answer as a check that takes a dict would. `passed` is None if it needs states and was given none."""
        call, message = _readers()
        answer = Answer(
            request["output"] or "",
            tuple(map(call, request["tool_calls"])),
            tuple(map(message, request["messages"])),
            (request["state_before"], request["state"]) if "state" in request else None,
        )
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        try:
            found = self.function(answer)
        except (AssertionError, NeedsEnvironment) as raised:
            return _reply(raised, code)
        return _awaited(found, code) if inspect.isawaitable(found) else _reply(found, code)


@cache
def _readers() -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
    """Return what makes a call and a message. A project's interpreter may lack what our models need."""
    try:
        from tracemine.models.conversation import Message, ToolCall
    except Exception:
        return _with_attributes, _with_attributes
    return ToolCall.model_validate, Message.model_validate


def _with_attributes(fields: dict[str, Any]) -> Any:
    return SimpleNamespace(**fields | {"tool_calls": tuple(map(_with_attributes, fields.get("tool_calls", ())))})


def check(function: CheckFunction) -> UserCheck:
    """Make a function of an Answer, sync or async, a check under its own name.

    It fails by returning False or the reason, or by a failed `assert`. It passes by returning True, or by ending
    without one of its own ways to fail.
    """
    return UserCheck(getattr(function, "__name__", type(function).__name__), function)


def keep_functions(value: Any, validate: Callable[[Any], Any]) -> Any:
    """Validate a check's name without reducing a UserCheck to plain text."""
    if callable(value) and not isinstance(value, UserCheck):
        raise ValueError("is a function; decorate it with @tracemine.check")
    return value if isinstance(value, UserCheck) else validate(value)


async def _awaited(pending: Awaitable[Finding], code: CodeType | None) -> dict[str, Any]:
    try:
        return _reply(await pending, code)
    except (AssertionError, NeedsEnvironment) as raised:
        return _reply(raised, code)


@cache
def _passes_by_none(code: CodeType) -> bool:
    """Tell whether a function is written to end with no value, and has an `assert` or a `return` to fail by.

    Otherwise None comes of a forgotten `return`, or of a search that found nothing.
    """
    endings = []
    for before, step in pairwise(dis.get_instructions(code)):
        is_literal = before.opname.endswith(("LOAD_CONST", "CONSTANT"))
        if step.opname == "RETURN_CONST":
            endings.append(step.argval)
        elif step.opname in ("RETURN_VALUE", "JUMP_FORWARD") and is_literal:
            endings.append(before.argval)
        elif step.opname in ("RETURN_VALUE", "RAISE_VARARGS"):
            endings.append(False)
    return None in endings and any(ending not in (None, True) for ending in endings)


def _reply(found: object, code: CodeType | None) -> dict[str, Any]:
    match found:
        case NeedsEnvironment():
            return {"passed": None}
        case None if sys.flags.optimize:
            raise TypeError("python -O skips asserts, so a check must return True to pass")
        case None if not (code and _passes_by_none(code)):
            raise TypeError("it returned None, which may be a slip; return True to pass and False to fail")
        case None | bool():
            return {"passed": found is not False}
        case _ if (numpy := sys.modules.get("numpy")) and isinstance(found, numpy.bool_):
            return {"passed": bool(found)}
        case AssertionError():
            return {"passed": False, "reason": str(found)}
        case str() if found.strip():
            return {"passed": False, "reason": found}
    kind = "blank text" if isinstance(found, str) else type(found).__name__
    raise TypeError(f"a check returns True, False or the reason that it fails, not {kind}")
