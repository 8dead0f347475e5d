//! Where text for people goes.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::interrupt;
use crate::report::text;
use crate::runner::{Error, Observer};

/// Styles are kept only on a terminal. A closed pipe is ignored, so that `| head` cannot lose a seed file.
pub(crate) struct Console {
    sink: Sink,
    /// The runner's present stage. It is drawn on standard error, if that is a terminal.
    bar: Mutex<Option<ProgressBar>>,
}

/// Where results go.
pub(crate) enum Sink {
    Stdout,
    /// Standard output is kept for the JSON.
    Stderr,
    /// Collected for a test's panic message.
    Test(Mutex<String>),
}

impl Sink {
    /// Where text goes on a command line, with or without `--json`.
    pub fn beside(json: bool) -> Sink {
        if json { Sink::Stderr } else { Sink::Stdout }
    }
}

impl Console {
    pub fn new(sink: Sink) -> Arc<Console> {
        Arc::new(Console { sink, bar: Mutex::default() })
    }

    /// Whether standard output is for text, and not kept for the JSON.
    pub fn is_stdout(&self) -> bool {
        matches!(self.sink, Sink::Stdout)
    }

    pub fn is_test(&self) -> bool {
        matches!(self.sink, Sink::Test(_))
    }

    pub fn say(&self, text: impl Display) {
        self.put(&text::without_commands(&format!("{text}\n")));
    }

    /// Says a workflow command for GitHub Actions.
    pub fn annotate(&self, command: &str) {
        self.put(&format!("{command}\n"));
    }

    fn put(&self, text: &str) {
        match &self.sink {
            Sink::Test(said) => said.lock().expect("no holder panics").push_str(&text::plain(text)),
            _ => self.write_long(|out| out.write_all(text.as_bytes())),
        }
    }

    /// Writes something long, such as a trace, which has no place in a panic message.
    pub fn write_long(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        let mut out: BufWriter<Box<dyn Write>> = BufWriter::new(match &self.sink {
            Sink::Stdout => Box::new(anstream::stdout()),
            Sink::Stderr => Box::new(anstream::stderr()),
            Sink::Test(_) => {
                let mut bytes = Vec::new();
                let _ = write(&mut bytes);
                // libtest captures only the printing macros.
                return print!("{}", text::plain(&String::from_utf8_lossy(&bytes)));
            }
        });
        let _ = write(&mut out).and_then(|()| out.flush());
    }

    /// Says something that is no part of the result, above the progress bar if there is one.
    pub fn remark(&self, text: impl Display) {
        let say = || match self.sink {
            Sink::Test(_) => eprintln!("{}", text::plain(&text.to_string())),
            _ => Console::new(Sink::Stderr).say(&text),
        };
        match &*self.bar() {
            Some(bar) => bar.suspend(say),
            None => say(),
        }
    }

    /// Says, once in a process, that something promised or asked for was not done. It shows even if a test passes.
    pub fn notify(&self, word: &str, notice: &str) {
        static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        if !SAID.lock().expect("no holder panics").insert(notice.to_owned()) {
            return;
        }
        let line = format!("{word}: {}", text::block(notice));
        match self.sink {
            // libtest captures only the printing macros.
            Sink::Test(_) => drop(io::stderr().write_all(format!("rerace {line}\n").as_bytes())),
            _ => self.remark(line),
        }
    }

    /// Gives a run's or a sweep's notices.
    pub fn notify_all<'a>(&self, notices: impl IntoIterator<Item = &'a String>) {
        notices.into_iter().for_each(|notice| self.notify("note", notice));
    }

    /// Says, on standard error, why a command could not do its work.
    pub fn complain(error: &impl Display) {
        let (word, cause) = (text::verdict("error:", false), text::block(&error.to_string()));
        Console::new(Sink::Stderr).say(format_args!("{word} {cause}"));
    }

    fn bar(&self) -> MutexGuard<'_, Option<ProgressBar>> {
        self.bar.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Everything that a test has said so far.
    pub fn take(&self) -> String {
        match &self.sink {
            Sink::Test(said) => mem::take(&mut said.lock().expect("no holder panics")),
            _ => String::new(),
        }
    }
}

impl Observer for Console {
    fn stage_began(&self, title: &str, total: Option<u64>) {
        let (bar, template) = match (&self.sink, total) {
            (Sink::Test(_), _) => return,
            (_, Some(total)) => (ProgressBar::new(total), "{prefix} {wide_bar} {pos}/{len}, {eta} left"),
            (_, None) => (ProgressBar::no_length(), "{prefix} {spinner} {pos} runs in {elapsed}"),
        };
        bar.set_style(ProgressStyle::with_template(template).expect("the templates are well formed"));
        *self.bar() = Some(bar.with_prefix(text::line(title)).with_finish(ProgressFinish::AndClear));
    }

    fn run_ended(&self) {
        self.bar().iter().for_each(|bar| bar.inc(1));
    }

    fn stage_ended(&self) {
        *self.bar() = None;
    }

    fn failure_found(&self, scenario: &str, failure: &str, seed: u64) {
        self.remark(text::line(&format!("found {failure} in {scenario} at seed {seed}")));
    }

    fn shrinking_stopped(&self, error: &Error) {
        self.remark(format_args!("warning: shrinking stopped: {}", text::block(&error.to_string())));
    }

    fn awaits_debugger(&self, step: u64, process: i32) {
        let _ = writeln!(io::stderr(), "stopped at step {step}; attach with: gdb -p {process}");
        let _ = writeln!(io::stderr(), "before you continue there: handle SIGSYS SIGSEGV nostop noprint pass");
    }

    fn is_interrupted(&self) -> bool {
        interrupt::requested()
    }
}
