//! Running the code of a program until it needs the simulator.
//!
//! [`Registers::run`] loads every register and jumps. The program comes back by a signal, which is how Linux hands over a
//! system call or a fault, or by a pad's call to [`site`]. Neither returns to it: each jumps to the stack that `run`
//! left. So the simulator never uses the program's stack, which may be tiny, and a trap costs no `sigreturn`.

use std::arch::naked_asm;
use std::mem::offset_of;

use libc::{REG_EFL, REG_R8, REG_R9, REG_R10, REG_RAX, REG_RBP, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP};

use super::set_thread_pointer;
use crate::sys::linux::base::mode::{self, Mode};
use crate::sys::linux::base::plain::Plain;

/// The x87's, SSE's, AVX's and AVX-512's state, and the most that it takes.
const VECTOR_PARTS: u32 = 0xe7;
const VECTOR_BYTES: usize = 2688;
/// The status flags and the direction flag.
const PROGRAM_FLAGS: usize = 0xcd5;
const RED_ZONE: usize = 128;

/// How far a pad has lowered the stack pointer once it has saved the flags, rdi and rsi, and once it has made its call.
pub(in crate::sys) const ABOVE_SAVED: i32 = RED_ZONE as i32 + 3 * 8;
pub(in crate::sys) const ABOVE_THUNK: i32 = ABOVE_SAVED + 2 * 8;

/// Where the alternate stack for signals starts, and its size.
pub(in crate::sys) const SIGNAL_STACK: (usize, usize) = (0x1f00_0000_0000, 4 << 20);

/// The handlers to which [`on_signal`] passes the faults and the system calls that are not a program's.
pub(in crate::sys) static ON_FAULT: Plain<usize> = Plain::new(0);
pub(in crate::sys) static ON_SYSTEM_CALL: Plain<usize> = Plain::new(0);

/// `hlt`, which a program may not run.
pub(in crate::sys) const BREAKPOINT: u8 = 0xf4;

/// Null unless a program's code is running.
static RUNNING: Plain<*mut Registers> = Plain::new(std::ptr::null_mut());
/// The stack pointer and the thread pointer to come back to.
static HOST: Plain<[usize; 2]> = Plain::new([0; 2]);

/// One thread's.
#[derive(Clone)]
#[repr(C, align(64))]
pub(in crate::sys) struct Registers {
    vectors: [u8; VECTOR_BYTES],
    /// In the order that a signal's context has them.
    general: [usize; 18],
    pub thread_pointer: usize,
}

/// Why a program has stopped.
pub(in crate::sys) enum Stop {
    SystemCall,
    /// It is about to touch a word at one of its sites.
    Site {
        word: usize,
        site: u32,
    },
    Signal {
        number: i32,
        code: i32,
        address: usize,
    },
}

/// Where a walk up the stack has got to.
#[derive(Clone, Copy)]
#[repr(C)]
pub(in crate::sys) struct Position {
    pub address: usize,
    pub stack: usize,
    pub frame: usize,
}

impl Position {
    /// What unwind tables call the last two.
    pub const STACK: gimli::Register = gimli::X86_64::RSP;
    pub const FRAME: gimli::Register = gimli::X86_64::RBP;

    /// Calls a function under a frame whose unwind table says that it has interrupted the code here, as a signal would.
    #[unsafe(naked)]
    pub extern "C" fn call_as_if_here(&self, function: extern "C" fn()) {
        std::arch::naked_asm!(
            ".cfi_startproc",
            ".cfi_signal_frame",
            "push rbx",
            "mov rbx, rdi",
            // The caller's stack pointer is at rbx + 8, its address at rbx, and its frame pointer at rbx + 16.
            ".cfi_escape 0x0f, 3, 0x73, 8, 0x06",
            ".cfi_escape 0x10, 16, 2, 0x73, 0",
            ".cfi_escape 0x10, 6, 2, 0x73, 16",
            ".irp register, rbx, r12, r13, r14, r15",
            r".cfi_undefined \register",
            ".endr",
            "call rsi",
            "pop rbx",
            "ret",
            ".cfi_endproc",
        )
    }
}

/// What Linux puts on the stack for a handler, with the state of the vector registers above it.
#[repr(C)]
struct SignalFrame {
    returns_to: usize,
    flags_and_link: [usize; 2],
    alternate_stack: [usize; 3],
    general: [usize; 18],
    faults: [usize; 5],
    vectors: usize,
    reserved: [usize; 8],
    mask: u64,
    info: [u32; 32],
}

/// A call of a handler.
pub(in crate::sys) struct Delivery {
    pub handler: usize,
    pub returns_to: usize,
    pub signal: i32,
    pub info: [u32; 32],
    /// The one to restore afterwards.
    pub mask: u64,
    pub alternate_stack: [usize; 3],
    /// Where the handler's stack begins, if not below the present one.
    pub top: Option<usize>,
}

#[repr(C)]
struct Trap(*const libc::siginfo_t, *const libc::ucontext_t);

fn initial_vectors() -> [u8; VECTOR_BYTES] {
    let mut vectors = [0; VECTOR_BYTES];
    // Only MXCSR is read from an area whose header is empty.
    vectors[24..28].copy_from_slice(&0x1f80_u32.to_ne_bytes());
    vectors
}

impl Registers {
    pub fn at(address: usize, stack: usize) -> Registers {
        let mut registers = Registers { vectors: initial_vectors(), general: [0; 18], thread_pointer: 0 };
        registers.set_stack(stack);
        registers.jump(address);
        registers
    }

    fn get(&self, register: i32) -> usize {
        self.general[register as usize]
    }

    fn set(&mut self, register: i32, value: usize) {
        self.general[register as usize] = value;
    }

    pub fn position(&self) -> Position {
        Position { address: self.get(REG_RIP), stack: self.get(REG_RSP), frame: self.get(REG_RBP) }
    }

    /// After a [`Stop::Site`]: as it would be at that address, were there no pad.
    pub fn position_at_site(&self, address: usize) -> Position {
        Position { address, stack: self.get(REG_RSP) + ABOVE_THUNK as usize - 8, frame: self.get(REG_RBP) }
    }

    pub fn jump(&mut self, address: usize) {
        self.set(REG_RIP, address);
    }

    /// The argument that [`set_arguments`](Registers::set_arguments) puts third.
    pub fn third_argument(&self) -> usize {
        self.get(REG_RDX)
    }

    pub fn set_stack(&mut self, stack: usize) {
        self.set(REG_RSP, stack);
    }

    pub fn system_call(&self) -> (i64, [usize; 6]) {
        (self.result() as i64, [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9].map(|it| self.get(it)))
    }

    /// Has the system call that it has just made be made again.
    pub fn repeat(&mut self, number: i64) {
        self.set_result(number as usize);
        self.jump(self.get(REG_RIP) - 2);
    }

    pub fn result(&self) -> usize {
        self.get(REG_RAX)
    }

    pub fn set_result(&mut self, result: usize) {
        self.set(REG_RAX, result);
    }

    pub fn set_arguments(&mut self, arguments: &[usize]) {
        assert!(arguments.len() <= 6, "more arguments would go on the stack");
        for (register, &argument) in [REG_RDI, REG_RSI, REG_RDX, REG_RCX, REG_R8, REG_R9].into_iter().zip(arguments) {
            self.set(register, argument);
        }
    }

    /// Sets it up to call a function, which returns to [`returned`].
    ///
    /// # Safety
    /// Its stack must have room.
    pub unsafe fn begin_call(&mut self, function: usize, arguments: &[usize]) {
        let stack = ((self.get(REG_RSP) - RED_ZONE) & !15) - 8;
        // SAFETY: by the caller's promise.
        unsafe { (stack as *mut usize).write(returned as *const () as usize) };
        self.set_stack(stack);
        self.set_arguments(arguments);
        self.jump(function);
    }

    /// Sets it up to run a handler.
    ///
    /// # Safety
    /// The handler's stack must have room.
    pub unsafe fn begin_handler(&mut self, delivery: &Delivery) {
        let vectors = (delivery.top.unwrap_or(self.get(REG_RSP) - RED_ZONE) - VECTOR_BYTES) & !63;
        let at = ((vectors - size_of::<SignalFrame>()) & !15) - 8;
        let &Delivery { returns_to, alternate_stack, mask, info, .. } = delivery;
        let (flags_and_link, faults, reserved) = Default::default();
        let general = self.general;
        let frame =
            SignalFrame { returns_to, flags_and_link, alternate_stack, general, faults, vectors, reserved, mask, info };
        // SAFETY: by the caller's promise.
        unsafe {
            self.write_vectors(vectors as *mut [u8; VECTOR_BYTES]);
            (at as *mut SignalFrame).write(frame);
        }
        self.vectors = initial_vectors();
        let [info, context] = [offset_of!(SignalFrame, info), offset_of!(SignalFrame, flags_and_link)];
        self.set_arguments(&[delivery.signal as usize, at + info, at + context]);
        self.set(REG_EFL, 0);
        self.set_result(0);
        self.set_stack(at);
        self.jump(delivery.handler);
    }

    /// Writes the state of the vector registers, in bytes that depend on nothing else.
    ///
    /// The saved area will not do. Its gaps hold whatever was on the simulator's signal stack, and its header says
    /// which parts the processor happened to count as in use. A program that sends uninitialised bytes of its stack, as
    /// PostgreSQL does in the padding of its log, would then differ between runs.
    ///
    /// # Safety
    /// `area` must be writable, and aligned to 64 bytes.
    unsafe fn write_vectors(&self, area: *mut [u8; VECTOR_BYTES]) {
        // SAFETY: both areas are aligned. The control words are put back, and the other registers are clobbered.
        unsafe {
            area.write([0; VECTOR_BYTES]);
            std::arch::asm!(
                "push rax; stmxcsr [rsp]; fnstcw [rsp + 4]",
                "xor ecx, ecx; xgetbv; and eax, {parts}; xor edx, edx",
                "xrstor64 [rsi]; xsave64 [rdi]; mov [rdi + {header}], rax",
                "fninit; ldmxcsr [rsp]; fldcw [rsp + 4]; pop rax",
                parts = const VECTOR_PARTS,
                header = const 512,
                in("rsi") &self.vectors,
                in("rdi") area,
                clobber_abi("C"),
            );
        }
    }

    /// Goes back to what a handler interrupted, and gives the mask to restore.
    ///
    /// # Safety
    /// The handler must have returned.
    pub unsafe fn end_handler(&mut self) -> u64 {
        // SAFETY: the return has taken the frame's first word off the stack.
        unsafe {
            let frame = ((self.get(REG_RSP) - 8) as *const SignalFrame).read_unaligned();
            (self.general, self.vectors) = (frame.general, (frame.vectors as *const [u8; VECTOR_BYTES]).read());
            frame.mask
        }
    }

    /// If it has faulted at a read of the time-stamp counter, completes that.
    ///
    /// # Safety
    /// As for [`read_counter`].
    pub unsafe fn read_counter(&mut self, counter: impl FnOnce() -> u64) -> bool {
        // SAFETY: by the caller's promise.
        unsafe { read_counter(&mut self.general, counter) }
    }

    /// Runs the program until it stops. The mode must be [`Mode::Kernel`], as it is again afterwards.
    ///
    /// # Safety
    /// The registers must be those of a program that is loaded, and signals must be routed to [`on_signal`].
    pub unsafe fn run(&mut self) -> Stop {
        self.set(REG_EFL, self.get(REG_EFL) & PROGRAM_FLAGS);
        // SAFETY: by the caller's promise. A signal's frame lies untouched on the alternate stack, with the length of its
        // vector state at offset 480 of that.
        unsafe {
            let Trap(info, context) = enter(self);
            let (Some(info), Some(context)) = (info.as_ref(), context.as_ref()) else {
                return Stop::Site { word: self.get(REG_RDI), site: self.get(REG_RSI) as u32 };
            };
            self.general = context.uc_mcontext.gregs.as_ptr().cast::<[usize; 18]>().read();
            let vectors = context.uc_mcontext.fpregs.cast::<u8>();
            let length = (vectors.add(480).cast::<u32>().read() as usize).clamp(576, VECTOR_BYTES);
            self.vectors.as_mut_ptr().copy_from_nonoverlapping(vectors, length);
            match info.si_signo {
                libc::SIGSYS => Stop::SystemCall,
                number => Stop::Signal { number, code: info.si_code, address: info.si_addr() as usize },
            }
        }
    }
}

/// Completes a read of the time-stamp counter, if that is the instruction that has faulted.
///
/// # Safety
/// These must be the registers of a general protection fault, whose instruction can be read.
pub(in crate::sys) unsafe fn read_counter(general: &mut [usize; 18], counter: impl FnOnce() -> u64) -> bool {
    // SAFETY: each byte is read only if those before it show the instruction to be that long.
    let byte = |index: usize| unsafe { *((general[REG_RIP as usize] + index) as *const u8) };
    let length = match byte(0) {
        0x0f if byte(1) == 0x31 => 2,
        0x0f if byte(1) == 1 && byte(2) == 0xf9 => 3,
        _ => return false,
    };
    let count = counter() as usize;
    (general[REG_RAX as usize], general[REG_RDX as usize]) = (count & 0xffff_ffff, count >> 32);
    if length == 3 {
        general[REG_RCX as usize] = 0;
    }
    general[REG_RIP as usize] += length;
    true
}

/// The real one.
pub(in crate::sys) fn counter() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// What Linux tells a program of the processor in `AT_HWCAP`.
pub(in crate::sys) fn capabilities() -> usize {
    // SAFETY: `getauxval` takes any key.
    unsafe { libc::getauxval(libc::AT_HWCAP) as usize }
}

#[unsafe(naked)]
unsafe extern "C" fn enter(registers: *mut Registers) -> Trap {
    naked_asm!(
        "push rbp; push rbx; push r12; push r13; push r14; push r15; push rax; stmxcsr [rsp]; fnstcw [rsp + 4]",
        "mov [rip + {host}], rsp",
        "mov rax, fs:[0]",
        "mov [rip + {host} + 8], rax",
        "mov [rip + {running}], rdi",
        "mov rbx, rdi",
        "mov rdi, [rbx + {thread_pointer}]",
        "call {set_thread_pointer}",
        "mov eax, {parts}; xor edx, edx; xrstor64 [rbx]",
        "add rbx, {general}",
        "mov eax, ss; push rax; push [rbx + 120]; push [rbx + 136]; mov eax, cs; push rax; push [rbx + 128]",
        ".irp n, 8, 9, 10, 11, 12, 13, 14, 15",
        "mov r\\n, [rbx + 8 * \\n - 64]",
        ".endr",
        "mov rdi, [rbx + 64]; mov rsi, [rbx + 72]; mov rbp, [rbx + 80]; mov rdx, [rbx + 96]",
        "mov rax, [rbx + 104]; mov rcx, [rbx + 112]; mov rbx, [rbx + 88]",
        "mov word ptr [rip + {mode}], {simulated}",
        "iretq",
        host = sym HOST,
        running = sym RUNNING,
        mode = sym mode::MODE,
        set_thread_pointer = sym set_thread_pointer,
        thread_pointer = const offset_of!(Registers, thread_pointer),
        general = const offset_of!(Registers, general),
        parts = const VECTOR_PARTS,
        simulated = const Mode::Simulated as u16,
    )
}

/// Returns from [`enter`], with the [`Trap`] that is in r12 and r13.
#[unsafe(naked)]
unsafe extern "C" fn leave() {
    naked_asm!(
        "mov word ptr [rip + {mode}], {kernel}",
        "mov rsp, [rip + {host}]",
        "mov rdi, [rip + {host} + 8]",
        "call {set_thread_pointer}",
        "mov qword ptr [rip + {running}], 0",
        "mov rax, r12; mov rdx, r13",
        "cld; ldmxcsr [rsp]; fldcw [rsp + 4]; pop rcx",
        "pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp",
        "ret",
        host = sym HOST,
        running = sym RUNNING,
        mode = sym mode::MODE,
        set_thread_pointer = sym set_thread_pointer,
        kernel = const Mode::Kernel as u16,
    )
}

/// What a program's pads call.
///
/// # Safety
/// Only they may.
#[unsafe(naked)]
pub(in crate::sys) unsafe extern "C" fn site() {
    naked_asm!(
        "push rbx; pushfq",
        "mov rbx, [rip + {running}]",
        "add rbx, {general}",
        "pop [rbx + 136]; pop [rbx + 88]; pop [rbx + 128]; mov [rbx + 120], rsp",
        ".irp n, 8, 9, 10, 11, 12, 13, 14, 15",
        "mov [rbx + 8 * \\n - 64], r\\n",
        ".endr",
        "mov [rbx + 64], rdi; mov [rbx + 72], rsi; mov [rbx + 80], rbp; mov [rbx + 96], rdx",
        "mov [rbx + 104], rax; mov [rbx + 112], rcx",
        "mov eax, {parts}; xor edx, edx; xsave64 [rbx - {general}]",
        "emms; xor r12d, r12d; xor r13d, r13d",
        "jmp {leave}",
        running = sym RUNNING,
        leave = sym leave,
        general = const offset_of!(Registers, general),
        parts = const VECTOR_PARTS,
    )
}

/// Handles, on the alternate stack, each trap and each fault.
///
/// A node's system call may switch threads. So its frame is first moved to the stack that it
/// interrupted, where Linux would otherwise have put it.
///
/// # Safety
/// Only Linux may call it.
#[unsafe(naked)]
pub(in crate::sys) unsafe extern "C" fn on_signal() {
    naked_asm!(
            "cmp qword ptr [rip + {running}], 0",
            "je 2f",
            "mov r12, rsi; mov r13, rdx",
            "jmp {leave}",
            "2: cmp edi, {sigsys}",
            "je 3f",
            "jmp qword ptr [rip + {faulted}]",
            "3: cmp byte ptr [rip + {mode} + 1], 0",
    "je 4f",
    "mov rax, [rdx + {stack}]; mov rcx, {top}",
            "mov r8, rcx; sub r8, rax; cmp r8, {size}",
            "jb 4f",
            "sub rax, {red_zone}; and rax, -64; sub rax, rcx",
            "sub rcx, rsp; lea r8, [rsi + rax]; add rdx, rax",
            "mov rsi, rsp; lea rdi, [rsp + rax]; rep movsb",
            "add rsp, rax; add [rdx + {vectors}], rax",
            "mov edi, {sigsys}; mov rsi, r8",
            "4: jmp qword ptr [rip + {trapped}]",
            running = sym RUNNING,
            leave = sym leave,
            mode = sym mode::MODE,
    faulted = sym ON_FAULT,
            trapped = sym ON_SYSTEM_CALL,
            sigsys = const libc::SIGSYS,
            stack = const offset_of!(libc::ucontext_t, uc_mcontext.gregs) + 8 * REG_RSP as usize,
            vectors = const offset_of!(libc::ucontext_t, uc_mcontext.fpregs),
            top = const SIGNAL_STACK.0 + SIGNAL_STACK.1,
            size = const SIGNAL_STACK.1,
            red_zone = const RED_ZONE,
        )
}

/// The system call by which a function that the simulator called gives its result, as the first argument.
pub(in crate::sys) const RETURNED: i64 = 0x7265_7200;
/// This and the next are those that [`CALLBACKS`] make, with their own arguments.
pub(in crate::sys) const CALLED_BACK: i64 = RETURNED + 1;
/// C functions that a program can be given, and that the simulator answers.
pub(in crate::sys) const CALLBACKS: [unsafe extern "C" fn(); 2] = [callback::<0>, callback::<1>];

#[unsafe(naked)]
unsafe extern "C" fn returned() {
    naked_asm!("mov rdi, rax; mov eax, {number}; syscall; ud2", number = const RETURNED)
}

#[unsafe(naked)]
unsafe extern "C" fn callback<const INDEX: i64>() {
    naked_asm!("mov r10, rcx; mov eax, {number}; syscall; ret", number = const CALLED_BACK + INDEX)
}
