"""Making a run the baseline, and closing the known failures that it passed."""

from pathlib import Path
from typing import NamedTuple

from tracemine import redact
from tracemine.cases.baseline import Accepted, Baseline, fingerprint, read_baseline, write_baseline
from tracemine.cases.files import CaseFile, load_cases
from tracemine.cases.saving import update_case
from tracemine.config import Project
from tracemine.errors import UnfinishedError
from tracemine.models.reply import Reply
from tracemine.store import results
from tracemine.store.database import open_database
from tracemine.text import count
from tracemine.workflows.results.compare import run_side
from tracemine.workflows.results.summary import summarise


class Acceptance(NamedTuple):
    run_id: str
    baseline: Path
    passing: list[str]
    failing: list[str]
    cleared: list[str]
    """The cases that are no longer known_failing."""


def accept(project: Project, reference: str | None) -> Acceptance:
    """Write the baseline. Cases that the run left out keep their earlier entries for as long as they exist."""
    with open_database(project.state, "history") as db:
        side = run_side(db, results.find_run(db, reference))
    summary = summarise(project, side.name)
    if not summary.run.finished_at:
        raise UnfinishedError(f"Run {side.name} is unfinished, so it is no baseline. Use `tracemine run --resume`.")
    if errors := summary.gate.undecided:
        raise UnfinishedError(
            f"Run {side.name} has {count(errors, 'errored trial')}, so it is no baseline. Fix the cause and run again."
        )
    stored = {entry.case.id: entry for entry in load_cases([project.golden] if project.golden.is_dir() else [])}
    earlier = read_baseline(project.golden)
    cases = {case: kept for case, kept in earlier.cases.items() if case in stored} if earlier else {}
    for case, (tally, passed, _, digest, judge) in side.standings.items():
        cases[case] = Accepted(
            passed=passed, passes=tally.passed, trials=tally.trials, fingerprint=digest, judge_version=judge
        )
    run = summary.run
    baseline = Baseline(
        version=1, run_id=run.id, git_sha=run.git_sha, agent_model=run.agent_model, cases=dict(sorted(cases.items()))
    )
    path = write_baseline(project.golden, baseline)

    passing = {trial.case_id: trial.reply for trial in side.trials if trial.outcome == "pass" and trial.reply}
    cleared = []
    for case in summary.now_passing:
        # A case that was edited since the run is not the one that passed.
        entry = stored.get(case)
        if entry and entry.case.known_failing and fingerprint(entry.case) == cases[case].fingerprint:
            _close(project, entry, passing[case])
            cleared.append(case)
    failing = [case for case, standing in side.standings.items() if not standing.passed]
    return Acceptance(run.id, path, sorted(side.standings.keys() - failing), failing, cleared)


def _close(project: Project, stored: CaseFile, reply: Reply) -> None:
    case = stored.case
    # What differs from run to run is kept only where a check needs it.
    example = Reply(
        output=reply.output,
        tool_calls=reply.tool_calls,
        handoffs=reply.handoffs,
        cost=None if case.max_cost is None else reply.cost,
        seconds=None if case.max_seconds is None else reply.seconds,
    )
    redactor = redact.beyond_case(project.settings.redact, case)
    example = redactor.redact_model(example)
    stand_ins = tuple(dict.fromkeys([*case.stand_ins, *(change.stand_in for change in redactor.changes)]))
    update_case(stored, case.model_copy(update={"known_failing": False, "example": example, "stand_ins": stand_ins}))
