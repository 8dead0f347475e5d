//! Rewrites the keywords that read the real clock or real entropy into calls of the simulated ones.

use super::Unsupported;
use super::code::{Edit, edit_code};
use super::lexer::{Kind, Token, ends, starts};

const KEYWORDS: &str = "current_timestamp current_time current_date localtimestamp localtime";
const LITERALS: &str = "'now' 'today' 'tomorrow' 'yesterday'";
const TYPES: &str = "timestamp timestamptz date time timetz";

/// Returns the statement with `CURRENT_TIMESTAMP` and its kin as function calls, and with a seed for each
/// `TABLESAMPLE`, in the bodies of functions and `DO` blocks too.
pub(crate) fn simulate_keywords(sql: &[u8]) -> Result<Vec<u8>, Unsupported> {
    edit_code(sql, &|tokens| (0..tokens.len()).filter_map(|index| edit_at(tokens, index).transpose()).collect())
}

fn edit_at(tokens: &[Token], index: usize) -> Result<Option<Edit>, Unsupported> {
    let (before, token, after) = (&tokens[..index], &tokens[index], &tokens[index + 1..]);
    match token.kind {
        Kind::Word if token.is(KEYWORDS) && !ends(before, &["as ."]) => {
            let name = token.text.to_ascii_lowercase();
            let call = if starts(after, &["("]) { "" } else { "()" };
            Ok(Some(Edit::replace(token, [b"pg_catalog.\"", &name[..], b"\"", call.as_bytes()].concat())))
        }
        Kind::Word if token.is("tablesample") && starts(after, &["bernoulli system", "("]) => {
            let mut depth = 0;
            let close = (1..after.len()).find(|&at| {
                depth += i32::from(after[at].is("(")) - i32::from(after[at].is(")"));
                depth == 0
            });
            let unseeded = close.filter(|&close| !starts(&after[close + 1..], &["repeatable"]));
            Ok(unseeded.map(|close| Edit::insert(after[close].end(), b" REPEATABLE (pg_catalog.random())")))
        }
        Kind::Word if token.is("tablesample") && starts(after, &["*", "( ."]) => {
            Err(Unsupported("a TABLESAMPLE method other than BERNOULLI and SYSTEM, which takes no seed".to_owned()))
        }
        Kind::Text if token.is(LITERALS) && is_typed_as_time(before, after) => {
            let literal = String::from_utf8_lossy(token.text);
            Err(Unsupported(format!("the time literal {literal}, which reads the real clock; use now()")))
        }
        _ => Ok(None),
    }
}

fn is_typed_as_time(before: &[Token], after: &[Token]) -> bool {
    ends(before, &[TYPES])
        || ends(before, &["with without", "time", "zone"])
        || starts(after, &[":", ":", TYPES])
        || starts(after, &["as", TYPES, ") with without ("])
}
