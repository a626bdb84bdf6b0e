//! Makes the `ld.sinter` link that `-fuse-ld=sinter` looks for.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

/// Links `ld.sinter` in `folder`, or else beside this executable, to `sinter-ld`, and returns
/// the link's path. An older link is replaced, but no other kind of file.
pub fn install_links(folder: Option<&Path>) -> Result<PathBuf> {
    let this = env::current_exe().context("cannot find this executable")?;
    let linker = this.with_file_name("sinter-ld");
    ensure!(
        linker.is_file(),
        "{} is missing; install Sinter with its default features",
        linker.display()
    );
    let (link, target) = match folder {
        Some(folder) => (folder.join("ld.sinter"), linker),
        None => (this.with_file_name("ld.sinter"), "sinter-ld".into()),
    };
    ensure!(
        link.is_symlink() || !link.exists(),
        "{} exists and is not a symbolic link; remove it first",
        link.display()
    );
    let replace = || -> std::io::Result<()> {
        let folder = link.with_file_name(".");
        fs::create_dir_all(link.parent().unwrap_or(&folder))?;
        let temporary = tempfile::Builder::new().make_in(&folder, |path| symlink(&target, path))?;
        Ok(temporary.persist(&link)?)
    };
    replace().with_context(|| format!("cannot make {}", link.display()))?;
    Ok(link)
}
