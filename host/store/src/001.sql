-- In SQLite's dialect, which `postgres/schema.rs` translates.
-- Times are microseconds since 1970 began in UTC. A `holder` is the id of a running process.

CREATE TABLE sessions (
    tenant       TEXT NOT NULL,
    id           TEXT NOT NULL,
    agent        TEXT NOT NULL,
    runtime      TEXT, -- NULL: the next turn selects one
    model        TEXT,
    chosen_model TEXT,
    model_locked INTEGER NOT NULL DEFAULT 0,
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

-- The gateway's tenants, and `local` for the operator's token.
CREATE TABLE tenants (
    id        TEXT PRIMARY KEY,
    token     TEXT UNIQUE, -- its SHA-256; NULL once revoked
    suspended INTEGER NOT NULL DEFAULT 0,
    quotas    TEXT NOT NULL DEFAULT '{}', -- JSON: those that differ from the config's
    config    TEXT NOT NULL DEFAULT '', -- JSON5
    created   INTEGER NOT NULL
) STRICT;

CREATE TABLE secrets (
    tenant  TEXT NOT NULL,
    name    TEXT NOT NULL,
    sealed  BLOB NOT NULL,
    updated INTEGER NOT NULL,
    PRIMARY KEY (tenant, name)
) STRICT;

-- This and `audit` outlast sessions and tenants.
CREATE TABLE ledger (
    at          INTEGER NOT NULL,
    id          TEXT NOT NULL,
    tenant      TEXT NOT NULL,
    session     TEXT NOT NULL,
    model       TEXT NOT NULL,
    payer       TEXT NOT NULL,
    purpose     TEXT NOT NULL,
    error       TEXT,
    input       INTEGER NOT NULL,
    output      INTEGER NOT NULL,
    cache_read  INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    PRIMARY KEY (at, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX ledger_by_tenant ON ledger (tenant, at, id);

-- Each tenant's tokens on the latest day that it used any.
CREATE TABLE spending (
    tenant TEXT PRIMARY KEY,
    day    INTEGER NOT NULL,
    tokens INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE audit (
    at     INTEGER NOT NULL,
    id     TEXT NOT NULL,
    tenant TEXT NOT NULL,
    action TEXT NOT NULL,
    detail TEXT NOT NULL, -- JSON
    PRIMARY KEY (at, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX audit_by_tenant ON audit (tenant, at, id);

-- The latest turns' events, for those who follow a session.
CREATE TABLE events (
    tenant  TEXT NOT NULL,
    session TEXT NOT NULL,
    last    INTEGER NOT NULL, -- the id of the last of its lines
    turn    INTEGER NOT NULL,
    lines   TEXT NOT NULL, -- JSON lines
    PRIMARY KEY (tenant, session, last),
    FOREIGN KEY (tenant, session) REFERENCES sessions ON DELETE CASCADE ON UPDATE CASCADE
) STRICT;

-- Messages that came with an idempotency key.
CREATE TABLE receipts (
    tenant      TEXT NOT NULL,
    key         TEXT NOT NULL,
    session     TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    at          INTEGER NOT NULL,
    holder      INTEGER NOT NULL,
    stored      INTEGER NOT NULL DEFAULT 0, -- the message is in the session
    result      TEXT, -- JSON
    PRIMARY KEY (tenant, key)
) STRICT;
CREATE INDEX receipts_by_age ON receipts (tenant, at);

-- When each agent's heartbeat last fired, or was first seen.
CREATE TABLE heartbeats (
    tenant TEXT NOT NULL,
    agent  TEXT NOT NULL,
    at     INTEGER NOT NULL,
    PRIMARY KEY (tenant, agent)
) STRICT, WITHOUT ROWID;
