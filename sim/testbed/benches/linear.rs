//! Costs that must not grow faster than what they are about. Each is measured at two sizes, in CPU time.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::ExitCode;

use rerace::{Scenario, Sim, Sweep, always};

const ROUNDS: usize = 5;
const CALLS: u64 = 2000;

fn cpu() -> f64 {
    rerace::real_io("the CPU clock", || {
        let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the call writes one `timespec`.
        unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut now) };
        now.tv_sec as f64 + now.tv_nsec as f64 / 1e9
    })
}

/// The median of how many times dearer the second is, as the two take turns.
fn ratio<T>(sizes: &[T; 2], work: impl Fn(&T)) -> f64 {
    let round = |_| {
        let [small, large] = sizes.each_ref().map(|size| {
            let began = cpu();
            work(size);
            cpu() - began
        });
        large / small
    };
    let mut ratios = Vec::from_iter((0..ROUNDS).map(round));
    ratios.sort_by(f64::total_cmp);
    ratios[ROUNDS / 2]
}

fn measure(sim: Sim) -> std::io::Result<()> {
    // Each disk has one large file, which is also mapped, and many small ones.
    let disks = [1, 10].map(|size| {
        let node = sim.node(&format!("disk{size}"));
        let path = node.disk().path().join("large");
        fs::write(&path, vec![1; size << 23]).unwrap();
        (0..size * 500).for_each(|number| fs::write(path.with_extension(number.to_string()), "x").unwrap());
        node.disk().sync();
        let file = File::options().read(true).write(true).open(path).unwrap();
        // SAFETY: the mapping is as long as the file, and is never unmapped.
        let map = unsafe {
            libc::mmap(std::ptr::null_mut(), size << 23, 3, libc::MAP_SHARED, std::os::fd::AsRawFd::as_raw_fd(&file), 0)
        };
        (node, file, map.cast::<u8>())
    });
    let change = |(_, file, map): &(_, File, *mut u8), call: u64| {
        file.write_all_at(&[call as u8; 100], call * 4096).unwrap();
        // SAFETY: the byte lies in the mapping.
        unsafe { map.add((CALLS - call) as usize * 4096).write(call as u8) };
    };
    let sync = ratio(&disks, |disk| (0..CALLS).for_each(|call| (change(disk, call), disk.1.sync_all().unwrap()).0));
    let cut = ratio(&disks, |disk| (0..CALLS).for_each(|call| (change(disk, call), disk.0.power_cut().heal()).0));
    let crashes = ratio(&[500, 5000], |&count| {
        let node = sim
            .node(&format!("server{}", sim.now().as_millis()))
            .start_blocking(|| std::net::TcpListener::bind("0.0.0.0:7")?.accept().map(drop));
        (0..count).for_each(|_| (std::thread::sleep(rerace::ms(1)), node.crash().heal()).0);
    });
    let figures = format!(
        "a sync on a disk ten times the size: {sync:.2}x\na power cut there: {cut:.2}x\nten times the crashes: {crashes:.1}x"
    );
    always!(if sync.max(cut) < 2.0 && crashes < 20.0 { "linear" } else { "too dear" }, false, "{figures}");
    Ok(())
}

fn main() -> ExitCode {
    let scenario = Scenario::blocking("linear", measure).timeout(rerace::secs(600));
    let failure = Sweep::new(scenario).seeds(0..1).run().expect("the run starts").failures.remove(0);
    println!("{}", failure.message);
    if failure.check == "linear" { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
