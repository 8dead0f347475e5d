//! The comments that people add to a seed file, and what each belongs to, so that a rewrite can keep them.

use std::collections::BTreeMap;

use toml::de::{DeTable, DeValue};
use toml_edit::{Array, Decor, DocumentMut, Item, RawString, Table, Value};

use super::SeedFile;
use crate::model::Key;

/// The comments of one key or one choice. Each string begins with `#`, and has no line break.
#[derive(Debug, Default)]
pub(super) struct Attached {
    pub above: Vec<String>,
    /// At the end of its line.
    pub beside: Option<String>,
}

/// Every comment in a file.
#[derive(Debug, Default)]
pub(super) struct Comments {
    /// Before the first key, with the empty lines among them.
    pub head: String,
    pub keys: BTreeMap<String, Attached>,
    pub choices: BTreeMap<Key, Attached>,
    /// After the bracket that opens the list of choices.
    pub list_start: Option<String>,
    /// On lines of their own before the bracket that closes it.
    pub list_end: Vec<String>,
    /// After the last key.
    pub tail: Vec<String>,
}

impl Comments {
    /// `file` is what `text` was read as.
    pub fn of(text: &str, file: &SeedFile) -> Comments {
        let is_head = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with('#');
        let head: String = text.split_inclusive('\n').take_while(is_head).collect();
        let parsed = quote_large_numbers(&text[head.len()..]).parse::<DocumentMut>();
        let mut comments = Comments { head, ..Comments::default() };
        let Ok(document) = parsed else { return comments };
        let mut choices = Vec::new();
        for (name, item) in document.iter() {
            let mut attached = of_entry(&document, name);
            match item {
                Item::Value(Value::Array(list)) => choices = comments.read_list(list),
                Item::ArrayOfTables(tables) => choices = tables.iter().map(of_table).collect(),
                Item::Table(table) => attached = of_table(table),
                _ => {}
            }
            comments.keys.insert(name.to_owned(), attached);
        }
        comments.choices = file.choices.iter().flatten().map(|choice| choice.key.clone()).zip(choices).collect();
        comments.tail = lines(Some(document.trailing()));
        comments
    }

    /// Notes the comments at the list's two ends, and returns those of each entry.
    fn read_list(&mut self, list: &Array) -> Vec<Attached> {
        let mut entries: Vec<Attached> = Vec::new();
        // The gap before an entry begins on the line of the one before, or of the opening bracket.
        let mut gap = String::new();
        for entry in list.iter().map(Some).chain([None]) {
            gap +=
                entry.map_or(Some(list.trailing()), |it| it.decor().prefix()).and_then(RawString::as_str).unwrap_or("");
            let (same_line, later) = gap.split_once('\n').unwrap_or_default();
            *entries.last_mut().map_or(&mut self.list_start, |last| &mut last.beside) = comments_in(same_line).pop();
            let above = comments_in(later);
            match entry {
                Some(entry) => {
                    entries.push(Attached { above, beside: None });
                    gap = entry.decor().suffix().and_then(RawString::as_str).unwrap_or("").to_owned();
                }
                None => self.list_end = above,
            }
        }
        entries
    }
}

/// The comments around one `key = value` line.
fn of_entry(table: &Table, name: &str) -> Attached {
    let above = lines(table.key(name).and_then(|key| key.leaf_decor().prefix()));
    let beside = lines(table.get(name).and_then(Item::as_value).map(Value::decor).and_then(Decor::suffix)).pop();
    Attached { above, beside }
}

/// A table of several lines is rewritten as one, so all its comments go above that.
fn of_table(table: &Table) -> Attached {
    let header = [table.decor().prefix(), table.decor().suffix()].into_iter().flat_map(lines);
    let inner =
        table.iter().map(|(name, _)| of_entry(table, name)).flat_map(|it| it.above.into_iter().chain(it.beside));
    Attached { above: header.chain(inner).collect(), beside: None }
}

fn lines(gap: Option<&RawString>) -> Vec<String> {
    comments_in(gap.and_then(RawString::as_str).unwrap_or(""))
}

fn comments_in(gap: &str) -> Vec<String> {
    gap.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).collect()
}

/// A seed may be written bare up to `u64::MAX`, and `toml_edit` refuses what is above `i64::MAX`.
fn quote_large_numbers(text: &str) -> String {
    let Ok(root) = DeTable::parse(text) else { return text.to_owned() };
    let (mut unseen, mut spans) = (Vec::from_iter(root.get_ref().values()), Vec::new());
    while let Some(value) = unseen.pop() {
        match value.get_ref() {
            DeValue::Integer(it) if i64::from_str_radix(it.as_str(), it.radix()).is_err() => spans.push(value.span()),
            DeValue::Array(list) => unseen.extend(list.iter()),
            DeValue::Table(table) => unseen.extend(table.values()),
            _ => {}
        }
    }
    let mut cuts: Vec<usize> = spans.iter().flat_map(|span| [span.start, span.end]).chain([0, text.len()]).collect();
    cuts.sort_unstable();
    cuts.windows(2).map(|piece| &text[piece[0]..piece[1]]).collect::<Vec<_>>().join("\"")
}
