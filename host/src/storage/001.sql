-- In SQLite's dialect, which `postgres/schema.rs` translates.
-- Times are microseconds since 1970 began in UTC. A `holder` is the id of a running process.

CREATE TABLE sessions (
    tenant       TEXT NOT NULL,
    id           TEXT NOT NULL,
    agent        TEXT NOT NULL,
    runtime      TEXT, -- NULL: the next turn selects one
    model        TEXT,
    chosen_model TEXT,
    created      INTEGER NOT NULL,
    updated      INTEGER NOT NULL,
    phase        TEXT NOT NULL, -- 'new', 'in_turn' or 'idle'
    turns        INTEGER NOT NULL DEFAULT 0,
    input        INTEGER NOT NULL DEFAULT 0,
    output       INTEGER NOT NULL DEFAULT 0,
    cache_read   INTEGER NOT NULL DEFAULT 0,
    cache_write  INTEGER NOT NULL DEFAULT 0,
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

-- A token is never given out twice, even after its row is gone.
CREATE TABLE leases (
    token   INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant  TEXT NOT NULL,
    session TEXT NOT NULL,
    holder  INTEGER NOT NULL,
    UNIQUE (tenant, session)
) STRICT;

CREATE TABLE trajectory (
    tenant  TEXT NOT NULL,
    session TEXT NOT NULL,
    turn    INTEGER NOT NULL,
    part    INTEGER NOT NULL,
    steps   TEXT NOT NULL, -- JSON lines
    FOREIGN KEY (tenant, session) REFERENCES sessions ON DELETE CASCADE ON UPDATE CASCADE
) STRICT;
CREATE INDEX trajectory_by_turn ON trajectory (tenant, session, turn);

CREATE TABLE state (
    tenant  TEXT NOT NULL,
    session TEXT NOT NULL, -- '': all of the tenant's sessions
    owner   TEXT NOT NULL, -- a plugin's id, or '' for the host
    key     BLOB NOT NULL, -- UTF-8, and perhaps with the NUL that PostgreSQL's text refuses
    value   BLOB NOT NULL,
    PRIMARY KEY (tenant, session, owner, key)
) STRICT;

CREATE TABLE inbox (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant   TEXT NOT NULL,
    session  TEXT NOT NULL,
    at       INTEGER NOT NULL,
    holder   INTEGER NOT NULL,
    taken_by INTEGER, -- a lease's token
    ending   TEXT, -- JSON
    envelope TEXT NOT NULL, -- JSON
    content  TEXT NOT NULL -- JSON
) STRICT;
CREATE INDEX inbox_by_session ON inbox (tenant, session);

CREATE TABLE questions (
    tenant   TEXT NOT NULL,
    id       TEXT NOT NULL,
    at       INTEGER NOT NULL,
    holder   INTEGER NOT NULL,
    question TEXT NOT NULL, -- JSON
    answer   TEXT, -- JSON
    PRIMARY KEY (tenant, id)
) STRICT;

-- Changes with a tenant's plugins, secrets or config, so that every process sees when to reload.
CREATE TABLE revisions (
    tenant   TEXT PRIMARY KEY,
    revision INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE plugins (
    tenant   TEXT NOT NULL,
    id       TEXT NOT NULL,
    enabled  INTEGER NOT NULL,
    current  TEXT NOT NULL, -- JSON
    previous TEXT, -- JSON
    PRIMARY KEY (tenant, id)
) STRICT;

CREATE TABLE components (
    tenant TEXT NOT NULL,
    plugin TEXT NOT NULL,
    digest TEXT NOT NULL,
    code   BLOB NOT NULL,
    PRIMARY KEY (tenant, plugin, digest),
    FOREIGN KEY (tenant, plugin) REFERENCES plugins ON DELETE CASCADE
) STRICT;
