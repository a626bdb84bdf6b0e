//! The objects of `sinter-runtime`. One goes on lld's command line from the start, so that what it
//! needs from the C library is resolved like anything else.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::inputs::Inputs;
use super::scratch::Scratch;

pub struct Runtime {
    name: &'static str,
    x86_64: &'static [u8],
    aarch64: &'static [u8],
}

macro_rules! runtime {
    ($name:literal) => {
        Runtime {
            name: $name,
            x86_64: include_bytes!(concat!(env!("OUT_DIR"), "/", $name, "-x86_64.o")),
            aarch64: include_bytes!(concat!(env!("OUT_DIR"), "/", $name, "-aarch64.o")),
        }
    };
}

pub const PATCH: Runtime = runtime!("patch");
pub const TRAIN: Runtime = runtime!("train");

impl Runtime {
    /// Writes the object for the inputs' architecture, and returns its path.
    pub fn write(&self, inputs: &Inputs, scratch: &Scratch) -> Result<PathBuf> {
        let mut triples = inputs.bitcode.iter().map(|input| input.table.triple);
        let (architecture, object) = match triples.any(|triple| triple.starts_with(b"aarch64-")) {
            true => ("AArch64", self.aarch64),
            false => ("x86-64", self.x86_64),
        };
        ensure!(
            !object.is_empty(),
            "this Sinter has no runtime for {architecture}; build it on such a machine, or with \
             a rustc whose LLVM is version 22"
        );
        let path = scratch.folder().join(format!("sinter-{}.o", self.name));
        scratch.write(&path, object)?;
        Ok(path)
    }
}
