//! The decisions that one node makes under one label.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::model::{Class, Key};

/// A generator that depends on these values alone. ChaCha's output is fixed across platforms and crate versions.
pub(crate) fn generator(seed: u64, salt: u64, purpose: &str, subject: u64) -> ChaCha8Rng {
    let mut key = [0; 32];
    for (bytes, word) in key.chunks_exact_mut(8).zip([seed, salt, xxh3_64(purpose.as_bytes()), subject]) {
        bytes.copy_from_slice(&word.to_le_bytes());
    }
    ChaCha8Rng::from_seed(key)
}

/// The draws that strategies make.
pub(super) trait Draw: RngCore {
    /// Uniform in `0..=last`.
    fn up_to(&mut self, last: u64) -> u64 {
        ((u128::from(self.next_u64()) * (u128::from(last) + 1)) >> 64) as u64
    }

    fn chance(&mut self, probability: f64) -> bool {
        f64::from(self.next_u32()) < probability * 4_294_967_296.0
    }

    fn one_of<T: Copy>(&mut self, values: &[T]) -> T {
        values[self.up_to(values.len() as u64 - 1) as usize]
    }

    /// An index, in proportion to its weight. `None` if none has any.
    fn weighted(&mut self, weights: &[f64]) -> Option<usize> {
        let mut left = weights.iter().sum::<f64>() * f64::from(self.next_u32()) / 4_294_967_296.0;
        weights.iter().position(|&weight| {
            left -= weight;
            left < 0.0
        })
    }
}

impl Draw for ChaCha8Rng {}

/// Each stream draws from its own generator, so a new choice in one place does not reshuffle the others.
pub(crate) struct Stream {
    pub node: String,
    pub class: Class,
    pub label: String,
    /// Of the node and the label.
    pub hash: u64,
    /// The number of the decision being made, or to be made next.
    pub occurrence: u64,
    /// Some answer has not been the quiet one.
    pub is_used: bool,
    /// The occurrence at which a search means to preempt.
    pub(super) planned: Option<u64>,
    generator: Option<Box<ChaCha8Rng>>,
}

impl Stream {
    pub fn new(node: &str, class: Class, label: &str) -> Stream {
        let hash = Stream::hash_of(node, label);
        Stream {
            node: node.to_owned(),
            class,
            label: label.to_owned(),
            hash,
            occurrence: 0,
            is_used: false,
            planned: None,
            generator: None,
        }
    }

    /// Forgets its decisions so far.
    pub fn restart(&mut self) {
        (self.occurrence, self.is_used, self.planned, self.generator) = (0, false, None, None);
    }

    pub fn hash_of(node: &str, label: &str) -> u64 {
        xxh3_64_with_seed(label.as_bytes(), xxh3_64(node.as_bytes()))
    }

    pub fn key(&self) -> Key {
        Key { node: self.node.clone(), label: self.label.clone(), occurrence: self.occurrence }
    }

    #[inline]
    pub(super) fn generator(&mut self, seed: u64, salt: u64) -> &mut ChaCha8Rng {
        #[cold]
        fn first(seed: u64, salt: u64, hash: u64) -> Box<ChaCha8Rng> {
            Box::new(generator(seed, salt, "choices", hash))
        }
        self.generator.get_or_insert_with(|| first(seed, salt, self.hash))
    }
}
