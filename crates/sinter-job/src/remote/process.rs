//! A running distributor, and the end of all that it started.
//!
//! It has a process group of its own, so that a signal reaches the children of a script too. A
//! signal for the link's group then misses it. So the new group's leader is a watchdog, which
//! cleans up if this process dies without doing so.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

use super::Distributor;

/// How long a distributor has for cancelling its jobs, or for ending after the last of them.
pub(super) const GRACE: Duration = Duration::from_secs(5);

/// Its input closes when we end. `$0` is the folder of the Jobs' files.
const WATCHDOG: &str = r#"trap '' TERM; read -r _; kill -TERM 0; rm -rf -- "$0""#;

/// Dropping it stops a distributor that is still running.
pub(super) struct Running {
    distributor: Child,
    watchdog: Watchdog,
}

struct Watchdog(Child);

impl Running {
    pub fn start(distributor: &Distributor, folder: &Path, list: &Path) -> io::Result<Running> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", WATCHDOG]).arg(folder).process_group(0);
        let watchdog = Watchdog(shell.stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?);
        let mut command = Command::new(&distributor.program);
        command.args(&distributor.arguments).arg(list);
        command.process_group(watchdog.0.id().cast_signed());
        // Standard output may be the linked file.
        let distributor = command.stdin(Stdio::null()).stdout(io::stderr()).spawn()?;
        Ok(Running {
            distributor,
            watchdog,
        })
    }

    /// `None` while it runs.
    pub fn status(&mut self) -> Option<ExitStatus> {
        (self.distributor.try_wait()).unwrap_or(Some(ExitStatus::default()))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // What a successful distributor leaves running may be meant to serve the next link.
        if self.status().is_some_and(|status| status.success()) {
            return;
        }
        let group = Pid::from_child(&self.watchdog.0);
        let _ = kill_process_group(group, Signal::TERM);
        self.watchdog.dismiss();
        let deadline = Instant::now() + GRACE;
        while self.status().is_none() || test_kill_process_group(group).is_ok() {
            if Instant::now() > deadline {
                let _ = kill_process_group(group, Signal::KILL);
                let _ = self.distributor.kill();
                let _ = self.distributor.wait();
                break;
            }
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Watchdog {
    fn dismiss(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.dismiss();
    }
}
