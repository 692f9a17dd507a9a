"""Pure rules that grade a reply against a case.

To add a check: give it a key in models.case.Checks, write a function of that name, and list it below.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from tracemine.checks import answer, outcome, trajectory
from tracemine.checks.evidence import Evidence, UndecidedError
from tracemine.models.case import Case, Checkpoint, Checks
from tracemine.models.conversation import Message, Reply
from tracemine.models.run import ERROR, CheckKind, Verdict

_Rule = Callable[[Checks, Evidence], str | None]

# In the order that their failures are reported: what was done comes before what was said about it.
_BY_KIND: dict[CheckKind, list[_Rule]] = {
    "trajectory": [
        trajectory.must_not_call,
        trajectory.must_call,
        trajectory.no_other_calls_to,
        trajectory.must_hand_off,
        trajectory.must_not_hand_off,
        trajectory.no_invented_ids,
        trajectory.max_tool_calls,
        trajectory.max_cost,
        trajectory.max_seconds,
    ],
    "answer": [
        answer.must_include,
        answer.must_not_include,
        answer.must_match,
        answer.equals,
        answer.must_be_json,
        answer.must_cite,
    ],
}
_RULES = {rule.__name__: (kind, rule) for kind, rules in _BY_KIND.items() for rule in rules}


def check_reply(checks: Checks, reply: Reply, given: Sequence[Message]) -> list[Verdict]:
    """Return a verdict for each answer and trajectory check that is named, and for a case its tool budget."""
    named, state, known = checks.named_checks, None, set(checks.known_names)
    if isinstance(checks, Case):
        named, state = [*named, "max_tool_calls"], checks.state
        if checks.must_not_call or checks.must_call or checks.no_other_calls_to or checks.must_not_hand_off:
            known |= checks.recorded_tools | checks.recorded_agents
    seen = Evidence(reply, given, state, known)
    verdicts = []
    for check, (kind, rule) in _RULES.items():
        if check in named:
            try:
                verdicts.append(_verdict(check, kind, rule(checks, seen)))
            except (UndecidedError, RecursionError) as error:
                reason = str(error) if isinstance(error, UndecidedError) else "the reply is nested too deeply to check"
                verdicts.append(Verdict(check=check, kind=kind, outcome="error", reason=reason, graded_by=ERROR))
    return verdicts


def check_state(checks: Checks, before: Any, after: Any) -> Verdict:
    return _verdict("expect_state", "outcome", outcome.expect_state(checks, before, after))


def partial_credit(checkpoints: Sequence[Checkpoint], reached: Sequence[bool]) -> float:
    """Return half for the weighted share reached, and half for reaching them all."""
    earned = sum(point.weight for point, done in zip(checkpoints, reached, strict=True) if done)
    return (earned / sum(point.weight for point in checkpoints) + all(reached)) / 2


def _verdict(check: str, kind: CheckKind, fault: str | None) -> Verdict:
    return Verdict(check=check, kind=kind, outcome="fail", reason=fault) if fault else _passed(check, kind)


@cache
def _passed(check: str, kind: CheckKind) -> Verdict:
    return Verdict(check=check, kind=kind, outcome="pass")


def credit(case: Case, verdicts: Sequence[Verdict]) -> float | None:
    if not case.checkpoints:
        return None
    outcomes = [{v.outcome for v in verdicts if v.checkpoint == point.name} for point in case.checkpoints]
    return partial_credit(case.checkpoints, [found == {"pass"} for found in outcomes])
