//! Frames as lines of text, with the source itself where it is at hand.

use std::collections::BTreeMap;
use std::path::Path;

use super::wording::clip;
use crate::model::{Frame, Secrets, short_path};
use crate::report::files;

const WIDEST_SOURCE: usize = 100;
const WIDEST_NAME: usize = 120;
const LIMIT_MIB: u64 = 8;

/// The files that have been read.
#[derive(Default)]
pub(super) struct Sources(BTreeMap<String, Source>);

struct Source {
    /// As a panic would name it.
    name: String,
    /// Empty if it cannot be read.
    lines: Vec<String>,
}

impl Source {
    fn read(file: &str) -> Source {
        let path = Path::new(file);
        let mut text = path.is_file().then(|| files::read(path, LIMIT_MIB).ok()).flatten().unwrap_or_default();
        Secrets::none().hide(&mut text);
        let workspace =
            path.ancestors().skip(1).find(|folder| !folder.ends_with("..") && folder.join("Cargo.lock").is_file());
        let name = match workspace.and_then(|workspace| path.strip_prefix(workspace).ok()) {
            Some(within) if short_path(file) == file => within.to_string_lossy().into_owned(),
            _ => short_path(file).to_owned(),
        };
        Source { name, lines: text.lines().map(String::from).collect() }
    }

    fn line(&self, number: u32) -> Option<&str> {
        self.lines.get((number as usize).checked_sub(1)?).map(|line| line.trim())
    }
}

impl Sources {
    fn get(&mut self, file: &str) -> &Source {
        self.0.entry(file.to_owned()).or_insert_with(|| Source::read(file))
    }

    /// As in `src/bank.rs:7`, or without debug information the function's name. Escaped.
    pub fn place(&mut self, frame: &Frame) -> String {
        match &frame.line {
            Some((file, 0)) => clip(&self.get(file).name, WIDEST_NAME),
            Some((file, line)) => format!("{}:{line}", clip(&self.get(file).name, WIDEST_NAME)),
            None => clip(&frame.function, WIDEST_NAME),
        }
    }

    /// As in `src/bank.rs:7 in transfer | let mut from = a.lock();`. Escaped.
    pub fn describe(&mut self, frame: &Frame) -> String {
        let mut text = self.place(frame);
        let Some((file, line)) = &frame.line else { return text };
        if let Some(name) = frame.function.rsplit("::").find(|part| !part.starts_with('{') && !part.is_empty()) {
            text += &format!(" in {}", clip(name, WIDEST_NAME));
        }
        if let Some(source) = self.get(file).line(*line) {
            text += &format!(" | {}", clip(source, WIDEST_SOURCE));
        }
        text
    }

    /// The lines that follow a frame's, up to this one, without those that only close a block. Escaped.
    pub fn following(&mut self, frame: &Frame, last: u32) -> Vec<String> {
        let Some((file, first)) = &frame.line else { return Vec::new() };
        let source = self.get(file);
        let lines = (first + 1..=last).filter_map(|number| Some((number, source.line(number)?)));
        let lines = lines.filter(|(_, line)| line.contains(char::is_alphanumeric) && !line.starts_with("//"));
        lines.map(|(number, line)| format!("{number:>6} | {}", clip(line, WIDEST_SOURCE))).collect()
    }
}
