//! Running [translated](super::translator) code: finding the block for each branch, and keeping the log of accesses.
//!
//! Single steps would be simpler, and are some hundred times slower. Only the program's code is translated: a call that the
//! simulator makes runs as it is. Translating happens in the midst of any code, so it allocates nothing.

use std::arch::naked_asm;

use iced_x86::Instruction;

use super::thunks;
use super::translator::{LONGEST_OUTPUT, Operand, Routines, Translator, operand_at};
use crate::sys::linux::base::arch::guest;
use crate::sys::linux::base::mode::{self, Mode};
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::base::{code, meter};
use crate::sys::linux::host::heap;

/// What bounds the cost of a run: the instructions that are translated, the branches that are taken, and the log.
const MOST_INSTRUCTIONS: usize = 100_000;
const MOST_BLOCKS: usize = 24_000;
const MOST_BRANCHES: i64 = 2_000_000;
const MOST_RECORDS: usize = 300_000;
/// After so many branches the code [pauses](pause), or if it is then in a library, after a few more.
const SLICE: i64 = 40_000;
const GRACE: i64 = 17;

/// The accesses to the stack's frames are numbered from here on, and all others below.
const FIRST_IN_FRAME: usize = 1 << 16;
/// How often an access is logged between two [refills](refill).
const QUOTA: u8 = 128;
const FRAME_QUOTA: u8 = 2;
const SLOTS: usize = 1 << 16;

/// What lies where. It begins with the words of the [`Routines`].
const BASE: usize = 0x1d80_0000_0000;
const QUOTAS: usize = BASE + 4096;
const TABLE: usize = QUOTAS + 2 * FIRST_IN_FRAME;
const ACCESSES: usize = TABLE + SLOTS * 16;
const LOG: usize = ACCESSES + 2 * FIRST_IN_FRAME * size_of::<Access>();
const LOG_END: usize = LOG + MOST_RECORDS * size_of::<Record>();
const STACK_TOP: usize = LOG_END.next_multiple_of(4096) + (256 << 10);
const CODE: std::ops::Range<usize> = STACK_TOP..STACK_TOP + (32 << 20);

/// An instruction whose accesses are logged.
#[derive(Clone, Copy)]
pub(in crate::sys) struct Access {
    pub address: usize,
    pub operand: Operand,
    /// What the [`Client`] has said of it.
    pub executable: u32,
}

/// An entry of the log.
#[derive(Clone, Copy)]
#[repr(C)]
pub(in crate::sys) struct Record {
    pub word: usize,
    /// Translated code writes the number of an [`Access`] here, and zero after it.
    pub what: u32,
    pub more: u32,
}

#[derive(Clone, Copy)]
pub(in crate::sys) struct Client {
    /// The number of the executable that has the instruction at this address, if its accesses are wanted.
    pub executable_of: fn(usize) -> Option<u32>,
    /// Whether the accesses to this fixed address are of no interest.
    pub ignores: fn(u32, usize) -> bool,
    /// Where a thread has the counts of which any keeps it from being switched, counted from its thread pointer.
    pub holds: [isize; 3],
}

static CLIENT: Plain<Option<Client>> = Plain::new(None);
static HOLDS: Plain<[isize; 3]> = Plain::new([0; 3]);
/// Whether a program's code is running, and not a node's.
pub(in crate::sys) static IS_IN_PROGRAM: Plain<bool> = Plain::new(false);
/// The branches until the next pause, and those that may be taken after it.
static BRANCHES_LEFT: Plain<i64> = Plain::new(SLICE);
static BUDGET: Plain<i64> = Plain::new(MOST_BRANCHES);
/// The target of the branch that has paused, and the way into the simulator.
static PAUSED: Plain<[usize; 2]> = Plain::new([0; 2]);
static NEXT_RECORD: Plain<usize> = Plain::new(LOG);
static NEXT_CODE: Plain<usize> = Plain::new(CODE.start);
static INSTRUCTIONS: Plain<usize> = Plain::new(0);
static BLOCKS: Plain<usize> = Plain::new(0);
/// How many accesses of each of the two sorts there are.
static COUNTS: [Plain<usize>; 2] = [Plain::new(0), Plain::new(0)];
static HAS_HAD_LAST_PAUSE: Plain<bool> = Plain::new(false);
static TARGET: Plain<usize> = Plain::new(0);

/// Call it once, before anything else here. False if Linux refuses.
pub(in crate::sys) fn begin(client: Client) -> bool {
    // The decoder allocates its tables when it is first used.
    std::hint::black_box(operand_at(&[0x90], 0));
    CLIENT.set(Some(client));
    HOLDS.set(client.holds);
    // SAFETY: that much has just been mapped.
    heap::map_at(BASE, CODE.end - BASE)
        && unsafe {
            *(BASE as *mut [unsafe extern "C" fn(); 3]) = [branch, call, log];
            libc::mprotect(CODE.start as _, CODE.len(), libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC) == 0
        }
}

/// Whether a bound has been reached.
pub(in crate::sys) fn is_spent() -> bool {
    BUDGET.get() <= 0 || NEXT_RECORD.get() == LOG_END
}

/// Lets each access be logged some more times. Those to a thread's own frames are wanted only if others may know of them.
pub(in crate::sys) fn refill(with_frames: bool) {
    // SAFETY: each access has a byte there.
    unsafe {
        (QUOTAS as *mut u8).write_bytes(QUOTA, COUNTS[0].get());
        FRAMES.set(if with_frames { FRAME_QUOTA } else { 0 });
        ((QUOTAS + FIRST_IN_FRAME) as *mut u8).write_bytes(FRAMES.get(), COUNTS[1].get());
    }
}

/// The quota that accesses to frames have now.
static FRAMES: Plain<u8> = Plain::new(0);

/// Has all code translated anew, since some has been replaced.
pub(in crate::sys) fn forget_code() {
    // SAFETY: the table is mapped, and no block is being looked for.
    unsafe { (TABLE as *mut u8).write_bytes(0, SLOTS * 16) };
}

pub(in crate::sys) fn append(record: Record) {
    if NEXT_RECORD.get() == LOG_END {
        return BRANCHES_LEFT.set(0);
    }
    // SAFETY: the log has room.
    unsafe { *(NEXT_RECORD.get() as *mut Record) = record };
    NEXT_RECORD.set(NEXT_RECORD.get() + size_of::<Record>());
}

pub(in crate::sys) fn records() -> &'static [Record] {
    // SAFETY: that many have been written, and none is ever changed.
    unsafe { std::slice::from_raw_parts(LOG as *const Record, (NEXT_RECORD.get() - LOG) / size_of::<Record>()) }
}

/// `None` unless translated code has written this in a record.
pub(in crate::sys) fn access(what: u32) -> Option<&'static Access> {
    let (sort, index) = (what as usize / FIRST_IN_FRAME, what as usize % FIRST_IN_FRAME);
    // SAFETY: that many of that sort have been written.
    (sort < 2 && index < COUNTS[sort].get()).then(|| unsafe { &*(ACCESSES as *const Access).add(what as usize) })
}

/// Those of all the blocks that have been reached.
pub(in crate::sys) fn accesses() -> impl Iterator<Item = &'static Access> {
    let numbers = |sort: usize| (sort * FIRST_IN_FRAME..).take(COUNTS[sort].get());
    (0..COUNTS.len()).flat_map(numbers).filter_map(|number| access(number as u32))
}

/// The address at which the code at this one runs translated. It is the same address once a bound has been reached.
pub(in crate::sys) fn entry_of(address: usize) -> usize {
    let mut slot = address >> 2;
    loop {
        let entry = (TABLE + slot % SLOTS * 16) as *mut [usize; 2];
        // SAFETY: the table is mapped, and has more slots than there are blocks.
        match unsafe { *entry } {
            _ if is_spent() => return address,
            [key, block] if key == address => return block,
            [0, _] => return add_block(address, entry),
            _ => slot += 1,
        }
    }
}

/// What [`branch`] calls for an address that is not in the table, or at the end of a slice.
extern "C" fn miss(address: usize) -> usize {
    let is_due = BRANCHES_LEFT.get() <= 0;
    let pauses = is_due && CLIENT.get().and_then(|client| (client.executable_of)(address)).is_some();
    if is_due {
        BRANCHES_LEFT.set(if pauses { SLICE } else { GRACE });
        BUDGET.set(BUDGET.get() - BRANCHES_LEFT.get());
    }
    let block = entry_of(address);
    // The last pause ends the run if it can. If it comes back, the original code takes over.
    if !(pauses || is_spent()) || HAS_HAD_LAST_PAUSE.get() {
        return block;
    }
    HAS_HAD_LAST_PAUSE.set(is_spent());
    let way_in: unsafe extern "C" fn() = if IS_IN_PROGRAM.get() { guest::site } else { thunks::wide };
    PAUSED.set([address, way_in as usize]);
    pause as *const () as usize
}

fn add_block(address: usize, entry: *mut [usize; 2]) -> usize {
    if BLOCKS.get() >= MOST_BLOCKS
        || INSTRUCTIONS.get() >= MOST_INSTRUCTIONS
        || CODE.end - NEXT_CODE.get() < LONGEST_OUTPUT
    {
        BUDGET.set(0);
        return address;
    }
    // A program leaves for the simulator by jumping into it.
    let is_final = CODE.contains(&address) || (IS_IN_PROGRAM.get() && code::of_executable().contains(&address));
    let block = if is_final { address } else { translate(address) };
    BLOCKS.set(BLOCKS.get() + 1);
    // SAFETY: it is a slot of the table.
    unsafe { *entry = [address, block] };
    block
}

fn translate(address: usize) -> usize {
    let (client, block) = (CLIENT.get().expect("it has begun"), NEXT_CODE.get());
    // SAFETY: the program is about to run this code, and only what it would run is read. The room has been checked.
    let (code, output) = unsafe {
        let code = std::slice::from_raw_parts(address as *const u8, 1024);
        (code, std::slice::from_raw_parts_mut(block as *mut u8, LONGEST_OUTPUT))
    };
    let executable = (client.executable_of)(address);
    let logged = |instruction: &Instruction| {
        let (executable, operand) = (executable?, Operand::of(instruction)?);
        let (sort, is_ignored) = (usize::from(operand.is_in_frame), |word| (client.ignores)(executable, word));
        if operand.fixed.is_some_and(is_ignored) || COUNTS[sort].get() == FIRST_IN_FRAME {
            return None;
        }
        let number = sort * FIRST_IN_FRAME + COUNTS[sort].get();
        COUNTS[sort].set(COUNTS[sort].get() + 1);
        // SAFETY: there is room for that many.
        unsafe {
            *(ACCESSES as *mut Access).add(number) = Access { address: instruction.ip() as usize, operand, executable };
            *((QUOTAS + number) as *mut u8) = if operand.is_in_frame { FRAMES.get() } else { QUOTA };
        }
        Some((number as u32, QUOTAS + number))
    };
    let routines = Routines { branch: BASE, call: BASE + 8, log: BASE + 16, scratch: BASE + 24 };
    let mut translator = Translator { output, length: 0, routines, makes_system_calls: !IS_IN_PROGRAM.get() };
    INSTRUCTIONS.set(INSTRUCTIONS.get() + translator.block(code, logged));
    NEXT_CODE.set(block + translator.length);
    block
}

/// Returns to its caller, which from then on runs translated.
///
/// # Safety
/// It must have [begun](begin), and the mode must be the simulator's.
#[unsafe(naked)]
pub(in crate::sys) unsafe extern "C" fn enter() {
    naked_asm!("lea rsp, [rsp - 120]", "push rcx", "mov rcx, [rsp + 128]", "jmp {branch}", branch = sym branch)
}

/// Goes on at the block for the address in rcx. That register is saved just below the red zone.
#[unsafe(naked)]
unsafe extern "C" fn branch() {
    naked_asm!(
        "pushfq; push rax; push rdx",
        "sub qword ptr [rip + {left}], 1",
        "jle 4f",
        "mov eax, ecx; shr eax, 2",
        "2: movzx eax, ax; mov rdx, {table} / 16; add rdx, rax; shl rdx, 4",
        "cmp [rdx], rcx",
        "je 3f",
        "inc eax; cmp qword ptr [rdx], 0",
        "jne 2b",
        // The program's stack may have no room, and the mode may be either.
        "4: mov rax, rsp; mov rsp, {stack}; cld",
        "push rax; push rsi; push rdi; push r8; push r9; push r10; push r11",
        "movzx eax, word ptr [rip + {mode}]; push rax; mov eax, [rip + {countdown}]; push rax",
        "mov word ptr [rip + {mode}], {kernel}",
        "sub rsp, 56 + 2688; mov eax, 0xe7; xor edx, edx; xsave64 [rsp]",
        "mov rdi, rcx",
        "call {miss}",
        "mov rcx, rax; mov eax, 0xe7; xor edx, edx; xrstor64 [rsp]; add rsp, 56 + 2688",
        "pop rax; mov [rip + {countdown}], eax; pop rax; mov [rip + {mode}], ax",
        "pop r11; pop r10; pop r9; pop r8; pop rdi; pop rsi; pop rsp",
        "jmp 5f",
        "3: mov rcx, [rdx + 8]",
        "5: mov [rip + {target}], rcx",
        "pop rdx; pop rax; popfq; pop rcx; lea rsp, [rsp + 128]",
        "jmp qword ptr [rip + {target}]",
        left = sym BRANCHES_LEFT,
        target = sym TARGET,
        mode = sym mode::MODE,
        countdown = sym meter::COUNTDOWN,
        miss = sym miss,
        table = const TABLE,
        stack = const STACK_TOP,
        kernel = const Mode::Kernel as u16,
    )
}

/// Calls the function in rcx, which is saved as for [`branch`], below the room for a return address. What follows the call
/// to this routine is the original return address, and then the code for a function that is not translated to return to.
#[unsafe(naked)]
unsafe extern "C" fn call() {
    naked_asm!(
        "push rax",
        "cmp byte ptr [rip + {mode} + 1], 0",
        "je 2f",
        // What a thunk calls walks the stack, which must then have only original frames above it.
        "lea rax, [rip + {narrow}]; cmp rax, rcx",
        "je 2f",
        "lea rax, [rip + {wide}]; cmp rax, rcx",
        "je 2f",
        "mov rax, [rsp + 8]; mov rax, [rax]; mov [rsp + 152], rax; pop rax; lea rsp, [rsp + 8]",
        "jmp {branch}",
        "2: mov rax, [rsp + 8]; add rax, 8; mov [rsp + 152], rax; mov [rip + {target}], rcx",
        "pop rax; pop rcx; pop rcx; lea rsp, [rsp + 128]",
        "jmp qword ptr [rip + {target}]",
        mode = sym mode::MODE,
        narrow = sym thunks::narrow,
        wide = sym thunks::wide,
        branch = sym branch,
        target = sym TARGET,
    )
}

/// Logs the access whose number is on the stack, to the address in rcx, unless the thread could not be switched there.
#[unsafe(naked)]
unsafe extern "C" fn log() {
    naked_asm!(
        "pushfq; push rax; push rdx",
        "cmp byte ptr [rip + {in_program}], 0",
        "jne 2f",
        "cmp byte ptr [rip + {mode} + 1], 0",
        "je 3f",
        ".irp n, 0, 1, 2",
        "mov rax, [rip + {holds} + 8 * \\n]; cmp dword ptr fs:[rax], 0",
        "jne 3f",
        ".endr",
        "2: mov rax, [rip + {next}]; mov rdx, {end}; cmp rax, rdx",
        "jb 4f",
        "mov qword ptr [rip + {left}], 0",
        "jmp 3f",
        "4: mov [rax], rcx; mov edx, [rsp + 32]; mov [rax + 8], rdx; add rax, 16; mov [rip + {next}], rax",
        "3: pop rdx; pop rax; popfq",
        "ret 8",
        in_program = sym IS_IN_PROGRAM,
        mode = sym mode::MODE,
        holds = sym HOLDS,
        next = sym NEXT_RECORD,
        left = sym BRANCHES_LEFT,
        end = const LOG_END,
    )
}

/// No real site has this number.
pub(in crate::sys) const PAUSE_SITE: u32 = u32::MAX - 1;

/// Calls the simulator as a pad of [`PAUSE_SITE`] would, and then goes on with the branch that was about to be taken.
#[unsafe(naked)]
unsafe extern "C" fn pause() {
    naked_asm!(
        "lea rsp, [rsp - 128]; push rcx; push qword ptr [rip + {paused}]; pushfq; push rdi; push rsi; push rsi",
        "mov esi, {site}",
        "call qword ptr [rip + {paused} + 8]",
        "pop rsi; pop rsi; pop rdi; popfq; pop rcx",
        "jmp {branch}",
        paused = sym PAUSED,
        site = const PAUSE_SITE,
        branch = sym branch,
    )
}
