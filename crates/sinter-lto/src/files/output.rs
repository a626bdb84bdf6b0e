//! Writes an output so that its path holds the old contents or the new, never a part.
//!
//! The bytes go to a temporary file beside the destination, which is then renamed over it. So a
//! full disk or a kill loses nothing, and the destination may be one of the mapped inputs.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Has `fill` write the new contents of `path`. A symbolic link is followed, a file that exists
/// keeps its permissions, and a device or a pipe is written directly. The error names the path.
pub fn write(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    write_or_replace(path, fill).with_context(|| format!("cannot write {}", path.display()))
}

fn write_or_replace(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let existing = match fs::metadata(path) {
        Ok(metadata) => Some(metadata),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let replaceable = existing.as_ref().is_none_or(fs::Metadata::is_file);
    let Some(destination) = follow_links(path)?.filter(|_| replaceable) else {
        return fill(&mut File::options().append(true).open(path)?);
    };
    let mut temporary = tempfile::Builder::new()
        .prefix(".sinter-")
        .make_in(folder_of(&destination), |path| File::create_new(path))?;
    if let Some(existing) = existing {
        let mode = existing.permissions().mode() & 0o777;
        // Some file systems have no permissions to set, which is no reason to lose the output.
        let _ = temporary
            .as_file()
            .set_permissions(Permissions::from_mode(mode));
    }
    fill(temporary.as_file_mut())?;
    temporary.persist(destination)?;
    Ok(())
}

/// The path at the end of a chain of links, which need not exist. `None` if the chain leads to
/// an open descriptor, as `/dev/stdout` does: its owner would not see a replacement.
fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = path.to_owned();
    while let Ok(target) = fs::read_link(&path) {
        let folder = folder_of(&path).canonicalize()?;
        if folder.starts_with("/proc") {
            return Ok(None);
        }
        path = folder.join(target);
    }
    Ok(Some(path))
}

fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_failed_write_leaves_only_the_old_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        fs::write(&path, "old").unwrap();
        let result = write(&path, |file| {
            file.write_all(b"half")?;
            Err(ErrorKind::StorageFull.into())
        });
        assert!(result.is_err());
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }

    #[test]
    fn links_are_followed_and_permissions_kept() {
        let folder = tempfile::tempdir().unwrap();
        let (link, target) = (folder.path().join("link"), folder.path().join("target"));
        std::os::unix::fs::symlink("target", &link).unwrap();
        write(&link, |file| file.write_all(b"one")).unwrap();
        fs::set_permissions(&target, Permissions::from_mode(0o640)).unwrap();
        write(&link, |file| file.write_all(b"two")).unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&target).unwrap(), b"two");
        let mode = fs::metadata(&target).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o640);
    }
}
