//! Runs the README's two commands in a fresh Debian 12 that holds only Rust.
//!
//! Rust is this machine's toolchain, with the C linker that every rustc needs. The root reaches
//! the network as this machine does: with its Debian mirrors, resolver and certificates. Mounts
//! and processes are in namespaces that end with the command.

use anyhow::{Context, Result, ensure};
use sinter_testkit::Run;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::{files, setup, tools};

const COMMANDS: &str = "cargo xtask demo && cargo xtask test";

/// Takes the root and a mirror.
const MAKE: &str = r#"debootstrap --variant=minbase --include=gcc,libc6-dev bookworm "$1" "$2""#;

/// Takes the root, apt's sources, the toolchain, the workspace, the list of its files, and the
/// command. The files keep their times, so a second run builds only what has changed.
const ENTER: &str = r#"
root=$1
printf %s "$2" >"$root/etc/apt/sources.list"
printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
chmod +x "$root/usr/sbin/policy-rc.d"
cp --dereference /etc/hosts /etc/resolv.conf "$root/etc"
cp --dereference "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" "$root/etc/host.crt"
mkdir -p "$root/opt/rust" "$root/sinter"
find "$root/sinter" -mindepth 1 -maxdepth 1 ! -name target -exec rm -r {} +
tar -C "$4" --null --files-from="$5" --ignore-failed-read -c | tar -C "$root/sinter" -x
mount --bind -o ro "$3" "$root/opt/rust"
mount -t proc proc "$root/proc"
mount -t sysfs -o ro sysfs "$root/sys"
mount -t tmpfs shm "$root/dev/shm"
mount -t devpts -o newinstance,ptmxmode=666 pts "$root/dev/pts"
shift 5
export SSL_CERT_FILE=/etc/host.crt CARGO_HTTP_CAINFO=/etc/host.crt PIP_CERT=/etc/host.crt
export REQUESTS_CA_BUNDLE=/etc/host.crt HOME=/root PATH=/opt/rust/bin:/usr/sbin:/usr/bin
chroot "$root" env --chdir=/sinter "$@"
exit
"#;

/// Variables that start so would bring this machine's tools or settings into the root.
const FOREIGN: [&str; 8] = [
    "CARGO", "RUST", "LLVM", "SINTER", "LD_", "PIP_", "PY", "TMPDIR",
];

/// The options of `cargo xtask clean-root`.
#[derive(clap::Args)]
pub struct Options {
    /// Goes on in the last run's root, with today's source
    #[arg(long)]
    resume: bool,
    /// Runs this in the root instead of the README's commands
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// Makes the root, and runs the commands in it.
pub fn run(options: &Options) -> Result<()> {
    setup::for_clean_root()?;
    let (root, sources) = (files::target()?.join("clean-root"), debian_sources()?);
    if !(options.resume && root.exists()) {
        make(&root, &sources)?;
    }
    let mut git = Command::new("git");
    git.args([
        "ls-files",
        "-z",
        "--cached",
        "--others",
        "--exclude-standard",
    ]);
    let list = tempfile::NamedTempFile::new()?;
    fs::write(
        &list,
        git.current_dir(files::workspace()).try_output()?.stdout,
    )?;
    let toolchain = Command::new("rustc")
        .args(["--print", "sysroot"])
        .try_run()?;

    let mut enter = tools::isolated(&["--mount"], ENTER)?;
    enter.arg(&root).arg(String::from_iter(sources));
    enter.arg(toolchain.trim_end()).arg(files::workspace());
    enter.arg(list.path());
    for (name, _) in env::vars_os() {
        if (FOREIGN.iter()).any(|start| name.to_string_lossy().starts_with(start)) {
            enter.env_remove(name);
        }
    }
    match &options.command[..] {
        [] => enter.args(["sh", "-c", COMMANDS]),
        command => enter.args(command),
    };
    let status = enter.status().context("cannot start unshare")?;
    ensure!(
        status.success(),
        "that failed in {}; --resume goes on there",
        root.display()
    );
    println!("It succeeded in {}.", root.display());
    Ok(())
}

fn make(root: &Path, sources: &BTreeSet<String>) -> Result<()> {
    let mirror = (sources.iter())
        .find_map(|line| line.strip_prefix("deb ")?.strip_suffix(" bookworm main\n"))
        .context("Debian 12 is not among apt's sources")?;
    let remove = |path: &Path| {
        let mut rm = tools::as_root("rm")?;
        tools::show(rm.args(["-rf", "--one-file-system"]).arg(path))
    };
    let partial = root.with_added_extension("partial");
    remove(root)?;
    remove(&partial)?;
    tools::show(
        tools::isolated(&["--mount"], MAKE)?
            .arg(&partial)
            .arg(mirror),
    )?;
    Ok(fs::rename(partial, root)?)
}

/// This machine's sources of Debian 12, its updates and its security fixes, a line each.
fn debian_sources() -> Result<BTreeSet<String>> {
    let mut sources = BTreeSet::new();
    for suite in ["bookworm", "bookworm-updates", "bookworm-security"] {
        let mut apt = Command::new("apt-get");
        apt.args([
            "indextargets",
            "--format",
            "deb $(REPO_URI) $(CODENAME) main",
        ]);
        apt.args(["Origin: Debian", &format!("Codename: {suite}")]);
        sources.extend(apt.try_run()?.lines().map(|line| format!("{line}\n")));
    }
    Ok(sources)
}
