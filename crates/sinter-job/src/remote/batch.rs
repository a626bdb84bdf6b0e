//! The Jobs of one link that go to its distributor, and the attempts at getting their results.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use blake3::Hash;
use tempfile::TempDir;

use super::order::{Sender, open_result};
use super::process::{GRACE, Running};
use super::{Common, Distributor, JobList, ListedJob, RemoteCounts};
use crate::{Error, Helper, Job, Options, Output};

const POLL: Duration = Duration::from_millis(20);

/// Dropping it removes the Jobs' files.
pub(crate) struct Batch<'a> {
    distributor: &'a Distributor,
    options: &'a Options,
    sender: Sender,
    common: Common,
    /// Spelled as the user would: a distributor that copies files may need relative paths.
    folder: PathBuf,
    _removal: TempDir,
    /// The Jobs without a result, by the index of their task.
    open: Mutex<BTreeMap<usize, Sent>>,
}

struct Sent {
    key: Hash,
    cache_key: Option<Hash>,
    size: usize,
    /// The length of a result that didn't open. It may have been on its way.
    refused_length: Option<u64>,
}

/// Takes a task's index, its cache key and its output.
type Deliver<'a> = &'a dyn Fn(usize, Option<Hash>, Output);

impl<'a> Batch<'a> {
    pub fn new(
        distributor: &'a Distributor,
        helper: &Helper,
        options: &'a Options,
    ) -> Result<Self, Error> {
        let program = distributor.helper.as_deref().unwrap_or(helper.path());
        let args = ([program].into_iter())
            .chain(distributor.helper_arguments.iter().map(Path::new))
            .chain([Path::new("compile")]);
        let common = Common {
            linker_output: distributor.output.to_string_lossy().into_owned(),
            args: args.map(text).collect::<Result<_, _>>()?,
            inputs: options.input_files().map(text).collect::<Result<_, _>>()?,
        };
        let parent = &distributor.folder;
        text(parent)?;
        let removal = (tempfile::Builder::new().prefix("sinter-jobs-"))
            .tempdir_in(parent)
            .map_err(Error::writing(parent))?;
        Ok(Batch {
            distributor,
            options,
            sender: Sender::new(helper, options)?,
            common,
            folder: parent.join(removal.path().file_name().unwrap_or_default()),
            _removal: removal,
            open: Mutex::default(),
        })
    }

    /// Writes the files of a task's Job.
    pub fn add(
        &self,
        index: usize,
        job: &Job,
        dwo_path: Option<&OsStr>,
        cache_key: Option<Hash>,
    ) -> Result<(), Error> {
        let (key, order) = self.sender.order(self.options, job, dwo_path);
        let [bitcode_path, order_path, _] = self.paths(index);
        for (path, bytes) in [(bitcode_path, &job.bitcode), (order_path, &order)] {
            fs::write(&path, bytes).map_err(Error::writing(&path))?;
        }
        let sent = Sent {
            key,
            cache_key,
            size: job.bitcode.len(),
            refused_length: None,
        };
        self.open.lock().unwrap().insert(index, sent);
        Ok(())
    }

    /// Runs the distributor on all Jobs, and once more on those that it didn't deliver. Returns a
    /// warning too, if some are still left.
    pub fn run(
        &self,
        deliver: Deliver,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<(RemoteCounts, Option<String>), Error> {
        let open = &mut *self.open.lock().unwrap();
        let sent = open.len();
        self.attempt(open, deliver, is_cancelled)?;
        let retried = open.len();
        let ending = self.attempt(open, deliver, is_cancelled)?;
        let failed = open.len();
        let warning = (failed > 0).then(|| {
            let program = self.distributor.program.display();
            format!("{failed} of {sent} Jobs ran on this machine after all: {program} {ending}")
        });
        let counts = RemoteCounts {
            sent,
            retried,
            failed,
        };
        Ok((counts, warning))
    }

    /// Returns why results are missing, if any are.
    fn attempt(
        &self,
        open: &mut BTreeMap<usize, Sent>,
        deliver: Deliver,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<String, Error> {
        if open.is_empty() || is_cancelled() {
            return Ok(String::new());
        }
        let list = self.write_list(open)?;
        let mut running =
            Running::start(self.distributor, &self.folder, &list).map_err(|cause| {
                let path = self.distributor.program.clone();
                Error::Distributor { path, cause }
            })?;
        let mut last_result = Instant::now();
        while !is_cancelled() {
            let status = running.status();
            if self.collect(open, status.is_some(), deliver) {
                last_result = Instant::now();
            }
            let patience = match open.is_empty() {
                true => GRACE,
                false => self.distributor.patience,
            };
            let is_damaged = open.values().any(|sent| sent.refused_length.is_some());
            match status {
                Some(status) if !status.success() => return Ok(format!("ended with {status}")),
                Some(_) if is_damaged => return Ok("delivered a damaged result".to_owned()),
                Some(_) => return Ok("ended without delivering all results".to_owned()),
                None if last_result.elapsed() > patience => {
                    return Ok(format!("delivered nothing for {} s", patience.as_secs()));
                }
                None => thread::sleep(POLL),
            }
        }
        Err(Error::Interrupted)
    }

    /// Lists the largest Job first, and clears away what an earlier attempt left.
    fn write_list(&self, open: &mut BTreeMap<usize, Sent>) -> Result<PathBuf, Error> {
        let mut by_size: Vec<_> = open.iter_mut().collect();
        by_size.sort_by_key(|(_, sent)| std::cmp::Reverse(sent.size));
        let mut jobs = Vec::new();
        for (&index, sent) in by_size {
            let [bitcode, order, result] = self.paths(index);
            if sent.refused_length.take().is_some() {
                let _ = fs::remove_file(&result);
            }
            let (bitcode, order, result) = (text(&bitcode)?, text(&order)?, text(&result)?);
            jobs.push(ListedJob {
                args: vec![bitcode.clone(), order.clone(), "-o".into(), result.clone()],
                inputs: vec![bitcode, order],
                outputs: vec![result],
            });
        }
        let common = self.common.clone();
        let list = (self.distributor.to_json)(&JobList { common, jobs });
        let path = self.folder.join("jobs.json");
        fs::write(&path, list).map_err(Error::writing(&path))?;
        Ok(path)
    }

    /// Delivers the results that have come, and returns whether there were any.
    fn collect(&self, open: &mut BTreeMap<usize, Sent>, is_last: bool, deliver: Deliver) -> bool {
        // Asking NFS for a file too early would have it deny that file for a minute.
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let present: HashSet<_> = entries.map(|entry| entry.path()).collect();
        let before = open.len();
        open.retain(|&index, sent| {
            let [_, _, path] = self.paths(index);
            if !present.contains(&path) {
                return true;
            }
            let length = fs::metadata(&path).map_or(0, |file| file.len());
            if sent.refused_length.replace(length) == Some(length) && !is_last {
                return true;
            }
            let output = (fs::read(&path).ok()).and_then(|bytes| open_result(&sent.key, &bytes));
            (output.map(|output| deliver(index, sent.cache_key, output))).is_none()
        });
        open.len() < before
    }

    /// A Job's bitcode, order and result.
    fn paths(&self, index: usize) -> [PathBuf; 3] {
        ["bc", "order", "result"].map(|kind| self.folder.join(format!("{index}.{kind}")))
    }
}

fn text(path: &Path) -> Result<String, Error> {
    let text = path.to_str().map(str::to_owned);
    text.ok_or_else(|| Error::NotUnicode(path.to_owned()))
}
