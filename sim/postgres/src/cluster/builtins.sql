-- Replaces the built-in functions that read the real clock, draw real entropy or take a lock.
-- Runs before the application's migrations, so that column defaults and views bind to ours.

-- Renames each built-in of that name to rerace_real_NAME and creates ours in its place: CREATE OR
-- REPLACE has no effect on a built-in, and search_path misses qualified calls. Ours runs `step`,
-- and then the original unless `step` has returned. In `step`, ARGUMENTS stands for the list of them.
CREATE PROCEDURE rerace.replace(name text, step text) LANGUAGE plpgsql AS $$
DECLARE
    builtin record;
BEGIN
    FOR builtin IN
        SELECT oid::regprocedure::text AS signature, pg_get_function_arguments(oid) AS arguments,
            prorettype::regtype AS result, provolatile,
            (SELECT string_agg('$' || n, ', ') FROM generate_series(1, pronargs) n) AS forwarded
        FROM pg_proc WHERE proname = name AND pronamespace = 'pg_catalog'::regnamespace ORDER BY oid
    LOOP
        EXECUTE format('ALTER FUNCTION %s RENAME TO %I', builtin.signature, 'rerace_real_' || name);
        EXECUTE format('CREATE FUNCTION pg_catalog.%I(%s) RETURNS %s LANGUAGE plpgsql STRICT %s AS %L',
            name, builtin.arguments, builtin.result,
            CASE builtin.provolatile WHEN 'v' THEN 'VOLATILE' ELSE 'STABLE' END,
            format('BEGIN %s; %s %I(%s); END', replace(step, 'ARGUMENTS', coalesce(builtin.forwarded, '')),
                CASE builtin.result WHEN 'void'::regtype THEN 'PERFORM' ELSE 'RETURN' END,
                'rerace_real_' || name, builtin.forwarded));
    END LOOP;
END $$;

-- The clock.

CREATE FUNCTION rerace.instant(line int) RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
    RETURN timestamptz 'epoch'
        + split_part(rerace.read_file('turn'), E'\n', line)::float8 * interval '1 microsecond';
END $$;

CALL rerace.replace('clock_timestamp', 'RETURN rerace.instant(2)');
CALL rerace.replace('statement_timestamp', 'RETURN rerace.instant(3)');
CALL rerace.replace('transaction_timestamp', 'RETURN rerace.instant(4)');
CALL rerace.replace('now', 'RETURN rerace.instant(4)');
CALL rerace.replace('timeofday', $$RETURN to_char(clock_timestamp(), 'Dy Mon DD HH24:MI:SS.US YYYY TZ')$$);
CALL rerace.replace('pg_sleep', $$PERFORM rerace.gate('sleep', $1::text, ''); RETURN$$);
CALL rerace.replace('pg_sleep_for', 'PERFORM pg_sleep(extract(epoch FROM $1)); RETURN');
CALL rerace.replace('pg_sleep_until', 'PERFORM pg_sleep_for($1 - clock_timestamp()); RETURN');

-- CURRENT_TIMESTAMP and its kin are keywords, which the proxy rewrites to calls of these.
DO $$
DECLARE
    keyword record;
BEGIN
    FOR keyword IN SELECT * FROM (VALUES ('current_timestamp', 'timestamptz'), ('localtimestamp', 'timestamp'),
        ('current_time', 'timetz'), ('localtime', 'time')) AS keywords (name, type)
    LOOP
        EXECUTE format('CREATE FUNCTION pg_catalog.%1$I(digits int DEFAULT 6) RETURNS %2$s LANGUAGE plpgsql STABLE
            AS $body$ BEGIN RETURN pg_catalog.%2$I(now()::%2$s, least(digits, 6)); END $body$', keyword.name, keyword.type);
    END LOOP;
END $$;
CREATE FUNCTION pg_catalog."current_date"() RETURNS date LANGUAGE plpgsql STABLE AS 'BEGIN RETURN now()::date; END';

-- These two are written in SQL, so they can be replaced where they stand.
CREATE OR REPLACE FUNCTION pg_catalog.age(timestamptz) RETURNS interval LANGUAGE sql STABLE STRICT
RETURN age(now()::date::timestamptz, $1);
CREATE OR REPLACE FUNCTION pg_catalog.age(timestamp) RETURNS interval LANGUAGE sql STABLE STRICT
RETURN age(now()::date::timestamp, $1);

-- Randomness. The proxy seeds each session's generator; a migration's session is seeded here.

CREATE SEQUENCE rerace.draws;
GRANT USAGE ON rerace.draws TO PUBLIC;
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY['random', 'random_normal'] LOOP
        CALL rerace.replace(name, $step$
            IF current_setting('rerace.session', true) IS NULL THEN
                PERFORM setseed(1.0 / nextval('rerace.draws'));
            END IF $step$);
    END LOOP;
END $$;

CREATE FUNCTION rerace.random_hex() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN md5(float8send(random()) || float8send(random()) || float8send(random()));
END $$;

CALL rerace.replace('gen_random_uuid',
    $$RETURN overlay(overlay(rerace.random_hex() PLACING '4' FROM 13) PLACING '8' FROM 17)::uuid$$);
CALL rerace.replace('uuidv4', 'RETURN gen_random_uuid()');
-- The clock stands still within a statement, so a session's values are kept rising in steps of 1/4096 ms, as the real
-- ones are. The one function takes no argument, and the other a shift.
CALL rerace.replace('uuidv7', $$
    DECLARE
        clock timestamptz := clock_timestamp();
        ticks bigint := greatest(floor(extract(epoch FROM clock) * 4096000),
            nullif(current_setting('rerace.uuid_ticks', true), '')::bigint + 1);
        hex text;
    BEGIN
        PERFORM set_config('rerace.uuid_ticks', ticks::text, false);
        ticks := ticks + extract(epoch FROM clock + coalesce((ARRAY[ARGUMENTS]::interval[])[1], '0') - clock) * 4096000;
        hex := lpad(to_hex(ticks), 15, '0');
        RETURN (left(hex, 12) || '7' || right(hex, 3) || '8' || left(rerace.random_hex(), 15))::uuid;
    END $$);

-- These two draw from a generator that cannot be seeded. The original still checks the sample's size.
CALL rerace.replace('array_shuffle', $$
    DECLARE
        result ALIAS FOR $0;
        place int;
    BEGIN
        result := '{}';
        FOR place IN SELECT n FROM generate_subscripts($1, 1) n ORDER BY random() LOOP
            result := result || $1[place:place];
        END LOOP;
        RETURN result;
    END $$);
CALL rerace.replace('array_sample', 'PERFORM rerace_real_array_sample($1, $2); RETURN (array_shuffle($1))[1:$2]');
CALL rerace.replace('pg_backend_pid', $$RETURN coalesce(current_setting('rerace.session', true), '0')::int$$);

-- The random functions of pgcrypto, uuid-ossp and tablefunc, whenever one of them is installed.
CREATE FUNCTION rerace.extension_trigger() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET session_replication_role = replica SET search_path = pg_catalog AS $$
DECLARE
    member record;
BEGIN
    FOR member IN
        SELECT format('%s.%I(%s)', pronamespace::regnamespace, proname, pg_get_function_arguments(oid)) AS signature,
            pg_get_function_result(oid) AS result, proname FROM pg_proc
        WHERE probin ~ '(pgcrypto|uuid-ossp|tablefunc)$' AND (proname ~ '^pgp_(sym|pub)_encrypt' OR proname IN (
            'gen_random_uuid', 'gen_random_bytes', 'gen_salt', 'uuid_generate_v1', 'uuid_generate_v1mc',
            'uuid_generate_v4', 'normal_rand')) ORDER BY oid
    LOOP
        EXECUTE format('CREATE OR REPLACE FUNCTION %s RETURNS %s LANGUAGE plpgsql STRICT AS %L',
            member.signature, member.result, format('BEGIN %s; END', CASE
                WHEN member.proname IN ('gen_random_uuid', 'uuid_generate_v4') THEN 'RETURN pg_catalog.gen_random_uuid()'
                WHEN member.proname = 'gen_random_bytes' THEN
                    $body$RETURN substr(decode(string_agg(rerace.random_hex(), ''), 'hex'), 1, $1)
                    FROM generate_series(0, $1 / 16)$body$
                ELSE format($body$PERFORM rerace.gate('refuse', %1$L, ''); RAISE '%% is not simulated', %1$L$body$,
                    member.proname || '()')
            END));
    END LOOP;
END $$;
CREATE EVENT TRIGGER rerace_extension ON ddl_command_end WHEN TAG IN ('CREATE EXTENSION')
EXECUTE FUNCTION rerace.extension_trigger();

-- Advisory locks are gates. What would reveal or touch the real cluster is refused.
DO $$
DECLARE
    name text;
BEGIN
    FOR name IN SELECT DISTINCT proname FROM pg_proc WHERE proname ~ '^pg_(try_)?advisory_' ORDER BY 1 LOOP
        CALL rerace.replace(name, format($step$PERFORM rerace.gate('step', %L, '')$step$, name || '()'));
    END LOOP;
    FOREACH name IN ARRAY ARRAY[
        'txid_current', 'txid_current_if_assigned', 'txid_current_snapshot', 'pg_current_xact_id',
        'pg_current_xact_id_if_assigned', 'pg_current_snapshot', 'pg_export_snapshot', 'pg_current_wal_lsn',
        'pg_current_wal_insert_lsn', 'pg_current_wal_flush_lsn', 'pg_postmaster_start_time', 'pg_conf_load_time',
        'pg_cancel_backend', 'pg_terminate_backend', 'pg_blocking_pids', 'lo_creat', 'lo_create', 'lo_from_bytea']
    LOOP
        CALL rerace.replace(name, format($step$PERFORM rerace.gate('refuse', %L, '')$step$, name || '()'));
    END LOOP;
END $$;
