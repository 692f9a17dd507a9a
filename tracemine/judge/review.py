"""People grading what the judge graded, and the file in git through which a team shares those reviews.

Their verdict becomes the trial's, and the judge's is kept beside it.
"""

import json
import random
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from tracemine import limits
from tracemine.cases.case import credit
from tracemine.cases.writing import replace_file
from tracemine.config import Project
from tracemine.delivery import queueing
from tracemine.errors import InputError
from tracemine.judge.judge import with_review
from tracemine.models.base import explain
from tracemine.models.question import Question, Review
from tracemine.models.run import ERROR, HUMAN, Verdict, final_verdict
from tracemine.results.redacting import redactor_for
from tracemine.store import judgements, runs
from tracemine.store.database import Database, open_database, transaction
from tracemine.store.judgements import Judged
from tracemine.store.results import find_run
from tracemine.text import read_text

_WEEK = timedelta(days=7)


@dataclass
class Item:
    """One question, and every trial that raised it, oldest first."""

    key: str
    trials: list[Judged]
    note: str = ""
    answer: str | None = None

    @property
    def judged(self) -> Judged:
        return self.trials[-1]


class Reviewing:
    """The queue of unreviewed judge failures and a sample of passes, shuffled. Each answer is saved at once."""

    def __init__(self, project: Project, db: Database, reference: str | None, passes: int) -> None:
        self._project, self._db = project, db
        self._cases_of = cache(partial(runs.get_cases, db))
        week = [] if reference else judgements.runs_since(db, datetime.now(UTC) - _WEEK)
        by_question: defaultdict[str, list[Judged]] = defaultdict(list)
        for judged in judgements.judged_in(db, week or [find_run(db, reference)]):
            if judged.graded_by not in (HUMAN, ERROR):
                by_question[judged.question].append(judged)
        # Keys are hashes, so their order is a random draw that stays the same when a review is taken up again.
        items = [Item(key, trials) for key, trials in sorted(by_question.items())]
        failed, passed = ([item for item in items if item.judged.outcome == outcome] for outcome in ("fail", "pass"))
        done = judgements.reviewed(db)
        self.waiting = [item for item in failed + passed[:passes] if item.key not in done]
        self.answered: list[Item] = []
        random.shuffle(self.waiting)
        with transaction(db):
            # A question that was answered for another run is not asked again, so its answer is carried over.
            for item in items:
                if item.key in done:
                    self._settle(item)

    @property
    def agreed(self) -> int:
        return sum(item.answer == item.judged.outcome for item in self.answered)

    def question(self, item: Item) -> Question:
        return judgements.get_question(self._db, item.key)

    def answer(self, verdict: Literal["pass", "fail"]) -> None:
        item = self.waiting[0]
        case_id, question = item.judged.case_id, self.question(item)
        review = Review(id=item.key, verdict=verdict, case_id=case_id, note=item.note, question=question)
        with transaction(self._db):
            judgements.save_review(self._db, item.judged.run_id, review)
            self._settle(item)
        item.answer = verdict
        self.answered.append(self.waiting.pop(0))

    def skip(self) -> None:
        self.waiting.append(self.waiting.pop(0))

    def undo(self) -> None:
        """Take back the last answer, and put its question first."""
        item = self.answered[-1]
        with transaction(self._db):
            judgements.delete_review(self._db, item.key)
            self._settle(item)
        item.answer = None
        self.waiting.insert(0, self.answered.pop())

    def _settle(self, item: Item) -> None:
        """Bring the final verdict of each of the item's trials into line with the reviews that there are now."""
        db = self._db
        for run_id, case_id in dict.fromkeys((judged.run_id, judged.case_id) for judged in item.trials):
            case = self._cases_of(run_id)[case_id]
            for trial in runs.get_trials(db, run_id, case_id):
                if not any(verdict.judgement == item.key for verdict in trial.verdicts):
                    continue
                verdicts = [self._reviewed(verdict) for verdict in trial.verdicts]
                outcome, graded_by, reason = final_verdict(verdicts)
                final = {"outcome": outcome, "graded_by": graded_by, "reason": reason, "credit": credit(case, verdicts)}
                if (settled := trial.model_copy(update=final)) != trial:
                    judgements.override_trial(db, settled)
                    passed, note = (outcome == "pass", item.note) if graded_by == HUMAN else (None, None)
                    queueing.queue_review(db, self._project, run_id, case_id, trial.number, passed, note)

    def _reviewed(self, verdict: Verdict) -> Verdict:
        review = judgements.get_review(self._db, verdict.judgement) if verdict.judgement else None
        return with_review(verdict, review) if review else verdict


def export_labels(project: Project) -> tuple[Path, int, int]:
    """Add our reviews to the shared file, changing none that is in it. Return it, the number added, and the total."""
    path = labels_path(project)
    shared = read_labels(path)
    with open_database(project.state, "history") as db:
        ours = (
            (judgements.get_review(db, key), run) for key, run in judgements.reviewed(db).items() if key not in shared
        )
        new = [_redacted(project, db, run_id, review) for review, run_id in ours if review]
    if new:
        write_labels(path, [*shared.values(), *new])
    return path, len(new), len(shared) + len(new)


def labels_path(project: Project) -> Path:
    # Not in golden/, where every .jsonl file is read as cases.
    return project.root / "judge-labels.jsonl"


def read_labels(path: Path) -> dict[str, Review]:
    """Return the reviews by id, or none if there is no file."""
    if not path.exists():
        return {}
    if path.stat().st_size > limits.CASES_BYTES:
        raise InputError(f"{path} is larger than {limits.CASES_BYTES // limits.MB} MB. Remove the oldest labels.")
    reviews: dict[str, Review] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            review = Review.model_validate_json(line)
        except ValidationError as error:
            raise InputError(f"{path}:{number}: {explain(error)}. Correct or remove the line.") from None
        if reviews.setdefault(review.id, review).verdict != review.verdict:
            raise InputError(f"{path}:{number}: {review.id} is labelled both pass and fail. Keep one of its lines.")
    return reviews


def write_labels(path: Path, reviews: Iterable[Review]) -> None:
    # In the order of their ids, so that two people's additions seldom meet in a merge.
    rows = (review.model_dump(mode="json", exclude_defaults=True) for review in sorted(reviews, key=lambda r: r.id))
    replace_file(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def _redacted(project: Project, db: Database, run_id: str, review: Review) -> Review:
    """Redact the note, and the question once more: [redact] may have been tightened since the judge saw it."""
    case = runs.get_cases(db, run_id)[review.case_id]
    redactor = redactor_for(project, case, runs.get_trials(db, run_id, case.id))
    question = redactor.redact_model(review.question)
    return review.model_copy(update={"question": question, "note": redactor.redact(review.note)})
