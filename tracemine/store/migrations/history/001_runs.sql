-- Times are ISO 8601 text in UTC.
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    started_at TEXT NOT NULL,
    finished_at TEXT,
    git_sha TEXT,
    dirty INTEGER NOT NULL,
    agent_model TEXT,
    judge_version TEXT,
    options TEXT NOT NULL
);

-- Each version of a case that was ever run, as JSON, under a hash of that JSON.
CREATE TABLE case_versions (
    hash TEXT PRIMARY KEY,
    body TEXT NOT NULL
);

-- What a run set out to do, so that it can be resumed and an unfinished one is known.
CREATE TABLE run_cases (
    run_id TEXT NOT NULL REFERENCES runs (id),
    case_id TEXT NOT NULL,
    case_hash TEXT NOT NULL,
    trials INTEGER NOT NULL,
    PRIMARY KEY (run_id, case_id)
) WITHOUT ROWID;

-- outcome, graded_by and reason are the final verdict. A review changes them, and leaves judge_outcome and record.
CREATE TABLE trials (
    run_id TEXT NOT NULL REFERENCES runs (id),
    case_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    graded_by TEXT NOT NULL,
    reason TEXT NOT NULL,
    judge_outcome TEXT,
    agent_model TEXT,
    seconds REAL,
    cost REAL,
    record TEXT NOT NULL,
    PRIMARY KEY (run_id, case_id, number)
);

CREATE INDEX trials_not_passed ON trials (run_id) WHERE outcome != 'pass';

-- Trials that were played and wait for the judge, so that resuming does not call the agent again.
CREATE TABLE unjudged_trials (
    run_id TEXT NOT NULL REFERENCES runs (id),
    case_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (run_id, case_id, number)
);

CREATE VIEW results AS
SELECT
    runs.id AS run_id,
    runs.started_at AS ran_at,
    runs.git_sha,
    coalesce(trials.agent_model, runs.agent_model) AS agent_model,
    trials.case_id,
    trials.outcome = 'pass' AS passed,
    trials.graded_by,
    trials.reason,
    trials.number AS trial,
    trials.outcome,
    trials.judge_outcome = 'pass' AS judge_passed,
    runs.dirty
FROM trials JOIN runs ON runs.id = trials.run_id;
