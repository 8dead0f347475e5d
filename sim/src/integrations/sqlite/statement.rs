//! Naming an SQL statement as a point. The name leaves out columns and values, so that seed files survive edits.

/// As in `INSERT INTO orders`, `SELECT FROM leases` or `BEGIN IMMEDIATE`.
pub(super) fn point_name(sql: &str) -> String {
    let code = sql.lines().map(|line| line.split("--").next().unwrap_or_default());
    let words = code.flat_map(|line| line.split(|c: char| !(c.is_alphanumeric() || c == '_' || c == '.')));
    let mut words = words.filter(|word| !word.is_empty());
    let verb = words.next().unwrap_or("statement").to_ascii_uppercase();
    let is = |word: &str, keywords: &[&str]| keywords.iter().any(|keyword| word.eq_ignore_ascii_case(keyword));
    let mut after = |keyword: &str| {
        words.find(|word| is(word, &[keyword]))?;
        words.find(|word| !is(word, &["SELECT"])).map(|table| format!("{keyword} {table}"))
    };
    let object = match verb.as_str() {
        "INSERT" | "REPLACE" => after("INTO"),
        "SELECT" | "DELETE" | "WITH" => after("FROM"),
        "UPDATE" => {
            words.find(|word| !is(word, &["OR", "IGNORE", "REPLACE", "ABORT", "FAIL", "ROLLBACK"])).map(String::from)
        }
        _ => words.next().map(String::from),
    };
    object.map_or(verb.clone(), |object| format!("{verb} {object}"))
}

/// The statement on one line.
pub(super) fn one_line(sql: &str) -> String {
    const LIMIT: usize = 600;
    let mut line = String::with_capacity(sql.len().min(LIMIT) + 4);
    for word in sql.split_ascii_whitespace() {
        if !line.is_empty() {
            line.push(' ');
        }
        if line.len() + word.len() > LIMIT {
            line.extend(word.chars().take(LIMIT.saturating_sub(line.len())).chain("...".chars()));
            break;
        }
        line.push_str(word);
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_point_is_named_by_verb_and_table() {
        for (sql, name) in [
            ("insert or ignore into executions (a, b) values (?, 1)", "INSERT INTO executions"),
            ("-- why\n  SELECT a, b\n FROM \"locks\" WHERE id = 7", "SELECT FROM locks"),
            ("UPDATE OR REPLACE main.queue SET a = 1", "UPDATE main.queue"),
            ("BEGIN IMMEDIATE;", "BEGIN IMMEDIATE"),
            ("commit", "COMMIT"),
            ("SELECT random()", "SELECT"),
        ] {
            assert_eq!(point_name(sql), name);
        }
    }

    #[test]
    fn a_long_statement_is_cut_between_characters() {
        assert_eq!(one_line("a\n   b"), "a b");
        assert!(one_line(&"é".repeat(5000)).ends_with("é..."));
    }
}
