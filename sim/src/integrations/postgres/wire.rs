//! Splitting one direction of PostgreSQL's protocol into messages, in whatever pieces it comes.

/// No more of a message is kept.
const LONGEST: usize = 32 << 10;
/// Stands for the tag of the messages that open a session, which have none.
pub(super) const OPENING: u8 = 0;

#[derive(Default)]
pub(super) struct Stream {
    /// Of the message that is under way: its tag and its length, and then its body.
    head: Vec<u8>,
    body: Vec<u8>,
    left: usize,
}

impl Stream {
    /// Takes bytes up to the end of the next message, and gives its tag and its body if they reach that.
    pub fn next(&mut self, bytes: &mut &[u8], is_opening: bool) -> Option<(u8, Vec<u8>)> {
        if self.head.is_empty() && is_opening {
            self.head.push(OPENING);
        }
        if self.head.len() < 5 {
            self.head.extend(bytes.split_off(..bytes.len().min(5 - self.head.len()))?);
            self.left = (u32::from_be_bytes(*self.head.get(1..)?.first_chunk()?) as usize).saturating_sub(4);
        }
        let part = bytes.split_off(..bytes.len().min(self.left))?;
        self.body.extend(&part[..part.len().min(LONGEST - self.body.len())]);
        self.left -= part.len();
        (self.left == 0).then(|| (std::mem::take(&mut self.head)[0], std::mem::take(&mut self.body)))
    }
}

/// Reads a body's fields in turn. One that is cut short gives what there is.
pub(super) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn bytes(&mut self, count: usize) -> &'a [u8] {
        self.0.split_off(..count.min(self.0.len())).unwrap_or_default()
    }

    pub fn text(&mut self) -> &'a [u8] {
        let text = self.bytes(memchr::memchr(0, self.0).unwrap_or(usize::MAX));
        self.bytes(1);
        text
    }

    pub fn number(&mut self, size: usize) -> u32 {
        self.bytes(size).iter().fold(0, |number, &byte| number << 8 | u32::from(byte))
    }

    /// A count, and so many numbers of this size.
    pub fn list(&mut self, size: usize) -> Vec<u32> {
        let count = (self.number(2) as usize).min(self.0.len() / size);
        (0..count).map(|_| self.number(size)).collect()
    }

    /// Of an error: the field with this code.
    pub fn named(mut self, code: u8) -> &'a [u8] {
        let mut fields = std::iter::from_fn(|| self.text().split_first());
        fields.find(|field| *field.0 == code).map_or(&[], |field| field.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_the_same_however_the_bytes_are_split() {
        let bytes = b"\0\0\0\x08\0\x03\0\0Q\0\0\0\x06a\0S\0\0\0\x04";
        for size in 1..=bytes.len() {
            let (mut stream, mut messages) = (Stream::default(), Vec::new());
            for mut piece in bytes.chunks(size) {
                while !piece.is_empty() {
                    let next = stream.next(&mut piece, messages.is_empty());
                    messages.extend(next);
                }
            }
            assert_eq!(messages, [(OPENING, vec![0, 3, 0, 0]), (b'Q', b"a\0".to_vec()), (b'S', Vec::new())], "{size}");
        }
    }

    #[test]
    fn a_body_that_is_cut_short_gives_what_it_has() {
        let mut fields = Fields(b"name\0\xff\xff\0\0\0\x17\0");
        assert_eq!((fields.text(), fields.list(4), fields.text()), (&b"name"[..], vec![23], &b""[..]));
        assert_eq!(Fields(b"SERROR\0C40P01\0Mdead").named(b'M'), b"dead");
    }
}
