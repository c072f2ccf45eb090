-- Times are microseconds since the Unix epoch. A name is a 16-byte fingerprint.

CREATE TABLE amparo_jobs (
    n           {serial},
    id          TEXT NOT NULL UNIQUE,
    -- Random, and new with every claim and save.
    token       BIGINT NOT NULL,
    origin      TEXT NOT NULL,
    dependency  TEXT NOT NULL,
    lane        TEXT NOT NULL,
    state       TEXT NOT NULL,
    cause       TEXT NOT NULL,
    created     BIGINT NOT NULL,
    updated     BIGINT NOT NULL,
    due         BIGINT NOT NULL,
    soonest     BIGINT NOT NULL,
    -- Which recovery brings it forward: 0 none, 1 any, 2 the breaker closing, 3 one just has.
    outage      BIGINT NOT NULL,
    lease_until BIGINT NOT NULL,
    expires     BIGINT,
    purge_at    BIGINT,
    unique_name {bytes},
    write_name  {bytes},
    operation   {bytes},
    -- Null once the job has ended. Exactly one job of a sequence is not blocked.
    sequence    {bytes},
    blocked     BIGINT NOT NULL,
    listed      BIGINT NOT NULL,
    inbox       BIGINT NOT NULL,
    in_doubt    BIGINT NOT NULL,
    -- Another call has asked for this write while it was being sent.
    contested   BIGINT NOT NULL DEFAULT 0,
    -- The job as JSON, without its two bodies.
    record      TEXT NOT NULL,
    answer      {bytes},
    body        {bytes} NOT NULL
);
CREATE INDEX amparo_jobs_due ON amparo_jobs (lane, due) WHERE state = 'waiting' AND blocked = 0;
CREATE INDEX amparo_jobs_leases ON amparo_jobs (lease_until) WHERE state = 'sending';
CREATE INDEX amparo_jobs_outage ON amparo_jobs (lane, outage) WHERE state = 'waiting' AND outage > 0;
CREATE INDEX amparo_jobs_expires ON amparo_jobs (expires) WHERE expires IS NOT NULL;
CREATE INDEX amparo_jobs_purge ON amparo_jobs (purge_at) WHERE purge_at IS NOT NULL;
CREATE UNIQUE INDEX amparo_jobs_unique ON amparo_jobs (unique_name) WHERE unique_name IS NOT NULL;
CREATE INDEX amparo_jobs_write ON amparo_jobs (write_name) WHERE write_name IS NOT NULL;
CREATE INDEX amparo_jobs_sequence ON amparo_jobs (sequence, blocked, n) WHERE sequence IS NOT NULL;
CREATE INDEX amparo_jobs_groups ON amparo_jobs (state, dependency, cause, n, inbox, in_doubt, created) WHERE listed = 1;

CREATE TABLE amparo_budgets (
    operation {bytes} PRIMARY KEY,
    attempts  BIGINT NOT NULL,
    first_at  BIGINT NOT NULL,
    last_at   BIGINT NOT NULL,
    purge_at  BIGINT NOT NULL
);
CREATE INDEX amparo_budgets_purge ON amparo_budgets (purge_at);

-- The `park` causes that waiting callers met.
CREATE TABLE amparo_notices (
    dependency TEXT NOT NULL,
    cause      TEXT NOT NULL,
    calls      BIGINT NOT NULL,
    first_at   BIGINT NOT NULL,
    purge_at   BIGINT NOT NULL,
    PRIMARY KEY (dependency, cause)
);

-- Acts on a whole cause.
CREATE TABLE amparo_sweeps (
    id         TEXT PRIMARY KEY,
    held_until BIGINT NOT NULL,
    -- Null while it goes on.
    purge_at   BIGINT,
    record     TEXT NOT NULL
);

CREATE TABLE amparo_stale (
    name     {bytes} PRIMARY KEY,
    purge_at BIGINT NOT NULL,
    record   TEXT NOT NULL,
    body     {bytes} NOT NULL
);
CREATE INDEX amparo_stale_purge ON amparo_stale (purge_at);

-- The outbox rows that have become jobs.
CREATE TABLE amparo_relayed (
    name   {bytes} PRIMARY KEY,
    outbox {bytes} NOT NULL,
    at     BIGINT NOT NULL
);
CREATE INDEX amparo_relayed_at ON amparo_relayed (outbox, at);

-- Exact counts of failures and latency. `kind` and `measure` are JSON.
CREATE TABLE amparo_counts (
    -- 1 by the second, 2 by the minute, 3 by the hour, 0 latency by the hour.
    grain      BIGINT NOT NULL,
    at         BIGINT NOT NULL,
    dependency TEXT NOT NULL,
    kind       TEXT NOT NULL,
    measure    TEXT NOT NULL,
    total      BIGINT NOT NULL,
    PRIMARY KEY (grain, at, dependency, kind, measure)
);

-- The records of calls that had a failure.
CREATE TABLE amparo_calls (
    n          {serial},
    id         TEXT NOT NULL UNIQUE,
    dependency TEXT NOT NULL,
    -- Names the kind of its first failure. Room is shared out among shelves.
    shelf      {bytes} NOT NULL,
    cause      TEXT NOT NULL,
    at         BIGINT NOT NULL,
    operation  TEXT,
    trace      TEXT NOT NULL,
    -- With its steps.
    size       BIGINT NOT NULL,
    record     TEXT NOT NULL,
    body       {bytes} NOT NULL
);
CREATE INDEX amparo_calls_shelf ON amparo_calls (shelf, dependency, n, size);
CREATE INDEX amparo_calls_at ON amparo_calls (at);
CREATE INDEX amparo_calls_operation ON amparo_calls (operation) WHERE operation IS NOT NULL;
CREATE INDEX amparo_calls_trace ON amparo_calls (trace);

-- Their attempts and probes.
CREATE TABLE amparo_steps (
    n       {serial},
    call_id TEXT NOT NULL,
    cause   TEXT NOT NULL,
    record  TEXT NOT NULL,
    body    {bytes}
);
CREATE INDEX amparo_steps_call ON amparo_steps (call_id, cause);

CREATE TABLE amparo_tables (
    n          {serial},
    dependency TEXT NOT NULL,
    version    TEXT NOT NULL,
    since      BIGINT NOT NULL,
    wording    TEXT NOT NULL
);
CREATE INDEX amparo_tables_dependency ON amparo_tables (dependency, n);

CREATE TABLE amparo_alerts (
    name       {bytes} PRIMARY KEY,
    firing     BIGINT NOT NULL,
    -- New with every change of state.
    token      BIGINT NOT NULL,
    -- The one node that finds it true, or 0 for several.
    holder     BIGINT NOT NULL,
    held_until BIGINT NOT NULL,
    changed_at BIGINT NOT NULL,
    record     TEXT NOT NULL
);

CREATE TABLE amparo_drills (
    dependency TEXT PRIMARY KEY,
    ends_at    BIGINT NOT NULL,
    record     TEXT NOT NULL
);
