//! Which seeds a sweep runs: ranges, shards, and what was covered in the end.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{parse_number, parse_seed};

/// The seeds from `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Seeds {
    pub start: u64,
    /// `None` leaves it to the scenario's count, or to the time allowed.
    pub end: Option<u64>,
}

impl Seeds {
    /// The range with an end: its own, or the one that gives it `count` seeds.
    pub fn or_count(self, count: u64) -> Seeds {
        Seeds { end: self.end.or(Some(self.start.saturating_add(count))), ..self }
    }
}

impl FromStr for Seeds {
    type Err = String;

    fn from_str(text: &str) -> Result<Seeds, String> {
        let (start, end) = text.split_once("..").ok_or("expected a range, such as 0..1000, or 7..8 for one seed")?;
        let start = if start.trim().is_empty() { 0 } else { parse_seed(start)? };
        let end = match end.trim() {
            "" => return Ok(Seeds { start, end: None }),
            end if end.starts_with('=') => return Err("write A..B, which leaves out B".to_owned()),
            end => match end.strip_prefix('+') {
                Some(count) => {
                    let count = parse_number(count).ok_or_else(|| format!("{count:?} is not a count of seeds"))?;
                    start.checked_add(count).ok_or_else(|| format!("the range goes beyond {}", u64::MAX))?
                }
                None => parse_seed(end)?,
            },
        };
        match end.checked_sub(start) {
            None => Err(format!("the range is reversed: it starts at {start} and ends at {end}")),
            Some(0) => Err("the range is empty, since A..B leaves out B".to_owned()),
            Some(_) => Ok(Seeds { start, end: Some(end) }),
        }
    }
}

/// One of `count` machines. It runs the seeds that leave `index` when divided by `count`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Shard {
    pub index: u64,
    pub count: u64,
}

impl Shard {
    pub const WHOLE: Shard = Shard { index: 0, count: 1 };

    fn new(index: u64, count: u64) -> Result<Shard, String> {
        match count {
            0 => Err("there must be at least one shard".to_owned()),
            _ if index >= count => Err(format!("shards count from 0, so the last of {count} is {}/{count}", count - 1)),
            _ => Ok(Shard { index, count }),
        }
    }

    /// The shard that `RERACE_SHARD`, a Kubernetes Indexed Job or a Slurm array gives this process.
    pub fn from_environment(variable: impl Fn(&str) -> Option<String>) -> Result<Shard, String> {
        if let Some(text) = variable("RERACE_SHARD") {
            return text.parse().map_err(|cause| format!("RERACE_SHARD={text}: {cause}"));
        }
        let number = |name: &str| {
            variable(name)
                .map(|text| parse_number(&text).ok_or(format!("{name}={text}: expected a number")))
                .transpose()
        };
        if let Some(index) = number("JOB_COMPLETION_INDEX")? {
            let count = number("RERACE_SHARD_COUNT")?.ok_or(
                "JOB_COMPLETION_INDEX is set, but Kubernetes does not say how many shards there are; \
                 set RERACE_SHARD_COUNT to the Job's completions, or RERACE_SHARD=0/1 to run every seed",
            )?;
            return Shard::new(index, count).map_err(|cause| format!("JOB_COMPLETION_INDEX={index}: {cause}"));
        }
        let (Some(task), Some(count)) = (number("SLURM_ARRAY_TASK_ID")?, number("SLURM_ARRAY_TASK_COUNT")?) else {
            return Ok(Shard::WHOLE);
        };
        let first = number("SLURM_ARRAY_TASK_MIN")?.unwrap_or(0);
        let place = |task: u64, step| task.checked_sub(first)?.checked_div(step);
        let step = number("SLURM_ARRAY_TASK_STEP")?.unwrap_or(1);
        let even = number("SLURM_ARRAY_TASK_MAX")?.is_none_or(|last| place(last, step) == count.checked_sub(1));
        let shard = place(task, step).filter(|_| even).and_then(|index| Shard::new(index, count).ok());
        shard.ok_or_else(|| "the Slurm array's task ids are not evenly spaced; set RERACE_SHARD=I/N".to_owned())
    }

    pub fn has(self, seed: u64) -> bool {
        seed % self.count == self.index
    }

    /// This shard's share of the seeds.
    pub fn share(self, seeds: Seeds) -> Stride {
        let (index, count, start) = (u128::from(self.index), u128::from(self.count), u128::from(seeds.start));
        let first = u64::try_from(start + (index + count - start % count) % count).unwrap_or(u64::MAX);
        Stride { start: first, end: seeds.end.unwrap_or(u64::MAX).max(first), step: self.count }
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Shard, String> {
        let numbers = text.split_once('/').and_then(|(index, count)| parse_number(index).zip(parse_number(count)));
        let (index, count) = numbers.ok_or("expected I/N, such as 0/4")?;
        Shard::new(index, count)
    }
}

impl TryFrom<String> for Shard {
    type Error = String;

    fn try_from(text: String) -> Result<Shard, String> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> String {
        shard.to_string()
    }
}

impl Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

/// Every `step`th seed from `start`, up to but not including `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Stride {
    pub start: u64,
    pub end: u64,
    pub step: u64,
}

impl Stride {
    pub fn len(self) -> u64 {
        self.end.saturating_sub(self.start).div_ceil(self.step.max(1))
    }

    pub fn seeds(self) -> impl DoubleEndedIterator<Item = u64> + Send {
        (0..self.len()).map(move |place| self.start + place * self.step)
    }

    /// Its first `count` seeds. The result ends at the first seed left out, if there is one.
    pub fn first(self, count: u64) -> Stride {
        Stride { end: self.end.min(self.start.saturating_add(count.saturating_mul(self.step))), ..self }
    }

    /// What is left without its first `count` seeds.
    pub fn after(self, count: u64) -> Stride {
        Stride { start: self.first(count).end, ..self }
    }

    /// What all the shards of a range covered: the part with no gap, then whatever some of them ran beyond it.
    pub fn join(start: u64, shards: &[Stride]) -> Vec<Stride> {
        let end = shards.iter().map(|shard| shard.end).min().unwrap_or(start);
        let beyond = shards.iter().map(|&shard| shard.after(Stride { end, ..shard }.len()));
        [Stride { start, end, step: 1 }].into_iter().chain(beyond).filter(|stride| stride.len() > 0).collect()
    }
}

impl Display for Stride {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.start, self.end)?;
        if self.step == 1 { Ok(()) } else { write!(f, " in steps of {}", self.step) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ranges_take_decimal_hex_counts_and_commit_hashes() {
        let range = |text: &str| text.parse::<Seeds>().map(|seeds| (seeds.start, seeds.end));
        assert_eq!(range("0x10..1_000"), Ok((16, Some(1000))));
        assert_eq!(range("..5"), Ok((0, Some(5))));
        assert_eq!(range("1234567.."), Ok((1_234_567, None)));
        assert_eq!(range("907f9c9..+2"), Ok((0x9_07f9_c900_0000, Some(0x9_07f9_c900_0002))));
        assert_eq!(range("907f9c9.."), range(&format!("907F9C9{}..", "0".repeat(33))));
        for (text, cause) in [
            ("9..3", "reversed"),
            ("3..3", "empty"),
            ("100", "expected a range"),
            ("0..=9", "leaves out B"),
            ("-1..3", "neither a number"),
            ("0..1e6", "neither a number"),
            ("0..18446744073709551616", "neither a number"),
            ("2..+18446744073709551615", "goes beyond"),
        ] {
            assert!(range(text).unwrap_err().contains(cause), "{text}: {:?}", range(text));
        }
    }

    #[test]
    fn a_shard_comes_from_kubernetes_or_slurm() {
        let shard = |settings: &str| {
            let value = |name: &str| settings.split(' ').find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
            Shard::from_environment(|name| value(name).map(str::to_owned)).map(String::from)
        };
        assert_eq!(shard("").unwrap(), "0/1");
        assert_eq!(shard("JOB_COMPLETION_INDEX=2 RERACE_SHARD_COUNT=4").unwrap(), "2/4");
        assert_eq!(shard("JOB_COMPLETION_INDEX=2 RERACE_SHARD=0/1").unwrap(), "0/1");
        assert!(shard("JOB_COMPLETION_INDEX=2").unwrap_err().contains("set RERACE_SHARD_COUNT"));
        assert!(shard("RERACE_SHARD=4/4").unwrap_err().contains("the last of 4 is 3/4"));
        let slurm = "SLURM_ARRAY_TASK_ID=5 SLURM_ARRAY_TASK_COUNT=3 SLURM_ARRAY_TASK_MIN=1 SLURM_ARRAY_TASK_MAX=5";
        assert_eq!(shard(&format!("{slurm} SLURM_ARRAY_TASK_STEP=2")).unwrap(), "2/3");
        assert!(shard(slurm).unwrap_err().contains("not evenly spaced"));
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn shards_cover_a_range_with_no_gap_or_overlap(
            start in prop_oneof![0..100_u64, u64::MAX - 100..],
            length in 0..60_u64,
            count in 1..9_u64,
        ) {
            let end = start.saturating_add(length);
            let share = |index| Shard { index, count }.share(Seeds { start, end: Some(end) });
            let shares: Vec<_> = (0..count).map(share).collect();
            let mut seeds: Vec<_> = shares.iter().flat_map(|share| share.seeds()).collect();
            seeds.sort_unstable();
            prop_assert_eq!(seeds, Vec::from_iter(start..end));
            prop_assert_eq!(Stride::join(start, &shares), Vec::from_iter((end > start).then_some(Stride { start, end, step: 1 })));
        }

        #[test]
        fn joined_coverage_is_exactly_what_the_shards_ran(start in 0..20_u64, ran in prop::collection::vec(0..9_u64, 1..6)) {
            let count = ran.len() as u64;
            let share = |(index, &ran)| Shard { index, count }.share(Seeds { start, end: None }).first(ran);
            let shares: Vec<_> = (0..).zip(&ran).map(share).collect();
            let [mut ran, mut joined] = [shares.clone(), Stride::join(start, &shares)]
                .map(|strides| Vec::from_iter(strides.into_iter().flat_map(Stride::seeds)));
            ran.sort_unstable();
            joined.sort_unstable();
            prop_assert_eq!(ran, joined);
        }

        #[test]
        fn whatever_parses_is_usable(text in "[0-9a-fx_+=é ]{0,22}(\\.\\.|/)[0-9a-fx_+=é ]{0,22}") {
            prop_assert!(text.parse::<Seeds>().ok().is_none_or(|seeds| seeds.end.is_none_or(|end| end > seeds.start)));
            prop_assert!(text.parse::<Shard>().ok().is_none_or(|shard| shard.index < shard.count));
        }

        #[test]
        fn any_seed_reads_the_same_in_decimal_and_hex(seed: u64) {
            prop_assert_eq!((parse_seed(&seed.to_string()), parse_seed(&format!("{seed:#X}"))), (Ok(seed), Ok(seed)));
        }
    }
}
