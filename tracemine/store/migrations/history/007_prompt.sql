-- A trial that an unfinished run has not reached is an error here, as it is in every other figure.
-- `prompt` is null for a run of the agent itself.
DROP VIEW results;

CREATE VIEW results AS
WITH RECURSIVE planned (run_id, case_id, number) AS (
    SELECT run_id, case_id, trials FROM runs CROSS JOIN run_cases ON run_id = id WHERE finished_at IS NULL
    UNION ALL
    SELECT run_id, case_id, number - 1 FROM planned WHERE number > 1
)
SELECT
    runs.id AS run_id,
    runs.started_at AS ran_at,
    runs.git_sha,
    coalesce(trials.agent_model, runs.agent_model) AS agent_model,
    trials.case_id,
    trials.outcome = 'pass' AS passed,
    trials.graded_by,
    trials.reason,
    trials.number AS trial,
    trials.outcome,
    trials.judge_outcome = 'pass' AS judge_passed,
    runs.dirty,
    json_extract(runs.options, '$.prompt.name') AS prompt
FROM trials JOIN runs ON runs.id = trials.run_id
UNION ALL
SELECT id, started_at, git_sha, agent_model, case_id, 0, 'error', 'not run', number, 'error', NULL, dirty,
    json_extract(options, '$.prompt.name')
FROM planned JOIN runs ON id = run_id
WHERE NOT EXISTS (
    SELECT 1 FROM trials
    WHERE trials.run_id = planned.run_id AND trials.case_id = planned.case_id AND trials.number = planned.number
);
