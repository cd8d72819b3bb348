-- Token is the SHA-256 of a user's token. Spent is what their runs have cost in a month, which is like 2027-01.
CREATE TABLE users (
    id     TEXT PRIMARY KEY,
    name   TEXT NOT NULL UNIQUE,
    token  BLOB NOT NULL UNIQUE,
    month  TEXT NOT NULL,
    spent  DOUBLE PRECISION NOT NULL,
    record TEXT NOT NULL
);

-- The links that have been used, and the sessions that have signed out, until they would have expired.
CREATE TABLE used_tickets (
    id      TEXT PRIMARY KEY,
    expires INTEGER NOT NULL
);

-- More of what lists select by. Section is empty until the store has indexed a run of an earlier release.
ALTER TABLE runs ADD COLUMN section TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN owner TEXT NOT NULL DEFAULT '';
-- These two are 0 while the run is open.
ALTER TABLE runs ADD COLUMN finished INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN cost DOUBLE PRECISION NOT NULL DEFAULT 0;
-- The column words is no longer used. It stays for a server that is still running, whose runs would stall without it.
CREATE INDEX runs_by_section ON runs (section, finished, owner, employer, cost);

CREATE TABLE labels (
    key   TEXT NOT NULL,
    value TEXT NOT NULL,
    run   TEXT NOT NULL,
    PRIMARY KEY (key, value, run)
) WITHOUT ROWID;
CREATE INDEX labels_by_run ON labels (run);

CREATE INDEX checkpoints_by_turn ON checkpoints (run, turn);
