//! Reads and writes LLVM's bitstream, and describes its records.
//!
//! [`stream`] knows bits, abbreviations and blocks, [`file`] finds the modules of a file, and
//! [`schema`] says which operand of which record refers to what, for LLVM 15 to 22.

pub mod codes;
mod error;
pub mod file;
pub mod schema;
pub mod stream;
pub mod symtab;

pub use error::{Error, Result};
pub use file::{is_bitcode, llvm_major};

/// The LLVM versions whose records [`schema`] describes.
pub const VERSIONS: std::ops::RangeInclusive<u32> = 15..=22;
