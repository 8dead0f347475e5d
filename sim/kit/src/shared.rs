//! Bookkeeping that every node can reach, and that is no part of the run.

use std::sync::{Arc, Mutex, PoisonError};

/// A value that is used with the simulation standing still. So no thread is preempted, paused or crashed while it has
/// the value, and using it takes no simulated time and makes no choice.
#[derive(Debug)]
pub(crate) struct Shared<T>(Arc<Mutex<T>>);

impl<T> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(Mutex::new(value)))
    }

    /// `action` must not block, make a choice, or fail the run.
    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        rerace::__kit::aside(|| action(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
