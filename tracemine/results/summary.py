"""What a run came to: its figures and the decision of the gate, for programs and in words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any

from tracemine.cases.results import CaseResult, Tally, TrialResult
from tracemine.config import Project
from tracemine.errors import Exit
from tracemine.models.run import ERROR, Outcome, Run
from tracemine.results.gate import Gate, decide
from tracemine.results.redacting import TrialRedactor
from tracemine.results.statistics import Figures, Interval, Totals, wilson
from tracemine.store import results, runs
from tracemine.store.database import Database, open_database
from tracemine.text import count, dollars, excerpt

Line = tuple[str, str | None]
"""Text and its colour."""
COLORS = {"pass": "green", "fail": "red", "error": "yellow"}


class Standing(IntEnum):
    """How a case came out, in the order in which a reader wants to hear of it."""

    FAILED = auto()
    ERRORED = auto()
    KNOWN = auto()
    FLAKY = auto()
    PASSED = auto()


@dataclass(frozen=True)
class Summary:
    run: Run
    totals: Totals
    gate: Gate

    @property
    def exit_code(self) -> Exit:
        return self.gate.exit_code

    @property
    def now_passing(self) -> list[str]:
        """The known failures that this code is seen to pass."""
        passed = (case.id for case in self.totals.cases if case.terms.known_failing and case.passed)
        return list(filter(self.run.options.can_show_fixed, passed))

    @property
    def bugs(self) -> list[CaseResult]:
        """The known failures, in a run that asks how often a prompt repeats them."""
        return [case for case in self.totals.cases if case.terms.known_failing and self.run.options.prompt]

    def as_json(self) -> dict[str, Any]:
        totals = self.totals
        return {
            **run_json(self.run, totals),
            "pass_at_k": totals.pass_at_k,
            "pass_hat_k": totals.pass_hat_k,
            "by_kind": {kind: tally._asdict() for kind, tally in totals.by_kind.items()},
            "by_tag": {
                tag: {**part.tally._asdict(), "pass_rate": part.tally.rate, "interval": part.interval}
                for tag, part in totals.by_tag.items()
            },
            "flaky": {case.id: case.tally._asdict() for case in totals.flaky},
            "credit": totals.credit,
            "now_passing": self.now_passing,
            "reproduced": {case.id: {"failed": _failed(case), "trials": len(case.trials)} for case in self.bugs},
            "gate": {"holds": self.gate.is_green, "blocks": self.exit_code != Exit.OK, **self.gate._asdict()},
            "results": [
                {
                    "case_id": case.id,
                    "trial": trial.number,
                    "outcome": trial.outcome,
                    "graded_by": trial.graded_by,
                    "reason": trial.reason,
                    **({} if trial.credit is None else {"credit": trial.credit}),
                }
                for case in totals.cases
                for trial in case.trials
            ],
        }


def summarise(project: Project, run_id: str, explained: int | None = None) -> Summary:
    """Return a run's summary, with its model and reasons redacted.

    Redacting is most of the work, so only the `explained` worst cases keep their reasons, if a number is given.
    """
    redactor = TrialRedactor(project)
    with open_database(project.state, "history") as db:
        run, cases = redactor.run(runs.get_run(db, run_id)), results.case_results(db, run_id)
        for case in [] if explained is None else sorted(cases, key=standing)[explained:]:
            case.trials = [trial._replace(reason="") for trial in case.trials]
        cases = redactor.results(db, run_id, cases)
        has_baseline = project.settings.gate.max_regressions is not None
        failed_before = accepted_as_failing(project, db, run_id, cases) if has_baseline else set()
    gate = decide(project.settings.gate, run, cases, failed_before)
    return Summary(run, Totals(cases), gate)


def standing(case: CaseResult) -> Standing:
    if case.passed:
        return Standing.PASSED if case.tally.rate == 1 else Standing.FLAKY
    return Standing.KNOWN if case.set_aside else Standing.FAILED if case.outcome == "fail" else Standing.ERRORED


def run_json(run: Run, figures: Figures) -> dict[str, Any]:
    """Return the keys that `run` and `history` share."""
    return {
        "run_id": run.id,
        "ran_at": run.started_at.isoformat(),
        "finished": run.finished_at is not None,
        "git_sha": run.git_sha,
        "dirty": run.dirty,
        "regrades": run.options.regrade,
        "reruns": run.options.rerun,
        "agent_model": run.agent_model,
        "prompt": run.options.prompt and run.options.prompt.name,
        "judge_version": run.judge_version,
        "cases": len(figures.tallies),
        "trials": figures.tally.trials,
        "passed": figures.tally.passed,
        "failed": figures.failed,
        "errors": figures.errors,
        "pass_rate": figures.tally.rate,
        "interval": figures.interval,
        "cost": figures.cost,
        "cost_per_success": figures.cost_per_success,
        "latency_p50": figures.latency(50),
        "latency_p95": figures.latency(95),
    }


def accepted_as_failing(project: Project, db: Database, run_id: str, cases: Sequence[CaseResult]) -> set[str]:
    """Return the failing cases of a run that the baseline excuses."""
    from tracemine.cases.baseline import read_baseline

    baseline, failing = read_baseline(project.golden), [case.id for case in cases if case.outcome == "fail"]
    if not baseline or not failing:
        return set()
    versions = runs.get_cases(db, run_id)
    return {case_id for case_id in failing if baseline.excuses(versions[case_id])}


def summary_lines(summary: Summary, *, quiet: bool = False) -> list[Line]:
    """Return the figures, the gate, the headline, and last a line for each case with a trial that did not pass."""
    lines: list[Line] = [(f"{name:<10} {value}", None) for name, value in figures(summary.totals)]
    lines += [
        (f"FIXED {excerpt(case, 200)}  passes now; `tracemine accept` clears known_failing", "green")
        for case in summary.now_passing
    ]
    lines += map(_reproduced, summary.bugs)
    color = COLORS[gate_outcome(summary)]
    lines += [(f"{'gate':<10} {gate_words(summary)}", color), ("", None)]
    if quiet:
        asked = summary.run.options
        is_plain = summary.gate.is_green and not (asked.regrade or asked.rerun or asked.prompt)
        lines = [] if is_plain else lines[-2:-1]
    lines.append((headline(summary), color))
    for case in summary.totals.cases:
        if trial := first_fault(case):
            # An error may span lines, such as the recording to add, but none of them may pass for one of ours.
            reason = "\n    ".join(fault_words(trial).splitlines())
            color = "red" if case.outcome == "fail" and not case.set_aside else "yellow"
            lines.append((f"{trial.outcome.upper()} {excerpt(case.id, 200)}  {reason}{remarks(case)}", color))
    return lines


def _reproduced(case: CaseResult) -> Line:
    failed, trials = _failed(case), len(case.trials)
    # An errored trial may have gone either way.
    bounds = wilson(failed, trials)[0], wilson(failed + case.errors, trials)[1]
    errors = f", {count(case.errors, 'error')}" if case.errors else ""
    words = f"{excerpt(case.id, 200)} reproduced in {failed} of {count(trials, 'trial')}{errors}"
    return f"{'bug':<10} {words} (95% interval {span(bounds)})", COLORS[case.outcome]


def _failed(case: CaseResult) -> int:
    return sum(trial.outcome == "fail" for trial in case.trials)


def headline(summary: Summary) -> str:
    run, totals = summary.run, summary.totals
    errors = f"  {count(totals.errors, 'error')}" if totals.errors else ""
    return f"run {run.started_at:%Y-%m-%dT%H:%M:%SZ}  sha {run.commit}  {subject(run)}  {passes(totals.tally)}{errors}"


def figures(totals: Totals) -> Iterator[tuple[str, str]]:
    """Yield a name and a value for each figure that the run has."""
    yield (
        "pass rate",
        f"{percent(totals.tally)}, 95% interval {span(totals.interval)}, over {count(len(totals.cases), 'case')}",
    )
    if len(totals.pass_hat_k) > 1:
        for name, rates in (("pass^k", totals.pass_hat_k), ("pass@k", totals.pass_at_k)):
            yield name, "  ".join(f"k={k} {rate:.3f}" for k, rate in rates.items() if k <= 8 or k == len(rates))
    if totals.by_kind:
        yield "checks", "  ".join(f"{kind} {tally}" for kind, tally in totals.by_kind.items())
    if any(len(part.cases) < len(totals.cases) for part in totals.by_tag.values()):
        yield "tags", "  ".join(f"{excerpt(tag)} {part.tally}" for tag, part in totals.by_tag.items())
    if flaky := totals.flaky:
        yield "flaky", excerpt("; ".join(f"{case.id} {case.tally}" for case in flaky), 300)
    if totals.credit is not None:
        yield "credit", f"{totals.credit:.2f} from checkpoints"
    if totals.latency(50) is not None:
        yield "latency", f"p50 {seconds(totals.latency(50))}  p95 {seconds(totals.latency(95))}"
    if totals.cost is not None:
        yield "cost", f"{dollars(totals.cost)} in all, {dollars(totals.cost_per_success)} a success"


def gate_outcome(summary: Summary) -> Outcome:
    """Return the outcome whose colour the gate is shown in."""
    return "pass" if summary.gate.is_green else "fail" if summary.gate.breaches else "error"


def gate_words(summary: Summary) -> str:
    asked, words = summary.run.options, " ".join(_decision(summary).split())
    if asked.prompt:
        words += f"; this tested the prompt {prompt(summary.run)}, not the agent"
    if asked.rerun:
        words += f"; only what did not pass in run {asked.rerun} was run"
    if asked.regrade:
        words += f"; the agent was not run, and these are the answers of run {asked.regrade}"
    return words + (", from other code" if asked.stale else "")


def first_fault(case: CaseResult) -> TrialResult | None:
    """Return the trial that best explains why a case did not always pass."""
    faults = [trial for trial in case.trials if trial.outcome != "pass"]
    return min(faults, key=lambda trial: (trial.outcome != "fail", not trial.beyond_the_bug), default=None)


def fault_words(trial: TrialResult) -> str:
    return trial.reason if trial.graded_by == ERROR else f"{excerpt(trial.graded_by)}: {trial.reason}"


def remarks(case: CaseResult) -> str:
    notes = [f"{case.tally} pass"] if len(case.trials) > 1 else []
    if case.passed and case.tally.rate < 1:
        notes.append("within its threshold")
    elif not case.passed and case.terms.known_failing:
        beyond = dict.fromkeys(check for trial in case.trials for check in trial.beyond_the_bug)
        notes.append("known failing" + (f", but not for this {' or '.join(beyond)}" if beyond else ""))
    return f"  ({', '.join(notes)})" if notes else ""


def model(run: Run) -> str:
    """The agent names its own model, so the name is kept to one short line."""
    return excerpt(run.agent_model or "")


def prompt(run: Run) -> str:
    return excerpt(run.options.prompt.name, 200) if run.options.prompt else ""


def subject(run: Run) -> str:
    """Return what answered."""
    return f"{f'prompt {prompt(run)}  ' if run.options.prompt else ''}model {model(run) or 'unknown'}"


def percent(tally: Tally) -> str:
    """One failure among thousands must not read as 100%."""
    return f"{tally.rate if tally.passed == tally.trials else min(tally.rate, 0.999):.1%}"


def passes(tally: Tally) -> str:
    return f"{tally} pass ({percent(tally)})"


def span(interval: Interval) -> str:
    return f"{interval[0]:.1%} to {interval[1]:.1%}"


def seconds(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f} s"


def _decision(summary: Summary) -> str:
    gate = summary.gate
    if gate.breaches:
        return f"fails: {'; '.join(gate.breaches)}"
    if gate.undecided or gate.doubts:
        errors = [f"{count(gate.undecided, 'trial')} ended in an error"] if gate.undecided else []
        return f"cannot tell: {'; '.join(errors + gate.doubts)}"
    if gate.excused_errors:
        return (
            f"does not block, but {count(gate.excused_errors, 'trial')} of known failures ended in an error, unchecked"
        )
    known = sum(case.set_aside for case in summary.totals.cases)
    return f"holds, with {count(known, 'known failure')} set aside" if known else "holds"
