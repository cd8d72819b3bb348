-- The time from which a busy run's workflow is checked.
ALTER TABLE runs ADD COLUMN check_at INTEGER NOT NULL DEFAULT 0;
