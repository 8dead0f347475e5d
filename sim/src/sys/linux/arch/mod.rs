//! What differs between processors. A port adds a file here with the same items.

mod x86_64;

pub(crate) use x86_64::*;
