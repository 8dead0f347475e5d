//! Keeping secrets out of what a run reports, and out of its fingerprint.
//!
//! It knows the values of variables that look secret, and the passwords in URLs. It errs toward leaving a short or common
//! word alone, since that would be hidden wherever it stood.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem::{self, Finder};

pub(super) const HIDDEN: &str = "***";

#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<Finder<'static>>);

/// Whether a variable, a header or a query's key of this name is likely to hold a secret.
pub(super) fn looks_secret(name: &[u8]) -> bool {
    const ANYWHERE: [&str; 5] = ["secret", "token", "password", "passwd", "credential"];
    const WORDS: [&str; 7] = ["key", "apikey", "pass", "auth", "authorization", "cookie", "signature"];
    let name = String::from_utf8_lossy(name).to_lowercase();
    ANYWHERE.iter().any(|it| name.contains(it)) || name.split(['_', '-']).any(|word| WORDS.contains(&word))
}

/// Whether it would not turn up by chance, as a word, a number or a path would.
fn is_distinctive(value: &[u8]) -> bool {
    let is_a_word = value.len() < 12 && value.iter().all(|byte| byte.is_ascii_lowercase() || *byte == b'_');
    value.len() >= 6 && !is_a_word && !value.iter().all(u8::is_ascii_digit) && !value.starts_with(b"/")
}

/// Where the passwords lie, in texts such as `postgres://me:password@host`.
fn passwords_in(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    memmem::find_iter(text, b"://").filter_map(|at| {
        let (start, ends) = (at + 3, |byte: &u8| b"/?#\"'<>".contains(byte) || !byte.is_ascii_graphic());
        let authority = text[start..].split(ends).next()?;
        let login = &authority[..memchr::memrchr(b'@', authority)?];
        Some(start + memchr::memchr(b':', login)? + 1..start + login.len()).filter(|password| !password.is_empty())
    })
}

impl Secrets {
    pub const fn none() -> &'static Secrets {
        static NONE: Secrets = Secrets(Vec::new());
        &NONE
    }

    /// Those among these variables.
    pub fn of<'a>(variables: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Secrets {
        let mut values = Vec::new();
        for (name, value) in variables {
            values.extend(passwords_in(value).map(|password| &value[password]));
            if looks_secret(name) {
                // A key of several lines is printed a line at a time.
                values.extend(value.split(|byte| b"\r\n".contains(byte)));
            }
        }
        Secrets(values.into_iter().filter(|it| is_distinctive(it)).map(|it| Finder::new(it).into_owned()).collect())
    }

    /// Those among this process's variables.
    pub fn of_environment() -> Secrets {
        let variables = Vec::from_iter(std::env::vars_os());
        Secrets::of(variables.iter().map(|(name, value)| (name.as_encoded_bytes(), value.as_encoded_bytes())))
    }

    /// These, and the passwords of the URLs in some texts.
    pub fn with_passwords_in<'a>(mut self, texts: impl Iterator<Item = &'a String>) -> Secrets {
        self.0.extend(Secrets::of(texts.map(|text| (&b""[..], text.as_bytes()))).0);
        self
    }

    /// The bytes, with `***` in the place of each variable's secret.
    #[inline(always)]
    pub fn hide_values<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if self.0.is_empty() { Cow::Borrowed(bytes) } else { replace(bytes, self.places_in(bytes).collect()) }
    }

    /// The text with a `*` for each byte of a secret, so that a run which is given it does as much work.
    pub fn mask(&self, text: &str) -> String {
        let mut bytes = text.as_bytes().to_vec();
        self.places_in(text.as_bytes()).for_each(|place| bytes[place].fill(b'*'));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn places_in(&self, bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
        self.0.iter().flat_map(move |secret| secret.find_iter(bytes).map(|at| at..at + secret.needle().len()))
    }

    /// The same for a text, and for the passwords of its URLs too.
    pub fn hide(&self, text: &mut String) {
        let bytes = text.as_bytes();
        if let Cow::Owned(hidden) = replace(bytes, self.places_in(bytes).chain(passwords_in(bytes)).collect()) {
            *text = String::from_utf8_lossy(&hidden).into_owned();
        }
    }
}

fn replace(bytes: &[u8], mut places: Vec<Range<usize>>) -> Cow<'_, [u8]> {
    if places.is_empty() {
        return Cow::Borrowed(bytes);
    }
    places.sort_unstable_by_key(|place| place.start);
    let (mut hidden, mut done) = (Vec::new(), 0);
    for place in places {
        if place.start >= done {
            hidden.extend([&bytes[done..place.start], HIDDEN.as_bytes()].concat());
        }
        done = done.max(place.end);
    }
    Cow::Owned([&hidden, &bytes[done..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_and_common_words_are_not() {
        let variables = [
            ("GITHUB_TOKEN", "ghp_abc123"),
            ("API_KEY", "abc123-and-more"),
            ("DATABASE_URL", "postgres://me:s3cr3t!@db/app"),
            ("PGPASSWORD", "postgres"),
            ("TOKEN_TTL", "300000"),
            ("SSH_AUTH_SOCK", "/run/agent.1"),
            ("KEYBOARD", "us-intl-1"),
            ("WEBHOOK_SECRET", "https://hooks.test/T0/x9"),
        ];
        let secrets = Secrets::of(variables.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())));
        let hide = |text: &str| {
            let mut text = text.to_owned();
            secrets.hide(&mut text);
            text
        };
        assert_eq!(hide("é ghp_abc123-and-more, s3cr3t! redis://:p@w@h:1/a@b"), "é ***, *** redis://:***@h:1/a@b");
        assert_eq!(hide("posted to https://hooks.test/T0/x9"), "posted to ***");
        assert_eq!(secrets.mask("redis://:s3cr3t!@h redis://:pw@h"), "redis://:*******@h redis://:pw@h");
        let plain = "postgres 300000 /run/agent.1 us-intl-1 http://me@host:80/a:b@c";
        assert_eq!(hide(plain), plain);
    }
}
