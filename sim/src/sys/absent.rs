//! Stands in for the platform layer on other targets. No simulation starts there, so no `Sim` exists to reach these.

use std::path::Path;

use crate::kernel::{Kernel, NodeId};
use crate::model::{Failure, Frame};

fn absent() -> ! {
    unreachable!("no simulation starts on this target")
}

pub(crate) fn call_at_thread_start(_: fn()) {}

pub(crate) fn kernel<R>(_: impl FnOnce(&mut Kernel) -> R) -> R {
    absent()
}

pub(crate) fn suspend() {
    absent()
}

pub(super) fn peek<R>(_: impl FnOnce(&Kernel) -> R) -> R {
    absent()
}

pub(super) fn spend(_: i32) {
    absent()
}

pub(crate) fn finish(_: Option<Failure>) -> ! {
    absent()
}

pub(crate) fn note_checkpoint_call() {}

pub(crate) fn is_checkpoint_called() -> bool {
    false
}

pub(crate) fn pass_checkpoint() {
    absent()
}

pub(crate) fn exit_thread() -> ! {
    absent()
}

pub(crate) fn scratch() -> &'static Path {
    absent()
}

pub(crate) fn kill_programs_of(_: NodeId) {
    absent()
}

pub(crate) fn global_subscriber() -> tracing::Dispatch {
    absent()
}

pub(crate) fn real_io<T>(_: &str, io: impl FnOnce() -> T) -> T {
    io()
}

pub(crate) use real_io as aside;

pub(crate) fn escaped(_: &dyn std::any::Any) -> ! {
    absent()
}

pub(crate) fn is_program_running() -> bool {
    false
}

pub(crate) fn disk_path(_: NodeId) -> &'static Path {
    absent()
}

pub(crate) fn sync_disk(_: NodeId) {
    absent()
}

pub(crate) fn cut_power(_: NodeId) {
    absent()
}

pub(super) fn return_addresses() -> Vec<u32> {
    absent()
}

pub(crate) fn reconsider() {
    absent()
}

pub(crate) fn resolve(_: &[u32], _: &[std::path::PathBuf]) -> Vec<Vec<Frame>> {
    absent()
}

pub(crate) fn name_function(_: fn()) -> std::ffi::OsString {
    "rerace-function".into()
}

pub(crate) fn is_installed(_: &str) -> bool {
    true
}

pub(crate) fn start_program(_: NodeId, _: &super::Recipe, _: std::sync::Arc<dyn super::Owner>) -> super::ProgramId {
    absent()
}

pub(crate) fn signal_program(_: super::ProgramId, _: i32) {
    absent()
}

pub(crate) fn exit_status(_: i32) -> std::process::ExitStatus {
    absent()
}
