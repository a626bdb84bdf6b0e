//! The hash of everything that a Job's output depends on.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use blake3::{Hash, Hasher};
use serde::Serialize;

use crate::{Error, Helper, Job, Options};

/// The part of the key that all Jobs of a link share.
pub(crate) struct Keys(Hasher);

impl Keys {
    pub fn new(helper: &Helper, options: &Options) -> Result<Keys, Error> {
        let mut hasher = Hasher::new_derive_key(crate::protocol::GREETING);
        add(&mut hasher, options);
        let named = options.input_files().map(Path::new);
        for path in named.chain(files_in_arguments(options)) {
            let mut contents = Hasher::new();
            (File::open(path).and_then(|file| contents.update_reader(file).map(drop)))
                .map_err(unreadable(path))?;
            hasher.update(contents.finalize().as_bytes());
        }
        // These are too large to hash on each link, and nobody edits them in place.
        for path in [helper.path().to_owned()]
            .into_iter()
            .chain(llvm_libraries(helper))
        {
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

/// Many of LLVM's options name a file to read, as `-name=FILE`, `-name FILE` or `@FILE`.
fn files_in_arguments(options: &Options) -> impl Iterator<Item = &Path> {
    let values = options
        .llvm_args
        .iter()
        .filter_map(|argument| match argument.as_bytes() {
            option @ [b'-', ..] => option.splitn(2, |&byte| byte == b'=').nth(1),
            [b'@', file @ ..] | file => Some(file),
        });
    values
        .map(|value| Path::new(OsStr::from_bytes(value)))
        .filter(|path| path.is_file())
}

/// Asks the dynamic loader, as `ldd` does, which takes a fraction of the time of loading LLVM.
fn llvm_libraries(helper: &Helper) -> Vec<PathBuf> {
    let listing = Command::new(helper.path())
        .env("LD_TRACE_LOADED_OBJECTS", "1")
        .stdin(Stdio::null())
        .output();
    let listing = listing.map(|output| output.stdout).unwrap_or_default();
    (listing.split(|&byte| byte == b'\n'))
        .filter(|line| line.trim_ascii_start().starts_with(b"libLLVM"))
        .filter_map(|line| {
            // libLLVM.so => /the/path (0xaddress)
            let start = line.iter().position(|&byte| byte == b'>')? + 1;
            let end = line.iter().rposition(|&byte| byte == b'(')?;
            Some(OsStr::from_bytes(line.get(start..end)?.trim_ascii()).into())
        })
        .collect()
}
