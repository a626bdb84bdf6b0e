//! Reads files whose checksums are right, whatever else is wrong. The fuzzer uses this too.

use sinter_profile::training::{Map, Recovery, Run, protocol};
use sinter_profile::{Merger, Profile};
use xxhash_rust::xxh3::xxh3_64;

fn with_header(magic: &[u8], body: &[u8]) -> Vec<u8> {
    [magic, &[1, 0, 0, 0], &xxh3_64(body).to_le_bytes(), body].concat()
}

/// Returns whether the profile was accepted.
pub fn read_profile(body: &[u8]) -> bool {
    let profile = Profile::from_bytes(&with_header(b"SINTPROF", body));
    profile.inspect(merge).is_ok()
}

/// Returns whether both were accepted. The run's last word is replaced.
pub fn read_run(map_body: &[u8], run: &[u8]) -> bool {
    let words = run
        .as_chunks()
        .0
        .split_last()
        .map_or(&[][..], |(_, words)| words);
    let numbers = words.iter().map(|&word| u64::from_le_bytes(word));
    let checksum = numbers.fold(0, protocol::checksum).to_le_bytes();
    let run = [words.as_flattened(), &checksum].concat();
    let map = Map::from_bytes(&with_header(b"SINTRMAP", map_body));
    let (Ok(map), Ok(run)) = (map, Run::from_bytes(&run)) else {
        return false;
    };
    let mut recovery = Recovery::new(&map);
    let is_accepted = recovery.add(run).is_ok();
    merge(&recovery.finish());
    is_accepted
}

fn merge(profile: &Profile) {
    profile.check().unwrap();
    let mut merger = Merger::default();
    if merger.add(profile, 3).is_ok() {
        merger.finish().check().unwrap();
    }
}
