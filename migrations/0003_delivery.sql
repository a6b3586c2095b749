-- Format 3.

-- When the mail server or webhook accepted the report. The daily limit counts from it.
ALTER TABLE reports ADD COLUMN sent_at BIGINT;
UPDATE reports SET sent_at = created_at WHERE state = 'sent';
CREATE INDEX reports_by_sending ON reports (sent_at);
CREATE INDEX reports_by_address ON reports (address, sent_at);

-- The latest starts that followed a crash or a kill.
CREATE TABLE unclean_starts (started_at BIGINT NOT NULL);
