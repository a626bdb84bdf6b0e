//! Runs a link's Jobs on worker processes.
//!
//! Each lane is a thread that takes the largest task left, has the caller produce its Job, and
//! looks for it in the cache. On its first miss it starts a worker, which serves it to the end.
//! The first lane runs on the share of the machine that the build system gave the link; the others
//! need a jobserver token. Every worker needs a machine-wide slot, and every Job room in memory.
//!
//! With a distributor the lanes run twice: first only to write the Jobs that the cache lacks, and
//! after the distributor for whatever is left.

mod jobserver;
mod lane;
mod memory;
mod queue;
mod slots;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Once};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

pub use self::jobserver::Jobserver;
use crate::cache::Keys;
use crate::helper::Process;
use crate::remote::{Batch, Distributor, RemoteCounts};
use crate::{BoxError, Cache, Error, Helper, Job, Options, Output};
use lane::{Lane, Link, Role};
pub use memory::peak_bytes;
use queue::Queue;
use slots::{Lock, Slots};

/// How often a wait looks at what can't wake it: locks, tokens and the interrupt flag.
const POLL: Duration = Duration::from_millis(10);

/// Shorter links show no progress bar.
const QUIET_TIME: Duration = Duration::from_secs(1);

/// A Job that has yet to be produced.
#[derive(Clone, Debug)]
pub struct Task {
    /// What errors call it.
    pub name: String,
    /// Its cost relative to the other tasks, in any unit.
    pub size: u64,
}

/// Where and how Jobs run. Nothing here changes their outputs.
#[derive(Debug)]
pub struct Pool {
    pub helper: Helper,
    /// The most workers. There are never more than the CPUs that this process may use.
    pub threads: Option<usize>,
    pub jobserver: Option<Jobserver>,
    pub cache: Option<Cache>,
    pub distributor: Option<Distributor>,
    /// The bytes that all workers together may use; by default what the machine or container has left.
    pub memory: Option<u64>,
    /// The folder through which links share the machine's CPUs.
    pub slots: Option<PathBuf>,
    /// Where a crash's reproducer is written.
    pub reproducers: PathBuf,
    /// Shows a progress bar during a long link.
    pub progress: bool,
    /// Set it, from a signal handler say, to end the workers and get [`Error::Interrupted`].
    pub interrupt: Arc<AtomicBool>,
    early_worker: Mutex<Option<(Process, Option<Lock>)>>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub workers_started: usize,
    pub cache_hits: usize,
    /// Jobs that ran out of memory beside others and ran again alone.
    pub retried_alone: usize,
    pub remote: Option<RemoteCounts>,
    /// Empty unless the cache was asked.
    pub stamps: Vec<crate::Stamp>,
    /// For the user; trouble with the cache is never more than this.
    pub warnings: Vec<String>,
}

impl Pool {
    pub fn new(helper: Helper) -> Pool {
        Pool {
            helper,
            threads: None,
            jobserver: None,
            cache: None,
            distributor: None,
            memory: None,
            slots: Some(slots::default_folder()),
            reproducers: std::env::temp_dir(),
            progress: std::io::stderr().is_terminal(),
            interrupt: Arc::default(),
            early_worker: Mutex::default(),
        }
    }

    /// Starts the first worker now, so that LLVM loads while the caller prepares its tasks.
    /// Does nothing if a cache or a distributor may make that needless, or without a free slot.
    pub fn warm_up(&self) {
        if self.cache.is_some() || self.distributor.is_some() {
            return;
        }
        let slot = match self.open_slots().map(|slots| slots.try_take()) {
            Some(None) => return,
            slot => slot.flatten(),
        };
        // If it can't start, `run` will fail again and say why.
        *self.early_worker.lock().unwrap() = self.helper.start().ok().map(|worker| (worker, slot));
    }

    fn open_slots(&self) -> Option<Slots> {
        Slots::open(self.slots.as_ref()?, cpus())
    }

    /// Calls `produce` with the index of each task, runs the Job, and hands its output to
    /// `consume`. Both are called from several threads, and `produce` again for a retried Job.
    /// The first error ends all work. No worker outlives the call.
    pub fn run(
        &self,
        options: &Options,
        tasks: &[Task],
        produce: impl Fn(usize) -> Result<Job, BoxError> + Sync,
        consume: impl Fn(usize, Output) -> Result<(), BoxError> + Sync,
    ) -> Result<Report, Error> {
        let cpus = cpus();
        let memory = self.memory.unwrap_or_else(memory::available);
        let lanes = (self.threads.unwrap_or(cpus).min(cpus).min(tasks.len()))
            .min((memory / (2 * memory::IDLE_WORKER)) as usize)
            .max(1);
        let cache = self.cache.as_ref().filter(|_| !options.observes_llvm());
        let distributor = (self.distributor.as_ref())
            .filter(|_| !options.observes_llvm() && !options.asks_the_cpu());
        let mut link = Link {
            pool: self,
            options,
            tasks,
            produce: &produce,
            consume: &consume,
            cache: match cache {
                Some(cache) => Some((cache, Keys::new(&self.helper, options)?)),
                None => None,
            },
            batch: (distributor.map(|it| Batch::new(it, &self.helper, options))).transpose()?,
            slots: self.open_slots(),
            tokens: None,
            queue: Queue::new(tasks, memory),
            report: Mutex::default(),
            cache_trouble: Once::new(),
        };

        self.run_lanes(&mut link, lanes);
        if let Some(batch) = link.batch.take() {
            self.supervise(&link, [|| link.distribute(&batch)]);
            drop(batch);
            let left = link.queue.requeue_postponed();
            if left > 0 {
                self.run_lanes(&mut link, lanes.min(left));
            }
        }
        let retried_alone = link.queue.requeue_postponed();
        if retried_alone > 0 {
            self.supervise(&link, [|| Lane::new(&link, Role::Alone).run()]);
        }
        let has_stored = link.report.lock().unwrap().cache_hits < tasks.len();
        if let Some(cache) = cache.filter(|_| has_stored && !link.queue.has_failed())
            && let Err(cause) = cache.prune()
        {
            link.warn_of_cache("prune", cache, cause);
        }
        link.queue.into_result()?;
        Ok(Report {
            retried_alone,
            stamps: link.cache.map(|(_, keys)| keys.stamps).unwrap_or_default(),
            ..link.report.into_inner().unwrap()
        })
    }

    fn run_lanes(&self, link: &mut Link, lanes: usize) {
        link.tokens = (self.jobserver.as_ref()).and_then(|server| server.request(lanes - 1));
        let shared = &*link;
        let roles = std::iter::once(Role::First).chain(std::iter::repeat_n(Role::Extra, lanes - 1));
        self.supervise(
            shared,
            roles.map(|role| move || Lane::new(shared, role).run()),
        );
        link.tokens = None;
    }

    /// Runs each on a thread to its end, watching for an interrupt and drawing progress meanwhile.
    fn supervise(&self, link: &Link, threads: impl IntoIterator<Item = impl FnOnce() + Send>) {
        let start = Instant::now();
        let mut bar = None;
        // Nothing is ever sent: the channel closes when the last lane ends, even by a panic.
        let (running, ended) = std::sync::mpsc::channel::<()>();
        thread::scope(|scope| {
            for work in threads {
                let running = running.clone();
                scope.spawn(move || {
                    let _running = running;
                    work();
                });
            }
            drop(running);
            while ended.recv_timeout(5 * POLL) == Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
                if self.interrupt.load(Ordering::Relaxed) {
                    link.queue.fail(Error::Interrupted);
                }
                if self.progress && start.elapsed() > QUIET_TIME {
                    let bar = bar.get_or_insert_with(|| progress_bar(link.tasks));
                    bar.set_position(link.queue.finished_size());
                }
            }
        });
        if let Some(bar) = bar {
            bar.finish_and_clear();
        }
    }
}

/// Heeds the affinity mask and the cgroup's quota.
fn cpus() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

fn progress_bar(tasks: &[Task]) -> ProgressBar {
    let style = ProgressStyle::with_template("optimizing {wide_bar} {percent:>3}%");
    ProgressBar::new(tasks.iter().map(|task| task.size).sum())
        .with_style(style.expect("the template is valid"))
}
