//! Correct programs that are easily taken for wrong ones.

use std::hint::black_box;
use std::panic::catch_unwind;
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use rerace::{Sim, ms, secs};

#[rerace::test(seeds = 20, allow_panics = true)]
async fn a_program_may_handle_its_own_panics(sim: Sim) {
    assert!(catch_unwind(|| panic!("caught")).is_err());
    assert!(tokio::spawn(async { panic!("in a task") }).await.unwrap_err().is_panic());
    assert!(thread::spawn(|| panic!("on a thread")).join().is_err());
    assert!(sim.node("a").run(async { catch_unwind(|| panic!("on a node")).is_err() }).await);
    assert!(catch_unwind(|| rerace::real_io("nothing", || panic!("in real_io"))).is_err());
    thread::sleep(secs(3600));
}

#[rerace::test(seeds = 20, allow_panics = true)]
fn a_thread_may_be_switched_away_while_it_unwinds() {
    struct Slow;
    impl Drop for Slow {
        fn drop(&mut self) {
            thread::sleep(ms(1));
            assert!(thread::panicking());
        }
    }
    let threads = [(); 3].map(|()| thread::spawn(|| drop((Slow, black_box(None::<u8>).unwrap()))));
    assert!(threads.into_iter().all(|thread| thread.join().is_err() && !thread::panicking()));
}

#[rerace::test(seeds = 1, max_memory = 1 << 30)]
fn memory_that_was_freed_is_free() {
    for mebibytes in (1..=1000).step_by(10) {
        drop(black_box(Vec::<u8>::with_capacity(mebibytes << 20)));
    }
}

#[rerace::test(seeds = 1, max_memory = 10 << 20)]
fn a_vector_that_grows_needs_room_for_its_new_size_only() {
    let mut bytes = black_box(Vec::<u8>::with_capacity(6 << 20));
    bytes.reserve_exact(9 << 20);
    assert!(black_box(bytes).capacity() >= 9 << 20);
}

#[rerace::test(seeds = 1)]
fn what_is_too_large_is_an_error_as_on_linux() {
    for size in [5 << 30, 1 << 45] {
        assert!(black_box(Vec::<u8>::new()).try_reserve(size).is_err());
    }
    for size in [1 << 50, usize::MAX] {
        assert!(thread::Builder::new().stack_size(size).spawn(|| ()).is_err());
    }
}

#[rerace::test(seeds = 5, start_date = "2031-07-01")]
fn the_start_date_can_be_pinned(sim: Sim) {
    let now = || UNIX_EPOCH.elapsed().unwrap().as_secs();
    assert_eq!([now(), sim.node("a").thread(now).wait().unwrap()], [1_940_630_400; 2]);
}

#[rerace::test(seeds = 50)]
async fn a_node_may_await_its_own_hold(sim: Sim) {
    let (node, deadline) = (sim.node("a"), sim.deadline("end", secs(5)));
    let hold = node.hold_across(&deadline);
    node.run(async move { hold.reached().await }).await;
}

#[rerace::test(seeds = 50)]
fn a_deadline_may_lie_at_the_end_of_time(sim: Sim) {
    let deadline = sim.deadline("never", Duration::MAX);
    assert!(deadline.remaining() > secs(1 << 30) && sim.duration("wait", ms(1)..=Duration::MAX) >= ms(1));
}

#[rerace::test(seeds = 50)]
fn no_thread_runs_at_a_point_inside_real_io() {
    let other = thread::spawn(|| (0..9).for_each(|_| rerace::point("outside")));
    rerace::real_io("nothing", || {
        let before = other.is_finished();
        (0..50).for_each(|_| rerace::point("inside"));
        assert_eq!(other.is_finished(), before);
    });
}

#[rerace::test(seeds = 5)]
fn each_thread_has_its_own_rounding_mode() {
    unsafe extern "C" {
        safe fn fegetround() -> i32;
        safe fn fesetround(mode: i32) -> i32;
    }
    const UPWARD: i32 = 0x800;
    let sse_mode = || {
        let mut word = 0_i32;
        // SAFETY: the instruction stores four bytes.
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut word) };
        (word >> 3) & 0xc00
    };
    let other = thread::spawn(move || {
        fesetround(UPWARD);
        thread::sleep(ms(2));
        thread::spawn(move || [fegetround(), sse_mode()]).join().unwrap()
    });
    thread::sleep(ms(1));
    assert_eq!([[fegetround(), sse_mode()], other.join().unwrap()], [[0; 2], [UPWARD; 2]]);
}

#[rerace::test(seeds = 1)]
fn sendfile_with_an_offset_copies_between_files(sim: Sim) -> std::io::Result<()> {
    use std::os::fd::AsRawFd;
    let [from, to] = ["from", "to"].map(|name| sim.scratch().join(name));
    std::fs::write(&from, "abcd")?;
    let (source, sink) = (std::fs::File::open(from)?, std::fs::File::create(&to)?);
    for offset in [&mut 2, &mut *Box::new(2)] {
        // SAFETY: the offset is alive, and the descriptors are open.
        assert_eq!(unsafe { libc::sendfile(sink.as_raw_fd(), source.as_raw_fd(), offset, 9) }, 2);
    }
    assert_eq!(std::fs::read(to)?, b"cdcd");
    Ok(())
}

#[rerace::test(seeds = 3)]
fn a_wait_for_a_condition_ends_just_after_its_timeout(sim: Sim) {
    let (lock, never) = (std::sync::Mutex::new(()), std::sync::Condvar::new());
    assert!(never.wait_timeout_while(lock.lock().unwrap(), secs(1), |()| true).unwrap().1.timed_out());
    assert_eq!(sim.now(), secs(1) + Duration::from_nanos(1));
}
