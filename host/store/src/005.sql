-- A user's session is stored under the user's id, U+001F, and then its own id. So is all that is in it.
ALTER TABLE sessions ADD COLUMN end_user TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN title TEXT;
ALTER TABLE sessions ADD COLUMN metadata TEXT NOT NULL DEFAULT '{}'; -- JSON
CREATE INDEX sessions_by_user ON sessions (tenant, end_user, updated DESC, id) WHERE end_user <> '';

ALTER TABLE questions ADD COLUMN end_user TEXT NOT NULL DEFAULT '';

-- The tokens that a tenant has beside its main one. Each ends with those that it was made by.
CREATE TABLE tokens (
    hash     TEXT PRIMARY KEY,
    tenant   TEXT NOT NULL,
    id       TEXT NOT NULL,
    end_user TEXT NOT NULL,
    expires  INTEGER NOT NULL,
    root     TEXT, -- the hash of the tenant's main token, if it comes from that
    parent   TEXT, -- the id of the token here that made it
    info     TEXT NOT NULL -- JSON
) STRICT;
CREATE UNIQUE INDEX tokens_by_id ON tokens (tenant, id);
CREATE INDEX tokens_by_expiry ON tokens (tenant, expires);

-- Messages that were accepted to be answered later.
CREATE TABLE submissions (
    tenant   TEXT NOT NULL,
    session  TEXT NOT NULL,
    id       TEXT NOT NULL,
    end_user TEXT NOT NULL,
    is_taken INTEGER NOT NULL,
    result   TEXT, -- JSON
    PRIMARY KEY (tenant, session, id)
) STRICT;
CREATE INDEX open_submissions ON submissions (tenant, end_user) WHERE result IS NULL;

-- Each has a secret in `secrets`.
CREATE TABLE webhooks (
    tenant  TEXT NOT NULL,
    id      TEXT NOT NULL,
    url     TEXT NOT NULL,
    events  TEXT NOT NULL, -- JSON
    enabled INTEGER NOT NULL,
    created INTEGER NOT NULL,
    PRIMARY KEY (tenant, id)
) STRICT;

-- A row for a webhook stays for a while after it is sent, to be inspected or sent again.
ALTER TABLE outbox ADD COLUMN webhook TEXT NOT NULL DEFAULT '';
ALTER TABLE outbox ADD COLUMN message TEXT NOT NULL DEFAULT ''; -- its `webhook-id`, which sorts by time
ALTER TABLE outbox ADD COLUMN event TEXT NOT NULL DEFAULT '';
ALTER TABLE outbox ADD COLUMN since INTEGER NOT NULL DEFAULT 0; -- when it was last queued
ALTER TABLE outbox ADD COLUMN attempts TEXT NOT NULL DEFAULT '[]'; -- JSON
ALTER TABLE outbox ADD COLUMN is_sent INTEGER NOT NULL DEFAULT 0;
CREATE INDEX outbox_by_webhook ON outbox (tenant, webhook, message);

ALTER TABLE tenants ADD COLUMN caps TEXT NOT NULL DEFAULT '{}'; -- JSON
ALTER TABLE tenants ADD COLUMN user_caps TEXT NOT NULL DEFAULT '{}'; -- JSON

CREATE TABLE user_caps (
    tenant   TEXT NOT NULL,
    end_user TEXT NOT NULL,
    caps     TEXT NOT NULL, -- JSON
    PRIMARY KEY (tenant, end_user)
) STRICT, WITHOUT ROWID;

-- The period and the cap that each kind of alert was last sent for, so that it is sent once.
CREATE TABLE cap_alerts (
    tenant   TEXT NOT NULL,
    end_user TEXT NOT NULL,
    kind     TEXT NOT NULL,
    occasion TEXT NOT NULL,
    PRIMARY KEY (tenant, end_user, kind)
) STRICT, WITHOUT ROWID;

ALTER TABLE ledger ADD COLUMN end_user TEXT NOT NULL DEFAULT '';

-- The part of `daily_usage` that is each user's.
CREATE TABLE user_usage (
    tenant      TEXT NOT NULL,
    end_user    TEXT NOT NULL,
    day         INTEGER NOT NULL,
    model       TEXT NOT NULL,
    payer       TEXT NOT NULL,
    unpriced    INTEGER NOT NULL,
    requests    INTEGER NOT NULL,
    input       INTEGER NOT NULL,
    output      INTEGER NOT NULL,
    cache_read  INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    cost        INTEGER NOT NULL,
    estimated   INTEGER NOT NULL,
    PRIMARY KEY (tenant, end_user, day, model, payer, unpriced)
) STRICT, WITHOUT ROWID;
CREATE INDEX user_usage_by_day ON user_usage (tenant, day);

CREATE TRIGGER count_users_request AFTER INSERT ON ledger WHEN (new.end_user <> '') BEGIN
    INSERT INTO user_usage VALUES (new.tenant, new.end_user, new.at / 86400000000, new.model, new.payer,
        new.unpriced, 1, new.input, new.output, new.cache_read, new.cache_write, new.cost, new.estimated)
    ON CONFLICT (tenant, end_user, day, model, payer, unpriced) DO UPDATE SET requests = user_usage.requests + 1,
        estimated = user_usage.estimated + new.estimated,
        input = user_usage.input + new.input, output = user_usage.output + new.output, cost = user_usage.cost + new.cost,
        cache_read = user_usage.cache_read + new.cache_read, cache_write = user_usage.cache_write + new.cache_write;
END;

CREATE TRIGGER recount_users_request AFTER UPDATE ON ledger WHEN (new.end_user <> '') BEGIN
    UPDATE user_usage SET requests = requests - 1, estimated = estimated - old.estimated,
        input = input - old.input, output = output - old.output, cost = cost - old.cost,
        cache_read = cache_read - old.cache_read, cache_write = cache_write - old.cache_write
    WHERE (tenant, end_user, day, model, payer, unpriced)
        = (old.tenant, old.end_user, old.at / 86400000000, old.model, old.payer, old.unpriced);
    INSERT INTO user_usage VALUES (new.tenant, new.end_user, new.at / 86400000000, new.model, new.payer,
        new.unpriced, 1, new.input, new.output, new.cache_read, new.cache_write, new.cost, new.estimated)
    ON CONFLICT (tenant, end_user, day, model, payer, unpriced) DO UPDATE SET requests = user_usage.requests + 1,
        estimated = user_usage.estimated + new.estimated,
        input = user_usage.input + new.input, output = user_usage.output + new.output, cost = user_usage.cost + new.cost,
        cache_read = user_usage.cache_read + new.cache_read, cache_write = user_usage.cache_write + new.cache_write;
END;
