-- Times are microseconds since 1970, UTC. Bodies are JSON.

CREATE TABLE incidents (
    id TEXT PRIMARY KEY,
    created BIGINT NOT NULL,
    description TEXT NOT NULL
);

-- The list row: what folding a run's events gives, kept for listing.
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    incident TEXT NOT NULL REFERENCES incidents,
    created BIGINT NOT NULL,
    updated BIGINT NOT NULL,
    status TEXT NOT NULL,
    outcome TEXT,
    summary TEXT NOT NULL
);
CREATE INDEX runs_by_age ON runs (created);

CREATE TABLE events (
    run TEXT NOT NULL REFERENCES runs,
    seq BIGINT NOT NULL,
    time BIGINT NOT NULL,
    schema_version BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run, seq)
);

-- The bulky result of a finished step.
CREATE TABLE results (
    run TEXT NOT NULL,
    seq BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run, seq),
    FOREIGN KEY (run, seq) REFERENCES events
);

CREATE TABLE revisions (
    run TEXT NOT NULL REFERENCES runs,
    revision BIGINT NOT NULL,
    report TEXT NOT NULL,
    PRIMARY KEY (run, revision)
);

-- The last event of each run that its watchers are yet to hear of.
CREATE TABLE outbox (
    run TEXT PRIMARY KEY REFERENCES runs,
    seq BIGINT NOT NULL
);
