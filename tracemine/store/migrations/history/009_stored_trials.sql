-- One statement stores a trial and all that goes with it, so it needs no transaction around it.
CREATE TRIGGER trial_stored AFTER INSERT ON trials BEGIN
    INSERT OR IGNORE INTO owed_runs VALUES (new.run_id);
    DELETE FROM unjudged_trials WHERE run_id = new.run_id AND case_id = new.case_id AND number = new.number;
END;
