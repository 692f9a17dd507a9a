"""Whether a pass is only a lucky try: another run of the same code failed the same case."""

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
    wanted = {case.id: (fingerprint(case), trials) for case, trials in plan}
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
            version, trials = wanted[result.id]
            is_rejudged = result.id in judged and _differ(other.judge_version, run.judge_version)
            # An agent at a URL can be redeployed unseen, so an earlier failure tells only if it was plainly a flake.
            may_be_fixed = project.settings.agent.url and other.started_at < run.started_at
            is_plain_flake = result.tally.passed and result.tally.trials > trials
            if fingerprint(cases[result.id]) == version and not is_rejudged and (is_plain_flake or not may_be_fixed):
                found[result.id] = run_id
    return found


def _differ(one: str | None, other: str | None) -> bool:
    return bool(one and other and one != other)
