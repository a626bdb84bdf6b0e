//! The bytes of input files. Large files are mapped and small ones read; no descriptor stays open.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::Read;
use std::ops::Deref;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use memmap2::{Mmap, MmapOptions};

/// Below this size, copying a file costs less than mapping it.
const SMALLEST_MAPPED: u64 = 32 << 10;
/// Linux allows a process 65,530 mappings by default. Files beyond this many are read.
const MAX_MAPPINGS: usize = 30_000;
/// How much is read from a pipe or a device, which may never end.
pub const MAX_STREAM_BYTES: u64 = 2 << 30;

static MAPPINGS: AtomicUsize = AtomicUsize::new(0);

/// A whole file, as a byte slice.
pub struct Contents(Storage);

enum Storage {
    Mapped(Mmap),
    Owned(Vec<u8>),
}

impl Contents {
    /// Opens a file, a pipe or a device. The error names the path.
    pub fn open(path: &Path) -> Result<Self> {
        Self::load(path).with_context(|| format!("cannot read {}", path.display()))
    }

    /// Reads a stream to its end.
    pub fn from_stream(stream: impl Read) -> Result<Self> {
        let mut bytes = Vec::new();
        stream.take(MAX_STREAM_BYTES).read_to_end(&mut bytes)?;
        ensure!(
            (bytes.len() as u64) < MAX_STREAM_BYTES,
            "a stream must hold less than {} GiB; pass a file",
            MAX_STREAM_BYTES >> 30
        );
        Ok(bytes.into())
    }

    fn load(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Self::from_stream(file);
        }
        let length = usize::try_from(metadata.len())?;
        if metadata.len() >= SMALLEST_MAPPED
            && MAPPINGS.fetch_add(1, Ordering::Relaxed) < MAX_MAPPINGS
        {
            // SAFETY: like every linker, we rely on nobody rewriting an input in place during
            // the link. Our own outputs replace files by renaming, which leaves mappings intact.
            let mapping = unsafe { MmapOptions::new().len(length).map(&file) }?;
            return Ok(Self(Storage::Mapped(mapping)));
        }
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(length)?;
        file.take(metadata.len()).read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }
}

impl From<Vec<u8>> for Contents {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Storage::Owned(bytes))
    }
}

impl Deref for Contents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.0 {
            Storage::Mapped(mapping) => mapping,
            Storage::Owned(bytes) => bytes,
        }
    }
}
