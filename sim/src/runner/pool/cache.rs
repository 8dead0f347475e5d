//! Values that are made once for a scenario and its parameters, by whichever job first needs each.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::model::Request;
use crate::runner::Error;
use crate::runner::catalog::Params;

/// A scenario, its parameters, and a number that tells its values apart.
type Subject = (String, Params, u64);

/// Locked while its value is being made, so that other jobs wait for that and do not repeat it.
type Slot<T> = Arc<Mutex<Option<Arc<T>>>>;

pub(super) struct Cache<T>(Mutex<BTreeMap<Subject, Slot<T>>>);

impl<T> Default for Cache<T> {
    fn default() -> Cache<T> {
        Cache(Mutex::default())
    }
}

impl<T> Cache<T> {
    fn slot(&self, request: &Request, number: u64) -> Slot<T> {
        let subject = (request.scenario.clone(), request.params.clone(), number);
        self.0.lock().expect("no holder panics").entry(subject).or_default().clone()
    }

    pub fn get(&self, request: &Request, number: u64) -> Option<Arc<T>> {
        self.slot(request, number).lock().expect("no holder panics").clone()
    }

    pub fn get_or_make(
        &self,
        request: &Request,
        number: u64,
        make: impl FnOnce() -> Result<T, Error>,
    ) -> Result<Arc<T>, Error> {
        let slot = self.slot(request, number);
        let mut value = slot.lock().expect("no holder panics");
        match &*value {
            Some(value) => Ok(value.clone()),
            None => Ok(value.insert(Arc::new(make()?)).clone()),
        }
    }
}
