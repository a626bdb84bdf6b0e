//! The temporary files and the lld process of a link, and their removal however the link ends.
//!
//! Sinter's own files are in one private folder. lld puts its temporary files beside the output,
//! under names made from those of its inputs; so every stub's name holds a random token, by which
//! those files are told from the user's.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};
use std::{env, fs, io, thread};

use anyhow::{Context, Result};
use memchr::memmem;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

/// Removes everything when dropped, or when a signal ends the process.
pub struct Scratch(Arc<Shared>);

struct Shared {
    folder: PathBuf,
    token: String,
    lld_output: PathBuf,
    lld: Mutex<Option<Child>>,
    /// The files of lld whose names don't hold the token.
    unmarked: Mutex<Vec<PathBuf>>,
    /// Shared by whoever creates a file or a process, and taken for good on a signal.
    creating: RwLock<()>,
}

impl Scratch {
    /// Makes the folder for a link that writes `output`. On a signal, `stop_workers` runs first.
    pub fn new(output: &Path, stop_workers: impl FnOnce() + Send + 'static) -> Result<Self> {
        let mut signals = Signals::new(signals_not_ignored())?;
        // lld's --remap-inputs can't name a path that holds `=`.
        let parent = env::temp_dir()
            .canonicalize()
            .ok()
            .filter(|path| !holds(path, b"=") && !holds(path, b"\n"))
            .unwrap_or_else(|| "/tmp".into());
        let folder = tempfile::Builder::new()
            .prefix("sinter-")
            .rand_bytes(8)
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir_in(&parent)
            .with_context(|| format!("cannot make a folder in {}", parent.display()))?
            .keep();
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let shared = Arc::new(Shared {
            token: format!("{}_", name.trim_start_matches("sinter-")),
            lld_output: if lld_can_work_beside(output) {
                output.to_owned()
            } else {
                fs::create_dir(folder.join("lld"))?;
                folder.join("lld/output")
            },
            folder,
            lld: Mutex::default(),
            unmarked: Mutex::default(),
            creating: RwLock::default(),
        });
        let scratch = Self(shared.clone());
        thread::spawn(move || {
            if let Some(signal) = signals.forever().next() {
                let _for_good = shared.creating.write();
                stop_workers();
                shared.remove_all();
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        });
        Ok(scratch)
    }

    pub fn folder(&self) -> &Path {
        &self.0.folder
    }

    pub fn token(&self) -> &str {
        &self.0.token
    }

    /// What lld is told to write: the user's output, or a file here that is copied to it.
    pub fn lld_output(&self) -> &Path {
        &self.0.lld_output
    }

    /// The name of the stub with this number.
    pub fn stub_name(&self, number: usize) -> String {
        format!("{}{number}.o", self.token())
    }

    pub fn stub_path(&self, number: usize) -> PathBuf {
        self.folder().join(self.stub_name(number))
    }

    /// Where the compiled object of a partition waits for lld.
    pub fn object_path(&self, partition: usize) -> PathBuf {
        self.folder().join(format!("object-{partition}"))
    }

    /// Holds off the clean-up after a signal. Once that has begun, this never returns.
    pub fn creating(&self) -> RwLockReadGuard<'_, ()> {
        self.0.creating.read().expect("the clean-up doesn't panic")
    }

    pub fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let _creating = self.creating();
        fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn start_lld(&self, command: &mut Command) -> io::Result<Pid> {
        let _creating = self.creating();
        let child = command.spawn()?;
        let id = child.id();
        let job_list = self
            .lld_output()
            .with_extension(format!("{id}.dist-file.json"));
        *lock(&self.0.unmarked) = vec![self.resolution_file(), job_list];
        *lock(&self.0.lld) = Some(child);
        Ok(Pid::from_raw(id.cast_signed()))
    }

    /// Ends lld, unless it has ended already, and returns its status.
    pub fn stop_lld(&self) -> Option<ExitStatus> {
        let _creating = self.creating();
        self.0.stop_lld()
    }

    /// The file in which lld lists its resolutions.
    pub fn resolution_file(&self) -> PathBuf {
        with_suffix(self.lld_output(), ".resolution.txt")
    }

    /// Removes the temporary files that lld has beside the output, and returns their paths.
    pub fn remove_lld_files(&self) -> Vec<PathBuf> {
        self.0.remove_lld_files()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _creating = self.creating();
        self.0.remove_all();
    }
}

impl Shared {
    fn stop_lld(&self) -> Option<ExitStatus> {
        let mut child = lock(&self.lld).take()?;
        // On this signal, lld removes the output that it has half written.
        let _ = kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGTERM);
        child.wait().ok()
    }

    fn remove_lld_files(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(folder_of(&self.lld_output)).into_iter();
        let mut files: Vec<_> = (entries.flatten().flatten())
            .filter(|entry| holds(entry.file_name().as_ref(), self.token.as_bytes()))
            .map(|entry| entry.path())
            .collect();
        files.append(&mut lock(&self.unmarked));
        for file in &files {
            let _ = fs::remove_file(file);
        }
        files
    }

    fn remove_all(&self) {
        self.stop_lld();
        self.remove_lld_files();
        let _ = fs::remove_dir_all(&self.folder);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Not so for standard output or a device, or where the folder's name would break the lines of
/// the resolution file.
pub fn lld_can_work_beside(output: &Path) -> bool {
    let is_special = fs::metadata(output).is_ok_and(|file| !file.is_file() && !file.is_dir());
    let is_descriptor = ["/dev/stdout", "/dev/fd", "/proc"]
        .iter()
        .any(|top| output.starts_with(top));
    output != "-" && !is_special && !is_descriptor && !holds(folder_of(output), b"\n")
}

/// A signal that our parent ignores, as `nohup` does, stays ignored.
fn signals_not_ignored() -> Vec<i32> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    let mut signals = vec![SIGHUP, SIGINT, SIGQUIT, SIGTERM];
    signals.retain(|signal| ignored.unwrap_or(0) >> (signal - 1) & 1 == 0);
    signals
}

pub fn folder_of(path: &Path) -> &Path {
    let parent = path.parent().filter(|parent| *parent != "");
    parent.unwrap_or(Path::new("."))
}

fn holds(path: &Path, part: &[u8]) -> bool {
    memmem::find(path.as_os_str().as_bytes(), part).is_some()
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    OsString::from_iter([path.as_os_str(), suffix.as_ref()]).into()
}
