//! Reads and writes LLVM's bitstream, and describes its records.
