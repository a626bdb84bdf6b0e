//! Notes what the report and the next link need of each Job, while its bytes are at hand.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use sinter_job::{Inlinings, Output, Usage};
use sinter_link::Id;
use sinter_plan::Emitted;

use crate::history::Print;
use crate::sizes::{self, Code};

pub struct Watch {
    start: Instant,
    has_cache: bool,
    has_page: bool,
    jobs: Vec<Mutex<Watched>>,
}

#[derive(Default)]
pub(crate) struct Watched {
    pub start: Duration,
    pub end: Duration,
    pub print: Print,
    pub reads_files: bool,
    pub renamed: Vec<(Id, Vec<u8>)>,
    pub code: Vec<Code>,
    pub inlinings: Inlinings,
    pub usage: Option<Usage>,
}

impl Watch {
    /// `start` is that of the link. With neither a cache nor a page, there is next to nothing to do.
    pub fn new(start: Instant, jobs: usize, has_cache: bool, has_page: bool) -> Self {
        Self {
            start,
            has_cache,
            has_page,
            jobs: (0..jobs).map(|_| Mutex::default()).collect(),
        }
    }

    pub(crate) fn job(&self, index: usize) -> MutexGuard<'_, Watched> {
        self.jobs[index].lock().expect("its holders don't panic")
    }

    pub fn starting(&self, index: usize) {
        self.job(index).start = self.start.elapsed();
    }

    /// The Job must be as the cache will see it.
    pub fn emitted(&self, index: usize, emitted: &Emitted) {
        let mut job = self.job(index);
        job.reads_files = emitted.job.plan.reads_files;
        if self.has_cache {
            job.print = Print::new(&emitted.job);
        }
        if self.has_page {
            job.renamed.clone_from(&emitted.renamed);
        }
    }

    /// Takes the inliner's choices out of the output, since nothing else wants them.
    pub fn finished(&self, index: usize, output: &mut Output) {
        let (mut job, inlinings) = (self.job(index), std::mem::take(&mut output.inlinings));
        (job.end, job.usage) = (self.start.elapsed(), output.usage);
        if self.has_page {
            (job.code, job.inlinings) = (sizes::functions(&output.object), inlinings);
        }
    }
}
