//! Edits SQL, and the code that it holds in strings: the bodies of functions and `DO` blocks, and what they execute.

use std::ops::Range;

use super::Unsupported;
use super::lexer::{Kind, Token, ends, tokens};

/// Code inside a string inside code, and so on. Each level reads its text again.
const MAX_NESTING: usize = 8;

/// Bytes of the text, and what takes their place.
pub(super) struct Edit(Range<usize>, Vec<u8>);

impl Edit {
    pub fn replace(token: &Token, text: Vec<u8>) -> Edit {
        Edit(token.start..token.end(), text)
    }

    pub fn insert(at: usize, text: &[u8]) -> Edit {
        Edit(at..at, text.to_vec())
    }
}

/// Gives the edits to one level of code. They must not overlap, or touch a string that holds code.
pub(super) type Editor<'a> = &'a dyn Fn(&[Token]) -> Result<Vec<Edit>, Unsupported>;

/// Strings that are data stay as they are.
pub(super) fn edit_code(sql: &[u8], editor: Editor) -> Result<Vec<u8>, Unsupported> {
    edit(sql, editor, 0)
}

fn edit(sql: &[u8], editor: Editor, depth: usize) -> Result<Vec<u8>, Unsupported> {
    let tokens = tokens(sql);
    let mut edits = editor(&tokens)?;
    for (index, token) in tokens.iter().enumerate() {
        if matches!(token.kind, Kind::Text | Kind::DollarText(_)) && depth < MAX_NESTING && opens_code(&tokens[..index])
        {
            edits.push(Edit::replace(token, edit_quoted(token, editor, depth + 1)?));
        }
    }
    edits.sort_unstable_by_key(|Edit(bytes, _)| (bytes.start, bytes.end));
    let mut output = Vec::with_capacity(sql.len());
    let mut copied = 0;
    for Edit(bytes, replacement) in edits {
        output.extend(&sql[copied..bytes.start]);
        output.extend(replacement);
        copied = bytes.end;
    }
    output.extend(&sql[copied..]);
    Ok(output)
}

fn opens_code(before: &[Token]) -> bool {
    ends(before, &["as do execute"])
        || ends(before, &["do", "language", "*"])
        || ends(before, &["execute", "format", "("])
}

fn edit_quoted(token: &Token, editor: Editor, depth: usize) -> Result<Vec<u8>, Unsupported> {
    if let Kind::DollarText(size) = token.kind {
        let delimiter = &token.text[..size];
        return Ok([delimiter, &edit(token.content(), editor, depth)?, delimiter].concat());
    }
    // Quotes inside come in pairs, so every second piece is the gap within a pair.
    let pieces: Vec<_> = split_at_quotes(token.content()).step_by(2).collect();
    let code = edit(&pieces.join(&b'\''), editor, depth)?;
    let pieces: Vec<_> = split_at_quotes(&code).collect();
    Ok([b"'", &pieces.join(&b"''"[..])[..], b"'"].concat())
}

fn split_at_quotes(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\'')
}
