"""Pairing two runs, commits or the baseline case by case, and telling whether they differ by more than noise."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from math import lcm
from statistics import fmean
from typing import Any, Literal, NamedTuple

import numpy as np

from tracemine.cases.baseline import Baseline, fingerprint, read_baseline
from tracemine.cases.case import Case
from tracemine.cases.results import CaseResult, Tally
from tracemine.config import Project
from tracemine.errors import InputError, UnfinishedError
from tracemine.git import git
from tracemine.models.run import Run, Trial
from tracemine.results.redacting import TrialRedactor, shown_whole
from tracemine.results.statistics import Interval, Totals
from tracemine.results.summary import Line, seconds, subject
from tracemine.store import results, runs
from tracemine.store.database import Database, open_database
from tracemine.text import as_text, count, dollars, excerpt

_RESAMPLES = 10_000
_FINEST_STEP = 840
"""Differences are exact in steps of 1/840, which covers any mix of 1 to 8 trials; finer ones are rounded."""
_UNQUOTED = "(no room to quote; see `tracemine trial`)"

_Step = tuple[str, str | None, Any]
"""What the agent does, with which tool, and its arguments or its answer."""

_APART = {
    "added": "new",
    "removed": "no longer run",
    "changed": "edited in between",
    "judge_changed": "graded by different judges",
}


class Paired(NamedTuple):
    difference: float
    interval: Interval
    p_value: float

    @property
    def verdict(self) -> Literal["better", "worse", "inconclusive"]:
        if self.p_value >= 0.05 or self.interval[0] <= 0 <= self.interval[1]:
            return "inconclusive"
        return "better" if self.difference > 0 else "worse"


def compare_pairs(pairs: Sequence[tuple[Tally, Tally]]) -> Paired:
    """Return the mean change in pass rate from the first of each pair to the second. Each pair is one case."""
    if not pairs:
        return Paired(0.0, (-1.0, 1.0), 1.0)
    changes = [after.rate - before.rate for before, after in pairs]
    steps = min(lcm(*(tally.trials for pair in pairs for tally in pair)), _FINEST_STEP)
    return Paired(round(fmean(changes), 12), _bootstrap(changes), _sign_flip([round(c * steps) for c in changes]))


class CaseRecord(NamedTuple):
    """How one case did on one side, and what it was then."""

    tally: Tally
    passed: bool
    errors: int
    fingerprint: str
    judge_version: str | None


@dataclass(frozen=True)
class Side:
    name: str
    records: dict[str, CaseRecord]
    results: Sequence[CaseResult] = ()
    """Empty for the baseline, which keeps only counts."""


class FirstDifference(NamedTuple):
    """The first step at which a flipped case's trials differ."""

    step: int
    a: str
    b: str


@dataclass(frozen=True)
class Comparison:
    a: str
    b: str
    paired: Paired
    verdict: str
    pairs: dict[str, tuple[CaseRecord, CaseRecord]]
    apart: dict[str, list[str]]
    """The cases that cannot be paired, by the reason: added, removed, changed or judge_changed."""
    measures: dict[str, tuple[float | None, float | None]] = field(default_factory=dict)
    changed_tools: list[str] = field(default_factory=list)
    first_differences: dict[str, FirstDifference] = field(default_factory=dict)
    tested: tuple[str, str] | None = None
    """What answered on each side, if either is a prompt."""

    @property
    def regressed(self) -> list[str]:
        return [case for case, (a, b) in self.pairs.items() if a.passed and not b.passed]

    @property
    def fixed(self) -> list[str]:
        return [case for case, (a, b) in self.pairs.items() if b.passed and not a.passed]

    @property
    def errored(self) -> list[str]:
        return [case for case, (a, b) in self.pairs.items() if a.errors or b.errors]

    def as_json(self) -> dict[str, Any]:
        return {
            "a": self.a,
            "b": self.b,
            "tested": self.tested and dict(zip("ab", self.tested, strict=True)),
            "cases": len(self.pairs),
            "regressed": self.regressed,
            "fixed": self.fixed,
            "errored": self.errored,
            **self.paired._asdict(),
            "verdict": self.verdict,
            **self.apart,
            "measures": {name: {"a": a, "b": b} for name, (a, b) in self.measures.items()},
            "changed_tools": self.changed_tools,
            "partings": {case: first_difference._asdict() for case, first_difference in self.first_differences.items()},
        }


def compare(project: Project, first: str, second: str) -> Comparison:
    """Return how the second differs from the first, with the detail that their trials give."""
    with open_database(project.state, "history") as db:
        a, b = (side_named(project, db, reference) for reference in (first, second))
        comparison = replace(compare_sides(a, b), tested=_tested(project, db, a, b))
        if not (a.results and b.results):
            return comparison
        old, new = _Played(db, a), _Played(db, b)
        flipped = sorted(comparison.regressed + comparison.fixed)
        redactor = TrialRedactor(project)
        first_differences = dict(_first_differences(redactor, db, old, new, flipped))
    before, after = _measures(old, comparison.pairs), _measures(new, comparison.pairs)
    tools = old.tools | new.tools if old.tools and new.tools else {}
    return replace(
        comparison,
        measures={name: (before.get(name), after.get(name)) for name in before | after},
        changed_tools=sorted(redactor.name(name) or "" for name in tools if old.tools.get(name) != new.tools.get(name)),
        first_differences=first_differences,
    )


def _tested(project: Project, db: Database, *sides: Side) -> tuple[str, str] | None:
    found = [runs.get_run(db, side.name) if side.results else None for side in sides]
    if not any(run and run.options.prompt for run in found):
        return None
    a, b = (
        subject(TrialRedactor(project).run(run)) if run and run.options.prompt else "the agent itself" for run in found
    )
    return a, b


def compare_sides(a: Side, b: Side) -> Comparison:
    """Return what the counts tell, over the cases and judges that are the same in both."""
    pairs, apart = _pair(a.records, b.records)
    paired = compare_pairs([(old.tally, new.tally) for old, new in pairs.values()])
    graded = compare_pairs([(old.tally, new.tally) for old, new in pairs.values() if not (old.errors or new.errors)])
    # An error counts against its run, but an outage must not be what makes one run better than another.
    verdict = paired.verdict if paired.verdict == graded.verdict else "inconclusive"
    return Comparison(a.name, b.name, paired, verdict, pairs, apart)


def side_named(project: Project, db: Database, reference: str) -> Side:
    if reference.lower() != "baseline":
        run_id = _find(project, db, reference)
        return run_side(runs.get_run(db, run_id), runs.get_cases(db, run_id), results.case_results(db, run_id))
    if not (baseline := read_baseline(project.golden)):
        raise UnfinishedError("There is no baseline yet. Set one with `tracemine accept`.")
    return baseline_side(baseline)


def run_side(run: Run, cases: dict[str, Case], found: Sequence[CaseResult]) -> Side:
    records = {}
    for result in found:
        case = cases[result.id]
        version = run.judge_version if any(part.rubric for part in case.parts) else None
        records[case.id] = CaseRecord(result.tally, result.passed, result.errors, fingerprint(case), version)
    return Side(run.id, records, found)


def baseline_side(baseline: Baseline) -> Side:
    records = {
        case: CaseRecord(Tally(kept.passes, kept.trials), kept.passed, 0, kept.fingerprint, kept.judge_version)
        for case, kept in baseline.cases.items()
    }
    return Side("baseline", records)


def conclusion(comparison: Comparison) -> str:
    difference, (low, high), p_value = comparison.paired
    return (
        f"{comparison.verdict}: {difference * 100:+.1f} points (95% interval {low * 100:+.1f} to {high * 100:+.1f}), "
        f"p {'< 0.001' if p_value < 0.001 else f'= {p_value:.3f}'}; {len(comparison.regressed)} regressed, "
        f"{len(comparison.fixed)} fixed, of {count(len(comparison.pairs), 'paired case')}"
        + (f", {len(comparison.errored)} with errors" if comparison.errored else "")
    )


def flips(comparison: Comparison) -> Iterator[tuple[str, str, str]]:
    """Yield the direction, the id and the counts of each case that flipped."""
    for direction, cases in (("regressed", comparison.regressed), ("fixed", comparison.fixed)):
        for case in cases:
            a, b = comparison.pairs[case]
            errors = f" ({count(a.errors + b.errors, 'error')})" if a.errors or b.errors else ""
            yield direction, case, f"{a.tally} → {b.tally}{errors}"


def unpaired(comparison: Comparison) -> list[tuple[str, str]]:
    """Return each reason why cases were left out of the pairing, with those cases."""
    return [(_APART[why], excerpt(", ".join(ids), 300)) for why, ids in comparison.apart.items() if ids]


def comparison_lines(comparison: Comparison) -> Iterator[Line]:
    a, b = (f"  {words}".rstrip() for words in comparison.tested or ("", ""))
    yield f"A {comparison.a}{a}\nB {comparison.b}{b}\n", None
    for name, values in comparison.measures.items():
        yield f"{name.replace('_', ' '):<17} {' → '.join(_measure(name, value) for value in values)}", None
    if comparison.changed_tools:
        yield f"{'changed tools':<17} {excerpt(', '.join(comparison.changed_tools), 1000)}", None
    for why, ids in unpaired(comparison):
        yield f"not paired, {why}: {ids}", "yellow"
    for direction, case, counts in flips(comparison):
        yield f"{direction.upper()} {excerpt(case, 200)}  {counts}", "red" if direction == "regressed" else "green"
        if first_difference := comparison.first_differences.get(case):
            for side, step in (("A", first_difference.a), ("B", first_difference.b)):
                yield f"  step {first_difference.step}: {side} {excerpt(step, 100)}", None
    yield f"\n{conclusion(comparison)}", {"better": "green", "worse": "red"}.get(comparison.verdict)


def _bootstrap(changes: Sequence[float]) -> Interval:
    """Resample whole cases, after adding half a fix and half a regression.

    Without those, a few cases that all stayed the same would yield an interval of no width.
    """
    weights = Counter({-1.0: 1, 1.0: 1}) + Counter([*changes, *changes])
    values, shares = np.array(sorted(weights.items())).T
    size = len(changes) + 1
    draws = np.random.default_rng(0).multinomial(size, shares / shares.sum(), _RESAMPLES)
    low, high = np.quantile(draws @ values / size, [0.025, 0.975])
    return min(round(float(low), 12), fmean(changes)), max(round(float(high), 12), fmean(changes))


def _sign_flip(changes: Sequence[int]) -> float:
    """Return the exact two-sided chance of so large a total if each change were as likely to go the other way.

    With one trial a case this is McNemar's exact test.
    """
    sizes = Counter(abs(change) for change in changes if change)
    if not (total := sum(map(abs, changes))):
        return 1.0
    # The distribution of the sum of the gains, through its Fourier transform: one factor a changed case.
    angles = -2j * np.pi * np.fft.rfftfreq(total + 1)
    transform = np.ones_like(angles)
    for size, alike in sizes.items():
        transform *= ((1 + np.exp(angles * size)) / 2) ** alike
    tail = np.fft.irfft(transform, total + 1)[: (total - abs(sum(changes))) // 2 + 1].sum()
    return float(np.clip(round(2 * tail, 12), 1e-12, 1))


def _find(project: Project, db: Database, reference: str) -> str:
    try:
        return results.find_run(db, reference)
    except InputError:
        commit = git(project.root, "rev-parse", "--verify", "--end-of-options", f"{reference}^{{commit}}")
        if commit and (run_id := results.run_at(db, commit.strip())):
            return run_id
        raise


def _pair(
    a: dict[str, CaseRecord], b: dict[str, CaseRecord]
) -> tuple[dict[str, tuple[CaseRecord, CaseRecord]], dict[str, list[str]]]:
    pairs = {}
    apart = {"added": sorted(b.keys() - a), "removed": sorted(a.keys() - b), "changed": [], "judge_changed": []}
    for case in sorted(a.keys() & b):
        if a[case].fingerprint != b[case].fingerprint:
            apart["changed"].append(case)
        elif a[case].judge_version != b[case].judge_version:
            apart["judge_changed"].append(case)
        else:
            pairs[case] = a[case], b[case]
    return pairs, apart


class _Played:
    """What a comparison needs of a side's trials, which are read one at a time."""

    def __init__(self, db: Database, side: Side) -> None:
        self.side, self.sizes = side, runs.trial_sizes(db, side.name)
        self.calls: list[tuple[str, int]] = []
        """The case of each reply, and how many calls it made."""
        self.tools: dict[str, Any] = {}
        """The tool definitions that the agent reported, by name."""
        self.typical: dict[str, int] = {}
        """The number of each case's first trial that went the way the case did."""
        for trial in runs.each_trial(db, side.name):
            if trial.outcome == ("pass" if side.records[trial.case_id].passed else "fail"):
                self.typical.setdefault(trial.case_id, trial.number)
            if trial.reply:
                self.calls.append((trial.case_id, len(trial.reply.tool_calls)))
                self.tools |= _by_name(trial.reply.tool_definitions)


def _measures(played: _Played, pairs: dict[str, Any]) -> dict[str, float]:
    totals = Totals([case for case in played.side.results if case.id in pairs])
    calls = [made for case, made in played.calls if case in pairs]
    measures = {
        **{kind: tally.rate for kind, tally in totals.by_kind.items()},
        "cost_per_success": totals.cost_per_success,
        "latency_p50": totals.latency(50),
        "latency_p95": totals.latency(95),
        "tool_calls": fmean(calls) if calls else None,
    }
    return {name: value for name, value in measures.items() if value is not None}


def _by_name(definitions: Any) -> dict[str, Any]:
    if isinstance(definitions, list):
        return {_tool_name(definition): definition for definition in definitions}
    return definitions if isinstance(definitions, dict) else {"tools": definitions} if definitions else {}


def _tool_name(definition: Any) -> str:
    if isinstance(definition, dict):
        return _tool_name(definition.get("function") or definition.get("name") or "unnamed")
    return excerpt(definition)


def _first_differences(
    redactor: TrialRedactor, db: Database, old: _Played, new: _Played, flipped: list[str]
) -> Iterator[tuple[str, FirstDifference]]:
    both = [case for case in flipped if case in old.typical and case in new.typical]
    quoted = set(shown_whole((case, sum(one.sizes[case, one.typical[case]] for one in (old, new))) for case in both))
    for case in both:
        stored = [runs.get_trial(db, one.side.name, case, one.typical[case]) for one in (old, new)]
        steps = zip_longest(*(_steps(trial) for _, trial in stored))
        if number := next((number for number, (ours, theirs) in enumerate(steps, 1) if ours != theirs), None):
            if case in quoted:
                words = (_step_words(*_step(redactor.trial(*one), number)) for one in stored)
            else:
                taken = (_step(trial, number) for _, trial in stored)
                words = (_step_words(act, redactor.name(tool), said and _UNQUOTED) for act, tool, said in taken)
            yield case, FirstDifference(number, *words)


def _steps(trial: Trial) -> list[_Step]:
    calls: list[_Step] = [("calls", call.name, call.args) for call in trial.reply.tool_calls] if trial.reply else []
    return [*calls, ("answers", None, trial.reply.output if trial.reply else None)]


def _step(trial: Trial, number: int) -> _Step:
    return next(iter(_steps(trial)[number - 1 :]), ("stops", None, None))


def _step_words(*parts: Any) -> str:
    return " ".join(as_text(part) for part in parts if part)


def _measure(name: str, value: float | None) -> str:
    if name.startswith("cost"):
        return dollars(value)
    if name.startswith("latency") or value is None:
        return seconds(value)
    return f"{value:.1f} a trial" if name == "tool_calls" else f"{value:.1%}"
