//! What differs between processors. A port adds a folder here with the same items.

mod x86_64;

pub(crate) use x86_64::*;
