-- Replicas that have an address to send to keep this in the future. Without one, nothing is queued.
CREATE TABLE outbox_open (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    until     timestamptz NOT NULL
);

-- What has yet to be delivered. A row goes only once the receiver has taken it, or when it is too old.
CREATE TABLE outbox (
    id          uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    type        text NOT NULL,
    -- How many volumes it is about, and an array with the facts of some or all of them.
    count       integer NOT NULL DEFAULT 1,
    volumes     jsonb NOT NULL,
    create_time timestamptz NOT NULL DEFAULT now(),
    -- When it may next be sent. While a replica is sending it, that is when the lease runs out.
    due_time    timestamptz NOT NULL DEFAULT now(),
    attempts    integer NOT NULL DEFAULT 0
);

-- This runs in a worker's last write. It casts nothing, so no stored JSON can make it fail.
CREATE FUNCTION plan_facts(plan plans) RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT jsonb_strip_nulls(jsonb_build_object(
        'namespace', plan.namespace,
        'cluster', coalesce(plan.intent #>> '{part_of,cluster,name}', plan.cluster),
        'kind', coalesce(plan.intent #>> '{part_of,cluster,kind}', plan.kind),
        'group', coalesce(plan.intent #>> '{part_of,cluster,group}', plan.api_group),
        'volume', coalesce(plan.intent #>> '{part_of,volume}', plan.volume),
        'claim', CASE WHEN plan.intent #> '{part_of,volume}' IS NOT NULL THEN plan.cluster END,
        'planId', plan.id,
        'requestedBy', plan.requested_by,
        'reason', nullif(plan.reason, ''),
        'initialBytes', plan.progress #> '{claims,0,initial}',
        'targetBytes', nullif(plan.intent -> 'target', '0'),
        'addedMonthlyUsd', plan.progress #> '{cost,added_monthly_usd}',
        'cause', CASE plan.state
            WHEN 'failed' THEN coalesce(plan.progress #> '{exact,error}', plan.progress -> 'error')
            WHEN 'waiting' THEN coalesce(plan.progress #> '{exact,waiting}', plan.progress -> 'waiting')
        END))
$$;

CREATE FUNCTION has_grown(plan plans) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT plan.state = 'succeeded' AND NOT plan.progress @> '{"notices": [{"reason": "NOTHING_TO_DO"}]}'
$$;

-- A trigger, so that the news commits with the plan's end whoever writes that, 0.1.0 included.
CREATE FUNCTION queue_end_of_plan() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO outbox (type, volumes)
    SELECT CASE NEW.state WHEN 'failed' THEN 'failed' ELSE 'grown' END, jsonb_build_array(plan_facts(NEW))
    FROM outbox_open WHERE until > now() AND (NEW.state = 'failed' OR has_grown(NEW));
    RETURN NULL;
END
$$;

CREATE TRIGGER end_of_plan AFTER UPDATE OF finish_time ON plans FOR EACH ROW
    WHEN (OLD.finish_time IS NULL AND NEW.finish_time IS NOT NULL)
    EXECUTE FUNCTION queue_end_of_plan();

-- The plans that have been reported for taking too long. The key lets only one replica do that.
CREATE TABLE slow_plans (
    plan_id uuid PRIMARY KEY REFERENCES plans ON DELETE CASCADE
);

-- What is wrong with volumes that have a policy. A row outlives its condition, to recognise a return.
CREATE TABLE volume_conditions (
    namespace    text NOT NULL,
    cluster      text NOT NULL,
    kind         text NOT NULL,
    api_group    text NOT NULL,
    volume       text NOT NULL,
    condition    text NOT NULL,
    since        timestamptz NOT NULL DEFAULT now(),
    -- Moved on only now and then, so that a pass which finds nothing new writes nothing.
    seen_time    timestamptz NOT NULL DEFAULT now(),
    cleared_time timestamptz,
    told_time    timestamptz,
    PRIMARY KEY (namespace, cluster, kind, api_group, volume, condition)
);
