//! Where text for people goes.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::mem;
use std::sync::Mutex;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::text;

/// Styles are kept only on a terminal. A closed pipe is ignored, so that `| head` cannot lose a seed file.
pub(crate) enum Console {
    Stdout,
    /// Standard output is kept for the JSON.
    Stderr,
    /// Collected for a test's panic message.
    Test(Mutex<String>),
}

impl Console {
    pub fn say(&self, text: impl Display) {
        let text = format!("{text}\n");
        match self {
            Console::Test(said) => said.lock().expect("no holder panics").push_str(&text::plain(&text)),
            _ => self.pour(|out| out.write_all(text.as_bytes())),
        }
    }

    /// Writes something long, such as a trace, which has no place in a panic message.
    pub fn pour(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        let mut out: BufWriter<Box<dyn Write>> = BufWriter::new(match self {
            Console::Stdout => Box::new(anstream::stdout()),
            Console::Stderr => Box::new(anstream::stderr()),
            Console::Test(_) => {
                let mut bytes = Vec::new();
                let _ = write(&mut bytes);
                // libtest captures only the printing macros.
                return print!("{}", text::plain(&String::from_utf8_lossy(&bytes)));
            }
        });
        let _ = write(&mut out).and_then(|()| out.flush());
    }

    /// Says something that is no part of the result.
    pub fn remark(&self, text: impl Display) {
        match self {
            Console::Test(_) => eprintln!("{}", text::plain(&text.to_string())),
            _ => Console::Stderr.say(text),
        }
    }

    /// Everything that a test has said so far.
    pub fn take(&self) -> String {
        match self {
            Console::Test(said) => mem::take(&mut said.lock().expect("no holder panics")),
            _ => String::new(),
        }
    }

    /// A bar on standard error, if that is a terminal, until it is dropped.
    pub fn progress(&self, title: &str, total: Option<u64>) -> Progress<'_> {
        let (bar, template) = match (self, total) {
            (Console::Test(_), _) => (ProgressBar::hidden(), ""),
            (_, Some(total)) => (ProgressBar::new(total), "{prefix} {wide_bar} {pos}/{len}, {eta} left"),
            (_, None) => (ProgressBar::no_length(), "{prefix} {spinner} {pos} runs in {elapsed}"),
        };
        bar.set_style(ProgressStyle::with_template(template).expect("the templates are well formed"));
        let bar = bar.with_prefix(text::line(title)).with_finish(ProgressFinish::AndClear);
        Progress { console: self, bar }
    }
}

pub(crate) struct Progress<'a> {
    console: &'a Console,
    bar: ProgressBar,
}

impl Progress<'_> {
    pub fn advance(&self) {
        self.bar.inc(1);
    }

    pub fn remark(&self, text: impl Display) {
        self.bar.suspend(|| self.console.remark(text));
    }
}
