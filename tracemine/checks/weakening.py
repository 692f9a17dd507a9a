"""How an edit lets a case pass, or stop counting, where it used to fail."""

import math
import operator
from collections.abc import Callable, Collection, Iterator
from typing import Any

from tracemine.checks.excuses import ON_ACTS, offences
from tracemine.checks.matching import is_subset, name_matches
from tracemine.checks.phrases import Said
from tracemine.models.case import DEFAULT_MAX_TOOL_CALLS, HOLDOUT, CallPattern, Case, Checks, RequiredCall, has_tag
from tracemine.text import excerpt


def _covers(wide: CallPattern, narrow: CallPattern) -> bool:
    """Tell whether every call that fits one pattern fits the other."""
    same_tool = name_matches(wide.name, narrow.name) and wide.agent in (None, narrow.agent)
    return same_tool and is_subset(wide.args or {}, narrow.args or {})


def _demands_as_much(old: RequiredCall, new: RequiredCall) -> bool:
    counts = new.times == old.times or (old.times is None and new.times != 0)
    attempts = (new.max_attempts or math.inf) <= (old.max_attempts or math.inf)
    return _covers(old, new) and counts and attempts and set(old.after) <= set(new.after)


# Whether a new item of a list does the work of an old one. For any other list, only an equal item does.
_IMPLIES: dict[str, Callable[[Any, Any], bool]] = {
    "must_include": lambda old, new: Said(new).has(old),
    "must_not_include": lambda old, new: Said(old).betrays(new),
    "rubric": lambda old, new: old.split() == new.split(),
    "must_call": _demands_as_much,
    "must_not_call": lambda old, new: _covers(new, old),
    "no_other_calls_to": lambda old, new: name_matches(new, old),
    "must_not_hand_off": lambda old, new: name_matches(new, old),
}
_BUDGETS = ("max_tool_calls", "max_cost", "max_seconds")


def weakenings(old: Case, new: Case, exempt_tags: Collection[str]) -> Iterator[str]:
    """Yield each way in which the new version asks for less. A reworded check counts, since nobody can tell."""
    yield from _of_checks(old, new)
    for number, turn in enumerate(old.turns, 1):
        found = _of_checks(turn, new.turns[number - 1]) if number <= len(new.turns) else ["removed"]
        yield from (f"turn {number}: {change}" for change in found)
    checkpoints = {point.name: point for point in new.checkpoints}
    for point in old.checkpoints:
        found = _of_checks(point, checkpoints[point.name]) if point.name in checkpoints else ["removed"]
        yield from (f"checkpoint {point.name}: {change}" for change in found)
    yield from (f"lost the tag {tag}" for tag in old.tags if not has_tag([*new.tags, HOLDOUT], tag))
    gained = (tag for tag in new.tags if has_tag(exempt_tags, tag) and not has_tag(old.tags, tag))
    yield from (f"gained the tag {tag}, which [gate] holds to a lower threshold" for tag in gained)
    changes = {
        "became a holdout": has_tag(new.tags, HOLDOUT) and not has_tag(old.tags, HOLDOUT),
        "is no longer critical": old.critical and not new.critical,
        "became known_failing": new.known_failing and not old.known_failing,
        f"threshold fell from {old.threshold:g} to {new.threshold:g}": new.threshold < old.threshold,
        f"trials fell from {old.trials} to {new.trials or 1}": (new.trials or 1) < (old.trials or 1),
        "lost its counterexample": old.counterexample and not new.counterexample,
        "its counterexample now has known_failing excuse more": new.known_failing and _excuses_more(old, new),
        "became live, so its calls are real": new.live and not old.live,
        "lost its example": old.example and not new.example,
        "lost its recorded tools": _replays(old) and not _replays(new) and new.expect_state is None,
        "no longer serves a recorded error": _replays(new) and _failing_tools(old) - _failing_tools(new),
        "lost its rubric's proof": old.proof and old.proof.rubric and not (new.proof and new.proof.rubric),
    }
    yield from (change for change, happened in changes.items() if happened)


def doubts(old: Case, new: Case) -> Iterator[str]:
    """Yield each change of which only a person can say whether it makes the case easier."""
    if told(old) != told(new):
        yield "tells the agent something else now; make sure that it still provokes the bug"
    recorded = {recording.name for recording in old.tools}
    served = [sorted((r for r in case.tools if r.name in recorded), key=lambda r: r.name) for case in (old, new)]
    changes = {
        "starts from another state": old.state != new.state,
        "serves other recorded results": new.tools and served[0] != served[1],
        "shows the judge another reference": any(
            was.rubric and was.reference != now.reference for was, now in zip(old.parts, new.parts, strict=False)
        ),
        "has another counterexample": old.counterexample and new.counterexample not in (None, old.counterexample),
    }
    yield from (f"{what} now; make sure that it still catches the bug" for what, did in changes.items() if did)


def _excuses_more(old: Case, new: Case) -> bool:
    """Hold both counterexamples to today's checks, so that a check which was added does not count."""
    if not new.counterexample or new.counterexample == old.counterexample:
        return False
    if not old.counterexample:
        return any(act[0] in ON_ACTS for part in new.parts for act in offences(new, part, new.counterexample))
    return any(offences(new, part, new.counterexample) - offences(new, part, old.counterexample) for part in new.parts)


def told(case: Case) -> tuple[object, ...]:
    return case.history, case.input, [turn.input for turn in case.turns], case.user


def _replays(case: Case) -> bool:
    return "tools" in case.model_fields_set


def _failing_tools(case: Case) -> set[str]:
    return {recording.name for recording in case.tools if recording.error}


def _of_checks(old: Checks, new: Checks) -> Iterator[str]:
    for key in _BUDGETS:
        if (after := _budget(new, key)) > (before := _budget(old, key)):
            yield f"{key} was removed" if after == math.inf else f"{key} rose from {before:g} to {after:g}"
    for key in old.named_checks:
        was, now = getattr(old, key), getattr(new, key)
        if key in _BUDGETS:
            continue
        if key not in new.named_checks:
            yield f"{key} was removed"
        elif isinstance(was, tuple) and isinstance(now, tuple):
            implies: Callable[[Any, Any], bool] = _IMPLIES.get(key, operator.eq)
            # Required calls are matched one to one, so two equal ones ask for two calls.
            needed = [was.count(item) if key == "must_call" else 1 for item in was]
            lost = [item for item, times in zip(was, needed, strict=True) if sum(implies(item, n) for n in now) < times]
            yield from dict.fromkeys(f"{key} lost or loosened {excerpt(getattr(i, 'name', i), 50)}" for i in lost)
        elif was != now and (was is not True or key == "equals"):
            yield f"{key} changed"
    yield from (f"may_change gained {path}" for path in new.may_change if path not in old.may_change)


def _budget(checks: Checks, key: str) -> float:
    default = DEFAULT_MAX_TOOL_CALLS if key == "max_tool_calls" and isinstance(checks, Case) else math.inf
    return default if (budget := getattr(checks, key)) is None else float(budget)
