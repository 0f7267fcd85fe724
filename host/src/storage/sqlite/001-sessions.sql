-- Times are microseconds since 1970 began in UTC.

CREATE TABLE sessions (
    tenant       TEXT NOT NULL,
    id           TEXT NOT NULL,
    agent        TEXT NOT NULL,
    runtime      TEXT, -- NULL: the next turn selects one
    model        TEXT,
    chosen_model TEXT,
    created      INTEGER NOT NULL,
    updated      INTEGER NOT NULL,
    usage        TEXT NOT NULL DEFAULT '{}', -- JSON
    PRIMARY KEY (tenant, id)
) STRICT, WITHOUT ROWID;

CREATE TABLE entries (
    tenant   TEXT NOT NULL,
    session  TEXT NOT NULL,
    id       INTEGER NOT NULL,
    at       INTEGER NOT NULL,
    reported INTEGER NOT NULL,
    message  TEXT NOT NULL, -- JSON
    PRIMARY KEY (tenant, session, id),
    FOREIGN KEY (tenant, session) REFERENCES sessions ON DELETE CASCADE ON UPDATE CASCADE
) STRICT;

-- AUTOINCREMENT never gives a token out twice, even after its row is gone.
CREATE TABLE leases (
    token   INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant  TEXT NOT NULL,
    session TEXT NOT NULL,
    UNIQUE (tenant, session)
) STRICT;
