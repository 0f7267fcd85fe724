-- What has made a session, if no person has.
ALTER TABLE sessions ADD COLUMN parent TEXT;
ALTER TABLE sessions ADD COLUMN job TEXT;

-- The tasks that a session has given to other sessions.
CREATE TABLE children (
    tenant  TEXT NOT NULL,
    session TEXT NOT NULL, -- the parent
    id      TEXT NOT NULL,
    child   TEXT NOT NULL, -- the session that works on it
    started INTEGER NOT NULL,
    holder  INTEGER NOT NULL, -- the process that runs it
    status  TEXT NOT NULL,
    info    TEXT NOT NULL, -- JSON
    PRIMARY KEY (tenant, session, id)
) STRICT;
CREATE INDEX children_by_id ON children (tenant, id);

-- A job of the kind 'cron' with the same id runs each of these.
CREATE TABLE cron_jobs (
    tenant   TEXT NOT NULL,
    id       TEXT NOT NULL,
    end_user TEXT NOT NULL,
    revision INTEGER NOT NULL,
    job      TEXT NOT NULL, -- JSON
    PRIMARY KEY (tenant, id)
) STRICT;
CREATE INDEX cron_jobs_by_user ON cron_jobs (tenant, end_user, id);

CREATE TABLE cron_runs (
    tenant   TEXT NOT NULL,
    job      TEXT NOT NULL,
    started  INTEGER NOT NULL,
    end_user TEXT NOT NULL,
    run      TEXT NOT NULL, -- JSON
    PRIMARY KEY (tenant, job, started)
) STRICT;

-- The machines that have asked to be paired, or have been.
CREATE TABLE nodes (
    key_hash TEXT NOT NULL PRIMARY KEY,
    name     TEXT NOT NULL,
    approved INTEGER NOT NULL,
    seen     INTEGER NOT NULL,
    catalogs TEXT NOT NULL -- JSON
) STRICT;
