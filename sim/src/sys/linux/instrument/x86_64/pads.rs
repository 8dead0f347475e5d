//! Writing the pads that the instructions of a [`Window`] move to.
//!
//! Before an atomic instruction a pad does this, and nothing more unless it takes one of the branches:
//!
//! ```text
//!     sub dword [COUNTDOWN], 1
//!     js  slow
//!     cmp byte [WATCHED + site], 0
//!     jne slow
//! ```
//!
//! Where the flags are live they are pushed first. `slow` steps over the red zone and calls a [thunk](super::thunks).
//!
//! A process with one OS thread and no shared memory needs no atomic instruction to lock the bus. So the pads have a second
//! form, of the same layout, in which none does.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use super::sites::{Hook, JUMP, Window, Word, is_plain_call};
use crate::sys::linux::base::arch::guest::ABOVE_SAVED;
use crate::sys::linux::host::guard::{ARENA_BITS, ARENA_PREFIX};
use crate::sys::linux::instrument::patch::{Executable, Kind, Patch, Site, Traits};

/// The addresses that pads refer to, as the executable's own addresses count.
pub(in crate::sys) struct Anchors {
    pub pads: u64,
    pub countdown: u64,
    pub watched: u64,
    pub thunk: u64,
    pub wide_thunk: u64,
    /// The word in which an unlocked exchange keeps a register. Without one, exchanges stay locked.
    pub scratch: Option<u64>,
    /// The bits that `cpuid` may report of the time-stamp counter.
    pub counter_features: u64,
    /// The bytes that must all be set, or else the sites of plain accesses do nothing.
    pub switches: Vec<u64>,
    /// Where each of those sites has 32 bits in which to count its executions.
    pub hits: u64,
    /// What takes the place of a function of this kind.
    pub wrapper: Box<dyn Fn(Kind) -> Option<u64>>,
}

const JMP: &[u8] = &[0xe9];
const JMP_SHORT: u8 = 0xeb;
const INT3: u8 = 0xcc;
const JS: &[u8] = &[0x0f, 0x88];
const JE: &[u8] = &[0x0f, 0x84];
const SUB_DWORD_RIP: &[u8] = &[0x83, 0x2d];
const CMP_BYTE_RIP: &[u8] = &[0x80, 0x3d];
const JNE: &[u8] = &[0x0f, 0x85];
const CALL: &[u8] = &[0xe8];
const LEA_RSP: &[u8] = &[0x48, 0x8d, 0xa4, 0x24];
const LEA_RDI_RIP: &[u8] = &[0x48, 0x8d, 0x3d];
const LEA_RSI_RIP: &[u8] = &[0x48, 0x8d, 0x35];
const LEA_R8_RIP: &[u8] = &[0x4c, 0x8d, 0x05];
const LEA_R11_RIP: &[u8] = &[0x4c, 0x8d, 0x1d];
const PUSH_R11: &[u8] = &[0x41, 0x53];
const JMP_THROUGH_RIP: &[u8] = &[0xff, 0x25];
const MOV_ESI: &[u8] = &[0xbe];
const MOV_R9D: &[u8] = &[0x41, 0xb9];
const ZERO_EDI: &[u8] = &[0x31, 0xff];
const PUSH_FLAGS: &[u8] = &[0x9c];
const POP_FLAGS: &[u8] = &[0x9d];
const PUSH_RDI_RSI: &[u8] = &[0x57, 0x56];
const PUSH_RSI: &[u8] = &[0x56];
const POP_RSI_RSI_RDI: &[u8] = &[0x5e, 0x5e, 0x5f];
const RED_ZONE: i32 = 128;
/// After so many executions, a plain site is one only once in this many, which is a power of two.
const HOT_HITS: u32 = 4096;
const HOT_PERIOD: u8 = 128;

/// The functions of a program's libc that have a stub. Those of the first two call the simulator when a count runs out,
/// and the others when they are given a guarded block.
pub(in crate::sys) const ALLOCATOR: [&str; 5] = ["malloc", "calloc", "free", "realloc", "malloc_usable_size"];
/// The first stub calls as if from the site of this number, with its second argument as the third. No real site has it.
pub(in crate::sys) const ALLOCATOR_SITE: u32 = u32::MAX - 16;

/// Where a stub lies, counted from the first pad.
pub(in crate::sys) const fn allocator_stub(index: usize) -> usize {
    16 + 48 * index
}

/// An instruction between a 64-bit register and the memory that `instruction` names, which must not be relative to rip.
/// `lowered` is how far the stack pointer has been moved meanwhile.
pub(super) fn with_operand_of(instruction: &Instruction, opcode: u8, register: Register, lowered: i32) -> [u8; 8] {
    const NO_INDEX: u8 = 4;
    const NO_BASE: u8 = 5;
    let number = |register: Register| (register != Register::None).then(|| register.full_register().number() as u8);
    let (base, index) = (number(instruction.memory_base()), number(instruction.memory_index()).unwrap_or(NO_INDEX));
    let (mode, base) = base.map_or((0x04, NO_BASE), |base| (0x84, base));
    let scale = instruction.memory_index_scale().ilog2() as u8;
    let lowered = if instruction.memory_base() == Register::RSP { lowered } else { 0 };
    let [a, b, c, d] = (instruction.memory_displacement32() as i32).wrapping_add(lowered).to_le_bytes();
    let (rex, mode) = (0x48 | (index >> 3) << 1 | base >> 3, mode | (register.number() as u8) << 3);
    [rex, opcode, mode, scale << 6 | (index & 7) << 3 | base & 7, a, b, c, d]
}

/// The bytes of a jump between two addresses.
pub(in crate::sys) fn jump(from: usize, to: usize) -> [u8; JUMP] {
    let [a, b, c, d] = (to.wrapping_sub(from + JUMP) as u32).to_le_bytes();
    [JMP[0], a, b, c, d]
}

pub(in crate::sys) struct Pads<'a> {
    executable: &'a Executable<'a>,
    anchors: Anchors,
    pub bytes: Vec<u8>,
    pub patches: Vec<Patch>,
    pub sites: Vec<Site>,
    /// For a supplement, the sites that have numbers already.
    planned: Option<&'a [Site]>,
    /// Where the unlocked form differs, and what it has there.
    unlocked: Vec<(usize, Vec<u8>)>,
}

/// The rare path of a hook, which is written after its window.
struct Detour<'w> {
    instruction: &'w Instruction,
    hook: Hook,
    site: u32,
    /// The ends of the branches that lead to it.
    branches: Vec<usize>,
    back: u64,
}

impl<'a> Pads<'a> {
    pub fn new(executable: &'a Executable<'a>, anchors: Anchors) -> Pads<'a> {
        let (bytes, patches, sites, unlocked) = Default::default();
        Pads { executable, anchors, bytes, patches, sites, planned: None, unlocked }
    }

    /// Those of a supplement to a plan that has these sites.
    pub fn beside(executable: &'a Executable<'a>, anchors: Anchors, planned: &'a [Site]) -> Pads<'a> {
        Pads { planned: Some(planned), ..Pads::new(executable, anchors) }
    }

    /// The planned sites from this offset on. Those of the stubs of locks come first, and are in no order with the rest.
    pub fn planned_from(&self, at: u32) -> &'a [Site] {
        let planned = self.planned.unwrap_or_default();
        &planned[planned.partition_point(|site| site.kind() == Kind::Lock || site.at < at)..]
    }

    /// The number of the planned site at this instruction.
    fn number_of(&self, instruction: &Instruction) -> Option<u32> {
        let at = self.executable.offset(instruction.ip());
        let rest = self.planned_from(at);
        (rest.first()?.at == at).then_some((self.planned?.len() - rest.len()) as u32)
    }

    /// Whether each hook of this window is for a plain access, or has been planned.
    pub fn knows_sites_of(&self, window: &Window) -> bool {
        window
            .code
            .iter()
            .all(|(it, hook)| hook.is_none_or(|hook| hook.kind.is_plain() || self.number_of(it).is_some()))
    }

    pub fn unlocked(&self) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        self.unlocked.iter().for_each(|(at, other)| bytes[*at..][..other.len()].copy_from_slice(other));
        bytes
    }

    fn here(&self) -> u64 {
        self.anchors.pads + self.bytes.len() as u64
    }

    fn put(&mut self, opcode: &[u8], immediate: i32) {
        self.bytes.extend(opcode.iter().chain(&immediate.to_le_bytes()));
    }

    /// An instruction that names an address by its distance. `rest` is what follows that.
    fn put_relative(&mut self, opcode: &[u8], address: u64, rest: &[u8]) {
        let end = self.here() + (opcode.len() + 4 + rest.len()) as u64;
        self.put(opcode, i32::try_from(address.wrapping_sub(end) as i64).expect("the image is within 2 GiB"));
        self.bytes.extend(rest);
    }

    /// A branch that [`land`](Pads::land) must complete.
    fn put_forward(&mut self, opcode: &[u8]) -> usize {
        self.put(opcode, 0);
        self.bytes.len()
    }

    fn land(&mut self, branch: usize) {
        let distance = (self.bytes.len() - branch) as u32;
        self.bytes[branch - 4..branch].copy_from_slice(&distance.to_le_bytes());
    }

    /// A jump to wherever the word at this address says.
    pub fn put_gate(&mut self, word: u64) {
        self.put_relative(JMP_THROUGH_RIP, word, &[]);
    }

    /// The stubs of the [`ALLOCATOR`], which follow the gate. `originals` is where the addresses of libc's own are kept.
    pub fn put_allocator(&mut self, passing: u64, originals: u64) {
        const MOV_RAX_RDI: [u8; 3] = [0x48, 0x89, 0xf8];
        const MOV_RDX_RSI: [u8; 3] = [0x48, 0x89, 0xf2];
        for index in 0..ALLOCATOR.len() {
            assert!(self.bytes.len() <= allocator_stub(index), "a stub is longer than its room");
            self.bytes.resize(allocator_stub(index), INT3);
            let ours = if index < 2 {
                self.put_relative(SUB_DWORD_RIP, passing, &[1]);
                self.put_forward(JS)
            } else {
                // shr rax, ARENA_BITS; cmp eax, ARENA_PREFIX
                self.bytes.extend(MOV_RAX_RDI.iter().chain(&[0x48, 0xc1, 0xe8, ARENA_BITS as u8]));
                self.put(&[0x3d], ARENA_PREFIX as i32);
                self.put_forward(JE)
            };
            self.put_relative(JMP_THROUGH_RIP, originals + 8 * index as u64, &[]);
            self.land(ours);
            self.bytes.extend(MOV_RDX_RSI);
            self.put(MOV_ESI, (ALLOCATOR_SITE + index as u32) as i32);
            self.put_relative(JMP, self.anchors.thunk, &[]);
        }
    }

    pub fn add(&mut self, window: &Window) {
        let (first, last) = (&window.code[0].0, &window.code[window.code.len() - 1].0);
        self.patches.push(Patch { at: self.executable.offset(first.ip()), pad: self.bytes.len() as u32 });
        let mut detours = Vec::new();
        for (instruction, hook) in &window.code {
            detours.extend(hook.and_then(|hook| self.put_hook(instruction, hook)));
            self.put_moved(instruction);
        }
        self.put_relative(JMP, last.next_ip(), &[]);
        let thunk = if window.has_wide_vectors { self.anchors.wide_thunk } else { self.anchors.thunk };
        detours.into_iter().for_each(|detour| self.put_detour(detour, thunk));
    }

    fn put_hook<'w>(&mut self, instruction: &'w Instruction, hook: Hook) -> Option<Detour<'w>> {
        let site = self.number_of(instruction).filter(|_| !hook.kind.is_plain()).unwrap_or_else(|| {
            self.sites.push(Site::new(self.executable.offset(instruction.ip()), hook.kind, hook.traits));
            (self.planned.unwrap_or_default().len() + self.sites.len() - 1) as u32
        });
        if let Some(wrapper) = (self.anchors.wrapper)(hook.kind) {
            // Its fifth argument is the rest of the function, and its sixth the site.
            let rest = self.here() + (LEA_R8_RIP.len() + MOV_R9D.len() + JMP.len() + 3 * 4) as u64;
            self.put_relative(LEA_R8_RIP, rest, &[]);
            self.put(MOV_R9D, site as i32);
            self.put_relative(JMP, wrapper, &[]);
            return None;
        }
        if hook.keeps_flags {
            self.put(LEA_RSP, -RED_ZONE);
            self.bytes.extend(PUSH_FLAGS);
        }
        let idle = if hook.kind.is_plain() { self.put_filter(hook) } else { Vec::new() };
        let mut branches = Vec::new();
        if !hook.traits.has(Traits::UNCOUNTED) {
            self.put_relative(SUB_DWORD_RIP, self.anchors.countdown, &[1]);
            branches.push(self.put_forward(if hook.kind == Kind::Spin { JMP } else { JS }));
        }
        if hook.kind != Kind::Spin {
            self.put_relative(CMP_BYTE_RIP, self.anchors.watched + u64::from(site), &[0]);
            branches.push(self.put_forward(JNE));
        }
        idle.into_iter().for_each(|branch| self.land(branch));
        let back = self.here();
        if hook.keeps_flags {
            self.bytes.extend(POP_FLAGS);
            self.put(LEA_RSP, RED_ZONE);
        }
        Some(Detour { instruction, hook, site, branches, back })
    }

    /// Lets most executions of the latest site, which is a plain one, pass unseen once it has had many. Gives the branches
    /// that those take. Each run of a seed has the same count, so all see the same executions.
    fn put_filter(&mut self, hook: Hook) -> Vec<usize> {
        const ADD_DWORD_RIP: &[u8] = &[0x83, 0x05];
        const CMP_DWORD_RIP: &[u8] = &[0x81, 0x3d];
        const TEST_BYTE_RIP: &[u8] = &[0xf6, 0x05];
        const JB: &[u8] = &[0x0f, 0x82];
        let mut unseen = Vec::new();
        for switch in self.anchors.switches.clone() {
            self.put_relative(CMP_BYTE_RIP, switch, &[0]);
            unseen.push(self.put_forward(JE));
        }
        if !hook.traits.has(Traits::UNCOUNTED) {
            let hits = self.anchors.hits + 4 * (self.sites.len() as u64 - 1);
            self.put_relative(ADD_DWORD_RIP, hits, &[1]);
            self.put_relative(CMP_DWORD_RIP, hits, &HOT_HITS.to_le_bytes());
            let is_cold = self.put_forward(JB);
            self.put_relative(TEST_BYTE_RIP, hits, &[HOT_PERIOD - 1]);
            unseen.push(self.put_forward(JNE));
            self.land(is_cold);
        }
        unseen
    }

    fn put_detour(&mut self, Detour { instruction, hook, site, branches, back }: Detour<'_>, thunk: u64) {
        branches.into_iter().for_each(|branch| self.land(branch));
        let lowered = if hook.keeps_flags { 0 } else { RED_ZONE + 8 };
        self.put(LEA_RSP, -lowered);
        self.bytes.extend(PUSH_RDI_RSI);
        match hook.word {
            Word::FirstArgument => {}
            Word::Operand if instruction.segment_prefix() == Register::None => self.put_address_of_operand(instruction),
            Word::Operand | Word::Unknown => self.bytes.extend(ZERO_EDI),
        }
        // To an unwinder, the thunk was called from the instruction's own place.
        self.put_relative(LEA_RSI_RIP, instruction.ip() + 1, &[]);
        self.bytes.extend(PUSH_RSI);
        self.put(MOV_ESI, site as i32);
        self.put_relative(CALL, thunk, &[]);
        self.bytes.extend(POP_RSI_RSI_RDI);
        self.put(LEA_RSP, lowered);
        self.put_relative(JMP, back, &[]);
    }

    /// `lea rdi, [base + index * scale + displacement]`, while the stack pointer is lowered.
    fn put_address_of_operand(&mut self, instruction: &Instruction) {
        if instruction.is_ip_rel_memory_operand() {
            return self.put_relative(LEA_RDI_RIP, instruction.ip_rel_memory_address(), &[]);
        }
        self.bytes.extend(with_operand_of(instruction, 0x8d, Register::RDI, ABOVE_SAVED));
    }

    /// `cpuid`, with some bits of one leaf hidden.
    fn put_cpuid(&mut self, cpuid: &[u8]) {
        const CMP_EAX: &[u8] = &[0x3d];
        const AND_EDX_RIP: &[u8] = &[0x23, 0x15];
        const POWER_MANAGEMENT: u32 = 0x8000_0007;
        self.put(LEA_RSP, -RED_ZONE);
        self.bytes.extend(PUSH_FLAGS);
        self.put(CMP_EAX, POWER_MANAGEMENT as i32);
        self.bytes.extend(cpuid);
        let other_leaf = self.put_forward(JNE);
        self.put_relative(AND_EDX_RIP, self.anchors.counter_features, &[]);
        self.land(other_leaf);
        self.bytes.extend(POP_FLAGS);
        self.put(LEA_RSP, RED_ZONE);
    }

    /// An exchange with memory always locks. This is the same as five moves, to be put here, through a borrowed register.
    fn as_moves(&self, exchange: &Instruction, bytes: &[u8]) -> Option<Vec<u8>> {
        const REX_R: u8 = 4;
        const REX_X_B: u8 = 3;
        let is_plain = exchange.mnemonic() == Mnemonic::Xchg
            && exchange.op0_kind() == OpKind::Memory
            && !exchange.is_ip_rel_memory_operand();
        let scratch = self.anchors.scratch.filter(|_| is_plain)?;
        let (rex, [opcode @ (0x86 | 0x87), mode, address @ ..]) = bytes.split_at(usize::from(bytes[0] & 0xf0 == 0x40))
        else {
            return None;
        };
        let used =
            [exchange.op1_register(), exchange.memory_base(), exchange.memory_index()].map(Register::full_register);
        let free =
            [Register::RAX, Register::RCX, Register::RDX, Register::RBX].into_iter().find(|it| !used.contains(it));
        let (borrowed, load, store) = (free?.number() as u8, opcode + 4, opcode + 2);
        let rex_without = |bits: u8| Vec::from_iter(rex.iter().map(|rex| rex & !bits));
        let on_scratch = |opcode: u8, before: usize| {
            let distance = scratch.wrapping_sub(self.here() + before as u64 + 7) as u32;
            [&[0x48, opcode, borrowed << 3 | 5][..], &distance.to_le_bytes()].concat()
        };
        let mut moves = on_scratch(0x89, 0);
        moves.extend([&rex_without(REX_R), &[load, mode & 0xc7 | borrowed << 3][..], address].concat());
        moves.extend([rex, &[store, *mode], address].concat());
        moves.extend([&rex_without(REX_X_B), &[load, 0xc0 | mode & 0x38 | borrowed][..]].concat());
        moves.extend(on_scratch(0x8b, moves.len()));
        Some(moves)
    }

    fn put_moved(&mut self, instruction: &Instruction) {
        let bytes = self.executable.bytes(instruction.ip()..instruction.next_ip()).expect("it was decoded from there");
        if instruction.has_lock_prefix() {
            const LOCK: u8 = 0xf0;
            /// In 64-bit code this segment prefix means nothing, unless it stands for another.
            const IGNORED: u8 = 0x3e;
            let at = bytes.iter().position(|&byte| byte == LOCK).filter(|_| !instruction.has_segment_prefix());
            self.unlocked.extend(at.map(|at| (self.bytes.len() + at, vec![IGNORED])));
        }
        if instruction.mnemonic() == Mnemonic::Cpuid {
            self.put_cpuid(bytes);
        } else if let Some(moves) = self.as_moves(instruction, bytes) {
            let (start, skipped) = (self.bytes.len(), moves.len() - bytes.len() - 2);
            self.bytes.extend(bytes.iter().chain(&[JMP_SHORT, skipped as u8]));
            self.bytes.resize(start + moves.len(), INT3);
            self.unlocked.push((start, moves));
        } else if instruction.is_jcc_short_or_near() {
            // The condition is in the low bits of the last byte before the distance.
            let condition = bytes[bytes.len() - if instruction.is_jcc_short() { 2 } else { 5 }] & 15;
            self.put_relative(&[0x0f, 0x80 | condition], instruction.near_branch_target(), &[]);
        } else if instruction.is_jmp_short_or_near() {
            self.put_relative(JMP, instruction.near_branch_target(), &[]);
        } else if is_plain_call(instruction) {
            // No call expects r11 to be kept.
            self.put_relative(LEA_R11_RIP, instruction.next_ip(), &[]);
            self.bytes.extend(PUSH_R11);
            match instruction.is_call_near() {
                true => self.put_relative(JMP, instruction.near_branch_target(), &[]),
                false => self.put_relative(JMP_THROUGH_RIP, instruction.ip_rel_memory_address(), &[]),
            }
        } else if instruction.is_ip_rel_memory_operand() {
            let mut decoder = Decoder::new(64, bytes, DecoderOptions::NONE);
            let again = decoder.decode();
            let (opcode, rest) = bytes.split_at(decoder.get_constant_offsets(&again).displacement_offset());
            self.put_relative(opcode, instruction.ip_rel_memory_address(), &rest[4..]);
        } else {
            self.bytes.extend(bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::linux::instrument::x86_64::sites::windows;

    /// What the unlocked pad of this instruction does after its hook: each instruction's name and operands.
    fn unlocked(instruction: &[u8]) -> Vec<String> {
        let code = [instruction, &[0xb8, 1, 0, 0, 0, 0xc3]].concat();
        let executable = Executable::of(0x1000, &code);
        let [pads, countdown, watched, thunk, wide_thunk, counter_features] = [0x2000; 6];
        let (scratch, switches, hits, wrapper) = (Some(0x3000), Vec::new(), 0, Box::new(|_| None));
        let anchors =
            Anchors { pads, countdown, watched, thunk, wide_thunk, scratch, counter_features, switches, hits, wrapper };
        let mut pads = Pads::new(&executable, anchors);
        pads.add(&windows(&executable, 0x1000..0x1000 + code.len() as u64, None, None)[0]);
        let describe = |it: Instruction| {
            let operand = |index| match it.op_kind(index) {
                OpKind::Register => format!("{:?}", it.op_register(index)),
                _ => format!("[{:?}+{:#x}]", it.memory_base(), it.memory_displacement64()),
            };
            format!(
                "{}{:?} {},{}",
                if it.has_lock_prefix() { "lock " } else { "" },
                it.mnemonic(),
                operand(0),
                operand(1)
            )
        };
        let bytes = pads.unlocked();
        let moved = Decoder::with_ip(64, &bytes, 0x2000, DecoderOptions::NONE).into_iter().skip(4);
        moved.take_while(|it| !it.is_jmp_near() && it.op1_kind() != OpKind::Immediate32).map(describe).collect()
    }

    #[test]
    fn an_unlocked_update_loses_only_its_prefix() {
        assert_eq!(unlocked(&[0xf0, 0x48, 0x0f, 0xc1, 0x47, 8]), ["Xadd [RDI+0x8],RAX"]);
    }

    #[test]
    fn an_unlocked_exchange_borrows_a_register_that_it_does_not_use() {
        // xchg [rax + 8], r9d
        let moves = ["[RIP+0x3000],RCX", "ECX,[RAX+0x8]", "[RAX+0x8],R9D", "R9D,ECX", "RCX,[RIP+0x3000]"];
        assert_eq!(unlocked(&[0x44, 0x87, 0x48, 8]), moves.map(|operands| format!("Mov {operands}")));
        // xchg [r14], al
        let moves = ["[RIP+0x3000],RCX", "CL,[R14+0x0]", "[R14+0x0],AL", "AL,CL", "RCX,[RIP+0x3000]"];
        assert_eq!(unlocked(&[0x41, 0x86, 0x06]), moves.map(|operands| format!("Mov {operands}")));
    }
}
