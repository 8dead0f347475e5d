//! Naming a statement for traces and gates. The server does the real parsing.

use super::lexer::{Kind, starts, tokens};

const NAME_LENGTH: usize = 60;
/// What a driver names when it looks up a type.
const TYPE_CATALOG: &str = "regtype pg_type pg_enum pg_attribute pg_range";

/// A statement as traces and gates show it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Statement {
    /// On one line, and without comments or passwords. Empty for a ping.
    pub text: String,
    /// The function or procedure, if the statement is just a call of one.
    pub call: Option<String>,
    pub ends_transaction: bool,
    /// It only sets up the session or reads the catalog, as drivers do for themselves.
    pub is_housekeeping: bool,
}

impl Statement {
    pub fn read(sql: &[u8]) -> Self {
        let tokens = tokens(sql);
        let mut text = Vec::new();
        for (index, token) in tokens.iter().enumerate() {
            if index > 0 && tokens[index - 1].end() < token.start {
                text.push(b' ');
            }
            let is_password = index > 0 && tokens[index - 1].is("password") && token.is_text();
            text.extend(if is_password { b"'***'" } else { token.text });
        }
        let words = String::from_utf8_lossy(&text);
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

        let statements = || tokens.split(|token| token.is(";")).filter(|statement| !statement.is_empty());
        let ends_transaction = statements().any(|statement| {
            starts(statement, &["commit end rollback abort"]) && !statement.iter().any(|token| token.is("to"))
        });
        let is_housekeeping = statements().all(|statement| {
            let reads_catalog = starts(statement, &["select"]) && statement.iter().any(|token| token.is(TYPE_CATALOG));
            reads_catalog || starts(statement, &["set show reset discard deallocate"])
        });
        Self {
            text: words.join(" "),
            call: is_call.then(|| String::from_utf8_lossy(callee[0].content()).into_owned()),
            ends_transaction,
            is_housekeeping,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_is_one_line_and_knows_its_call() {
        let read = |sql: &str| Statement::read(sql.as_bytes());
        let call = read("/* a /* b */ */ SELECT * -- c\r\n FROM app.\"Take\"($1);");
        assert_eq!((&*call.text, call.call.as_deref()), ("SELECT * FROM app.\"Take\"($1)", Some("Take")));
        assert_eq!(read("SELECT count(*) FROM jobs").call, None);
        assert!(read("UPDATE a SET b = ';'; COMMIT").ends_transaction && !read("ROLLBACK TO one").ends_transaction);
        assert_eq!(read("ALTER ROLE me PASSWORD E'it\\'s'").text, "ALTER ROLE me PASSWORD '***'");
        assert!(read(&"é".repeat(100)).name().ends_with("é..."));
        assert_eq!(read("SELECT $a$ never closed").text, "SELECT $a$ never closed");
    }

    #[test]
    fn only_a_drivers_own_statements_are_housekeeping() {
        let is_housekeeping = |sql: &str| Statement::read(sql.as_bytes()).is_housekeeping;
        assert!(
            ["SELECT $1::regtype::oid", "select 1 from pg_catalog.pg_enum;", "SET a = 1"].map(is_housekeeping)
                == [true; 3]
        );
        let work =
            ["SELECT pg_catalog.pg_advisory_lock(1)", "SET a = 1; DELETE FROM b", "SELECT 'pg_type'", "LISTEN jobs"];
        assert_eq!(work.map(is_housekeeping), [false; 4]);
    }
}
