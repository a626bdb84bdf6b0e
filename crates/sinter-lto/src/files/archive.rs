//! The members of regular and thin archives. An rlib is a regular archive.

use std::ffi::OsStr;
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};
use object::archive::{MAGIC, THIN_MAGIC};
use object::read::archive::{ArchiveFile, ArchiveMember};
use rayon::prelude::*;

use super::contents::Contents;

pub fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC) || bytes.starts_with(&THIN_MAGIC)
}

/// One member, which dereferences to its bytes.
pub struct Member<'a> {
    /// Not unique. In a thin archive it is a path, relative to the archive's folder.
    pub name: &'a [u8],
    /// Where the bytes start in the archive; `None` in a thin one.
    pub offset: Option<u64>,
    data: Data<'a>,
}

enum Data<'a> {
    Inside(&'a [u8]),
    Outside(Contents),
}

impl Member<'_> {
    /// How messages name this member: `lib.a(x.o)`.
    pub fn label(&self, archive: &Path) -> String {
        let name = String::from_utf8_lossy(self.name);
        format!("{}({name})", archive.display())
    }

    /// Whether this is an rlib's description of its crate, which holds no code.
    pub fn is_rust_metadata(&self) -> bool {
        matches!(self.name, b"lib.rmeta" | b"lib.rmeta-link")
    }
}

impl Deref for Member<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.data {
            Data::Inside(bytes) => bytes,
            Data::Outside(contents) => contents,
        }
    }
}

/// The members, in order, of the archive that was read from `path`. Those of a thin archive are
/// opened in parallel. The error names the archive.
pub fn members<'a>(path: &Path, bytes: &'a [u8]) -> Result<Vec<Member<'a>>> {
    let headers: Vec<ArchiveMember> = ArchiveFile::parse(bytes)
        .and_then(|archive| archive.members().collect())
        .with_context(|| format!("{}: damaged or truncated archive", path.display()))?;
    let results: Vec<_> = headers
        .par_iter()
        .map(|header| member(path, bytes, header))
        .collect();
    results.into_iter().collect()
}

fn member<'a>(path: &Path, bytes: &'a [u8], header: &ArchiveMember<'a>) -> Result<Member<'a>> {
    let name = header.name();
    let (offset, data) = if header.is_thin() {
        let file = path.with_file_name(OsStr::from_bytes(name));
        let contents = Contents::open(&file)
            .with_context(|| format!("{}: a member of this thin archive", path.display()))?;
        (None, Data::Outside(contents))
    } else {
        let data = header
            .data(bytes)
            .with_context(|| format!("{}: damaged or truncated archive", path.display()))?;
        (Some(header.file_range().0), Data::Inside(data))
    };
    Ok(Member { name, offset, data })
}
