//! The generator that proposals are drawn from. Only integers are used, so that every machine draws the same.

/// SplitMix64.
pub(super) struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// Uniform in `first..=last`.
    pub fn between(&mut self, first: u64, last: u64) -> u64 {
        first + ((u128::from(self.bits()) * (u128::from(last - first) + 1)) >> 64) as u64
    }

    /// In `first..=last`, with each power of two about as likely as another. `first` is at least 1.
    pub fn magnitude(&mut self, first: u64, last: u64) -> u64 {
        let power = 1 << self.between(first.ilog2().into(), last.ilog2().into());
        self.between(first.max(power), last.min(power + (power - 1)))
    }

    pub fn percent(&mut self, chance: u64) -> bool {
        self.between(0, 99) < chance
    }

    pub fn one_of<T: Copy>(&mut self, values: &[T]) -> T {
        values[self.between(0, values.len() as u64 - 1) as usize]
    }
}
