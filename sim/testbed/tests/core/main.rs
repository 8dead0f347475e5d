//! The simulator's core, tested from outside: determinism, clocks, threads, holds, hooks and endings.

mod atomics;
mod busy;
mod checkpoints;
mod clocks;
mod confined;
mod conveniences;
mod correct;
mod determinism;
mod endings;
mod fixtures;
mod folders;
mod holds;
mod libraries;
mod linking;
mod logging;
mod manual;
mod outside;
mod plain;
mod races;
mod rewinding;
mod tasks;
mod threads;
