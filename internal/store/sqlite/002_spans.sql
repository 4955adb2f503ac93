-- +goose Up

-- The sums from which the figures of any period follow. Rows do not overlap, and old ones are joined into longer steps.
-- The users' sums stand apart, since figures over time do not need them.
CREATE TABLE spans (
    began INTEGER PRIMARY KEY,
    ended INTEGER NOT NULL,
    step  INTEGER NOT NULL,
    span  TEXT NOT NULL,
    users TEXT NOT NULL
) STRICT;
CREATE INDEX spans_by_end ON spans (ended);
CREATE INDEX spans_by_step ON spans (step, began);
