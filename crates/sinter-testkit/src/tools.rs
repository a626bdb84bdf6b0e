//! Finds LLVM's tools by major version.

use anyhow::{Result, anyhow};
use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use crate::Run;

/// The LLVM that Sinter optimizes with.
pub const LLVM_MAJOR: u32 = 22;

/// A command for one of the tools of [`LLVM_MAJOR`], such as `clang` or `opt`.
#[track_caller]
pub fn llvm(name: &str) -> Command {
    llvm_version(LLVM_MAJOR, name)
}

/// A command for a tool of the given LLVM.
#[track_caller]
pub fn llvm_version(major: u32, name: &str) -> Command {
    Command::new(llvm_tool(major, name))
}

/// The path of a tool of the given LLVM. A test that needs a missing tool fails, never skips.
#[track_caller]
pub fn llvm_tool(major: u32, name: &str) -> PathBuf {
    match find_llvm_tool(major, name) {
        Ok(path) => path,
        Err(error) => panic!("{error}"),
    }
}

/// The path of a tool of LLVM `major`.
///
/// Its folder is `$SINTER_LLVM_<major>_BIN` if that is set, else Debian's, else the one that
/// `llvm-config-<major>` or an `llvm-config` of that version names.
pub fn find_llvm_tool(major: u32, name: &str) -> Result<PathBuf> {
    bin_dir(major)
        .map(|dir| dir.join(name))
        .filter(|path| path.is_file())
        .ok_or_else(|| {
            anyhow!(
                "found no {name} of LLVM {major}: run `cargo xtask setup`, \
                 or set SINTER_LLVM_{major}_BIN to the folder that holds it"
            )
        })
}

/// A value for `PATH` that searches `dirs` before this process's own.
pub fn path_with<P: AsRef<Path>>(dirs: impl IntoIterator<Item = P>) -> OsString {
    let rest = env::var_os("PATH").unwrap_or_default();
    let first = dirs.into_iter().map(|dir| dir.as_ref().to_owned());
    env::join_paths(first.chain(env::split_paths(&rest))).expect("a folder's name holds a colon")
}

fn bin_dir(major: u32) -> Option<PathBuf> {
    static FOUND: Mutex<BTreeMap<u32, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut found = FOUND.lock().expect("the search doesn't panic");
    if let Some(dir) = found.get(&major) {
        return Some(dir.clone());
    }
    let dir = env::var_os(format!("SINTER_LLVM_{major}_BIN"))
        .map(PathBuf::from)
        .or_else(|| {
            Some(PathBuf::from(format!("/usr/lib/llvm-{major}/bin"))).filter(|d| d.is_dir())
        })
        .or_else(|| ask_llvm_config(&format!("llvm-config-{major}"), major))
        .or_else(|| ask_llvm_config("llvm-config", major))?;
    found.insert(major, dir.clone());
    Some(dir)
}

fn ask_llvm_config(program: &str, major: u32) -> Option<PathBuf> {
    let mut command = Command::new(program);
    let answer = command.args(["--version", "--bindir"]).try_run().ok()?;
    let (version, dir) = answer.trim_end().split_once('\n')?;
    version
        .starts_with(&format!("{major}."))
        .then(|| dir.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_version_names_the_remedy() {
        let message = find_llvm_tool(999, "opt").unwrap_err().to_string();
        assert!(message.contains("opt of LLVM 999"), "{message}");
        assert!(message.contains("SINTER_LLVM_999_BIN"), "{message}");
    }
}
