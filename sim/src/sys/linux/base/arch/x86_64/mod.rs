//! Everything that is specific to x86-64.

pub(in crate::sys) mod exempt;
pub(in crate::sys) mod guest;
pub(in crate::sys) mod unbroken;
pub(in crate::sys) mod vdso;

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
use std::arch::{asm, naked_asm};
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The function that a thread starts in.
pub(crate) type Start = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

/// Whether `wrfsbase` may be used. Old kernels and valgrind lack it.
static CAN_WRITE_FS: AtomicBool = AtomicBool::new(false);

pub(crate) fn detect() {
    const HWCAP2_FSGSBASE: u64 = 2;
    // SAFETY: `getauxval` takes any key.
    CAN_WRITE_FS.store(unsafe { libc::getauxval(libc::AT_HWCAP2) } & HWCAP2_FSGSBASE != 0, Relaxed);
}

/// Points thread-local storage at another thread's block, whose address is that thread's `pthread_t`.
///
/// # Safety
/// The block must be alive, and the caller must not use a thread-local address from before the call.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn set_thread_pointer(thread: usize) {
    naked_asm!(
        "cmp byte ptr [rip + {fast}], 0",
        "je 2f",
        "wrfsbase rdi",
        "ret",
        "2: mov rsi, rdi",
        "mov edi, 0x1002", // ARCH_SET_FS
        "mov eax, {arch_prctl}",
        "syscall",
        "ret",
        fast = sym CAN_WRITE_FS,
        arch_prctl = const libc::SYS_arch_prctl,
    )
}

/// Starts to fetch what a suspended thread will touch first: its latest frames, and its thread-locals. Among many
/// threads these have left the cache, and the misses would otherwise come one after another, at each return.
#[inline(always)]
pub(crate) fn prefetch_thread(stack: usize, thread: usize) {
    const LINE: usize = 64;
    let lines = (0..20).map(|line| stack + line * LINE).chain((0..8).map(|line| thread - line * LINE));
    // SAFETY: a prefetch never faults, whatever the address.
    lines.for_each(|address| unsafe { _mm_prefetch::<_MM_HINT_T0>(address as *const i8) });
}

/// The rounding modes and exception masks of SSE and the x87, which each thread has its own of.
pub(crate) fn float_control() -> u64 {
    let mut words = 0_u64;
    // SAFETY: the two stores fall within `words`.
    unsafe { asm!("stmxcsr [{0}]; fnstcw [{0} + 4]", in(reg) &raw mut words, options(nostack, preserves_flags)) };
    words
}

/// # Safety
/// The value must come from [`float_control`], and the caller must do no arithmetic that assumes another.
pub(crate) unsafe fn set_float_control(words: u64) {
    // SAFETY: the two loads fall within `words`, which has no reserved bit set.
    unsafe { asm!("ldmxcsr [{0}]; fldcw [{0} + 4]", in(reg) &raw const words, options(nostack, readonly)) };
}

macro_rules! save_registers {
    () => {
        "push rbp; push rbx; push r12; push r13; push r14; push r15; push rax; stmxcsr [rsp]; fnstcw [rsp + 4]; mov [rdi], rsp"
    };
}

/// Saves the current stack in `save` and resumes another. Returns when something resumes the saved one.
///
/// # Safety
/// `stack` must come from this function or [`leave_os_thread`] on the thread `thread`, and be resumed once.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn switch(save: *mut usize, stack: usize, thread: usize) {
    naked_asm!(
        save_registers!(),
        "mov rbx, rsi",
        "mov rdi, rdx",
        "call {set_thread_pointer}",
        "mov rsp, rbx",
        "ldmxcsr [rsp]; fldcw [rsp + 4]; pop rax",
        "pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp",
        "ret",
        set_thread_pointer = sym set_thread_pointer,
    )
}

/// Saves the current stack as [`switch`] does, and ends the OS thread without touching that stack again.
///
/// # Safety
/// The stack must not be resumed until the OS thread is gone.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn leave_os_thread(save: *mut usize) {
    naked_asm!(save_registers!(), "xor edi, edi", "mov eax, {exit}", "syscall", exit = const libc::SYS_exit)
}

/// Saves the current stack as [`switch`] does, and calls a function on the stack that ends at `top`.
///
/// # Safety
/// That stack must be unused, and its end a multiple of 16.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn call_on_stack(save: *mut usize, top: *mut u8, function: unsafe extern "C" fn() -> !) {
    naked_asm!(save_registers!(), "mov rsp, rsi", "call rdx")
}

/// Jumps to a loader's entry as Linux does.
///
/// # Safety
/// The stack must hold a program's arguments and vectors, and nothing that has run so far may be needed again.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn start_over(entry: usize, stack: usize) -> ! {
    naked_asm!("mov rsp, rsi", "xor edx, edx", "xor ebp, ebp", "jmp rdi")
}

/// Calls a function with the stack pointer lowered by `gap` bytes. Unwinding and backtraces pass through.
///
/// # Safety
/// The argument must suit the function, `gap` must be a multiple of 16, and the stack must have room.
#[unsafe(naked)]
pub(crate) unsafe extern "C-unwind" fn call_lower(argument: *mut c_void, function: Start, gap: usize) -> *mut c_void {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "sub rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// A system call, with its error as a negative number and `errno` untouched.
///
/// # Safety
/// The arguments must suit the call.
#[inline]
pub(crate) unsafe fn system_call(number: i64, [a, b, c, d, e, f]: [usize; 6]) -> isize {
    let result;
    // SAFETY: the caller vouches for the call, and the registers are those of the Linux ABI.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}

/// The number and arguments of the system call that a signal interrupted, and the register for its result.
pub(crate) fn trapped_call(context: &mut libc::ucontext_t) -> (i64, [usize; 6], &mut i64) {
    use libc::{REG_R8, REG_R9, REG_R10, REG_RAX, REG_RDI, REG_RDX, REG_RSI};
    let registers = &mut context.uc_mcontext.gregs;
    let arguments = [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9].map(|r| registers[r as usize] as usize);
    (registers[REG_RAX as usize], arguments, &mut registers[REG_RAX as usize])
}

/// The address of the instruction that a signal interrupted.
pub(crate) fn interrupted_at(context: &mut libc::ucontext_t) -> &mut i64 {
    &mut context.uc_mcontext.gregs[libc::REG_RIP as usize]
}

/// Whether the function that begins with these bytes aligns its stack, and so has frames of varying size.
pub(crate) fn aligns_its_stack(prologue: &[u8]) -> bool {
    // `and rsp, imm8` or `and rsp, imm32`, after at most six pushes and a move.
    prologue.windows(3).take(20).any(|bytes| matches!(bytes, [0x48, 0x81 | 0x83, 0xe4]))
}

/// How a stub that leads to a library's function begins: `jmp [rip + distance]`.
pub(crate) const STUB: [u8; 2] = [0xff, 0x25];

/// Whether this is a patch. Where there is no unwind table, that has taken the place of such a stub.
///
/// # Safety
/// The address must be in code that is mapped.
pub(crate) unsafe fn is_stub(address: usize) -> bool {
    // SAFETY: by the caller's promise.
    unsafe { *(address as *const u8) == 0xe9 }
}

/// Stands in for a real function until it has been looked up. Its [`Real`](crate::sys::linux::base::real::Real) is in r11.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn look_up_and_jump() {
    naked_asm!(
        "push rdi; push rsi; push rdx; push rcx; push r8; push r9; push rax",
        "mov rdi, r11",
        "call {look_up}",
        "mov r11, rax",
        "pop rax; pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi",
        "jmp r11",
        look_up = sym crate::sys::linux::base::real::look_up,
    )
}

/// Defines a libc symbol. Below `$mode` it jumps to the real function with every register and the stack as they
/// were, so variadic calls and thread cancellation work. From `$mode` upward it runs `$prelude` and jumps to `$handler`.
macro_rules! entry_point {
    ($binding:literal $name:ident, $mode:expr, $real:path, $handler:path, $prelude:literal) => {
        std::arch::global_asm!(
            ".pushsection .text.rerace_entry_points,\"ax\",@progbits",
            concat!($binding, " ", stringify!($name)),
            concat!(".type ", stringify!($name), ",@function"),
            ".p2align 4",
            concat!(stringify!($name), ":"),
            ".cfi_startproc",
            "cmp byte ptr [rip + {mode}], {least}",
            "jae 2f",
            "lea r11, [rip + {real}]",
            "jmp qword ptr [r11]",
            "2:",
            $prelude,
            "jmp {handler}",
            ".cfi_endproc",
            concat!(".size ", stringify!($name), ", . - ", stringify!($name)),
            ".popsection",
            mode = sym $crate::sys::linux::base::mode::MODE,
            least = const $mode as u32,
            real = sym $real,
            handler = sym $handler,
        );
    };
}
pub(crate) use entry_point;

/// Like [`entry_point`], but gives way to a definition in the program, and passes its caller as the fourth argument.
macro_rules! allocator_entry_point {
    ($name:ident, $mode:expr, $real:path, $handler:path) => {
        $crate::sys::linux::base::arch::entry_point!(".weak" $name, $mode, $real, $handler, "mov rcx, [rsp]");
    };
}
pub(crate) use allocator_entry_point;

/// The address of a function that may or may not be linked in, as an `Option` of the given type. `dlsym` cannot see a
/// function that is linked statically.
macro_rules! weak {
    ($name:ident: $type:ty) => {
        // SAFETY: the load yields null or the function's address, and the caller gives the function's C signature.
        unsafe {
            let address: usize;
            std::arch::asm!(
                concat!(".weak ", stringify!($name)),
                concat!("mov {}, qword ptr [rip + ", stringify!($name), "@GOTPCREL]"),
                out(reg) address,
                options(nostack, pure, readonly, preserves_flags),
            );
            std::mem::transmute::<usize, Option<$type>>(address)
        }
    };
}
pub(crate) use weak;

/// Leaves a mark in the binary of whichever crate this is inlined into. It runs no code.
#[inline(always)]
pub(crate) fn note_checkpoint_call() {
    // SAFETY: it only adds a byte to a section of our own.
    unsafe {
        std::arch::asm!(".pushsection rerace_checkpoints, \"aR\"", ".byte 1", ".popsection", options(nomem, nostack))
    };
}

/// Whether this binary has such a mark.
pub(crate) fn is_checkpoint_called() -> bool {
    let start: usize;
    // SAFETY: it only reads the address that the linker has given the section, which is zero if there is none.
    unsafe {
        std::arch::asm!(
            ".weak __start_rerace_checkpoints",
            "mov {}, [rip + __start_rerace_checkpoints@GOTPCREL]",
            out(reg) start,
            options(readonly, nostack, pure),
        );
    }
    start != 0
}
