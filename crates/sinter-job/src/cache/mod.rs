//! A folder of Job outputs, each named by its key.
//!
//! An entry appears by rename and is never changed, so links can share the folder without locks.
//! It starts with a hash of its key and contents: a truncated, altered or misplaced entry is a
//! miss, and the next store replaces it. Its modification time is the time of its last use.

mod key;
mod notes;
mod policy;

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use blake3::Hash;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Output;
pub(crate) use key::Keys;
pub use key::Stamp;
pub use policy::CachePolicy;

const ENTRY_PREFIX: &str = "sinter-job-";
const PARTIAL_PREFIX: &str = "sinter-partial-";
const PRUNE_STAMP: &str = "sinter-pruned";

/// A partial entry this old was left by a link that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug)]
pub struct Cache {
    /// Made when the first entry is stored. Files in it that aren't Sinter's are left alone.
    pub folder: PathBuf,
    pub policy: CachePolicy,
}

impl Cache {
    fn path(&self, prefix: &str, key: &Hash) -> PathBuf {
        self.folder.join(format!("{prefix}{key}"))
    }

    pub(crate) fn load(&self, key: &Hash) -> Option<Output> {
        let output = self.read(ENTRY_PREFIX, key)?;
        // A read-only cache still serves.
        let file = File::open(self.path(ENTRY_PREFIX, key));
        let _ = file.and_then(|file| file.set_modified(SystemTime::now()));
        Some(Output {
            usage: None,
            ..output
        })
    }

    pub(crate) fn store(&self, key: &Hash, output: &Output) -> io::Result<()> {
        self.write(ENTRY_PREFIX, key, output)
    }

    fn read<T: DeserializeOwned>(&self, prefix: &str, key: &Hash) -> Option<T> {
        let bytes = fs::read(self.path(prefix, key)).ok()?;
        let (seal, contents) = bytes.split_first_chunk()?;
        let is_sealed = blake3::keyed_hash(key.as_bytes(), contents) == *seal;
        postcard::from_bytes(is_sealed.then_some(contents)?).ok()
    }

    fn write(&self, prefix: &str, key: &Hash, value: &impl Serialize) -> io::Result<()> {
        let contents = postcard::to_stdvec(value).map_err(io::Error::other)?;
        fs::create_dir_all(&self.folder)?;
        let mut file = tempfile::Builder::new()
            .prefix(PARTIAL_PREFIX)
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(&self.folder)?;
        file.write_all(blake3::keyed_hash(key.as_bytes(), &contents).as_bytes())?;
        file.write_all(&contents)?;
        file.persist(self.path(prefix, key))?;
        Ok(())
    }

    /// Removes expired entries, and then the least recently used until the limits hold.
    pub(crate) fn prune(&self) -> io::Result<()> {
        let policy = &self.policy;
        let age = |file: &fs::Metadata| Some(file.modified().ok()?.elapsed().unwrap_or_default());
        if !policy.prune_interval.is_zero() {
            let stamp = self.folder.join(PRUNE_STAMP);
            let last = fs::metadata(&stamp).ok().and_then(|file| age(&file));
            if last.is_some_and(|age| age < policy.prune_interval) {
                return Ok(());
            }
            File::create(stamp)?.set_modified(SystemTime::now())?;
        }

        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            // Another link may be pruning too.
            let Ok(file) = entry.metadata() else { continue };
            let (name, age) = (entry.file_name(), age(&file).unwrap_or_default());
            let name = name.to_string_lossy();
            if (name.strip_prefix(ENTRY_PREFIX))
                .or_else(|| name.strip_prefix(notes::NOTE_PREFIX))
                .is_some_and(|key| Hash::from_hex(key).is_ok())
            {
                entries.push((age, file.len(), entry.path()));
            } else if name.starts_with(PARTIAL_PREFIX) && age > ABANDONED_AFTER {
                remove(entry.path())?;
            }
        }
        entries.sort_unstable();

        let disk = rustix::fs::statvfs(&self.folder)?;
        let used: u64 = entries.iter().map(|(_, size, _)| size).sum();
        let share = disk
            .f_bavail
            .saturating_mul(disk.f_frsize)
            .saturating_add(used)
            / 100;
        let exceeds = |amount: u64, limit: u64| limit != 0 && amount > limit;
        let (mut files, mut bytes) = (0, 0);
        for (age, size, path) in entries {
            files += 1;
            bytes += size;
            if (!policy.prune_after.is_zero() && age > policy.prune_after)
                || exceeds(files, policy.max_files)
                || exceeds(bytes, policy.max_bytes)
                || exceeds(bytes, share * policy.max_percent)
            {
                remove(path)?;
            }
        }
        Ok(())
    }
}

fn remove(path: PathBuf) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
        _ => Ok(()),
    }
}
