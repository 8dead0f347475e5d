CREATE EXTENSION pgcrypto;
ALTER DATABASE app SET work_mem = '5MB';

CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, opened timestamptz DEFAULT CURRENT_TIMESTAMP);
INSERT INTO accounts VALUES (1, 100), (2, 100);

CREATE TABLE jobs (
    id serial PRIMARY KEY,
    owner text,
    created timestamptz NOT NULL DEFAULT CURRENT_TIMESTAMP,
    token uuid NOT NULL DEFAULT gen_random_uuid()
);
CREATE INDEX unowned ON jobs (id) WHERE owner IS NULL;

-- Reads, then writes what it read: a race that no ordering of whole statements can show.
CREATE FUNCTION deposit(amount int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    seen int := (SELECT balance FROM accounts WHERE id = 1);
BEGIN
    UPDATE accounts SET balance = seen + amount WHERE id = 1;
END $$;

-- Spins while the only free jobs are locked, and so neither writes nor blocks.
CREATE FUNCTION claim(worker text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    job int;
BEGIN
    WHILE job IS NULL AND EXISTS (SELECT FROM jobs WHERE owner IS NULL) LOOP
        job := (SELECT id FROM jobs WHERE owner IS NULL ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED);
    END LOOP;
    UPDATE jobs SET owner = worker WHERE id = job;
    RETURN job;
END $$;

CREATE FUNCTION began() RETURNS timestamptz LANGUAGE sql AS 'SELECT CURRENT_TIMESTAMP';

CREATE FUNCTION impatient() RETURNS void LANGUAGE sql SET lock_timeout = '1s' AS 'DELETE FROM jobs';

CREATE FUNCTION lock_accounts(backward boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM accounts ORDER BY CASE WHEN backward THEN -id ELSE id END FOR UPDATE;
END $$;

DO $$ BEGIN
    IF current_setting('server_version_num')::int >= 180000 THEN
        EXECUTE format('ALTER DATABASE app SET app.migrated = %L', uuidv7());
    END IF;
END $$;
