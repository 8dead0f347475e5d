//! Showing the values that a statement is bound to.

use std::fmt::Write;
use std::time::{Duration, UNIX_EPOCH};

use super::wire::Fields;
use crate::model::Secrets;

const LONGEST: usize = 60;
const MOST: usize = 24;
/// From 1970 to 2000, in microseconds.
const EPOCH: i64 = 946_684_800_000_000;

/// As in ` with $1 = 7, $2 = 'a'`. `fields` are those of a Bind message after its names, and `types` the values' ids.
/// A secret is hidden first, since it would not be known once it was cut short.
pub(super) fn show_all(mut fields: Fields<'_>, types: &[u32], secrets: &Secrets) -> String {
    let (formats, count, mut shown) = (fields.list(2), fields.number(2) as usize, String::new());
    for at in 0..count.min(MOST) {
        let is_binary = formats.get(at).or(formats.first()).is_some_and(|&format| format == 1);
        let value = match fields.number(4) {
            u32::MAX => "NULL".to_owned(),
            length => {
                let bytes = secrets.hide_values(fields.bytes(length as usize));
                if is_binary { show(&bytes, types.get(at).copied().unwrap_or(0)) } else { quote(&bytes) }
            }
        };
        let _ = write!(shown, "{} ${} = {value}", if at == 0 { " with" } else { "," }, at + 1);
    }
    shown + if count > MOST { ", ..." } else { "" }
}

fn quote(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let start = String::from_iter(text.chars().take(LONGEST));
    format!("'{start}{}'", if start.len() < text.len() { "..." } else { "" })
}

/// A value in the binary format of the type with this id.
fn show(bytes: &[u8], type_id: u32) -> String {
    let signed = |bytes: &[u8]| bytes.iter().fold(-i64::from(bytes[0] >> 7), |sum, &byte| sum << 8 | i64::from(byte));
    let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    match (type_id, bytes.len()) {
        (16, 1) => (bytes[0] != 0).to_string(),
        (20, 8) | (21, 2) | (23, 4) => signed(bytes).to_string(),
        (700, 4) => f32::from_bits(signed(bytes) as u32).to_string(),
        (701, 8) => f64::from_bits(signed(bytes) as u64).to_string(),
        // humantime writes no year beyond 9999.
        (1114 | 1184, 8) if (-EPOCH..250 * EPOCH).contains(&signed(bytes)) => {
            let time = UNIX_EPOCH + Duration::from_micros((signed(bytes) + EPOCH) as u64);
            format!("'{}'", humantime::format_rfc3339_micros(time))
        }
        (1186, 16) if bytes[12..] == [0; 4] => {
            format!("'{} s'", signed(&bytes[..8]) as f64 / 1e6 + signed(&bytes[8..12]) as f64 * 86_400.0)
        }
        (2950, 16) => format!("'{}'", [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex(&bytes[part])).join("-")),
        (3802, 1..) => quote(&bytes[1..]),
        // Text of any kind, enums and domains included.
        _ if str::from_utf8(bytes).is_ok_and(|text| !text.contains('\0')) => quote(bytes),
        _ => quote(format!("\\x{}", hex(&bytes[..bytes.len().min(LONGEST)])).as_bytes()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_read_as_sql_has_them() {
        let bind = b"\0\x01\0\x01\0\x03\0\0\0\x02\xff\xfe\xff\xff\xff\xff\0\0\0\x01a";
        assert_eq!(show_all(Fields(bind), &[21, 25, 25], Secrets::none()), " with $1 = -2, $2 = NULL, $3 = 'a'");
        assert_eq!(show(&1_500_000_i64.to_be_bytes(), 1184), "'2000-01-01T00:00:01.500000Z'");
        assert_eq!(show(&i64::MAX.to_be_bytes(), 1184), "'\\x7fffffffffffffff'");
        assert_eq!(show(&[0xab; 16], 2950), "'abababab-abab-abab-abab-abababababab'");
    }

    #[test]
    fn no_start_of_a_long_secret_is_shown() {
        let token = b"t0ken".repeat(20);
        let (bind, secrets) = ([&b"\0\0\0\x01\0\0\0\x64"[..], &token].concat(), [(&b"TOKEN"[..], &token[..])]);
        assert_eq!(show_all(Fields(&bind), &[], &Secrets::of(secrets.into_iter())), " with $1 = '***'");
    }
}
