//! Writes the stubs that lld links in place of the bitcode.
//!
//! A stub is an empty ThinLTO module with the symbol table of the input that it stands for. An
//! archive is copied with stubs for its bitcode members. Stubs are numbered: first one for each
//! bitcode input, then one for each container and copied script, then the slots. A slot has no
//! symbols; it is one more place where lld accepts a compiled object.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::inputs::{Bitcode, Inputs, try_map};
use super::scratch::Scratch;
use super::search::Script;

/// The number for a file of Sinter's own that reports are not to list, as they don't list slots.
pub const UNLISTED: usize = u32::MAX as usize;

/// What the number in a stub's name stands for.
pub enum Stub<'a> {
    Bitcode(&'a Bitcode),
    /// The changed copy of this archive or linker script.
    Copy(&'a Path),
    Slot,
}

pub fn numbered(number: usize, inputs: &Inputs) -> Stub<'_> {
    if number < inputs.bitcode.len() {
        Stub::Bitcode(&inputs.bitcode[number])
    } else if number < first_script(inputs) {
        Stub::Copy(&inputs.containers[number - inputs.bitcode.len()].file.path)
    } else if number < first_slot(inputs) {
        Stub::Copy(&inputs.scripts[number - first_script(inputs)].path)
    } else {
        Stub::Slot
    }
}

fn first_script(inputs: &Inputs) -> usize {
    inputs.bitcode.len() + inputs.containers.len()
}

fn first_slot(inputs: &Inputs) -> usize {
    first_script(inputs) + inputs.scripts.len()
}

/// Writes the copies of linker scripts, and returns the options that have lld read them.
pub fn write_scripts(inputs: &Inputs, scratch: &Scratch) -> Result<Vec<OsString>> {
    let write = |(script, number): (&Script, usize)| {
        let path = scratch.stub_path(number);
        scratch.write(&path, &script.copy)?;
        Ok(remap_option(&script.name, &path))
    };
    inputs
        .scripts
        .iter()
        .zip(first_script(inputs)..)
        .map(write)
        .collect()
}

/// Writes a stand-in for each container, and returns their paths.
pub fn write(inputs: &Inputs, scratch: &Scratch) -> Result<Vec<PathBuf>> {
    let numbered: Vec<_> = inputs.bitcode.iter().enumerate().collect();
    let groups: Vec<_> = numbered
        .chunk_by(|a, b| a.1.container == b.1.container)
        .collect();
    try_map(&groups, |group| {
        let (number, first) = group[0];
        let (number, bytes) = match first.member {
            None => (number, first.table.stub()),
            Some(_) => (
                inputs.bitcode.len() + first.container,
                archive(inputs, group, scratch)?,
            ),
        };
        let path = scratch.stub_path(number);
        scratch.write(&path, &bytes)?;
        Ok(path)
    })
}

pub fn write_slots(inputs: &Inputs, count: usize, scratch: &Scratch) -> Result<Vec<PathBuf>> {
    let first_loaded = inputs.bitcode.iter().find(|input| !inputs.is_lazy(input));
    let stub = first_loaded
        .unwrap_or(&inputs.bitcode[0])
        .table
        .empty_stub();
    let paths = (0..count).map(|slot| scratch.stub_path(first_slot(inputs) + slot));
    paths
        .map(|path| scratch.write(&path, &stub).map(|()| path))
        .collect()
}

/// A GNU archive without an index, which lld doesn't read.
fn archive(inputs: &Inputs, group: &[(usize, &Bitcode)], scratch: &Scratch) -> Result<Vec<u8>> {
    let stubs = try_map(group, |&(number, input)| {
        Ok((input.member, scratch.stub_name(number), input.table.stub()))
    })?;
    let mut stubs = stubs.iter().peekable();
    let originals = inputs.containers[group[0].1.container].members;
    let mut names = Vec::new();
    let mut members = Vec::new();
    for (index, original) in originals.iter().enumerate() {
        let (name, bytes) = match stubs.next_if(|stub| stub.0 == Some(index)) {
            Some((_, name, bytes)) => (name.as_bytes(), &bytes[..]),
            None => (original.name, &original[..]),
        };
        members.push((format!("/{}", names.len()), bytes));
        names.extend([name, b"/\n"].concat());
    }
    let mut archive = object::archive::MAGIC.to_vec();
    for (name, bytes) in [("//".into(), &names[..])].into_iter().chain(members) {
        let (date_and_owner, size) = ("0           0     0     644     ", bytes.len());
        writeln!(archive, "{name:<16}{date_and_owner}{size:<10}`")?;
        archive.extend(bytes);
        archive.resize(archive.len().next_multiple_of(2), b'\n');
    }
    Ok(archive)
}

/// The lld option that has it read `stand_in` when it means to read `name`.
pub fn remap_option(name: &Path, stand_in: &Path) -> OsString {
    let name = name.as_os_str().as_bytes();
    let is_pattern = name.iter().any(|byte| b"?*[=".contains(byte));
    let mut option = b"--remap-inputs=".to_vec();
    for &byte in name {
        match byte {
            // The option is split at `=`, so match that as the byte outside these two ranges.
            b'=' => option.extend(b"[^\x01-<>-\xff]"),
            b'?' | b'*' | b'[' | b'\\' if is_pattern => option.extend([b'\\', byte]),
            _ => option.push(byte),
        }
    }
    option.push(b'=');
    option.extend(stand_in.as_os_str().as_bytes());
    OsString::from_vec(option)
}
