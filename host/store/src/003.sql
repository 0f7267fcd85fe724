-- The topics of the latest writes. Only SQLite needs it, since PostgreSQL has NOTIFY.
CREATE TABLE changes (
    id      INTEGER PRIMARY KEY,
    process INTEGER NOT NULL,
    topic   INTEGER NOT NULL -- a hash
) STRICT;

-- Work that no caller waits for. While a process holds a job, `due` is when it must run again.
CREATE TABLE jobs (
    tenant   TEXT NOT NULL,
    kind     TEXT NOT NULL,
    name     TEXT NOT NULL,
    due      INTEGER NOT NULL,
    since    INTEGER NOT NULL, -- when it last ran, or was made
    failures INTEGER NOT NULL DEFAULT 0,
    holder   INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant, kind, name)
) STRICT, WITHOUT ROWID;
CREATE INDEX jobs_by_due ON jobs (holder, due);

-- A heartbeat that is due too early finds that out, and waits for the rest of its interval.
INSERT INTO jobs (tenant, kind, name, due, since) SELECT tenant, 'heartbeat', agent, at, at FROM heartbeats;
DROP TABLE heartbeats;

-- A digest of the operator's settings that the heartbeats were planned for. It has one row.
CREATE TABLE heartbeat_settings (digest TEXT NOT NULL) STRICT;
INSERT INTO heartbeat_settings VALUES ('');

-- What must be delivered. A row goes in the transaction that delivers it.
CREATE TABLE outbox (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant       TEXT NOT NULL,
    conversation TEXT NOT NULL,
    payload      TEXT NOT NULL, -- JSON
    failure      TEXT -- why it was given up
) STRICT;
CREATE INDEX outbox_by_conversation ON outbox (tenant, conversation, id);

ALTER TABLE entries ADD COLUMN origin TEXT; -- JSON; NULL for the session's user

-- A turn loads the history from this entry on. Those before it were compacted away.
ALTER TABLE sessions ADD COLUMN first_needed INTEGER NOT NULL DEFAULT 1;
