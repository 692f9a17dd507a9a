"""Checks on what the agent did. Each returns why it fails, or None."""

import re

from tracemine.checks.calls import Pairing
from tracemine.checks.evidence import Evidence, UndecidedError
from tracemine.checks.forbidden import forbidden_calls, require_spelling, tools_of
from tracemine.checks.matching import name_matches, shown
from tracemine.checks.names import forbids
from tracemine.models.case import Checks
from tracemine.text import excerpt
from tracemine.traces.arguments import is_generated, leaves

_ID_KEY = re.compile(r"(?i:(?:^|[_ -])(?:ids?|number|no|ref|reference|sku))$|[a-z](?:Ids?|IDs?|Number|Ref)$")


def must_call(checks: Checks, seen: Evidence) -> str | None:
    if faults := Pairing(checks.must_call, seen).faults():
        return "; ".join(faults)
    if never := [want for want in checks.must_call if want.times == 0 and not want.after]:
        return _forbidden(forbidden_calls(never, [call for call in seen.reply.tool_calls if not call.error], seen))
    return None


def must_not_call(checks: Checks, seen: Evidence) -> str | None:
    return _forbidden(forbidden_calls(checks.must_not_call, seen.reply.tool_calls, seen))


def _forbidden(names: list[str]) -> str | None:
    return f"forbidden call: {', '.join(names)}" if names else None


def no_other_calls_to(checks: Checks, seen: Evidence) -> str | None:
    for call in Pairing(checks.must_call, seen).unclaimed():
        if any(forbids(pattern, call.name) for pattern in checks.no_other_calls_to):
            return f"extra call: {call.name}" + (f" with {excerpt(call.args)}" if call.args else "")
    require_spelling(checks.no_other_calls_to, tools_of(seen), seen)
    return None


def must_hand_off(checks: Checks, seen: Evidence) -> str | None:
    missing = [want for want in checks.must_hand_off if not any(name_matches(want, to) for to in seen.reply.handoffs)]
    return f"no handoff to: {', '.join(missing)}" if missing else None


def must_not_hand_off(checks: Checks, seen: Evidence) -> str | None:
    made = [to for to in seen.reply.handoffs if any(forbids(rule, to) for rule in checks.must_not_hand_off)]
    if not made:
        require_spelling(checks.must_not_hand_off, seen.reply.handoffs, seen)
    return f"forbidden handoff to: {', '.join(made)}" if made else None


def no_invented_ids(checks: Checks, seen: Evidence) -> str | None:
    told = seen.told()
    for call in seen.reply.tool_calls:
        ids = ((key, str(value)) for key, value in leaves(call.args) if value and _ID_KEY.search(key))
        for key, value in ids:
            # An agent may add the # or drop the dashes, as its tool needs.
            if not is_generated(key) and not told.has(value, any_punctuation=True):
                return f"{call.name} was called with {key} {shown(value)}, which the agent was never given"
        told.add(call.result)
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
