//! Folders that are made once, and response files.

use anyhow::{Context, Result};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The root of the workspace.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask lies in the workspace")
}

/// Cargo's target folder.
pub fn target() -> Result<PathBuf> {
    let xtask = std::env::current_exe()?;
    let target = xtask.ancestors().nth(2);
    Ok(target.context("xtask lies outside a target folder")?.into())
}

/// Has `make` fill the empty folder `dir`, unless an earlier run got to the end of that.
pub fn once(dir: PathBuf, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let done = dir.join(".done");
    if done.exists() {
        return Ok(dir);
    }
    fs::create_dir_all(&dir)?;
    let lock = File::create(dir.with_added_extension("lock"))?;
    lock.lock()?;
    if !done.exists() {
        if io::stderr().is_terminal() {
            eprintln!("Preparing {}", dir.display());
        }
        fs::remove_dir_all(&dir)?;
        fs::create_dir(&dir)?;
        make(&dir).with_context(|| format!("cannot prepare {}", dir.display()))?;
        File::create(done)?;
    }
    Ok(dir)
}

/// Reads a text file.
pub fn read(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The size of a file in bytes.
pub fn size(path: &Path) -> Result<u64> {
    let metadata = fs::metadata(path).with_context(|| format!("found no {}", path.display()))?;
    Ok(metadata.len())
}

/// The files in `dir` with the given extension, sorted.
pub fn with_extension(dir: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(dir)? {
        paths.push(entry?.path());
    }
    paths.retain(|path| path.extension() == Some(extension.as_ref()));
    paths.sort();
    Ok(paths)
}

/// The last part of a path.
pub fn name(path: &Path) -> &OsStr {
    path.file_name().expect("the path names a file")
}

/// Writes a response file, one argument a line.
pub fn write_arguments<A: AsRef<OsStr>>(
    path: &Path,
    arguments: impl IntoIterator<Item = A>,
) -> Result<()> {
    let mut text = String::new();
    for argument in arguments {
        let argument = argument.as_ref().to_str().context("a path is not UTF-8")?;
        text += &shlex::try_quote(argument)?;
        text.push('\n');
    }
    Ok(fs::write(path, text)?)
}

/// Reads a response file.
pub fn read_arguments<A: From<String>>(path: &Path) -> Result<Vec<A>> {
    let words = shlex::split(&read(path)?)
        .with_context(|| format!("{} has an unclosed quote", path.display()))?;
    Ok(words.into_iter().map(A::from).collect())
}

/// One argument made of a flag and a path, such as `@objects.rsp`.
pub fn flag(prefix: &str, path: &Path) -> OsString {
    let mut argument = OsString::from(prefix);
    argument.push(path);
    argument
}

/// Whether two files hold the same bytes.
pub fn are_equal(a: &Path, b: &Path) -> Result<bool> {
    // Not read here: this process's peak memory would count towards that of every later child.
    let status = Command::new("cmp").arg("--silent").arg(a).arg(b).status()?;
    Ok(status.success())
}
