//! The symbols by which this crate stands in for the C library.
//!
//! | Module | Job |
//! |---|---|
//! | [`entries`] | Defines every symbol. Those that are system calls come from the [table](super::syscall::table) |
//! | [`functions`] | The functions that differ from their system calls |
//! | [`folders`], [`locks`], [`resolver`] | `opendir` and `realpath`; pthread's locks; `getaddrinfo` |
//! | [`intercepts`] | The functions that are mostly left to the real one |

pub(super) mod entries;
mod folders;
mod functions;
mod intercepts;
mod locks;
mod resolver;
mod spawn;
