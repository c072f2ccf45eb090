CREATE TABLE {table} (
    id              BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    uid             CHAR(32) NOT NULL DEFAULT (HEX(RANDOM_BYTES(16))),
    dependency      TEXT NOT NULL,
    path            TEXT NOT NULL,
    method          TEXT DEFAULT ('POST'),
    headers         TEXT,
    body            MEDIUMTEXT,
    body_bytes      MEDIUMBLOB,
    idempotency_key TEXT,
    operation       TEXT,
    sequence        TEXT,
    not_before      TIMESTAMP(6) NULL DEFAULT NULL,
    not_after       TIMESTAMP(6) NULL DEFAULT NULL
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;
