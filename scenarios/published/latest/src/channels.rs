//! A channel gives each message that was sent to one receiver, and wakes those who wait.

use std::collections::BTreeSet;
use std::sync::Mutex;

use rerace::{Sim, always};
use rerace_kit::workload::Workload;

static SENT: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
static RECEIVED: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

fn sent(message: u64) {
    SENT.lock().unwrap().insert(message);
}

fn received(message: u64) {
    always!("received-once", RECEIVED.lock().unwrap().insert(message), "{message} came twice");
}

/// `may_lose` is for a channel whose docs say that a cancelled receive loses its message.
macro_rules! channel {
    ($name:ident, $bounded:expr, $least:literal, may_lose = $may_lose:literal) => {
        pub async fn $name(sim: Sim) {
            Workload::new($bounded(sim.number("capacity", $least..4) as usize))
                .waiting("send", |(sender, _), draw| async move {
                    let message = draw.unique();
                    sender.send(message).await.map(|()| sent(message)).unwrap();
                })
                .waiting("receive", |(_, receiver), _| async move { received(receiver.recv().await.unwrap()) })
                .blocking("try to send", |(sender, _), draw| {
                    let message = draw.unique();
                    sender.offer(message).then(|| sent(message))
                })
                .blocking("try to receive", |(_, receiver), _| receiver.take().map(received))
                .finally(|(_, receiver)| async move {
                    std::iter::from_fn(|| receiver.take()).for_each(received);
                    let lost = &*SENT.lock().unwrap() - &*RECEIVED.lock().unwrap();
                    always!("none-is-lost", $may_lose || lost.is_empty(), "{lost:?} were sent, and never received");
                })
                .max_calls(300)
                .run(&sim)
                .await;
        }
    };
}

trait Offer {
    fn offer(&self, message: u64) -> bool;
}

trait Take {
    fn take(&self) -> Option<u64>;
}

macro_rules! without_waiting {
    ($sender:ty, $receiver:ty) => {
        impl Offer for $sender {
            fn offer(&self, message: u64) -> bool {
                self.try_send(message).is_ok()
            }
        }

        impl Take for $receiver {
            fn take(&self) -> Option<u64> {
                self.try_recv().ok()
            }
        }
    };
}

type Array = crossfire::mpmc::Array<u64>;

without_waiting!(async_channel::Sender<u64>, async_channel::Receiver<u64>);
without_waiting!(crossfire::MAsyncTx<Array>, crossfire::MAsyncRx<Array>);
without_waiting!(flume::Sender<u64>, flume::Receiver<u64>);

impl Offer for kanal::AsyncSender<u64> {
    fn offer(&self, message: u64) -> bool {
        self.try_send(message).unwrap()
    }
}

impl Take for kanal::AsyncReceiver<u64> {
    fn take(&self) -> Option<u64> {
        self.try_recv().unwrap()
    }
}

/// Gives flume's async calls the names that the others have.
#[derive(Clone)]
struct Async<T>(T);

impl Async<flume::Sender<u64>> {
    async fn send(&self, message: u64) -> Result<(), flume::SendError<u64>> {
        self.0.send_async(message).await
    }

    fn offer(&self, message: u64) -> bool {
        self.0.offer(message)
    }
}

impl Async<flume::Receiver<u64>> {
    async fn recv(&self) -> Result<u64, flume::RecvError> {
        self.0.recv_async().await
    }

    fn take(&self) -> Option<u64> {
        Take::take(&self.0)
    }
}

fn async_flume(capacity: usize) -> (Async<flume::Sender<u64>>, Async<flume::Receiver<u64>>) {
    let (sender, receiver) = flume::bounded(capacity);
    (Async(sender), Async(receiver))
}

/// Each call would otherwise clone and drop both ends, which is no part of what is tested here.
fn counted<S, R>(bounded: fn(usize) -> (S, R)) -> impl Fn(usize) -> (std::sync::Arc<S>, std::sync::Arc<R>) {
    move |capacity| {
        let (sender, receiver) = bounded(capacity);
        (sender.into(), receiver.into())
    }
}

channel!(async_channel, counted(async_channel::bounded::<u64>), 1, may_lose = false);
channel!(crossfire, counted(crossfire::mpmc::bounded_async::<u64>), 1, may_lose = false);
channel!(flume, counted(async_flume), 0, may_lose = false);
channel!(kanal, counted(kanal::bounded_async::<u64>), 0, may_lose = true);
