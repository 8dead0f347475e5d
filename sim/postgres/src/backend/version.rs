//! Takes out of the server's messages whatever differs from one version to the next and was not asked for.

use crate::wire::{Malformed, Message};

/// What every server's greeting says. `SHOW server_version` still tells the truth.
const VERSION: &[u8] = b"15.0\0";
/// Settings that a server of that version does not report.
const LATER_SETTINGS: [&[u8]; 2] = [b"scram_iterations", b"search_path"];
/// The fields of an error or a notice that name a file, a line and a function of the server's source.
const SOURCE_FIELDS: &[u8] = b"FLR";
/// Clients go by this function's name to tell that a prepared statement has gone stale.
const STALE_PLAN: &[u8] = b"RevalidateCachedQuery";

/// Holds the settings that a backend is reporting, since each version has an order of its own for them.
#[derive(Default)]
pub(super) struct VersionFilter(Vec<Message>);

impl VersionFilter {
    /// Returns the message as every version would send it. Settings are held back, and go into `reply` ahead of the
    /// next other message.
    pub fn pass(&mut self, message: Message, reply: &mut Vec<u8>) -> Result<Option<Message>, Malformed> {
        if message.tag() == b'S' {
            self.0.extend(match message.texts()? {
                [b"server_version"] => Some(Message::new(b'S', &[b"server_version\0", VERSION])),
                [name] if LATER_SETTINGS.contains(&name) => None,
                _ => Some(message),
            });
            return Ok(None);
        }
        self.0.sort_by(|one, other| one.body().cmp(other.body()));
        self.0.drain(..).for_each(|setting| reply.extend(setting.bytes()));
        if !b"EN".contains(&message.tag()) {
            return Ok(Some(message));
        }
        let mut fields = message.fields()?;
        fields.retain(|&(code, value)| !SOURCE_FIELDS.contains(&code) || value == STALE_PLAN);
        Ok(Some(Message::report(message.tag(), &fields)))
    }
}
