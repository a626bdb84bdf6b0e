//! Links LLVM bitcode modules in linear time, and writes any selection of the result.
//!
//! [`Program::link`] reads, resolves and interns the inputs. [`emit`] is the only writer.

mod emit;
mod error;
mod input;
mod intern;
mod module;
mod names;
mod program;
mod resolve;
mod sparse;
pub mod store;

pub use emit::{Bitcode, Everything, NamedMetadata, Selection, emit};
pub use error::{Error, Result};
pub use input::{Input, Options, Role, Verdict};
pub use module::{Origin, Pipeline};
pub use program::{Body, Comdat, Link, ModuleInfo, Program, Symbol, Use};
pub use sparse::SparseMap;
pub use store::Id;
