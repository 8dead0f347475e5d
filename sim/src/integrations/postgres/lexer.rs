//! Splits SQL into tokens, far enough to tell code from strings, quoted names and comments.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// A keyword, an unquoted name or a number.
    Word,
    QuotedName,
    /// `'text'`
    Text,
    /// `E'text'`, in which a backslash escapes.
    EscapedText,
    /// `$tag$text$tag$`, with the length of one delimiter.
    DollarText(usize),
    /// Any other single byte; or the rest of the input, if a quote is never closed.
    Symbol,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub start: usize,
    pub text: &'a [u8],
}

impl<'a> Token<'a> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Whether this is one of `choices`, which are separated by spaces.
    pub fn is(&self, choices: &str) -> bool {
        let equal = |choice: &str| self.text.eq_ignore_ascii_case(choice.as_bytes());
        choices.split(' ').any(equal)
    }

    pub fn is_text(&self) -> bool {
        matches!(self.kind, Kind::Text | Kind::EscapedText | Kind::DollarText(_))
    }

    /// The token without its quotes. Escapes are left as they are.
    pub fn content(&self) -> &'a [u8] {
        let (open, close) = match self.kind {
            Kind::Word | Kind::Symbol => (0, 0),
            Kind::QuotedName | Kind::Text => (1, 1),
            Kind::EscapedText => (2, 1),
            Kind::DollarText(delimiter) => (delimiter, delimiter),
        };
        &self.text[open..self.text.len() - close]
    }
}

/// Whether the tokens start with the pattern. Each item is as for [`Token::is`], or `*` for any token.
pub(super) fn starts(tokens: &[Token], pattern: &[&str]) -> bool {
    let fits = |(token, item): (&Token, &&str)| *item == "*" || token.is(item);
    tokens.len() >= pattern.len() && tokens.iter().zip(pattern).all(fits)
}

pub(super) fn tokens(sql: &[u8]) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut start = 0;
    while start < sql.len() {
        let rest = &sql[start..];
        let (kind, length) = first(rest).unwrap_or((Some(Kind::Symbol), rest.len()));
        let text = &rest[..length];
        tokens.extend(kind.map(|kind| Token { kind, start, text }));
        start += length;
    }
    tokens
}

/// The kind (none for a blank or a comment) and length of what `sql` starts with, if that ends.
fn first(sql: &[u8]) -> Option<(Option<Kind>, usize)> {
    let run = |from: usize, more: fn(&u8) -> bool| from + sql[from..].iter().take_while(|byte| more(byte)).count();
    Some(match sql {
        [b'-', b'-', ..] => (None, run(2, |byte| !b"\r\n".contains(byte))),
        [b'/', b'*', ..] => (None, comment(sql)?),
        [b'"', ..] => (Some(Kind::QuotedName), quoted(sql, false)?),
        [b'\'', ..] => (Some(Kind::Text), quoted(sql, false)?),
        [b'e' | b'E', b'\'', ..] => (Some(Kind::EscapedText), 1 + quoted(&sql[1..], true)?),
        [b'$', next, ..] if !next.is_ascii_digit() && sql.get(run(1, in_name)) == Some(&b'$') => {
            let (delimiter, rest) = sql.split_at(run(1, in_name) + 1);
            let size = delimiter.len();
            let content = rest.windows(size).position(|window| window == delimiter)?;
            (Some(Kind::DollarText(size)), content + 2 * size)
        }
        [byte, ..] if in_name(byte) => (Some(Kind::Word), run(1, |b| in_name(b) || *b == b'$')),
        [byte, ..] if byte.is_ascii_whitespace() => (None, 1),
        _ => (Some(Kind::Symbol), 1),
    })
}

fn in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii()
}

fn quoted(sql: &[u8], backslashes: bool) -> Option<usize> {
    let quote = sql[0];
    let mut at = 1;
    loop {
        at += match *sql.get(at)? {
            b'\\' if backslashes => 2,
            byte if byte != quote => 1,
            _ if sql.get(at + 1) == Some(&quote) => 2,
            _ => return Some(at + 1),
        };
    }
}

/// Block comments nest.
fn comment(sql: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        (at, depth) = match sql.get(at..at + 2)? {
            b"/*" => (at + 2, depth + 1),
            b"*/" => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    Some(at)
}
