//! One thread of the pool, and its worker.

use std::borrow::Cow;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::atomic::Ordering;
use std::sync::{Mutex, Once};

use blake3::Hash;
use rustix::process::Signal;

use super::jobserver::Tokens;
use super::queue::Queue;
use super::slots::{Lock, Slots};
use super::{POLL, Pool, Report, Task, memory};
use crate::cache::Keys;
use crate::helper::Process;
use crate::protocol::{self, EXIT_OUT_OF_MEMORY, Reply, Request};
use crate::remote::Batch;
use crate::{BoxError, Cache, Crash, Error, Job, Options, Output, Tools};

/// A link whose only Job has less bitcode takes no slot: it would be over before its wait was.
const TRIVIAL_JOB_BYTES: usize = 64 << 10;

/// What all lanes of one call to [`Pool::run`] see.
pub(super) struct Link<'a> {
    pub pool: &'a Pool,
    pub options: &'a Options,
    pub tasks: &'a [Task],
    pub produce: &'a (dyn Fn(usize) -> Result<Job, BoxError> + Sync),
    pub consume: &'a (dyn Fn(usize, Output) -> Result<(), BoxError> + Sync),
    pub cache: Option<(&'a Cache, Keys)>,
    /// While there is one, lanes add Jobs to it instead of running them.
    pub batch: Option<Batch<'a>>,
    pub slots: Option<Slots>,
    pub tokens: Option<Tokens>,
    pub queue: Queue,
    pub report: Mutex<Report>,
    pub cache_trouble: Once,
}

impl Link<'_> {
    /// Has the distributor run the batch. What it doesn't deliver stays postponed.
    pub fn distribute(&self, batch: &Batch) {
        let deliver = |index, key, output| {
            self.store(key, &output);
            match (self.consume)(index, output) {
                Ok(()) => self.queue.finish_postponed(index),
                Err(error) => self.queue.fail(Error::Caller(error)),
            }
        };
        match batch.run(&deliver, &|| self.queue.has_failed()) {
            Ok((counts, warning)) => {
                let mut report = self.report.lock().unwrap();
                report.remote = Some(counts);
                report.warnings.extend(warning);
            }
            Err(error) => self.queue.fail(error),
        }
    }

    fn store(&self, key: Option<Hash>, output: &Output) {
        if let (Some((cache, _)), Some(key)) = (&self.cache, key)
            && let Err(cause) = cache.store(&key, output)
        {
            self.warn_of_cache("write to", cache, cause);
        }
    }

    /// Warns only of the first trouble.
    pub fn warn_of_cache(&self, action: &str, cache: &Cache, cause: io::Error) {
        self.cache_trouble.call_once(|| {
            let folder = cache.folder.display();
            let warning = format!("cannot {action} the cache {folder}: {cause}");
            self.report.lock().unwrap().warnings.push(warning);
        });
    }
}

/// How far a lane got with a task.
enum Progress {
    Done(Box<Output>),
    /// It is for the distributor, or must wait until that has ended.
    Postponed,
    NoSlot,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// Needs no token, and stays until every task is done.
    First,
    /// Works while it can have a token and a slot.
    Extra,
    /// The only lane, for Jobs that ran out of memory. Each gets a fresh worker.
    Alone,
}

pub(super) struct Lane<'a> {
    link: &'a Link<'a>,
    role: Role,
    // The worker is dropped first, so that it never runs without its slot.
    worker: Option<Process>,
    slot: Option<Lock>,
}

impl<'a> Lane<'a> {
    pub fn new(link: &'a Link<'a>, role: Role) -> Self {
        let mut lane = Lane {
            link,
            role,
            worker: None,
            slot: None,
        };
        if role == Role::First
            && let Some((worker, slot)) = link.pool.early_worker.lock().unwrap().take()
        {
            lane.slot = slot;
            lane.adopt(worker);
        }
        lane
    }

    pub fn run(mut self) {
        let queue = &self.link.queue;
        if self.role == Role::Extra {
            return self.help();
        }
        while let Some(index) = queue.take().or_else(|| self.retire_and_wait()) {
            self.serve(index);
        }
    }

    fn retire_and_wait(&mut self) -> Option<usize> {
        self.retire();
        self.link.queue.take_or_wait()
    }

    fn retire(&mut self) {
        self.worker = None;
        self.slot = None;
    }

    /// The life of an extra lane.
    fn help(&mut self) {
        let Link {
            queue,
            tokens,
            slots,
            pool,
            ..
        } = self.link;
        let mut needs_slot = false;
        while queue.has_waiting() {
            let token = tokens.as_ref().and_then(|tokens| tokens.take(POLL));
            if token.is_none() && pool.jobserver.is_some() {
                queue.pause();
                continue;
            }
            if !needs_slot || self.find_slot() {
                while let Some(index) = queue.take() {
                    needs_slot = !self.serve(index)
                        || (self.slot.is_some()
                            && slots.as_ref().is_some_and(Slots::is_another_starving));
                    if needs_slot {
                        break;
                    }
                }
            }
            self.retire();
            drop(token);
            if queue.has_waiting() {
                queue.pause();
                tokens.iter().for_each(Tokens::request_another);
            }
        }
    }

    /// Returns false if the task went back for want of a slot.
    fn serve(&mut self, index: usize) -> bool {
        let queue = &self.link.queue;
        match self.output_of(index) {
            Ok(Progress::Done(output)) => match (self.link.consume)(index, *output) {
                Ok(()) => queue.finish(index),
                Err(error) => queue.fail(Error::Caller(error)),
            },
            Ok(Progress::Postponed) => queue.postpone(index),
            Ok(Progress::NoSlot) => {
                queue.give_back(index);
                return false;
            }
            Err(Error::OutOfMemory(_)) if self.role != Role::Alone => queue.postpone(index),
            Err(error) => queue.fail(error),
        }
        true
    }

    fn output_of(&mut self, index: usize) -> Result<Progress, Error> {
        let link = self.link;
        if link.pool.interrupt.load(Ordering::Relaxed) {
            return Err(Error::Interrupted);
        }
        // Without a cache a worker is certain, and LLVM can load while the Job is produced.
        if link.cache.is_none() && link.batch.is_none() && self.find_slot() {
            self.worker()?;
        }
        let job = (link.produce)(index).map_err(Error::Caller)?;
        let dwo_path = link.options.dwo_path(index).map(PathBuf::into_os_string);
        let entry = (link.cache.as_ref())
            .filter(|_| !job.plan.reads_files)
            .map(|(cache, keys)| (cache, keys.of(&job, dwo_path.as_deref())));
        if let Some(output) = entry.and_then(|(cache, key)| cache.load(&key)) {
            link.report.lock().unwrap().cache_hits += 1;
            return Ok(Progress::Done(output.into()));
        }
        let key = entry.map(|(_, key)| key);
        if let Some(batch) = &link.batch {
            if !job.plan.reads_files {
                batch.add(index, &job, dwo_path.as_deref(), key)?;
            }
            return Ok(Progress::Postponed);
        }

        let trivial = link.tasks.len() == 1 && job.bitcode.len() < TRIVIAL_JOB_BYTES;
        if !trivial && !self.find_slot() && !self.wait_for_slot() {
            return Ok(Progress::NoSlot);
        }
        let request = Request::Run {
            options: Cow::Borrowed(link.options),
            job: Cow::Borrowed(&job),
            dwo_path,
        };
        let output = self.compile(&link.tasks[index].name, &job, &request)?;
        link.store(key, &output);
        Ok(Progress::Done(output.into()))
    }

    fn find_slot(&mut self) -> bool {
        let Some(slots) = &self.link.slots else {
            return true;
        };
        if self.slot.is_none() && !(self.role == Role::Extra && slots.is_another_starving()) {
            self.slot = slots.try_take();
        }
        self.slot.is_some()
    }

    fn wait_for_slot(&mut self) -> bool {
        let mut starving = None;
        while self.role != Role::Extra && !self.link.queue.has_failed() {
            if self.find_slot() {
                return true;
            }
            starving = starving.or_else(|| self.link.slots.as_ref()?.start_starving());
            self.link.queue.pause();
        }
        false
    }

    fn worker(&mut self) -> Result<&mut Process, Error> {
        if let Some(worker) = self.worker.take() {
            return Ok(self.worker.insert(worker));
        }
        let worker = self.link.pool.helper.start()?;
        Ok(self.adopt(worker))
    }

    fn adopt(&mut self, worker: Process) -> &mut Process {
        self.link.queue.watch(worker.handle());
        self.link.report.lock().unwrap().workers_started += 1;
        self.worker.insert(worker)
    }

    fn compile(&mut self, name: &str, job: &Job, request: &Request) -> Result<Output, Error> {
        let _memory = self.link.queue.reserve(memory::estimate(job.bitcode.len()));
        let worker = self.worker()?;
        let result = match worker.ask(name, request) {
            Ok(Reply::Output(output)) => Ok(*output),
            Ok(_) => Err(worker.foreign()),
            Err(Error::Died { name, status }) => {
                Err(self.explain_death(name, status, job, request))
            }
            Err(error) => Err(error),
        };
        if result.is_err() || self.role == Role::Alone {
            self.worker = None;
        }
        result
    }

    fn explain_death(
        &self,
        name: String,
        status: ExitStatus,
        job: &Job,
        request: &Request,
    ) -> Error {
        let pool = self.link.pool;
        let signal = status.signal().and_then(Signal::from_named_raw);
        if self.link.queue.has_failed()
            || pool.interrupt.load(Ordering::Relaxed)
            || matches!(
                signal,
                Some(Signal::INT | Signal::TERM | Signal::HUP | Signal::QUIT)
            )
        {
            return Error::Interrupted;
        }
        if signal == Some(Signal::KILL) || status.code() == Some(EXIT_OUT_OF_MEMORY) {
            return Error::OutOfMemory(name);
        }
        let functions = Tools::start(&pool.helper)
            .and_then(|mut tools| tools.defined_functions(&name, &job.bitcode))
            .unwrap_or_default();
        Error::Crash(Box::new(Crash {
            name,
            status,
            functions,
            helper: pool.helper.path().to_owned(),
            reproducer: write_reproducer(&pool.reproducers, request),
        }))
    }
}

impl Drop for Lane<'_> {
    /// Keeps the other lanes from waiting for ever on the task of a closure that panicked.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.link.queue.fail(Error::Interrupted);
        }
    }
}

fn write_reproducer(folder: &Path, request: &Request) -> io::Result<PathBuf> {
    let mut file = tempfile::Builder::new()
        .prefix("sinter-crash-")
        .suffix(".job")
        .tempfile_in(folder)?;
    protocol::send(&mut file, request)?;
    Ok(file.keep()?.1)
}
