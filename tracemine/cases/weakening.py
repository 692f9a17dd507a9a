"""How an edit lets a case pass, or stop counting, where it used to fail."""

from collections.abc import Collection, Iterator

from tracemine.cases.case import HOLDOUT, Case, has_tag
from tracemine.cases.results import offences
from tracemine.checks import CHECKS, Checks
from tracemine.checks.trajectory import Budget


def weakenings(old: Case, new: Case, exempt_tags: Collection[str]) -> Iterator[str]:
    """Yield each way in which the new version asks for less."""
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
    if old.asks != new.asks:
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
        broken = (key for part in new.parts for key, *_ in offences(new, part, new.counterexample))
        return any(CHECKS[key].forbids_an_act for key in broken)
    return any(offences(new, part, new.counterexample) - offences(new, part, old.counterexample) for part in new.parts)


def _replays(case: Case) -> bool:
    return "tools" in case.model_fields_set


def _failing_tools(case: Case) -> set[str]:
    return {recording.name for recording in case.tools if recording.error}


def _of_checks(old: Checks, new: Checks) -> Iterator[str]:
    for check in sorted(CHECKS.values(), key=lambda check: not issubclass(check, Budget)):
        yield from check(old).loosenings(check(new))
