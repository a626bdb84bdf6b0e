//! Bitcode that ELF, Mach-O, COFF and WebAssembly objects carry beside their machine code.

use anyhow::{Context, Result};
use object::{FileKind, Object, ObjectSection};

/// The section that `-ffat-lto-objects` writes.
pub const FAT_LTO_SECTION: &str = ".llvm.lto";
/// The sections that hold bitcode, the one meant for linking first. `-fembed-bitcode` and rustc
/// write the other two.
pub const BITCODE_SECTIONS: [&str; 3] = [FAT_LTO_SECTION, ".llvmbc", "__bitcode"];

const MAGIC: &[u8] = b"BC\xc0\xde";

/// Whether the bytes start like a native object file, executable or shared library.
pub fn is_object(bytes: &[u8]) -> bool {
    FileKind::parse(bytes).is_ok_and(|kind| kind != FileKind::Archive)
}

/// The contents of the first of the named sections that an object has. A section that holds just
/// the placeholder of `-fembed-bitcode=marker` does not count.
pub fn section<'a>(object: &'a [u8], names: &[&str]) -> Result<Option<&'a [u8]>> {
    const DAMAGED: &str = "damaged or truncated object file";
    let file = object::File::parse(object).context(DAMAGED)?;
    let Some(section) = names.iter().find_map(|name| file.section_by_name(name)) else {
        return Ok(None);
    };
    let data = section.data().context(DAMAGED)?;
    Ok(data.iter().any(|&byte| byte != 0).then_some(data))
}

/// Splits a section into bitcode files: a native link joins those of its inputs, with padding.
/// Whatever can't be split stays in the last piece, for the bitcode reader to judge.
pub fn split_joined(mut section: &[u8]) -> Vec<&[u8]> {
    let mut files = Vec::new();
    while let Some(length) = first_file_length(section) {
        let (file, rest) = section.split_at(length);
        files.push(file);
        section = &rest[rest.iter().take_while(|&&byte| byte == 0).count()..];
    }
    if !section.is_empty() {
        files.push(section);
    }
    files
}

/// A file is the magic number and a run of blocks. Each block starts with a word whose two low
/// bits are 1, and a word that counts the words after it.
fn first_file_length(section: &[u8]) -> Option<usize> {
    let mut rest = section.strip_prefix(MAGIC)?;
    while let [first, _, _, _, a, b, c, d, body @ ..] = rest
        && first & 3 == 1
    {
        let words = u32::from_le_bytes([*a, *b, *c, *d]) as usize;
        rest = body.get(words.checked_mul(4)?..)?;
    }
    Some(section.len() - rest.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joined_files_are_split_at_block_boundaries() {
        // The one word in this file's block looks like the start of another file.
        let file = [MAGIC, b"\x35\x14\0\0\x01\0\0\0", MAGIC].concat();
        let joined = [&file[..], b"\0\0\0", &file, &file[..13]].concat();
        assert_eq!(split_joined(&joined), [&file[..], &file, &file[..13]]);
    }
}
