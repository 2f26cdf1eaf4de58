-- Each growth that a policy asked for, written in the transaction that stores its plan. It has no
-- reference to that plan, since a budget must not be refilled by a short --plan-retention.
CREATE TABLE growths (
    namespace     text NOT NULL,
    cluster       text NOT NULL,
    kind          text NOT NULL,
    api_group     text NOT NULL,
    volume        text NOT NULL,
    -- One more than that of the last growth which the decision knew of. So of all the replicas that
    -- decide on the same knowledge, only one can store its plan.
    number        bigint NOT NULL,

    plan_id       uuid NOT NULL UNIQUE,
    create_time   timestamptz NOT NULL DEFAULT now(),
    -- The policy that asked, and then the enforced ones whose budgets pay as well.
    policies      text[] NOT NULL,
    added_usd     double precision NOT NULL,
    claim_uids    text[] NOT NULL,
    -- The capacities of those claims, added up.
    before_bytes  bigint NOT NULL,
    target_bytes  bigint NOT NULL,
    -- The size and the inodes of a claim's filesystem beforehand. Figures that still show those are stale.
    claim_before  jsonb NOT NULL,

    PRIMARY KEY (namespace, cluster, kind, api_group, volume, number)
);
CREATE INDEX growths_by_time ON growths (create_time);
