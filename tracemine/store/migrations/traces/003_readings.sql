-- What a model made of a trace. It derives from the trace's text, so it leaves the cache with it.
CREATE TABLE readings (
    number INTEGER PRIMARY KEY REFERENCES traces ON DELETE CASCADE,
    model TEXT NOT NULL,
    read_at TEXT NOT NULL,
    served TEXT CHECK (served IN ('yes', 'no', 'unclear')), -- null: the model was asked, and gave no answer
    step INTEGER, -- the first wrong one
    sentence TEXT NOT NULL,
    rubric TEXT NOT NULL
);

CREATE TRIGGER read_changed_trace AFTER UPDATE OF trace ON traces WHEN new.trace != old.trace BEGIN
    DELETE FROM readings WHERE number = new.number;
END;
