-- What the replicas sign the webhook's record of an applier with. One row, of 244 random bits.
CREATE TABLE webhook_key (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    secret    bytea NOT NULL
);
INSERT INTO webhook_key (secret) VALUES (uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()));
