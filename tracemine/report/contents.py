"""What goes into a report. Whatever a live tool or the agent added to a case is redacted here, once for all formats."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tracemine import push
from tracemine.cases.baseline import read_baseline
from tracemine.config import Project
from tracemine.models.case import Case
from tracemine.models.conversation import Message
from tracemine.models.results import CaseResult, TrialResult
from tracemine.models.run import Trial
from tracemine.models.verdict import Verdict
from tracemine.stats.totals import Totals
from tracemine.store import results, runs
from tracemine.store.database import open_database
from tracemine.workflows.results.compare import Comparison, baseline_side, compare_sides, run_side, side_named
from tracemine.workflows.results.history import History, history
from tracemine.workflows.results.redacting import Door
from tracemine.workflows.results.summary import Summary, summarise

_TREND_RUNS = 30


class ShownTrial(NamedTuple):
    result: TrialResult
    link: str | None
    messages: Sequence[Message] = ()
    verdicts: Sequence[Verdict] = ()
    state: Any = None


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
    """With the baseline, unless there is none or it is this run, and then with the run before."""
    setup: dict[str, str]


def gather(project: Project, reference: str | None, *, conversations: bool) -> Contents:
    """Redacting is most of the work, so a format that shows no conversations does not ask for them."""
    with open_database(project.state, "history") as db:
        run_id = results.find_run(db, reference)
        cases, trials = runs.get_cases(db, run_id), runs.get_trials(db, run_id)
        summary, trend = summarise(project, run_id), history(project, _TREND_RUNS, until=run_id)
        earlier = None
        if (baseline := read_baseline(project.golden)) and baseline.run_id != run_id:
            earlier = baseline_side(baseline)
        elif len(trend.points) > 1:
            earlier = side_named(project, db, trend.points[-2].run.id)
    comparison = compare_sides(earlier, run_side(summary.run, cases, summary.totals.cases)) if earlier else None
    door = Door(project)
    worded = (trial for trial in trials if conversations or trial.reason)
    redacted = (door.trial(cases[trial.case_id], trial) for trial in worded)
    played = {(one.case_id, one.number): (one.messages, one.verdicts, one.state_after) for one in redacted}
    links, shown = push.trial_links(project, run_id), []
    for result in sorted(summary.totals.cases, key=lambda result: result.tally.rate):
        keyed = (((result.id, one.number), one) for one in result.trials)
        its_trials = [ShownTrial(one, links.get(key), *played.get(key, ())) for key, one in keyed]
        shown.append(ShownCase(cases[result.id], result, its_trials))
    summary = replace(summary, totals=Totals([case.result for case in shown]))
    return Contents(summary, shown, trend, comparison, _setup(door, summary, list(cases.values()), trials))


def _setup(door: Door, summary: Summary, cases: list[Case], trials: list[Trial]) -> dict[str, str]:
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
        "Set": list(options.tags),
        "Left out": [f"{case} ({why})" for case, why in options.excluded.items()],
        "Regrades": [options.regrade],
        "Tools": [options.tools],
        "Agent model": [door.name(reply.model) for reply in replies] + [run.agent_model],
        "Prompt version": [door.name(reply.prompt_version) for reply in replies],
        "Budgets": sorted(budgets),
        "Checks": [f"tracemine {version('tracemine')}"],
        "Judge": [verdict.graded_by for verdict in judged] + [f"version {verdict.judge_version}" for verdict in judged],
    }
    return {name: ", ".join(dict.fromkeys(filter(None, values))) for name, values in facts.items() if any(values)}
