//! A program whose global allocator does not use `malloc`, and has a spin lock of its own.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

const SIZE: usize = 256 << 20;

/// Hands out a static buffer from its start, and never takes anything back.
struct Bump {
    memory: UnsafeCell<[u8; SIZE]>,
    is_locked: AtomicBool,
    used: AtomicUsize,
}

// SAFETY: threads are given disjoint parts of the buffer.
unsafe impl Sync for Bump {}

// SAFETY: each allocation lies in a part of the buffer that is its own, and is long enough to be aligned within.
unsafe impl GlobalAlloc for Bump {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let length = layout.size() + layout.align();
        while self.is_locked.swap(true, SeqCst) {
            std::hint::spin_loop();
        }
        let offset = self.used.load(SeqCst);
        self.used.store(offset + length, SeqCst);
        self.is_locked.store(false, SeqCst);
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
static BUMP: Bump =
    Bump { memory: UnsafeCell::new([0; SIZE]), is_locked: AtomicBool::new(false), used: AtomicUsize::new(0) };

fn one_leader(_: rerace::Sim) {
    let leaders = Mutex::new(Vec::new());
    let claim = |id: u32| {
        if leaders.lock().unwrap().is_empty() {
            leaders.lock().unwrap().push(id);
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| claim(1));
        scope.spawn(|| claim(2));
    });
    rerace::always!("one-leader", leaders.lock().unwrap().len() == 1);
}

fn main() -> std::process::ExitCode {
    let greet = rerace::Scenario::new("greet", |sim| async move {
        let greeting = sim.node("a").run(async { format!("hello from {}", std::process::id()) }).await;
        rerace::always!("greeted", greeting.starts_with("hello"));
    });
    rerace::main(vec![greet, rerace::Scenario::blocking("one-leader", one_leader)])
}
