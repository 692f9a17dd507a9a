"""Whether a pass is only a lucky try: another run of the same code failed the same case."""

from collections import Counter

from tracemine.cases.baseline import fingerprint
from tracemine.config import Project
from tracemine.models.run import Code, Run
from tracemine.store import results, runs
from tracemine.store.database import Database
from tracemine.store.runs import Plan
from tracemine.workflows.running.code import difference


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


def _differ(one: str | None, other: str | None) -> bool:
    return bool(one and other and one != other)
