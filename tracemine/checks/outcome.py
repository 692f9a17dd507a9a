"""Checks on what the agent left behind, and the keys that inform them."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Self

from pydantic import WrapValidator

from tracemine.checks.base import Check
from tracemine.checks.matching import difference, name_matches, shown
from tracemine.models.base import Many, Phrase
from tracemine.models.custom import keep_functions

_UNLISTED: Any = object()


class ExpectState(Check[dict[str, Any] | None]):
    """What the environment holds afterwards. Any change that is not here or in may_change fails."""

    key, kind, default = "expect_state", "outcome", None
    needs_a_run, blocks = True, "a wrong state"

    def fault_in(self, before: Any, after: Any) -> str | None:
        """Return the first expected value that is wrong, or else the changes that the case does not allow."""
        expected = self.value or {}
        if wrong := difference(expected, after):
            return f"wrong state: {wrong}"
        changes = list(_unlisted_changes(before, after, expected, (), self.checks.may_change))
        more = f" and {len(changes) - 3} more" if len(changes) > 3 else ""
        return f"unlisted change: {'; '.join(changes[:3])}{more}" if changes else None


class MayChange(Check[Many[Phrase]]):
    """Dotted paths in the state that are free to change; * stands for any key."""

    key, kind = "may_change", "outcome"
    qualifies = True

    def loosenings(self, new: Self) -> Iterator[str]:
        return (f"may_change gained {path}" for path in new.value if path not in self.value)


class Custom(Check[Many[Annotated[Phrase, WrapValidator(keep_functions)]]]):
    """Names of checks that [checks] in tracemine.toml defines."""

    key, kind, holds = "custom", "outcome", "labels"
    needs_a_run = reads_results = True


class KnownNames(Check[Many[Phrase]]):
    """Tools, agents and arguments that are spelt right, though they look like a slip."""

    key, kind = "known_names", "outcome"
    qualifies = True


def _unlisted_changes(
    before: Any, after: Any, expected: Any, path: tuple[str, ...], may_change: Sequence[str]
) -> Iterator[str]:
    if _is_free(path, may_change):
        return
    if isinstance(expected, dict | list) or (expected is _UNLISTED and _are_comparable(before, after)):
        old, new, listed = _children(before), _children(after), _children(expected)
        for key in old | new:
            yield from _unlisted_changes(
                old.get(key), new.get(key), listed.get(key, _UNLISTED), (*path, key), may_change
            )
    elif expected is _UNLISTED and (before != after or isinstance(before, bool) != isinstance(after, bool)):
        yield f"{'.'.join(path)} was {shown(before)}, now {shown(after)}"


def _are_comparable(before: Any, after: Any) -> bool:
    """Tell whether a change can be told item by item, which is so unless a whole thing came or went."""
    return isinstance(after, dict | list) and (type(before) is type(after) or (before is None and bool(after)))


def _children(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {str(index): item for index, item in enumerate(value)}
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def _is_free(path: tuple[str, ...], may_change: Sequence[str]) -> bool:
    return any(
        rule == ".".join(path) or (len(steps := rule.split(".")) == len(path) and all(map(name_matches, steps, path)))
        for rule in may_change
    )
