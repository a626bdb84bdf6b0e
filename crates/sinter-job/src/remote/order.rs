//! The files of a Job that travels, and the command that runs it on the other machine.
//!
//! | File | Holds |
//! |---|---|
//! | The bitcode | Just that |
//! | The order | The hash of the helper's build, the Job's key, and the rest of the Job |
//! | The result | A hash of the key and the output, and the output |
//!
//! The key covers all that the output depends on, and each machine works it out from its own
//! files. So a Job runs only where it gives the same bytes as here.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use blake3::{Hash, Hasher, OUT_LEN};
use object::{Object, ReadCache};

use crate::protocol::{GREETING, Reply, Request};
use crate::{Error, Helper, Job, Options, Output, PlanSlice};

/// The part of the key that all Jobs of a link share.
pub(super) struct Sender {
    build: Hash,
    key: Hasher,
}

impl Sender {
    pub fn new(helper: &Helper, options: &Options) -> Result<Sender, Error> {
        Sender::of_build(build_of(helper)?, options)
    }

    fn of_build(build: Hash, options: &Options) -> Result<Sender, Error> {
        let mut key = Hasher::new_keyed(build.as_bytes());
        for path in options.input_files() {
            key.update(contents_of(path).map_err(Error::reading(path))?.as_bytes());
        }
        Ok(Sender { build, key })
    }

    fn key(&self, request: &[u8], bitcode: &[u8]) -> Hash {
        let mut key = self.key.clone();
        key.update(blake3::hash(request).as_bytes());
        key.update(bitcode).finalize()
    }

    /// The Job's key and its order.
    pub fn order(&self, options: &Options, job: &Job, dwo_path: Option<&OsStr>) -> (Hash, Vec<u8>) {
        let request = postcard::to_stdvec(&(options, &job.plan, dwo_path));
        let request = request.expect("a vector takes any bytes");
        let key = self.key(&request, &job.bitcode);
        let order = [self.build.as_bytes(), key.as_bytes(), &request[..]].concat();
        (key, order)
    }
}

/// The output in a result, unless that is damaged or another Job's.
pub(super) fn open_result(key: &Hash, result: &[u8]) -> Option<Output> {
    let (seal, output) = result.split_first_chunk()?;
    let is_sealed = blake3::keyed_hash(key.as_bytes(), output) == *seal;
    is_sealed.then(|| postcard::from_bytes(output).ok())?
}

/// Runs the Job in two files on a worker, and writes its result.
pub fn compile(helper: &Helper, bitcode: &Path, order: &Path, result: &Path) -> Result<(), Error> {
    let mut worker = helper.start()?;
    let (key, request) = receive(helper, bitcode, order)?;
    let Reply::Output(output) = worker.ask(&bitcode.to_string_lossy(), &request)? else {
        return Err(worker.foreign());
    };
    let output = postcard::to_stdvec(&output).expect("a vector takes any bytes");
    let write = || -> io::Result<()> {
        let mut file = tempfile::Builder::new()
            .make_in(result.with_file_name(""), |path| File::create_new(path))?;
        file.write_all(blake3::keyed_hash(key.as_bytes(), &output).as_bytes())?;
        file.write_all(&output)?;
        Ok(file.persist(result).map(drop)?)
    };
    write().map_err(Error::writing(result))
}

fn receive(
    helper: &Helper,
    bitcode: &Path,
    order: &Path,
) -> Result<(Hash, Request<'static>), Error> {
    let damaged = || Error::DamagedJob(bitcode.to_owned());
    let read = |path: &Path| fs::read(path).map_err(Error::reading(path));
    let (order, bitcode) = (read(order)?, read(bitcode)?);
    let (their_build, rest) = order.split_first_chunk::<OUT_LEN>().ok_or_else(damaged)?;
    let (their_key, request) = rest.split_first_chunk::<OUT_LEN>().ok_or_else(damaged)?;
    let build = build_of(helper)?;
    if build != *their_build {
        return Err(Error::OtherBuild(helper.path().to_owned()));
    }
    let (options, plan, dwo_path): (Options, PlanSlice, Option<OsString>) =
        postcard::from_bytes(request).map_err(|_| damaged())?;
    let key = Sender::of_build(build, &options)?.key(request, &bitcode);
    if key != *their_key {
        return Err(damaged());
    }
    let request = Request::Run {
        options: Cow::Owned(options),
        job: Cow::Owned(Job { bitcode, plan }),
        dwo_path,
    };
    Ok((key, request))
}

/// Tells builds of the helper and of libLLVM apart, but not copies of one build.
fn build_of(helper: &Helper) -> Result<Hash, Error> {
    let mut build = Hasher::new_derive_key(GREETING);
    for path in helper.files() {
        let file = ReadCache::new(File::open(&path).map_err(Error::reading(&path))?);
        let id = (object::File::parse(&file).ok()).and_then(|file| file.build_id().ok()?);
        let hash = id.map_or_else(|| contents_of(&path), |id| Ok(blake3::hash(id)));
        build.update(hash.map_err(Error::reading(&path))?.as_bytes());
    }
    Ok(build.finalize())
}

fn contents_of(path: &Path) -> io::Result<Hash> {
    Ok(Hasher::new().update_reader(File::open(path)?)?.finalize())
}
