//! Profiles, and the maps and runs of training builds, behind checksums that are made right.
#![no_main]

use libfuzzer_sys::fuzz_target;

#[path = "../../crates/sinter-profile/tests/training/hostile.rs"]
mod hostile;

// A profile's body, or a map's body and then a run from its magic on.
fuzz_target!(|bytes: &[u8]| {
    hostile::read_profile(bytes);
    let run = bytes.windows(8).position(|word| word == b"SINTERUN");
    let (map, run) = bytes.split_at(run.unwrap_or(bytes.len()));
    hostile::read_run(map, run);
});
