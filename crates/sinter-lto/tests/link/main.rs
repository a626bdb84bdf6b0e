//! Tests of `sinter link`. The oracle is llvm-link of the same version as the inputs.

mod bad_inputs;
mod command_line;
mod compilers;
mod containers;
mod differential;
mod generated;
#[cfg(feature = "llvm")]
mod helper;
mod hostile;
mod merging;
mod outputs;
mod records;
mod support;
mod tree;
