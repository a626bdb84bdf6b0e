//! From a training build to a [`Profile`](crate::Profile).
//!
//! The linker chooses a [`Placement`] of probes for each function, and lists them in a [`Map`]. The
//! program writes *runs*, which hold what each probe counted and some *bursts* of probes in the
//! order in which they ran. A [`Recovery`] works out the rest.

mod forest;
mod map;
mod paths;
mod placement;
mod recovery;
mod run;
mod samples;
mod traces;

pub use forest::Forest;
pub use map::{Instrumented, Map};
pub use placement::{Entry, Estimate, Placement, Probe};
pub use recovery::Recovery;
pub use run::Run;
pub use sinter_runtime::protocol;
