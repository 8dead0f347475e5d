//! What the hooks do inside a simulation.

use std::fmt::Arguments;

use rerace_hooks::__private::{BACKEND, Backend};

use crate::model::source::{Ask, Favour};
use crate::model::{EventKind, Failure, FailureKind};
use crate::sys::{self, kernel, render};

struct Simulator;

pub(crate) fn install_backend() {
    BACKEND.get_or_init(|| &Simulator);
}

impl Backend for Simulator {
    fn fail(&self, check: &str, message: Arguments<'_>) {
        let message = render(message);
        kernel(|kernel| kernel.fail(Failure { check: check.to_owned(), ..Failure::new(FailureKind::Check, message) }));
    }

    fn sometimes(&self, label: &'static str, reached: bool) {
        kernel(|kernel| kernel.sometimes(label, reached));
    }

    fn note(&self, text: Arguments<'_>) {
        sys::say(None, EventKind::Note, None, text);
    }

    fn point(&self, name: &str) {
        // Unlike a preemption, a switch at a named point survives a rebuild.
        let gives_way = kernel(|kernel| {
            let ask = Ask::Flag(if kernel.others_are_ready() { 0.3 } else { 0.0 });
            kernel.choose(kernel.current_node(), &format!("order of threads at {name}"), &ask) != 0
        });
        if gives_way {
            sys::yield_now();
        }
        sys::checkpoint(name, Favour::Boundary);
        kernel(|kernel| kernel.say(kernel.current_node(), EventKind::Point, None, name));
    }

    fn fault(&self, label: &str, probability: f64) -> bool {
        kernel(|kernel| {
            let node = kernel.current_node();
            let happens = kernel.choose(node, label, &Ask::Flag(probability.clamp(0.0, 1.0))) != 0;
            if happens {
                kernel.say(node, EventKind::Fault, None, label);
            }
            happens
        })
    }

    fn measure(&self, label: &str, value: f64) {
        kernel(|kernel| kernel.measure(label, value));
    }

    fn begin(&self, name: Arguments<'_>) -> u64 {
        let name = render(name);
        kernel(|kernel| kernel.begin_operation(&name))
    }

    fn end(&self, operation: u64, result: Arguments<'_>, idle: bool) {
        let result = render(result);
        kernel(|kernel| kernel.end_operation(operation, &result, idle));
    }
}
