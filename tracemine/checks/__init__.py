"""Pure rules that grade a reply. To add one, write a subclass of Check in answer.py or trajectory.py."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field, create_model

from tracemine.checks import answer, outcome, trajectory
from tracemine.checks.base import Check, Evidence, UndecidedError
from tracemine.checks.forbidden import CallPattern
from tracemine.models.base import Strict
from tracemine.models.conversation import Message, Reply
from tracemine.models.run import ERROR, CheckKind, Verdict

_MODULES = [module.__name__ for module in (answer, trajectory, outcome)]
CHECKS = {check.key: check for check in sorted(Check.defined, key=lambda check: _MODULES.index(check.__module__))}
"""Every check by its key, in the order in which a case is written."""

if TYPE_CHECKING:

    class _Keys(Strict):
        """What mypy knows of the keys that other code reads by name. A new check needs no line here."""

        must_include: tuple[str, ...] = ()
        must_not_include: tuple[str, ...] = ()
        must_be_json: bool | dict[str, Any] = False
        allow_fence: bool = False
        rubric: tuple[str, ...] = ()
        reference: str | None = None
        must_call: tuple[trajectory.RequiredCall, ...] = ()
        must_not_call: tuple[CallPattern, ...] = ()
        max_tool_calls: int | None = None
        max_cost: float | None = None
        max_seconds: float | None = None
        expect_state: dict[str, Any] | None = None
        may_change: tuple[str, ...] = ()
        custom: tuple[str, ...] = ()
        known_names: tuple[str, ...] = ()

else:
    _fields = {key: (c.value_type, Field(c.default, description=c.__doc__)) for key, c in CHECKS.items()}
    _Keys = create_model("_Keys", __base__=Strict, **_fields)


class Checks(_Keys):
    """A value for each check: those of a case, of one turn or of a checkpoint."""

    is_whole: ClassVar[bool] = False
    """They are a case's own, so the default tool budget applies."""

    @property
    def tool_budget(self) -> int:
        return trajectory.DEFAULT_MAX_TOOL_CALLS if self.max_tool_calls is None else self.max_tool_calls

    @property
    def written(self) -> list[Check[Any]]:
        """The checks that are written down here. The default tool budget is not one."""
        present = [check(self) for check in _among(frozenset(self.model_fields_set))]
        return [check for check in present if check.is_set]

    @property
    def named_checks(self) -> list[str]:
        return [check.key for check in self.written]

    def evidence(self, reply: Reply, given: Sequence[Message]) -> Evidence:
        return Evidence(reply, given, None, self.known_names)


@lru_cache(maxsize=1024)
def _among(keys: frozenset[str]) -> list[type[Check[Any]]]:
    return [check for key, check in CHECKS.items() if key in keys and not check.qualifies]


def holding(*what: str) -> list[str]:
    """Return the keys of the checks whose values are of these sorts."""
    return [key for key, check in CHECKS.items() if check.holds in what]


def prohibitions(checks: Checks) -> list[str]:
    """Return the written checks that an unseen call could break."""
    return [check.key for check in checks.written if check.needs_list_of == "calls" or check.forbidden_tools]


def forbidden_names(checks: Checks) -> dict[str, Sequence[str]]:
    """Return, by check, the patterns of the tools that it may forbid."""
    return {check.key: check.forbidden_tools for check in checks.written}


def limits_calls(checks: Checks) -> bool:
    return any(check.limits_calls for check in checks.written)


def check_reply(checks: Checks, reply: Reply, given: Sequence[Message]) -> list[Verdict]:
    """Return a verdict for each written check that a reply can settle, and for a case its tool budget."""
    applied = [check for check in checks.written if not check.needs_a_run]
    if checks.is_whole and checks.max_tool_calls is None:
        applied.append(trajectory.MaxToolCalls(checks))
    seen = checks.evidence(reply, given)
    return [_graded(check, seen) for check in sorted(applied, key=lambda check: _REPORTED[check.key])]


# What was done is reported before what was said about it.
_REPORTED = {key: (c.kind != "trajectory", not c.forbids_an_attempt, at) for at, (key, c) in enumerate(CHECKS.items())}


def check_state(checks: Checks, before: Any, after: Any) -> Verdict:
    check = outcome.ExpectState(checks)
    return _verdict(check, check.fault_in(before, after))


def _graded(check: Check[Any], seen: Evidence) -> Verdict:
    try:
        return _verdict(check, check.fault(seen))
    except (UndecidedError, RecursionError) as error:
        reason = str(error) if isinstance(error, UndecidedError) else "the reply is nested too deeply to check"
        return Verdict(check=check.key, kind=check.kind, outcome="error", reason=reason, graded_by=ERROR)


def _verdict(check: Check[Any], fault: str | None) -> Verdict:
    if fault:
        return Verdict(check=check.key, kind=check.kind, outcome="fail", reason=fault)
    return _passed(check.key, check.kind)


@cache
def _passed(check: str, kind: CheckKind) -> Verdict:
    return Verdict(check=check, kind=kind, outcome="pass")
