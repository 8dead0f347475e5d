//! A workload that the seed wrote, in a few lines.

use super::table::{BOLD, DIM};
use super::wording::clip;
use crate::model::WorkloadStep;
use crate::runner::words::count;

const WIDTH: usize = 150;

/// A line for each client of each round, in at most `room` lines if that is given. Escaped.
pub(super) fn tell(steps: &[WorkloadStep], room: Option<usize>) -> String {
    if steps.is_empty() {
        return String::new();
    }
    let mut rounds: Vec<Vec<(&str, Vec<&str>)>> = Vec::new();
    for round in steps.chunk_by(|a, b| a.round == b.round) {
        let mut actors: Vec<(&str, Vec<&str>)> = Vec::new();
        for step in round {
            match actors.iter_mut().find(|(who, _)| *who == step.who) {
                Some((_, texts)) => texts.push(&step.text),
                None => actors.push((&step.who, vec![&step.text])),
            }
        }
        actors.sort_by_key(|&(who, _)| (who.len(), who));
        match (rounds.last_mut().map(Vec::as_mut_slice), &mut actors[..]) {
            (Some([(before, earlier)]), [(who, texts)]) if before == who => earlier.append(texts),
            _ => rounds.push(actors),
        }
    }
    let mut lines = Vec::new();
    for (number, actors) in rounds.iter().enumerate() {
        for (place, (who, texts)) in actors.iter().enumerate() {
            let lead = match (number, place) {
                (0, 0) => "first",
                (_, 0) => "then",
                _ => "  and",
            };
            let width = if room.is_some() { WIDTH } else { usize::MAX };
            lines.push(format!("    {lead:<5}  {}\n", clip(&format!("{who}: {}", texts.join("; ")), width)));
        }
    }
    if let Some(room) = room.filter(|&room| lines.len() >= room) {
        let left_out = lines.drain(..lines.len() + 2 - room).count() as u64;
        lines.insert(0, format!("{DIM}    ({} before these; the timeline has them){DIM:#}\n", count(left_out, "line")));
    }
    let calls = count(steps.iter().map(|step| step.calls).sum(), "call");
    format!("  {BOLD}the workload, of {calls}{BOLD:#}\n{}", lines.concat())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::text::plain;

    fn steps(lines: &[(u64, &str, &str)]) -> Vec<WorkloadStep> {
        let step = |&(round, who, text): &(u64, &str, &str)| WorkloadStep {
            round,
            who: who.to_owned(),
            calls: 1,
            text: text.to_owned(),
        };
        lines.iter().map(step).collect()
    }

    #[test]
    fn each_client_of_a_round_has_a_line() {
        let told = steps(&[(0, "a", "x"), (1, "a", "y"), (2, "b", "z\u{1b}"), (2, "a", "x"), (2, "b", "y")]);
        let told = plain(&tell(&told, Some(9)));
        let lines = Vec::from_iter(told.lines());
        assert_eq!(lines[..3], ["  the workload, of 5 calls", "    first  a: x; y", "    then   a: x"]);
        assert!(lines[3].starts_with("      and  b: z\\") && lines[3].ends_with("; y"), "{told}");
    }

    #[test]
    fn a_long_one_keeps_its_end() {
        let long = steps(&Vec::from_iter((0..20).map(|round| (round, ["a", "b"][round as usize % 2], "x"))));
        let told = plain(&tell(&long, Some(5)));
        assert_eq!(told.lines().count(), 5);
        assert!(told.contains("(17 lines before these"), "{told}");
        assert_eq!(tell(&long, None).lines().count(), 21);
    }
}
