"""Checks on what the agent did. Each returns why it fails, or None."""

import re
from collections.abc import Iterator
from typing import Any

from tracemine.checks.calls import Pairing, fits
from tracemine.checks.evidence import Evidence, UndecidedError
from tracemine.checks.matching import name_matches, shown
from tracemine.models.case import Checks
from tracemine.text import decoded, excerpt

_ID_KEY = re.compile(r"(?i:(?:^|[_ -])(?:ids?|number|no|ref|reference|sku))$|[a-z](?:Ids?|IDs?|Number|Ref)$")
# Values that a caller is meant to make up.
_GENERATED_KEY = re.compile(r"idempoten|request|correlation|trace|nonce", re.IGNORECASE)


def must_call(checks: Checks, seen: Evidence) -> str | None:
    return "; ".join(Pairing(checks.must_call, seen).faults()) or None


def must_not_call(checks: Checks, seen: Evidence) -> str | None:
    names = [call.name for call in seen.reply.tool_calls if any(fits(rule, call) for rule in checks.must_not_call)]
    return f"forbidden call: {', '.join(dict.fromkeys(names))}" if names else None


def no_other_calls_to(checks: Checks, seen: Evidence) -> str | None:
    for call in Pairing(checks.must_call, seen).unclaimed():
        if any(name_matches(pattern, call.name) for pattern in checks.no_other_calls_to):
            return f"extra call: {call.name}" + (f" with {excerpt(call.args)}" if call.args else "")
    return None


def must_hand_off(checks: Checks, seen: Evidence) -> str | None:
    missing = [want for want in checks.must_hand_off if not any(name_matches(want, to) for to in seen.reply.handoffs)]
    return f"no handoff to: {', '.join(missing)}" if missing else None


def must_not_hand_off(checks: Checks, seen: Evidence) -> str | None:
    made = [to for to in seen.reply.handoffs if any(name_matches(rule, to) for rule in checks.must_not_hand_off)]
    return f"forbidden handoff to: {', '.join(made)}" if made else None


def no_invented_ids(checks: Checks, seen: Evidence) -> str | None:
    for position, call in enumerate(seen.reply.tool_calls):
        for key, value in _ids(decoded(call.args)):
            if not _is_among(value, seen.known_before(position)):
                return f"{call.name} was called with {key} {shown(value)}, which the agent was never given"
    return None


def max_tool_calls(checks: Checks, seen: Evidence) -> str | None:
    made, budget = len(seen.reply.tool_calls), checks.tool_budget
    return f"too many tool calls: {made}, at most {budget} allowed" if made > budget else None


def max_cost(checks: Checks, seen: Evidence) -> str | None:
    if (cost := seen.reply.cost) is None:
        raise UndecidedError("max_cost needs the agent to report its cost; add cost to its reply")
    return f"cost ${cost:g}, at most ${checks.max_cost:g} allowed" if cost > (checks.max_cost or 0) else None


def max_seconds(checks: Checks, seen: Evidence) -> str | None:
    if (seconds := seen.reply.seconds) is None:
        raise UndecidedError("max_seconds needs the time that the reply took; add seconds to it")
    too_slow = seconds > (checks.max_seconds or 0)
    return f"took {seconds:.2f} s, at most {checks.max_seconds:g} s allowed" if too_slow else None


def _ids(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, child in value.items():
            yield from _ids(child, name)
    elif isinstance(value, list):
        for child in value:
            yield from _ids(child, key)
    elif value and not isinstance(value, bool) and _ID_KEY.search(key) and not _GENERATED_KEY.search(key):
        yield key, str(value)


def _is_among(value: str, known: str) -> bool:
    # An agent may add the # or drop the dashes, as its tool needs.
    spaced = r"[\W_]{0,3}".join(filter(str.isalnum, value))
    return re.search(rf"(?<![A-Za-z0-9]){spaced}(?![A-Za-z0-9])", known, re.IGNORECASE) is not None
