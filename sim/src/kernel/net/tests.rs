//! Holds the TCP model to its promise, with no interposition: bytes arrive once and in order, or the stream fails.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;

use proptest::prelude::*;

use super::socket::State;
use super::*;
use crate::kernel::fd::{Control, Fd, ready};
use crate::kernel::{Errno, Kernel};
use crate::model::{EventKind, Keep, Request};

#[derive(Clone, Copy, Debug)]
enum Step {
    Write(usize),
    Read(usize),
    Finish,
    /// Lets this many alarms ring.
    Wait(usize),
    Cut,
    Slow,
    Heal,
    Close,
    Crash,
    Reset,
}

/// What the program at one end has done and seen.
#[derive(Default)]
struct Side {
    sent: Vec<u8>,
    received: Vec<u8>,
    finished: bool,
    gone: bool,
    failed: bool,
    saw_end: bool,
    /// The edges that it waits for, having been told that a read or a write would block.
    awaited: u32,
}

/// One connection between two nodes, and an edge-triggered program at each end.
struct World {
    kernel: Kernel,
    nodes: [NodeId; 2],
    sockets: [(Fd, FileId); 2],
    epolls: [FileId; 2],
    sides: [Side; 2],
    disturbed: bool,
}

const FAULT: u64 = 1;

impl World {
    fn new(seed: u64) -> World {
        static PROGRESS: AtomicU64 = AtomicU64::new(0);
        let mut kernel = Kernel::new(
            &Request { seed, keep: Keep::trace(), ..Request::default() },
            crate::model::Settings::default(),
            &PROGRESS,
        );
        kernel.sched().add_thread(NodeId::MAIN);
        kernel.next_thread();
        let nodes = ["a", "b"].map(|name| kernel.node_named(name));
        let [client, listener] = nodes.map(|node| {
            let file = kernel.files().open_device(node, Socket::new(Family::V4, Transport::Stream), true);
            (kernel.install(file, false).unwrap(), file)
        });
        let address = Address::Ip((ipv4_of(nodes[1]), 1).into());
        kernel
            .network()
            .bind(listener.1, address.clone())
            .and_then(|()| kernel.network().listen(listener.1, 1))
            .unwrap();
        assert_eq!(kernel.network().connect(client.1, address), Err(Errno::INPROGRESS));
        while kernel.advance() {}
        let (accepted, _) = kernel.network().accept(listener.1, true).unwrap();
        kernel.close(listener.0).unwrap();
        let sockets = [client, (kernel.install(accepted, false).unwrap(), accepted)];
        let epolls = sockets.map(|(fd, _)| {
            let epoll = kernel.files().open_epoll();

            kernel.control_epoll(epoll, fd, Control::Add { events: ready::ANY | 1 << 31, data: 0 }).unwrap();
            epoll
        });
        World { kernel, nodes, sockets, epolls, sides: Default::default(), disturbed: false }
    }

    /// Whether the program would try this call now.
    fn may_try(&mut self, at: usize, edge: u32) -> bool {
        let side = &mut self.sides[at];
        self.kernel.collect_events(self.epolls[at], 1, |_, bits, _| side.awaited &= !bits).unwrap();
        !side.gone && side.awaited & edge == 0
    }

    fn write(&mut self, at: usize, length: usize) {
        if !self.may_try(at, ready::OUT) || self.sides[at].finished {
            return;
        }
        let side = &mut self.sides[at];
        let bytes: Vec<u8> = (side.sent.len()..).take(length).map(|index| (index % 251 + at) as u8).collect();
        match self.kernel.send(self.sockets[at].1, &bytes, None) {
            Ok(count) => {
                side.sent.extend(&bytes[..count]);
                side.awaited |= if count < length { ready::OUT } else { 0 };
            }
            Err(Errno::AGAIN) => side.awaited |= ready::OUT,
            Err(error) => self.fail(at, error),
        }
        let held = self.sides[at].sent.len() - self.sides[1 - at].received.len();
        assert!(self.disturbed || held <= 256 << 10, "the buffer has no bound");
    }

    /// Whether any bytes came.
    fn read(&mut self, at: usize, length: usize) -> bool {
        if !self.may_try(at, ready::IN) {
            return false;
        }
        let mut bytes = vec![0; length];
        let result = self.kernel.receive(self.sockets[at].1, &mut bytes, false).map(|received| received.count);
        let [side, peer] = self.sides.get_disjoint_mut([at, 1 - at]).unwrap();
        match result {
            Ok(0) => {
                let is_whole = (peer.finished || peer.gone) && side.received.len() == peer.sent.len();
                assert!(is_whole || side.failed, "the stream ended early with no error");
                side.saw_end = true;
            }
            Ok(count) => {
                let is_next = peer.sent[side.received.len()..].starts_with(&bytes[..count]);
                assert!(is_next && !side.saw_end, "these are not the next bytes sent");
                side.received.extend(&bytes[..count]);
            }
            Err(Errno::AGAIN) => side.awaited |= ready::IN,
            Err(error) => self.fail(at, error),
        }
        matches!(result, Ok(1..))
    }

    fn fail(&mut self, at: usize, error: Errno) {
        assert!(self.disturbed && [Errno::CONNRESET, Errno::PIPE].contains(&error), "{error:?} has no cause");
        self.sides[at].failed = true;
    }

    fn take(&mut self, at: usize, step: Step) {
        let (own, other, (fd, file)) = (self.nodes[at], self.nodes[1 - at], self.sockets[at]);
        self.disturbed |= matches!(step, Step::Close | Step::Crash | Step::Reset);
        match step {
            Step::Write(length) => self.write(at, length),
            Step::Read(length) => drop(self.read(at, length)),
            Step::Wait(alarms) => {
                let is_cut = self.kernel.network().link(other, own).is_cut();
                let before = (!self.sides[at].gone).then(|| self.kernel.unread(file));
                for _ in 0..alarms {
                    // A connection that is cut for a quarter of an hour times out.
                    let (now, next) = (self.kernel.now(), self.kernel.run.clock.next_alarm());
                    next.filter(|next| next.since(now).as_secs() < 60).inspect(|_| _ = self.kernel.advance());
                }
                assert!(!is_cut || before.is_none_or(|it| it == self.kernel.unread(file)), "bytes crossed a cut");
            }
            Step::Cut => self.kernel.network().impair(own, other, FAULT, Impairment::Cut),
            Step::Slow => self.kernel.network().impair(own, other, FAULT, Impairment::Latency(0, 2_000_000_000)),
            Step::Heal => self.kernel.network().repair(own, other, FAULT),
            Step::Reset => self.kernel.network().reset_connections(own, other),
            _ if self.sides[at].gone => {}
            Step::Finish => self.sides[at].finished |= self.kernel.network().shutdown(file, false, true).is_ok(),
            Step::Close | Step::Crash => {
                if matches!(step, Step::Crash) {
                    self.kernel.kill(own, super::Farewell::Reset);
                }
                self.kernel.close(fd).unwrap();
                self.sides[at].gone = true;
            }
        }
    }

    /// Heals, and demands that each stream comes to an end and that no edge was lost.
    fn settle(&mut self) {
        (0..2).for_each(|at| self.take(at, Step::Heal));
        for finish in [false, true] {
            (0..2).filter(|_| finish).for_each(|at| self.take(at, Step::Finish));
            while self.kernel.advance() | self.read(0, 1 << 16) | self.read(1, 1 << 16) {}
            for at in 0..2 {
                assert!(self.may_try(at, ready::OUT) || self.sides[at].gone, "a writer was never woken");
            }
        }
        for at in 0..2 {
            let (side, peer) = (&self.sides[at], &self.sides[1 - at]);
            assert!(side.gone || side.saw_end || side.failed, "a reader waits for ever");
            assert!(self.disturbed || side.received == peer.sent);
        }
        (0..2).for_each(|at| self.take(at, Step::Close));
        while self.kernel.advance() {}
        assert!(self.kernel.net.connections.select(|_| true).is_empty(), "a closed connection was kept");
    }

    /// The far end of the connection, as the model has it.
    fn far_end(&mut self) -> &mut stream::End {
        let State::Stream(end) = self.kernel.network().socket(self.sockets[1].1).unwrap().state else { unreachable!() };
        self.kernel.net.end_mut(end)
    }
}

fn steps(fatal: u32) -> impl Strategy<Value = Vec<(usize, Step)>> {
    let length = || prop_oneof![8 => 1..100_usize, 3 => 100..6000_usize, 1 => 6000..150_000_usize];
    let step = prop_oneof![
        30 => length().prop_map(Step::Write),
        30 => length().prop_map(Step::Read),
        20 => (1..6_usize).prop_map(Step::Wait),
        12 => prop::sample::select(&[Step::Cut, Step::Slow, Step::Heal, Step::Heal][..]),
        1 => Just(Step::Finish),
        fatal => prop::sample::select(&[Step::Close, Step::Crash, Step::Reset][..]),
    ];
    prop::collection::vec((0..2_usize, step), 0..80)
}

fn play(seed: u64, steps: &[(usize, Step)]) -> World {
    let mut world = World::new(seed);
    steps.iter().for_each(|&(at, step)| world.take(at, step));
    world.settle();
    world
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, ..crate::model::seeded() })]

    #[test]
    fn partitions_and_latency_lose_nothing(seed: u64, steps in steps(0)) {
        let [near, far] = play(seed, &steps).sides;
        prop_assert!(near.received == far.sent && far.received == near.sent && near.saw_end && far.saw_end);
    }

    #[test]
    fn bytes_arrive_once_and_in_order_or_the_stream_fails(seed: u64, steps in steps(4)) {
        play(seed, &steps);
    }

    #[test]
    fn each_receive_is_linked_to_its_own_send(seed: u64, steps in steps(2)) {
        let events = play(seed, &steps).kernel.conclude(None, 0).events;
        let mut answered = BTreeSet::new();
        for receive in events.iter().filter(|event| event.kind == EventKind::Receive) {
            let send = &events[receive.link.unwrap() as usize];
            let content = receive.text.strip_suffix(&format!(" from {}", send.node)).unwrap();
            prop_assert!(send.kind == EventKind::Send && send.time <= receive.time && answered.insert(send.step));
            prop_assert!(send.text.starts_with(&format!("{content} to {}", receive.node)), "{:?}", (send, receive));
        }
        prop_assert!(answered.len() >= 2);
    }
}

#[test]
fn some_seeds_split_a_write_and_some_shrink_the_buffer() {
    let (mut short_reads, mut short_writes) = (0, 0);
    for seed in 0..200 {
        let mut world = World::new(seed);
        for step in [(0, Step::Write(20_000)), (0, Step::Wait(1)), (1, Step::Read(20_000))] {
            world.take(step.0, step.1);
        }
        short_writes += usize::from(world.sides[0].sent.len() < 20_000);
        short_reads += usize::from(world.sides[1].received.len() < world.sides[0].sent.len());
    }
    assert!((1..100).contains(&short_reads) && (1..100).contains(&short_writes), "{short_reads} {short_writes}");
}

/// Sends three bytes, lets them arrive, and has `flaw` tamper with the far end.
fn tamper(flaw: fn(&mut stream::End)) {
    let mut world = World::new(0);
    world.take(0, Step::Write(3));
    world.take(0, Step::Wait(5));
    flaw(world.far_end());
    world.settle();
}

#[test]
#[should_panic(expected = "not the next bytes")]
fn the_check_sees_bytes_out_of_order() {
    tamper(|end| end.buffer.swap(0, 1));
}

#[test]
#[should_panic(expected = "ended early")]
fn the_check_sees_a_lost_byte() {
    tamper(|end| (end.arrived, _) = (2, end.buffer.pop_back()));
}

#[test]
#[should_panic(expected = "waits for ever")]
fn the_check_sees_a_stream_that_hangs() {
    tamper(|end| end.delivery_is_due = true);
}

#[test]
#[cfg(debug_assertions)]
#[should_panic(expected = "sent in no segment")]
fn the_invariants_catch_a_byte_that_no_segment_carries() {
    tamper(|end| end.buffer.push_back(0));
}
