-- Format 2. JSON cannot be read alike in both dialects, so src/store/format_1.rs then converts the bodies.

-- One row: the format that the rows are in.
CREATE TABLE format (version BIGINT NOT NULL);
INSERT INTO format VALUES (1);

-- Every feed that has been watched. History refers to `number`, which is a hash of `id`.
CREATE TABLE feeds (
    number BIGINT PRIMARY KEY, id TEXT NOT NULL, agency TEXT NOT NULL, kind TEXT NOT NULL, source TEXT NOT NULL,
    added_at BIGINT NOT NULL
);
CREATE INDEX feeds_by_agency ON feeds (agency);

ALTER TABLE memories RENAME TO states;

-- History is weighted by time: each figure is multiplied by the milliseconds for which it held. Format 1 summed over
-- polls, so each of its buckets keeps its ratios and takes on the weight of its time in service. Its rows stay under
-- the number of their place in a list until the feed in that place is added to `feeds`.
ALTER TABLE history RENAME COLUMN series TO feed;
ALTER TABLE history RENAME COLUMN responses TO answered_ms;
ALTER TABLE history RENAME COLUMN response_ms TO response_weighted;
ALTER TABLE history RENAME COLUMN aged TO aged_ms;
ALTER TABLE history RENAME COLUMN age_seconds TO age_weighted;
ALTER TABLE history RENAME COLUMN checked TO checked_ms;
ALTER TABLE history RENAME COLUMN matched TO matched_ms;
ALTER TABLE history RENAME COLUMN running TO running_ms;
ALTER TABLE history RENAME COLUMN covered TO covered_ms;
ALTER TABLE history ADD COLUMN ours_ms BIGINT NOT NULL DEFAULT 0;
ALTER TABLE history ADD COLUMN unjudged_ms BIGINT NOT NULL DEFAULT 0;
ALTER TABLE history ADD COLUMN expected_ms BIGINT NOT NULL DEFAULT 0;
ALTER TABLE history ADD COLUMN served_ms BIGINT NOT NULL DEFAULT 0;
UPDATE history SET
    answered_ms = answered_ms * (1 + (up_ms + down_ms + idle_ms) / polls),
    response_weighted = response_weighted * (1 + (up_ms + down_ms + idle_ms) / polls),
    aged_ms = aged_ms * (1 + (up_ms + down_ms) / polls),
    age_weighted = CASE WHEN age_weighted > aged_ms * 604800 THEN aged_ms * 604800 ELSE age_weighted END
        * (1 + (up_ms + down_ms) / polls),
    checked_ms = checked_ms * (1 + (up_ms + down_ms) / polls),
    matched_ms = matched_ms * (1 + (up_ms + down_ms) / polls),
    running_ms = running_ms * (1 + (up_ms + down_ms) / polls),
    covered_ms = covered_ms * (1 + (up_ms + down_ms) / polls)
WHERE polls > 0;

-- `day` is the agency's own date, as YYYYMMDD.
CREATE TABLE route_days (
    feed BIGINT NOT NULL, day BIGINT NOT NULL, route TEXT NOT NULL, expected_ms BIGINT NOT NULL, served_ms BIGINT NOT NULL,
    PRIMARY KEY (feed, day, route)
);
CREATE TABLE rule_days (
    feed BIGINT NOT NULL, day BIGINT NOT NULL, rule TEXT NOT NULL, found_ms BIGINT NOT NULL, critical_ms BIGINT NOT NULL,
    PRIMARY KEY (feed, day, rule)
);

ALTER TABLE incidents ADD COLUMN feed TEXT NOT NULL DEFAULT '';
ALTER TABLE incidents ADD COLUMN rule TEXT NOT NULL DEFAULT '';
ALTER TABLE incidents ADD COLUMN cause TEXT;
ALTER TABLE incidents ADD COLUMN blame TEXT NOT NULL DEFAULT '';
ALTER TABLE incidents ADD COLUMN ending TEXT;

-- `number` counts from 0. `confirmed_at` is when the episode opened or reopened its incident.
CREATE TABLE episodes (
    incident TEXT NOT NULL, number BIGINT NOT NULL, began_at BIGINT NOT NULL, confirmed_at BIGINT NOT NULL,
    last_judged_at BIGINT NOT NULL, recovered_at BIGINT, down_ms BIGINT NOT NULL,
    PRIMARY KEY (incident, number)
);

-- What could not be read, as it was found. `place` is its table and column.
CREATE TABLE set_aside (
    place TEXT NOT NULL, name TEXT NOT NULL, created_at BIGINT NOT NULL, problem TEXT NOT NULL, content TEXT NOT NULL,
    PRIMARY KEY (place, name, created_at)
);
