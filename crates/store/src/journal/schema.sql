-- The SQLite journal. `PRAGMA user_version` holds the format's version.

CREATE TABLE IF NOT EXISTS streams (
    name        TEXT PRIMARY KEY,
    epoch       INTEGER NOT NULL DEFAULT 0,  -- The newest epoch that has claimed it.
    length      INTEGER NOT NULL DEFAULT 0,
    last_batch  TEXT NOT NULL DEFAULT ''     -- Tells a repeated append from a conflicting one.
) STRICT;

CREATE TABLE IF NOT EXISTS events (
    stream    TEXT NOT NULL,
    sequence  INTEGER NOT NULL,
    payload   BLOB NOT NULL,
    PRIMARY KEY (stream, sequence)
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS snapshots (
    stream    TEXT PRIMARY KEY,
    sequence  INTEGER NOT NULL,
    state     BLOB NOT NULL
) STRICT;
