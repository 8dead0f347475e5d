//! What a job tells people: annotations on standard output, and a Markdown summary.

#[derive(Clone, Copy, Debug)]
pub enum Level {
    Error,
    Warning,
    Notice,
}

/// Everything given to it stays text: nothing can start a workflow command, markup or a table row.
#[derive(Debug, Default)]
pub struct Output {
    pub stdout: String,
    /// For the file that `GITHUB_STEP_SUMMARY` names.
    pub summary: String,
}

impl Output {
    pub fn annotate(&mut self, level: Level, title: &str, message: &str) {
        let command = match level {
            Level::Error => "error",
            Level::Warning => "warning",
            Level::Notice => "notice",
        };
        let title = command_data(title).replace(':', "%3A").replace(',', "%2C");
        self.stdout += &format!("::{command} title={title}::{}\n", command_data(message));
    }

    pub fn paragraph(&mut self, text: &str) {
        self.summary += &markdown_text(text);
        self.summary += "\n\n";
    }

    pub fn table<const N: usize>(&mut self, header: [&str; N], rows: &[[String; N]]) {
        self.row(header.map(markdown_text));
        self.row(header.map(|_| "---".to_owned()));
        for row in rows {
            self.row(row.each_ref().map(|cell| markdown_text(cell)));
        }
        self.summary.push('\n');
    }

    fn row<const N: usize>(&mut self, cells: [String; N]) {
        self.summary += &format!("| {} |\n", cells.join(" | "));
    }
}

fn command_data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

/// Writes whatever could be markup as a character reference, which unlike a backslash also covers line ends.
fn markdown_text(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (index, c) in text.char_indices() {
        // At the edges, a space is trimmed or starts a code block, and a hyphen starts a list.
        let inside = index > 0 && index + 1 < text.len();
        if c.is_alphanumeric() || matches!(c, '/' | ',' | '\'') || (inside && matches!(c, ' ' | '-')) {
            escaped.push(c);
        } else {
            escaped += &format!("&#{};", u32::from(c));
        }
    }
    escaped
}
