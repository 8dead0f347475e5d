-- Functions whose bodies name others without a schema, in an index and in a constraint.
CREATE SCHEMA "Odd 'schema'";
ALTER DATABASE app SET search_path = "Odd 'schema'", public;
SET search_path = public, "Odd 'schema'";
CREATE FUNCTION "Odd 'schema'".nobody() RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 0';
CREATE FUNCTION is_free(owner int) RETURNS boolean LANGUAGE sql IMMUTABLE AS 'SELECT owner = nobody()';
CREATE FUNCTION is_valid(owner int) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN owner >= nobody(); END';

CREATE TYPE state AS ENUM ('new', 'taken');
CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);
CREATE TABLE jobs (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, owner int CHECK (is_valid(owner)), state state);
DO $$ BEGIN
    -- From version 17 on, the server itself refuses such an index.
    IF current_setting('server_version_num')::int < 170000 THEN
        CREATE INDEX ON jobs (id) WHERE is_free(owner);
    END IF;
END $$;

CREATE UNLOGGED TABLE audit (job int REFERENCES jobs ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED);
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit VALUES (NEW.id); RETURN NULL; END';
CREATE TRIGGER audited AFTER INSERT ON jobs FOR EACH ROW EXECUTE FUNCTION audit();

CREATE TABLE "Odd 'schema'"."Order Items" (
    amount positive,
    doubled int GENERATED ALWAYS AS (2 * amount) STORED,
    during int4range,
    EXCLUDE USING gist (during WITH &&)
);
CREATE TABLE events (id int, day int) PARTITION BY RANGE (day);
CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (10);
CREATE TABLE late PARTITION OF events DEFAULT;
CREATE TABLE parent (id int);
CREATE TABLE child () INHERITS (parent);
CREATE TABLE private (tenant text);
ALTER TABLE private ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON private FOR UPDATE USING (tenant = current_user);
CREATE VIEW free_jobs AS SELECT * FROM jobs WHERE is_free(owner) FOR UPDATE;
CREATE MATERIALIZED VIEW totals AS SELECT count(*) FROM jobs;

CREATE FUNCTION take(most int) RETURNS SETOF int LANGUAGE plpgsql AS $$
DECLARE
    first CURSOR FOR SELECT * FROM jobs FOR UPDATE;
BEGIN
    FOR job IN first LOOP
        UPDATE jobs SET owner = 0 WHERE CURRENT OF first;
    END LOOP;
    RETURN QUERY UPDATE jobs SET state = 'taken'
        WHERE id IN (SELECT id FROM jobs ORDER BY id LIMIT most FOR UPDATE SKIP LOCKED) RETURNING id;
END $$;

INSERT INTO jobs (owner, state) VALUES (0, 'new');
INSERT INTO "Order Items" (amount, during) VALUES (2, '[1,2)');
INSERT INTO events VALUES (1, 1);
