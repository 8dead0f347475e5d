//! The examples of the page on disks.

include!(concat!(env!("OUT_DIR"), "/disks.rs"));
