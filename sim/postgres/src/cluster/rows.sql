-- Gates between the rows of one statement. Runs after the migrations, so that the ids of the application's types,
-- which clients see, are those of the runs that were saved before these gates existed.

-- The sixth line of the file `turn` says after how many rows to stop next, or 0 for never.
CREATE FUNCTION rerace.row_gate(label text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    stride int := split_part(rerace.read_file('turn'), E'\n', 6);
    passed int := coalesce(nullif(current_setting('rerace.rows_passed', true), ''), '0')::int + 1;
BEGIN
    RETURN stride = 0
        OR set_config('rerace.rows_passed', CASE WHEN passed < stride THEN passed ELSE 0 END::text, true) <> '0'
        OR rerace.gate('row', label, '');
END $$;

-- The functions whose locking queries were given gates, with their text as it was.
CREATE TABLE rerace.sources (id oid, source text);

CREATE VIEW rerace.locking_functions AS
SELECT p.oid AS id, prosrc AS source FROM pg_proc p JOIN pg_language l ON l.oid = prolang
WHERE lanname IN ('sql', 'plpgsql') AND prosrc ~* '\mfor\M' AND prosrc ~* '\m(update|share)\M'
    AND pronamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema', 'rerace');

CREATE PROCEDURE rerace.replace_source(target oid, source text) LANGUAGE sql AS $$
    INSERT INTO rerace.sources SELECT oid, prosrc FROM pg_proc WHERE oid = target;
    UPDATE pg_proc SET prosrc = source WHERE oid = target;
$$;

-- For a run that was saved without these gates. A changed query could get another plan.
CREATE PROCEDURE rerace.restore_sources() LANGUAGE sql AS $$
    UPDATE pg_proc SET prosrc = source FROM rerace.sources WHERE oid = id;
$$;
