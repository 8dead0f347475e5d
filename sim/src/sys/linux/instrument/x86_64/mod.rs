//! The instrumentation that is specific to x86-64. A port adds a folder beside this one with the same items.

pub(super) mod pads;
pub(super) mod sites;
pub(super) mod thunks;
pub(super) mod translation;
pub(super) mod translator;

/// Code for the address `to` that does what the instruction at this address does, and then goes on after it. `None` if
/// that cannot be moved there.
///
/// # Safety
/// So many bytes as any instruction has must be readable there.
pub(in crate::sys) unsafe fn displace(address: usize, to: usize) -> Option<Vec<u8>> {
    const LONGEST: usize = 15;
    /// To the address that follows it.
    const JUMP: [u8; 6] = [0xff, 0x25, 0, 0, 0, 0];
    // SAFETY: by the caller's promise.
    let bytes = unsafe { std::slice::from_raw_parts(address as *const u8, LONGEST) };
    let mut decoder = iced_x86::Decoder::with_ip(64, bytes, address as u64, iced_x86::DecoderOptions::NONE);
    let first = decoder.decode();
    let (mut code, next) = match first.flow_control() {
        iced_x86::FlowControl::Next => (bytes[..first.len()].to_vec(), first.next_ip()),
        iced_x86::FlowControl::UnconditionalBranch => (Vec::new(), first.near_branch_target()),
        _ => return None,
    };
    if first.is_ip_rel_memory_operand() {
        let distance = first.ip_rel_memory_address().wrapping_sub((to + first.len()) as u64) as i64;
        let at = decoder.get_constant_offsets(&first).displacement_offset();
        code[at..at + 4].copy_from_slice(&i32::try_from(distance).ok()?.to_le_bytes());
    }
    Some([&code[..], &JUMP, &next.to_le_bytes()].concat())
}
