//! The only code whose system calls are not trapped: the return from a handler.

use std::ops::Range;

use libc::{REG_RIP, c_int};

std::arch::global_asm!(
    ".pushsection .text.rerace_exempt,\"ax\",@progbits",
    ".globl rerace_signal_return,  rerace_exempt_end",
    ".hidden rerace_signal_return,  rerace_exempt_end",
    // An unwinder looks at the byte before a return address. Finding no unwind information, it knows these nine bytes.
    // A backtrace counts the first byte after a function as that function's, so it must look at a second one.
    "nop; nop",
    "rerace_signal_return:",
    ".byte 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0", // mov rax, SYS_rt_sigreturn
    "syscall",
    // Linux looks at the address after the instruction.
    "ud2",
    "rerace_exempt_end:",
    ".popsection",
);

unsafe extern "C" {
    static rerace_signal_return: u8;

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

/// Has a trapped `rt_sigreturn` made for real once the handler has returned.
pub(in crate::sys) fn return_for_real(context: &mut libc::ucontext_t) {
    context.uc_mcontext.gregs[REG_RIP as usize] = code().start as i64;
}

/// Has a trapped call begin again where it stands, once the handler has returned.
pub(in crate::sys) fn restart_call(context: &mut libc::ucontext_t) {
    const SYSCALL: i64 = 2;
    context.uc_mcontext.gregs[REG_RIP as usize] -= SYSCALL;
}
