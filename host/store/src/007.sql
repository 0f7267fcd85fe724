-- A bot's id is its channel, a slash and its account. A job of the kind 'bot' holds its connection.
CREATE TABLE bots (
    tenant      TEXT NOT NULL,
    id          TEXT NOT NULL,
    saved       TEXT NOT NULL DEFAULT '', -- its connector's
    health      TEXT, -- JSON
    ignored     TEXT, -- why it last ignored a message
    undelivered INTEGER NOT NULL DEFAULT 0,
    failure     TEXT, -- why it last gave a reply up
    PRIMARY KEY (tenant, id)
) STRICT;

-- What has come in from chats. A row outlasts its payload, so that a repeat is known for one.
CREATE TABLE updates (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant       TEXT NOT NULL,
    bot          TEXT NOT NULL,
    key          TEXT NOT NULL,
    conversation TEXT NOT NULL,
    at           INTEGER NOT NULL,
    stage        TEXT NOT NULL, -- 'waiting', 'running', 'context' or 'done'
    holder       INTEGER NOT NULL, -- the process in which a command is running
    payload      TEXT NOT NULL, -- sealed and in hex; once it is done, the platform's id for the message
    UNIQUE (tenant, bot, key)
) STRICT;
CREATE INDEX open_updates ON updates (tenant, conversation, id) WHERE stage <> 'done';
CREATE INDEX updates_by_age ON updates (tenant, at);

-- The people who have written to a bot directly.
CREATE TABLE peers (
    tenant   TEXT NOT NULL,
    bot      TEXT NOT NULL,
    sender   TEXT NOT NULL,
    name     TEXT NOT NULL,
    chat     TEXT NOT NULL,
    standing TEXT NOT NULL, -- 'known', 'paired' or 'owner'
    code     TEXT NOT NULL, -- empty unless they wait to be paired
    expires  INTEGER NOT NULL,
    PRIMARY KEY (tenant, bot, sender)
) STRICT;

-- Where sending to a conversation stands.
CREATE TABLE sendings (
    tenant       TEXT NOT NULL,
    conversation TEXT NOT NULL,
    progress     TEXT NOT NULL, -- JSON
    PRIMARY KEY (tenant, conversation)
) STRICT;
