ALTER TABLE sessions ADD COLUMN secret_answers TEXT; -- JSON, sealed and in hex, for masking them
ALTER TABLE sessions ADD COLUMN chosen_thinking TEXT;
CREATE INDEX sessions_of_tenant ON sessions (tenant, updated DESC, id) WHERE end_user = '';

-- What a session's user is shown beside its history, and no model reads.
CREATE TABLE remarks (
    tenant  TEXT NOT NULL,
    session TEXT NOT NULL,
    entry   INTEGER NOT NULL, -- the id of the entry that it follows
    at      INTEGER NOT NULL,
    remark  TEXT NOT NULL, -- JSON
    FOREIGN KEY (tenant, session) REFERENCES sessions ON DELETE CASCADE ON UPDATE CASCADE
) STRICT;
CREATE INDEX remarks_by_entry ON remarks (tenant, session, entry, at);

-- A tenant's plugin keeps its state apart, since the operator may install one with the same id.
UPDATE state SET owner = owner || ':tenant' WHERE tenant <> 'local'
    AND EXISTS (SELECT 1 FROM plugins WHERE plugins.tenant = state.tenant AND plugins.id = state.owner);
