"""Runs, what each set out to do, and their trials."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from typing import NamedTuple

from tracemine.cases.case import Case
from tracemine.errors import InputError
from tracemine.models.run import DETERMINISTIC, ERROR, HUMAN, Code, Run, Trial
from tracemine.store.database import Database, transaction
from tracemine.store.results import find_run

Plan = Sequence[tuple[Case, int]]
"""The cases of a run, each with its number of trials."""

_ROWS_A_STATEMENT = 64


def start_run(db: Database, run: Run, plan: Plan, code: Code | None) -> None:
    bodies = [case.model_dump_json(exclude_unset=True) for case, _ in plan]
    hashes = [sha256(body.encode()).hexdigest()[:20] for body in bodies]
    with transaction(db):
        db.execute(
            "INSERT INTO runs VALUES (?, ?, NULL, ?, ?, ?, ?, ?)",
            (
                run.id,
                _stamp(run.started_at),
                run.git_sha,
                run.dirty,
                run.agent_model,
                run.judge_version,
                run.options.model_dump_json(),
            ),
        )
        if code:
            save_code(db, run.id, code)
        db.executemany("INSERT OR IGNORE INTO case_versions VALUES (?, ?)", zip(hashes, bodies, strict=True))
        db.executemany(
            "INSERT INTO run_cases VALUES (?, ?, ?, ?)",
            [(run.id, case.id, digest, trials) for (case, trials), digest in zip(plan, hashes, strict=True)],
        )


def name_model(db: Database, run_id: str, model: str) -> None:
    db.execute("UPDATE runs SET agent_model = ? WHERE id = ?", (model, run_id))


def save_code(db: Database, run_id: str, code: Code) -> None:
    db.execute("INSERT OR REPLACE INTO run_code VALUES (?, ?)", (run_id, code.model_dump_json()))


def get_code(db: Database, run_id: str) -> Code | None:
    """Return the code that gave the run's answers, which the first release did not keep."""
    row = db.execute("SELECT body FROM run_code WHERE run_id = ?", (run_id,)).fetchone()
    return Code.model_validate_json(row[0]) if row else None


def finish_run(db: Database, run_id: str) -> Run:
    db.execute("UPDATE runs SET finished_at = ? WHERE id = ?", (_stamp(datetime.now(UTC)), run_id))
    return get_run(db, run_id)


def save_trials(db: Database, trials: Sequence[Trial]) -> None:
    """Store graded trials. One that is stored already stays as it is."""
    # Many to a statement, since Python lets other threads in at every step of SQLite's and must then wait for them.
    for start in range(0, len(trials), _ROWS_A_STATEMENT):
        some = trials[start : start + _ROWS_A_STATEMENT]
        rows = ", ".join(["(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"] * len(some))
        db.execute(f"INSERT OR IGNORE INTO trials VALUES {rows}", [value for trial in some for value in _row(trial)])


def save_unjudged(db: Database, trial: Trial) -> None:
    db.execute(
        "INSERT OR IGNORE INTO unjudged_trials VALUES (?, ?, ?, ?)",
        (trial.run_id, trial.case_id, trial.number, _record(trial)),
    )


def take_trial(db: Database, run_id: str, case_id: str, number: int) -> tuple[Trial, bool]:
    """Remove a trial that is to be stored anew, and return it with whether it was past the judge."""
    which, key = "WHERE run_id = ? AND case_id = ? AND number = ?", (run_id, case_id, number)
    graded = db.execute(f"SELECT record FROM trials {which}", key).fetchone()
    [record] = graded or db.execute(f"SELECT record FROM unjudged_trials {which}", key).fetchone()
    db.execute(f"DELETE FROM trials {which}", key)
    db.execute(f"DELETE FROM unjudged_trials {which}", key)
    return Trial.model_validate_json(record), bool(graded)


def get_run(db: Database, run_id: str) -> Run:
    row = db.execute("SELECT * FROM runs WHERE id = ?", (run_id,)).fetchone()
    if row is None:
        raise InputError(f"There is no run {run_id}. `tracemine history` lists them.")
    return Run.model_validate({**row, "options": json.loads(row["options"])})


def get_plan(db: Database, run_id: str) -> Plan:
    rows = db.execute(
        "SELECT body, trials FROM run_cases JOIN case_versions ON hash = case_hash WHERE run_id = ?", (run_id,)
    )
    return [(Case.model_validate_json(body), trials) for body, trials in rows]


def get_cases(db: Database, run_id: str) -> dict[str, Case]:
    """Return the cases as they were when the run began."""
    return {case.id: case for case, _ in get_plan(db, run_id)}


def get_trials(db: Database, run_id: str, case_id: str | None = None) -> list[Trial]:
    return list(each_trial(db, run_id, case_id))


def each_trial(db: Database, run_id: str, case_id: str | None = None) -> Iterator[Trial]:
    """Yield the run's trials, or those of one case, each with its final verdict."""
    rows = db.execute(
        "SELECT record, outcome, graded_by, reason FROM trials WHERE run_id = :run"
        f" {'' if case_id is None else 'AND case_id = :case'} ORDER BY case_id, number",
        {"run": run_id, "case": case_id},
    )
    return (_as_it_stands(*row) for row in rows)


def trial_sizes(db: Database, run_id: str) -> dict[tuple[str, int], int]:
    """Return the characters that each trial is stored in, by case and number."""
    rows = db.execute("SELECT case_id, number, length(record) FROM trials WHERE run_id = ?", (run_id,))
    return {(case_id, number): size for case_id, number, size in rows}


class TrialRow(NamedTuple):
    case: str
    record: str
    outcome: str
    graded_by: str
    reason: str

    @property
    def size(self) -> int:
        return len(self.case) + len(self.record)

    def parsed(self) -> tuple[Case, Trial]:
        return Case.model_validate_json(self.case), _as_it_stands(*self[1:])


def trial_row(db: Database, run_id: str, case_id: str, number: int) -> TrialRow:
    rows = db.execute(
        """SELECT body, record, outcome, graded_by, reason
           FROM trials JOIN run_cases USING (run_id, case_id) JOIN case_versions ON hash = case_hash
           WHERE run_id = ? AND case_id = ? AND number = ?""",
        (run_id, case_id, number),
    )
    return TrialRow(*rows.fetchone())


def get_trial(db: Database, run_id: str, case_id: str, number: int) -> tuple[Case, Trial]:
    """Return a case and one of its trials with its final verdict, without loading the rest of the run."""
    return trial_row(db, run_id, case_id, number).parsed()


def find_trial(db: Database, run: str | None, case_id: str, number: int | None) -> tuple[Run, Case, Trial]:
    """Return a trial of a case: by default from the latest run that has one, and the first that did not pass."""
    row = db.execute(
        """SELECT id, body FROM runs JOIN run_cases ON id = run_id JOIN case_versions ON hash = case_hash
           WHERE case_id = :case AND (:run IS NULL OR id = :run)
             AND EXISTS (SELECT 1 FROM trials WHERE trials.run_id = id AND trials.case_id = :case)
           ORDER BY started_at DESC""",
        {"case": case_id, "run": run and find_run(db, run)},
    ).fetchone()
    if row is None:
        where = f"Run {run} has no" if run else "No run has a"
        raise InputError(f"{where} trial of the case {case_id}. Check the id, or run the case with `tracemine run`.")
    trials = [trial for trial in get_trials(db, row["id"], case_id) if number in (None, trial.number)]
    if not trials:
        raise InputError(f"Run {row['id']} has no trial {number} of {case_id}. Leave the number out to see one it has.")
    trial = min(trials, key=lambda trial: trial.outcome == "pass")
    return get_run(db, row["id"]), Case.model_validate_json(row["body"]), trial


def get_unjudged(db: Database, run_id: str) -> list[Trial]:
    rows = db.execute("SELECT record FROM unjudged_trials WHERE run_id = ? ORDER BY case_id, number", (run_id,))
    return [Trial.model_validate_json(record) for (record,) in rows]


def get_outcomes(db: Database, run_id: str) -> dict[tuple[str, int], str]:
    """Return the final outcome by case and trial number."""
    rows = db.execute("SELECT case_id, number, outcome FROM trials WHERE run_id = ?", (run_id,))
    return {(case_id, number): outcome for case_id, number, outcome in rows}


def _as_it_stands(record: str, outcome: str, graded_by: str, reason: str) -> Trial:
    trial = Trial.model_validate_json(record)
    if (trial.outcome, trial.graded_by, trial.reason) == (outcome, graded_by, reason):
        return trial
    return trial.model_copy(update={"outcome": outcome, "graded_by": graded_by, "reason": reason})


def _row(trial: Trial) -> tuple[object, ...]:
    reply = trial.reply
    return (
        trial.run_id,
        trial.case_id,
        trial.number,
        trial.outcome,
        trial.graded_by,
        trial.reason,
        None if trial.graded_by in (DETERMINISTIC, ERROR, HUMAN) else trial.outcome,
        *((reply.model, reply.seconds, reply.cost) if reply else (None, None, None)),
        _record(trial),
    )


def _record(trial: Trial) -> str:
    return trial.model_dump_json(exclude_unset=True, exclude_none=True)


def _stamp(moment: datetime) -> str:
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")
