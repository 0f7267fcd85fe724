-- Costs are in billionths of a US dollar. Where `unpriced` is set, the cost is not known.

ALTER TABLE ledger ADD COLUMN cost INTEGER NOT NULL DEFAULT 0;
ALTER TABLE ledger ADD COLUMN unpriced INTEGER NOT NULL DEFAULT 1;

ALTER TABLE sessions ADD COLUMN cost INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN unpriced INTEGER NOT NULL DEFAULT 0;
UPDATE sessions SET unpriced = 1 WHERE input + output > 0;
