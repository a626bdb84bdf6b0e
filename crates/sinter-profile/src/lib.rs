//! What training runs and samplers found out about a program. It loads no LLVM.
//!
//! A [`Profile`] names code as the inputs of a link have it, before any optimization. A *block* is
//! its ordinal in its function. An *edge* is a block and one of its successors, numbered through
//! the function. A *site* is the ordinal of a call or invoke among those whose callee is neither an
//! intrinsic nor inline assembly.

mod error;
mod format;
mod merge;
mod profile;
mod samples;
mod shape;
pub mod training;

pub use error::{Error, Result};
pub use merge::Merger;
pub use profile::*;
pub use samples::{Place, STACK_DEPTH, Samples, SamplesBuilder};
pub use shape::{Block, Shape, Site};
