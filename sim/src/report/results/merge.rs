//! Joining the reports of several shards, or of several ranges, into one.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use super::Report;
use super::lines::title;
use crate::model::{Seeds, Shard, Stride};
use crate::runner::replay::Run;
use crate::runner::sweep::Summary;

/// A scenario's result, and the report that it came from.
type Part<'a> = (Source<'a>, Summary);

#[derive(Clone, Copy)]
struct Source<'a> {
    name: &'a str,
    release: Option<&'a str>,
}

impl Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// Every shard of a range must be there once, and no seed may be counted twice.
pub(crate) fn merge(reports: &[(String, Report)]) -> Result<Report, String> {
    let parts = reports.iter().flat_map(|(name, report)| {
        report.scenarios.iter().map(|summary| (Source { name, release: report.release.as_deref() }, summary.clone()))
    });
    let same_scenario = |a: &Summary, b: &Summary| (title(a), a.mode) == (title(b), b.mode);
    let mut merged = Report::new(Vec::new());
    for parts in partition(parts, same_scenario) {
        let ranges = partition(parts, |a, b| a.range == b.range).into_iter().map(join_shards);
        merged.scenarios.push(join_ranges(ranges.collect::<Result<_, _>>()?)?);
    }
    merged.unreached = reports.iter().flat_map(|(_, report)| report.unreached.clone()).collect();
    merged.interrupted = reports.iter().any(|(_, report)| report.interrupted);
    let releases = BTreeSet::from_iter(reports.iter().map(|(_, report)| &report.release));
    merged.release = releases.first().filter(|_| releases.len() == 1).and_then(|&release| release.clone());
    merged.settle();
    Ok(merged)
}

/// Groups in the order of their first members.
fn partition<'a>(
    parts: impl IntoIterator<Item = Part<'a>>,
    same: impl Fn(&Summary, &Summary) -> bool,
) -> Vec<Vec<Part<'a>>> {
    let mut groups: Vec<Vec<Part>> = Vec::new();
    for part in parts {
        match groups.iter_mut().find(|group| same(&group[0].1, &part.1)) {
            Some(group) => group.push(part),
            None => groups.push(vec![part]),
        }
    }
    groups
}

fn join_shards(mut parts: Vec<Part<'_>>) -> Result<Part<'_>, String> {
    parts.sort_by_key(|(_, summary)| summary.shard.index);
    let (first, Summary { shard: Shard { count, .. }, range, .. }) = parts[0];
    let title = title(&parts[0].1);
    for [(a, one), (b, other)] in parts.windows(2).map(|pair| [&pair[0], &pair[1]]) {
        if a.release != b.release {
            let [first, second] = [a, b].map(|it| it.release.map_or("an earlier one".to_owned(), str::to_owned));
            return Err(format!(
                "the shards of {title} are from two releases of rerace, in which a seed makes different runs: {a} is \
                 from {first}, and {b} from {second}"
            ));
        }
        if one.shard.count != other.shard.count {
            return Err(format!(
                "{title} is split in two ways: {a} is shard {}, and {b} is shard {}",
                one.shard, other.shard
            ));
        }
        if one.shard == other.shard {
            return Err(format!("shard {} of {title} is repeated: it is in both {a} and {b}", one.shard));
        }
    }
    let absent = (0..count).filter(|&index| parts.binary_search_by_key(&index, |(_, it)| it.shard.index).is_err());
    let absent: Vec<_> = absent.take(9).map(|index| Shard { index, count }.to_string()).collect();
    match absent.as_slice() {
        [] => {}
        [one] => return Err(format!("shard {one} of {title} is missing")),
        [listed @ .., _] if absent.len() == 9 => {
            return Err(format!("shards {} and more of {title} are missing", listed.join(", ")));
        }
        all => return Err(format!("shards {} of {title} are missing", all.join(", "))),
    }
    let covered: Vec<Stride> = parts.iter().flat_map(|(_, summary)| summary.covered.clone()).collect();
    let covered = if count > 1 { Stride::join(range.start, &covered) } else { covered };
    Ok((first, Summary { shard: Shard::WHOLE, covered, ..sum(parts) }))
}

fn join_ranges(mut parts: Vec<Part<'_>>) -> Result<Summary, String> {
    parts.sort_by_key(|(_, summary)| summary.range.start);
    let end =
        |it: &Summary| it.covered.iter().map(|stride| stride.end).max().or(it.range.end).unwrap_or(it.range.start);
    if let Some([(a, one), (b, other)]) = parts.windows(2).find(|pair| end(&pair[0].1) > pair[1].1.range.start) {
        return Err(format!("{a} and {b} overlap: both ran {} from seed {}", title(one), other.range.start));
    }
    let range = Seeds { start: parts[0].1.range.start, end: parts[parts.len() - 1].1.range.end };
    let covered = parts.iter().flat_map(|(_, summary)| summary.covered.clone()).collect();
    Ok(Summary { range, covered, ..sum(parts) })
}

fn sum(parts: Vec<Part<'_>>) -> Summary {
    let mut total = parts.into_iter().map(|(_, summary)| summary).reduce(add).expect("no group is empty");
    total.failures.sort_by_key(|group| group.first_seed);
    total.unreached.retain(|label| !total.reached.contains_key(label));
    total
}

fn add(mut total: Summary, part: Summary) -> Summary {
    // The numbers come from files, so they may be anything.
    let grow = |total: &mut u64, part| *total = total.saturating_add(part);
    grow(&mut total.seeds, part.seeds);
    grow(&mut total.passed, part.passed);
    grow(&mut total.failed, part.failed);
    grow(&mut total.steps, part.steps);
    total.simulated_s += part.simulated_s;
    total.cpu_s += part.cpu_s;
    total.explored = total.explored.zip(part.explored).map(|(mut explored, more)| {
        explored.merge(&more);
        explored
    });
    for (file, lines) in part.lines {
        let known = total.lines.entry(file).or_default();
        lines
            .into_iter()
            .for_each(|(line, reach)| _ = known.insert(line, reach.max(*known.get(&line).unwrap_or(&reach))));
    }
    total.exhausted &= part.exhausted;
    total.stopped_early |= part.stopped_early;
    total.passing_seed = total.passing_seed.or(part.passing_seed);
    total.fails_always = (total.fails_always || part.fails_always) && total.passed == 0 && total.passing_seed.is_none();
    total.files_left_out.extend(part.files_left_out);
    total.outside = total.outside.or(part.outside).filter(|_| total.passed == 0);
    total.require_reached |= part.require_reached;
    part.reached.into_iter().for_each(|(label, count)| grow(total.reached.entry(label).or_default(), count));
    total.unreached.extend(part.unreached);
    part.measures.into_iter().for_each(|(label, measure)| total.measures.entry(label).or_default().0.merge(&measure.0));
    for group in part.failures {
        total.add_group(group);
    }
    let text = |run: &Run| serde_json::to_string(run).expect("every key is a string");
    let mut known: BTreeSet<String> = total.seed_files.iter().map(text).collect();
    total.seed_files.extend(part.seed_files.into_iter().filter(|run| known.insert(text(run))));
    total.notices.extend(part.notices);
    total
}
