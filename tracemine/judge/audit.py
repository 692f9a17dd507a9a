"""Grading a whole run with the strict model too, to see what the ladder missed and what it saved."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tracemine.errors import UnfinishedError
from tracemine.judge.ask import total
from tracemine.judge.calibration import Share, difference_lines
from tracemine.judge.judge import Judge, Ruling
from tracemine.models.question import Question
from tracemine.results.summary import Line
from tracemine.store import judgements
from tracemine.store.results import find_run
from tracemine.store.runs import get_run
from tracemine.text import count, dollars


@dataclass(frozen=True)
class Audited:
    case_id: str
    trial: int
    question: Question
    ladder: Ruling
    strict: Ruling

    @property
    def errored(self) -> bool:
        return "error" in (self.ladder.outcome, self.strict.outcome)

    def as_json(self) -> dict[str, Any]:
        return {
            "case_id": self.case_id,
            "trial": self.trial,
            "criterion": self.question.criterion,
            "ladder": {"outcome": self.ladder.outcome, "reason": self.ladder.reason},
            "strict": {"outcome": self.strict.outcome, "reason": self.strict.reason},
        }


@dataclass(frozen=True)
class Audit:
    run_id: str
    judge_changed: bool
    """The run had another version of the judge, so the ladder here is not the one that graded it."""
    audited: list[Audited]
    """One for each distinct question."""

    @property
    def differences(self) -> list[Audited]:
        return [each for each in self.audited if each.errored or each.ladder.outcome != each.strict.outcome]

    @property
    def differing(self) -> Share:
        return Share(len(self.differences), len(self.audited))

    @property
    def errors(self) -> int:
        return sum(each.errored for each in self.audited)

    @property
    def costs(self) -> dict[str, float | None]:
        """What each way of grading cost when its calls were made, in this command or an earlier one."""
        ladder = total([answer.cost for each in self.audited for answer in each.ladder.answers])
        strict = total([each.strict.last.cost for each in self.audited])
        return {
            "ladder": ladder,
            "strict": strict,
            "saved": None if ladder is None or strict is None else strict - ladder,
        }

    def as_json(self) -> dict[str, Any]:
        return {
            "run_id": self.run_id,
            "judge_changed": self.judge_changed,
            "differing": self.differing.as_json(),
            "errors": self.errors,
            "costs": self.costs,
            "differences": [each.as_json() for each in self.differences],
        }


def audit(judge: Judge, reference: str | None) -> Audit:
    """Compare the ladder with the strict model alone on every question of a run. The run's verdicts do not change."""
    with judge.opinions.history() as db:
        run = get_run(db, find_run(db, reference))
        judged = {each.question: each for each in judgements.judged_in(db, [run.id])}
        questions = {key: judgements.get_question(db, key) for key in judged}
    if not judged:
        raise UnfinishedError(f"No reply in run {run.id} reached the judge. Name a run whose cases have a rubric.")
    judge.require_credentials()

    def both_ways(key: str) -> Audited:
        question = questions[key]
        ladder = judge.rule(question)
        reached = len(ladder.answers) > 1
        strict = Ruling((ladder.last,)) if reached else judge.opinion(question, judge.settings.strict, "strict")
        return Audited(judged[key].case_id, judged[key].number, question, ladder, strict)

    return Audit(run.id, run.judge_version != judge.version, judge.models.each(both_ways, judged))


def audit_lines(audit: Audit) -> Iterator[Line]:
    for each in audit.differences:
        rulings = {
            f"ladder {each.ladder.outcome}": each.ladder.reason,
            f"strict {each.strict.outcome}": each.strict.reason,
        }
        yield from difference_lines(f"{each.case_id}, trial {each.trial}", each.question, rulings)
    if audit.judge_changed:
        yield "The judge has changed since this run, so these are the verdicts of today's ladder.", "yellow"
    errors = f", {count(audit.errors, 'error')} included" if audit.errors else ""
    yield f"run {audit.run_id}: the ladder and the strict model differ on {audit.differing}{errors}", None
    ladder, strict, saved = audit.costs.values()
    if saved is None:
        yield "What the ladder saved is unknown. Give each model's price under [judge.prices].", None
    else:
        gain = f"cost {dollars(-saved)} more" if saved < 0 else f"saved {dollars(saved)}"
        yield f"ladder {dollars(ladder)}, strict model alone {dollars(strict)}: the ladder {gain}", None
