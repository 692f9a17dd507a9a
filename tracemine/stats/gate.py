"""Whether a run may ship. The rules are counts that a team declared beforehand, never a test of significance."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tracemine.config import GateSettings
from tracemine.errors import Exit
from tracemine.models.results import CaseResult, Tally
from tracemine.text import count

_BLOCKING = {
    "must_not_call": "a forbidden call",
    "no_other_calls_to": "a forbidden call",
    "expect_state": "a wrong state",
}


class Gate(NamedTuple):
    breaches: list[str]
    """The rules that are broken even if every errored trial had passed."""
    undecided: int
    """The errored trials that keep the run from counting."""

    @property
    def exit_code(self) -> Exit:
        return Exit.FAILED if self.breaches else Exit.UNFINISHED if self.undecided else Exit.OK


def decide(
    settings: GateSettings,
    cases: Sequence[CaseResult],
    named: Collection[str],
    failed_before: Collection[str],
    finished: bool,
) -> Gate:
    """Apply the gate. `named` cases count even if known to fail; `failed_before` are those failing in the baseline."""
    gated = [case for case in cases if not case.terms.known_failing or case.id in named]
    failing = [case for case in gated if not case.passed and not _passes_at_best(case)]
    breaches = [
        *_blocked(gated),
        *_thresholds(settings, gated, {case.id for case in failing}),
        *_counts(settings, failing, failed_before),
    ]
    # A known bug may crash the agent and still block nobody, but a run that graded nothing has shown nothing.
    graded_any = any(case.errors < len(case.trials) for case in cases)
    return Gate(breaches, sum(case.errors for case in (gated if graded_any and finished else cases)))


def blockers(case: CaseResult) -> list[str]:
    """Return what in a case's trials blocks whatever the thresholds."""
    failed = [trial for trial in case.trials if trial.outcome == "fail"]
    checks = (name for trial in failed for name, _, outcome in trial.checks if outcome == "fail")
    faults = list(dict.fromkeys(_BLOCKING[name] for name in checks if name in _BLOCKING))
    return [*faults, "a critical failure"] if failed and case.terms.critical else faults


def _passes_at_best(case: CaseResult) -> bool:
    return case.terms.are_met_by(Tally(case.tally.passed + case.errors, case.tally.trials))


def _blocked(cases: Sequence[CaseResult]) -> Iterator[str]:
    ids: dict[str, list[str]] = {}
    for case in cases:
        for fault in blockers(case):
            ids.setdefault(fault, []).append(case.id)
    return (f"{fault} in {_some(ids[fault])}" for fault in ids)


def _thresholds(settings: GateSettings, cases: Sequence[CaseResult], failing: set[str]) -> Iterator[str]:
    groups = [("cases", settings.min_pass_rate, cases)]
    for tag, needed in settings.tags.items():
        groups.append((f"cases tagged {tag}", needed, [case for case in cases if _has_tag(case, tag)]))
    for name, least, members in groups:
        tally = Tally(sum(case.id not in failing for case in members), len(members))
        if least is not None and members and tally.rate < least:
            yield f"{tally} {name} pass ({tally.rate:.1%}), and {least:.1%} must"


def _counts(settings: GateSettings, failing: Sequence[CaseResult], failed_before: Collection[str]) -> Iterator[str]:
    if settings.max_regressions is not None:
        # A failing case that the baseline lacks counts too, or a missing baseline would let everything through.
        regressed = [case.id for case in failing if case.id not in failed_before]
        if len(regressed) > settings.max_regressions:
            limit = f"at most {settings.max_regressions} allowed"
            yield f"{count(len(regressed), 'regression')} from the baseline, {limit}: {_some(regressed)}"
    elif settings.min_pass_rate is None and (
        ids := [case.id for case in failing if not any(_has_tag(case, tag) for tag in settings.tags)]
    ):
        yield f"{count(len(ids), 'case')} failed"


def _has_tag(case: CaseResult, tag: str) -> bool:
    return tag.casefold() in map(str.casefold, case.terms.tags)


def _some(ids: Sequence[str]) -> str:
    return ", ".join(ids[:5]) + (f" and {len(ids) - 5} more" if len(ids) > 5 else "")
