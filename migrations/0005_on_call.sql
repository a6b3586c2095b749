-- The id of the first incident of those that opened together with one provider. NULL until it has been placed.
ALTER TABLE incidents ADD COLUMN outage TEXT;
CREATE INDEX incidents_by_outage ON incidents (outage);

-- What people have done about each incident. Rows are only added, and go when their incident does.
CREATE TABLE actions (
    incident TEXT NOT NULL, number BIGINT NOT NULL, at BIGINT NOT NULL, who TEXT NOT NULL, deed TEXT NOT NULL,
    note TEXT NOT NULL
);
CREATE INDEX actions_by_incident ON actions (incident);
