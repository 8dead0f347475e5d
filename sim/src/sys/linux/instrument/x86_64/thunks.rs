//! The way from a [pad](super::pads) into Rust and back, with every register as it was.
//!
//! A pad has put the word's address in rdi and the site's number in esi. Counting down from the program's own stack
//! pointer, it has left the red zone, the flags, rdi, rsi, the site's address as if it were a return address, and its own.
//!
//! A thunk changes the mode itself. Any Rust function that it called to do so might have a site of its own.

use std::arch::naked_asm;

use crate::sys::linux::base::arch::guest::ABOVE_THUNK;
use crate::sys::linux::base::{meter, mode};
use crate::sys::linux::instrument::watch;

macro_rules! thunk {
    ($(#[$doc:meta])* $name:ident, $save:expr, $restore:expr) => {
        $(#[$doc])*
        ///
        /// # Safety
        /// Only a pad may call it.
        #[unsafe(naked)]
        pub(in crate::sys) unsafe extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                ".cfi_def_cfa_offset {above}",
                ".cfi_offset rip, 8 - {above}",
                // The mode's high byte is set while the program's own code runs.
                "cmp byte ptr [rip + {mode} + 1], 0",
                "jne 2f",
                "mov dword ptr [rip + {countdown}], {far}",
                "ret",
                "2: push rbp",
                ".cfi_def_cfa_offset {above} + 8",
                ".cfi_offset rbp, -8 - {above}",
                "mov rbp, rsp",
                ".cfi_def_cfa_register rbp",
                "push rax; push rcx; push rdx; push r8; push r9; push r10; push r11",
                // The pad may have interrupted a change of mode, so the saved count must be put back as it is.
                "mov eax, [rip + {saved}]; push rax",
                "mov eax, [rip + {countdown}]; mov [rip + {saved}], eax",
                "mov word ptr [rip + {mode}], {kernel}",
                "and rsp, -64",
                $save,
                "lea rdx, [rbp + {above} + 8]",
                "lea rcx, [rbp - 8]",
                "call {reach}",
                $restore,
                "lea rsp, [rbp - 8 * 8]",
                "mov word ptr [rip + {mode}], {simulated}",
                "mov eax, [rip + {saved}]; mov [rip + {countdown}], eax",
                "pop rax; mov [rip + {saved}], eax",
                "pop r11; pop r10; pop r9; pop r8; pop rdx; pop rcx; pop rax",
                "pop rbp",
                ".cfi_def_cfa rsp, {above}",
                ".cfi_restore rbp",
                "ret",
                ".cfi_endproc",
                above = const ABOVE_THUNK,
                far = const meter::FAR,
                mode = sym mode::MODE,
                countdown = sym meter::COUNTDOWN,
                saved = sym meter::SAVED,
                kernel = const mode::Mode::Kernel as u16,
                simulated = const mode::Mode::Simulated as u16,
                reach = sym watch::reach,
            )
        }
    };
}

thunk!(
    /// For a function that uses no more than SSE.
    narrow,
    "sub rsp, 256
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps [rsp + 16 * \\n], xmm\\n
    .endr",
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps xmm\\n, [rsp + 16 * \\n]
    .endr"
);

thunk!(
    /// For one that uses AVX or AVX-512. Their state ends within 2,688 bytes, and its header must start out zero.
    wide,
    "sub rsp, 2688
    xor edx, edx
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    mov [rsp + 512 + 8 * \\n], rdx
    .endr
    mov eax, 0xe7
    xsave64 [rsp]",
    "xor edx, edx
    mov eax, 0xe7
    xrstor64 [rsp]"
);
