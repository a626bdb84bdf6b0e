//! The inside of the `sinter-llvm` executable: runs Jobs and tools on LLVM 22.
//!
//! Policy is in safe Rust: `pipeline` chooses passes and `run` orders a Job's phases. The `llvm`
//! module wraps LLVM's C API and the C++ in `shim/`, which only carries out what it is told.

pub mod jit;
#[allow(unsafe_code)]
mod llvm;
mod pages;
mod pipeline;
mod rewrite;
mod run;
mod server;
mod tools;
mod varloc;

pub use server::{replay, serve};

/// An error is LLVM's message, or one of ours, ready for the user.
type Result<T> = std::result::Result<T, String>;
