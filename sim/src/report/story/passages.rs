//! A scene's passages as text, in as many lines as there is room for.

use super::sources::Sources;
use super::table::{BOLD, DIM};
use super::wording::clip;
use crate::model::{Remark, Scene};

const WIDTH: usize = 150;
/// The frames beyond this rank are shown only where there is no limit.
const WORTH_A_LINE: u8 = 4;
/// The rank, within its remark, of the lines for which a lock is held.
const SECTION: u8 = 1;
/// What is added to the rank of a line that its passage already has.
const REPEATED: u8 = 2;
/// A report says so if it has left out a remark of this rank or below.
const NOTICED: u8 = 1;
const NO_LINES: &str = "for source lines, build with debug = \"line-tables-only\" or more";

/// A line of a passage.
struct Piece {
    text: String,
    rank: u8,
    passage: usize,
    is_remark: bool,
}

/// A remark's words and all its frames, one to a line, each with its rank within the remark. Escaped.
pub(super) fn lines_of(remark: &Remark, sources: &mut Sources) -> Vec<(String, u8)> {
    let mut lines = vec![(clip(&remark.words, WIDTH), 0)];
    for (at, shown) in remark.frames.iter().enumerate() {
        lines.push((format!("    {}", sources.describe(&shown.frame)), shown.rank));
        let section = remark.until_line.filter(|_| at == 0).map(|last| sources.following(&shown.frame, last));
        lines.extend(section.into_iter().flatten().map(|line| (format!("    {line}"), SECTION.max(shown.rank))));
    }
    lines
}

/// At most `room` lines, or with `None` all of them.
pub(super) fn tell(scene: &Scene, room: Option<usize>) -> String {
    let (mut sources, mut pieces) = (Sources::default(), Vec::new());
    for (passage, remark) in
        scene.passages.iter().enumerate().flat_map(|(at, it)| it.remarks.iter().map(move |it| (at, it)))
    {
        let lines =
            lines_of(remark, &mut sources).into_iter().filter(|&(_, rank)| room.is_none() || rank <= WORTH_A_LINE);
        for (at, (line, rank)) in lines.enumerate() {
            let text = format!("    {line}\n");
            let is_repeated = rank > 0 && pieces.iter().any(|it: &Piece| it.passage == passage && it.text == text);
            let rank = rank + remark.rank + if is_repeated { REPEATED } else { 0 };
            pieces.push(Piece { text, rank, passage, is_remark: at == 0 });
        }
    }
    let frames = || scene.passages.iter().flat_map(|it| &it.remarks).flat_map(|remark| &remark.frames);
    let lacks_lines = frames().next().is_some() && frames().all(|shown| shown.frame.line.is_none());
    let height = |pieces: &[Piece]| {
        let titles = pieces.chunk_by(|a, b| a.passage == b.passage).count();
        titles + pieces.len()
    };
    let mut left_out = 0;
    while let Some(room) = room
        && height(&pieces) + usize::from(lacks_lines || left_out > 0) > room
        && let Some(worst) = (0..pieces.len()).max_by_key(|&at| (pieces[at].rank, !is_essential(&pieces, at)))
    {
        // A remark goes with its last frame.
        let start = if is_essential(&pieces, worst) { remark_of(&pieces, worst) } else { worst };
        let end = if pieces[start].is_remark { end_of_remark(&pieces, start) } else { worst + 1 };
        left_out += pieces.drain(start..end).filter(|piece| piece.is_remark && piece.rank <= NOTICED).count();
    }

    let mut text = String::new();
    for passage in pieces.chunk_by(|a, b| a.passage == b.passage) {
        text += &format!("  {BOLD}{}{BOLD:#}\n", clip(&scene.passages[passage[0].passage].title, WIDTH));
        text.extend(passage.iter().map(|piece| piece.text.as_str()));
    }
    let more = (left_out > 0).then(|| format!("{left_out} more; the timeline has them all"));
    let footnotes = Vec::from_iter(more.into_iter().chain(lacks_lines.then(|| NO_LINES.to_owned())));
    if !footnotes.is_empty() && !text.is_empty() {
        text += &format!("{DIM}  ({}){DIM:#}\n", footnotes.join("; "));
    }
    text
}

fn remark_of(pieces: &[Piece], at: usize) -> usize {
    pieces[..=at].iter().rposition(|piece| piece.is_remark).expect("a frame follows its remark")
}

fn end_of_remark(pieces: &[Piece], start: usize) -> usize {
    (start + 1..pieces.len()).find(|&at| pieces[at].is_remark).unwrap_or(pieces.len())
}

/// Whether the piece is a remark's words, or a frame that those cannot do without.
fn is_essential(pieces: &[Piece], at: usize) -> bool {
    pieces[at].rank == pieces[remark_of(pieces, at)].rank
}
