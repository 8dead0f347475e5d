//! Checks histories that Jepsen recorded: `cargo run --release -p rerace-check --example jepsen -- FILE...`
//!
//! It prints a line for each file. `--explain` adds the sentences of a violation, in which a line of the file counts as
//! a second. The exit code is 0 if every file got a verdict, 2 if one could not be read, and 3 if one was too hard.

mod edn;
mod events;
mod store;

use std::io::Write;
use std::process::ExitCode;

use rerace_check::linearizable::Verdict;

fn main() -> ExitCode {
    let (flags, files): (Vec<_>, Vec<_>) = std::env::args_os().skip(1).partition(|argument| argument == "--explain");
    if files.is_empty() {
        eprintln!("usage: jepsen [--explain] FILE...");
        return ExitCode::from(2);
    }
    let (mut unread, mut unknown) = (false, false);
    for file in files {
        let name = file.to_string_lossy();
        let text = std::fs::read(&file).map_err(|error| format!(" {error}"));
        let verdict = match text.and_then(|bytes| events::read(&events::decode(&bytes))) {
            Ok(history) => history.check(),
            Err(error) => {
                eprintln!("{name}:{error}");
                unread = true;
                continue;
            }
        };
        unknown |= matches!(verdict, Verdict::Unknown(_));
        let (word, reason) = match verdict {
            Verdict::Linearizable => ("linearizable", String::new()),
            Verdict::Violated(violation) => ("not linearizable", violation.explanation),
            Verdict::Unknown(reason) => ("unknown", reason),
        };
        let reason: String = reason.lines().filter(|_| !flags.is_empty()).map(|line| format!("\n  {line}")).collect();
        if writeln!(std::io::stdout(), "{name}: {word}{reason}").is_err() {
            break;
        }
    }
    ExitCode::from(if unread { 2 } else { 3 * u8::from(unknown) })
}
