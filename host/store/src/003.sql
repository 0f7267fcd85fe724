-- The topics of the latest writes. Only SQLite needs it, since PostgreSQL has NOTIFY.
CREATE TABLE changes (
    id      INTEGER PRIMARY KEY,
    process INTEGER NOT NULL,
    topic   INTEGER NOT NULL -- a hash
) STRICT;
