//! A summary of measured values that is small, and the same in whatever order it is merged.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Counts values rounded to three significant digits, and keeps the extremes exactly.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Histogram {
    pub min: f64,
    pub max: f64,
    /// Keyed by the rounded value in scientific notation.
    pub counts: BTreeMap<String, u64>,
}

impl Histogram {
    /// Adds a finite value.
    pub fn record(&mut self, value: f64) {
        self.widen(value, value);
        *self.counts.entry(format!("{value:.2e}")).or_default() += 1;
    }

    pub fn merge(&mut self, other: &Histogram) {
        if !other.counts.is_empty() {
            self.widen(other.min, other.max);
        }
        for (value, count) in &other.counts {
            let total = self.counts.entry(value.clone()).or_default();
            *total = total.saturating_add(*count);
        }
    }

    /// The least value that at least this share of the values do not exceed.
    pub fn quantile(&self, share: f64) -> f64 {
        let parse = |(value, &count): (&String, &u64)| Some((value.parse().ok()?, count as f64));
        let mut buckets: Vec<(f64, f64)> = self.counts.iter().filter_map(parse).collect();
        buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut left = share * buckets.iter().map(|bucket| bucket.1).sum::<f64>();
        let found = buckets.iter().find(|(_, count)| {
            left -= count;
            left <= 0.0
        });
        found.map_or(self.max, |bucket| bucket.0.max(self.min).min(self.max))
    }

    fn widen(&mut self, min: f64, max: f64) {
        let first = self.counts.is_empty();
        self.min = if first { min } else { self.min.min(min) };
        self.max = if first { max } else { self.max.max(max) };
    }
}

#[cfg(test)]
mod tests {
    use super::Histogram;

    fn of(values: impl Iterator<Item = i32>) -> Histogram {
        let mut histogram = Histogram::default();
        values.for_each(|value| histogram.record(f64::from(value)));
        histogram
    }

    #[test]
    fn merged_halves_equal_the_whole() {
        let mut merged = of(40..101);
        merged.merge(&of(1..40));
        assert_eq!(merged, of(1..101));
        assert_eq!((merged.min, merged.quantile(0.5), merged.quantile(0.95), merged.max), (1.0, 50.0, 95.0, 100.0));
    }
}
