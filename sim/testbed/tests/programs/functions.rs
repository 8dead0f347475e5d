//! What an ordinary `main` does works on each node, and after each restart.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};
use std::{env, fs, thread};

use rerace::{Node, Sim, command, secs};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

async fn run(node: Node, command: &Command) -> ExitStatus {
    node.exec(command).exited().await.unwrap()
}

async fn succeeds_on_each_node(sim: &Sim, function: fn()) {
    for name in ["a", "b"] {
        assert!(run(sim.node(name), command(function).env("NODE_ID", name)).await.success());
    }
}

fn stay() {
    thread::sleep(Duration::MAX);
}

#[rerace::test(seeds = 3)]
async fn each_node_sets_up_logging(sim: Sim) {
    succeeds_on_each_node(&sim, || tracing_subscriber::fmt().init()).await;
}

#[rerace::test(seeds = 3)]
async fn each_node_has_its_config(sim: Sim) {
    static ID: OnceLock<String> = OnceLock::new();
    ID.set("main".to_owned()).unwrap();
    succeeds_on_each_node(&sim, || ID.set(env::var("NODE_ID").unwrap()).unwrap()).await;
}

#[rerace::test(seeds = 3)]
async fn each_node_has_its_environment(sim: Sim) {
    succeeds_on_each_node(&sim, || {
        assert!(env::var("NODE_ID").is_ok() && env::var("LEFT").is_err() && env::var("PATH").is_ok());
        // SAFETY: the program has one thread.
        unsafe { env::set_var("LEFT", "behind") };
    })
    .await;
    let bare = || {
        assert_eq!(Vec::from_iter(env::vars()), [("A".to_owned(), "b = ü".to_owned())]);
        assert_eq!(Vec::from_iter(env::args()), ["title", "", "two words"]);
    };
    let status =
        run(sim.node("c"), command(bare).env_clear().env("A", "b = ü").arg0("title").args(["", "two words"])).await;
    assert!(status.success() && env::var("LEFT").is_err());
}

#[rerace::test(seeds = 3)]
async fn exit_stops_only_that_program(sim: Sim) {
    let (other, node) = (sim.node("b").exec(&command(stay)).exited(), sim.node("a"));
    let beside = node.spawn(async { sleep(secs(5)).await });
    assert_eq!(run(node, &command(|| std::process::exit(1))).await.code(), Some(1));
    assert!(beside.await.is_ok() && timeout(secs(5), other).await.is_err());
}

#[rerace::test(seeds = 10)]
async fn sigterm_reaches_one_node(sim: Sim) {
    #[tokio::main]
    async fn wait() {
        signal(SignalKind::terminate()).unwrap().recv().await;
    }
    let [a, b] = ["a", "b"].map(|name| sim.node(name).exec(&command(wait)));
    sleep(secs(1)).await;
    a.signal(libc::SIGTERM);
    assert!(a.exited().await.unwrap().success());
    assert!(timeout(secs(5), b.exited()).await.is_err(), "b got a's SIGTERM");
}

#[rerace::test(seeds = 10)]
async fn a_lazy_global_pool_outlives_its_first_user(sim: Sim) {
    fn work() {
        static POOL: OnceLock<tokio::runtime::Runtime> = OnceLock::new();
        let pool = POOL.get_or_init(|| tokio::runtime::Runtime::new().unwrap());
        pool.block_on(pool.spawn(async { sleep(secs(2)).await })).unwrap();
    }
    let a = sim.node("a").exec(&command(work));
    sleep(secs(1)).await;
    a.crash().heal();
    assert!(run(sim.node("b"), &command(work)).await.success());
    assert!(a.exited().await.unwrap().success());
}

#[rerace::test(seeds = 3)]
async fn a_signal_that_the_scenario_sends_may_kill_and_a_crash_is_no_exit(sim: Sim) {
    let a = sim.node("a").exec(&command(stay));
    for signal in [libc::SIGTERM, libc::SIGKILL] {
        a.signal(signal);
        sleep(secs(1)).await;
        assert_eq!(a.exited().await.unwrap().signal(), Some(signal));
        a.crash().heal();
    }
    let exit = a.exited();
    a.crash().keep();
    assert!(exit.await.is_err());
}

#[rerace::test(seeds = 3)]
async fn each_has_its_working_folder_and_its_nodes_clock(sim: Sim) {
    fn stamp() {
        fs::create_dir("inner").and_then(|()| env::set_current_dir("inner")).unwrap();
        assert_eq!(fs::canonicalize(".").unwrap(), env::current_dir().unwrap());
        fs::write("now", SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs().to_string()).unwrap();
    }
    let (here, [a, b]) = (env::current_dir().unwrap(), ["a", "b"].map(|name| sim.node(name)));
    let _ahead = b.clock_ahead(secs(100));
    let mut stamps = Vec::new();
    for node in [a, b] {
        let folder = node.disk().path();
        run(node, command(stamp).current_dir(folder)).await;
        stamps.push(fs::read_to_string(folder.join("inner/now")).unwrap().parse::<u64>().unwrap());
    }
    assert_eq!((stamps[1] - stamps[0], env::current_dir().unwrap()), (100, here));
}

#[rerace::test(seeds = 10)]
async fn programs_find_each_other_by_name_and_feel_partitions_and_pauses(sim: Sim) {
    fn serve() {
        TcpListener::bind("0.0.0.0:7").unwrap().accept().unwrap().0.write_all(b"hello").unwrap();
    }
    fn call() {
        let mut text = String::new();
        TcpStream::connect("server.test:7").unwrap().read_to_string(&mut text).unwrap();
        assert!(text == "hello" && TcpStream::connect("nobody.test:7").is_err());
    }
    let (server, client) = (sim.node("server").exec(&command(serve)), sim.node("client"));
    sleep(secs(1)).await;
    let (cut, pause) = (sim.partition([&server], [&client]), server.pause());
    let mut exit = client.exec(&command(call)).exited();
    for fault in [cut, pause] {
        assert!(timeout(secs(5), &mut exit).await.is_err());
        fault.heal();
    }
    assert!(exit.await.unwrap().success());
}

#[rerace::test(seeds = 3)]
async fn one_programs_transaction_locks_out_another_until_it_crashes(sim: Sim) {
    fn lock() {
        let database = rusqlite::Connection::open(env::temp_dir().join("db")).unwrap();
        database.busy_timeout(secs(60)).and_then(|()| database.execute_batch("BEGIN EXCLUSIVE")).unwrap();
        thread::sleep(secs(env::args().len() as u64 * 100 - 100));
    }
    let a = sim.node("a").exec(command(lock).arg("linger"));
    sleep(secs(1)).await;
    let mut exit = sim.node("b").exec(&command(lock)).exited();
    assert!(timeout(secs(5), &mut exit).await.is_err());
    a.crash().keep();
    assert!(timeout(secs(5), exit).await.unwrap().unwrap().success());
}

#[rerace::test(seeds = 40, known_failure = "kept")]
async fn a_power_cut_loses_what_a_program_did_not_sync(sim: Sim) {
    let node = sim.node("a");
    let folder = node.disk().path();
    run(node.clone(), command(|| fs::write("data", "new").unwrap()).current_dir(folder)).await;
    node.power_cut().keep();
    rerace::always!("kept", fs::read(folder.join("data")).is_ok_and(|data| data == b"new"));
}

#[rerace::test(seeds = 1)]
async fn nothing_of_the_real_machine_is_in_reach(sim: Sim) {
    fn probe() {
        let pid: i32 = env::var("REAL_PID").unwrap().parse().unwrap();
        // SAFETY: the call takes no pointer, and no signal is sent.
        assert_eq!(unsafe { libc::kill(pid, 0) }, -1);
        for path in [format!("/proc/{pid}/cmdline"), format!("/etc/../proc/{pid}/cmdline")] {
            assert!(fs::read(path).is_err());
        }
        assert!(TcpStream::connect(env::var("REAL_PORT").unwrap()).is_err());
        assert_eq!(thread::available_parallelism().unwrap().get(), 4);
    }
    let (pid, listener) =
        rerace::real_io("a listener", || (std::process::id(), TcpListener::bind("127.0.0.1:0").unwrap()));
    let port = rerace::real_io("its port", || listener.local_addr().unwrap().port());
    let (pid, address) = (format!("{pid:010}"), format!("127.0.0.1:{port:05}"));
    assert!(run(sim.node("a"), command(probe).env("REAL_PID", pid).env("REAL_PORT", address)).await.success());
    rerace::real_io("closing it", || drop(listener));
}

#[test]
fn restarts_do_not_grow_memory_or_descriptors() {
    // This seed guards no freed memory. One that does gives up to 1,536 blocks pages of their own.
    let swept = rerace::Sweep::new(rerace::Scenario::new("restarts", restart_and_measure)).seeds(3..4).run().unwrap();
    assert!(swept.failures.is_empty(), "{:?}", swept.failures);
}

async fn restart_and_measure(sim: Sim) {
    fn busy() {
        let _held = (vec![1_u8; 4 << 20], TcpListener::bind("0.0.0.0:7").unwrap(), fs::File::create("log").unwrap());
        thread::spawn(stay).join().unwrap();
    }
    let node = sim.node("a");
    node.exec(command(busy).current_dir(node.disk().path()));
    let mut sizes = Vec::new();
    for restarts in [10, 200] {
        for _ in 0..restarts {
            node.crash().heal();
            sleep(secs(1)).await;
        }
        sizes.push(rerace::real_io("the process's size", || {
            let pages = fs::read_to_string("/proc/self/statm").unwrap().split(' ').nth(1).unwrap().parse::<usize>();
            let mappings = fs::read_to_string("/proc/self/maps").unwrap().lines().count();
            (pages.unwrap() * 4096, mappings, fs::read_dir("/proc/self/fd").unwrap().count())
        }));
    }
    let [(memory, mappings, descriptors), after] = sizes[..] else { unreachable!() };
    assert!(after.0 < memory + (4 << 20) && after.1 <= mappings + 4 && after.2 == descriptors, "{sizes:?}");
}

#[rerace::test(seeds = 3)]
async fn a_program_may_clean_up_and_then_die_of_the_scenarios_signal(sim: Sim) {
    #[tokio::main(flavor = "current_thread")]
    async fn tidy() {
        signal(SignalKind::terminate()).unwrap().recv().await;
        // SAFETY: neither call takes a pointer.
        unsafe { (libc::signal(libc::SIGTERM, libc::SIG_DFL), libc::raise(libc::SIGTERM)) };
    }
    let a = sim.node("a").exec(&command(tidy));
    sleep(secs(1)).await;
    a.signal(libc::SIGTERM);
    sleep(secs(1)).await;
    assert_eq!(a.exited().await.unwrap().signal(), Some(libc::SIGTERM));
}

#[rerace::test(seeds = 1, known_failure = "exit")]
async fn an_exit_is_unexpected_once_the_scenario_has_stopped_waiting(sim: Sim) {
    let a = sim.node("a").exec(&command(|| {
        thread::sleep(secs(2));
        std::process::exit(1)
    }));
    assert!(timeout(secs(1), a.exited()).await.is_err());
    sleep(secs(2)).await;
}
