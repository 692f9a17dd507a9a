"""The trend over runs."""

from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

from tracemine.cases.results import Tally
from tracemine.config import Project
from tracemine.errors import InputError
from tracemine.models.run import Run
from tracemine.results.redacting import TrialRedactor
from tracemine.results.statistics import Figures, Totals, pareto_front
from tracemine.results.summary import run_json
from tracemine.store import results, runs
from tracemine.store.database import Database, open_database
from tracemine.text import count

_ENOUGH_CASES = 20
_TOO_LONG_PERFECT = timedelta(days=30)


class Point(NamedTuple):
    run: Run
    case_ids: tuple[str, ...]
    figures: Figures


@dataclass(frozen=True)
class History:
    points: list[Point]
    """Oldest first."""
    pareto: set[str]
    """The runs that no other run of the same cases beats on success, cost and latency at once."""
    warnings: list[str]

    def as_json(self) -> list[dict[str, Any]]:
        return [{**run_json(run, figures), "pareto": run.id in self.pareto} for run, _, figures in self.points]


def history(project: Project, limit: int, case_id: str | None = None, until: str | None = None) -> History:
    """Return the latest runs (all of them for a limit of 0), narrowed to one case or to those up to a given run."""
    points: list[Point] = []
    redactor = TrialRedactor(project)
    with open_database(project.state, "history") as db:
        # A report on the agent shows no trend of prompts.
        ids = results.run_ids(db, of_agent=bool(until and not runs.get_run(db, until).options.prompt))
        for run_id in ids[ids.index(until) if until else 0 :]:
            if case_id is None:
                points.insert(0, Point(redactor.run(runs.get_run(db, run_id)), *_figures(db, run_id)))
            elif cases := results.case_results(db, run_id, case_id):
                shown = Totals(redactor.results(db, run_id, cases))
                points.insert(0, Point(redactor.run(runs.get_run(db, run_id)), (case_id,), shown))
            if limit and len(points) == limit:
                break
        if case_id and ids and not points:
            raise InputError(f"No run had a case with the id {case_id}. Check the id in the case's file.")
        warnings = _warnings(db, points) if points and not case_id else []
    return History(points, _pareto(points), warnings)


def _figures(db: Database, run_id: str) -> tuple[tuple[str, ...], Figures]:
    """Return the ids of a run's cases and its figures, in a fraction of the time that its results take to read."""
    planned, ran = results.planned_trials(db, run_id), results.measured_trials(db, run_id)
    passed = Counter(case for case, outcome, _, _ in ran if outcome == "pass")
    return tuple(planned), Figures(
        [Tally(passed[case], trials) for case, trials in planned.items()],
        errors=sum(planned.values()) - sum(outcome != "error" for _, outcome, _, _ in ran),
        costs=(cost for _, _, _, cost in ran),
        seconds=(seconds for _, _, seconds, _ in ran),
    )


def _pareto(points: list[Point]) -> set[str]:
    # A run of the smoke set and a run of everything are not rivals, nor is an unknown cost a low one.
    rivals: dict[tuple[object, ...], dict[str, tuple[float, float, float]]] = {}
    for run, case_ids, figures in points:
        if run.finished_at and figures.tally.passed and not run.options.rerun:
            # Rounded, so that a stray millisecond does not put a run on the front.
            cost, latency = round((figures.cost or 0) / figures.tally.trials, 9), round(figures.latency(50) or 0, 2)
            kind = case_ids, figures.cost is None, run.options.prompt is None
            rivals.setdefault(kind, {})[run.id] = (-figures.tally.rate, cost, latency)
    return {
        run_id
        for group in rivals.values()
        for run_id, on_front in zip(group, pareto_front(list(group.values())), strict=True)
        if on_front
    }


def _warnings(db: Database, points: list[Point]) -> list[str]:
    warnings = []
    if (most := max(len(point.case_ids) for point in points)) < _ENOUGH_CASES:
        warnings.append(
            f"Only {count(most, 'case')}: with fewer than {_ENOUGH_CASES}, the pass rate says little. "
            "Add some with `tracemine triage`."
        )
    if results.was_perfect_for(db, _TOO_LONG_PERFECT):
        warnings.append(
            "Every run has passed 100% for a month, so the cases may no longer be hard enough. "
            "Add recent bugs with `tracemine triage`."
        )
    return warnings
