//! Names the statements and settings that a run could not repeat.

use super::Unsupported;
use super::lexer::{Kind, Token, starts, tokens};
use crate::wire::lossy;

/// These run on the server's real timers.
const TIMEOUTS: &str = "statement_timeout lock_timeout idle_in_transaction_session_timeout \
                        idle_session_timeout transaction_timeout";

/// A statement's first words, and what is wrong with it.
const STATEMENTS: &[(&[&str], &str)] = &[
    (&["copy"], "COPY"),
    (&["analyze analyse"], "ANALYZE, which samples at random"),
    (&["prepare", "transaction"], "PREPARE TRANSACTION"),
    (
        &["create alter drop", "database role user system tablespace"],
        "a change to databases, roles or the server during a run; make it in a migration",
    ),
    (&["create", "policy"], "CREATE POLICY during a run; create it in a migration"),
];

/// Refuses a client's statement if it needs something that is not simulated.
pub(crate) fn check_statement(sql: &[u8]) -> Result<(), Unsupported> {
    let tokens = tokens(sql);
    for statement in tokens.split(|token| token.is(";")) {
        if let Some((_, what)) = STATEMENTS.iter().find(|s| starts(statement, s.0)) {
            return Err(Unsupported((*what).to_owned()));
        }
        let name = 1 + usize::from(starts(statement, &["set", "local session"]));
        if starts(statement, &["set"]) && statement.len() > name + 2 {
            check_tokens(&statement[name], &statement[name + 2])?;
        }
    }
    for (index, token) in tokens.iter().enumerate() {
        if starts(&tokens[index..], &["set_config", "(", "*", ",", "*"]) {
            check_tokens(&tokens[index + 2], &tokens[index + 4])?;
        }
        let prefix = token.text.get(..8).unwrap_or_default();
        let statistics = token.kind == Kind::Word && prefix.eq_ignore_ascii_case(b"pg_stat_");
        if statistics || token.is("pg_locks") {
            let view = lossy(token.text);
            return Err(Unsupported(format!("{view}, which shows the real server")));
        }
    }
    Ok(())
}

/// Refuses a parameter of a client's opening message, such as `options=-c lock_timeout=1s`.
pub(crate) fn check_parameter(name: &str, value: &str) -> Result<(), Unsupported> {
    match name {
        "replication" => Err(Unsupported("a replication connection".to_owned())),
        "options" => value.split_whitespace().try_for_each(|option| {
            let option = option.trim_start_matches("-c").trim_start_matches("--");
            let (name, value) = option.split_once('=').unwrap_or_default();
            check_setting(&name.replace('-', "_"), value)
        }),
        _ => check_setting(name, value),
    }
}

fn check_tokens(name: &Token, value: &Token) -> Result<(), Unsupported> {
    check_setting(&lossy(name.content()), &lossy(value.content()))
}

fn check_setting(name: &str, value: &str) -> Result<(), Unsupported> {
    let timeout = TIMEOUTS.split(' ').find(|t| t.eq_ignore_ascii_case(name));
    let off = value.trim_end_matches(char::is_alphabetic).trim() == "0" || value.eq_ignore_ascii_case("default");
    match timeout {
        Some(timeout) if !off => Err(Unsupported(format!("{timeout}, which runs on real time"))),
        _ => Ok(()),
    }
}
