//! An executable or a shared library on disk. Only the parts that are asked for are read.

use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use object::{Architecture, Object, ObjectSection, ObjectSegment, ReadCache, SectionKind};

pub type Elf<'a> = object::File<'a, &'a ReadCache<File>>;

#[derive(Clone)]
pub struct Binary {
    pub path: PathBuf,
    /// Empty if it has none.
    pub build_id: Vec<u8>,
    pub architecture: Architecture,
    pub is_linked_by_sinter: bool,
    /// The part of the file that each segment loads, and its address.
    segments: Vec<(Range<u64>, u64)>,
}

/// Has `read` look at an ELF file.
pub fn with_elf<T>(path: &Path, read: impl FnOnce(&Elf) -> Result<T>) -> Result<T> {
    // A process can map a device too.
    ensure!(fs::metadata(path)?.is_file(), "not a regular file");
    let data = ReadCache::new(File::open(path)?);
    read(&Elf::parse(&data).context("not an ELF file, or a damaged one")?)
}

impl Binary {
    pub fn open(path: &Path) -> Result<Self> {
        with_elf(path, |elf| {
            let has_code = elf
                .sections()
                .any(|it| it.kind() == SectionKind::Text && it.file_range().is_some());
            ensure!(
                has_code,
                "it holds no code; name the whole file as the linker wrote it"
            );
            let comments = elf
                .section_by_name(".comment")
                .map(|it| it.data())
                .transpose()?;
            let mut comments = comments.unwrap_or_default().split(|&byte| byte == 0);
            let segments = elf.segments().map(|segment| {
                let (offset, size) = segment.file_range();
                (offset..offset.saturating_add(size), segment.address())
            });
            Ok(Self {
                path: path.into(),
                build_id: elf.build_id()?.unwrap_or_default().into(),
                architecture: elf.architecture(),
                is_linked_by_sinter: comments.any(|comment| comment.starts_with(b"Sinter ")),
                segments: segments.collect(),
            })
        })
    }

    /// The address by which the file's own tables know the byte at `offset`.
    pub fn address(&self, offset: u64) -> Option<u64> {
        let (range, start) = self
            .segments
            .iter()
            .find(|(range, _)| range.contains(&offset))?;
        start.checked_add(offset - range.start)
    }

    /// perf keeps 20 bytes of a build ID, and its older versions pad a shorter one with zeros.
    pub fn has_build_id(&self, recorded: &[u8]) -> bool {
        let padded =
            |id: &[u8]| -> [u8; 20] { std::array::from_fn(|at| *id.get(at).unwrap_or(&0)) };
        padded(&self.build_id) == padded(recorded)
    }
}
