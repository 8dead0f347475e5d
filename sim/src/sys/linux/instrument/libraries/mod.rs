//! What we know of the insides of particular libraries.
//!
//! None of it is promised by their authors. So each module has a check, which says so in the report when an executable is
//! not as expected.

pub(in crate::sys) mod go;
pub(in crate::sys) mod helpers;
pub(in crate::sys) mod std;
pub(in crate::sys) mod tokio;

/// Answers a check's questions about an executable that has the functions with these names.
#[cfg(test)]
fn among<'a>(names: &'a [&'a str]) -> impl Fn(&str, std::Symbol) -> bool + 'a {
    move |start, (_, end)| names.iter().any(|name| name.starts_with(start) && name.ends_with(end))
}
