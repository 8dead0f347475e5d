//! Everything that shows a trace to a person.
//!
//! The text outputs hold ANSI styles, so print them through `anstream`, which drops those off a terminal.

mod across;
mod beside;
mod causes;
mod divergence;
mod explanation;
mod logs;
mod page;
mod passages;
mod perfetto;
mod plot;
#[cfg(test)]
mod sample;
mod short;
mod sources;
mod striking;
mod table;
#[cfg(test)]
mod tests;
mod trace;
mod wording;
mod workload;

pub(crate) use divergence::{as_failure, outcome_of};
pub(crate) use explanation::explanation;
pub(crate) use page::html;
pub(crate) use perfetto::perfetto;
pub(crate) use short::{account, broken_rule, detail, told_steps};
pub(crate) use striking::original;
pub(crate) use trace::{Filter, trace};
