//! Sinter's units of LLVM work, and the means to run them without loading LLVM.
//!
//! A [`Job`] and the link's [`Options`] decide an [`Output`]. A [`Pool`] runs Jobs on processes of
//! the [`Helper`] executable and keeps their outputs in a [`Cache`]. [`Tools`] asks the same
//! executable for the few other things that only LLVM can do. With a
//! [`remote::Distributor`], the pool sends Jobs to other machines first.

mod cache;
mod error;
mod helper;
mod inlinings;
mod job;
mod options;
pub mod pages;
mod pool;
pub mod protocol;
pub mod remote;
pub mod rewrite;
mod tools;

pub use cache::{Cache, CachePolicy, Stamp};
pub use error::{BoxError, Crash, Error};
pub use helper::{Helper, NEEDS_LLVM};
pub use inlinings::{Ground, Inlining, Inlinings};
pub use job::{Diagnostic, Job, Output, PlanSlice, Severity, Usage, VarLocationCounts};
pub use options::{BlockSections, Emit, Options, Relocation, Remarks, VarLocations};
pub use pool::{Jobserver, Pool, Report, Task, peak_bytes};
pub use tools::{SymbolTable, Tools};
