//! What a link leaves in the cache for the next one, which can then tell why it missed.
//!
//! There is one note for each output's path. Notes are sealed and pruned as entries are.

use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path};
use std::{fs, io};

use blake3::Hash;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Cache;

pub(super) const NOTE_PREFIX: &str = "sinter-link-";

fn key(output: &Path) -> Hash {
    let output = path::absolute(output).unwrap_or_else(|_| output.to_owned());
    blake3::hash(output.as_os_str().as_bytes())
}

impl Cache {
    /// The note of the last link that wrote `output`.
    pub fn note<T: DeserializeOwned>(&self, output: &Path) -> Option<T> {
        self.read(NOTE_PREFIX, &key(output))
    }

    /// The note of the last link of any output.
    pub fn newest_note<T: DeserializeOwned>(&self) -> Option<T> {
        let dated = |entry: fs::DirEntry| {
            let key = Hash::from_hex(entry.file_name().to_str()?.strip_prefix(NOTE_PREFIX)?);
            Some((entry.metadata().ok()?.modified().ok()?, key.ok()?))
        };
        let notes = fs::read_dir(&self.folder).ok()?.flatten().filter_map(dated);
        self.read(NOTE_PREFIX, &notes.max_by_key(|&(date, _)| date)?.1)
    }

    pub fn leave_note(&self, output: &Path, note: &impl Serialize) -> io::Result<()> {
        self.write(NOTE_PREFIX, &key(output), note)
    }
}
