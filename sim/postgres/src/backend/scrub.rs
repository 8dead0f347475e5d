//! Takes out of the server's messages whatever differs from one run to the next.

use crate::wire::{Malformed, Message, lossy};

/// Returns the message as a client may see it. `session_of` turns a process id into a session number.
pub(super) fn scrub(message: Message, session_of: impl Fn(i32) -> u32) -> Result<Message, Malformed> {
    Ok(match message.tag() {
        b'K' => Message::new(b'K', &[&session_of(message.pid()?).to_be_bytes(), &[0; 4]]),
        b'A' => {
            let sender = session_of(message.pid()?).to_be_bytes();
            Message::new(b'A', &[&sender, &message.body()[4..]])
        }
        b'T' => message.with_table_ids(|_| 0)?,
        // Deadlocks and serialization failures name processes, transactions and objects by number.
        b'E' if matches!(message.field(b'C')?.as_str(), "40P01" | "40001") => {
            let detail = scrub_numbers(&message.field(b'D')?, session_of);
            let mut fields = message.fields()?;
            for field in fields.iter_mut().filter(|field| field.0 == b'D') {
                field.1 = detail.as_bytes();
            }
            Message::report(b'E', &fields)
        }
        _ => message,
    })
}

/// Gives processes their session numbers, and makes every other number 0.
fn scrub_numbers(text: &str, session_of: impl Fn(i32) -> u32) -> String {
    let mut scrubbed = String::new();
    let same_run = |a: &u8, b: &u8| a.is_ascii_digit() == b.is_ascii_digit();
    for run in text.as_bytes().chunk_by(same_run) {
        scrubbed += &match lossy(run) {
            words if !run[0].is_ascii_digit() => words,
            pid if scrubbed.ends_with("rocess ") => pid.parse().map_or(0, &session_of).to_string(),
            _ => "0".to_owned(),
        };
    }
    scrubbed
}

/// The lock's mode and kind from a log line such as
/// `process 12 still waiting for ShareLock on transaction 745 after 1.0 ms`, if it is about `pid`.
pub(super) fn awaited_lock(log: &str, pid: i32) -> Option<String> {
    let (_, rest) = log.split_once(&format!("process {pid} still waiting for "))?;
    let (line, _) = rest.split_once('\n')?;
    let end = line.find(|c: char| c.is_ascii_digit() || "[(".contains(c))?;
    Some(line[..end].trim_end().to_owned())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn error(code: &str, detail: &str) -> Message {
        Message::report(b'E', &[(b'C', code), (b'D', detail), (b'L', "1130")])
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn a_deadlock_reads_the_same_whatever_the_real_ids(pid in 2..4_000_000, id: u32) {
            let detail = |a, b, id| format!(
                "Process {a} waits for ShareLock on transaction {id}; blocked by process {b}.\n\
                 Process {b} waits for ExclusiveLock on advisory lock [{id},0,0,0]; blocked by process {a}."
            );
            let session_of = |real| (real - pid + 1) as u32;
            let real = detail(pid, pid + 1, id);
            let scrubbed = scrub(error("40P01", &real), session_of).unwrap();
            prop_assert_eq!(scrubbed, error("40P01", &detail(1, 2, 0)));
            prop_assert_eq!(scrub(error("23505", &real), session_of).unwrap(), error("23505", &real));
        }

        #[test]
        fn a_lock_wait_is_read_only_from_a_whole_line_of_that_process(pid in 2..4_000_000, id: u32) {
            let log = format!(
                "LOG:  process {pid}1 still waiting for ShareLock on transaction {id} after 1.1 ms\n\
                 LOG:  process {pid} still waiting for ExclusiveLock on tuple (0,{id}) of relation 5\n"
            );
            prop_assert_eq!(awaited_lock(&log, pid), Some("ExclusiveLock on tuple".to_owned()));
            for length in 0..log.len() {
                prop_assert_eq!(awaited_lock(&log[..length], pid), None);
            }
        }

        #[test]
        fn scrubbing_any_message_keeps_its_tag_or_refuses_it(
            tag in prop::sample::select(&b"KATEZ"[..]),
            body in prop::collection::vec(prop_oneof![Just(0), any::<u8>()], 0..40),
        ) {
            if let Ok(scrubbed) = scrub(Message::new(tag, &[&body]), |_| 1) {
                prop_assert_eq!(scrubbed.tag(), tag);
                prop_assert_eq!(scrub(scrubbed.clone(), |_| 1), Ok(scrubbed));
            }
        }
    }
}
