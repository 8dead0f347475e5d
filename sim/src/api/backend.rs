//! What the hooks do inside a simulation.

use std::fmt::Arguments;

use rerace_hooks::__private::{BACKEND, Backend};

use crate::model::source::{Ask, PointKind};
use crate::model::{Class, EventKind, Failure, FailureKind, Family};
use crate::sys::{self, kernel, render};

/// How often a thread lets the others go first at a named point. Under a half, so that several in a row are passed too.
const GIVES_WAY: f64 = 0.3;

struct Simulator;

pub(crate) fn install_backend() {
    BACKEND.get_or_init(|| &Simulator);
}

impl Backend for Simulator {
    fn fail(&self, check: &str, message: Arguments<'_>) {
        let message = render(message);
        kernel(|kernel| {
            kernel.run.trace.fail(Failure { check: check.to_owned(), ..Failure::new(FailureKind::Check, message) })
        });
    }

    fn sometimes(&self, label: &'static str, reached: bool) {
        kernel(|kernel| kernel.run.findings.sometimes(label, reached));
    }

    fn note(&self, text: Arguments<'_>) {
        sys::say(None, EventKind::Note, None, text);
    }

    fn point(&self, name: &str) {
        // No other thread may run inside `real_io`.
        if sys::is_program_running() {
            // Unlike a preemption, a switch at a named point survives a rebuild.
            let gives_way = kernel(|kernel| {
                let ask = Ask::Flag(if kernel.threads.others_are_ready() { GIVES_WAY } else { 0.0 });
                kernel.run.choose(kernel.current_node(), Class::Order, &format!("order of threads at {name}"), &ask)
                    != 0
            });
            if gives_way {
                sys::yield_now();
            }
            sys::reach_point(name, PointKind::Boundary);
        }
        kernel(|kernel| kernel.run.say(kernel.current_node(), EventKind::Point, None, name));
    }

    fn fault(&self, label: &str, probability: f64) -> bool {
        kernel(|kernel| {
            let node = kernel.current_node();
            let happens = kernel.run.offer_fault(node, label, probability.clamp(0.0, 1.0));
            if happens {
                kernel.run.inject(node, Family::Custom, label);
            }
            happens
        })
    }

    fn measure(&self, label: &str, value: f64) {
        kernel(|kernel| {
            if value.is_finite() {
                kernel.run.findings.measure(label, value);
            } else {
                let message = format!("the measure {label:?} is {value}, not a finite number");
                kernel.run.trace.fail(Failure::new(FailureKind::Panic, message));
            }
        });
    }

    fn begin(&self, name: Arguments<'_>) -> u64 {
        let name = render(name);
        kernel(|kernel| kernel.run.begin_operation(kernel.current_node(), &name))
    }

    fn end(&self, operation: u64, result: Arguments<'_>, idle: bool) {
        let result = render(result);
        kernel(|kernel| kernel.run.end_operation(operation, &result, idle));
    }
}
