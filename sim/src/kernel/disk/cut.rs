//! A power cut: choosing what is lost, undoing it, and telling of it.
//!
//! Each loss is a choice whose quiet answer keeps the thing. Names come first. Then, for each file in the order of its
//! path: all that is unsynced of it, or else some changes of length, whole writes, and sectors of the other writes.

use std::collections::BTreeSet;

use super::Storage;
use super::data::{SECTOR, Shape, Unsynced};
use crate::kernel::files::{InodeId, Tree};
use crate::kernel::ids::NodeId;
use crate::kernel::run::Run;
use crate::model::source::{Ask, Odds};
use crate::model::{Class, EventKind};

/// A longer write tears into this many pieces, and not sector by sector.
const MOST_PIECES: usize = 64;

const COMMIT_UNDONE: &str = "a power cut undid the removal of a journal, which is how SQLite commits in its default \
    mode. It syncs that removal only under synchronous = EXTRA, so a real disk may undo the commit too";

/// Makes one cut's choices, and tells of its losses.
struct Cut<'k> {
    run: &'k mut Run,
    node: NodeId,
}

impl Cut<'_> {
    fn odds(&mut self, odds: Odds) -> f64 {
        self.run.odds(odds)
    }

    /// How much of something is lost, up to `most`.
    fn loses(&mut self, what: &str, chance: f64, most: u64) -> u64 {
        self.run.choose(self.node, Class::Scenario, &format!("power cut loses {what}"), &Ask::Loss { chance, most })
    }

    fn tell(&mut self, text: &str, step: u64) {
        self.run.say(self.node, EventKind::Fault, Some(step), &format!("power cut: {text} at step {step}"));
    }

    fn file(&mut self, tree: &mut Tree, file: InodeId, unsynced: &Unsynced, chance: f64) {
        let title = &tree.title(file);
        let changes = unsynced.length_changes();
        let whole = unsynced.shape(0);
        if changes == 0 && unsynced.at_stake(&whole, &mut |range| tree.bytes(file, range)).is_empty() {
            return;
        }
        let is_all_lost = self.loses(&format!("all that is unsynced of {title}"), chance, 1) == 1;
        let chance = self.odds(Odds::Lengths);
        let shape = unsynced.shape(if is_all_lost {
            changes
        } else {
            self.loses(&format!("changes to the length of {title}"), chance, changes)
        });
        self.tell_of_length(&shape, whole.length, title);

        let writes = unsynced.at_stake(&shape, &mut |range| tree.bytes(file, range));
        let (chance, mut lost) = (self.odds(Odds::Writes(writes.len())), BTreeSet::new());
        for (step, sectors) in writes {
            let is_whole = is_all_lost || self.loses(&format!("a write to {title}"), chance, 1) == 1;
            let sectors = if is_whole { sectors } else { self.tear(&sectors, title, chance) };
            for run in sectors.chunk_by(|one, next| one + 1 == *next) {
                let (start, end) = (run[0] * SECTOR, shape.stale_from.min((run[run.len() - 1] + 1) * SECTOR));
                self.tell(&format!("lost {} at {start} of {title}, written", bytes(end - start)), step);
            }
            lost.extend(sectors);
        }
        if shape.first_lost.is_some() || !lost.is_empty() {
            let repaired = tree.edit(file, |content, machine| {
                unsynced
                    .repairs(&shape, &lost)
                    .iter()
                    .try_for_each(|(at, bytes)| content.write(machine, *at, bytes))?;
                content.set_length(machine, shape.length)
            });
            repaired.expect("the run's own memory can be written");
        }
    }

    fn tell_of_length(&mut self, &Shape { length, first_lost, stale_from, .. }: &Shape, before: u64, title: &str) {
        let text = match before.checked_sub(length).filter(|_| stale_from == length) {
            Some(0) => return,
            Some(gone) => format!("lost {} at {length} of {title}, written", bytes(gone)),
            None => format!("{title} has its {} again from before the call", bytes(length)),
        };
        first_lost.into_iter().for_each(|step| self.tell(&text, step));
    }

    /// The sectors that are lost of a write that is not lost whole.
    fn tear(&mut self, sectors: &[u64], title: &str, chance: f64) -> Vec<u64> {
        let pieces = Vec::from_iter(sectors.chunks(sectors.len().div_ceil(MOST_PIECES)));
        let chance = self.odds(Odds::Tearing { chance, pieces: pieces.len() });
        let is_lost = |piece: &&[u64]| {
            sectors.len() > 1 && self.loses(&format!("sector {} of {title}", piece[0]), chance, 1) == 1
        };
        pieces.into_iter().filter(is_lost).flatten().copied().collect()
    }
}

fn bytes(count: u64) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}

impl Storage<'_> {
    /// Leaves the node's files as its disk might have them. All that is left is then synced.
    pub fn cut_power(&mut self, node: NodeId) {
        let (tree, Some(disk)) = (&mut *self.tree, self.disks.all.get_mut(&node)) else { return };
        let mut cut = Cut { run: self.sched.run, node };

        let chance = cut.odds(Odds::Names(disk.journal.len()));
        for (description, step) in disk.journal.cut(tree, |change| cut.loses(change, chance, 1) == 1) {
            cut.tell(&format!("undid {description}, made"), step);
            if description.starts_with("the removal of ") && description.ends_with("-journal") {
                cut.run.findings.notice(COMMIT_UNDONE);
            }
        }

        let reachable = |(file, unsynced)| Some((tree.path(file)?, file, unsynced));
        let mut files = Vec::from_iter(std::mem::take(&mut disk.unsynced).into_iter().filter_map(reachable));
        files.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        let chance = cut.odds(Odds::WholeFiles);
        for (_, file, unsynced) in files {
            cut.file(tree, file, &unsynced, chance);
        }
    }
}
