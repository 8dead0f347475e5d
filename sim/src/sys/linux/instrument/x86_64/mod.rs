//! The instrumentation that is specific to x86-64. A port adds a folder beside this one with the same items.

pub(super) mod pads;
pub(super) mod sites;
pub(super) mod thunks;
pub(super) mod translation;
pub(super) mod translator;

/// Code that does what the instruction at this address does, from anywhere, and then goes on after it. `None` if the
/// instruction depends on where it lies.
///
/// # Safety
/// So many bytes as any instruction has must be readable there.
pub(in crate::sys) unsafe fn displace(address: usize) -> Option<Vec<u8>> {
    const LONGEST: usize = 15;
    /// To the address that follows it.
    const JUMP: [u8; 6] = [0xff, 0x25, 0, 0, 0, 0];
    // SAFETY: by the caller's promise.
    let bytes = unsafe { std::slice::from_raw_parts(address as *const u8, LONGEST) };
    let first = iced_x86::Decoder::new(64, bytes, iced_x86::DecoderOptions::NONE).decode();
    let is_movable = first.flow_control() == iced_x86::FlowControl::Next && !first.is_ip_rel_memory_operand();
    is_movable.then(|| [&bytes[..first.len()], &JUMP, &(address + first.len()).to_le_bytes()].concat())
}
