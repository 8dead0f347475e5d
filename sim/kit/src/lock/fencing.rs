//! Judges the fencing tokens that a lock hands out.

use rerace::OperationId;

#[derive(Default)]
pub(super) struct Grants(Vec<Grant>);

pub(super) struct Grant {
    pub client: String,
    pub token: Option<u64>,
    pub operation: OperationId,
}

impl Grants {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Adds a grant that was asked for when there had been `before` of them. Those since then overlap it, and may have
    /// come in either order. An error has its sentence, and the two acquires.
    pub fn add(&mut self, new: Grant, before: usize) -> Result<(), (String, [OperationId; 2])> {
        let mut tokens =
            self.0.iter().enumerate().filter_map(|(place, old)| Some((place, old, old.token?, new.token?)));
        let clash = tokens.rfind(|&(place, _, old, new)| old == new || place < before && old > new);
        let verdict = clash.map_or(Ok(()), |(_, old, old_token, new_token)| {
            let text =
                format!("{} was given the fencing token {new_token}, after {} had {old_token}", new.client, old.client);
            Err((text, [old.operation, new.operation]))
        });
        self.0.push(new);
        verdict
    }
}
