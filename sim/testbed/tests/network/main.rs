//! The simulated network, node faults, and the calls that are refused.

mod chaos;
mod crashes;
mod escapes;
mod faults;
mod manual;
mod parity;
mod services;
mod timeouts;
