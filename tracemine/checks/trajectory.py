"""Checks on what the agent did. Each returns why it fails, or None."""

import re
from collections.abc import Sequence

from tracemine.checks.evidence import Evidence, UndecidedError
from tracemine.checks.forbidden import forbidden_calls, require_spelling, tools_of
from tracemine.checks.matching import difference, is_subset, name_matches, shown
from tracemine.checks.names import forbids
from tracemine.models.case import CallPattern, Checks, RequiredCall
from tracemine.models.conversation import ToolCall, calls_in
from tracemine.text import count, decoded, excerpt
from tracemine.traces.arguments import is_generated, leaves


def fits(pattern: CallPattern, call: ToolCall) -> bool:
    """Tell whether a call is one that the pattern describes, whether or not it succeeded."""
    return name_matches(pattern.name, call.name) and _mismatch(pattern, call) is None


class Pairing:
    """Gives each successful call to at most one requirement, meeting as many as any choice could."""

    def __init__(self, required: Sequence[RequiredCall], seen: Evidence) -> None:
        self._required, self._calls = required, seen.reply.tool_calls
        self._attempts = [[at for at, call in enumerate(self._calls) if fits(want, call)] for want in required]
        self._successes = [[at for at in attempts if not self._calls[at].error] for attempts in self._attempts]
        self._first_successes: dict[str, int] = {}
        """Where each tool first succeeded. The history's calls come before position 0."""
        earlier = calls_in(seen.given)
        for at, call in enumerate((*earlier, *self._calls), -len(earlier)):
            if not call.error:
                self._first_successes.setdefault(call.name, at)
        self._eligible = [
            [at for at in successes if not self._not_yet_called(want, at)]
            for want, successes in zip(required, self._successes, strict=True)
        ]
        self._owners: dict[int, int] = {}
        for index, want in enumerate(required):
            for _ in range(min(_needed(want), len(self._eligible[index]))):
                self._claim(index, set())

    def unclaimed(self) -> list[ToolCall]:
        """Return the successful calls that no requirement accounts for."""
        return [call for at, call in enumerate(self._calls) if not call.error and at not in self._owners]

    def faults(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self._fault, range(len(self._required))))))

    def _claim(self, index: int, tried: set[int]) -> bool:
        """Find one more call for a requirement, moving another requirement to a different call if that helps."""
        for at in sorted(self._eligible[index], key=self._owners.__contains__):
            if at not in tried and self._owners.get(at) != index:
                tried.add(at)
                if at not in self._owners or self._claim(self._owners[at], tried):
                    self._owners[at] = index
                    return True
        return False

    def _not_yet_called(self, want: RequiredCall, position: int) -> list[str]:
        if not want.after:
            return []
        earlier = [name for name, at in self._first_successes.items() if at < position]
        return [first for first in want.after if not any(name_matches(first, name) for name in earlier)]

    def _fault(self, index: int) -> str | None:
        want, attempts = self._required[index], self._attempts[index]
        if (met := list(self._owners.values()).count(index)) < _needed(want):
            return self._shortfall(index, met)
        if want.times is not None and (made := self._made(index)) > want.times:
            return f"{want.name} succeeded {count(made, 'time')}, expected {want.times}"
        if want.max_attempts is not None and len(attempts) > want.max_attempts:
            return f"{want.name} was attempted {count(len(attempts), 'time')}, at most {want.max_attempts} allowed"
        return None

    def _made(self, index: int) -> int:
        """Count a requirement's successes, leaving out those that an equal or narrower requirement asks for."""
        want = self._required[index]
        narrower = {
            other
            for other, rival in enumerate(self._required)
            if other != index and name_matches(want.name, rival.name) and is_subset(want.args or {}, rival.args or {})
        }
        return sum(self._owners.get(at) not in narrower or not want.times for at in self._successes[index])

    def _shortfall(self, index: int, met: int) -> str:
        want = self._required[index]
        if early := [at for at in self._successes[index] if self._not_yet_called(want, at)]:
            return f"{want.name} was called before {', '.join(self._not_yet_called(want, early[0]))} had succeeded"
        if made := len(self._successes[index]):
            return f"{want.name} succeeded {count(made, 'time')}, expected {made + _needed(want) - met}"
        if attempts := self._attempts[index]:
            return f"{want.name} was called but failed: {excerpt(self._calls[attempts[-1]].error, 120)}"
        named = [at for at, call in enumerate(self._calls) if name_matches(want.name, call.name)]
        if spare := [at for at in named if at not in self._owners]:
            return f"{want.name} was called, but {_mismatch(want, self._calls[spare[-1]])}"
        return f"tool not called: {want.name}" + (f" with {excerpt(want.args)}" if named and want.args else "")


def _needed(want: RequiredCall) -> int:
    return 1 if want.times is None else want.times


def _mismatch(pattern: CallPattern, call: ToolCall) -> str | None:
    if pattern.agent and not name_matches(pattern.agent, call.agent or ""):
        return f"by {call.agent or 'an unnamed agent'}, expected {pattern.agent}"
    return difference(pattern.args, decoded(call.args) or {}) if pattern.args else None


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
