"""Results for the calls that a fixed agent makes and the bad trace never did, borrowed from traces that made them."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from tracemine.cases.cut import Cut
from tracemine.cases.values import swapped
from tracemine.checks.calls import fits
from tracemine.checks.matching import is_subset, name_matches
from tracemine.models.case import Recording, RequiredCall
from tracemine.models.conversation import ToolCall, calls_in
from tracemine.models.trace import Trace
from tracemine.text import decoded
from tracemine.traces.arguments import leaves, names_an_id
from tracemine.traces.phrases import is_write
from tracemine.workflows.promoting.outline import Outliner
from tracemine.workflows.promoting.recording import stable

PLACEHOLDER = {"ok": True}


class Loan(NamedTuple):
    recordings: list[Recording]
    """The lookups that led to the required call, then that call."""
    lender: Trace | None
    """None when no trace made the call, and its result is the placeholder."""


def is_recorded(want: RequiredCall, recorded: Sequence[Recording]) -> bool:
    """Tell whether an agent that makes the required call would be served a result."""
    wanted = want.args or {}
    return want.times == 0 or any(
        name_matches(want.name, recording.name)
        and not recording.error
        and (is_subset(recording.args or {}, wanted) or is_subset(wanted, recording.args))
        for recording in recorded
    )


def borrow(want: RequiredCall, cut: Cut, recorded: Sequence[Recording], ours: Trace, others: Sequence[Trace]) -> Loan:
    """Return a result for a required call from the trace that fits it best, with this conversation's ids."""
    match = stable(want.args or {}) or None
    if not (offer := _best_offer(want, [ours, *others])):
        return Loan([] if "*" in want.name else [Recording(name=want.name, args=match, result=PLACEHOLDER)], None)
    lender, call = offer
    lookups = _lookups_before(call, lender, skip={call.name, *(recording.name for recording in recorded)})
    # This conversation's own calls have its ids already, but for those that the check names.
    is_ours = lender.messages[: len(cut.given)] == cut.given
    swaps = _swaps([*lookups, call], dict(leaves(want.args)), None if is_ours else cut)
    outliner = None if lender.id == ours.id else Outliner(ours, want.args, lender, others)

    def result_of(made: ToolCall) -> Any:
        result = swapped(decoded(made.result), swaps)
        return outliner.outline(made, result) if outliner else result

    lent = [Recording(name=lookup.name, result=result_of(lookup)) for lookup in lookups]
    result = result_of(call)
    if isinstance(result, dict):
        result |= {key: value for key, value in (match or {}).items() if _are_scalars(result.get(key), value)}
    return Loan([*lent, Recording(name=call.name, args=match, result=result)], lender)


def _best_offer(want: RequiredCall, lenders: Iterable[Trace]) -> tuple[Trace, ToolCall] | None:
    """Return the first successful call with the required arguments, or else the first of that tool."""
    second_best = None
    for lender in lenders:
        for call in calls_in(lender.messages):
            if name_matches(want.name, call.name) and not call.error:
                if fits(want, call):
                    return lender, call
                second_best = second_best or (lender, call)
    return second_best


def _lookups_before(call: ToolCall, lender: Trace, skip: set[str]) -> list[ToolCall]:
    """Return one earlier lookup for each tool: the latest about the same thing as the call, or else the latest."""
    earlier = takewhile(lambda other: other is not call, calls_in(lender.messages))
    lookups = [other for other in earlier if not (other.error or other.name in skip or is_write(other.name))]
    subjects = set(leaves(call.args))
    related = [lookup for lookup in lookups if subjects & set(leaves(lookup.args))]
    return list({lookup.name: lookup for lookup in (*lookups, *related)}.values())


def _are_scalars(*values: Any) -> bool:
    return all(isinstance(value, str | int | float) for value in values)


def _swaps(calls: Sequence[ToolCall], required: dict[str, Any], cut: Cut | None) -> dict[str, str]:
    """Map the lender's ids to those that stand under the same keys here, or that the user typed in the same shape."""
    ours = [call for call in (*calls_in(cut.given), *cut.reply.tool_calls) if not call.error] if cut else []
    known = dict(leaves([[call.result for call in ours], [call.args for call in ours]])) | required
    typed = "\n".join(message.content or "" for message in cut.given[::-1] if message.role == "user") if cut else ""
    # One value for each key, and the required call's own last, so that two of the lender's ids never become one.
    asked = dict(leaves([call.args for call in calls]))
    theirs = dict(leaves([call.result for call in calls])) | asked
    swaps = {str(value): str(known[key]) for key, value in theirs.items() if key in known and names_an_id(key)}
    for key, value in asked.items():
        if key not in known and (found := _same_shape(str(value), typed)):
            swaps[str(value)] = found
    return swaps


def _same_shape(value: str, text: str) -> str | None:
    if not 4 <= len(value) <= 64 or not re.search(r"\d", value):
        return None
    shape = "".join(r"\d" if char.isdigit() else "[A-Za-z]" if char.isalpha() else re.escape(char) for char in value)
    found = re.search(rf"(?<!\w){shape}(?!\w)", text)
    return found.group() if found else None
