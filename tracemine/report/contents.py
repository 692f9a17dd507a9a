"""What goes into a report. Whatever a live tool or the agent added to a case is redacted here, once for all formats."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tracemine import push, redact
from tracemine.config import Project
from tracemine.models.case import Case
from tracemine.models.conversation import Message
from tracemine.models.results import CaseResult, TrialResult
from tracemine.models.run import Trial
from tracemine.stats.totals import Totals
from tracemine.store import results, runs
from tracemine.store.database import open_database
from tracemine.workflows.results.compare import Comparison, compare
from tracemine.workflows.results.history import History, history
from tracemine.workflows.results.summary import Summary, summarise

_TREND_RUNS = 30
_Key = tuple[str, int]
"""A case's id and a trial's number."""


class ShownTrial(NamedTuple):
    result: TrialResult
    messages: list[Message]
    verdicts: list[dict[str, Any]]
    state: Any
    link: str | None


class ShownCase(NamedTuple):
    case: Case
    result: CaseResult
    trials: list[ShownTrial]


@dataclass(frozen=True)
class Contents:
    summary: Summary
    """With its reasons redacted."""
    cases: list[ShownCase]
    """Those that did not pass come first."""
    trend: History
    comparison: Comparison | None
    """With the baseline, or else with the run before."""
    setup: dict[str, str]


def gather(project: Project, reference: str | None) -> Contents:
    with open_database(project.state, "history") as db:
        run_id = results.find_run(db, reference)
        cases = runs.get_cases(db, run_id)
        trials = {(trial.case_id, trial.number): trial for trial in runs.get_trials(db, run_id)}
    summary, trend = summarise(project, run_id), history(project, _TREND_RUNS, until=run_id)
    ordered = sorted(summary.totals.cases, key=lambda result: result.tally.rate)
    links = push.trial_links(project, run_id)
    shown = [_shown(project, cases[result.id], result, trials, links) for result in ordered]
    summary = replace(summary, totals=Totals([case.result for case in shown]))
    earlier = "baseline" if (project.golden / "baseline.json").exists() else trend.points[-2:][0].run.id
    comparison = None if earlier == run_id else compare(project, earlier, run_id)
    return Contents(summary, shown, trend, comparison, _setup(summary, list(cases.values()), list(trials.values())))


def _shown(
    project: Project, case: Case, result: CaseResult, trials: dict[_Key, Trial], links: dict[_Key, str]
) -> ShownCase:
    redactor = redact.beyond_case(project.settings.redact, case)
    shown = []
    for outcome in result.trials:
        if not (trial := trials.get((case.id, outcome.number))):
            shown.append(ShownTrial(outcome, [], [], None, None))
            continue
        # Reasons quote the results, so the results are learnt before either is replaced.
        redactor.learn([trial.state_before, trial.state_after, [message.model_dump() for message in trial.messages]])
        verdicts = [{**verdict.model_dump(), "reason": redactor.redact(verdict.reason)} for verdict in trial.verdicts]
        messages = [redactor.redact_model(message) for message in trial.messages]
        outcome = outcome._replace(reason=redactor.redact(outcome.reason))
        state = redactor.redact(trial.state_after)
        shown.append(ShownTrial(outcome, messages, verdicts, state, links.get((case.id, trial.number))))
    return ShownCase(case, CaseResult(case.id, result.terms, [trial.result for trial in shown]), shown)


def _setup(summary: Summary, cases: list[Case], trials: list[Trial]) -> dict[str, str]:
    from importlib.metadata import version

    run, options = summary.run, summary.run.options
    replies = [trial.reply for trial in trials if trial.reply]
    judged = [verdict for trial in trials for verdict in trial.verdicts if verdict.judge_version]
    budgets = [
        f"{key} {value}"
        for case in cases
        for key, value in (
            ("max_tool_calls", case.tool_budget),
            ("max_cost", case.max_cost),
            ("max_seconds", case.max_seconds),
        )
        if value is not None
    ]
    facts: dict[str, list[Any]] = {
        "Run": [run.id, None if run.finished_at else "unfinished"],
        "Commit": [run.git_sha, "with uncommitted changes" if run.dirty else None],
        "Set": options.get("tags") or [],
        "Left out": [f"{case} ({why})" for case, why in (options.get("excluded") or {}).items()],
        "Regrades": [options.get("regrade")],
        "Tools": [options.get("tools")],
        "Agent model": [reply.model for reply in replies] + [run.agent_model],
        "Prompt version": [reply.prompt_version for reply in replies],
        "Budgets": sorted(budgets),
        "Checks": [f"tracemine {version('tracemine')}"],
        "Judge": [verdict.graded_by for verdict in judged] + [f"version {verdict.judge_version}" for verdict in judged],
    }
    return {name: ", ".join(dict.fromkeys(filter(None, values))) for name, values in facts.items() if any(values)}
