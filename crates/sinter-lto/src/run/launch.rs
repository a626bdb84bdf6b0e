//! The part of `sinter run` that becomes the program. It loads no LLVM.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use sinter_job::{Helper, NEEDS_LLVM};

use super::arguments::HELP;
use crate::ld::lld;

/// Unoptimized code has larger frames.
const STACK_FACTOR: u64 = 8;

/// Returns only with an error, or after printing the help.
pub fn launch(words: Vec<OsString>) -> Result<()> {
    let end = words.iter().position(|word| word == "--");
    let (own, of_program) = words.split_at(end.unwrap_or(words.len()));
    if own.iter().any(|word| word == "-h" || word == "--help") {
        return Ok(io::stdout().write_all(HELP.as_bytes())?);
    }
    let (helper, lld) = (Helper::find()?, lld::find());
    let ((lld_input, to_lld), (from_lld, lld_output)) = (io::pipe()?, io::pipe()?);
    let (mut from_server, server_output) = io::pipe()?;

    let pipes = [to_lld.as_raw_fd(), from_lld.as_raw_fd()];
    let mut server = Command::new(helper.path());
    server.arg("run").arg(std::process::id().to_string());
    server.args(pipes.map(|it| it.to_string())).args(own);
    server.stdout(Stdio::null()).stderr(server_output);
    // SAFETY: this process has one thread, and the closure only makes system calls.
    unsafe { server.pre_exec(move || detach(pipes)) };
    let started = server
        .spawn()
        .with_context(|| format!("cannot run {}", helper.path().display()));
    let _ = started?.wait();
    drop((server, to_lld, from_lld));

    // Without `-m`, lld would read the pipe twice.
    let mut linker = lld::command(&lld, &["-m", "elf_x86_64", "@/dev/stdin"].map(Into::into))?;
    linker
        .stdin(lld_input)
        .stdout(Stdio::null())
        .stderr(lld_output);
    let mut running = linker.spawn().with_context(|| lld::cannot_run(&lld))?;
    drop(linker);

    let mut said = Vec::new();
    from_server.read_to_end(&mut said)?;
    drop(from_server);
    let _ = running.wait();
    let mut parts = said.split(|&byte| byte == 0);
    let messages = parts.next().unwrap_or_default();
    let _ = io::stderr().write_all(messages);
    let (Some(image), Some(name)) = (parts.next(), parts.next()) else {
        if messages.is_empty() {
            bail!(
                "{} ended without a word; are the inputs valid?",
                helper.path().display()
            );
        }
        // The dynamic loader's message starts with the program's path.
        ensure!(
            !messages.starts_with(helper.path().as_os_str().as_bytes()),
            "cannot start the LLVM helper; {NEEDS_LLVM}"
        );
        std::process::exit(1);
    };

    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_STACK) {
        let _ = setrlimit(
            Resource::RLIMIT_STACK,
            soft.saturating_mul(STACK_FACTOR).min(hard),
            hard,
        );
    }
    // Our allocator has turned huge pages off, and the program would inherit that.
    let _ = nix::sys::prctl::set_thp_disable(false);
    let (image, name) = (OsStr::from_bytes(image), OsStr::from_bytes(name));
    let error = Command::new(image)
        .arg0(name)
        .args(of_program.iter().skip(1))
        .exec();
    Err(error).with_context(|| {
        format!(
            "cannot run {}; set TMPDIR to a folder that allows it",
            image.display()
        )
    })
}

/// The server must be no child of the program, and must not get the terminal's signals.
fn detach(kept: [RawFd; 2]) -> io::Result<()> {
    // SAFETY: the descriptors are open, and the parent ends without running any code of ours.
    unsafe {
        for descriptor in kept {
            fcntl(
                BorrowedFd::borrow_raw(descriptor),
                FcntlArg::F_SETFD(FdFlag::empty()),
            )?;
        }
        if nix::unistd::fork()?.is_parent() {
            libc::_exit(0);
        }
    }
    Ok(nix::unistd::setsid().map(drop)?)
}

/// Takes over a pipe that the launcher has left open, by its number.
pub fn inherited(number: &OsStr) -> Option<OwnedFd> {
    let descriptor: RawFd = number.to_str()?.parse().ok().filter(|&it| it > 2)?;
    // SAFETY: nothing else in this process knows of it, and it is open if it has flags.
    unsafe {
        (libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) == 0)
            .then(|| OwnedFd::from_raw_fd(descriptor))
    }
}

/// Lets go of all that was inherited, since a reader of a pipe waits for its last writer.
pub fn close_inherited() -> io::Result<()> {
    let null = std::fs::File::options()
        .read(true)
        .write(true)
        .open("/dev/null")?;
    let open = std::fs::read_dir("/proc/self/fd")?.flatten();
    let open: Vec<RawFd> = open
        .filter_map(|it| it.file_name().to_str()?.parse().ok())
        .collect();
    for descriptor in open.into_iter().rev() {
        // SAFETY: all that we open is marked to be closed on exec, and no descriptor becomes free.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::dup2(null.as_raw_fd(), descriptor);
            }
        }
    }
    Ok(())
}
