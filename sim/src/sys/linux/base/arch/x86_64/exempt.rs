//! The only code whose system calls are not trapped, once libc's are: the return from a handler, and a way to repeat a call.

use std::ops::Range;

use libc::{REG_RAX, REG_RCX, REG_RIP, c_int};

std::arch::global_asm!(
    ".pushsection .text.rerace_exempt,\"ax\",@progbits",
    ".globl rerace_signal_return, rerace_repeat_call, rerace_exempt_end",
    ".hidden rerace_signal_return, rerace_repeat_call, rerace_exempt_end",
    // An unwinder looks at the byte before a return address. Finding no unwind information, it knows these nine bytes.
    "nop",
    "rerace_signal_return:",
    ".byte 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0", // mov rax, SYS_rt_sigreturn
    "syscall",
    // It returns to the address in rcx, and leaves the caller's red zone alone.
    "rerace_repeat_call:",
    ".cfi_startproc",
    "lea rsp, [rsp - 128]",
    "push rcx",
    ".cfi_def_cfa_offset 136",
    ".cfi_offset rip, -136",
    "syscall",
    "ret 128",
    ".cfi_endproc",
    "rerace_exempt_end:",
    ".popsection",
);

unsafe extern "C" {
    static rerace_signal_return: u8;
    static rerace_repeat_call: u8;
    static rerace_exempt_end: u8;
}

pub(in crate::sys) fn code() -> Range<usize> {
    &raw const rerace_signal_return as usize..&raw const rerace_exempt_end as usize
}

/// Installs a handler that takes a `siginfo_t`, and whose return is not itself trapped.
pub(in crate::sys) fn handle(signal: c_int, handler: usize, flags: c_int) {
    const SA_RESTORER: c_int = 0x0400_0000;
    let action = [handler, (flags | libc::SA_SIGINFO | SA_RESTORER) as u32 as usize, code().start, 0];
    // SAFETY: that is Linux's layout of an action: the handler, the flags, where it returns to, and a mask of 8 bytes.
    let result =
        unsafe { super::system_call(libc::SYS_rt_sigaction, [signal as usize, action.as_ptr() as usize, 0, 8, 0, 0]) };
    assert_eq!(result, 0, "any signal that we handle can be handled");
}

/// Has a trapped call made for real once the handler has returned, so that it acts on the interrupted context.
pub(in crate::sys) fn repeat_call(context: &mut libc::ucontext_t) {
    let registers = &mut context.uc_mcontext.gregs;
    registers[REG_RCX as usize] = registers[REG_RIP as usize];
    // That call reads the stack, which must not move.
    let is_return = registers[REG_RAX as usize] == libc::SYS_rt_sigreturn;
    registers[REG_RIP as usize] = if is_return { code().start } else { &raw const rerace_repeat_call as usize } as i64;
}

/// Has a trapped call begin again where it stands, once the handler has returned through `restorer`.
///
/// # Safety
/// The context must be the one that Linux gave the running handler.
pub(in crate::sys) unsafe fn restart_call(context: &mut libc::ucontext_t, restorer: usize) {
    const SYSCALL: i64 = 2;
    context.uc_mcontext.gregs[REG_RIP as usize] -= SYSCALL;
    // SAFETY: in a signal's frame, the handler's return address comes just before the context.
    unsafe { ((std::ptr::from_mut(context) as usize - size_of::<usize>()) as *mut usize).write_volatile(restorer) };
}
