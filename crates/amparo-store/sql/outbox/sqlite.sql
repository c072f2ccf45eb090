CREATE TABLE {table} (
    id              INTEGER PRIMARY KEY,
    uid             TEXT NOT NULL DEFAULT (hex(randomblob(16))),
    dependency      TEXT NOT NULL,
    path            TEXT NOT NULL,
    method          TEXT DEFAULT 'POST',
    headers         TEXT,
    body            TEXT CHECK (length(body) <= 67108864),
    body_bytes      BLOB CHECK (length(body_bytes) <= 67108864),
    idempotency_key TEXT,
    operation       TEXT,
    sequence        TEXT,
    not_before      TEXT,
    not_after       TEXT
);
