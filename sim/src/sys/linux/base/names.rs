//! The names of Rust functions, without their generic arguments, so that they read alike however they were mangled.

use std::fmt::{self, Write};

use smallvec::SmallVec;

/// Only a very long one allocates.
#[derive(Default)]
pub(in crate::sys) struct Name {
    text: SmallVec<[u8; 256]>,
    /// How many brackets are open, of those whose contents are dropped.
    dropped: u32,
    /// Whether the name began with a bracket that is still open, as `<A as B>::f` does.
    is_qualified: bool,
    previous: u8,
}

impl Name {
    /// `None` unless it is the name of a Rust function.
    pub fn of(mangled: &str) -> Option<Name> {
        // C++ is mangled much alike, but has no hash.
        let is_rust = mangled.starts_with("_R") || mangled.contains("17h");
        let mut name = Name::default();
        write!(name, "{:#}", rustc_demangle::try_demangle(mangled).ok().filter(|_| is_rust)?).ok()?;
        Some(name)
    }

    /// Of a name that is not mangled, as debug information has them.
    pub fn of_plain(text: &str) -> Name {
        let mut name = Name::default();
        name.write_str(text).expect("a name takes all");
        name
    }

    pub fn as_str(&self) -> &str {
        std::str::from_utf8(&self.text).expect("it is cut only at ASCII characters")
    }

    pub fn has_allocated(&self) -> bool {
        self.text.spilled()
    }

    pub fn starts_with_any(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.text.starts_with(prefix.as_bytes()))
    }

    /// Its last two parts, as in `Mutex::lock`.
    pub fn tail(&self) -> &str {
        let name = self.as_str();
        name.rmatch_indices("::").nth(1).map_or(name, |(at, _)| &name[at + 2..])
    }

    /// Keeps the type of `A as B`, or the trait if the type has no path, as a generic parameter has not.
    fn close_qualifier(&mut self) {
        let text = self.as_str();
        let (own, of_trait) = text.split_once(" as ").unwrap_or((text, ""));
        let is_path = own.contains("::")
            && own.starts_with(|first: char| first.is_alphabetic() || first == '_')
            && !own.contains(' ');
        let kept = if is_path || of_trait.is_empty() { 0..own.len() } else { text.len() - of_trait.len()..text.len() };
        self.text.truncate(kept.end);
        self.text.drain(..kept.start);
        self.is_qualified = false;
    }
}

impl Write for Name {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for &byte in text.as_bytes() {
            let is_arrow = std::mem::replace(&mut self.previous, byte) == b'-';
            match byte {
                b'<' if self.text.is_empty() && !self.is_qualified => self.is_qualified = true,
                b'<' => {
                    if self.dropped == 0 && self.text.ends_with(b"::") {
                        self.text.truncate(self.text.len() - 2);
                    }
                    self.dropped += 1;
                }
                b'>' if !is_arrow && self.dropped > 0 => self.dropped -= 1,
                b'>' if !is_arrow && self.is_qualified => self.close_qualifier(),
                _ if self.dropped == 0 => self.text.push(byte),
                _ => {}
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generic_arguments_and_qualifiers_are_dropped() {
        for (demangled, plain) in [
            ("std::sync::Mutex<T>::lock", "std::sync::Mutex::lock"),
            ("<std::sync::Mutex<fn() -> u8>>::lock", "std::sync::Mutex::lock"),
            ("<alloc::sync::Arc<T, A> as core::clone::Clone>::clone", "alloc::sync::Arc::clone"),
            ("<&T as core::fmt::Debug>::fmt", "core::fmt::Debug::fmt"),
            ("core::sync::atomic::atomic_load::<u8>", "core::sync::atomic::atomic_load"),
            ("bank::<impl bank::Konto<ü>>::überweise::{{closure}}", "bank::überweise::{{closure}}"),
        ] {
            let mut name = Name::default();
            name.write_str(demangled).unwrap();
            assert_eq!(name.as_str(), plain);
        }
    }

    #[test]
    fn only_rust_functions_have_names() {
        assert_eq!(Name::of("_ZN4bank5Vault4open17h0123456789abcdefE").unwrap().tail(), "Vault::open");
        assert!(Name::of("mi_malloc").is_none() && Name::of("_ZN4bank4openE").is_none());
    }
}
