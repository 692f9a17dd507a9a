-- What the failure modes are counted from, for good. A trace is named by a digest of its id, and none of its text is here.

-- Each trace that a person or a model has looked at.
CREATE TABLE examined (
    trace TEXT PRIMARY KEY,
    day TEXT NOT NULL,
    release TEXT,
    bad INTEGER, -- null: nobody could tell
    drawn INTEGER NOT NULL -- it is in the random sample, from which alone rates are made
) WITHOUT ROWID;

CREATE TABLE filings (
    trace TEXT PRIMARY KEY,
    mode TEXT, -- its name at the time; null for none of the modes
    model TEXT, -- null for a person
    offered TEXT, -- a JSON array of the modes that there were to choose from; null for a teammate's filing
    filed_at TEXT NOT NULL
) WITHOUT ROWID;
