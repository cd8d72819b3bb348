-- The machines of runs. A row is written before its machine is made, and deleted after that is destroyed.
CREATE TABLE placements (
    key         TEXT PRIMARY KEY,
    run         TEXT NOT NULL, -- empty for a machine that only serves one command
    queue       TEXT NOT NULL,
    environment TEXT NOT NULL,
    needs       TEXT NOT NULL, -- a digest of what the machine was made for
    made_by     TEXT NOT NULL, -- in a cluster, the host name of the worker
    host        TEXT NOT NULL,
    machine     TEXT NOT NULL, -- empty until its id is known
    released    TEXT NOT NULL, -- why it is to be destroyed, or empty
    created     INTEGER NOT NULL,
    used        INTEGER NOT NULL
);
