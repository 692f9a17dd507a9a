-- The real value behind each stand-in of a case, for `run --record`. A row leaves with either of its traces.
CREATE TABLE stand_ins (
    source INTEGER NOT NULL REFERENCES traces ON DELETE CASCADE, -- the trace that the case was made from
    case_id TEXT NOT NULL,
    original TEXT NOT NULL,
    stand_in TEXT NOT NULL, -- the same as the original, for a value that was kept
    kind TEXT NOT NULL,
    holder INTEGER NOT NULL REFERENCES traces ON DELETE CASCADE, -- the trace that the value came from
    PRIMARY KEY (source, case_id, original)
);
CREATE INDEX stand_ins_by_holder ON stand_ins (holder);
