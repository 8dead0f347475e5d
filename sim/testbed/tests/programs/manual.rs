//! The examples of the page on programs.

include!(concat!(env!("OUT_DIR"), "/programs.rs"));
