//! What the proxy must know of a statement's text. The server does the real parsing.

mod code;
mod keywords;
mod lexer;
mod refusal;
mod rows;
#[cfg(test)]
mod tests;

pub(crate) use keywords::simulate_keywords;
pub(crate) use refusal::{check_parameter, check_statement};
pub(crate) use rows::gate_locked_rows;

use crate::wire::lossy;
use lexer::{Kind, starts, tokens};

const NAME_LENGTH: usize = 60;

/// The text as a string constant, whatever the server's settings.
pub(crate) fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// Something that is not simulated, by name.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unsupported(String);

/// A statement as traces and gates show it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Statement {
    /// On one line and without comments. Empty for a ping.
    pub text: String,
    /// The function or procedure, if the statement is just a call of one.
    pub call: Option<String>,
    pub ends_transaction: bool,
    pub listens: bool,
}

impl Statement {
    pub fn read(sql: &[u8]) -> Self {
        let tokens = tokens(sql);
        let mut text = Vec::new();
        for (index, token) in tokens.iter().enumerate() {
            if index > 0 && tokens[index - 1].end() < token.start {
                text.push(b' ');
            }
            text.extend(token.text);
        }
        let words = lossy(&text);
        let words: Vec<_> = words.trim_matches([';', ' ']).split_whitespace().collect();

        let mut callee = tokens.get(1..).unwrap_or_default();
        if starts(callee, &["*", "from"]) {
            callee = &callee[2..];
        }
        if starts(callee, &["*", "."]) {
            callee = &callee[2..];
        }
        let is_call = starts(&tokens, &["select call"])
            && starts(callee, &["*", "("])
            && matches!(callee[0].kind, Kind::Word | Kind::QuotedName)
            && !callee.iter().any(|token| token.is("from select"));

        let ends_transaction = tokens.split(|token| token.is(";")).any(|statement| {
            starts(statement, &["commit end rollback abort"]) && !statement.iter().any(|token| token.is("to"))
        });
        Self {
            text: words.join(" "),
            call: is_call.then(|| lossy(callee[0].content())),
            ends_transaction,
            listens: tokens.iter().any(|token| token.is("listen")),
        }
    }

    /// The text, cut short enough for the name of a gate.
    pub fn name(&self) -> String {
        match self.text.char_indices().nth(NAME_LENGTH) {
            Some((end, _)) => format!("{}...", self.text[..end].trim_end()),
            None => self.text.clone(),
        }
    }
}
