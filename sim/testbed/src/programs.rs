//! Functions and commands as programs.

use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

use rerace::{Scenario, Sim, always, command, fault, measure, note, operation, point, secs, sometimes};

fn lose_an_update() {
    static COUNTER: AtomicU64 = AtomicU64::new(0);
    let add = || COUNTER.store(COUNTER.load(SeqCst) + 1, SeqCst);
    let other = thread::spawn(add);
    add();
    other.join().unwrap();
    assert_eq!(COUNTER.load(SeqCst), 2);
}

fn lock_in_either_order() {
    static LOCKS: [Mutex<()>; 2] = [const { Mutex::new(()) }; 2];
    let take = |first: usize| drop((LOCKS[first].lock(), LOCKS[1 - first].lock()));
    let other = thread::spawn(move || take(1));
    take(0);
    other.join().unwrap();
}

#[tokio::main(flavor = "current_thread")]
async fn trust_the_order_of_tasks() {
    static ORDER: Mutex<Vec<u8>> = Mutex::new(Vec::new());
    for task in [1, 2].map(|number| tokio::spawn(async move { ORDER.lock().unwrap().push(number) })) {
        task.await.unwrap();
    }
    always!("in-order", *ORDER.lock().unwrap() == [1, 2]);
}

fn use_every_hook() {
    let work = operation("work");
    point("halfway");
    note!("working on {}", 7);
    measure("size", 2.5);
    sometimes!("ran inside");
    work.end("done");
    always!("no-fault", !fault("the disk is full", 0.5), "told from {}", "inside");
}

fn keep_a_database() {
    let database = rusqlite::Connection::open("db").unwrap();
    database.execute_batch("CREATE TABLE orders (id)").unwrap();
    database.execute("INSERT INTO orders VALUES (?)", [42]).unwrap();
}

async fn hold_a_statement(sim: Sim) {
    let node = sim.node("a");
    let hold = node.hold_at("INSERT INTO orders");
    let exit = node.exec(command(keep_a_database).current_dir(node.disk().path())).exited();
    hold.reached().await;
    tokio::time::sleep(secs(5)).await;
    drop(hold);
    assert!(exit.await.unwrap().success());
}

fn give_up() {
    eprintln!("no configuration");
    std::process::exit(3);
}

#[expect(unconditional_recursion)]
fn overflow() {
    std::hint::black_box([0_u8; 1024]);
    overflow();
}

fn tell_what_varies() {
    thread::sleep(secs(1));
    // SAFETY: every x86-64 processor has the instruction.
    note!("the counter reads {}", unsafe { std::arch::x86_64::_rdtsc() });
    note!("a box is at {:p}, and a map has {:?}", Box::new(0), std::collections::HashSet::from([1, 2, 3, 4]));
}

fn of(name: &str, function: fn()) -> Scenario {
    Scenario::new(format!("program/{name}"), move |sim| async move {
        assert!(sim.node("a").exec(&command(function)).exited().await.unwrap().success());
    })
}

fn unawaited(name: &str, command: impl Fn() -> Command + Send + Sync + 'static) -> Scenario {
    Scenario::blocking(format!("program/{name}"), move |sim| {
        sim.node("a").exec(&command());
        thread::sleep(secs(3600));
    })
}

/// Runs the program that the variable `PROGRAM` names, on two nodes.
fn twice(sim: Sim) {
    for name in ["a", "b"] {
        sim.node(name).exec(Command::new(std::env::var("PROGRAM").unwrap()).arg("stay"));
    }
    thread::sleep(secs(1));
}

pub fn scenarios() -> Vec<Scenario> {
    vec![
        of("lost-update", lose_an_update),
        of("lock-order", lock_in_either_order),
        of("task-order", trust_the_order_of_tasks),
        of("hooks", use_every_hook),
        of("clocks", tell_what_varies),
        Scenario::new("program/sqlite", hold_a_statement),
        unawaited("gives-up", || command(give_up)),
        unawaited("overflows", || command(overflow)),
        unawaited("spins", || command(|| (0..u64::MAX).for_each(|count| _ = std::hint::black_box(count))))
            .timeout(secs(1)),
        unawaited("forks", || {
            let mut shell = Command::new("sh");
            shell.args(["-c", "bomb() { bomb | bomb; }; bomb"]);
            shell
        }),
        unawaited("named", || {
            let mut command = Command::new(std::env::var("PROGRAM").unwrap());
            command.args(std::env::var("ARGUMENT")).current_dir(std::env::temp_dir());
            command
        }),
        Scenario::blocking("program/twice", twice),
        of("needs-more", || ()).needs_program("no-such-server", "apt install no-such-server"),
    ]
}
