//! PostgreSQL's wire protocol, version 3: framing, and the few messages that the proxy looks into.

use bytes::{Buf, BufMut, Bytes, BytesMut};

/// The server's own limits.
const LONGEST_MESSAGE: usize = 1 << 30;
const LONGEST_OPENING: usize = 10_000;

const VERSION_3: u32 = 3 << 16;
const CANCEL: u32 = 80_877_102;
const TLS: u32 = 80_877_103;
const GSS: u32 = 80_877_104;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("malformed PostgreSQL message: {0}")]
pub(crate) struct Malformed(pub &'static str);

pub(crate) type Parameters = Vec<(String, String)>;

/// What a client sends first. Unlike a [`Message`], it has no tag.
#[derive(Debug, PartialEq)]
pub(crate) enum Opening {
    Encryption,
    Cancel,
    Session {
        parameters: Parameters,
        /// What to answer first, if the client asked for a later minor version of the protocol or for its options.
        negotiation: Option<Message>,
    },
}

impl Opening {
    /// Removes one from the front of `input`, if all of it has arrived.
    pub fn take(input: &mut BytesMut) -> Result<Option<Self>, Malformed> {
        let Some(length) = length_at(input, 0, 8, LONGEST_OPENING)? else {
            return Ok(None);
        };
        let packet = input.split_to(length);
        let mut body = &packet[4..];
        Ok(Some(match body.get_u32() {
            TLS | GSS => Self::Encryption,
            CANCEL => Self::Cancel,
            version if version >> 16 == VERSION_3 >> 16 => {
                let mut parameters = Vec::new();
                while let name @ [_, ..] = text(&mut body)? {
                    parameters.push((lossy(name), lossy(text(&mut body)?)));
                }
                let options: Vec<_> = parameters.extract_if(.., |(name, _)| name.starts_with("_pq_.")).collect();
                let negotiation = (version != VERSION_3 || !options.is_empty()).then(|| {
                    let names: String = options.iter().flat_map(|(name, _)| [name, "\0"]).collect();
                    let count = options.len() as u32;
                    Message::new(b'v', &[&VERSION_3.to_be_bytes(), &count.to_be_bytes(), names.as_bytes()])
                });
                Self::Session { parameters, negotiation }
            }
            _ => return Err(Malformed("the protocol version is not 3")),
        }))
    }

    /// Encodes the opening of a session.
    pub fn session(parameters: &[(impl AsRef<str>, impl AsRef<str>)]) -> Vec<u8> {
        let mut body = VERSION_3.to_be_bytes().to_vec();
        for (name, value) in parameters {
            body.extend([name.as_ref(), "\0", value.as_ref(), "\0"].concat().bytes());
        }
        body.push(0);
        [&(body.len() as u32 + 4).to_be_bytes()[..], &body].concat()
    }
}

/// One whole message in either direction: tag, length and body.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Message(Bytes);

impl Message {
    pub fn new(tag: u8, parts: &[&[u8]]) -> Self {
        let length = 4 + parts.iter().map(|part| part.len()).sum::<usize>();
        let mut bytes = BytesMut::with_capacity(1 + length);
        bytes.put_u8(tag);
        bytes.put_u32(length as u32);
        parts.iter().for_each(|part| bytes.put_slice(part));
        Self(bytes.freeze())
    }

    pub fn query(sql: &str) -> Self {
        Self::new(b'Q', &[sql.as_bytes(), b"\0"])
    }

    /// An error that ends the session.
    pub fn fatal(code: &str, text: &str) -> Self {
        Self::report(b'E', &[(b'S', "FATAL"), (b'V', "FATAL"), (b'C', code), (b'M', text)])
    }

    /// An error or a notice made of these fields.
    pub fn report(tag: u8, fields: &[(u8, impl AsRef<[u8]>)]) -> Self {
        let mut body = Vec::new();
        for (code, value) in fields {
            body.push(*code);
            body.extend(value.as_ref());
            body.push(0);
        }
        Self::new(tag, &[&body, b"\0"])
    }

    /// Removes one from the front of `input`, if all of it has arrived.
    pub fn take(input: &mut BytesMut) -> Result<Option<Self>, Malformed> {
        let length = length_at(input, 1, 4, LONGEST_MESSAGE)?;
        Ok(length.map(|length| Self(input.split_to(1 + length).freeze())))
    }

    pub fn tag(&self) -> u8 {
        self.0[0]
    }

    pub fn body(&self) -> &[u8] {
        &self.0[5..]
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The first `N` strings of the body.
    pub fn texts<const N: usize>(&self) -> Result<[&[u8]; N], Malformed> {
        let mut body = self.body();
        let mut texts = [&[][..]; N];
        for slot in &mut texts {
            *slot = text(&mut body)?;
        }
        Ok(texts)
    }

    /// The statement text of a client's Query or Parse.
    pub fn sql(&self) -> Result<Option<&[u8]>, Malformed> {
        Ok(match self.tag() {
            b'Q' => Some(self.texts::<1>()?[0]),
            b'P' => Some(self.texts::<2>()?[1]),
            _ => None,
        })
    }

    /// The same Query or Parse with another statement text.
    pub fn with_sql(&self, sql: &[u8]) -> Result<Self, Malformed> {
        let mut rest = self.body();
        if self.tag() == b'P' {
            text(&mut rest)?;
        }
        let name = &self.body()[..self.body().len() - rest.len()];
        text(&mut rest)?;
        Ok(Self::new(self.tag(), &[name, sql, b"\0", rest]))
    }

    /// The fields of an error or a notice.
    pub fn fields(&self) -> Result<Vec<(u8, &[u8])>, Malformed> {
        let mut body = self.body();
        let mut fields = Vec::new();
        while let [code, value @ ..] = text(&mut body)? {
            fields.push((*code, value));
        }
        Ok(fields)
    }

    /// One field of an error or a notice; empty if it is absent.
    pub fn field(&self, code: u8) -> Result<String, Malformed> {
        let found = self.fields()?.into_iter().find(|field| field.0 == code);
        Ok(lossy(found.map_or(&[], |field| field.1)))
    }

    /// The process id that a BackendKeyData or a notification starts with.
    pub fn pid(&self) -> Result<i32, Malformed> {
        let pid = self.body().try_get_i32();
        pid.map_err(|_| Malformed("it lacks a process id"))
    }

    /// The values of a DataRow in text format. Null comes out empty.
    pub fn row(&self) -> Result<Vec<String>, Malformed> {
        let mut body = self.body();
        let count = bytes(&mut body, 2)?.get_u16();
        let value = |_| {
            let length = bytes(&mut body, 4)?.get_i32().max(0);
            Ok(lossy(bytes(&mut body, length as usize)?))
        };
        (0..count).map(value).collect()
    }

    /// The same RowDescription with each column's table id passed through `change`.
    pub fn with_table_ids(&self, change: impl Fn(u32) -> u32) -> Result<Self, Malformed> {
        let mut body = self.body();
        let mut changed = bytes(&mut body, 2)?.to_vec();
        while !body.is_empty() {
            changed.extend(text(&mut body)?);
            changed.push(0);
            changed.put_u32(change(bytes(&mut body, 4)?.get_u32()));
            changed.extend(bytes(&mut body, 14)?);
        }
        Ok(Self::new(self.tag(), &[&changed]))
    }
}

/// The length found at `offset`, which counts itself, once that many bytes have arrived.
fn length_at(input: &[u8], offset: usize, least: usize, most: usize) -> Result<Option<usize>, Malformed> {
    let Some(mut field) = input.get(offset..offset + 4) else {
        return Ok(None);
    };
    let length = field.get_u32() as usize;
    if !(least..=most).contains(&length) {
        return Err(Malformed("its length is out of range"));
    }
    Ok((input.len() >= offset + length).then_some(length))
}

fn bytes<'a>(input: &mut &'a [u8], count: usize) -> Result<&'a [u8], Malformed> {
    input.split_off(..count).ok_or(Malformed("it is cut short"))
}

fn text<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let end = input.iter().position(|&byte| byte == 0);
    let end = end.ok_or(Malformed("a string has no end"))?;
    Ok(&bytes(input, end + 1)?[..end])
}

pub(crate) fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn message() -> impl Strategy<Value = Message> {
        // Mostly zeros and small numbers, so that strings end and counts fit.
        let byte = prop_oneof![Just(0), 0..4u8, any::<u8>()];
        let tag = prop_oneof![Just(b'Q'), Just(b'P'), any::<u8>()];
        (tag, vec(byte, 0..60)).prop_map(|(tag, body)| Message::new(tag, &[&body]))
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn messages_come_out_whole_however_the_stream_is_cut(
            sent in vec(message(), 0..8),
            chunk in 1..40usize,
        ) {
            let stream: Vec<u8> = sent.iter().flat_map(|m| m.bytes().to_vec()).collect();
            let (mut input, mut received) = (BytesMut::new(), Vec::new());
            for piece in stream.chunks(chunk) {
                input.extend_from_slice(piece);
                received.extend(std::iter::from_fn(|| Message::take(&mut input).unwrap()));
            }
            prop_assert_eq!(received, sent);
            prop_assert!(input.is_empty());
        }

        #[test]
        fn any_body_is_either_refused_or_encodes_back_to_itself(message in message()) {
            if let Ok(Some(sql)) = message.sql() {
                prop_assert_eq!(&message.with_sql(sql).unwrap(), &message);
                let changed = message.with_sql(b"SELECT 1").unwrap();
                prop_assert_eq!(changed.sql(), Ok(Some(&b"SELECT 1"[..])));
            }
            if let Ok(same) = message.with_table_ids(|id| id) {
                prop_assert_eq!(&same, &message);
            }
            if let Ok(fields) = message.fields() {
                prop_assert!(message.body().starts_with(Message::report(0, &fields).body()));
            }
            if let Ok(row) = message.row() {
                prop_assert_eq!(row.len(), usize::from(message.body().get_u16()));
            }
            prop_assert_eq!(message.pid().is_ok(), message.body().len() >= 4);
        }

        #[test]
        fn an_opening_round_trips_and_waits_for_its_last_byte(
            parameters in vec(("[^\0]{1,12}", "[^\0]{0,12}"), 0..6),
        ) {
            let encoded = Opening::session(&parameters);
            for length in 0..encoded.len() {
                prop_assert_eq!(Opening::take(&mut encoded[..length].into()), Ok(None));
            }
            let decoded = Opening::take(&mut encoded[..].into());
            prop_assert_eq!(decoded, Ok(Some(Opening::Session { parameters, negotiation: None })));
        }

        #[test]
        fn a_damaged_opening_never_consumes_more_than_its_length(
            place in any::<prop::sample::Index>(),
            byte in any::<u8>(),
        ) {
            let mut input = BytesMut::from(&Opening::session(&[("user", "app")])[..]);
            let before = input.len();
            input[place.index(before)] = byte;
            let length = (&input[..]).get_u32() as usize;
            match Opening::take(&mut input) {
                Ok(None) => prop_assert!(length > before && input.len() == before),
                Ok(Some(_)) => prop_assert_eq!(before - input.len(), length),
                Err(_) => prop_assert!(before - input.len() <= length),
            }
        }
    }

    #[test]
    fn an_impossible_length_is_refused_before_its_body_arrives() {
        let refused = Malformed("its length is out of range");
        for header in [b"Q\xff\xff\xff\xff", b"Q\0\0\0\x03"] {
            assert_eq!(Message::take(&mut header[..].into()).unwrap_err(), refused);
        }
        assert_eq!(Opening::take(&mut b"GET "[..].into()), Err(refused));
    }
}
