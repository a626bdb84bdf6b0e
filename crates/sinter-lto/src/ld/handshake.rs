//! Runs lld, and has it wait between symbol resolution and layout while Sinter compiles.
//!
//! lld can leave the compiling of ThinLTO modules to a *distributor*, a program that it runs once
//! symbols are resolved. Ours is this executable again, which only tells the driver through one
//! named pipe that lld is waiting, and ends when the driver answers through another. So a single
//! lld process does the whole link and treats our objects as it treats those of its own LTO.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::stat::Mode;
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::mkfifo;

use super::lld;
use super::names::leading_number;
use super::scratch::Scratch;
use super::search::path_of;

/// The first argument of this executable when lld runs it. The scratch folder follows.
pub const DISTRIBUTOR: &str = "--sinter-distributor";

const TO_DRIVER: &str = "to-driver";
const TO_DISTRIBUTOR: &str = "to-distributor";
const WAITING: u8 = b'w';
const ENDED: u8 = b'e';

pub struct Lld<'a> {
    scratch: &'a Scratch,
    events: File,
    answer: File,
    has_ended: bool,
    /// Where lld expects an object, for each stub that it linked, with the stub's number.
    object_paths: Vec<(usize, PathBuf)>,
}

/// How lld ended, and what it printed.
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl<'a> Lld<'a> {
    pub fn start(program: &Path, mut words: Vec<OsString>, scratch: &'a Scratch) -> Result<Self> {
        let this = env::current_exe().context("cannot find this executable")?;
        let joined =
            |option: &str, path: &Path| OsString::from_iter([option.as_ref(), path.as_os_str()]);
        words.extend([
            joined("--thinlto-distributor=", &this),
            joined("--thinlto-distributor-arg=", DISTRIBUTOR.as_ref()),
            joined("--thinlto-distributor-arg=", scratch.folder()),
            "--save-temps=resolution".into(),
            "--thinlto-jobs=1".into(),
            "--lto-O0".into(),
            // A stub has nothing but its symbol table, so lld must not rebuild that.
            "--mllvm=-disable-bitcode-version-upgrade".into(),
        ]);
        let mut command = lld::command(program, &words)?;
        let (events, answer) = {
            let _creating = scratch.creating();
            let path = |name: &str| scratch.folder().join(name);
            command.stdout(File::create(path("stdout"))?);
            command.stderr(File::create(path("stderr"))?);
            (
                new_pipe(&path(TO_DRIVER))?,
                new_pipe(&path(TO_DISTRIBUTOR))?,
            )
        };
        let id = (scratch.start_lld(&mut command)).with_context(|| lld::cannot_run(program))?;
        let mut notify = events.try_clone()?;
        thread::spawn(move || {
            let without_reaping = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
            while waitid(Id::Pid(id), without_reaping) == Err(Errno::EINTR) {}
            notify.write_all(&[ENDED])
        });
        Ok(Self {
            scratch,
            events,
            answer,
            has_ended: false,
            object_paths: Vec::new(),
        })
    }

    /// Waits for lld's resolution file. It is empty if lld has ended instead, because of an
    /// error or because it took no bitcode into the link.
    pub fn resolutions(&mut self) -> Result<Vec<u8>> {
        self.await_event()?;
        if self.has_ended {
            return Ok(Vec::new());
        }
        let _creating = self.scratch.creating();
        let file = self.scratch.resolution_file();
        let text = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
        // The list that lld gives its distributor is JSON, which spoils paths that aren't UTF-8.
        // So the objects' paths are taken from the index files that lie beside them.
        let token = self.scratch.token().as_bytes();
        for file in self.scratch.remove_lld_files() {
            let path = file.as_os_str().as_bytes();
            if let Some(object) = path.strip_suffix(b".thinlto.bc")
                && let Some(at) = memmem::rfind(object, token)
                && let Some((number, _)) = leading_number(&object[at + token.len()..])
            {
                self.object_paths.push((number, path_of(object).into()));
            }
        }
        Ok(text)
    }

    pub fn is_waiting(&self) -> bool {
        !self.has_ended
    }

    /// Gives lld the first `count` compiled objects, each for the stub that `places` numbers, and
    /// lets it go on. It skips the empty files that it gets for the other stubs.
    pub fn resume(&mut self, places: &[usize], count: usize) -> Result<()> {
        let _creating = self.scratch.creating();
        let partitions: HashMap<_, _> = places.iter().zip(0..count).collect();
        let mut placed = 0;
        for (number, path) in &self.object_paths {
            let written = match partitions.get(number) {
                Some(&partition) => {
                    placed += 1;
                    let object = self.scratch.object_path(partition);
                    // Some file systems have no symbolic links.
                    symlink(&object, path).or_else(|_| fs::copy(&object, path).map(drop))
                }
                None => File::create(path).map(drop),
            };
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        ensure!(
            placed == count,
            "lld asked for {placed} of {count} objects; is it lld 22?"
        );
        Ok(self.answer.write_all(&[1])?)
    }

    /// Waits for lld to end.
    pub fn finish(mut self) -> Result<Outcome> {
        while !self.has_ended {
            self.await_event()?;
        }
        let status = self.scratch.stop_lld().context("lost track of lld")?;
        let _creating = self.scratch.creating();
        Ok(Outcome {
            status,
            stdout: fs::read(self.scratch.folder().join("stdout"))?,
            stderr: fs::read(self.scratch.folder().join("stderr"))?,
        })
    }

    fn await_event(&mut self) -> io::Result<()> {
        let mut event = [0];
        self.events.read_exact(&mut event)?;
        self.has_ended = event == [ENDED];
        Ok(())
    }
}

impl Drop for Lld<'_> {
    /// An lld that was not resumed ends without touching the output.
    fn drop(&mut self) {
        if !self.has_ended {
            let _ = self.answer.write_all(&[0]);
            self.scratch.stop_lld();
        }
    }
}

/// Both ends of a fresh named pipe.
fn new_pipe(path: &Path) -> Result<File> {
    let _ = fs::remove_file(path);
    mkfifo(path, Mode::S_IRWXU).with_context(|| format!("cannot make {}", path.display()))?;
    Ok(File::options().read(true).write(true).open(path)?)
}

/// The distributor's whole work. If the driver is killed, its pipes close; then this removes the
/// scratch folder in its place, and tells lld of a failure.
pub fn distribute(folder: &Path) -> Result<ExitCode> {
    let open = |name: &str, write: bool| {
        let mut options = File::options();
        options.custom_flags(OFlag::O_NONBLOCK.bits());
        options.read(!write).write(write).open(folder.join(name))
    };
    let mut answers = open(TO_DISTRIBUTOR, false)?;
    fcntl(&answers, FcntlArg::F_SETFL(OFlag::empty()))?;
    open(TO_DRIVER, true)?.write_all(&[WAITING])?;
    let mut answer = [0];
    if answers.read_exact(&mut answer).is_err() {
        fs::remove_dir_all(folder)?;
    }
    Ok(ExitCode::from(u8::from(answer != [1])))
}
