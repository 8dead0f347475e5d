-- Puts the tables and sequences back as the migrations left them. Runs after the migrations, in a
-- session whose session_replication_role turns off triggers and foreign keys.

-- `saved` holds the rows that the migrations inserted. A table of more than one page is not listed:
-- refilling it would not be exact, so a write to it calls for a copy of the template.
CREATE TABLE rerace.tables (target regclass, columns text, saved text);
CREATE TABLE rerace.sequences (target regclass, value bigint, called boolean);

-- Writing to a table runs the functions of its indexes and constraints, whose bodies may name things without a schema.
-- So look where the application would: on the path that it has set, then in `public`, then anywhere.
CREATE FUNCTION rerace.application_path() RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws(', ', 'pg_catalog',
        (SELECT string_agg(substr(setting, 13), ', ' ORDER BY setrole DESC, setdatabase DESC)
            FROM pg_db_role_setting, unnest(setconfig) setting
            WHERE setting LIKE 'search\_path=_%' AND setrole IN (0, 'app'::regrole)
                AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))),
        'app, public',
        (SELECT string_agg(quote_ident(nspname), ', ' ORDER BY oid) FROM pg_namespace
            WHERE nspname !~ '^(pg_|information_schema$|rerace$)'))
$$;

-- An index gets its first page at the first insert and never gives it up, and the planner can tell.
-- So give it that page now: insert a row of nulls with the constraints hidden, and roll it all back.
-- Where that fails, `rerace.shape` differs after a run and the template is copied.
CREATE PROCEDURE rerace.prime_indexes(target regclass, columns text) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pg_attribute SET attnotnull = false WHERE attrelid = target AND attnum > 0;
    UPDATE pg_index SET indpred = NULL WHERE indrelid = target;
    UPDATE pg_class SET relchecks = 0, relispartition = false WHERE oid = target;
    EXECUTE format('INSERT INTO %1$s (%2$s) OVERRIDING SYSTEM VALUE SELECT %2$s FROM (SELECT (NULL::%1$s).*) AS nulls',
        target, columns);
    RAISE 'roll back';
EXCEPTION WHEN others THEN
    RETURN;
END $$;

CREATE PROCEDURE rerace.save() LANGUAGE plpgsql AS $$
DECLARE
    class record;
    columns text;
    saved text;
    filled boolean;
BEGIN
    FOR class IN SELECT oid::regclass AS target, relkind FROM pg_class
        WHERE relkind IN ('r', 'S') AND relpersistence <> 't' AND (oid = 'rerace.commits'::regclass
            OR relnamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema', 'rerace')) ORDER BY oid
    LOOP
        IF class.relkind = 'S' THEN
            EXECUTE format('INSERT INTO rerace.sequences SELECT $1, last_value, is_called FROM %s', class.target)
            USING class.target;
            CONTINUE;
        END IF;
        columns := (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
            WHERE attrelid = class.target AND attnum > 0 AND NOT attisdropped AND attgenerated = '');
        CONTINUE WHEN columns IS NULL OR pg_relation_size(class.target) > current_setting('block_size')::int;
        EXECUTE format('SELECT EXISTS (SELECT FROM ONLY %s)', class.target) INTO filled;
        saved := CASE WHEN filled THEN 'rerace.saved_' || class.target::oid END;
        IF filled THEN
            EXECUTE format('CREATE TABLE %s AS SELECT %s FROM ONLY %s', saved, columns, class.target);
        END IF;
        CALL rerace.prime_indexes(class.target, columns);
        INSERT INTO rerace.tables VALUES (class.target, columns, saved);
    END LOOP;
END $$;

-- The statistics count rolled-back writes too, and a backend files them before it exits.
CREATE FUNCTION rerace.written(target oid) RETURNS boolean LANGUAGE sql
RETURN pg_stat_get_tuples_inserted(target) + pg_stat_get_tuples_updated(target) + pg_stat_get_tuples_deleted(target) > 0;

-- Whether the run wrote to anything that cannot be refilled, such as the catalog.
CREATE FUNCTION rerace.altered() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_class WHERE relkind IN ('r', 'm') AND NOT relisshared
        AND oid NOT IN (SELECT target FROM rerace.tables) AND rerace.written(oid));
END $$;

-- Empties the tables that were written to, and lists them for VACUUM and `refill`.
CREATE FUNCTION rerace.empty(everything boolean) RETURNS TABLE (name text, id oid, filled boolean)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM setval(target, value, called) FROM rerace.sequences;
    FOR name, id, filled IN
        SELECT target, target::oid, saved IS NOT NULL FROM rerace.tables WHERE everything OR rerace.written(target)
    LOOP
        EXECUTE 'DELETE FROM ONLY ' || name;
        RETURN NEXT;
    END LOOP;
END $$;

CREATE PROCEDURE rerace.refill(ids oid[]) LANGUAGE plpgsql AS $$
DECLARE
    t rerace.tables;
BEGIN
    FOR t IN SELECT * FROM rerace.tables WHERE target::oid = ANY (ids) LOOP
        EXECUTE format('INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE TABLE %s', t.target, t.columns, t.saved);
    END LOOP;
END $$;

-- All that the planner knows of the tables' and indexes' sizes. Equal shapes give equal plans.
CREATE FUNCTION rerace.shape() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT string_agg(concat_ws(' ', relname, relpages, reltuples, relallvisible, pg_relation_size(oid)),
            ', ' ORDER BY oid)
        FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'i', 'm')
            AND relnamespace NOT IN ('pg_toast'::regnamespace, 'rerace'::regnamespace));
END $$;
