//! Passing on what a program tells through `rerace-hooks`.

use std::borrow::Cow;
use std::collections::BTreeSet;

use rerace_hooks::__private::backend;
use rerace_hooks::__program::Hook;

use super::guest::as_scenario;
use crate::kernel::{Errno, Result};
use crate::sys::linux::base::mode::SeedCell;
use crate::sys::linux::host::panics;
use crate::sys::linux::syscall::arguments::{Argument, Ptr};

/// A label must last as long as the run, and its program may not.
static LABELS: SeedCell<BTreeSet<&str>> = SeedCell::new(BTreeSet::new());

fn lasting(label: &str) -> &'static str {
    LABELS.with(|labels| {
        let label = labels.get(label).copied().unwrap_or_else(|| label.to_owned().leak());
        labels.insert(label);
        label
    })
}

/// # Safety
/// The arguments must be those of the call that `rerace-hooks` makes.
pub(super) unsafe fn call([hook, name, name_length, text, text_length, number]: [usize; 6]) -> Result<usize> {
    // SAFETY: the call passes two strings.
    let bytes = |(at, length)| unsafe { Ptr::decode(at) }.and_then(|text| text.slice(length)).unwrap_or_default();
    let [name, text]: [Cow<'_, str>; 2] =
        [(name, name_length), (text, text_length)].map(|it| String::from_utf8_lossy(bytes(it)));
    let (hook, backend) = Hook::numbered(hook).zip(backend()).ok_or(Errno::NOSYS)?;
    let (name, text, value) = (&*name, &*text, f64::from_bits(number as u64));
    let mut result = 0;
    as_scenario(|| match hook {
        Hook::Fail => backend.fail(name, format_args!("{text}")),
        Hook::Sometimes => backend.sometimes(lasting(name), number != 0),
        Hook::Note => backend.note(format_args!("{text}")),
        Hook::Point => backend.point(name),
        Hook::Fault => result = backend.fault(name, value).into(),
        Hook::Measure => backend.measure(name, value),
        Hook::Begin => result = backend.begin(format_args!("{text}")) as usize,
        Hook::End => backend.end(number as u64, format_args!("{text}"), false),
        Hook::Idle => backend.end(number as u64, format_args!("{text}"), true),
        Hook::Panic => panics::in_program(name, text),
    });
    Ok(result)
}
