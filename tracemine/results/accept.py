"""Making a run the baseline, and closing the known failures that it passed."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tracemine import limits
from tracemine.agents.evidence import proof_verdicts
from tracemine.cases import proof
from tracemine.cases.baseline import Accepted, Baseline, fingerprint, read_baseline, write_baseline
from tracemine.cases.case import Case
from tracemine.cases.files import CaseFile, case_yaml, golden_cases, parse_cases
from tracemine.cases.writing import update_case
from tracemine.config import Project
from tracemine.errors import InputError, UnfinishedError
from tracemine.models.conversation import Reply, final_answer
from tracemine.models.run import Code, Run, Trial
from tracemine.results.code import code_now, difference
from tracemine.results.compare import run_side
from tracemine.results.redacting import extended
from tracemine.results.summary import Summary, accepted_as_failing, summarise
from tracemine.store import results, runs
from tracemine.store.database import Database, open_database
from tracemine.store.runs import Plan
from tracemine.text import count, excerpt


class Acceptance(NamedTuple):
    run_id: str
    baseline: Path
    passing: list[str]
    failing: list[str]
    cleared: list[str]
    """The cases that are no longer known_failing."""
    without_example: list[str]
    """Those of them whose passing reply, once redacted, would not do as an example."""
    still_open: dict[str, str]
    """Why each known failure that passed keeps its flag."""
    to_vet: list[str]
    """The cleared cases that list values for a person to look at."""


def accept(project: Project, reference: str | None, *, with_failures: bool = False) -> Acceptance:
    """Write the baseline. Cases that the run left out keep their earlier entries for as long as they exist."""
    stored = {entry.case.id: entry for entry in golden_cases(project.golden)}
    earlier = read_baseline(project.golden)
    with open_database(project.state, "history") as db:
        run_id = results.find_run(db, reference) if reference else results.last_agent_run(db)
        summary = summarise(project, run_id, explained=0)
        run, code = summary.run, _code_of_sound_run(project, db, summary)
        if not with_failures:
            _refuse_new_failures(project, db, summary, earlier)
        side = run_side(run, runs.get_cases(db, run.id), summary.totals.cases)
        passed = {case.id for case in summary.totals.cases if case.terms.known_failing and case.passed}
        fixed = [(case, trials) for case, trials in runs.get_plan(db, run.id) if case.id in passed]
        flaky = failed_elsewhere(project, db, run, code, fixed) if fixed else {}
    cases = {case: kept for case, kept in earlier.cases.items() if case in stored} if earlier else {}
    for case_id, (tally, passes, errors, digest, judge) in side.records.items():
        if not errors:
            cases[case_id] = Accepted(
                passed=passes, passes=tally.passed, trials=tally.trials, fingerprint=digest, judge_version=judge
            )
    baseline = Baseline(
        version=1, run_id=run.id, git_sha=run.git_sha, agent_model=run.agent_model, cases=dict(sorted(cases.items()))
    )
    path = write_baseline(project.golden, baseline)

    kept_example, still_open = {}, {}
    for case, tried in fixed:
        if not (entry := stored.get(case.id)) or not entry.case.known_failing:
            continue
        today = entry.case
        if fingerprint(today) != fingerprint(case) or today.critical > case.critical or (today.trials or 1) > tried:
            still_open[case.id] = "the case was edited since the run; run it again"
        elif case.id in flaky:
            still_open[case.id] = f"run {flaky[case.id]} failed it on the same code, so the bug comes and goes"
        else:
            with open_database(project.state, "history") as db:
                *_, passing = (trial for trial in runs.each_trial(db, run.id, case.id) if trial.outcome == "pass")
            kept_example[case.id] = _close(project, entry, passing)
    return Acceptance(
        run.id,
        path,
        passing=[case.id for case in summary.totals.cases if case.passed],
        failing=[case.id for case in summary.totals.cases if not case.passed and not case.errors],
        cleared=list(kept_example),
        without_example=[case for case, kept in kept_example.items() if not kept],
        still_open=still_open,
        to_vet=[case for case, kept in kept_example.items() if (kept or stored[case].case).review],
    )


def failed_elsewhere(project: Project, db: Database, run: Run, code: Code, plan: Plan) -> dict[str, str]:
    """Return, for each of these cases that has one, another run that failed this version of it on this code."""
    found: dict[str, str] = {}
    tried: Counter[str] = Counter()
    flaked: dict[str, str] = {}
    wanted = {case.id: fingerprint(case) for case, _ in plan}
    judged = {case.id for case, _ in plan if any(part.rubric for part in case.parts)}
    for run_id, failed in results.failures_by_run(db).items():
        if run_id == run.id or not (suspects := (failed & wanted.keys()) - found.keys()):
            continue
        other = runs.get_run(db, run_id)
        if other.options.prompt:
            continue
        if _differ(other.agent_model, run.agent_model) or difference(project, runs.get_code(db, run_id), code):
            continue
        cases = runs.get_cases(db, run_id)
        for result in results.case_results(db, run_id):
            if result.id not in suspects or result.outcome != "fail":
                continue
            is_rejudged = result.id in judged and _differ(other.judge_version, run.judge_version)
            if fingerprint(cases[result.id]) != wanted[result.id] or is_rejudged:
                continue
            # An agent at a URL can be redeployed unseen, so an earlier failure tells only if it was plainly a flake.
            if project.settings.agent.url and other.started_at < run.started_at:
                tried[result.id] += result.tally.trials
                flaked |= {result.id: run_id} if result.tally.passed else {}
            else:
                found[result.id] = run_id
    # Each failed try adds to the trials that a pass must match, so trying again does not get there by luck.
    return {case.id: flaked[case.id] for case, trials in plan if case.id in flaked and tried[case.id] > trials} | found


def _code_of_sound_run(project: Project, db: Database, summary: Summary) -> Code:
    """Return the run's code, provided that it is today's and that the run decided its cases."""
    run, code = summary.run, runs.get_code(db, summary.run.id)
    if run.options.prompt:
        raise InputError(f"Run {run.id} tested a prompt, not the agent. Use `tracemine run`, then accept that run.")
    if not run.finished_at:
        raise UnfinishedError(f"Run {run.id} is unfinished, so it is no baseline. Use `tracemine run --resume`.")
    if errors := summary.gate.undecided:
        raise UnfinishedError(
            f"Run {run.id} has {count(errors, 'errored trial')}, so it is no baseline. Fix the cause and run again."
        )
    if doubts := summary.gate.doubts:
        raise UnfinishedError(f"Run {run.id} is no baseline: {'; '.join(doubts)}. Use `tracemine run` first.")
    if (change := difference(project, code, code_now(project)[0])) or not code:
        raise InputError(f"Run {run.id} is not of this code: {change}. Use `tracemine run`, then accept that run.")
    return code


def _refuse_new_failures(project: Project, db: Database, summary: Summary, earlier: Baseline | None) -> None:
    """Refuse what failed the gate, and a regression even where the gate allows a few, or they would pile up."""
    cases = summary.totals.cases
    excused = accepted_as_failing(project, db, summary.run.id, cases)
    passed_before = {case_id for case_id, kept in earlier.cases.items() if kept.passed} if earlier else set()
    new = [
        case.id
        for case in cases
        if case.outcome == "fail" and not (case.set_aside or (case.terms.known_failing and case.terms.named))
        if (case.blockers or case.id not in excused) and (summary.gate.breaches or case.id in passed_before)
    ]
    if new:
        raise InputError(
            f"Run {summary.run.id} has {count(len(new), 'failure')} that would become the baseline:"
            f" {excerpt(', '.join(new), 300)}. Fix the agent and run again, or give --with-failures."
        )


def _close(project: Project, stored: CaseFile, trial: Trial) -> Case | None:
    """Clear the flag, and return the case if it keeps the trial as its example, as it does only if lint would agree."""
    closed, shown = stored.case.model_copy(update={"known_failing": False}), None
    with suppress(InputError):  # Too deep to redact.
        shown = next(filter(partial(_is_sound, project), _with_examples(project, closed, trial)), None)
    update_case(stored, shown or closed)
    return shown


def _with_examples(project: Project, case: Case, trial: Trial) -> Iterator[Case]:
    """Yield the case with all that the agent said as its example, then with the last answer, which `equals` sees."""
    reply = trial.reply or Reply()
    for output in dict.fromkeys([reply.output, final_answer(trial.messages)]):
        # What differs from run to run is kept only where a check needs it.
        example = Reply(
            output=output,
            tool_calls=reply.tool_calls,
            handoffs=reply.handoffs,
            cost=None if case.max_cost is None else reply.cost,
            seconds=None if case.max_seconds is None else reply.seconds,
        )
        yield extended(project, case, {"example": example}, [trial])


def _is_sound(project: Project, case: Case) -> bool:
    """Tell whether the checks pass the example, which a stand-in can undo, and the case is within the limits."""
    text = case_yaml(case)
    is_readable = len(text.encode()) <= limits.CASE_BYTES and parse_cases(text, Path("case.yaml"))[0]
    return bool(is_readable) and proof.holds(proof_verdicts(project, case, case.example), good=True)


def _differ(one: str | None, other: str | None) -> bool:
    return bool(one and other and one != other)
