//! Finding the helper executable and talking to one of its processes.

use std::env;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crate::Error;
use crate::protocol::{self, GREETING, Reply, Request};

/// What to tell a user whose helper doesn't load.
pub const NEEDS_LLVM: &str = "install LLVM 22's shared library (libllvm22 on Debian)";

/// The `sinter-llvm` executable, the only part of Sinter that loads LLVM.
#[derive(Clone, Debug)]
pub struct Helper {
    path: PathBuf,
}

impl Helper {
    /// The file that `SINTER_LLVM_HELPER` names, or else the one beside this executable.
    pub fn find() -> Result<Helper, Error> {
        match env::var_os("SINTER_LLVM_HELPER") {
            Some(path) => Helper::at(path),
            None => {
                Helper::at((env::current_exe().unwrap_or_default()).with_file_name("sinter-llvm"))
            }
        }
    }

    pub fn at(path: impl Into<PathBuf>) -> Result<Helper, Error> {
        let path = path.into();
        match std::path::absolute(&path) {
            Ok(path) if path.is_file() => Ok(Helper { path }),
            _ => Err(Error::HelperMissing(path)),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The executable, and then the libLLVM that it loads. This asks the dynamic loader, as `ldd`
    /// does, which takes a fraction of the time of loading LLVM.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let listing = Command::new(&self.path)
            .env("LD_TRACE_LOADED_OBJECTS", "1")
            .stdin(Stdio::null())
            .output();
        let listing = listing.map(|output| output.stdout).unwrap_or_default();
        let libraries = (listing.split(|&byte| byte == b'\n'))
            .filter(|line| line.trim_ascii_start().starts_with(b"libLLVM"))
            .filter_map(|line| {
                // libLLVM.so => /the/path (0xaddress)
                let start = line.iter().position(|&byte| byte == b'>')? + 1;
                let end = line.iter().rposition(|&byte| byte == b'(')?;
                Some(OsStr::from_bytes(line.get(start..end)?.trim_ascii()).into())
            });
        [self.path.clone()].into_iter().chain(libraries).collect()
    }

    /// Returns without waiting for LLVM to load.
    pub(crate) fn start(&self) -> Result<Process, Error> {
        let mut child = Command::new(&self.path)
            .arg("serve")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|cause| self.unusable(cause.to_string()))?;
        Ok(Process {
            helper: self.clone(),
            requests: child.stdin.take().expect("stdin is piped"),
            replies: child.stdout.take().expect("stdout is piped"),
            child: Handle(Arc::new(Mutex::new(child))),
            greeted: false,
        })
    }

    fn unusable(&self, reason: String) -> Error {
        let path = self.path.clone();
        Error::HelperUnusable { path, reason }
    }
}

/// Lets any thread end a [`Process`].
#[derive(Clone, Debug)]
pub(crate) struct Handle(Arc<Mutex<Child>>);

impl Handle {
    /// A process that was already exiting keeps the status that it had.
    pub fn kill(&self) -> ExitStatus {
        let mut child = self.0.lock().unwrap();
        let _ = child.kill();
        child.wait().unwrap_or_default()
    }
}

/// A running helper. Dropping it ends the process.
#[derive(Debug)]
pub(crate) struct Process {
    helper: Helper,
    child: Handle,
    requests: ChildStdin,
    replies: ChildStdout,
    greeted: bool,
}

impl Process {
    pub fn handle(&self) -> Handle {
        self.child.clone()
    }

    /// `name` is what an error calls the work.
    pub fn ask(&mut self, name: &str, request: &Request) -> Result<Reply, Error> {
        if !self.greeted {
            self.check_greeting(name)?;
        }
        let reply = protocol::send(&mut self.requests, request)
            .and_then(|()| protocol::receive(&mut self.replies));
        // A tool names its input itself, but a Job's module has no name that a user knows.
        let refusal = |message: String| match request {
            Request::Run { .. } => Error::Llvm(format!("{message}\n>>> while compiling {name}")),
            Request::Tool { .. } => Error::Llvm(message),
        };
        match reply {
            Ok(Reply::Failed(message)) => Err(refusal(message)),
            Ok(Reply::Fatal(message)) => {
                self.child.kill();
                Err(refusal(message))
            }
            Ok(reply) => Ok(reply),
            Err(_) => Err(self.died(name)),
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.child.0.lock().unwrap().try_wait(), Ok(None))
    }

    /// The error for a reply of the wrong kind.
    pub fn foreign(&self) -> Error {
        let reason = "it belongs to another release of Sinter";
        self.helper.unusable(reason.to_owned())
    }

    /// The status of a process that has stopped answering, and is most likely on its way out.
    fn reap(&self) -> ExitStatus {
        let patience = Instant::now() + Duration::from_secs(1);
        while self.is_running() && Instant::now() < patience {
            thread::sleep(Duration::from_millis(1));
        }
        self.child.kill()
    }

    fn died(&self, name: &str) -> Error {
        let (name, status) = (name.to_owned(), self.reap());
        Error::Died { name, status }
    }

    fn check_greeting(&mut self, name: &str) -> Result<(), Error> {
        for expected in GREETING.bytes() {
            let mut byte = [0];
            if self.replies.read_exact(&mut byte).is_err() {
                let status = self.reap();
                return Err(match status.code() {
                    None => self.died(name),
                    Some(_) => {
                        (self.helper).unusable(format!("it ended with {status}; {NEEDS_LLVM}"))
                    }
                });
            }
            if byte != [expected] {
                return Err(self.foreign());
            }
        }
        self.greeted = true;
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill();
    }
}
