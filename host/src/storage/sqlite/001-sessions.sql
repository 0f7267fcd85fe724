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
    turns        INTEGER NOT NULL DEFAULT 0,
    phase        TEXT NOT NULL DEFAULT 'new', -- or 'in_turn', 'idle'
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

CREATE TABLE trajectory (
    tenant  TEXT NOT NULL,
    session TEXT NOT NULL,
    turn    INTEGER NOT NULL,
    step    TEXT NOT NULL, -- JSON
    FOREIGN KEY (tenant, session) REFERENCES sessions ON DELETE CASCADE ON UPDATE CASCADE
) STRICT;
CREATE INDEX trajectory_by_turn ON trajectory (tenant, session, turn);

CREATE TABLE state (
    tenant  TEXT NOT NULL,
    session TEXT NOT NULL, -- '': all of the tenant's sessions
    owner   TEXT NOT NULL, -- a plugin's id, or '' for the host
    key     TEXT NOT NULL,
    value   BLOB NOT NULL,
    PRIMARY KEY (tenant, session, owner, key)
) STRICT;

-- `presence` names a lock that the row's process holds for as long as it waits.
CREATE TABLE inbox (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant   TEXT NOT NULL,
    session  TEXT NOT NULL,
    at       INTEGER NOT NULL,
    presence TEXT NOT NULL,
    taken_by INTEGER, -- a lease's token
    ending   TEXT, -- JSON
    envelope TEXT NOT NULL, -- JSON
    content  TEXT NOT NULL -- JSON
) STRICT;
CREATE INDEX inbox_by_session ON inbox (tenant, session);

CREATE TABLE questions (
    tenant   TEXT NOT NULL,
    id       TEXT NOT NULL,
    presence TEXT NOT NULL,
    question TEXT NOT NULL, -- JSON
    answer   TEXT, -- JSON
    PRIMARY KEY (tenant, id)
) STRICT;
