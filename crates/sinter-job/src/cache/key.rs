//! The hash of everything that a Job's output depends on.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use blake3::{Hash, Hasher};
use serde::Serialize;

use crate::{Error, Helper, Job, Options};

/// The part of the key that all Jobs of a link share.
pub(crate) struct Keys(Hasher);

impl Keys {
    pub fn new(helper: &Helper, options: &Options) -> Result<Keys, Error> {
        let mut hasher = Hasher::new_derive_key(crate::protocol::GREETING);
        add(&mut hasher, options);
        for path in options.input_files() {
            let mut contents = Hasher::new();
            (File::open(path).and_then(|file| contents.update_reader(file).map(drop)))
                .map_err(unreadable(path))?;
            hasher.update(contents.finalize().as_bytes());
        }
        // These are too large to hash on each link, and nobody edits them in place.
        for path in helper.files() {
            let file = fs::metadata(&path).map_err(unreadable(&path))?;
            add(&mut hasher, &(file.len(), file.mtime(), file.mtime_nsec()));
        }
        Ok(Keys(hasher))
    }

    pub fn of(&self, job: &Job, dwo_path: Option<&OsStr>) -> Hash {
        let mut hasher = self.0.clone();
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
