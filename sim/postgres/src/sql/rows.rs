//! Puts a gate after each row that a `SELECT ... FOR UPDATE` or its kin locks.
//!
//! Such a query sorts its rows and then locks them, and no trigger or policy runs in between. So it becomes the
//! subquery of one that filters on the gate. `OFFSET 0` keeps the planner from moving the filter below the locks.

use super::Unsupported;
use super::code::{Edit, edit_code};
use super::lexer::{Kind, Token, ends, starts};

const OPENING: &[u8] = b" * FROM (SELECT * FROM (SELECT ";
const CLOSING: &[u8] = b") rerace_locked OFFSET 0) rerace_rows WHERE rerace.row_gate('the next row to lock')";

/// Words that can follow a query, but not be part of its last clauses.
const AFTER_QUERY: &str = "loop on returning then into";
/// Words that make a query part of something lasting, or of a cursor that may be updated in place.
const KEEPS_QUERY: &str = "create alter declare open cursor explain prepare";

/// Returns the statements with gates between locked rows, in the bodies of functions and `DO` blocks too.
pub(crate) fn gate_locked_rows(sql: &[u8]) -> Result<Vec<u8>, Unsupported> {
    edit_code(sql, &|tokens| {
        let locks = (0..tokens.len()).filter(|&at| is_locking_clause(&tokens[at..]));
        let mut queries: Vec<(usize, usize)> = locks.filter_map(|at| query_around(tokens, at)).collect();
        queries.dedup();
        let edits = |(first, last): (usize, usize)| {
            [Edit::insert(tokens[first].end(), OPENING), Edit::insert(tokens[last].end(), CLOSING)]
        };
        Ok(queries.into_iter().flat_map(edits).collect())
    })
}

fn is_locking_clause(tokens: &[Token]) -> bool {
    let clauses: [&[&str]; 3] = [&["for", "update share"], &["for", "no", "key", "update"], &["for", "key", "share"]];
    clauses.iter().any(|clause| starts(tokens, clause))
}

/// Those of the places that lie outside any further brackets, until the statement or the bracket around them ends.
fn level(tokens: &[Token], places: impl Iterator<Item = usize>, opens: &str) -> Vec<usize> {
    let mut depth = 0;
    let depths = places.map_while(|at| {
        let token = &tokens[at];
        let before = depth;
        if token.kind == Kind::Symbol && token.is("( )") {
            depth += if token.is(opens) { 1 } else { -1 };
        }
        (depth >= 0 && !token.is(";")).then_some((at, before.min(depth)))
    });
    depths.filter(|&(_, depth)| depth == 0).map(|(at, _)| at).collect()
}

/// The first and last tokens of the query that has this locking clause, unless it is best left alone.
fn query_around(tokens: &[Token], clause: usize) -> Option<(usize, usize)> {
    let is_keyword = |at: usize, words: &str| tokens[at].is(words) && !ends(&tokens[..at], &["as ."]);
    let first = level(tokens, (0..clause).rev(), ")").into_iter().find(|&at| is_keyword(at, "select perform"))?;
    let own = level(tokens, first..tokens.len(), "(");
    let length = own.iter().position(|&at| at > clause && is_keyword(at, AFTER_QUERY)).unwrap_or(own.len());

    // PL/pgSQL's `INTO` takes one row, and has nothing to put a gate between.
    let takes_one = |&at: &usize| {
        is_keyword(at, "into")
            || starts(&tokens[at..], &["limit", "1"]) && tokens.get(at + 2).is_none_or(|next| !next.is("+ *"))
    };
    let statement = tokens[..first].iter().rposition(|token| token.is("; begin loop then else")).map_or(0, |at| at + 1);
    let is_kept = (statement..first).any(|at| is_keyword(at, KEEPS_QUERY));
    let is_atomic_body = starts(&tokens[statement..], &["atomic"]);
    let asked = &own[..own.len().min(length + 1)];
    (!asked.iter().any(takes_one) && !is_kept && !is_atomic_body).then(|| (first, own[length - 1]))
}
