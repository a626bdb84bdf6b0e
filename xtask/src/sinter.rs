//! The build of Sinter that a task runs.

use anyhow::{Result, ensure};
use sinter_testkit::{Run, path_with};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

use crate::{files, tools};

/// Which build to run.
#[derive(clap::Args, Default)]
pub struct Choice {
    /// Runs the executables in this folder, instead of making a release build
    #[arg(long, value_name = "DIR")]
    bin_dir: Option<PathBuf>,
}

/// A folder of Sinter's executables.
pub struct Sinter {
    dir: PathBuf,
}

impl Sinter {
    /// Builds Sinter, unless the user chose a build.
    pub fn get(choice: &Choice) -> Result<Sinter> {
        Sinter::with_packages(choice, &["sinter-lto"])
    }

    /// As `get`, with the tool that compares modules.
    pub fn with_compare(choice: &Choice) -> Result<Sinter> {
        Sinter::with_packages(choice, &["sinter-lto", "sinter-compare"])
    }

    fn with_packages(choice: &Choice, packages: &[&str]) -> Result<Sinter> {
        if let Some(dir) = &choice.bin_dir {
            let dir = std::path::absolute(dir)?;
            return Ok(Sinter { dir });
        }
        let mut cargo = tools::cargo_with_llvm()?;
        cargo.args(["build", "--release"]);
        tools::show(cargo.args(packages.iter().flat_map(|package| ["--package", package])))?;
        let dir = files::target()?.join("release");
        Ok(Sinter { dir })
    }

    /// `sinter link`.
    pub fn link(&self) -> Command {
        let mut command = Command::new(self.dir.join("sinter"));
        command.arg("link");
        command
    }

    /// `sinter profile`.
    pub fn profile(&self) -> Command {
        let mut command = Command::new(self.dir.join("sinter"));
        command.arg("profile");
        command
    }

    /// The path of `sinter`.
    pub fn path(&self) -> PathBuf {
        self.dir.join("sinter")
    }

    /// The tool that compares two modules.
    pub fn compare(&self) -> Command {
        Command::new(self.dir.join("sinter-compare"))
    }

    /// The path of `sinter-ld`.
    pub fn ld(&self) -> PathBuf {
        self.dir.join("sinter-ld")
    }

    /// A value for `PATH` under which `clang -fuse-ld=sinter` works, while the folder lasts.
    pub fn search_path(&self) -> Result<(OsString, TempDir)> {
        let links = tempfile::tempdir()?;
        let mut sinter = Command::new(self.dir.join("sinter"));
        sinter.arg("install-links").arg(links.path()).try_run()?;
        Ok((path_with([links.path(), &tools::llvm_dir()?]), links))
    }
}

/// Fails unless Sinter optimized the file.
pub fn check_stamp(file: &Path) -> Result<()> {
    let mut readelf = tools::llvm("llvm-readelf")?;
    let comments = readelf.arg("--string-dump=.comment").arg(file).try_run()?;
    ensure!(
        comments.contains("Sinter"),
        "{} lacks Sinter's stamp",
        file.display()
    );
    Ok(())
}
