//! One slot for each CPU, shared by all of a user's links on the machine.
//!
//! A slot is a lock on a file, so the kernel frees it however its holder ends. The file holds the
//! holder's process id: a link that is suspended uses no CPU, and others pass over it to a spare.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::process::geteuid;
use rustix::thread::{CpuSet, sched_getaffinity};

pub(super) fn default_folder() -> PathBuf {
    match std::env::var_os("SINTER_SLOT_DIR") {
        Some(folder) => folder.into(),
        None => format!("/dev/shm/sinter-slots-{}", geteuid().as_raw()).into(),
    }
}

pub(super) struct Slots {
    folder: PathBuf,
    cpus: Vec<usize>,
}

/// Dropping it unlocks. It holds no file where the folder can't be used, since no link should
/// fail or wait for that.
#[derive(Debug)]
pub(super) struct Lock(#[expect(dead_code)] Option<File>);

impl Slots {
    /// `None` unless the folder is, or can be made, the user's own.
    pub fn open(folder: &Path, count: usize) -> Option<Slots> {
        let _ = DirBuilder::new().mode(0o700).create(folder);
        let found = fs::symlink_metadata(folder).ok()?;
        if !found.is_dir() || found.uid() != geteuid().as_raw() {
            return None;
        }
        let allowed = sched_getaffinity(None).ok()?;
        let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
        Some(Slots {
            folder: folder.to_owned(),
            cpus: cpus.take(count).collect(),
        })
    }

    pub fn try_take(&self) -> Option<Lock> {
        for cpu in &self.cpus {
            for spare in 0.. {
                let Some(file) = self.file(&format!("{cpu}.{spare}")) else {
                    return Some(Lock(None));
                };
                match file.try_lock() {
                    Err(TryLockError::WouldBlock) if holder_is_suspended(&file) => {}
                    Err(TryLockError::WouldBlock) => break,
                    Ok(()) | Err(TryLockError::Error(_)) => return Some(signed(file)),
                }
            }
        }
        None
    }

    /// Tells links with several workers that this one has none, until the result is dropped.
    pub fn start_starving(&self) -> Option<Lock> {
        let file = self.file("starving")?;
        file.try_lock_shared().ok()?;
        Some(signed(file))
    }

    pub fn is_another_starving(&self) -> bool {
        self.file("starving").is_some_and(|file| {
            matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && !holder_is_suspended(&file)
        })
    }

    fn file(&self, name: &str) -> Option<File> {
        let mut how = File::options();
        how.read(true).write(true).create(true).truncate(false);
        how.open(self.folder.join(name)).ok()
    }
}

fn signed(file: File) -> Lock {
    let _ = file.write_all_at(&std::process::id().to_le_bytes(), 0);
    Lock(Some(file))
}

fn holder_is_suspended(file: &File) -> bool {
    let mut id = [0; 4];
    let status = (file.read_exact_at(&mut id, 0))
        .and_then(|()| fs::read(format!("/proc/{}/status", u32::from_le_bytes(id))));
    status.is_ok_and(|status| {
        (status.split(|&byte| byte == b'\n'))
            .any(|line| line.eq_ignore_ascii_case(b"State:\tT (stopped)"))
    })
}
