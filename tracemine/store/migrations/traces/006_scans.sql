-- What the judge said of a trace in a scan. Its reason may quote the trace, so it leaves the cache with it.
CREATE TABLE scan_verdicts (
    number INTEGER NOT NULL REFERENCES traces ON DELETE CASCADE,
    question TEXT NOT NULL, -- a digest of the judge, the criterion and the conversation
    verdict TEXT NOT NULL CHECK (verdict IN ('pass', 'fail')),
    reason TEXT NOT NULL,
    PRIMARY KEY (number, question)
);
