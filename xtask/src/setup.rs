//! Installs what is missing on Debian 12. Elsewhere it checks for LLVM and names the rest.

use anyhow::{Context, Result};
use sinter_testkit::{LLVM_MAJOR, Run, find_llvm_tool};
use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::{files, tools};

/// Debian packages that it takes to build Sinter and link with it.
const BUILD: &str = "llvm-22 llvm-22-dev clang-22 lld-22 g++";
const TESTS: &str = "llvm-14 llvm-15 llvm-16 llvm-19 clang-14 clang-15 clang-16 clang-19
    libclang-rt-22-dev gdb gdb-multiarch file binutils qemu-user g++-aarch64-linux-gnu python3-venv
    linux-perf chromium";
const BUILD_SYSTEMS: &str = "make cmake ninja-build meson autoconf automake libtool";
const CSMITH: &str = "csmith libcsmith-dev";
const SOURCES: &str = "dpkg-dev";
const BENCH: &str = "libxerces-c-dev bison flex tcl valgrind";
/// What Slurm's own packages need. Those hold services, so they are only unpacked.
const SLURM: &str = "libmunge2 libhwloc15 libnuma1 libreadline8 iproute2";
const PACKAGES: &str = "dpkg-dev binutils man-db";
const WLLVM: &str = "wllvm==1.3.1";

/// Sets up for building and using Sinter.
pub fn for_demo() -> Result<()> {
    install(&[BUILD])
}

/// Sets up for the tests, and returns the folder that holds wllvm's commands.
pub fn for_tests() -> Result<PathBuf> {
    install(&[BUILD, TESTS, BUILD_SYSTEMS, CSMITH])?;
    let dir = files::once(files::target()?.join("wllvm"), |dir| {
        eprintln!("Installing {WLLVM} with pip, in {}", dir.display());
        let mut python = Command::new("python3");
        python.args(["-m", "venv"]).arg(dir).try_run()?;
        let mut pip = Command::new(dir.join("bin/pip"));
        pip.args(["install", WLLVM]).try_run().map(drop)
    })?;
    Ok(dir.join("bin"))
}

/// Sets up for the benchmarks.
pub fn for_bench() -> Result<()> {
    install(&[BUILD, TESTS, BUILD_SYSTEMS, SOURCES, BENCH])
}

/// Sets up for building other projects.
pub fn for_projects() -> Result<()> {
    install(&[BUILD, BUILD_SYSTEMS, SOURCES])
}

/// Sets up for generating random programs.
pub fn for_csmith() -> Result<()> {
    install(&[BUILD, CSMITH])
}

/// Sets up for running a Slurm cluster.
pub fn for_slurm() -> Result<()> {
    install(&[BUILD, SLURM])
}

/// Sets up for building and checking packages.
pub fn for_packages() -> Result<()> {
    install(&[BUILD, PACKAGES])
}

/// Sets up for making a fresh Debian.
pub fn for_clean_root() -> Result<()> {
    install(&["debootstrap git"])
}

fn install(groups: &[&str]) -> Result<()> {
    let packages = groups.iter().flat_map(|group| group.split_whitespace());
    let mut packages: Vec<&str> = packages.collect();
    if !is_debian_12() {
        let needs = format!("This needs what Debian calls {}", packages.join(" "));
        for tool in ["clang", "ld.lld", "llvm-config"] {
            find_llvm_tool(LLVM_MAJOR, tool).context(needs.clone())?;
        }
        eprintln!(
            "Using the LLVM in {}. {needs}.",
            tools::llvm_dir()?.display()
        );
        return Ok(());
    }
    let known = Command::new("dpkg-query")
        .args(["--show", "--showformat=${db:Status-Status} ${Package}\n"])
        .try_run()?;
    let installed = known
        .lines()
        .filter_map(|line| line.strip_prefix("installed "));
    let installed: BTreeSet<&str> = installed.collect();
    packages.retain(|package| !installed.contains(package));
    if packages.is_empty() {
        return Ok(());
    }
    eprintln!("Installing with apt-get, as root: {}", packages.join(" "));
    if let Err(error) = tools::show(apt_get()?.arg("update")) {
        // A broken source of other software needn't stop us.
        eprintln!("warning: {error}");
    }
    let install = ["install", "--yes", "--no-install-recommends"];
    tools::show(apt_get()?.args(install).args(packages))
}

fn is_debian_12() -> bool {
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let says = |fact| release.lines().any(|line| line == fact);
    says("ID=debian") && says("VERSION_CODENAME=bookworm")
}

fn apt_get() -> Result<Command> {
    let mut command = tools::as_root("env")?;
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet"]);
    command.args(["-oDPkg::Lock::Timeout=300", "-oDpkg::Use-Pty=0"]);
    Ok(command)
}
