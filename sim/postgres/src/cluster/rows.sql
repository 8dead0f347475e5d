-- Gates between the rows of one statement.

-- The sixth line of the file `turn` says after how many rows to stop next.
CREATE FUNCTION rerace.row_gate(label text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    stride int := split_part(rerace.read_file('turn'), E'\n', 6);
    passed int := coalesce(nullif(current_setting('rerace.rows_passed', true), ''), '0')::int + 1;
BEGIN
    RETURN set_config('rerace.rows_passed', CASE WHEN passed < stride THEN passed ELSE 0 END::text, true) <> '0'
        OR rerace.gate('row', label, '');
END $$;

CREATE VIEW rerace.locking_functions AS
SELECT p.oid AS id, prosrc AS source FROM pg_proc p JOIN pg_language l ON l.oid = prolang
WHERE lanname IN ('sql', 'plpgsql') AND prosrc ~* '\mfor\M' AND prosrc ~* '\m(update|share)\M'
    AND pronamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema', 'rerace');
