//! Each fault of the network and of a node's time, and its healing.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use rerace::{Node, Sim, ms, secs};

pub fn on<T: Send + 'static>(node: &Node, body: impl FnOnce() -> T + Send + 'static) -> T {
    node.thread(body).wait().unwrap()
}

pub fn connect(from: &Node, to: &Node) -> (TcpStream, TcpStream) {
    let listener = on(to, || TcpListener::bind("0.0.0.0:0").unwrap());
    let address = (to.name().to_owned(), listener.local_addr().unwrap().port());
    (on(from, move || TcpStream::connect(address).unwrap()), listener.accept().unwrap().0)
}

/// The next byte, if one comes within a minute.
pub fn next(mut stream: &TcpStream) -> Result<u8, ErrorKind> {
    let mut byte = [0];
    stream.set_read_timeout(Some(secs(60))).unwrap();
    stream.read_exact(&mut byte).map(|()| byte[0]).map_err(|error| error.kind())
}

pub fn send(mut stream: &TcpStream, byte: u8) {
    stream.write_all(&[byte]).unwrap();
}

/// How long a byte takes from one end to the other.
pub fn transit(from: &TcpStream, to: &TcpStream) -> Duration {
    let start = Instant::now();
    send(from, 7);
    assert_eq!(next(to), Ok(7));
    start.elapsed()
}

/// How far the node's wall clock is ahead of that of `main`, to the nearest millisecond.
pub fn skew(node: &Node) -> i64 {
    let read = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as i64;
    (on(node, read) - read() + 500_000).div_euclid(1_000_000)
}

/// Sends the numbers below 100 from `a` to `b`, and returns those that arrive.
pub fn datagrams(a: &Node, b: &Node, meanwhile: impl FnOnce()) -> Vec<u8> {
    let [sender, receiver] = [a, b].map(|node| on(node, || UdpSocket::bind("0.0.0.0:0").unwrap()));
    let address = (b.ip(), receiver.local_addr().unwrap().port());
    (0..100).for_each(|number| assert_eq!(sender.send_to(&[number], address).unwrap(), 1));
    meanwhile();
    receiver.set_read_timeout(Some(secs(1))).unwrap();
    let mut byte = [0];
    std::iter::from_fn(|| receiver.recv(&mut byte).ok().map(|_| byte[0])).collect()
}

#[rerace::test(seeds = 20)]
fn a_partition_stalls_a_stream_and_healing_resumes_it(sim: Sim) {
    let [a, b, c] = ["a", "b", "c"].map(|name| sim.node(name));
    let ((near, far), (beside, third)) = (connect(&a, &b), connect(&a, &c));
    send(&near, 1);
    let cut = sim.partition([&a], [&b]);
    send(&near, 2);
    send(&far, 3);
    assert_eq!([next(&far), next(&near)], [Err(ErrorKind::WouldBlock); 2]);
    assert!(transit(&beside, &third) <= ms(10));
    cut.heal();
    assert_eq!([next(&far), next(&far), next(&near)], [Ok(1), Ok(2), Ok(3)]);
}

#[rerace::test(seeds = 20)]
fn a_one_way_partition_lets_the_other_way_through(sim: Sim) {
    let (a, b) = (sim.node("a"), sim.node("b"));
    let (near, far) = connect(&a, &b);
    let cut = sim.partition_one_way([&a], [&b]);
    send(&near, 1);
    assert_eq!(next(&far), Err(ErrorKind::WouldBlock));
    assert!(transit(&far, &near) <= ms(10));
    drop(cut);
    assert_eq!(next(&far), Ok(1));
}

#[rerace::test(seeds = 5)]
fn a_link_works_again_only_when_every_partition_has_healed(sim: Sim) {
    let [a, b, c] = ["a", "b", "c"].map(|name| sim.node(name));
    let (near, far) = connect(&a, &b);
    let (first, second) = (sim.partition([&a], [&b]), sim.partition([&c, &b], [&a, &b]));
    send(&near, 1);
    first.heal();
    assert_eq!(next(&far), Err(ErrorKind::WouldBlock));
    second.heal();
    assert_eq!(next(&far), Ok(1));
    sim.partition([&a], [&b]).keep();
    send(&near, 2);
    assert_eq!(next(&far), Err(ErrorKind::WouldBlock));
}

#[rerace::test(seeds = 10)]
fn a_connect_across_a_partition_waits_and_then_times_out(sim: Sim) {
    let (a, b) = (sim.node("a"), sim.node("b"));
    let listener = on(&b, || TcpListener::bind("0.0.0.0:1").unwrap());
    let cut = sim.partition([&a], [&b]);
    assert_eq!(on(&a, || TcpStream::connect("b:1")).unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!(sim.now(), secs(127));
    let patient = a.thread(|| TcpStream::connect("b:1"));
    sleep(secs(100));
    cut.heal();
    let client = patient.wait().unwrap().unwrap();
    assert_eq!(listener.accept().unwrap().1, client.local_addr().unwrap(), "the first connect left nothing behind");
}

#[rerace::test(seeds = 10)]
fn a_full_backlog_answers_when_it_has_room_or_closes(sim: Sim) {
    let listener = TcpListener::bind("0.0.0.0:1").unwrap();
    socket2::SockRef::from(&listener).listen(0).unwrap();
    let [first, second, third] = [(); 3].map(|()| {
        sleep(secs(1));
        sim.node("a").thread(|| TcpStream::connect("main:1").map(|_| Sim::current().unwrap().now()))
    });
    sleep(secs(1));
    listener.accept().unwrap();
    sleep(secs(1));
    drop(listener);
    assert_eq!([first, second].map(|task| task.wait().unwrap().unwrap().as_secs()), [1, 4]);
    assert_eq!(third.wait().unwrap().unwrap_err().kind(), ErrorKind::ConnectionRefused);
}

#[rerace::test(seeds = 20)]
fn latency_slows_both_ways_until_it_heals(sim: Sim) {
    let (a, b) = (sim.node("a"), sim.node("b"));
    let (near, far) = connect(&a, &b);
    let slow = sim.latency([&a], [&b], ms(50)..ms(200));
    assert!([transit(&near, &far), transit(&far, &near)].iter().all(|time| (ms(50)..ms(200)).contains(time)));
    slow.heal();
    assert!((ms(1)..=ms(10)).contains(&transit(&near, &far)));
}

#[rerace::test(seeds = 20)]
fn a_reset_fails_both_ends_and_spares_other_connections(sim: Sim) {
    let [a, b, c] = ["a", "b", "c"].map(|name| sim.node(name));
    let ((near, far), (beside, third)) = (connect(&a, &b), connect(&a, &c));
    send(&near, 1);
    sim.reset_connections(&b, &a);
    assert_eq!([next(&near), next(&far)], [Err(ErrorKind::ConnectionReset); 2]);
    let (near, far) = connect(&a, &b);
    assert!(transit(&near, &far).max(transit(&beside, &third)) <= ms(10));
}

#[rerace::test(seeds = 20)]
fn datagrams_are_reordered_lost_and_repeated(sim: Sim) {
    let (a, b) = (sim.node("a"), sim.node("b"));
    let lossy = sim.loss([&a], [&b], 0.5);
    let mut arrived = datagrams(&a, &b, || {});
    let count = arrived.len();
    arrived.sort_unstable();
    arrived.dedup();
    assert!(arrived.len() < 100 && arrived.len() < count, "{count} arrived, of which {} differ", arrived.len());
    lossy.heal();

    let cut = sim.partition([&a], [&b]);
    assert!(datagrams(&a, &b, || cut.heal()).is_empty(), "they were sent into a partition");
    assert!(datagrams(&a, &b, || sim.partition([&b], [&a]).keep()).is_empty(), "a partition caught them");

    let mut arrived = datagrams(&a, &sim.node("c"), || {});
    assert!(!arrived.is_sorted());
    arrived.sort_unstable();
    assert_eq!(arrived, Vec::from_iter(0..100));
}

#[rerace::test(seeds = 20)]
fn a_paused_node_does_nothing_while_time_and_messages_go_on(sim: Sim) {
    let (a, ticks) = (sim.node("a"), Arc::new(AtomicU32::new(0)));
    let (near, far) = connect(&sim.current_node(), &a);
    let counter = ticks.clone();
    a.spawn(async move {
        loop {
            tokio::time::sleep(secs(1)).await;
            counter.fetch_add(1, SeqCst);
        }
    });
    a.thread(move || send(&far, next(&far).unwrap() + 1));
    sleep(ms(2500));
    let (pause, again) = (a.pause(), a.pause());
    send(&near, 1);
    again.heal();
    assert_eq!((next(&near), ticks.load(SeqCst)), (Err(ErrorKind::WouldBlock), 2));
    pause.heal();
    assert_eq!((next(&near), ticks.load(SeqCst)), (Ok(2), 3));
    assert_eq!(skew(&a), 0);
}

#[rerace::test(seeds = 5)]
fn clock_steps_move_one_wall_clock_and_no_instant(sim: Sim) {
    let (a, start) = (sim.node("a"), Instant::now());
    let ahead = a.clock_ahead(secs(5));
    assert_eq!([skew(&a), skew(&sim.node("b"))], [5000, 0]);
    let behind = a.clock_behind(secs(7));
    assert_eq!((skew(&a), on(&a, Instant::now)), (-2000, start));
    ahead.heal();
    assert_eq!(skew(&a), -7000);
    behind.heal();
    assert_eq!(skew(&a), 0);
}

#[rerace::test(seeds = 5)]
fn drift_builds_up_and_healing_takes_it_back(sim: Sim) {
    let (a, b) = (sim.node("a"), sim.node("b"));
    let drifts = [a.clock_drift(1000), b.clock_drift(-200)];
    sleep(secs(100));
    assert_eq!([skew(&a), skew(&b)], [100, -20]);
    drop(drifts);
    sleep(secs(100));
    assert_eq!([skew(&a), skew(&b)], [0, 0]);
}

#[rerace::test(seeds = 20)]
fn the_seed_picks_a_skew_that_outlasts_a_crash(sim: Sim) {
    let nodes = ["a", "b", "c", "d"].map(|name| sim.node(name).clock_skew(ms(100)..=ms(500)));
    let skews = nodes.each_ref().map(skew);
    assert!(skews.iter().all(|skew| (100..=500).contains(skew)) && skews != [skews[0]; 4], "{skews:?}");
    nodes[0].crash().heal();
    assert_eq!(skew(&nodes[0]), skews[0]);
}
