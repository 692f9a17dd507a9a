"""A run in words: the lines that end `run`, and the phrases that the other reports share."""

from collections.abc import Iterator

from tracemine.models.results import CaseResult, TrialResult
from tracemine.models.run import Run
from tracemine.models.verdict import ERROR, Outcome
from tracemine.stats.intervals import Interval
from tracemine.stats.totals import Totals
from tracemine.text import count, dollars, excerpt
from tracemine.workflows.results.summary import Summary

Line = tuple[str, str | None]
"""Text and its colour."""


def summary_lines(summary: Summary, *, quiet: bool = False) -> list[Line]:
    """Return the figures, the gate, the headline, and last a line for each case with a trial that did not pass."""
    lines: list[Line] = [(f"{name:<10} {value}", None) for name, value in figures(summary.totals)]
    lines += [
        (f"FIXED {excerpt(case, 200)}  passes now; `tracemine accept` clears known_failing", "green")
        for case in summary.now_passing
    ]
    color = {"pass": "green", "fail": "red", "error": "yellow"}[gate_outcome(summary)]
    lines += [(f"{'gate':<10} {gate_words(summary)}", color), ("", None)]
    if quiet:
        is_plain = summary.gate.is_green and not (summary.run.options.regrade or summary.run.options.rerun)
        lines = [] if is_plain else lines[-2:-1]
    lines.append((headline(summary), color))
    for case in summary.totals.cases:
        if trial := first_fault(case):
            # An error may span lines, such as the recording to add, but none of them may pass for one of ours.
            reason = "\n    ".join(fault_words(trial).splitlines())
            color = "red" if case.outcome == "fail" and not case.set_aside else "yellow"
            lines.append((f"{trial.outcome.upper()} {excerpt(case.id, 200)}  {reason}{remarks(case)}", color))
    return lines


def headline(summary: Summary) -> str:
    run, totals = summary.run, summary.totals
    errors = f"  {count(totals.errors, 'error')}" if totals.errors else ""
    return (
        f"run {run.started_at:%Y-%m-%dT%H:%M:%SZ}  sha {commit(run)}  model {model(run) or 'unknown'}  "
        f"{totals.tally} pass ({totals.tally.rate:.1%}){errors}"
    )


def figures(totals: Totals) -> Iterator[tuple[str, str]]:
    """Yield a name and a value for each figure that the run has."""
    yield (
        "pass rate",
        f"{totals.tally.rate:.1%}, 95% interval {span(totals.interval)}, over {count(len(totals.cases), 'case')}",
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
    if asked.rerun:
        words += f"; only what did not pass in run {asked.rerun} was run"
    if asked.regrade:
        words += f"; the agent was not run, and these are the answers of run {asked.regrade}"
    return words + (", from other code" if asked.stale else "")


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


def commit(run: Run) -> str:
    return f"{run.git_sha[:7]}{'+dirty' if run.dirty else ''}" if run.git_sha else "none"


def span(interval: Interval) -> str:
    return f"{interval[0]:.1%} to {interval[1]:.1%}"


def seconds(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f} s"
