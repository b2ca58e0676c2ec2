-- SQLite and PostgreSQL both run this. Times are microseconds since 1970, UTC. Bodies are JSON.

CREATE TABLE incidents (
    id TEXT PRIMARY KEY,
    created BIGINT NOT NULL,
    description TEXT NOT NULL,
    service TEXT,
    -- The rest is for incidents that alerts opened. Alerts with one topic may share an incident.
    topic TEXT,
    began BIGINT,
    resolved BIGINT,
    -- When a sender last mentioned it.
    heard BIGINT,
    -- The run that the latest resolve asked for.
    closing_run TEXT
);
CREATE INDEX incidents_by_topic ON incidents (topic, began);
CREATE INDEX incidents_by_age ON incidents (created);

-- One episode of one alert. It has no incident if a rule says to leave it alone.
CREATE TABLE alerts (
    id TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    started BIGINT NOT NULL,
    ended BIGINT,
    received BIGINT NOT NULL,
    incident TEXT REFERENCES incidents ON DELETE CASCADE,
    source TEXT NOT NULL,
    service TEXT,
    name TEXT NOT NULL,
    description TEXT NOT NULL,
    labels TEXT NOT NULL,
    UNIQUE (fingerprint, started)
);
CREATE INDEX alerts_by_incident ON alerts (incident, ended, name);

-- The list row: what folding a run's events gives, kept for listing. Ids sort by age.
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    incident TEXT NOT NULL REFERENCES incidents ON DELETE CASCADE,
    created BIGINT NOT NULL,
    updated BIGINT NOT NULL,
    description TEXT NOT NULL,
    service TEXT,
    status TEXT NOT NULL,
    outcome TEXT,
    summary TEXT NOT NULL,
    -- Runs of one lane go one at a time. A run of `coroner investigate` has none.
    lane TEXT,
    idempotency TEXT UNIQUE,
    trace TEXT
);
CREATE INDEX runs_by_incident ON runs (incident, id);
CREATE INDEX runs_by_service ON runs (service, id);
CREATE INDEX runs_by_status ON runs (status, id);
CREATE INDEX runs_by_outcome ON runs (outcome, id);
CREATE INDEX runs_by_lane ON runs (lane, id);

CREATE TABLE events (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq BIGINT NOT NULL,
    time BIGINT NOT NULL,
    schema_version BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run, seq)
);

-- The bulky result of a finished step.
CREATE TABLE results (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run, seq)
);

CREATE TABLE revisions (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    revision BIGINT NOT NULL,
    report TEXT NOT NULL,
    PRIMARY KEY (run, revision)
);

-- Runs that are queued or running.
CREATE TABLE jobs (
    run TEXT PRIMARY KEY REFERENCES runs,
    lane TEXT NOT NULL,
    place BIGINT NOT NULL,
    earliest BIGINT NOT NULL,
    -- When it may be claimed, or claimed again if it is held. Only the first job of a lane has one.
    due BIGINT,
    attempts BIGINT NOT NULL,
    -- New with each claim. A worker's writes count only while it matches.
    token TEXT,
    UNIQUE (lane, place)
);
CREATE INDEX jobs_by_due ON jobs (due);

CREATE TABLE workers (
    id TEXT PRIMARY KEY,
    alive_until BIGINT NOT NULL
);

-- Endings of runs that are yet to be announced. A row with no destination is still to be dealt out.
CREATE TABLE outbox (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq BIGINT NOT NULL,
    destination TEXT NOT NULL,
    body TEXT NOT NULL,
    due BIGINT NOT NULL,
    attempts BIGINT NOT NULL,
    PRIMARY KEY (run, seq, destination)
);
CREATE INDEX outbox_by_due ON outbox (destination, due);

CREATE TABLE audit (
    id TEXT PRIMARY KEY,
    time BIGINT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    run TEXT NOT NULL,
    service TEXT
);
