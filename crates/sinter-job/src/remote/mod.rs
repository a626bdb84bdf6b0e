//! Runs Jobs on other machines, through a distributor of LLVM's DTLTO protocol.
//!
//! The link writes each Job as two files, and a [`JobList`] of commands that run the helper on
//! them. The distributor gets that list, and ends when the commands have. Nothing that comes back
//! is trusted: not the distributor's status, nor a result that lacks the seal of its Job's key.

mod batch;
mod list;
mod order;
mod process;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

pub(crate) use batch::Batch;
pub use list::{Common, JobList, ListedJob};
pub use order::compile;

/// The program that takes Jobs to other machines, and what it needs to know.
#[derive(Clone, Debug)]
pub struct Distributor {
    pub program: PathBuf,
    /// They go before the path of the list.
    pub arguments: Vec<OsString>,
    /// The helper on the other machines, if its path there is not ours.
    pub helper: Option<PathBuf>,
    /// What goes between that program and the helper's own arguments.
    pub helper_arguments: Vec<OsString>,
    /// Where the temporary folder for the Jobs' files is made.
    pub folder: PathBuf,
    /// The link's output, which distributors use as a label.
    pub output: PathBuf,
    /// How long it may go without delivering a result before it counts as hung.
    pub patience: Duration,
    /// The caller's, so that the planner, which uses this crate, needs no JSON library.
    pub to_json: fn(&JobList) -> Vec<u8>,
}

/// What became of the Jobs that a distributor was given.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct RemoteCounts {
    pub sent: usize,
    /// Sent a second time.
    pub retried: usize,
    /// Left to local workers in the end.
    pub failed: usize,
}
