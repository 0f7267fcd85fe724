-- A request is written before it is sent, with an estimate, and is corrected when it ends.
ALTER TABLE ledger ADD COLUMN estimated INTEGER NOT NULL DEFAULT 0;
CREATE INDEX ledger_by_session ON ledger (tenant, session, at);

-- The ledger's sums for each day since 1970, in UTC. The triggers below keep them.
CREATE TABLE daily_usage (
    tenant      TEXT NOT NULL,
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
    PRIMARY KEY (tenant, day, model, payer, unpriced)
) STRICT, WITHOUT ROWID;

INSERT INTO daily_usage
SELECT tenant, at / 86400000000, model, payer, unpriced,
    count(*), sum(input), sum(output), sum(cache_read), sum(cache_write), sum(cost), 0
FROM ledger GROUP BY 1, 2, 3, 4, 5;

CREATE TRIGGER count_request AFTER INSERT ON ledger BEGIN
    INSERT INTO daily_usage VALUES (new.tenant, new.at / 86400000000, new.model, new.payer,
        new.unpriced, 1, new.input, new.output, new.cache_read, new.cache_write, new.cost, new.estimated)
    ON CONFLICT (tenant, day, model, payer, unpriced) DO UPDATE SET requests = daily_usage.requests + 1,
        estimated = daily_usage.estimated + new.estimated,
        input = daily_usage.input + new.input, output = daily_usage.output + new.output, cost = daily_usage.cost + new.cost,
        cache_read = daily_usage.cache_read + new.cache_read, cache_write = daily_usage.cache_write + new.cache_write;
END;

CREATE TRIGGER recount_request AFTER UPDATE ON ledger BEGIN
    UPDATE daily_usage SET requests = requests - 1, estimated = estimated - old.estimated,
        input = input - old.input, output = output - old.output, cost = cost - old.cost,
        cache_read = cache_read - old.cache_read, cache_write = cache_write - old.cache_write
    WHERE (tenant, day, model, payer, unpriced)
        = (old.tenant, old.at / 86400000000, old.model, old.payer, old.unpriced);
    INSERT INTO daily_usage VALUES (new.tenant, new.at / 86400000000, new.model, new.payer,
        new.unpriced, 1, new.input, new.output, new.cache_read, new.cache_write, new.cost, new.estimated)
    ON CONFLICT (tenant, day, model, payer, unpriced) DO UPDATE SET requests = daily_usage.requests + 1,
        estimated = daily_usage.estimated + new.estimated,
        input = daily_usage.input + new.input, output = daily_usage.output + new.output, cost = daily_usage.cost + new.cost,
        cache_read = daily_usage.cache_read + new.cache_read, cache_write = daily_usage.cache_write + new.cache_write;
END;

CREATE INDEX sessions_by_use ON sessions (tenant, updated DESC, id);
CREATE INDEX receipts_by_session ON receipts (tenant, session, key);

-- Set while the session's rows are removed in steps: to the id that they move to, or to '' if they
-- are deleted. A session that is receiving such rows has its own id here.
ALTER TABLE sessions ADD COLUMN moves_to TEXT;

-- The latest block of 2^24 event ids that the session has used.
ALTER TABLE sessions ADD COLUMN event_block INTEGER NOT NULL DEFAULT 0;
UPDATE sessions SET event_block = coalesce(
    (SELECT token FROM leases WHERE leases.tenant = sessions.tenant AND session = sessions.id),
    (SELECT max(last) / 16777216 FROM events WHERE events.tenant = sessions.tenant AND session = sessions.id),
    0);

-- The latest transaction of each connection, by which a commit that was cut off can be looked up.
-- Only PostgreSQL needs it.
CREATE TABLE commits (
    connection INTEGER PRIMARY KEY,
    batch      INTEGER NOT NULL,
    at         INTEGER NOT NULL
) STRICT;
