//! Finds where each source variable lives in optimized machine code.
//!
//! A [`Function`] describes finished code in terms of no particular compiler or processor.
//! [`solve`] turns it into [`Range`]s:
//!
//! 1. `machine` finds which value each register and stack slot holds at the edges of each block.
//! 2. `references` finds which values each assignment means.
//! 3. `scopes` takes the lexical scopes depth-first, and `flow` carries each one's variables
//!    through its blocks.
//! 4. `emit` takes each block as soon as no scope needs it, extends or ends the open ranges, and
//!    frees the block's tables.
//!
//! [`check`] confirms ranges by other means, and [`generate`] makes functions to try them on.

mod binding;
mod check;
mod emit;
mod flow;
mod frames;
mod function;
pub mod generate;
mod graph;
mod holders;
mod lists;
mod machine;
mod range;
mod references;
mod scopes;
mod table;

pub use check::{Fault, check};
pub use function::*;
pub use range::{Place, Places, Point, Range};
pub use scopes::{Schedule, solve};
