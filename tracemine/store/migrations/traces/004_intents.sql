-- What the user asked for and which tools were called, so that a scan need not read every trace.
ALTER TABLE findings ADD COLUMN intent TEXT NOT NULL DEFAULT '';
