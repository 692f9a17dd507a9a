-- Narrow, so that sorting 100,000 traces reads little. A trace with no row here is waiting to be ranked.
CREATE TABLE ranking (
    number INTEGER PRIMARY KEY REFERENCES traces ON DELETE CASCADE,
    suspicion REAL NOT NULL,
    mode TEXT, -- the failure mode, for a suspicious trace
    lot INTEGER NOT NULL -- its place in the random sample, the same on every machine
);

-- What was found in a trace before any label.
CREATE TABLE findings (
    number INTEGER PRIMARY KEY REFERENCES ranking ON DELETE CASCADE,
    prior REAL NOT NULL,
    cause TEXT,
    headline TEXT NOT NULL,
    reasons TEXT NOT NULL, -- a JSON array
    vector BLOB NOT NULL
);

CREATE INDEX scores_by_name ON scores (name, value);

CREATE TRIGGER rank_changed_trace AFTER UPDATE OF trace ON traces WHEN new.trace != old.trace BEGIN
    DELETE FROM ranking WHERE number = new.number;
END;
CREATE TRIGGER rank_new_score AFTER INSERT ON scores WHEN new.name NOT LIKE 'tracemine.%' BEGIN
    DELETE FROM ranking WHERE number = (SELECT number FROM traces WHERE id = new.trace_id);
END;
CREATE TRIGGER rank_changed_score AFTER UPDATE ON scores WHEN new.name NOT LIKE 'tracemine.%' BEGIN
    DELETE FROM ranking WHERE number = (SELECT number FROM traces WHERE id = new.trace_id);
END;
