"""What a run came to: its figures and the gate's decision."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tracemine.config import Project
from tracemine.errors import Exit
from tracemine.models.results import CaseResult
from tracemine.models.run import Run
from tracemine.stats.gate import Gate, decide
from tracemine.stats.totals import Figures, Totals
from tracemine.store import results, runs
from tracemine.store.database import Database, open_database
from tracemine.workflows.results.redacting import Door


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


def summarise(project: Project, run_id: str) -> Summary:
    """Return a run's summary, with its model and reasons redacted."""
    door = Door(project)
    with open_database(project.state, "history") as db:
        run, cases = door.run(runs.get_run(db, run_id)), door.results(db, run_id, results.case_results(db, run_id))
        has_baseline = project.settings.gate.max_regressions is not None
        failed_before = accepted_as_failing(project, db, run_id, cases) if has_baseline else set()
    gate = decide(project.settings.gate, run, cases, failed_before)
    return Summary(run, Totals(cases), gate)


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
