-- The Kubernetes that this database serves. One row.
CREATE TABLE installation (
    singleton      boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    kubernetes_uid text NOT NULL
);

CREATE TABLE plans (
    id           uuid PRIMARY KEY,

    -- The intent, which never changes. The columns repeat the parts of it that are searched.
    intent       jsonb NOT NULL,
    namespace    text NOT NULL,
    cluster      text NOT NULL,
    kind         text NOT NULL,
    api_group    text NOT NULL,
    volume       text NOT NULL,
    mode         text NOT NULL,
    requested_by text NOT NULL,
    reason       text NOT NULL,
    traceparent  text,

    state        text NOT NULL
        CHECK (state IN ('pending', 'running', 'waiting', 'succeeded', 'failed', 'cancelled')),
    progress     jsonb NOT NULL,
    cancel       jsonb,
    -- Rises with every change that a watcher should see.
    revision     bigint NOT NULL DEFAULT 1,
    create_time  timestamptz NOT NULL DEFAULT now(),
    update_time  timestamptz NOT NULL DEFAULT now(),
    finish_time  timestamptz,

    -- When a worker may next take the plan. While it is leased, that is when the lease runs out.
    due_time     timestamptz,
    leased       boolean NOT NULL DEFAULT false,
    -- Rises with every lease and guards every write of a worker.
    lease_epoch  bigint NOT NULL DEFAULT 0,
    -- Something it watches has changed since it was last leased.
    woken        boolean NOT NULL DEFAULT false,
    watches      text[] NOT NULL,
    -- How many plans of its namespace were ready to run when it came. Lower ranks go first, so a
    -- burst queues behind itself and not in front of others.
    rank         integer NOT NULL DEFAULT 0,

    -- The plan may have changed its cluster's owner in a way that must be put back.
    holds_turn   boolean NOT NULL DEFAULT false,
    -- A StatefulSet as JSON, from before its delete until its successor is complete. May hold secrets.
    saved_statefulset text,

    CHECK ((finish_time IS NULL) = (state IN ('pending', 'running', 'waiting'))),
    CHECK ((finish_time IS NULL) = (due_time IS NOT NULL)),
    CHECK (finish_time IS NULL OR (saved_statefulset IS NULL AND NOT holds_turn))
) WITH (fillfactor = 80, autovacuum_vacuum_scale_factor = 0.01);

CREATE UNIQUE INDEX one_plan_per_volume ON plans (namespace, cluster, kind, api_group, volume) WHERE finish_time IS NULL;
CREATE UNIQUE INDEX one_turn_per_cluster ON plans (namespace, cluster, kind, api_group) WHERE holds_turn;
CREATE INDEX plans_queue ON plans (holds_turn DESC, rank, due_time) WHERE finish_time IS NULL;
CREATE INDEX plans_due ON plans (due_time) WHERE finish_time IS NULL;
CREATE INDEX plans_watching ON plans USING gin (watches) WITH (fastupdate = off) WHERE finish_time IS NULL;
CREATE INDEX plans_newest ON plans (create_time DESC, id DESC);
CREATE INDEX plans_newest_by_namespace ON plans (namespace, create_time DESC, id DESC);
CREATE INDEX plans_ended ON plans (finish_time) WHERE finish_time IS NOT NULL;

-- The claims of active plans. The key allows one plan per claim.
CREATE TABLE active_claims (
    claim_uid    text PRIMARY KEY,
    plan_id      uuid NOT NULL REFERENCES plans ON DELETE CASCADE,
    namespace    text NOT NULL,
    target_bytes bigint NOT NULL
);
CREATE INDEX active_claims_by_plan ON active_claims (plan_id);
CREATE INDEX active_claims_by_namespace ON active_claims (namespace);

-- Each request_id, with the plan that it made or joined. One caller's ids tell another nothing.
CREATE TABLE requests (
    requested_by text NOT NULL,
    request_id   text NOT NULL,
    fingerprint  bytea NOT NULL,
    plan_id      uuid NOT NULL REFERENCES plans ON DELETE CASCADE,
    PRIMARY KEY (requested_by, request_id)
);
CREATE INDEX requests_by_plan ON requests (plan_id);
