-- Times are ISO 8601 in UTC, so that they sort as text.

CREATE TABLE traces (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    started_at TEXT NOT NULL,
    cached_at TEXT NOT NULL,
    name TEXT,
    project_id TEXT,
    environment TEXT,
    user_id TEXT,
    session_id TEXT,
    release TEXT,
    complete INTEGER NOT NULL,
    -- The extracted Trace as JSON. It is last so that reading the other columns never touches it.
    trace TEXT NOT NULL
);
CREATE INDEX traces_by_start ON traces (started_at);
CREATE INDEX traces_by_age ON traces (cached_at);
CREATE INDEX traces_by_session ON traces (session_id, started_at) WHERE session_id IS NOT NULL;

-- A trace's observations as one JSON array: they are only ever read together.
CREATE TABLE trees (
    number INTEGER PRIMARY KEY REFERENCES traces ON DELETE CASCADE,
    observations TEXT NOT NULL
);

-- No foreign key, because an export's scores may be imported before its traces.
CREATE TABLE scores (
    id TEXT NOT NULL,
    trace_id TEXT NOT NULL,
    name TEXT NOT NULL,
    -- A number, a string, or 0 or 1 when data_type is BOOLEAN.
    value,
    data_type TEXT NOT NULL,
    source TEXT NOT NULL,
    comment TEXT,
    timestamp TEXT,
    cached_at TEXT NOT NULL,
    PRIMARY KEY (trace_id, id)
);
CREATE INDEX scores_by_age ON scores (cached_at);

-- Its rowid is the trace's number.
CREATE VIRTUAL TABLE search USING fts5 (words, tokenize = 'unicode61 remove_diacritics 2', columnsize = 0);

-- When a pull last fetched each trace, which is how an interrupted one knows what to skip.
CREATE TABLE pulled (
    number INTEGER PRIMARY KEY REFERENCES traces ON DELETE CASCADE,
    pulled_at TEXT NOT NULL
);

-- Digests of the ids given to `forget`, so that the overlap of the next pull does not bring them back.
CREATE TABLE forgotten (digest TEXT PRIMARY KEY) WITHOUT ROWID;

-- Small facts about the cache itself, such as where each pull stopped.
CREATE TABLE facts (
    key TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
