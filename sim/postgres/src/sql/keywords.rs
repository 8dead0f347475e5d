//! Rewrites the keywords that read the real clock into calls of the simulated one.

use super::Unsupported;
use super::lexer::{Kind, Token, ends, starts, tokens};

const KEYWORDS: &str = "current_timestamp current_time current_date localtimestamp localtime";
const LITERALS: &str = "'now' 'today' 'tomorrow' 'yesterday'";
const TYPES: &str = "timestamp timestamptz date time timetz";
/// Code inside a string inside code, and so on. Each level reads its text again.
const MAX_NESTING: usize = 8;

/// Returns the statement with `CURRENT_TIMESTAMP` and its kin as function calls, in the bodies of
/// functions and `DO` blocks too. Strings that are data stay as they are.
pub(crate) fn simulate_clock(sql: &[u8]) -> Result<Vec<u8>, Unsupported> {
    rewrite(sql, 0)
}

fn rewrite(sql: &[u8], depth: usize) -> Result<Vec<u8>, Unsupported> {
    let tokens = tokens(sql);
    let mut output = Vec::with_capacity(sql.len());
    let mut copied = 0;
    for (index, token) in tokens.iter().enumerate() {
        let (before, after) = (&tokens[..index], &tokens[index + 1..]);
        let replacement = match token.kind {
            Kind::Word if token.is(KEYWORDS) && !ends(before, &["as ."]) => {
                let name = token.text.to_ascii_lowercase();
                let call = if starts(after, &["("]) { "" } else { "()" };
                [b"pg_catalog.\"", &name[..], b"\"", call.as_bytes()].concat()
            }
            Kind::Text if token.is(LITERALS) && is_typed_as_time(before, after) => {
                let literal = String::from_utf8_lossy(token.text);
                return Err(Unsupported(format!("the time literal {literal}, which reads the real clock; use now()")));
            }
            Kind::Text | Kind::DollarText(_) if depth < MAX_NESTING && opens_code(before) => {
                rewrite_quoted(token, depth + 1)?
            }
            _ => continue,
        };
        output.extend(&sql[copied..token.start]);
        output.extend(replacement);
        copied = token.end();
    }
    output.extend(&sql[copied..]);
    Ok(output)
}

fn is_typed_as_time(before: &[Token], after: &[Token]) -> bool {
    ends(before, &[TYPES])
        || ends(before, &["with without", "time", "zone"])
        || starts(after, &[":", ":", TYPES])
        || starts(after, &["as", TYPES, ") with without ("])
}

fn opens_code(before: &[Token]) -> bool {
    ends(before, &["as do execute"])
        || ends(before, &["do", "language", "*"])
        || ends(before, &["execute", "format", "("])
}

fn rewrite_quoted(token: &Token, depth: usize) -> Result<Vec<u8>, Unsupported> {
    if let Kind::DollarText(size) = token.kind {
        let delimiter = &token.text[..size];
        return Ok([delimiter, &rewrite(token.content(), depth)?, delimiter].concat());
    }
    // Quotes inside come in pairs, so every second piece is the gap within a pair.
    let pieces: Vec<_> = split_at_quotes(token.content()).step_by(2).collect();
    let code = rewrite(&pieces.join(&b'\''), depth)?;
    let pieces: Vec<_> = split_at_quotes(&code).collect();
    Ok([b"'", &pieces.join(&b"''"[..])[..], b"'"].concat())
}

fn split_at_quotes(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\'')
}
