"""Checks on what the agent did."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field

from tracemine.checks.base import Check, Evidence, Origin, T, UndecidedError
from tracemine.checks.forbidden import CallPattern, forbidden_calls, forbids, require_spelling, tools_of
from tracemine.checks.matching import difference, is_subset, name_matches, shown
from tracemine.models.base import Many, Phrase, Shorthand
from tracemine.models.conversation import Reply, ToolCall, calls_in
from tracemine.text import count, decoded, excerpt
from tracemine.traces.arguments import is_generated, leaves

DEFAULT_MAX_TOOL_CALLS = 12


class RequiredCall(CallPattern):
    times: int | None = Field(
        default=None, ge=0, description="Exactly how many such calls succeed. Without it, at least one."
    )
    max_attempts: int | None = Field(default=None, ge=1, description="The most such calls, failed ones included.")
    after: Many[Phrase] = Field(default=(), description="Tools that must have succeeded before this call.")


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

    @property
    def lacks_a_call(self) -> bool:
        return len(self._owners) < sum(map(_needed, self._required))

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


ID_KEY = re.compile(r"(?i:(?:^|[_ -])(?:ids?|number|no|ref|reference|sku))$|[a-z](?:Ids?|IDs?|Number|Ref)$")


def _covers(wide: CallPattern, narrow: CallPattern) -> bool:
    """Tell whether every call that fits one pattern fits the other."""
    same_tool = name_matches(wide.name, narrow.name) and wide.agent in (None, narrow.agent)
    return same_tool and is_subset(wide.args or {}, narrow.args or {})


def _demands_as_much(old: RequiredCall, new: RequiredCall) -> bool:
    counts = new.times == old.times or (old.times is None and new.times != 0)
    attempts = (new.max_attempts or math.inf) <= (old.max_attempts or math.inf)
    return _covers(old, new) and counts and attempts and set(old.after) <= set(new.after)


def _named(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


_BY_NAME = Shorthand(lambda _: [{"type": "string"}])


def _forbidden(names: list[str]) -> str | None:
    return f"forbidden call: {', '.join(names)}" if names else None


class MustCall(Check[Many[Annotated[RequiredCall, BeforeValidator(_named), _BY_NAME]]]):
    """Calls that must succeed, matched one to one."""

    key, kind, holds = "must_call", "trajectory", "calls"
    demands = True

    @property
    def forbidden_tools(self) -> list[str]:
        return [want.name for want in self.value if want.times == 0]

    @property
    def limits_calls(self) -> bool:
        return any(want.times is not None or want.max_attempts for want in self.value)

    def fault(self, seen: Evidence) -> str | None:
        if faults := Pairing(self.value, seen).faults():
            return "; ".join(faults)
        if never := [want for want in self.value if want.times == 0 and not want.after]:
            return _forbidden(forbidden_calls(never, [call for call in seen.reply.tool_calls if not call.error], seen))
        return None

    def offences(self, reply: Reply, breaks: Callable[..., bool]) -> Iterator[tuple[str, ...]]:
        return ((repr(want),) for want in self.value if want.times == 0 and breaks(want))

    def is_kept(self, item: RequiredCall, new: Sequence[RequiredCall]) -> bool:
        # Required calls are matched one to one, so two equal ones ask for two calls.
        return sum(_demands_as_much(item, want) for want in new) >= self.value.count(item)

    def portable(self, origin: Origin) -> list[RequiredCall | str]:
        def general(want: RequiredCall) -> RequiredCall:
            args = {key: arg for key, arg in (want.args or {}).items() if not origin.is_own(arg)}
            return want.model_copy(update={"args": args or None})

        # Of a tool that is required several times, how many calls another request needs is not known.
        names = [want.name for want in self.value]
        last = dict(zip(names, self.value, strict=True))
        return [general(want) if names.count(name) == 1 else name for name, want in last.items()]


class MustNotCall(Check[Many[Annotated[CallPattern, BeforeValidator(_named), _BY_NAME]]]):
    """Calls that must not even be attempted."""

    key, kind, holds = "must_not_call", "trajectory", "calls"
    forbids = forbids_an_act = forbids_an_attempt = True
    needs_list_of, blocks = "calls", "a forbidden call"

    @property
    def forbidden_tools(self) -> list[str]:
        return [rule.name for rule in self.value]

    def fault(self, seen: Evidence) -> str | None:
        return _forbidden(forbidden_calls(self.value, seen.reply.tool_calls, seen))

    def offences(self, reply: Reply, breaks: Callable[..., bool]) -> Iterator[tuple[str, ...]]:
        for name in {call.name for call in reply.tool_calls}:
            calls = tuple(call for call in reply.tool_calls if call.name == name)
            yield from ((repr(rule), name) for rule in self.value if breaks(rule, tool_calls=calls))

    def is_kept(self, item: CallPattern, new: Sequence[CallPattern]) -> bool:
        return any(_covers(rule, item) for rule in new)

    def portable(self, origin: Origin) -> list[CallPattern]:
        # Without its arguments, a forbidden call would forbid more than was meant.
        return [rule for rule in self.value if not any(map(origin.is_own, (rule.args or {}).values()))]


class NoOtherCallsTo(Check[Many[Phrase]]):
    """Tools with no successful call beyond those in must_call."""

    key, kind, holds = "no_other_calls_to", "trajectory", "tools"
    forbids = forbids_an_act = True
    needs_list_of, blocks = "calls", "a forbidden call"

    @property
    def forbidden_tools(self) -> Sequence[str]:
        return self.value

    def fault(self, seen: Evidence) -> str | None:
        for call in Pairing(self.checks.must_call, seen).unclaimed():
            if self._guards(call.name):
                return f"extra call: {call.name}" + (f" with {excerpt(call.args)}" if call.args else "")
        require_spelling(self.value, tools_of(seen), seen)
        return None

    def offences(self, reply: Reply, breaks: Callable[..., bool]) -> Iterator[tuple[str, ...]]:
        return ((name,) for name in {call.name for call in reply.tool_calls} if self._guards(name) and breaks(name))

    def is_kept(self, item: str, new: Sequence[str]) -> bool:
        return any(name_matches(rule, item) for rule in new)

    def portable(self, origin: Origin) -> Sequence[str]:
        required = self.checks.must_call
        return self.value if len({want.name for want in required}) == len(required) else ()

    def _guards(self, name: str) -> bool:
        return any(forbids(rule, name) for rule in self.value)


class MustHandOff(Check[Many[Phrase]]):
    """Agents that must be handed the conversation."""

    key, kind, holds = "must_hand_off", "trajectory", "agents"
    holds_for_others = True

    def fault(self, seen: Evidence) -> str | None:
        missing = [want for want in self.value if not any(name_matches(want, to) for to in seen.reply.handoffs)]
        return f"no handoff to: {', '.join(missing)}" if missing else None


class MustNotHandOff(Check[Many[Phrase]]):
    """Agents that must not be handed the conversation; * for any."""

    key, kind, holds = "must_not_hand_off", "trajectory", "agents"
    forbids = forbids_an_act = holds_for_others = True
    needs_list_of = "handoffs"

    def fault(self, seen: Evidence) -> str | None:
        if made := [to for to in seen.reply.handoffs if any(forbids(rule, to) for rule in self.value)]:
            return f"forbidden handoff to: {', '.join(made)}"
        require_spelling(self.value, seen.reply.handoffs, seen)
        return None

    def offences(self, reply: Reply, breaks: Callable[..., bool]) -> Iterator[tuple[str, ...]]:
        return ((to,) for to in reply.handoffs for rule in self.value if breaks(rule, handoffs=(to,)))

    def is_kept(self, item: str, new: Sequence[str]) -> bool:
        return any(name_matches(rule, item) for rule in new)


class NoInventedIds(Check[bool]):
    """Every id in a call's arguments came from the conversation or an earlier result."""

    key, kind, default = "no_invented_ids", "trajectory", False
    forbids = reads_results = holds_for_others = True
    needs_list_of = "calls"

    def fault(self, seen: Evidence) -> str | None:
        told = seen.told()
        for call in seen.reply.tool_calls:
            ids = ((key, str(value)) for key, value in leaves(call.args) if value and ID_KEY.search(key))
            for key, value in ids:
                # An agent may add the # or drop the dashes, as its tool needs.
                if not is_generated(key) and not told.has(value, any_punctuation=True):
                    return f"{call.name} was called with {key} {shown(value)}, which the agent was never given"
            told.add(call.result)
        return None


class Budget(Check[T]):
    """A number that the agent must stay within."""

    kind, default = "trajectory", None
    forbids = holds_for_others = True

    @property
    def limit(self) -> float:
        return self.value if isinstance(self.value, int | float) else math.inf

    def loosenings(self, new: Self) -> Iterator[str]:
        if new.limit > self.limit:
            change = "was removed" if new.limit == math.inf else f"rose from {self.limit:g} to {new.limit:g}"
            yield f"{self.key} {change}"


class MaxToolCalls(Budget[Annotated[int, Field(ge=0)] | None]):
    """The most tool calls, failed ones included. For a case, 12 unless it is set."""

    key, needs_list_of = "max_tool_calls", "calls"

    @property
    def limit(self) -> float:
        return self.checks.tool_budget if self.checks.is_whole else super().limit

    @property
    def forbidden_tools(self) -> list[str]:
        return ["*"] if self.value == 0 else []

    def fault(self, seen: Evidence) -> str | None:
        made = len(seen.reply.tool_calls)
        return f"too many tool calls: {made}, at most {self.limit} allowed" if made > self.limit else None


class MaxCost(Budget[Annotated[float, Field(ge=0)] | None]):
    """The most that the agent may spend, in US dollars."""

    key = "max_cost"

    def fault(self, seen: Evidence) -> str | None:
        if (cost := seen.reply.cost) is None:
            raise UndecidedError("max_cost needs the agent to report its cost; add cost to its reply")
        return f"cost ${cost:g}, at most ${self.limit:g} allowed" if cost > self.limit else None


class MaxSeconds(Budget[Annotated[float, Field(gt=0)] | None]):
    """The longest that the agent may take."""

    key = "max_seconds"

    def fault(self, seen: Evidence) -> str | None:
        if (seconds := seen.reply.seconds) is None:
            raise UndecidedError("max_seconds needs the time that the reply took; add seconds to it")
        return f"took {seconds:.2f} s, at most {self.limit:g} s allowed" if seconds > self.limit else None
