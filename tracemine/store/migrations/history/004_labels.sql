-- What a person said of a production trace. It lives here, not in the cache, so that it outlives the trace.
CREATE TABLE labels (
    trace_id TEXT PRIMARY KEY,
    label TEXT CHECK (label IN ('good', 'bad', 'deferred')), -- null: only a note, or a label that was taken back
    note TEXT NOT NULL,
    labelled_at TEXT NOT NULL,
    prior REAL, -- with vector, what the ranking knew of the trace, so that it goes on learning from the label
    vector BLOB
);
