//! Fetches Debian source packages without root, and without touching the system's apt set-up.

use anyhow::{Context, Result, ensure};
use sinter_testkit::Run;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Inputs;
use crate::files::{self, once};
use crate::tools;

impl Inputs {
    /// The unpacked and patched sources of a package, after `script` has run in them.
    pub fn sources(&self, package: &str, script: &str) -> Result<PathBuf> {
        once(self.dir.join("src").join(package), |dir| {
            let state = self.apt_state()?;
            let download = tempfile::tempdir_in(&self.dir)?;
            apt_get(&state)
                .current_dir(&download)
                .args(["source", "--download-only", "--only-source", package])
                .try_run()?;
            let description = files::with_extension(download.path(), "dsc")?.pop();
            fs::remove_dir(dir)?;
            Command::new("dpkg-source")
                .args(["--no-copy", "--extract"])
                .arg(description.context("apt fetched no .dsc file")?)
                .arg(dir)
                .try_run()?;
            tools::shell(dir, script)?.try_run().map(drop)
        })
    }

    /// A private apt state that lists the sources of the Debian mirrors the system already uses.
    fn apt_state(&self) -> Result<PathBuf> {
        once(self.dir.join("apt"), |dir| {
            let entries = Command::new("apt-get")
                .args(["indextargets", "--no-release-info", "--format"])
                .args([
                    "deb-src $(REPO_URI) $(RELEASE) main",
                    "Identifier: Packages",
                ])
                .try_run()?;
            let debian = entries
                .lines()
                .filter(|line| line.ends_with(" bookworm main"));
            let debian: BTreeSet<_> = debian.map(|line| format!("{line}\n")).collect();
            ensure!(
                !debian.is_empty(),
                "these programs come from Debian 12, which is not among apt's sources"
            );
            fs::write(dir.join("sources.list"), String::from_iter(debian))?;
            for folder in ["lists/partial", "cache", "none"] {
                fs::create_dir_all(dir.join(folder))?;
            }
            let mut update = apt_get(dir);
            update
                .args(["update", "--error-on=any"])
                .try_run()
                .map(drop)
        })
    }
}

fn apt_get(state: &Path) -> Command {
    let mut apt = Command::new("apt-get");
    for (option, name) in [
        ("-oDir::Etc::SourceList=", "sources.list"),
        ("-oDir::Etc::SourceParts=", "none"),
        ("-oDir::State::Lists=", "lists"),
        ("-oDir::Cache=", "cache"),
    ] {
        apt.arg(files::flag(option, &state.join(name)));
    }
    apt
}
