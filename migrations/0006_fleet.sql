-- Until then, the plan counts as giving work to Kubernetes' controllers. Only so many plans of one
-- namespace's burst start while others count, or the burst would fill the controllers' own queues.
ALTER TABLE plans ADD COLUMN busy_until timestamptz;
CREATE INDEX plans_busy ON plans (busy_until) WHERE busy_until IS NOT NULL AND finish_time IS NULL;

CREATE TABLE batches (
    id           uuid PRIMARY KEY,
    -- How `terms` and the volumes are laid out. No replica runs a format later than its own.
    format       integer NOT NULL,
    terms        jsonb NOT NULL,
    namespaces   text[] NOT NULL,
    requested_by text NOT NULL,
    request_id   text,
    fingerprint  bytea,

    state        text NOT NULL
        CHECK (state IN ('running', 'paused', 'cancelling', 'succeeded', 'failed', 'cancelled')),
    stop         jsonb,
    -- How many volumes had failed when it was last resumed.
    forgiven     integer NOT NULL DEFAULT 0,
    create_time  timestamptz NOT NULL DEFAULT now(),
    finish_time  timestamptz,

    UNIQUE (requested_by, request_id),
    CHECK ((finish_time IS NULL) = (state IN ('running', 'paused', 'cancelling')))
);
CREATE INDEX batches_newest ON batches (create_time DESC, id DESC);
CREATE INDEX batches_active ON batches (create_time) WHERE finish_time IS NULL;

CREATE TABLE batch_volumes (
    batch_id uuid NOT NULL REFERENCES batches ON DELETE CASCADE,
    position integer NOT NULL,
    -- The volume and its absolute target, which never change.
    item     jsonb NOT NULL,
    -- A plan is stored only in the transaction that moves its volume from 'starting' to 'started'. So no
    -- volume gets two, and none gets one after a pause or a cancel has moved it elsewhere.
    state    text NOT NULL CHECK (state IN
        ('queued', 'starting', 'started', 'succeeded', 'failed', 'cancelled', 'refused', 'unchanged')),
    -- While it is 'starting': when another replica may try.
    due_time timestamptz,
    -- No reference, since the batch may outlast the retention of its first plans.
    plan_id  uuid UNIQUE,
    problem  jsonb,
    PRIMARY KEY (batch_id, position)
);

-- A plan ends in several ways, and in the same transaction its batch knows.
CREATE FUNCTION end_batch_volume() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE batch_volumes SET state = NEW.state,
        problem = CASE NEW.state WHEN 'failed' THEN coalesce(NEW.progress #> '{exact,error}', NEW.progress -> 'error') END
    WHERE plan_id = NEW.id;
    RETURN NULL;
END
$$;

CREATE TRIGGER batch_volume_ended AFTER UPDATE OF finish_time ON plans FOR EACH ROW
    WHEN (OLD.finish_time IS NULL AND NEW.finish_time IS NOT NULL)
    EXECUTE FUNCTION end_batch_volume();
