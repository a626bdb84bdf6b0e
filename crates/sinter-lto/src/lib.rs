//! A parallel, incremental link-time optimizer and linker for LLVM bitcode.

pub mod cli;
mod demangle;
pub mod files;
#[cfg(feature = "llvm")]
pub mod ld;
pub mod link;
pub mod profile;
#[cfg(feature = "llvm")]
pub mod run;
#[cfg(feature = "llvm")]
pub mod slurm;
