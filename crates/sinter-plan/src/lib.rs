//! Decides what to do with a whole program, and splits it into Jobs. It loads no LLVM.
//!
//! [`Plan::new`] lists the phases. Each reads what the earlier ones made, and only decides:
//! the decisions take effect when a partition is written, in [`view`] and [`job`].

mod aliases;
mod assembly;
mod attributes;
mod checksums;
pub mod code;
mod constants;
mod debug;
pub mod devirt;
mod effects;
pub mod explain;
mod facts;
mod flags;
mod fold;
mod forecast;
mod fuel;
pub mod guided;
mod inlining;
mod intrinsics;
mod job;
pub mod lists;
mod liveness;
pub mod matching;
mod names;
mod objects;
mod pages;
mod partition;
mod plan;
mod readonly;
mod rewrites;
pub mod running;
mod sampled;
mod standing;
mod table;
mod training;
mod view;

pub use checksums::Checksums;
pub use devirt::Seen;
pub use guided::Policy;
pub use job::Emitted;
pub use matching::Share;
pub use objects::{Object, PlanOptions, Resolution, with_plan};
pub use pages::MergeOptions;
pub use partition::Partition;
pub use plan::{Plan, Stats};
pub use sinter_link::{Error, Result};
pub use training::TrainingOptions;
