//! Examples and seeded properties for the lexer and everything built on it.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;

fn rewritten(sql: &str) -> String {
    let output = lossy(&simulate_keywords(sql.as_bytes()).unwrap());
    output.replace("pg_catalog.\"current_timestamp\"", "CALL")
}

fn refusal(sql: &str) -> Option<String> {
    let checked = check_statement(sql.as_bytes()).and(simulate_keywords(sql.as_bytes()));
    checked.err().map(|what| what.to_string())
}

#[test]
fn a_locking_query_is_wrapped_wherever_it_can_lock_several_rows() {
    let wrapped = |sql: &str| {
        let output = lossy(&gate_locked_rows(sql.as_bytes()).unwrap()).replace("''", "'");
        let output = output.replace(" * FROM (SELECT * FROM (SELECT ", "<");
        output.replace(") rerace_locked OFFSET 0) rerace_rows WHERE rerace.row_gate('the next row to lock')", ">")
    };
    for template in [
        "SELECT< id FROM t ORDER BY id FOR UPDATE>; SELECT< 1 FROM t FOR KEY SHARE OF t NOWAIT LIMIT (2)> -- why",
        "WITH due AS (SELECT< id FROM t WHERE id IN (SELECT 1) LIMIT $1 FOR UPDATE SKIP LOCKED>) DELETE FROM t",
        "WITH x AS (SELECT 1) SELECT< FROM a, b FOR UPDATE OF a FOR SHARE OF b>",
        "INSERT INTO u SELECT< * FROM t FOR NO KEY UPDATE> ON CONFLICT DO NOTHING",
        "DO $$ BEGIN PERFORM< 1 FROM t FOR SHARE>; FOR r IN SELECT< * FROM t FOR UPDATE> LOOP END LOOP; END $$",
        "CREATE FUNCTION f() RETURNS SETOF t LANGUAGE sql AS 'SELECT< * FROM t FOR UPDATE>'",
        "SELECT * FROM t LIMIT 1 FOR UPDATE; SELECT 'SELECT 1 FOR UPDATE'",
        "DO $$ BEGIN SELECT id INTO x FROM t FOR UPDATE; SELECT id FROM t FOR UPDATE INTO x; END $$",
        "DECLARE c CURSOR FOR SELECT * FROM t FOR UPDATE; CREATE VIEW v AS (SELECT * FROM t FOR UPDATE)",
        "CREATE POLICY p ON t FOR UPDATE USING (true)",
    ] {
        assert_eq!(wrapped(&template.replace(['<', '>'], "")), template);
    }
}

#[test]
fn a_sample_gets_a_seed_unless_it_has_one() {
    let seeded = "TABLE t TABLESAMPLE SYSTEM (abs(5)) REPEATABLE (pg_catalog.random()) WHERE true";
    assert_eq!(rewritten("TABLE t TABLESAMPLE SYSTEM (abs(5)) WHERE true"), seeded);
    assert_eq!(rewritten(seeded), seeded);
    assert!(refusal("SELECT * FROM t TABLESAMPLE system_rows(5)").unwrap().contains("TABLESAMPLE"));
}

#[test]
fn clock_keywords_become_calls_in_code_only() {
    for template in [
        "SELECT @() AS current_timestamp, t.current_timestamp, my_current_timestamp",
        "SELECT $1, @(), $2 -- CURRENT_TIMESTAMP",
        "CREATE FUNCTION f() RETURNS text AS 'SELECT ''CURRENT_TIMESTAMP'' || @()' LANGUAGE sql",
        "DO LANGUAGE plpgsql $$ BEGIN EXECUTE 'SELECT @()'; RAISE 'CURRENT_TIMESTAMP'; END $$",
        "DO $$ BEGIN EXECUTE format($f$ CREATE FUNCTION %I() AS $b$ SELECT @() $b$ $f$, x); END $$",
    ] {
        let sql = template.replace("@()", "Current_Timestamp");
        assert_eq!(rewritten(&sql), template.replace('@', "CALL"));
    }
    assert_eq!(rewritten("SELECT CURRENT_TIMESTAMP (3)"), "SELECT CALL (3)");
}

#[test]
fn what_cannot_be_repeated_is_refused_by_name() {
    for (sql, name) in [
        ("SELECT 1; /* load */ copy t FROM STDIN", "COPY"),
        ("SET LOCAL lock_timeout TO '1s'", "lock_timeout"),
        ("set statement_timeout = 100", "statement_timeout"),
        ("SELECT set_config('lock_timeout', $1, true)", "lock_timeout"),
        ("SELECT * FROM pg_catalog.pg_stat_activity", "pg_stat_activity"),
        ("SELECT 'now'::timestamptz", "'now'"),
        ("SELECT CAST('today' AS date)", "'today'"),
        ("DO $$ BEGIN PERFORM timestamp 'now'; END $$", "'now'"),
        ("ALTER ROLE app SET work_mem = '1MB'", "roles"),
    ] {
        assert!(refusal(sql).is_some_and(|r| r.contains(name)), "{sql}");
    }
    for sql in [
        "SET statement_timeout = 0; SET lock_timeout TO DEFAULT; SET lock_timeout = '0ms'",
        "UPDATE jobs SET lock_timeout = 5, copy = 'now' WHERE note = 'pg_locks'",
    ] {
        assert_eq!(refusal(sql), None, "{sql}");
    }
    assert!(check_parameter("options", "-c work_mem=1MB --lock-timeout=1s").is_err());
    assert!(check_parameter("options", "-cstatement_timeout=5").is_err());
    assert_eq!(check_parameter("options", "-c lock_timeout=0"), Ok(()));
}

#[test]
fn a_statement_is_described_on_one_line() {
    let read = |sql: &str| Statement::read(sql.as_bytes());
    let call = read("SELECT *\n  FROM public.fetch($1, $2); -- next");
    assert_eq!(call.text, "SELECT * FROM public.fetch($1, $2)");
    assert_eq!(call.call.as_deref(), Some("fetch"));
    assert_eq!(read("SELECT count(*) FROM t").call, None);
    assert_eq!(read("/* ping */ ;").text, "");
    assert!(read("rollback").ends_transaction);
    assert!(!read("ROLLBACK TO SAVEPOINT s").ends_transaction);
}

/// Text thick with everything that opens or closes a token.
fn delimiter_heavy_text() -> impl Strategy<Value = String> {
    const PIECES: &str = "'|''|\"|$$|$a$|$|$1|E'|\\|--|/*|*/|\n| | |;|(|,|.|é|x|DO |AS |EXECUTE |\
                          SELECT |SET |set_config(|COPY |lock_timeout|CURRENT_TIMESTAMP|'now'::date";
    vec(select(PIECES.split('|').collect::<Vec<_>>()), 0..24).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(crate::seeded_cases())]

    #[test]
    fn tokens_are_ordered_slices_of_any_input(
        sql in prop_oneof![delimiter_heavy_text().prop_map(String::into_bytes), vec(any::<u8>(), 0..40)],
    ) {
        let mut end = 0;
        for token in tokens(&sql) {
            prop_assert!(token.start >= end && token.content().len() <= token.text.len());
            prop_assert_eq!(token.text, &sql[token.start..token.end()]);
            end = token.end();
        }
        let name = Statement::read(&sql).name();
        prop_assert!(name.chars().count() <= NAME_LENGTH + 3 && !name.contains('\n'));
    }

    #[test]
    fn rewriting_changes_nothing_but_the_keywords(sql in delimiter_heavy_text()) {
        if refusal(&sql).is_none() {
            let output = rewritten(&sql).replace("CALL", "CURRENT_TIMESTAMP");
            prop_assert_eq!(output.replace("()", ""), sql);
        }
    }

    #[test]
    fn quoted_text_stays_text(text in delimiter_heavy_text()) {
        for quoted in [
            format!("'{}'", text.replace('\'', "''")),
            format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "\\'")),
            format!("\"{}\"", text.replace('"', "\"\"")),
            format!("$quote${text} $quote$"),
            format!("/* /* {} */ */", text.replace(['*', '/'], "")),
        ] {
            let sql = format!("SELECT {quoted}, CURRENT_TIMESTAMP");
            prop_assert_eq!(refusal(&sql), None);
            prop_assert_eq!(rewritten(&sql), format!("SELECT {quoted}, CALL()"));
        }
    }
}
