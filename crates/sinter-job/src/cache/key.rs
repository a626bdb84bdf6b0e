//! The hash of everything that a Job's output depends on.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use blake3::{Hash, Hasher};
use serde::Serialize;

use crate::{Error, Helper, Job, Options};

/// The part of the key that all Jobs of a link share.
pub(crate) struct Keys {
    hasher: Hasher,
    pub stamps: Vec<Stamp>,
}

/// A file that every Job's output depends on, and what stands for it in their keys.
#[derive(Clone, Debug, Serialize)]
pub struct Stamp {
    pub path: PathBuf,
    pub digest: [u8; 32],
    /// It is Sinter's helper or LLVM's library, and not a file that an option names.
    pub is_tool: bool,
}

impl Keys {
    pub fn new(helper: &Helper, options: &Options) -> Result<Keys, Error> {
        let mut hasher = Hasher::new_derive_key(crate::protocol::GREETING);
        add(&mut hasher, options);
        let mut stamps = Vec::new();
        let mut stamp = |path: &Path, of: Hasher, is_tool| {
            let (path, digest) = (path.to_owned(), *of.finalize().as_bytes());
            hasher.update(&digest);
            stamps.push(Stamp {
                path,
                digest,
                is_tool,
            });
        };
        for path in options.input_files() {
            let mut contents = Hasher::new();
            (File::open(path).and_then(|file| contents.update_reader(file).map(drop)))
                .map_err(unreadable(path))?;
            stamp(path, contents, false);
        }
        // These are too large to hash on each link, and nobody edits them in place.
        for path in helper.files() {
            let file = fs::metadata(&path).map_err(unreadable(&path))?;
            let mut version = Hasher::new();
            add(&mut version, &(file.len(), file.mtime(), file.mtime_nsec()));
            stamp(&path, version, true);
        }
        Ok(Keys { hasher, stamps })
    }

    pub fn of(&self, job: &Job, dwo_path: Option<&OsStr>) -> Hash {
        let mut hasher = self.hasher.clone();
        add(&mut hasher, &(&job.plan, dwo_path));
        hasher.update(&job.bitcode).finalize()
    }
}

fn add(hasher: &mut Hasher, value: &impl Serialize) {
    postcard::to_io(value, hasher).expect("a hasher takes any bytes");
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Read {
        path: path.to_owned(),
        cause,
    }
}
