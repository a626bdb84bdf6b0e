//! Slurm's commands.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Job arrays that share a name which no others have. That finds them even if `sbatch` was
/// interrupted before it told their number. Dropping this cancels them.
pub struct Submission {
    name: OsString,
    may_be_queued: bool,
}

impl Submission {
    pub fn new(name: &OsStr) -> Submission {
        Submission {
            name: name.to_owned(),
            may_be_queued: false,
        }
    }

    pub fn add_array(&mut self, options: &[OsString], script: &Path, tasks: usize) -> Result<()> {
        let mut sbatch = command("sbatch");
        // The user's options come first, so that ours prevail.
        sbatch.args(options).arg("--job-name").arg(&self.name);
        sbatch.args(["--output=/dev/null", "--error=/dev/null"]);
        sbatch.arg(format!("--array=0-{}", tasks - 1)).arg(script);
        self.may_be_queued = true;
        ask(&mut sbatch).map(drop)
    }

    /// Whether any task waits or runs.
    pub fn is_queued(&self) -> Result<bool> {
        let mut squeue = command("squeue");
        squeue.args(["--all", "--noheader", "--format=%i", "--name"]);
        Ok(!ask(squeue.arg(&self.name))?.trim_ascii().is_empty())
    }

    /// Notes that nothing is left to cancel.
    pub fn finish(mut self) {
        self.may_be_queued = false;
    }
}

impl Drop for Submission {
    fn drop(&mut self) {
        // Where Slurm's commands are missing, nothing was submitted either.
        if self.may_be_queued
            && let Err(error) = ask(command("scancel").arg("--name").arg(&self.name))
            && !error.is::<io::Error>()
        {
            let name = self.name.display();
            let _ = writeln!(
                io::stderr(),
                "sinter-slurm: warning: {name} may still be queued"
            );
        }
    }
}

fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    // With these a user filters what the commands see, which could hide our jobs.
    for (name, _) in env::vars_os() {
        let bytes = name.as_encoded_bytes();
        if bytes.starts_with(b"SQUEUE_") || bytes.starts_with(b"SCANCEL_") {
            command.env_remove(name);
        }
    }
    command.stdin(Stdio::null());
    command
}

fn ask(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| {
        format!("cannot run {program} (install Slurm's commands, slurm-client on Debian)")
    })?;
    ensure!(
        output.status.success(),
        "{program} ended with {}: {}",
        output.status,
        String::from_utf8_lossy(output.stderr.trim_ascii())
    );
    Ok(output.stdout)
}
