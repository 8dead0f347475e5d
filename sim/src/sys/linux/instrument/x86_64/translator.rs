//! Rewriting a block of code so that it logs its accesses to memory, and hands each branch to the [runtime](super::translation).
//!
//! The stack always holds the original return addresses. So the original code can take over at any instruction, and does
//! at each that is not understood here. A [`Translator`] neither allocates nor uses a thread-local.

use std::collections::BTreeSet;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::pads::with_operand_of;
use super::sites::{has_memory_operand, kind_of};
use crate::sys::linux::instrument::patch::Kind;

/// The most instructions of a block, and the most bytes that they become.
const LONGEST_BLOCK: usize = 64;
pub(super) const LONGEST_OUTPUT: usize = 128 * (LONGEST_BLOCK + 1);

/// The runtime's routines expect rcx to be saved just below the red zone.
const RED_ZONE: i32 = 128;
const PUSH_RCX: u8 = 0x51;
const LEA: u8 = 0x8d;
const MOV: u8 = 0x8b;
const LOAD_SAVED_RCX: [u8; 4] = [0x48, 0x8b, 0x0c, 0x24];

/// An instruction's access to memory, as far as the search cares.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::sys) struct Operand {
    pub kind: Kind,
    pub size: u8,
    /// It locks the bus, and is taken for a write.
    pub is_atomic: bool,
    /// It is relative to the stack pointer.
    pub is_in_frame: bool,
    /// Its address, if that is relative to rip.
    pub fixed: Option<usize>,
}

impl Operand {
    /// `None` unless it is an ordinary instruction that names memory which other threads can name too.
    pub fn of(instruction: &Instruction) -> Option<Operand> {
        use Mnemonic::*;
        let is_address = |it: Register| it == Register::None || it == Register::RIP || it.is_gpr64();
        let size = u8::try_from(instruction.memory_size().size()).ok().filter(|size| (1..=64).contains(size))?;
        let is_access = has_memory_operand(instruction)
            && instruction.flow_control() == FlowControl::Next
            && !matches!(instruction.segment_prefix(), Register::FS | Register::GS)
            && is_address(instruction.memory_base())
            && is_address(instruction.memory_index())
            && !matches!(
                instruction.mnemonic(),
                Lea | Nop | Pop | Prefetcht0 | Prefetcht1 | Prefetcht2 | Prefetchnta | Prefetchw
            );
        let is_atomic = kind_of(instruction).is_some();
        let kind = match instruction.mnemonic() {
            // A fence is written as a locked update of the stack.
            _ if !is_access || (instruction.has_lock_prefix() && !is_atomic) => return None,
            _ if is_atomic => Kind::Write,
            _ if instruction.op0_kind() != OpKind::Memory => Kind::Read,
            Cmp | Test | Bt | Push | Div | Idiv | Mul | Imul | Fld | Fild | Fldcw | Ldmxcsr => Kind::Read,
            Add | Adc | Sub | Sbb | Inc | Dec | Neg | Not | And | Or | Xor | Shl | Shr | Sar | Xadd => Kind::Modify,
            _ => Kind::Write,
        };
        let fixed = instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address() as usize);
        Some(Operand { kind, size, is_atomic, is_in_frame: instruction.memory_base() == Register::RSP, fixed })
    }
}

/// The operand of the instruction that these bytes begin with.
pub(in crate::sys) fn operand_at(bytes: &[u8], address: usize) -> Option<Operand> {
    Operand::of(&Decoder::with_ip(64, bytes, address as u64, DecoderOptions::NONE).decode())
}

/// The addresses of a function's plain accesses that seem to name the same field or variable as one of these does.
pub(in crate::sys) fn namesakes((bytes, address): (&[u8], usize), of: &[usize]) -> Vec<usize> {
    let field = |it: Instruction| {
        let operand = Operand::of(&it).filter(|operand| !operand.is_atomic)?;
        let offset = it.memory_displacement64();
        // Any register may point at a struct. But every struct has a first field, and a frame is no struct.
        let base = (offset == 0 || operand.is_in_frame).then(|| it.memory_base());
        Some((it.ip() as usize, (operand.size, offset, base)))
    };
    let code = Decoder::with_ip(64, bytes, address as u64, DecoderOptions::NONE);
    let fields = Vec::from_iter(code.into_iter().filter_map(field));
    let wanted = BTreeSet::from_iter(fields.iter().filter(|(at, _)| of.contains(at)).map(|(_, field)| field));
    fields.iter().filter(|(_, field)| wanted.contains(field)).map(|&(at, _)| at).collect()
}

/// Where an instruction of a pad came from, given the code at the start of the pad's window.
pub(in crate::sys) fn original_of(moved: (&[u8], usize), window: (&[u8], usize)) -> Option<usize> {
    /// More than a window has, unless many have been joined.
    const NEARBY: usize = 16;
    let decoder = |(bytes, address): (_, usize)| Decoder::with_ip(64, bytes, address as u64, DecoderOptions::NONE);
    let gist = |it: &Instruction| (it.code(), it.memory_base(), it.memory_index(), it.memory_displacement64());
    let wanted = gist(&decoder(moved).decode());
    decoder(window).into_iter().take(NEARBY).find(|it| gist(it) == wanted).map(|it| it.ip() as usize)
}

/// The words through which translated code reaches the runtime.
#[derive(Clone, Copy)]
pub(super) struct Routines {
    pub branch: usize,
    pub call: usize,
    pub log: usize,
    /// This word keeps a register that has been borrowed.
    pub scratch: usize,
}

/// How an access is logged: its number, and the address of the byte that says how many more times it is.
pub(super) type Logged = (u32, usize);

pub(super) struct Translator<'a> {
    /// It lies at the address where it will run.
    pub output: &'a mut [u8],
    pub length: usize,
    pub routines: Routines,
    /// If not, the original code takes over at one. A program's new threads and signals need its true address.
    pub makes_system_calls: bool,
}

impl Translator<'_> {
    /// Translates the block that begins with this code, and says how many instructions it has.
    pub fn block(&mut self, code: &[u8], mut logged: impl FnMut(&Instruction) -> Option<Logged>) -> usize {
        let start = code.as_ptr() as u64;
        let (mut decoder, mut it) = (Decoder::with_ip(64, code, start, DecoderOptions::NONE), Instruction::default());
        for count in 1..=LONGEST_BLOCK {
            decoder.decode_out(&mut it);
            let bytes = &code[(it.ip() - start) as usize..][..it.len()];
            let is_simple = it.flow_control() == FlowControl::Next && it.mnemonic() != Mnemonic::Hlt;
            if !is_simple {
                self.end(&it, bytes);
                return count;
            }
            if let Some(logged) = logged(&it) {
                self.log(&it, logged);
            }
            if it.is_ip_rel_memory_operand() {
                self.far(&it, bytes, decoder.get_constant_offsets(&it).displacement_offset());
            } else {
                self.put(bytes);
            }
        }
        self.branch(it.next_ip());
        LONGEST_BLOCK
    }

    fn put(&mut self, bytes: &[u8]) {
        self.output[self.length..self.length + bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len();
    }

    fn put_relative(&mut self, opcode: &[u8], address: usize) {
        self.put(opcode);
        let end = self.output.as_ptr() as usize + self.length + 4;
        self.put(&(address.wrapping_sub(end) as u32).to_le_bytes());
    }

    fn move_stack(&mut self, distance: i32) {
        let [a, b, c, d] = distance.to_le_bytes();
        self.put(&[0x48, LEA, 0xa4, 0x24, a, b, c, d]);
    }

    /// Saves rcx below the red zone that the stack will have once it has moved by this much.
    fn save_rcx(&mut self, distance: i32) {
        self.move_stack(distance - RED_ZONE);
        self.put(&[PUSH_RCX]);
    }

    fn set(&mut self, register: Register, value: u64) {
        self.put(&[0x48, 0xb8 + register.number() as u8]);
        self.put(&value.to_le_bytes());
    }

    /// A short branch that [`land`](Translator::land) must complete.
    fn put_forward(&mut self, opcode: u8) -> usize {
        self.put(&[opcode, 0]);
        self.length
    }

    fn land(&mut self, branch: usize) {
        self.output[branch - 1] = (self.length - branch) as u8;
    }

    /// None of this changes a flag.
    fn log(&mut self, it: &Instruction, (number, quota): Logged) {
        const JRCXZ: u8 = 0xe3;
        self.save_rcx(0);
        // movzx ecx, byte [quota]
        self.put_relative(&[0x0f, 0xb6, 0x0d], quota);
        let spent = self.put_forward(JRCXZ);
        // lea ecx, [rcx - 1]; mov [quota], cl
        self.put_relative(&[LEA, 0x49, 0xff, 0x88, 0x0d], quota);
        if it.is_ip_rel_memory_operand() {
            self.set(Register::RCX, it.ip_rel_memory_address());
        } else {
            self.put(&LOAD_SAVED_RCX);
            self.put(&with_operand_of(it, LEA, Register::RCX, RED_ZONE + 8));
        }
        // push number; call [log]
        self.put(&[0x68]);
        self.put(&number.to_le_bytes());
        self.put_relative(&[0xff, 0x15], self.routines.log);
        self.land(spent);
        self.put(&[PUSH_RCX + 8]);
        self.move_stack(RED_ZONE);
    }

    /// An instruction that names an address by its distance, which is too far from here. It borrows a register instead.
    fn far(&mut self, it: &Instruction, bytes: &[u8], displacement: usize) {
        let is_free =
            |free: &Register| (0..it.op_count()).all(|operand| it.op_register(operand).full_register() != *free);
        let borrowed = [Register::RSI, Register::RDI, Register::RBP].into_iter().find(is_free).unwrap_or(Register::RBX);
        let (number, kept) = (borrowed.number() as u8, self.routines.scratch);
        self.put_relative(&[0x48, 0x89, number << 3 | 5], kept);
        self.set(borrowed, it.ip_rel_memory_address());
        self.put(&bytes[..displacement - 1]);
        self.put(&[0x80 | bytes[displacement - 1] & 0x38 | number, 0, 0, 0, 0]);
        self.put(&bytes[displacement + 4..]);
        self.put_relative(&[0x48, MOV, number << 3 | 5], kept);
    }

    fn branch(&mut self, target: u64) {
        self.save_rcx(0);
        self.set(Register::RCX, target);
        self.put_relative(&[0xff, 0x25], self.routines.branch);
    }

    /// Puts the target of a jump or a call in rcx.
    fn load_target(&mut self, it: &Instruction, lowered: i32) {
        match it.op0_kind() {
            OpKind::Register => {
                let number = it.op0_register().number() as u8;
                self.put(&[0x48 | number >> 3, MOV, 0xc8 | number & 7]);
            }
            OpKind::Memory if it.is_ip_rel_memory_operand() => {
                self.set(Register::RCX, it.ip_rel_memory_address());
                self.put(&[0x48, MOV, 0x09]);
            }
            OpKind::Memory => self.put(&with_operand_of(it, MOV, Register::RCX, lowered)),
            _ => self.set(Register::RCX, it.near_branch_target()),
        }
    }

    fn end(&mut self, it: &Instruction, bytes: &[u8]) {
        let is_ordinary = !matches!(it.segment_prefix(), Register::FS | Register::GS);
        if it.is_jcc_short_or_near() {
            let condition = bytes[bytes.len() - if it.is_jcc_short() { 2 } else { 5 }] & 15;
            let taken = self.put_forward(0x70 | condition);
            self.branch(it.next_ip());
            self.land(taken);
            self.branch(it.near_branch_target());
        } else if it.is_jmp_short_or_near() || (it.is_jmp_near_indirect() && is_ordinary) {
            self.save_rcx(0);
            self.load_target(it, RED_ZONE + 8);
            self.put_relative(&[0xff, 0x25], self.routines.branch);
        } else if it.is_call_near() || (it.is_call_near_indirect() && is_ordinary) {
            self.save_rcx(-8);
            self.load_target(it, RED_ZONE + 16);
            self.put_relative(&[0xff, 0x15], self.routines.call);
            self.put(&it.next_ip().to_le_bytes());
            self.branch(it.next_ip());
        } else if it.mnemonic() == Mnemonic::Ret && it.op_count() == 0 {
            self.save_rcx(8);
            // mov rcx, [rsp + RED_ZONE]
            self.put(&[0x48, MOV, 0x8c, 0x24, RED_ZONE as u8, 0, 0, 0]);
            self.put_relative(&[0xff, 0x25], self.routines.branch);
        } else if it.mnemonic() == Mnemonic::Syscall && self.makes_system_calls {
            self.put(bytes);
            self.branch(it.next_ip());
        } else {
            // jmp [rip], to the instruction itself.
            self.put(&[0xff, 0x25, 0, 0, 0, 0]);
            self.put(&it.ip().to_le_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_known_by_its_offset_and_size_and_a_first_field_by_its_register_too() {
        // mov eax, [rdi + 8]; mov [rbx + 8], eax; mov rax, [rdi + 8]; mov eax, [rsp + 8]; mov eax, [rdi]; mov eax, [rbx]
        let code = [0x8b, 0x47, 8, 0x89, 0x43, 8, 0x48, 0x8b, 0x47, 8, 0x8b, 0x44, 0x24, 8, 0x8b, 0x07, 0x8b, 0x03];
        assert_eq!(namesakes((&code, 0), &[0]), [0, 3]);
        assert_eq!(namesakes((&code, 0), &[14]), [14]);
    }

    #[test]
    fn an_operand_is_read_written_or_modified() {
        let facts = |bytes: &[u8]| operand_at(bytes, 0x1000).map(|it| (it.kind, it.size, it.is_atomic));
        // mov eax, [rdi]; cmp byte [rdi], 0; mov [rdi], rax; add dword [rdi], 1; lock inc dword [rdi]
        assert_eq!(facts(&[0x8b, 0x07]), Some((Kind::Read, 4, false)));
        assert_eq!(facts(&[0x80, 0x3f, 0]), Some((Kind::Read, 1, false)));
        assert_eq!(facts(&[0x48, 0x89, 0x07]), Some((Kind::Write, 8, false)));
        assert_eq!(facts(&[0x83, 0x07, 1]), Some((Kind::Modify, 4, false)));
        assert_eq!(facts(&[0xf0, 0xff, 0x07]), Some((Kind::Write, 4, true)));
        // lea rax, [rdi]; mov rax, fs:[rdi]; call [rdi]; a fence
        for bytes in [&[0x48, 0x8d, 0x07][..], &[0x64, 0x48, 0x8b, 0x07], &[0xff, 0x17], &[0xf0, 0x83, 0x0c, 0x24, 0]] {
            assert_eq!(facts(bytes), None, "{bytes:x?}");
        }
    }
}
