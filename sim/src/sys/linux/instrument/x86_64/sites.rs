//! Finding the atomic instructions of a function, and the room for a jump around each.
//!
//! A jump takes five bytes, and most atomic instructions are shorter. So a [`Window`] takes in their neighbours too. No
//! branch may lead into the middle of one, and it holds no call, whose return address would have no unwind table.

use std::collections::BTreeSet;
use std::ops::Range;

use iced_x86::{
    Decoder, DecoderOptions, EncodingKind, FlowControl, Instruction, Mnemonic, OpKind, Register, RflagsBits,
};

use crate::sys::linux::instrument::patch::{Executable, Kind, Site, Traits};

pub(in crate::sys) const JUMP: usize = 5;
/// The longest loop that is looked at for being a bare spin, in bytes.
const LONGEST_SPIN: u8 = 16;
/// How many instructions a hook may be put off by, where its own has no room.
const MOST_DRIFT: usize = 3;
const STATUS_FLAGS: u32 =
    RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::AF | RflagsBits::CF | RflagsBits::PF;

/// Where a hook finds the address that is about to be touched.
#[derive(Clone, Copy)]
pub(super) enum Word {
    Operand,
    FirstArgument,
    Unknown,
}

/// A call to the simulator, before an instruction.
#[derive(Clone, Copy)]
pub(super) struct Hook {
    pub kind: Kind,
    pub word: Word,
    pub keeps_flags: bool,
    pub traits: Traits,
}

/// Instructions that move to a pad, and leave a jump to it in their place.
pub(in crate::sys) struct Window {
    pub(super) code: Vec<(Instruction, Option<Hook>)>,
    /// Its function may have values in the upper halves of the vector registers.
    pub(super) has_wide_vectors: bool,
}

/// The offsets in this code that may be sites. Every site is among them, and decoding is far slower than this.
pub(in crate::sys) fn candidates(code: &[u8]) -> Vec<usize> {
    const LOCK: u8 = 0xf0;
    let is_memory = |mode: &u8| *mode < 0xc0;
    let is_locked = |rest: &[u8]| {
        let prefixes = rest.iter().take(4).take_while(|byte| matches!(byte, 0x40..=0x4f | 0x64..=0x67)).count();
        match &rest[prefixes..] {
            [0x0f, 0xab | 0xb0 | 0xb1 | 0xb3 | 0xba | 0xbb | 0xc0 | 0xc1 | 0xc7, mode, ..] => is_memory(mode),
            // The end of a stack offset, and not an addition of a byte to where rax points.
            [0, 0, 0, ..] => false,
            [0x80 | 0x81 | 0x83 | 0x86 | 0x87 | 0xf6 | 0xf7 | 0xfe | 0xff, mode, ..] => is_memory(mode),
            [operation @ ..0x38, mode, ..] => operation & 6 == 0 && is_memory(mode),
            _ => false,
        }
    };
    let mut found = Vec::new();
    found.extend(offsets_of(LOCK, code).filter(|&at| is_locked(&code[at + 1..])));
    found.extend(offsets_of(0xf3, code).filter(|&at| code.get(at + 1) == Some(&0x90)));
    found.extend(offsets_of(0xa2, code).filter(|&at| at > 0 && code[at - 1] == 0x0f));
    for exchange in [0x86, 0x87] {
        // After 0x0f these are conditional jumps.
        found.extend(
            offsets_of(exchange, code)
                .filter(|&at| at > 0 && code[at - 1] != 0x0f && code.get(at + 1).is_some_and(is_memory)),
        );
    }
    for length in 4..=LONGEST_SPIN {
        let loops = offsets_of(length.wrapping_neg(), code)
            .filter(|&at| at >= length.into() && matches!(code[at - 1], 0x70..=0x7f | 0xeb));
        let decode = |at: usize| Decoder::new(64, &code[at + 1 - usize::from(length)..=at], DecoderOptions::NONE);
        found.extend(loops.filter(|&at| is_spin(&Vec::from_iter(decode(at)))));
    }
    found
}

/// Wherever a long jump in this code may lead, in order. A C compiler moves a function's cold part away, which jumps back.
pub(in crate::sys) fn far_targets(code: &[u8], start: u64) -> Vec<u64> {
    let conditional =
        offsets_of(0x0f, code).filter(|&at| matches!(code.get(at + 1), Some(0x80..=0x8f))).map(|at| at + 2);
    let target = |at: usize| (at + 4).checked_add_signed(i32::from_le_bytes(*code.get(at..)?.first_chunk()?) as isize);
    let targets = offsets_of(0xe9, code).map(|at| at + 1).chain(conditional).filter_map(target);
    let mut targets = Vec::from_iter(targets.filter(|&target| target < code.len()).map(|target| start + target as u64));
    targets.sort_unstable();
    targets
}

/// The window of a [stub](super::STUB).
pub(in crate::sys) fn stub_of_lock(executable: &Executable<'_>, address: u64, flags: u8) -> Option<Window> {
    let jump = Decoder::with_ip(64, executable.bytes(address..address + 6)?, address, DecoderOptions::NONE).decode();
    let hook =
        Hook { kind: Kind::Lock, word: Word::FirstArgument, keeps_flags: false, traits: Traits { size: 0, flags } };
    Some(Window { code: vec![(jump, Some(hook))], has_wide_vectors: false })
}

/// libc's search is fast even when this crate is not optimised.
fn offsets_of(byte: u8, code: &[u8]) -> impl Iterator<Item = usize> {
    let find = move |from: usize| {
        // SAFETY: the search stays within the slice.
        let found = unsafe { libc::memchr(code[from..].as_ptr().cast(), byte.into(), code.len() - from) };
        (!found.is_null()).then(|| found as usize - code.as_ptr() as usize)
    };
    std::iter::successors(find(0), move |at| find(at + 1))
}

/// Whether this loop does nothing but load and test the same memory. Only another thread can end it.
fn is_spin(body: &[Instruction]) -> bool {
    use Mnemonic::*;
    let loads = || body.iter().filter(|it| it.mnemonic() != Nop && has_memory_operand(it));
    let is_address = |register: Register| {
        let full = register.full_register();
        loads().any(|it| full == it.memory_base().full_register() || full == it.memory_index().full_register())
    };
    let is_idle = |it: &Instruction| match it.mnemonic() {
        Test | Cmp | Bt | Nop => true,
        Mov | Movzx if it.op1_kind() != OpKind::Memory => false,
        Mov | Movzx | And => it.op0_kind() == OpKind::Register && !is_address(it.op0_register()),
        _ => it.is_jcc_short_or_near() || it.is_jmp_short(),
    };
    body.iter().all(is_idle) && loads().next().is_some() && reaches_its_end(body)
}

/// Unoptimised code jumps back a lot, from blocks that what it jumps to never leads to.
fn reaches_its_end(body: &[Instruction]) -> bool {
    let mut reached = BTreeSet::from([body[0].ip()]);
    for instruction in body {
        if reached.contains(&instruction.ip()) {
            reached.extend((!instruction.is_jmp_short()).then(|| instruction.next_ip()));
            // It is zero for any but a branch.
            reached.insert(instruction.near_branch_target());
        }
    }
    body.last().is_some_and(|last| reached.contains(&last.ip()))
}

pub(super) fn has_memory_operand(instruction: &Instruction) -> bool {
    instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}

pub(super) fn kind_of(instruction: &Instruction) -> Option<Kind> {
    // A fence is written as an update of the stack that changes nothing.
    let is_fence = instruction.mnemonic() == Mnemonic::Or
        && instruction.memory_base() == Register::RSP
        && instruction.try_immediate(1).is_ok_and(|value| value == 0);
    match instruction.mnemonic() {
        Mnemonic::Pause => Some(Kind::Spin),
        Mnemonic::Xchg if has_memory_operand(instruction) => Some(Kind::Swap),
        _ if !instruction.has_lock_prefix() || is_fence => None,
        Mnemonic::Cmpxchg | Mnemonic::Cmpxchg8b | Mnemonic::Cmpxchg16b => Some(Kind::CompareAndSwap),
        _ => Some(Kind::Update),
    }
}

/// The windows of the function at these addresses, in order. `entry` asks for a hook at its first instruction. The
/// addresses may run on over the padding that follows it.
///
/// rustc's functions are entered only at their starts. Any other comes with all the executable's [`far_targets`].
pub(in crate::sys) fn windows(
    executable: &Executable<'_>,
    addresses: Range<u64>,
    entry: Option<Kind>,
    far_targets: Option<&[u64]>,
) -> Vec<Window> {
    let Some(mut function) = Function::decode(executable, &addresses) else { return Vec::new() };
    function.hook_atomics(executable, &addresses, entry, far_targets);
    function.windows().collect()
}

/// The windows that a function needs for these plain accesses too. `planned` is the entry with which its [`windows`] were
/// planned, if it has any. A new window takes in each of those that it overlaps, whose own jump is then never reached.
pub(in crate::sys) fn plain_windows(
    executable: &Executable<'_>,
    addresses: Range<u64>,
    planned: Option<Option<Kind>>,
    far_targets: Option<&[u64]>,
    sites: &[Site],
) -> Vec<Window> {
    let Some(mut function) = Function::decode(executable, &addresses) else { return Vec::new() };
    function.find_targets(executable, &addresses, far_targets);
    planned.inspect(|&entry| function.hook_atomics(executable, &addresses, entry, far_targets));
    for site in sites {
        if let Some(at) = function.index_of(executable.address(site.at)) {
            function.hook(at, site.kind(), Word::Operand, site.traits);
        }
    }
    function.windows().filter(|it| it.code.iter().any(|(_, hook)| hook.is_some_and(|it| it.kind.is_plain()))).collect()
}

/// Instructions are referred to by their index.
struct Function {
    code: Vec<Instruction>,
    /// The addresses that a branch may lead to. It does no harm to have too many.
    targets: BTreeSet<u64>,
    hooks: Vec<Option<Hook>>,
    /// Invariant: in order, apart, and each at least [`JUMP`] bytes long.
    ranges: Vec<Range<usize>>,
}

impl Function {
    fn decode(executable: &Executable<'_>, addresses: &Range<u64>) -> Option<Function> {
        let bytes = executable.bytes(addresses.clone())?;
        let code = Vec::from_iter(Decoder::with_ip(64, bytes, addresses.start, DecoderOptions::NONE));
        // Hand-written assembly may keep tables among its instructions.
        let is_sound = !code.is_empty() && !code.iter().any(Instruction::is_invalid);
        is_sound.then(|| Function { hooks: vec![None; code.len()], code, targets: BTreeSet::new(), ranges: Vec::new() })
    }

    fn hook_atomics(
        &mut self,
        executable: &Executable<'_>,
        addresses: &Range<u64>,
        entry: Option<Kind>,
        far_targets: Option<&[u64]>,
    ) {
        let mut sites = self.sites(entry);
        let counts_coverage = |it: &Instruction| {
            it.is_ip_rel_memory_operand() && executable.counters.contains(&it.ip_rel_memory_address())
        };
        sites.retain(|&(at, _, word)| matches!(word, Word::FirstArgument) || !counts_coverage(&self.code[at]));
        // Each `cpuid` of Rust code moves to a pad too, with no hook.
        let is_cpuid = |at: &usize| far_targets.is_none() && self.code[*at].mnemonic() == Mnemonic::Cpuid;
        let mut cpuids = Vec::from_iter((0..self.code.len()).filter(is_cpuid)).into_iter().peekable();
        if sites.is_empty() && cpuids.peek().is_none() {
            return;
        }
        self.find_targets(executable, addresses, far_targets);
        for (at, kind, word) in sites {
            while let Some(cpuid) = cpuids.next_if(|&cpuid| cpuid < at) {
                self.cover(cpuid);
            }
            self.hook(at, kind, word, Traits::default());
        }
        cpuids.for_each(|cpuid| _ = self.cover(cpuid));
    }

    fn windows(&self) -> impl Iterator<Item = Window> {
        let has_wide_vectors =
            !self.ranges.is_empty() && self.code.iter().any(|it| it.encoding() != EncodingKind::Legacy);
        self.ranges.iter().map(move |range| Window {
            code: range.clone().map(|at| (self.code[at], self.hooks[at])).collect(),
            has_wide_vectors,
        })
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        self.code.binary_search_by_key(&address, Instruction::ip).ok()
    }

    fn sites(&self, entry: Option<Kind>) -> Vec<(usize, Kind, Word)> {
        let site = |(at, instruction): (usize, &Instruction)| {
            let is_short_loop = instruction.is_jcc_short() || instruction.is_jmp_short();
            let is_near = |start: &u64| instruction.next_ip().wrapping_sub(*start) <= LONGEST_SPIN.into();
            let start = is_short_loop.then(|| instruction.near_branch_target()).filter(is_near);
            match start.and_then(|start| self.index_of(start)) {
                Some(start) => {
                    (start < at && is_spin(&self.code[start..=at])).then_some((start, Kind::Spin, Word::Unknown))
                }
                None => kind_of(instruction)
                    .map(|kind| (at, kind, if kind == Kind::Spin { Word::Unknown } else { Word::Operand })),
            }
        };
        let mut sites = Vec::from_iter(entry.map(|kind| (0, kind, Word::FirstArgument)));
        // A store's own entry already stands for the exchange that a sequentially consistent one makes.
        if entry != Some(Kind::Store) {
            sites.extend(self.code.iter().enumerate().filter_map(site));
        }
        sites.sort_by_key(|site| site.0);
        sites
    }

    fn find_targets(&mut self, executable: &Executable<'_>, addresses: &Range<u64>, far_targets: Option<&[u64]>) {
        self.targets.extend(self.code.iter().map(Instruction::near_branch_target));
        let mut computed = self.code.iter().filter(|it| it.flow_control() == FlowControl::IndirectBranch);
        if let Some(far) = far_targets {
            let within = |address: u64| far.partition_point(|&target| target < address);
            self.targets.extend(&far[within(addresses.start)..within(addresses.end)]);
            // A computed goto may lead anywhere.
            if computed.clone().any(|it| !it.is_ip_rel_memory_operand()) {
                self.targets.extend(self.code.iter().map(Instruction::ip));
            }
        }
        if computed.next().is_none() {
            return;
        }
        // Any address that it names may be a jump table: of offsets from the table, or in fixed code of addresses.
        for instruction in self.code.iter().filter(|it| has_memory_operand(it)) {
            let table = instruction.memory_displacement64();
            let entry = |index: u64| {
                if instruction.is_ip_rel_memory_operand() {
                    let bytes = executable.bytes(table + 4 * index..table + 4 * index + 4)?;
                    Some(table.wrapping_add_signed(i32::from_le_bytes(bytes.try_into().ok()?).into()))
                } else {
                    let at = table.checked_add(8 * index).filter(|_| instruction.memory_base() == Register::None)?;
                    Some(u64::from_le_bytes(executable.bytes(at..at.checked_add(8)?)?.try_into().ok()?))
                }
            };
            // An unreachable case may point just beyond the end.
            let entries =
                (0..).map_while(entry).take_while(|target| (addresses.start..=addresses.end).contains(target));
            self.targets.extend(entries);
        }
    }

    /// Hooks this instruction, or failing that one soon after it, which lets the same orders of operations come about.
    fn hook(&mut self, site: usize, kind: Kind, word: Word, traits: Traits) {
        let drift = if matches!(word, Word::FirstArgument) { 0 } else { MOST_DRIFT };
        for at in site..=(site + drift).min(self.code.len() - 1) {
            if self.hooks[at].is_none() && self.cover(at) {
                let keeps_flags = self.reads_flags(at, STATUS_FLAGS, &mut 48);
                self.hooks[at] =
                    Some(Hook { kind, word: if at == site { word } else { Word::Unknown }, keeps_flags, traits });
            }
            if self.hooks[at].is_some() || !falls_through(&self.code[at]) {
                return;
            }
        }
    }

    /// Puts this instruction in a window, if there is room for one.
    fn cover(&mut self, at: usize) -> bool {
        let window_of = |at: usize| {
            self.ranges.get(self.ranges.partition_point(|range| range.end <= at)).filter(|range| range.contains(&at))
        };
        if window_of(at).is_some() || !is_movable(&self.code[at]) {
            return window_of(at).is_some();
        }
        let follows = |at: usize| {
            let (before, instruction) = (&self.code[at - 1], &self.code[at]);
            let is_padding = instruction.mnemonic() == Mnemonic::Int3;
            (falls_through(before) || is_padding)
                && is_movable(before)
                && (is_movable(instruction) || is_plain_call(instruction))
                && !self.targets.contains(&instruction.ip())
        };
        let is_short =
            |range: &Range<usize>| self.code[range.end - 1].next_ip() - self.code[range.start].ip() < JUMP as u64;
        let mut range = at..at + 1;
        while is_short(&range) && range.end < self.code.len() && follows(range.end) {
            range.end = window_of(range.end).map_or(range.end + 1, |next| next.end);
        }
        while is_short(&range) && range.start > 0 && follows(range.start) {
            range.start = window_of(range.start - 1).map_or(range.start - 1, |previous| previous.start);
        }
        if is_short(&range) {
            return false;
        }
        let before = |at: usize| self.ranges.partition_point(|other| other.start < at);
        let taken_in = before(range.start)..before(range.end);
        self.ranges.splice(taken_in, [range]);
        true
    }

    /// Whether any path from here may read one of these flags before setting it. In doubt, it may.
    fn reads_flags(&self, at: usize, flags: u32, budget: &mut u32) -> bool {
        let Some(instruction) = self.code.get(at).filter(|_| *budget > 0) else { return true };
        *budget -= 1;
        if instruction.rflags_read() & flags != 0 {
            return true;
        }
        let flags = flags & !instruction.rflags_modified();
        let taken = self.index_of(instruction.near_branch_target());
        flags != 0
            && match instruction.flow_control() {
                FlowControl::Next => self.reads_flags(at + 1, flags, budget),
                // A jump out of the function is a tail call.
                FlowControl::UnconditionalBranch => taken.is_some_and(|to| self.reads_flags(to, flags, budget)),
                FlowControl::ConditionalBranch => {
                    [taken, Some(at + 1)].into_iter().flatten().any(|to| self.reads_flags(to, flags, budget))
                }
                FlowControl::IndirectBranch | FlowControl::XbeginXabortXend => true,
                _ => false,
            }
    }
}

fn falls_through(instruction: &Instruction) -> bool {
    matches!(instruction.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch)
}

/// One that can end a window. Its pad pushes the address that it would have, so that returns and unwinding are as ever.
pub(super) fn is_plain_call(instruction: &Instruction) -> bool {
    instruction.is_call_near() || (instruction.is_call_near_indirect() && instruction.is_ip_rel_memory_operand())
}

fn is_movable(instruction: &Instruction) -> bool {
    matches!(instruction.flow_control(), FlowControl::Next | FlowControl::Return)
        || instruction.is_jcc_short_or_near()
        || instruction.is_jmp_short_or_near()
        || instruction.mnemonic() == Mnemonic::Int3
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 0x1000;

    /// Each window as its bytes' offsets, and each of its hooks as its offset, its kind and whether it keeps the flags.
    type Shape = (Range<u64>, Vec<(u64, Kind, bool)>);

    fn shapes(code: &[u8]) -> Vec<Shape> {
        let shape = |Window { code, .. }: Window| {
            let hooks =
                code.iter().filter_map(|(it, hook)| hook.map(|hook| (it.ip() - START, hook.kind, hook.keeps_flags)));
            (code[0].0.ip() - START..code[code.len() - 1].0.next_ip() - START, hooks.collect())
        };
        let shapes = Vec::from_iter(
            windows(&Executable::of(START, code), START..START + code.len() as u64, None, None).into_iter().map(shape),
        );
        assert!(shapes.is_empty() || !candidates(code).is_empty(), "the quick search has missed a site");
        shapes
    }

    #[test]
    fn a_call_may_end_a_window() {
        // push rax; call next; pop rax; ret
        let code = [0x50, 0xe8, 0, 0, 0, 0, 0x58, 0xc3];
        let found = windows(&Executable::of(START, &code), START..START + 8, Some(Kind::Poll), None);
        assert_eq!(Vec::from_iter(found.iter().map(|window| window.code.len())), [2]);
    }

    #[test]
    fn a_short_instruction_takes_in_the_next_unless_a_branch_leads_there() {
        // L: lock cmpxchg [rdi], ecx; jne L; ret
        assert_eq!(
            shapes(&[0xf0, 0x0f, 0xb1, 0x0f, 0x75, 0xfa, 0xc3]),
            [(0..6, vec![(0, Kind::CompareAndSwap, false)])]
        );
        // je L; mov eax, 1; xchg [rdi], eax; L: ret
        assert_eq!(shapes(&[0x74, 7, 0xb8, 1, 0, 0, 0, 0x87, 0x07, 0xc3]), [(2..9, vec![(7, Kind::Swap, false)])]);
    }

    #[test]
    fn a_case_of_a_jump_table_is_never_inside_a_window() {
        // lea rcx, [table]; jmp rax; lock inc qword [rdi]; case: mov eax, 1; ret; then the table
        let code = [
            0x48, 0x8d, 0x0d, 12, 0, 0, 0, 0xff, 0xe0, 0xf0, 0x48, 0xff, 0x07, 0xb8, 1, 0, 0, 0, 0xc3, 0xfa, 0xff,
            0xff, 0xff,
        ];
        let found = windows(&Executable::of(START, &code), START..START + 19, None, None);
        assert_eq!(Vec::from_iter(found.iter().map(|it| (it.code[0].0.ip() - START, it.code.len()))), [(13, 1)]);
    }

    #[test]
    fn no_window_hides_the_place_that_a_cold_part_jumps_back_to() {
        // lock inc qword [rdi]; back: mov eax, 1; ret; then another function: jmp back
        let code = [0xf0, 0x48, 0xff, 0x07, 0xb8, 1, 0, 0, 0, 0xc3, 0xe9, 0xf5, 0xff, 0xff, 0xff];
        let found = windows(&Executable::of(START, &code), START..START + 10, None, Some(&far_targets(&code, START)));
        assert_eq!(Vec::from_iter(found.iter().map(|it| (it.code[0].0.ip() - START, it.code.len()))), [(4, 1)]);
    }

    #[test]
    fn flags_that_are_read_after_an_exchange_are_kept() {
        // test esi, esi; xchg [rdi], eax; sete al; ret
        assert_eq!(shapes(&[0x85, 0xf6, 0x87, 0x07, 0x0f, 0x94, 0xc0, 0xc3]), [(2..7, vec![(2, Kind::Swap, true)])]);
    }

    #[test]
    fn a_loop_is_a_spin_only_if_it_loads_the_same_word_for_ever() {
        // ret; L: movzx eax, byte [rdi]; test al, al; je L; ret
        assert_eq!(
            shapes(&[0xc3, 0x0f, 0xb6, 0x07, 0x84, 0xc0, 0x74, 0xf9, 0xc3]),
            [(1..6, vec![(1, Kind::Spin, false)])]
        );
        // ret; L: mov rdi, [rdi]; test rdi, rdi; jne L; ret
        assert_eq!(shapes(&[0xc3, 0x48, 0x8b, 0x3f, 0x48, 0x85, 0xff, 0x75, 0xf8, 0xc3]), []);
        // ret; L: test byte [rsp], 1; jne out; jmp out; jmp L; out: ret
        assert_eq!(shapes(&[0xc3, 0xf6, 0x04, 0x24, 1, 0x75, 4, 0xeb, 2, 0xeb, 0xf6, 0xc3]), []);
    }

    #[test]
    fn a_plain_access_with_no_room_takes_in_the_window_of_the_atomic_after_it() {
        // mov eax, [rdi]; lock xadd [rdi + 8], eax; ret
        let code = [0x8b, 0x07, 0xf0, 0x0f, 0xc1, 0x47, 8, 0xc3];
        let load = Site::new(START as u32, Kind::Read, Traits::default());
        let found = plain_windows(&Executable::of(START, &code), START..START + 8, Some(None), None, &[load]);
        let kinds = |window: &Window| Vec::from_iter(window.code.iter().map(|(_, hook)| hook.map(|it| it.kind)));
        assert_eq!(Vec::from_iter(found.iter().map(kinds)), [[Some(Kind::Read), Some(Kind::Update)]]);
    }

    #[test]
    fn a_fence_is_no_site() {
        // lock or dword [rsp - 64], 0; ret
        assert_eq!(shapes(&[0xf0, 0x83, 0x4c, 0x24, 0xc0, 0, 0xc3]), []);
    }
}
