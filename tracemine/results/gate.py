"""Whether a run may ship. The rules are counts that a team declared beforehand, never a test of significance."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tracemine.cases.case import has_tag, tag_key
from tracemine.cases.results import CaseResult, Tally
from tracemine.config import GateSettings
from tracemine.errors import Exit
from tracemine.models.run import Run
from tracemine.text import count

_Breach = tuple[str, list[str]]
"""A broken rule in words, and the cases that break it."""


class Gate(NamedTuple):
    breaches: list[str]
    """The rules that are broken even if every errored trial had passed."""
    undecided: int
    """The errored trials that keep the run from counting."""
    doubts: list[str]
    """What else keeps it from counting."""
    excused_errors: int
    """The errored trials of known failures, which block nobody and show nothing."""
    blocking: list[str]
    """The cases that are part of a breach, or that leave the run undecided."""

    @property
    def exit_code(self) -> Exit:
        return Exit.FAILED if self.breaches else Exit.UNFINISHED if self.undecided or self.doubts else Exit.OK

    @property
    def is_green(self) -> bool:
        return self.exit_code == Exit.OK and not self.excused_errors


def decide(settings: GateSettings, run: Run, cases: Sequence[CaseResult], failed_before: Collection[str]) -> Gate:
    """Apply the gate. `failed_before` are the cases that the baseline excuses."""
    gated = [case for case in cases if not case.terms.excuses_its_bug or not (case.passed or case.set_aside)]
    failing = [case for case in gated if case.outcome == "fail"]
    breaches = list(_blocked(gated))
    if not run.options.rerun:
        breaches += _thresholds(settings, gated, {case.id for case in failing})
        breaches += _counts(settings, failing, failed_before)
    elif still := [case.id for case in failing if case.id not in failed_before]:
        # What a team allows of all its cases would let through the few that are left of them.
        breaches.append((f"{count(len(still), 'case')} failed again", still))
    doubts = [] if run.finished_at else ["the run has not finished"]
    if gone := run.options.gone:
        doubts.append(f"{_some(gone)} did not pass before, and cannot be found now")
    if not (run.options.rerun or run.options.regrade):
        # Beside a set that has cases, a misspelt one would go unnoticed.
        empty = (tag for tag in run.options.tags if not any(has_tag(case.terms.tags, tag) for case in cases))
        doubts += [f"no case tagged {tag} was run" for tag in empty]
    if lucky := [case.id for case in gated if case.passed and case.id in run.options.flaky]:
        doubts.append(f"{_some(lucky)} both failed and passed on this same code")
    # A known bug may crash the agent and still block nobody, but a run that graded nothing has shown nothing.
    may_excuse = run.finished_at and any(case.errors < len(case.trials) for case in cases)
    excused = sum(case.errors for case in cases if may_excuse and case.terms.excuses_its_bug)
    undecided = [case.id for case in cases if case.errors and not (may_excuse and case.terms.excuses_its_bug)]
    blocking = sorted({*undecided, *lucky}.union(*(ids for _, ids in breaches)))
    errors = sum(case.errors for case in cases)
    return Gate([words for words, _ in breaches], errors - excused, doubts, excused, blocking)


def is_default(settings: GateSettings) -> bool:
    """Tell whether every case must pass that has no tag with a threshold of its own."""
    return settings.max_regressions is None and settings.min_pass_rate is None


def exempt_tags(settings: GateSettings) -> set[str]:
    """Return the tags that let a case fail which would otherwise have to pass."""
    return {tag_key(tag) for tag, rate in settings.tags.items() if rate < 1 and is_default(settings)}


def _blocked(cases: Sequence[CaseResult]) -> Iterator[_Breach]:
    ids: dict[str, list[str]] = {}
    for case in cases:
        for fault in case.blockers:
            ids.setdefault(fault, []).append(case.id)
    return ((f"{fault} in {_some(ids[fault])}", ids[fault]) for fault in ids)


def _thresholds(settings: GateSettings, cases: Sequence[CaseResult], failing: set[str]) -> Iterator[_Breach]:
    groups = [("cases", settings.min_pass_rate, cases)]
    for tag, needed in settings.tags.items():
        groups.append((f"cases tagged {tag}", needed, [case for case in cases if has_tag(case.terms.tags, tag)]))
    for name, least, members in groups:
        tally = Tally(sum(case.id not in failing for case in members), len(members))
        if least is not None and members and tally.rate < least:
            yield (
                f"{tally} {name} pass ({tally.rate:.1%}), and {least:.1%} must",
                [case.id for case in members if case.id in failing],
            )


def _counts(settings: GateSettings, failing: Sequence[CaseResult], failed_before: Collection[str]) -> Iterator[_Breach]:
    if settings.max_regressions is not None:
        # A failing case that the baseline lacks counts too, or a missing baseline would let everything through.
        regressed = [case.id for case in failing if case.id not in failed_before]
        if len(regressed) > settings.max_regressions:
            limit = f"at most {settings.max_regressions} allowed"
            yield f"{count(len(regressed), 'regression')} from the baseline, {limit}: {_some(regressed)}", regressed
    elif is_default(settings) and (ids := [c.id for c in failing if not has_tag(c.terms.tags, *settings.tags)]):
        yield f"{count(len(ids), 'case')} failed", ids


def _some(ids: Sequence[str]) -> str:
    return ", ".join(ids[:5]) + (f" and {len(ids) - 5} more" if len(ids) > 5 else "")
