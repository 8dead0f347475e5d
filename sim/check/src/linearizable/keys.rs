//! Splits a history by the keys that its calls touch.

use std::collections::BTreeMap;

use super::{History, Model};

/// A new key is compared with every earlier one, in case equal keys are shown differently. That is quadratic, so it ends
/// after this many keys unless it has found such a pair.
const COMPARED_KEYS: usize = 2_000;

/// The operations on one key, by their places in the history.
pub(super) struct Part {
    pub key: Option<String>,
    pub indices: Vec<usize>,
}

pub(super) fn split<M: Model>(History { model, operations, .. }: &History<M>) -> Vec<Part> {
    let mut parts: Vec<Part> = Vec::new();
    let mut by_text: BTreeMap<Option<String>, Vec<usize>> = BTreeMap::new();
    let mut has_aliases = false;
    for (index, operation) in operations.iter().enumerate().filter(|(_, operation)| !operation.discarded) {
        let key = model.key(&operation.call);
        let is_same = |part: usize| model.same_key(&operations[parts[part].indices[0]].call, &operation.call);
        let alike = by_text.entry(key.clone()).or_default();
        let part = alike.iter().copied().find(|&part| is_same(part) != Some(false)).unwrap_or_else(|| {
            let compared = if has_aliases || parts.len() < COMPARED_KEYS { parts.len() } else { 0 };
            let alias = (0..compared).map_while(is_same).position(|is_same| is_same);
            has_aliases |= alias.is_some();
            alike.push(alias.unwrap_or(parts.len()));
            alias.unwrap_or(parts.len())
        });
        match parts.get_mut(part) {
            Some(part) => part.indices.push(index),
            None => parts.push(Part { key, indices: vec![index] }),
        }
    }
    assert!(
        by_text.len() < 2 || !by_text.contains_key(&None),
        "the model gives a key to some calls and none to others; it must give one to all, or to none"
    );
    parts
}
