-- Runs unchanged on SQLite and PostgreSQL. Times are Unix milliseconds and flags are 0 or 1, both BIGINT.
-- A `body` is JSON; the other columns are the parts of it that queries need.

-- One row. Whoever holds it may write, and shows that it is alive by raising `beat`.
CREATE TABLE lease (holder TEXT NOT NULL, beat BIGINT NOT NULL, beat_at BIGINT NOT NULL);
INSERT INTO lease VALUES ('', 0, 0);

CREATE TABLE memories (feed TEXT PRIMARY KEY, updated_at BIGINT NOT NULL, body TEXT NOT NULL);
CREATE TABLE statuses (feed TEXT PRIMARY KEY, updated_at BIGINT NOT NULL, body TEXT NOT NULL);
CREATE TABLE details (feed TEXT PRIMARY KEY, updated_at BIGINT NOT NULL, body TEXT NOT NULL);

-- Here `width` and `start` are in seconds, and `series` stands for an agency's nth feed of one kind.
CREATE TABLE history (
    width BIGINT NOT NULL, series BIGINT NOT NULL, start BIGINT NOT NULL,
    polls BIGINT NOT NULL, responses BIGINT NOT NULL, response_ms BIGINT NOT NULL,
    up_ms BIGINT NOT NULL, down_ms BIGINT NOT NULL, idle_ms BIGINT NOT NULL,
    aged BIGINT NOT NULL, age_seconds BIGINT NOT NULL,
    checked BIGINT NOT NULL, matched BIGINT NOT NULL, running BIGINT NOT NULL, covered BIGINT NOT NULL,
    PRIMARY KEY (width, series, start)
);

CREATE TABLE incidents (
    id TEXT PRIMARY KEY, agency TEXT NOT NULL, opened_at BIGINT NOT NULL, closed_at BIGINT,
    priority BIGINT NOT NULL, waiting TEXT, acknowledgement TEXT, body TEXT NOT NULL
);
CREATE INDEX incidents_by_end ON incidents (closed_at);
CREATE INDEX incidents_by_agency ON incidents (agency, opened_at);
CREATE INDEX incidents_by_start ON incidents (opened_at);

CREATE TABLE told (
    incident TEXT NOT NULL, recipient TEXT NOT NULL, thread TEXT NOT NULL, ended BIGINT NOT NULL, body TEXT NOT NULL,
    PRIMARY KEY (incident, recipient)
);

-- The outbox, and the record of what left it. `state` is queued, sent, failed or cancelled.
CREATE TABLE reports (
    id TEXT PRIMARY KEY, created_at BIGINT NOT NULL, recipient TEXT NOT NULL, address TEXT NOT NULL,
    agency TEXT NOT NULL, is_webhook BIGINT NOT NULL, priority BIGINT NOT NULL, kind TEXT NOT NULL, subject TEXT NOT NULL,
    state TEXT NOT NULL, attempts BIGINT NOT NULL, next_attempt_at BIGINT NOT NULL, outcome TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX reports_by_state ON reports (state);
CREATE INDEX reports_by_time ON reports (created_at, recipient);
CREATE TABLE report_incidents (incident TEXT NOT NULL, report TEXT NOT NULL, PRIMARY KEY (incident, report));

CREATE TABLE notices (id TEXT PRIMARY KEY, created_at BIGINT NOT NULL, reported BIGINT NOT NULL, body TEXT NOT NULL);
CREATE TABLE links (token TEXT PRIMARY KEY, created_at BIGINT NOT NULL, body TEXT NOT NULL);
CREATE TABLE subscriptions (
    agency TEXT NOT NULL, address TEXT NOT NULL, consent TEXT, preferences TEXT, PRIMARY KEY (agency, address)
);
CREATE TABLE suspensions (address TEXT PRIMARY KEY, created_at BIGINT NOT NULL, reason TEXT NOT NULL);
CREATE TABLE silences (id TEXT PRIMARY KEY, ends_at BIGINT NOT NULL, body TEXT NOT NULL);
CREATE TABLE rechecks (feed TEXT PRIMARY KEY, asked_at BIGINT NOT NULL, pending BIGINT NOT NULL);
CREATE TABLE jobs (name TEXT PRIMARY KEY, last_due BIGINT NOT NULL);

-- Evidence, and on PostgreSQL the schedules too, in parts small enough to stream.
CREATE TABLE files (name TEXT PRIMARY KEY, created_at BIGINT NOT NULL, bytes BIGINT NOT NULL);
CREATE TABLE file_parts (name TEXT NOT NULL, part BIGINT NOT NULL, data BYTEA NOT NULL, PRIMARY KEY (name, part));
