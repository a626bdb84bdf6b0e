//! Builds the Rust benchmark program, and takes its link line apart.

use anyhow::{Context, Result};
use sinter_testkit::{Run, path_with};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::files;
use crate::tools::{self, llvm};

const PACKAGE: &str = "pulldown-cmark@0.13.0";
const AARCH64: &str = "aarch64-unknown-linux-gnu";
/// Where `build` leaves the program as rustc linked it.
pub const EXECUTABLE: &str = "installed/bin/pulldown-cmark";

/// Fills `dir` with the bitcode that rustc makes under `flag`. `rlibs.rsp` lists the same code as
/// rustc packed it.
pub fn build(dir: &Path, flag: &str) -> Result<()> {
    build_for("host-tuple", dir, &[flag])
}

/// Whether rustc has its standard library for AArch64.
pub fn has_aarch64() -> Result<bool> {
    let mut rustc = Command::new("rustc");
    let folder = (rustc.args(["--print=target-libdir", "--target", AARCH64])).try_run()?;
    Ok(Path::new(folder.trim_end()).exists())
}

pub fn build_for_aarch64(dir: &Path) -> Result<()> {
    let flags = ["-g", "-Clink-arg=--target=aarch64-linux-gnu"];
    build_for(AARCH64, dir, &flags)
}

fn build_for(target: &str, dir: &Path, more: &[&str]) -> Result<()> {
    let link_line = dir.join("link-line");
    let flags = [
        "-Copt-level=2",
        "-Csave-temps",
        "-Clinker-plugin-lto",
        "-Clinker=clang",
        "-Clink-arg=-fuse-ld=lld",
        &format!("--print=link-args={}", link_line.display()),
    ];
    tools::cargo()
        .args(["install", "--locked", PACKAGE, "--target", target])
        .arg(files::flag("--root=", &dir.join("installed")))
        .arg(files::flag("--target-dir=", &dir.join("target")))
        .env(
            "CARGO_ENCODED_RUSTFLAGS",
            [more, &flags].concat().join("\x1f"),
        )
        .env("CARGO_PROFILE_RELEASE_STRIP", "none")
        .env("CARGO_PROFILE_RELEASE_LTO", "false")
        .env("PATH", path_with([tools::llvm_dir()?]))
        .try_run()?;

    let words: Vec<String> = files::read_arguments(&link_line)?;
    let driver = words.iter().position(|word| word == "clang");
    let mut words = words[driver.context("rustc didn't run clang")? + 1..].iter();
    let (mut objects, mut packed, mut rest) = (Vec::new(), Vec::new(), Vec::new());
    while let Some(word) = words.next() {
        let path = PathBuf::from(word);
        if word == "-o" {
            words.next();
        } else if word.ends_with(".rcgu.o") {
            objects.push(path.clone());
            packed.push(path);
        } else if word.ends_with(".rlib") && path.starts_with(dir) {
            objects.extend(unpack(&path, dir)?);
            packed.push(path);
        } else if !word.starts_with("-fuse-ld=") {
            rest.push(word);
        }
    }
    files::write_arguments(&dir.join("rlibs.rsp"), packed)?;
    files::write_arguments(&dir.join("link.rsp"), rest)?;
    files::write_arguments(&dir.join("objects.rsp"), objects)
}

fn unpack(rlib: &Path, dir: &Path) -> Result<Vec<PathBuf>> {
    llvm("llvm-ar")?
        .current_dir(dir)
        .arg("x")
        .arg(rlib)
        .try_run()?;
    let members = llvm("llvm-ar")?.arg("t").arg(rlib).try_run()?;
    let objects = members.lines().filter(|name| name.ends_with(".rcgu.o"));
    Ok(objects.map(|name| dir.join(name)).collect())
}
