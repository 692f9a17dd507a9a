-- Whose each labelled or promoted trace is, so that `forget --user` finds it once it has left the cache.
CREATE TABLE owners (
    trace_id TEXT NOT NULL,
    owner TEXT NOT NULL, -- a digest of the trace's id with the user's, which is empty for a trace that has no user
    PRIMARY KEY (trace_id, owner)
) WITHOUT ROWID;

-- Scores that still wait were worded before their comments were redacted, so they are made again.
INSERT OR IGNORE INTO owed_runs
SELECT DISTINCT run_id FROM outbox WHERE state IN ('waiting', 'rejected', 'missing') AND run_id IN (SELECT id FROM runs);
