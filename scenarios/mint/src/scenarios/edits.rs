//! The edits that operators make, sensible and otherwise.

use std::time::Duration;

use rerace::Sim;

use crate::system::{Flag, Flags};
use crate::world::{Edit, ROUTABLE, Server};

pub fn set(flag: Flag, text: &str) -> Edit {
    vec![(flag, Some(text.to_owned()))]
}

pub fn other_kind(stored: &Flags) -> Edit {
    set(Flag::Kind, if stored.get(&Flag::Kind).is_some_and(|kind| kind == "runOpsId") { "cuid" } else { "runOpsId" })
}

/// Saves by the API or by the page, as the seed picks. Only the page can delete.
pub async fn save_by_either_route(sim: &Sim, server: Server<'_>, edit: Edit, page_open_for: Duration) {
    if edit.iter().any(|(_, text)| text.is_none()) || sim.pick("saved by", &["API", "page"]) == 1 {
        server.page(edit, page_open_for).await;
    } else {
        server.api(edit).await;
    }
}

/// Makes an edit of the stored flags, given also the words of the stored list.
type Editor = fn(&Flags, &[&str]) -> Edit;

const EDITS: [(&str, Editor); 14] = [
    ("add a shard", |_, listed| {
        let unlisted = ROUTABLE.split(',').find(|key| !listed.contains(key));
        list(listed.iter().copied().chain(unlisted))
    }),
    ("remove a shard", |_, listed| list(listed.iter().copied().skip(1))),
    ("flip the mint kind", |stored, _| other_kind(stored)),
    ("flip both groups", |stored, _| [other_kind(stored), set(Flag::List, "b,d,e")].concat()),
    ("save the list unchanged", |_, listed| list(listed.iter().copied())),
    ("retype the list", |_, listed| list(listed.iter().rev().chain(listed.first()).copied())),
    ("revert the list", |stored, _| set(Flag::List, stored.get(&Flag::ListPrev).map_or("a", String::as_str))),
    ("list a shard that does not exist", |_, listed| list(listed.iter().copied().chain(["x"]))),
    ("empty the list", |_, _| set(Flag::List, "")),
    ("delete the list", |_, _| vec![(Flag::List, None)]),
    ("delete the mint kind and a locked flag", |_, _| vec![(Flag::Kind, None), (Flag::WorkerGroup, None)]),
    ("toggle the override", |stored, _| {
        vec![(Flag::Override, (!stored.contains_key(&Flag::Override)).then(|| "a".to_owned()))]
    }),
    ("forge a stamp", |_, _| {
        [set(Flag::List, "c,e"), set(Flag::ListPrev, "f"), set(Flag::ListFlippedAt, "2001-01-01T00:00:00Z")].concat()
    }),
    ("mistype a key", |_, listed| list(listed.iter().copied().chain(["legacy"]))),
];

fn list<'a>(keys: impl Iterator<Item = &'a str>) -> Edit {
    set(Flag::List, &keys.collect::<Vec<_>>().join(", "))
}

/// One of [`EDITS`], as the seed picks.
pub fn any_edit(sim: &Sim, stored: &Flags) -> Edit {
    let words = stored.get(&Flag::List).into_iter().flat_map(|list| list.split(','));
    let listed: Vec<_> = words.map(str::trim).filter(|word| !word.is_empty()).collect();
    sim.pick_value("edit", &EDITS)(stored, &listed)
}
