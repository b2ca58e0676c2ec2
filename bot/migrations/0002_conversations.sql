-- Questions and fixes as runs, what people add to an incident, model spend, sessions, and chat.

ALTER TABLE runs ADD COLUMN work TEXT NOT NULL DEFAULT 'investigation';
ALTER TABLE runs ADD COLUMN about TEXT;
-- What the model's calls took.
ALTER TABLE runs ADD COLUMN model TEXT;
CREATE INDEX runs_by_work ON runs (work, id);

-- The labels, expression and runbook of the alert that opened it.
ALTER TABLE incidents ADD COLUMN alert TEXT;

CREATE TABLE notes (
    id TEXT PRIMARY KEY,
    incident TEXT NOT NULL REFERENCES incidents ON DELETE CASCADE,
    time BIGINT NOT NULL,
    author TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX notes_by_incident ON notes (incident, time);

-- A person's text for a section of the postmortem. An empty one gives the section back to Coroner.
CREATE TABLE edits (
    incident TEXT NOT NULL REFERENCES incidents ON DELETE CASCADE,
    section TEXT NOT NULL,
    version BIGINT NOT NULL,
    author TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (incident, section)
);

-- A person's verdict on a run's first cause.
CREATE TABLE verdicts (
    run TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    incident TEXT NOT NULL,
    service TEXT,
    onset BIGINT NOT NULL,
    given BIGINT NOT NULL,
    author TEXT NOT NULL,
    is_right BIGINT NOT NULL,
    -- Tells that cause from any other, whatever its wording.
    culprit TEXT NOT NULL,
    cause TEXT NOT NULL,
    comment TEXT NOT NULL,
    symptoms TEXT NOT NULL
);
CREATE INDEX verdicts_by_service ON verdicts (service, given);
CREATE INDEX verdicts_by_incident ON verdicts (incident, culprit);

-- Log files that people attached, redacted.
CREATE TABLE attachments (
    incident TEXT NOT NULL REFERENCES incidents ON DELETE CASCADE,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (incident, name)
);

-- Deploys and flags that pipelines reported.
CREATE TABLE changes (
    service TEXT NOT NULL,
    time BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (service, time, body)
);

-- Until it has a reply, a call counts as the most that it can take. A terminal's run may not be stored yet.
CREATE TABLE model_calls (
    run TEXT NOT NULL,
    id TEXT NOT NULL,
    time BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    microdollars BIGINT,
    reply TEXT,
    PRIMARY KEY (run, id)
);
CREATE INDEX model_calls_by_time ON model_calls (time);

-- Both are digests: of the cookie, and of the cookie with the key that it was given for.
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    proof TEXT NOT NULL,
    expires BIGINT NOT NULL
);

-- An incident's place in one chat channel.
CREATE TABLE threads (
    id TEXT PRIMARY KEY,
    incident TEXT NOT NULL REFERENCES incidents ON DELETE CASCADE,
    platform TEXT NOT NULL,
    channel TEXT NOT NULL,
    created BIGINT NOT NULL,
    -- How a typed time was understood, and a short-lived way to tell the asker that the channel is closed to the bot.
    preface TEXT NOT NULL,
    reply_to TEXT,
    -- The first message, and where replies to it go.
    root TEXT,
    place TEXT,
    -- A digest of what the first message says, and when it was last sent or tried.
    shown TEXT,
    edited BIGINT,
    -- Anything that happens to the incident raises the version, and makes the thread due.
    version BIGINT NOT NULL DEFAULT 0,
    due BIGINT,
    held_until BIGINT NOT NULL DEFAULT 0,
    token TEXT,
    failures BIGINT NOT NULL DEFAULT 0,
    UNIQUE (incident, platform, channel)
);
CREATE INDEX threads_by_due ON threads (platform, due);
CREATE INDEX threads_by_place ON threads (platform, place);

-- A thread's outbox. A row stays when it is sent, without its body, so that it is never queued again.
CREATE TABLE posts (
    thread TEXT NOT NULL REFERENCES threads ON DELETE CASCADE,
    name TEXT NOT NULL,
    place BIGINT NOT NULL,
    body TEXT,
    -- When a try began whose outcome is not known.
    tried BIGINT,
    PRIMARY KEY (thread, name)
);

-- Chat events that were handled, since platforms repeat them.
CREATE TABLE heard (
    id TEXT PRIMARY KEY,
    time BIGINT NOT NULL
);
CREATE INDEX heard_by_time ON heard (time);
