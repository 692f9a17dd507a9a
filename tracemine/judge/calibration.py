"""How well the judge agrees with people's reviews and, apart from those, with the replies that the cases record."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from tracemine.agents.evidence import proof_verdicts
from tracemine.cases import proof
from tracemine.cases.files import golden_cases
from tracemine.errors import UnfinishedError
from tracemine.judge.judge import Judge
from tracemine.judge.review import labels_path, read_labels
from tracemine.models.conversation import final_answer
from tracemine.models.question import Fitness, Question, Review
from tracemine.results.statistics import Interval, wilson
from tracemine.results.summary import Line, span
from tracemine.store import judgements
from tracemine.text import count, excerpt

FEWEST_LABELS = 30
FEWEST_OF_A_KIND = 10
MOST_DISAGREEMENT = 0.10
LEAST_KAPPA = 0.6
"""Where failures are rare, a judge that passes everything disagrees little. Its kappa is 0."""

EXCERPT = 300


class Share(NamedTuple):
    part: int
    whole: int

    @property
    def rate(self) -> float | None:
        return self.part / self.whole if self.whole else None

    @property
    def interval(self) -> Interval:
        return wilson(self.part, self.whole)

    def __str__(self) -> str:
        return f"{self.part}/{self.whole} (95% interval {span(self.interval)})" if self.whole else "0/0"

    def as_json(self) -> dict[str, Any]:
        return {"count": self.part, "of": self.whole, "rate": self.rate, "interval": self.interval}


class Agreement:
    """A pass is the positive. A judge's error stays in every denominator, as a disagreement."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Take the right outcome and the judge's, for each label."""
        cells = Counter(pairs)
        self._right = Counter(right for right, _ in cells.elements())
        self._judged = Counter(judged for _, judged in cells.elements())
        self.labels, self.errors = cells.total(), self._judged["error"]
        self.true_positive = Share(cells["pass", "pass"], self._right["pass"])
        self.true_negative = Share(cells["fail", "fail"], self._right["fail"])
        self.disagreement = Share(self.labels - self.true_positive.part - self.true_negative.part, self.labels)

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa, which is undefined when both sides always say the same one thing."""
        by_chance = sum(self._right[outcome] * self._judged[outcome] for outcome in ("pass", "fail"))
        room = self.labels**2 - by_chance
        return 1 - self.disagreement.part * self.labels / room if room else None

    @property
    def fitness(self) -> Fitness:
        if self.labels < FEWEST_LABELS or min(self._right["pass"], self._right["fail"]) < FEWEST_OF_A_KIND:
            return "too few labels"
        agrees = (self.disagreement.rate or 0) <= MOST_DISAGREEMENT and (self.kappa or 0) >= LEAST_KAPPA
        return "fit to gate" if agrees else "unfit"

    def as_json(self) -> dict[str, Any]:
        return {
            "labels": self.labels,
            "errors": self.errors,
            "disagreement": self.disagreement.as_json(),
            "true_positive": self.true_positive.as_json(),
            "true_negative": self.true_negative.as_json(),
            "kappa": self.kappa,
        }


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
        if case.counterexample and not proof.holds(proof_verdicts(judge.project, case), good=False):
            known.append((case.counterexample, "fail", "the case's counterexample"))
        for reply, expected, note in known:
            messages = [*case.given, *reply.as_messages()]
            yield Example(case.id, judge.questions(case, case, messages), expected, note)


def calibration_lines(calibration: Calibration) -> Iterator[Line]:
    yield from _marks_lines("People's labels", calibration.people)
    yield from _marks_lines(
        "The cases' examples and counterexamples, which do not count toward the verdict", calibration.cases
    )
    agreement = calibration.people.agreement
    verdict = f"judge {calibration.version}: {agreement.fitness}"
    if agreement.fitness == "fit to gate":
        yield verdict, "green"
    elif agreement.fitness == "unfit":
        bar = f"at most {MOST_DISAGREEMENT:.0%} disagreement and a kappa of {LEAST_KAPPA}"
        yield f"{verdict}. It takes {bar}: sharpen the rubrics above, or change [judge].", "red"
    else:
        have = f"{agreement.true_positive.whole} pass and {agreement.true_negative.whole} fail"
        need = f"{FEWEST_LABELS} with at least {FEWEST_OF_A_KIND} of each"
        yield f"{verdict}, {have}. It takes {need}: add more with `tracemine review`.", "yellow"


def difference_lines(title: str, question: Question, views: dict[str, str]) -> Iterator[Line]:
    yield f"DIFFERS {excerpt(title, 200)}", "yellow"
    rows = {"criterion": question.criterion, "reply": final_answer(question.messages) or "(none)", **views}
    yield "".join(f"  {name:<13} {excerpt(text, EXCERPT)}".rstrip() + "\n" for name, text in rows.items()), None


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


def _marks_lines(title: str, marks: Marks) -> Iterator[Line]:
    agreement = marks.agreement
    if not agreement.labels:
        return
    yield title, None
    errors = f", {count(agreement.errors, 'judge error')} included" if agreement.errors else ""
    yield f"  disagreement    {agreement.disagreement}{errors}", None
    yield f"  true positives  {agreement.true_positive} of good replies are passed", None
    yield f"  true negatives  {agreement.true_negative} of bad replies are failed", None
    yield f"  kappa           {'undefined' if agreement.kappa is None else f'{agreement.kappa:.2f}'}\n", None
    for each in marks.disagreements:
        views = {f"label {each.example.expected}": each.example.note, f"judge {each.outcome}": each.reason}
        yield from difference_lines(each.example.case_id, each.question, views)
