//! What makes a Job part of a training build.

use serde::{Deserialize, Serialize};
pub use sinter_profile::training::{Probe, protocol};

use super::Name;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Training {
    /// The output is a shared library, which doesn't know where its thread-local data is.
    pub is_library: bool,
    /// The declarations whose definitions may run probes, whatever their attributes say.
    pub probed: Vec<Name>,
    /// The functions and vtables whose addresses a run must list, with their numbers in the map.
    pub addresses: Vec<(Name, u32)>,
    /// One Job of the link defines what the runtime needs.
    pub setup: Option<Setup>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub slots: u32,
    /// The contents of `__sinter_training`.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}
