-- All that is meant for Langfuse: the latest version of each score, trace and comment, and how far it has got.
CREATE TABLE outbox (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,  -- score, trace or comment
    at INTEGER NOT NULL,  -- milliseconds since 1970; each new version has a later one
    run_id TEXT,
    origin TEXT,  -- the Langfuse project that the trace or the case came from, where it is known
    body TEXT NOT NULL,  -- JSON. For a trace, only its case and number: the rest is in trials
    state TEXT NOT NULL DEFAULT 'waiting',  -- waiting, accepted, visible, missing, rejected or discarded
    reason TEXT  -- why it is undelivered
) WITHOUT ROWID;

CREATE INDEX outbox_undelivered ON outbox (kind, id) WHERE state IN ('waiting', 'rejected', 'missing');

-- Runs with results that are not yet in the outbox item by item. A run that is never pushed costs only this row.
CREATE TABLE owed_runs (run_id TEXT PRIMARY KEY REFERENCES runs (id));

-- Where each run's traces went, so that a report can link to them without asking the server.
CREATE TABLE destinations (run_id TEXT PRIMARY KEY, base_url TEXT NOT NULL, project_id TEXT);
