-- Format 3.

-- When the mail server or webhook accepted the report. The daily limit counts from it.
ALTER TABLE reports ADD COLUMN sent_at BIGINT;
UPDATE reports SET sent_at = created_at WHERE state = 'sent';
CREATE INDEX reports_by_sending ON reports (sent_at);
CREATE INDEX reports_by_address ON reports (address, sent_at);

-- The latest starts that followed a crash or a kill.
CREATE TABLE unclean_starts (started_at BIGINT NOT NULL);

-- Counts of predictions, for each of the agency's own hours and for each route and day. A column that ends in a number
-- is for the arrivals that were that many seconds ahead, or more. `start` and `ended_at` are in seconds.
CREATE TABLE accuracy_hours (
    feed BIGINT NOT NULL, start BIGINT NOT NULL, day BIGINT NOT NULL, hour BIGINT NOT NULL,
    predictions_0 BIGINT NOT NULL, accurate_0 BIGINT NOT NULL, error_sum_0 BIGINT NOT NULL,
    error_squares_0 BIGINT NOT NULL, self_predictions_0 BIGINT NOT NULL, self_accurate_0 BIGINT NOT NULL,
    predictions_180 BIGINT NOT NULL, accurate_180 BIGINT NOT NULL, error_sum_180 BIGINT NOT NULL,
    error_squares_180 BIGINT NOT NULL, self_predictions_180 BIGINT NOT NULL, self_accurate_180 BIGINT NOT NULL,
    predictions_360 BIGINT NOT NULL, accurate_360 BIGINT NOT NULL, error_sum_360 BIGINT NOT NULL,
    error_squares_360 BIGINT NOT NULL, self_predictions_360 BIGINT NOT NULL, self_accurate_360 BIGINT NOT NULL,
    predictions_600 BIGINT NOT NULL, accurate_600 BIGINT NOT NULL, error_sum_600 BIGINT NOT NULL,
    error_squares_600 BIGINT NOT NULL, self_predictions_600 BIGINT NOT NULL, self_accurate_600 BIGINT NOT NULL,
    runs BIGINT NOT NULL, self_runs BIGINT NOT NULL, near BIGINT NOT NULL,
    unobserved BIGINT NOT NULL, whole_runs BIGINT NOT NULL, ghosts BIGINT NOT NULL,
    PRIMARY KEY (feed, start)
);
CREATE TABLE accuracy_routes (
    feed BIGINT NOT NULL, day BIGINT NOT NULL, route TEXT NOT NULL,
    predictions_0 BIGINT NOT NULL, accurate_0 BIGINT NOT NULL, error_sum_0 BIGINT NOT NULL,
    error_squares_0 BIGINT NOT NULL, self_predictions_0 BIGINT NOT NULL, self_accurate_0 BIGINT NOT NULL,
    predictions_180 BIGINT NOT NULL, accurate_180 BIGINT NOT NULL, error_sum_180 BIGINT NOT NULL,
    error_squares_180 BIGINT NOT NULL, self_predictions_180 BIGINT NOT NULL, self_accurate_180 BIGINT NOT NULL,
    predictions_360 BIGINT NOT NULL, accurate_360 BIGINT NOT NULL, error_sum_360 BIGINT NOT NULL,
    error_squares_360 BIGINT NOT NULL, self_predictions_360 BIGINT NOT NULL, self_accurate_360 BIGINT NOT NULL,
    predictions_600 BIGINT NOT NULL, accurate_600 BIGINT NOT NULL, error_sum_600 BIGINT NOT NULL,
    error_squares_600 BIGINT NOT NULL, self_predictions_600 BIGINT NOT NULL, self_accurate_600 BIGINT NOT NULL,
    runs BIGINT NOT NULL, self_runs BIGINT NOT NULL, near BIGINT NOT NULL,
    unobserved BIGINT NOT NULL, whole_runs BIGINT NOT NULL, ghosts BIGINT NOT NULL,
    PRIMARY KEY (feed, day, route)
);
CREATE TABLE ghost_runs (feed BIGINT NOT NULL, ended_at BIGINT NOT NULL, trip TEXT NOT NULL, PRIMARY KEY (feed, ended_at, trip));
