//! Commands for LLVM's tools, Cargo and the shell.

use anyhow::{Context, Result, ensure};
use sinter_testkit::{LLVM_MAJOR, Run, find_llvm_tool, path_with};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::files;

/// A command for a tool of the LLVM that Sinter optimizes with.
pub fn llvm(name: &str) -> Result<Command> {
    llvm_version(LLVM_MAJOR, name)
}

/// A command for a tool of the given LLVM.
pub fn llvm_version(major: u32, name: &str) -> Result<Command> {
    find_llvm_tool(major, name).map(Command::new)
}

/// The folder that holds clang and lld.
pub fn llvm_dir() -> Result<PathBuf> {
    let mut dir = find_llvm_tool(LLVM_MAJOR, "clang")?;
    dir.pop();
    Ok(dir)
}

/// Cargo, in the workspace.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(files::workspace());
    // `cargo run` describes xtask in these. Build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Cargo, told where the LLVM to build against is.
pub fn cargo_with_llvm() -> Result<Command> {
    let mut cargo = cargo();
    let dir = llvm_dir()?;
    // A plain `cargo build` finds Debian's, and setting the variable would have it build again.
    if !dir.starts_with("/usr/lib") {
        cargo.env(format!("LLVM_SYS_{LLVM_MAJOR}1_PREFIX"), dir.join(".."));
    }
    Ok(cargo)
}

/// A shell script that runs in `dir`, stops at its first failure, and finds LLVM's tools first.
pub fn shell(dir: &Path, script: &str) -> Result<Command> {
    let mut shell = Command::new("sh");
    shell.current_dir(dir).args(["-ec", script]);
    shell.env("PATH", path_with([llvm_dir()?]));
    Ok(shell)
}

/// A command that runs as root, through sudo if need be.
pub fn as_root(program: &str) -> Result<Command> {
    if Command::new("id").arg("-u").try_run()?.trim() == "0" {
        return Ok(Command::new(program));
    }
    let mut sudo = Command::new("sudo");
    sudo.arg(program);
    Ok(sudo)
}

/// A shell script that root runs in the new namespaces that these options of `unshare` name. No
/// process outlives it. The script's arguments follow.
pub fn isolated(namespaces: &[&str], script: &str) -> Result<Command> {
    let mut unshare = as_root("unshare")?;
    unshare.args(namespaces).args(["--pid", "--kill-child"]);
    unshare.args(["sh", "-ec", script, "sh"]);
    Ok(unshare)
}

/// Runs a command whose output the user should see as it comes.
pub fn show(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot start {command:?}"))?;
    let program = command.get_program().display();
    ensure!(status.success(), "{program} ended with {status}");
    Ok(())
}

/// Copies what `from` holds into `to`, keeping times and links.
pub fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    let mut copy = Command::new("cp");
    copy.arg("-a").arg(from.join(".")).arg(to);
    copy.try_run().map(drop)
}
