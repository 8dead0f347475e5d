//! A message on a socket, as one short line. Redis's and HTTP's read as commands and requests, without their credentials.

use super::secrets::{HIDDEN, looks_secret};

const LONGEST: usize = 80;

pub(crate) fn preview(bytes: &[u8]) -> String {
    let text = match bytes {
        // PostgreSQL's password, and its steps of SASL.
        [b'p', 0, 0, ..] => b"a password".to_vec(),
        [b'*' | b'$', b'0'..=b'9' | b'-', ..] => redis_words(bytes).map_or_else(|| first_line(bytes), redis),
        _ => first_line(bytes),
    };
    let printable = |&byte: &u8| if byte.is_ascii_graphic() || byte == b' ' { char::from(byte) } else { '.' };
    text.iter().take(LONGEST).map(printable).collect()
}

/// The strings of the first command or reply.
fn redis_words(mut bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let (mut words, mut left) = (Vec::new(), 1_usize);
    while left > 0 && !bytes.is_empty() && words.len() < LONGEST {
        let head = bytes.split_off(..memchr::memmem::find(bytes, b"\r\n")? + 2)?;
        let (kind, rest) = head[..head.len() - 2].split_first()?;
        match (kind, str::from_utf8(rest).ok()?.parse::<usize>()) {
            (b'*', Ok(count)) => left = left.saturating_add(count),
            (b'$', Ok(length)) => {
                let word = bytes.split_off(..bytes.len().min(length.saturating_add(2)))?;
                words.push(&word[..word.len().min(length)]);
            }
            (b'*' | b'$', Err(_)) => words.push(b"nil"),
            _ => words.push(rest),
        }
        left -= 1;
    }
    Some(words)
}

fn redis(mut words: Vec<&[u8]>) -> Vec<u8> {
    let is = |word: &[u8], names: &[&str]| names.iter().any(|name| word.eq_ignore_ascii_case(name.as_bytes()));
    if let Some(at) = words.iter().position(|word| is(word, &["auth", "auth2", "requirepass", "masterauth", "setuser"]))
    {
        words.truncate(at + 1);
        words.push(HIDDEN.as_bytes());
    }
    // A script would crowd out its keys and its arguments.
    if words.len() > 2 && is(words[0], &["eval"]) {
        words[1] = b"(a script)";
    }
    Vec::from_iter(words.into_iter().map(|word| &word[..word.len().min(LONGEST)])).join(&b' ')
}

/// It may be a command, a request with a query, or a header.
fn first_line(bytes: &[u8]) -> Vec<u8> {
    let line = bytes[..bytes.len().min(4 * LONGEST)].split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    let (first, _) = line.split_at(line.iter().position(|&byte| byte == b' ').unwrap_or(0));
    if first.eq_ignore_ascii_case(b"auth") || first.strip_suffix(b":").is_some_and(looks_secret) {
        return [first, b" ", HIDDEN.as_bytes()].concat();
    }
    let hide = |part: &[u8]| match memchr::memchr(b'=', part).filter(|&at| looks_secret(&part[..at])) {
        Some(at) => [
            &part[..=at],
            HIDDEN.as_bytes(),
            part.last().filter(|it| b"?& ".contains(it)).map_or(&[], std::slice::from_ref),
        ]
        .concat(),
        None => part.to_vec(),
    };
    line.split_inclusive(|byte| b"?& ".contains(byte)).flat_map(hide).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_read_as_commands_and_keep_their_credentials() {
        for (bytes, shown) in [
            (&b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$4\r\na\r\nb\r\n*1\r\n$4\r\nPING\r\n"[..], "SET k a..b"),
            (b"*5\r\n$5\r\nHELLO\r\n$1\r\n3\r\n$4\r\nAUTH\r\n$2\r\nme\r\n$2\r\npw\r\n", "HELLO 3 AUTH ***"),
            (b"$-1\r\n", "nil"),
            (b"$99999999999\r\nabc", "abc"),
            (b"*2 stars", "*2 stars"),
            (b"auth pw\r\n", "auth ***"),
            (b"GET /a?api_key=k&b=c HTTP/1.1\r\nCookie: d\r\n", "GET /a?api_key=***&b=c HTTP/1.1"),
            (b"Authorization: Bearer t\r\n", "Authorization: ***"),
            (b"p\0\0\0\x07pw\0", "a password"),
        ] {
            assert_eq!(preview(bytes), shown);
        }
    }
}
