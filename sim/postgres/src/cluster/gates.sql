-- Gates: the places inside the server where a backend stops until the proxy lets it go on.
-- Runs before the application's migrations.

CREATE SCHEMA rerace;
GRANT USAGE ON SCHEMA rerace TO PUBLIC;

-- The proxy writes the file `turn` before it lets a backend run. A file ignores snapshots, so a
-- backend sees it change in the middle of a statement. Its lines are: the lock to wait on at the
-- next gate (0 outside a simulation), the clock, the statement's start, the transaction's start,
-- a table whose read gate to skip, and a line for `rows.sql`.
CREATE FUNCTION rerace.read_file(text) RETURNS text
LANGUAGE internal STRICT AS 'pg_read_file_all';

-- Announces a gate, then waits for an advisory lock that the proxy holds. The long deadlock timeout
-- keeps this wait out of the server's log, where the proxy looks for real lock waits.
CREATE FUNCTION rerace.gate(kind text, label text, subject text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET deadlock_timeout = '24d' AS $$
DECLARE
    turn text := rerace.read_file('turn');
    lock int := split_part(turn, E'\n', 1);
BEGIN
    IF lock = 0 OR kind = 'read' AND split_part(turn, E'\n', 5) = subject THEN
        RETURN true;
    END IF;
    IF current_setting('statement_timeout') <> '0' OR current_setting('lock_timeout') <> '0' THEN
        kind := 'refuse';
        label := CASE current_setting('lock_timeout') WHEN '0' THEN 'statement_timeout' ELSE 'lock_timeout' END;
    END IF;
    RAISE INFO USING ERRCODE = 'RR001', MESSAGE = label, HINT = kind,
        DETAIL = CASE kind WHEN 'read' THEN '' ELSE subject END;
    RETURN rerace_real_pg_advisory_lock_shared(1919251041, lock) IS NOT NULL
        AND rerace_real_pg_advisory_unlock_shared(1919251041, lock);
END $$;

-- A deferred trigger on the application's own tables would make ALTER TABLE fail after a write in
-- the same transaction. So each transaction that writes adds one row here instead.
CREATE UNLOGGED TABLE rerace.commits (mark boolean);
GRANT INSERT ON rerace.commits TO PUBLIC;

CREATE FUNCTION rerace.commit_trigger() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN rerace.gate('commit', 'the commit', '') THEN NULL END;
END $$;

CREATE CONSTRAINT TRIGGER rerace_commit AFTER INSERT ON rerace.commits
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION rerace.commit_trigger();

CREATE FUNCTION rerace.write_gate(moment text, action text, subject text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    wrote boolean := rerace_real_pg_current_xact_id_if_assigned() IS NOT NULL;
    kind text := CASE WHEN wrote THEN 'step' ELSE 'boundary' END;
    passed boolean;
BEGIN
    IF wrote AND current_setting('rerace.commit_gated', true) IS DISTINCT FROM 'yes' THEN
        INSERT INTO rerace.commits VALUES (set_config('rerace.commit_gated', 'yes', true) = 'yes');
    END IF;
    -- A write reads its own table next; that is no second place to stop.
    passed := rerace.gate(kind,
        CASE moment WHEN 'AFTER' THEN 'the end of ' ELSE '' END || rtrim(action || ' ' || subject),
        CASE moment WHEN 'BEFORE' THEN subject ELSE '' END);
    RETURN NULL;
END $$;

-- PL/pgSQL compiles a trigger function once for each trigger, so this one is a single call.
CREATE FUNCTION rerace.write_trigger() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RETURN rerace.write_gate(TG_WHEN,
        CASE TG_OP WHEN 'INSERT' THEN 'INSERT INTO' WHEN 'DELETE' THEN 'DELETE FROM' ELSE TG_OP END,
        TG_TABLE_NAME);
END $$;

-- Puts gates on one table. Row security gates its reads: the policy's subselect runs once for each
-- scan that finds a row. A table with row security of its own keeps that untouched.
CREATE PROCEDURE rerace.gate_table(target regclass, reads boolean)
LANGUAGE plpgsql SET session_replication_role = replica AS $$
DECLARE
    class pg_class := (SELECT c FROM pg_class c WHERE oid = target);
    moment text;
BEGIN
    IF class.relkind NOT IN ('r', 'p') OR class.relpersistence = 't'
        OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = target AND tgname = 'rerace_before') THEN
        RETURN;
    END IF;
    FOREACH moment IN ARRAY ARRAY['before', 'after'] LOOP
        EXECUTE format('CREATE TRIGGER rerace_%1$s %1$s INSERT OR UPDATE OR DELETE OR TRUNCATE ON %2$s
            FOR EACH STATEMENT EXECUTE FUNCTION rerace.write_trigger()', moment, target);
    END LOOP;
    -- The condition of an AFTER trigger is evaluated as soon as its row is written. Unlike a BEFORE trigger, it takes no
    -- lock of its own. It is never true.
    IF class.relkind = 'r' THEN
        EXECUTE format('CREATE TRIGGER rerace_row AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW
            WHEN (NOT rerace.row_gate(%L)) EXECUTE FUNCTION rerace.write_trigger()',
            target, 'the next row of ' || class.relname);
    END IF;
    IF reads AND NOT class.relrowsecurity AND NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = target) THEN
        EXECUTE format('ALTER TABLE %1$s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
            CREATE POLICY rerace_read ON %1$s USING ((SELECT rerace.gate(''read'', %2$L, %3$L))) WITH CHECK (true)',
            target, 'reading ' || class.relname, class.relname);
    END IF;
END $$;

-- Gates schema changes made during a run, and the tables that they create.
CREATE FUNCTION rerace.ddl_trigger() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    created oid;
BEGIN
    IF TG_EVENT = 'ddl_command_start' THEN
        PERFORM rerace.write_gate('BEFORE', TG_TAG, '');
        RETURN;
    END IF;
    FOR created IN SELECT objid FROM pg_event_trigger_ddl_commands()
        WHERE object_type = 'table' AND command_tag IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO')
    LOOP
        CALL rerace.gate_table(created, current_setting('rerace.gate_reads')::boolean);
    END LOOP;
    PERFORM rerace.write_gate('AFTER', TG_TAG, '');
END $$;

-- Gates everything that the migrations made. Runs after them.
CREATE PROCEDURE rerace.gate_database() LANGUAGE plpgsql AS $$
DECLARE
    target oid;
BEGIN
    FOR target IN SELECT oid FROM pg_class WHERE relkind IN ('r', 'p')
        AND relnamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema', 'rerace') ORDER BY oid
    LOOP
        CALL rerace.gate_table(target, current_setting('rerace.gate_reads')::boolean);
    END LOOP;
    CREATE EVENT TRIGGER rerace_before ON ddl_command_start EXECUTE FUNCTION rerace.ddl_trigger();
    CREATE EVENT TRIGGER rerace_after ON ddl_command_end EXECUTE FUNCTION rerace.ddl_trigger();
END $$;
