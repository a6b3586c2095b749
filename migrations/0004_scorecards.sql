-- Format 4. A day's hours depend on the agency's time zone, so src/store/old_days.rs then fills in `feed_days`.

-- The columns of `history` and some more, for each of the agency's own days (YYYYMMDD) and each month (YYYYMM).
CREATE TABLE feed_days (
    feed BIGINT NOT NULL, day BIGINT NOT NULL,
    polls BIGINT NOT NULL, up_ms BIGINT NOT NULL, down_ms BIGINT NOT NULL,
    ours_ms BIGINT NOT NULL, idle_ms BIGINT NOT NULL, unjudged_ms BIGINT NOT NULL,
    answered_ms BIGINT NOT NULL, response_weighted BIGINT NOT NULL, aged_ms BIGINT NOT NULL,
    age_weighted BIGINT NOT NULL, checked_ms BIGINT NOT NULL, matched_ms BIGINT NOT NULL,
    running_ms BIGINT NOT NULL, covered_ms BIGINT NOT NULL, expected_ms BIGINT NOT NULL,
    served_ms BIGINT NOT NULL, portion_ms BIGINT NOT NULL, counted_ms BIGINT NOT NULL,
    lost_no_feed_ms BIGINT NOT NULL, lost_stale_ms BIGINT NOT NULL,
    lost_frozen_ms BIGINT NOT NULL, lost_unmatched_ms BIGINT NOT NULL,
    lost_unknown_stops_ms BIGINT NOT NULL, lost_impossible_place_ms BIGINT NOT NULL,
    lost_whole_hours_ms BIGINT NOT NULL, lost_wrongly_cancelled_ms BIGINT NOT NULL,
    lost_timetable_ms BIGINT NOT NULL, lost_no_data_ms BIGINT NOT NULL,
    lost_absent_ms BIGINT NOT NULL,
    age_to_3_ms BIGINT NOT NULL, age_to_3_weighted BIGINT NOT NULL,
    age_to_6_ms BIGINT NOT NULL, age_to_6_weighted BIGINT NOT NULL,
    age_to_10_ms BIGINT NOT NULL, age_to_10_weighted BIGINT NOT NULL,
    age_to_15_ms BIGINT NOT NULL, age_to_15_weighted BIGINT NOT NULL,
    age_to_20_ms BIGINT NOT NULL, age_to_20_weighted BIGINT NOT NULL,
    age_to_25_ms BIGINT NOT NULL, age_to_25_weighted BIGINT NOT NULL,
    age_to_30_ms BIGINT NOT NULL, age_to_30_weighted BIGINT NOT NULL,
    age_to_40_ms BIGINT NOT NULL, age_to_40_weighted BIGINT NOT NULL,
    age_to_50_ms BIGINT NOT NULL, age_to_50_weighted BIGINT NOT NULL,
    age_to_60_ms BIGINT NOT NULL, age_to_60_weighted BIGINT NOT NULL,
    age_to_75_ms BIGINT NOT NULL, age_to_75_weighted BIGINT NOT NULL,
    age_to_90_ms BIGINT NOT NULL, age_to_90_weighted BIGINT NOT NULL,
    age_to_120_ms BIGINT NOT NULL, age_to_120_weighted BIGINT NOT NULL,
    age_to_180_ms BIGINT NOT NULL, age_to_180_weighted BIGINT NOT NULL,
    age_to_300_ms BIGINT NOT NULL, age_to_300_weighted BIGINT NOT NULL,
    age_to_450_ms BIGINT NOT NULL, age_to_450_weighted BIGINT NOT NULL,
    age_to_600_ms BIGINT NOT NULL, age_to_600_weighted BIGINT NOT NULL,
    age_to_1200_ms BIGINT NOT NULL, age_to_1200_weighted BIGINT NOT NULL,
    age_to_3600_ms BIGINT NOT NULL, age_to_3600_weighted BIGINT NOT NULL,
    age_beyond_ms BIGINT NOT NULL, age_beyond_weighted BIGINT NOT NULL,
    PRIMARY KEY (feed, day)
);
-- An agency's place among the others is read from this alone.
CREATE INDEX feed_days_delivered ON feed_days (feed, day, up_ms, down_ms, counted_ms, expected_ms, served_ms);

-- The same for `accuracy_hours`.
CREATE TABLE accuracy_days (
    feed BIGINT NOT NULL, day BIGINT NOT NULL,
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
    PRIMARY KEY (feed, day)
);
INSERT INTO accuracy_days SELECT feed, day / divisor,
    SUM(predictions_0), SUM(accurate_0), SUM(error_sum_0),
    SUM(error_squares_0), SUM(self_predictions_0), SUM(self_accurate_0),
    SUM(predictions_180), SUM(accurate_180), SUM(error_sum_180),
    SUM(error_squares_180), SUM(self_predictions_180), SUM(self_accurate_180),
    SUM(predictions_360), SUM(accurate_360), SUM(error_sum_360),
    SUM(error_squares_360), SUM(self_predictions_360), SUM(self_accurate_360),
    SUM(predictions_600), SUM(accurate_600), SUM(error_sum_600),
    SUM(error_squares_600), SUM(self_predictions_600), SUM(self_accurate_600),
    SUM(runs), SUM(self_runs), SUM(near),
    SUM(unobserved), SUM(whole_runs), SUM(ghosts)
FROM accuracy_hours CROSS JOIN (SELECT 1 AS divisor UNION ALL SELECT 100) AS days_and_months
GROUP BY feed, day / divisor;

ALTER TABLE route_days ADD COLUMN name TEXT NOT NULL DEFAULT '';

-- Read-only links to an agency's scorecard. A revoked one is deleted.
CREATE TABLE shares (token TEXT PRIMARY KEY, agency TEXT NOT NULL, note TEXT NOT NULL, created_at BIGINT NOT NULL);

-- Where the leader's pages are, for a standby to point to.
ALTER TABLE lease ADD COLUMN address TEXT NOT NULL DEFAULT '';
