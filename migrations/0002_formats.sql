-- Replicas of 0.1.0 go on using this table beside later ones, and after a rollback.
ALTER TABLE plans
    -- How `intent` and `progress` are laid out. No replica leases or rewrites a format later than its own.
    -- From format 2 on `mode` is empty, which keeps the plan out of 0.1.0's queue.
    ADD COLUMN format         integer NOT NULL DEFAULT 1,
    -- The lease and number of the latest write. A write that timed out can still arrive after its
    -- worker's next one, and must not undo it.
    ADD COLUMN write_epoch    bigint NOT NULL DEFAULT 0,
    ADD COLUMN write_sequence bigint NOT NULL DEFAULT 0;

-- 0.1.0 knows nothing of formats, and would drop the fields that it does not know. It raises
-- `lease_epoch` to lease a plan and to end one, and gives itself away by leaving `write_epoch` behind.
CREATE FUNCTION keep_plan_from_first_release() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.finish_time IS NOT NULL THEN
        RAISE 'plan % was written by a later release of Headroom, and only such a release can end it', OLD.id;
    END IF;
    -- Its queue still offers it the plans that hold their owner's lock or have a cancel. One that no
    -- later replica comes for is put off, or it would stand in front of 0.1.0's own plans for ever.
    IF OLD.due_time < now() - interval '2 seconds' THEN
        UPDATE plans SET due_time = now() + interval '10 seconds', woken = false WHERE id = OLD.id;
    END IF;
    RETURN NULL;
END
$$;

CREATE TRIGGER later_formats BEFORE UPDATE OF lease_epoch ON plans FOR EACH ROW
    WHEN (OLD.format > 1 AND NEW.write_epoch <> NEW.lease_epoch)
    EXECUTE FUNCTION keep_plan_from_first_release();
