"""What the judge was asked, what models and people answered, and the batches still out."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from tracemine.models.question import Fitness, Opinion, Question, Review
from tracemine.models.run import Trial
from tracemine.store.database import Database, transaction


@dataclass(frozen=True)
class Batch:
    id: int
    batch_id: str | None
    sent_at: datetime
    requests: list[str]


@dataclass(frozen=True)
class Judged:
    """One criterion of one trial, with the verdict that it was given in its run."""

    question: str
    run_id: str
    case_id: str
    number: int
    agent_model: str | None
    outcome: str
    graded_by: str
    reason: str


def get_question(db: Database, key: str) -> Question:
    return _question(db.execute("SELECT body FROM questions WHERE key = ?", (key,)).fetchone()[0])


def find_question(db: Database, fingerprint: str) -> Question | None:
    row = db.execute("SELECT question FROM question_inputs WHERE fingerprint = ?", (fingerprint,)).fetchone()
    return get_question(db, row[0]) if row else None


def save_question(db: Database, fingerprint: str, key: str, question: Question) -> Question:
    """Return the question as it is stored, which is another writer's if that one came first."""
    with transaction(db):
        if first := find_question(db, fingerprint):
            return first
        body = json.dumps(question.model_dump(exclude_defaults=True), default=str)
        db.execute("INSERT OR IGNORE INTO questions VALUES (?, ?)", (key, body))
        db.execute("INSERT INTO question_inputs VALUES (?, ?)", (fingerprint, key))
    return _question(body)


def judged_in(db: Database, run_ids: Sequence[str]) -> list[Judged]:
    rows = db.execute(
        """SELECT json_extract(value, '$.judgement') AS question, run_id, case_id, number,
                  coalesce(trials.agent_model, runs.agent_model),
                  json_extract(value, '$.outcome'), json_extract(value, '$.graded_by'),
                  coalesce(json_extract(value, '$.reason'), '')
           FROM trials JOIN runs ON runs.id = run_id, json_each(record, '$.verdicts')
           WHERE run_id IN (SELECT ids.value FROM json_each(?) AS ids) AND question IS NOT NULL
           ORDER BY started_at, case_id, number""",
        (json.dumps(run_ids),),
    )
    return [Judged(*row) for row in rows]


def runs_since(db: Database, moment: datetime) -> list[str]:
    return [row[0] for row in db.execute("SELECT id FROM runs WHERE started_at >= ?", (moment.isoformat(),))]


def get_opinion(db: Database, request: str) -> tuple[str, Opinion, float | None] | None:
    """Return the exact model, what it said and what that cost."""
    if not (row := db.execute("SELECT * FROM opinions WHERE request = ?", (request,)).fetchone()):
        return None
    return row["model"], Opinion(**{field: row[field] for field in Opinion.model_fields}), row["cost"]


def save_opinion(db: Database, request: str, model: str, opinion: Opinion, cost: float | None) -> None:
    values = (request, model, opinion.verdict, opinion.confidence, opinion.reason, cost)
    db.execute("INSERT OR IGNORE INTO opinions VALUES (?, ?, ?, ?, ?, ?)", values)


def open_batches(db: Database) -> list[Batch]:
    return [
        Batch(row["id"], row["batch_id"], datetime.fromisoformat(row["sent_at"]), json.loads(row["requests"]))
        for row in db.execute("SELECT * FROM batches ORDER BY id")
    ]


def begin_batch(db: Database, requests: Sequence[str]) -> int:
    insert = "INSERT INTO batches (sent_at, requests) VALUES (?, ?)"
    return db.execute(insert, (_now(), json.dumps(requests))).lastrowid or 0


def name_batch(db: Database, row: int, batch_id: str) -> None:
    db.execute("UPDATE batches SET batch_id = ? WHERE id = ?", (batch_id, row))


def leave_batch(db: Database, row: int, uncollected: Sequence[str]) -> None:
    if uncollected:
        db.execute("UPDATE batches SET requests = ? WHERE id = ?", (json.dumps(uncollected), row))
    else:
        db.execute("DELETE FROM batches WHERE id = ?", (row,))


def get_review(db: Database, key: str) -> Review | None:
    row = db.execute("SELECT case_id, verdict, note FROM reviews WHERE question = ?", (key,)).fetchone()
    return Review(id=key, question=get_question(db, key), **row) if row else None


def reviewed(db: Database) -> dict[str, str]:
    """Return the key of every reviewed question, with the run in which the person met it."""
    return dict(map(tuple, db.execute("SELECT question, run_id FROM reviews ORDER BY reviewed_at, question")))


def save_review(db: Database, run_id: str, review: Review) -> None:
    values = (review.id, run_id, review.case_id, review.verdict, review.note, _now())
    db.execute("INSERT OR REPLACE INTO reviews VALUES (?, ?, ?, ?, ?, ?)", values)


def delete_review(db: Database, key: str) -> None:
    db.execute("DELETE FROM reviews WHERE question = ?", (key,))


def override_trial(db: Database, trial: Trial) -> None:
    """Change a trial's final verdict and credit. Its verdicts and judge_outcome still hold what the judge said."""
    db.execute(
        """UPDATE trials SET outcome = ?, graded_by = ?, reason = ?, record = json_replace(record, '$.credit', ?)
           WHERE run_id = ? AND case_id = ? AND number = ?""",
        (trial.outcome, trial.graded_by, trial.reason, trial.credit, trial.run_id, trial.case_id, trial.number),
    )


def get_fitness(db: Database, judge_version: str) -> Fitness | None:
    row = db.execute("SELECT fitness FROM calibrations WHERE judge_version = ?", (judge_version,)).fetchone()
    return row[0] if row else None


def save_fitness(db: Database, judge_version: str, fitness: Fitness) -> None:
    db.execute("INSERT OR REPLACE INTO calibrations VALUES (?, ?, ?)", (judge_version, fitness, _now()))


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _question(body: str) -> Question:
    return Question.model_validate(json.loads(body))
