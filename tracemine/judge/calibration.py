"""Measuring the judge against people's reviews and, apart from those, against the replies that the cases record."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tracemine.cases.files import golden_cases
from tracemine.checks import proof
from tracemine.errors import UnfinishedError
from tracemine.judge.agreement import Agreement
from tracemine.judge.ladder import Judge
from tracemine.judge.shared_labels import labels_path, read_labels
from tracemine.models.question import Question, Review
from tracemine.store import judgements
from tracemine.text import count


@dataclass(frozen=True)
class Example:
    """A reply whose right verdict is known. It passes if it meets every criterion."""

    case_id: str
    questions: list[Question]
    expected: str
    note: str


@dataclass(frozen=True)
class Attempt:
    """What the judge made of an example, and the question that decided it."""

    example: Example
    question: Question
    outcome: str
    reason: str

    def as_json(self) -> dict[str, Any]:
        return {
            "case_id": self.example.case_id,
            "criterion": self.question.criterion,
            "expected": self.example.expected,
            "note": self.example.note,
            "judge": self.outcome,
            "reason": self.reason,
        }


@dataclass(frozen=True)
class Marks:
    attempts: list[Attempt]

    @cached_property
    def agreement(self) -> Agreement:
        return Agreement((each.example.expected, each.outcome) for each in self.attempts)

    @property
    def disagreements(self) -> list[Attempt]:
        return [each for each in self.attempts if each.outcome != each.example.expected]

    def as_json(self) -> dict[str, Any]:
        return {**self.agreement.as_json(), "disagreements": [attempt.as_json() for attempt in self.disagreements]}


@dataclass(frozen=True)
class Calibration:
    version: str
    people: Marks
    cases: Marks
    """Rubrics are written to fit these replies, so they flatter the judge and do not count toward its fitness."""

    def as_json(self) -> dict[str, Any]:
        return {
            "judge_version": self.version,
            "verdict": self.people.agreement.fitness,
            "people": self.people.as_json(),
            "cases": self.cases.as_json(),
        }


def calibrate(judge: Judge) -> Calibration:
    """Judge every labelled reply with the judge as it is now, and record whether this version is fit to gate."""
    labelled = [Example(review.case_id, [review.question], review.verdict, review.note) for review in _reviews(judge)]
    recorded = list(case_examples(judge))
    if labelled or recorded:
        judge.require_credentials()
    calibration = Calibration(judge.version, _mark(judge, labelled), _mark(judge, recorded))
    _require_verdicts(calibration.people)
    with judge.opinions.history() as db:
        judgements.save_fitness(db, judge.version, calibration.people.agreement.fitness)
    return calibration


def case_examples(judge: Judge) -> Iterator[Example]:
    """Yield the example and counterexample of each case in golden/ whose rubric has a known verdict on it."""
    for case in (entry.case for entry in golden_cases(judge.project.golden) if entry.case.rubric):
        known = [(case.example, "pass", "the case's example")] if case.example else []
        # A counterexample that another check fails may well meet the rubric.
        if case.counterexample and not proof.holds(proof.verdicts(case), good=False):
            known.append((case.counterexample, "fail", "the case's counterexample"))
        for reply, expected, note in known:
            messages = [*proof.given_to(case), *reply.as_messages()]
            yield Example(case.id, judge.questions(case, case, messages), expected, note)


def _reviews(judge: Judge) -> list[Review]:
    """Return the shared reviews and our own. The file has the last word, since a correction is made there."""
    shared = read_labels(labels_path(judge.project))
    with judge.opinions.history() as db:
        own = [judgements.get_review(db, key) for key in judgements.reviewed(db) if key not in shared]
    return [*shared.values(), *filter(None, own)]


def _require_verdicts(marks: Marks) -> None:
    """Refuse to call a judge unfit when an outage alone may be to blame."""
    errored = [each for each in marks.attempts if each.outcome == "error"]
    pairs = ((each.example.expected, each.outcome) for each in marks.attempts)
    at_best = Agreement((right, right if judged == "error" else judged) for right, judged in pairs)
    if at_best.fitness != marks.agreement.fitness:
        raise UnfinishedError(
            f"Cannot tell whether the judge is fit: {count(len(errored), 'label')} ended in an error, such as "
            f"{errored[0].example.case_id} ({errored[0].reason}). Run this again; only those will be paid for."
        )


def _mark(judge: Judge, examples: list[Example]) -> Marks:
    def attempt(example: Example) -> Attempt:
        rulings = [(question, judge.rule(question)) for question in example.questions]
        question, ruling = min(rulings, key=lambda pair: ("fail", "error", "pass").index(pair[1].outcome))
        return Attempt(example, question, ruling.outcome, ruling.reason)

    return Marks(judge.models.each(attempt, examples))
