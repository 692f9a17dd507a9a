-- What the judge is shown, redacted, as JSON under a hash of that JSON. A verdict's `judgement` is this key.
CREATE TABLE questions (
    key TEXT PRIMARY KEY,
    body TEXT NOT NULL
);

-- Stand-ins are random, so an input is redacted once and found again by a hash of the original. That hash could confirm
-- a guess at a personal value, so it never leaves this table.
CREATE TABLE question_inputs (
    fingerprint TEXT PRIMARY KEY,
    question TEXT NOT NULL REFERENCES questions (key)
) WITHOUT ROWID;

-- Each valid reply, under a hash of the request: model, effort, prompt, schema and question.
CREATE TABLE opinions (
    request TEXT PRIMARY KEY,
    model TEXT NOT NULL,
    verdict TEXT NOT NULL,
    confidence TEXT NOT NULL,
    reason TEXT NOT NULL,
    cost REAL
);

-- Batches whose results are not collected yet. A row is written before its batch is sent, so batch_id starts as NULL.
CREATE TABLE batches (
    id INTEGER PRIMARY KEY,
    batch_id TEXT,
    sent_at TEXT NOT NULL,
    requests TEXT NOT NULL
);

CREATE TABLE reviews (
    question TEXT PRIMARY KEY REFERENCES questions (key),
    run_id TEXT NOT NULL REFERENCES runs (id),
    case_id TEXT NOT NULL,
    verdict TEXT NOT NULL,
    note TEXT NOT NULL,
    reviewed_at TEXT NOT NULL
);

CREATE TABLE calibrations (
    judge_version TEXT PRIMARY KEY,
    fitness TEXT NOT NULL,
    calibrated_at TEXT NOT NULL
);
