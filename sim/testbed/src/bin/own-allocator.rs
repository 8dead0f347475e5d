//! A program whose global allocator does not use `malloc`.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const SIZE: usize = 256 << 20;

/// Hands out a static buffer from its start, and never takes anything back.
struct Bump {
    memory: UnsafeCell<[u8; SIZE]>,
    used: AtomicUsize,
}

// SAFETY: threads are given disjoint parts of the buffer.
unsafe impl Sync for Bump {}

// SAFETY: each allocation lies in a part of the buffer that is its own, and is long enough to be aligned within.
unsafe impl GlobalAlloc for Bump {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let length = layout.size() + layout.align();
        let offset = self.used.fetch_add(length, SeqCst);
        let start = self.memory.get().cast::<u8>().wrapping_add(offset);
        if offset + length > SIZE {
            std::ptr::null_mut()
        } else {
            start.wrapping_add(start.align_offset(layout.align()))
        }
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[global_allocator]
static BUMP: Bump = Bump { memory: UnsafeCell::new([0; SIZE]), used: AtomicUsize::new(0) };

fn main() -> std::process::ExitCode {
    rerace::main(vec![rerace::Scenario::new("greet", |sim| async move {
        let greeting = sim.node("a").run(async { format!("hello from {}", std::process::id()) }).await;
        rerace::always!("greeted", greeting.starts_with("hello"));
    })])
}
