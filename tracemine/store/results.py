"""Reading runs back for statistics. Only the conversations of known failures are loaded."""

import json
from collections import defaultdict
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from tracemine.cases.case import Case
from tracemine.cases.results import CaseResult, Terms, TrialResult, beyond_the_bug
from tracemine.errors import InputError, UnfinishedError
from tracemine.models.run import ERROR, HUMAN, Outcome, Trial
from tracemine.store.database import Database

_NEWEST_FIRST = "ORDER BY started_at DESC, rowid DESC"
_OF_THE_AGENT = "json_extract(options, '$.prompt') IS NULL"


def run_ids(db: Database, *, of_agent: bool = False) -> list[str]:
    """Return every run, or those that did not test a prompt in the agent's place, newest first."""
    return [
        row[0] for row in db.execute(f"SELECT id FROM runs WHERE {_OF_THE_AGENT if of_agent else 1} {_NEWEST_FIRST}")
    ]


def last_agent_run(db: Database) -> str:
    if not (ids := run_ids(db, of_agent=True)) and run_ids(db):
        raise UnfinishedError("So far only prompts were run, never the agent. Use `tracemine run` without --prompt.")
    return find_run(db, next(iter(ids), None))


def find_run(db: Database, reference: str | None) -> str:
    """Return the id of the run that is named by an id, its prefix, a commit, `latest` or `previous`."""
    ids = run_ids(db)
    if not ids:
        raise UnfinishedError("There are no runs yet. Start one with `tracemine run`.")
    recent = dict(zip(("latest", "previous"), ids, strict=False))
    if (reference := reference or "latest") in recent or reference in ids:
        return recent.get(reference, reference)
    starting = [run_id for run_id in ids if run_id.startswith(reference)]
    if len(starting) == 1:
        return starting[0]
    if at_commit := run_at(db, reference):
        return at_commit
    fault = f"{len(starting)} runs start with {reference}" if starting else f"No run matches {reference}"
    raise InputError(f"{fault}. `tracemine history` lists the runs; name one by its id or commit.")


def run_at(db: Database, commit: str) -> str | None:
    """Return the agent's newest run at a commit, preferring one that finished with no uncommitted changes."""
    row = db.execute(
        f"""SELECT id FROM runs WHERE length(:sha) >= 4 AND instr(git_sha, :sha) = 1 AND {_OF_THE_AGENT}
           ORDER BY finished_at IS NULL, dirty, started_at DESC, rowid DESC""",
        {"sha": commit.lower()},
    ).fetchone()
    return row[0] if row else None


def case_results(db: Database, run_id: str, case_id: str | None = None) -> list[CaseResult]:
    """Return the run's cases by id, or just the one, with each planned trial that never ran as an error."""
    only = "" if case_id is None else "AND case_id = :case"
    keys = {"run": run_id, "case": case_id}
    ran: dict[str, dict[int, TrialResult]] = defaultdict(dict)
    for case, number, outcome, graded_by, reason, verdicts, seconds, cost, credit in db.execute(
        f"""SELECT case_id, number, outcome, graded_by, reason, json_extract(record, '$.verdicts'), seconds, cost,
                   json_extract(record, '$.credit')
            FROM trials WHERE run_id = :run {only}""",
        keys,
    ):
        checks = _checks(verdicts, outcome if graded_by == HUMAN else None)
        ran[case][number] = TrialResult(number, outcome, graded_by, reason, checks, seconds, cost, credit)
    (options,) = db.execute("SELECT options FROM runs WHERE id = :run", keys).fetchone()
    named, found = set(json.loads(options).get("named", ())), []
    for case, trials, digest, fields in db.execute(
        f"""SELECT case_id, trials, hash, json_extract(body, '$.tags', '$.critical', '$.known_failing', '$.threshold')
            FROM run_cases JOIN case_versions ON hash = case_hash WHERE run_id = :run {only} ORDER BY case_id""",
        keys,
    ):
        terms = _terms(fields, case in named)
        if terms.excuses_its_bug:
            for number, checks in _beyond_the_bug(db, run_id, case, digest):
                ran[case][number] = ran[case][number]._replace(beyond_the_bug=checks)
        found.append(CaseResult(case, terms, [ran[case].get(n) or _not_run(n) for n in range(1, trials + 1)]))
    return found


def reviewed(verdicts: str | None, review: Outcome | None) -> list[dict[str, Any]]:
    """Return a trial's stored verdicts with a person's review, if there is one, in the place of the rubric's."""
    word = {"outcome": review, "graded_by": HUMAN} if review else {}
    return [one | word if one["check"] == "rubric" else one for one in json.loads(verdicts or "[]")]


def failures_by_run(db: Database) -> dict[str, set[str]]:
    """Return the cases that had a failed trial in each run."""
    failed = defaultdict(set)
    for run_id, case in db.execute("SELECT run_id, case_id FROM trials WHERE outcome != 'pass' AND outcome = 'fail'"):
        failed[run_id].add(case)
    return failed


def planned_trials(db: Database, run_id: str) -> dict[str, int]:
    return dict(db.execute("SELECT case_id, trials FROM run_cases WHERE run_id = ?", (run_id,)).fetchall())


def measured_trials(db: Database, run_id: str) -> list[tuple[str, Outcome, float | None, float | None]]:
    """Return the case, outcome, seconds and cost of each trial that ran."""
    return db.execute("SELECT case_id, outcome, seconds, cost FROM trials WHERE run_id = ?", (run_id,)).fetchall()


def was_perfect_for(db: Database, period: timedelta) -> bool:
    """Tell whether every trial has passed, in finished runs that span the period and end with the latest."""
    latest = None
    finished = f"SELECT id, started_at FROM runs WHERE finished_at NOT NULL AND {_OF_THE_AGENT} {_NEWEST_FIRST}"
    for run_id, started_at in db.execute(finished):
        if db.execute("SELECT 1 FROM trials WHERE run_id = ? AND outcome != 'pass'", (run_id,)).fetchone():
            break
        started = datetime.fromisoformat(started_at)
        if (latest := latest or started) - started >= period:
            return True
    return False


def passing_since(db: Database, case_id: str) -> datetime | None:
    """Return when a case began to pass in this machine's runs, having failed before."""
    (at,) = db.execute(
        """WITH own AS (SELECT * FROM results WHERE case_id = :case AND prompt IS NULL)
           SELECT min(ran_at) FROM own WHERE passed
           AND ran_at > (SELECT max(ran_at) FROM own WHERE outcome = 'fail')""",
        {"case": case_id},
    ).fetchone()
    return datetime.fromisoformat(at) if at else None


def _beyond_the_bug(db: Database, run_id: str, case_id: str, digest: str) -> list[tuple[int, tuple[str, ...]]]:
    (body,) = db.execute("SELECT body FROM case_versions WHERE hash = ?", (digest,)).fetchone()
    case = Case.model_validate_json(body)
    failed = db.execute(
        "SELECT number, record FROM trials WHERE run_id = ? AND case_id = ? AND outcome = 'fail'", (run_id, case_id)
    )
    return [(number, beyond_the_bug(case, Trial.model_validate_json(record))) for number, record in failed]


def _not_run(number: int) -> TrialResult:
    return TrialResult(number, "error", ERROR, "not run; finish it with `tracemine run --resume`")


# Most trials and cases of a run share these few strings, so each is parsed once.
@lru_cache(maxsize=1024)
def _checks(verdicts: str | None, review: Outcome | None) -> tuple[Any, ...]:
    return tuple((one["check"], one["kind"], one["outcome"]) for one in reviewed(verdicts, review))


@lru_cache(maxsize=1024)
def _terms(fields: str, named: bool) -> Terms:
    tags, critical, known_failing, threshold = json.loads(fields)
    return Terms(tuple(dict.fromkeys(tags or ())), bool(critical), bool(known_failing), threshold or 1, named)
