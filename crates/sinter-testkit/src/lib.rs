//! What Sinter's tests and `xtask` share: finding LLVM's tools, and running commands.
//!
//! Functions for tests panic with a full explanation. Their `try_` and `find_` twins return it.
//!
//! ```no_run
//! use sinter_testkit::{Run, llvm, llvm_version};
//!
//! llvm("clang").args(["-flto", "-c", "a.c"]).run();
//! let text = llvm_version(15, "llvm-dis").args(["old.bc", "-o", "-"]).run();
//! let message = llvm("llvm-link").arg("missing.bc").fails();
//! ```

pub mod browser;
pub mod csmith;
pub mod huge;
mod run;
mod tools;

pub use run::Run;
pub use tools::{LLVM_MAJOR, find_llvm_tool, llvm, llvm_tool, llvm_version, path_with};
