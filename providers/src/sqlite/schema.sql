-- Times are milliseconds since the Unix epoch, by the clock of the connection that wrote them.
CREATE TABLE instances (
    instance TEXT PRIMARY KEY,
    name TEXT,
    version TEXT,
    execution INTEGER NOT NULL,
    -- The duroxide release that the current execution is pinned to.
    major INTEGER,
    minor INTEGER,
    patch INTEGER,
    status TEXT,
    status_version INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE history (
    instance TEXT,
    execution INTEGER,
    id INTEGER,
    event TEXT NOT NULL,
    PRIMARY KEY (instance, execution, id)
) WITHOUT ROWID;

-- `value` is what clients read. `settled` is what the last finished execution left, which is where a replay starts.
CREATE TABLE kv (
    instance TEXT,
    key TEXT,
    value TEXT,
    updated_at INTEGER,
    settled TEXT,
    settled_at INTEGER,
    PRIMARY KEY (instance, key)
) WITHOUT ROWID;

-- `token` marks the fetch that last delivered the message. Only `leases` says who owns the instance.
CREATE TABLE messages (
    id INTEGER PRIMARY KEY,
    instance TEXT NOT NULL,
    kind TEXT NOT NULL,
    item TEXT NOT NULL,
    visible_at INTEGER NOT NULL,
    token TEXT,
    attempts INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX messages_by_instance ON messages (instance);

CREATE TABLE leases (
    instance TEXT PRIMARY KEY,
    token TEXT NOT NULL,
    ends_at INTEGER NOT NULL
) WITHOUT ROWID;

-- While `token` is set, `visible_at` is the end of its lease.
CREATE TABLE work (
    id INTEGER PRIMARY KEY,
    item TEXT NOT NULL,
    instance TEXT,
    execution INTEGER,
    activity INTEGER,
    session TEXT,
    tag TEXT,
    visible_at INTEGER NOT NULL DEFAULT 0,
    token TEXT,
    attempts INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX work_by_token ON work (token) WHERE token IS NOT NULL;

CREATE TABLE sessions (
    session TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    ends_at INTEGER NOT NULL,
    active_at INTEGER NOT NULL
) WITHOUT ROWID;

PRAGMA user_version = 1;
