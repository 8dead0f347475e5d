//! The plain loads and stores that threads share, at which a run can be switched.
//!
//! Nothing in an executable tells them from the millions that are private. So a few runs of fixed seeds log their accesses
//! to memory, and each makes a [`Discovery`]. Every later run of the scenario that has threads is given the [`PlainSites`].

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// An instruction that touched a word which another thread touched too, where one of the two wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct SharedAccess {
    /// Tells its executable from the run's others.
    pub executable: u64,
    /// Counted from the start of the executable's image.
    pub at: u32,
    /// Locks or atomics put the two in order each time. That may have been luck, so it is still worth a few switches.
    pub is_ordered: bool,
}

/// What a run that logs its accesses is to do.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Logging {
    /// How many such runs came before. Each takes its threads in another order.
    pub round: u64,
    /// The reading of the work clock at which the log begins.
    pub from_work: u64,
    /// What those runs found.
    pub known: Vec<SharedAccess>,
}

/// What such a run has found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Discovery {
    /// With those that were known. In order.
    pub accesses: Vec<SharedAccess>,
    /// For each executable in which it found something new.
    pub patches: Vec<PlainPatches>,
    /// The reading of the work clock at which the log was full, if that came before the run's end.
    pub full_at: Option<u64>,
    pub has_programs: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PlainSites {
    pub patches: Vec<PlainPatches>,
    /// Only parts of a run were logged.
    pub is_partial: bool,
    /// A run costs so little that a few system calls more would slow a sweep.
    pub is_tiny: bool,
}

/// What makes sites of one executable's shared accesses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PlainPatches {
    /// See [`SharedAccess::executable`].
    pub executable: u64,
    /// Only the platform layer reads it.
    #[serde(serialize_with = "write_bytes", deserialize_with = "read_bytes")]
    pub code: Arc<[u8]>,
}

/// Each seed is sent the code, which serde would otherwise copy a byte at a time.
fn write_bytes<S: Serializer>(bytes: &Arc<[u8]>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

fn read_bytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<[u8]>, D::Error> {
    struct Bytes;
    impl de::Visitor<'_> for Bytes {
        type Value = Arc<[u8]>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("bytes")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Arc<[u8]>, E> {
            Ok(bytes.into())
        }
    }
    deserializer.deserialize_bytes(Bytes)
}
