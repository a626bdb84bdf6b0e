//! Finds lld, and makes its command.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::fd::IntoRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::files::response;

/// A command line longer than this goes into a response file.
const MAX_COMMAND_BYTES: usize = 64 << 10;

const NEEDS_LLD: &str = "install lld 22, lld-22 on Debian, or set SINTER_LLD to its path";

/// `$SINTER_LLD`, else the lld of the LLVM that Sinter was built with, else Debian's name for it.
pub fn find() -> PathBuf {
    let installed =
        || Some(Path::new(env!("SINTER_LLVM_BIN_DIR")).join("lld")).filter(|p| p.is_file());
    (chosen().or_else(installed)).unwrap_or_else(|| "ld.lld-22".into())
}

fn chosen() -> Option<PathBuf> {
    let path = env::var_os("SINTER_LLD").filter(|path| !path.is_empty());
    path.map(PathBuf::from)
}

/// Fails if `$SINTER_LLD` runs, and is not lld 22.
pub fn check_version() -> Result<()> {
    let Some(lld) = chosen() else { return Ok(()) };
    let Ok(answer) = command(&lld, &["--version".into()])?.output() else {
        return Ok(());
    };
    let banner = String::from_utf8_lossy(&answer.stdout);
    ensure!(
        banner.contains("LLD 22."),
        "SINTER_LLD names {}, whose version is `{}`; {NEEDS_LLD}",
        lld.display(),
        banner.lines().next().unwrap_or_default()
    );
    Ok(())
}

pub fn command(lld: &Path, words: &[OsString]) -> Result<Command> {
    ensure!(
        lld.canonicalize().ok() != Some(env::current_exe()?),
        "{} is Sinter itself; set SINTER_LLD to the real lld",
        lld.display()
    );
    let mut command = Command::new(lld);
    // lld takes its flavour from the name that it is run under.
    command.arg0("ld.lld");
    if words.iter().map(|word| word.len() + 1).sum::<usize>() <= MAX_COMMAND_BYTES {
        command.args(words);
        return Ok(command);
    }
    // lld would skip an empty word in a response file, so those stay outside.
    for (index, words) in words.split(|word| word.is_empty()).enumerate() {
        // A file without a name needs no removing, which nobody could do after an `exec`.
        let mut file = File::from(memfd_create("arguments", MFdFlags::empty())?);
        file.write_all(&response::quote(words))?;
        command.args((index > 0).then_some(""));
        command.arg(format!("@/proc/self/fd/{}", file.into_raw_fd()));
    }
    Ok(command)
}

/// Replaces this process by lld. It returns only with an error.
pub fn exec<T>(lld: &Path, words: &[OsString]) -> Result<T> {
    Err(command(lld, words)?.exec()).with_context(|| cannot_run(lld))
}

pub fn cannot_run(lld: &Path) -> String {
    format!("cannot run {} ({NEEDS_LLD})", lld.display())
}
