-- The code that gave a run's answers, as JSON: a commit, the files that differed from it, and the agent.
CREATE TABLE run_code (
    run_id TEXT PRIMARY KEY REFERENCES runs (id),
    body TEXT NOT NULL
);
