"""How a case's tools are treated in a run, and which of its checks rest on knowing every call."""

from collections.abc import Sequence
from typing import Literal

from tracemine.models.case import Case, Checks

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
