//! Turns the runner's data into text and files, and reads those files back. Nothing here prints or makes a run.
//!
//! Each module imports only those above it.
//!
//! | Module | Job |
//! |---|---|
//! | [`text`] | Styles for a terminal, and the escaping of other people's words |
//! | [`files`] | Reads text in bounded memory, and writes a file whole or not at all |
//! | [`seed_file`] | Reads, writes, finds and saves seed files |
//! | [`story`] | Shows a run: the short story, the trace, a divergence, an explanation, the page and Perfetto |
//! | [`results`] | A command's results as JSON, lines of text, JUnit and GitHub's annotations; merges shards |

#![forbid(unsafe_code)]

pub(crate) mod files;
pub(crate) mod results;
pub(crate) mod seed_file;
pub(crate) mod story;
pub(crate) mod text;
