//! Finds the bitcode in the link's files, and reads its symbol tables.
//!
//! Files stay mapped until the process ends, which is why everything here is `'static`.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail, ensure};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSymbol};
use rayon::prelude::*;
use sinter_bitcode::symtab::SymbolTable;
use sinter_bitcode::{is_bitcode, llvm_major};

use super::search::{File, Script, Search};
use crate::files::archive::{self, Member};
use crate::files::embedded::{self, FAT_LTO_SECTION};

/// Bitcode from any other LLVM is rewritten by this one before the link.
const LLVM_MAJOR: u32 = 22;

/// One bitcode object or archive member.
pub struct Bitcode {
    /// How messages name it: `x.o` or `lib.a(x.o)`.
    pub label: String,
    pub bytes: &'static [u8],
    pub table: SymbolTable<'static>,
    /// An index into [`Inputs::containers`].
    pub container: usize,
    /// An index into the container's members, if that is an archive.
    pub member: Option<usize>,
}

/// An object or an archive that holds bitcode.
pub struct Container {
    pub file: &'static File,
    /// All members, native ones too. Empty for an object.
    pub members: &'static [Member<'static>],
}

#[derive(Default)]
pub struct Inputs {
    pub containers: Vec<Container>,
    /// Ordered by container and member.
    pub bitcode: Vec<Bitcode>,
    /// The objects, archives and shared libraries that hold machine code.
    pub natives: Vec<&'static File>,
    /// The linker scripts of which lld must get a copy.
    pub scripts: Vec<Script>,
}

/// Bitcode whose symbol table has not been read yet.
struct Found {
    label: String,
    bytes: &'static [u8],
    member: Option<usize>,
}

/// Rewrites named bitcode in today's dialect, with a symbol table.
pub type Upgrade<'a> = dyn Fn(&str, &[u8]) -> Result<Vec<u8>> + Sync + 'a;

impl Inputs {
    /// Takes the files out of `search`. With `use_fat`, a fat object counts as its bitcode.
    pub fn load(search: &mut Search, use_fat: bool, upgrade: &Upgrade) -> Result<Self> {
        let mut inputs = Self::default();
        while !search.files.is_empty() {
            let known = inputs.bitcode.len();
            inputs.add(std::mem::take(&mut search.files).leak(), use_fat, upgrade)?;
            let tables = inputs.bitcode[known..].iter().map(|input| &input.table);
            for library in tables.flat_map(|table| &table.dependent_libraries) {
                search.add_dependent_library(OsStr::from_bytes(library));
            }
        }
        let names: HashSet<_> = inputs.containers.iter().map(|one| &one.file.name).collect();
        let names_bitcode = |script: &mut Script| script.inputs.iter().any(|n| names.contains(n));
        inputs.scripts = search.scripts.extract_if(.., names_bitcode).collect();
        Ok(inputs)
    }

    fn add(&mut self, files: &'static [File], use_fat: bool, upgrade: &Upgrade) -> Result<()> {
        let mut found = Vec::new();
        for (container, inside) in try_map(files, |file| scan(file, use_fat))? {
            if inside.len() < container.members.len().max(1) {
                self.natives.push(container.file);
            }
            if !inside.is_empty() {
                found.extend(inside.into_iter().map(|one| (self.containers.len(), one)));
                self.containers.push(container);
            }
        }
        self.bitcode.extend(try_map(&found, |(container, found)| {
            let (bytes, table) = with_table(found, upgrade)?;
            Ok(Bitcode {
                label: found.label.clone(),
                bytes,
                table,
                container: *container,
                member: found.member,
            })
        })?);
        Ok(())
    }

    /// Whether lld takes this input only if something refers to it.
    pub fn is_lazy(&self, input: &Bitcode) -> bool {
        self.containers[input.container].file.lazy
    }
}

/// Maps in parallel. The error is that of the first item that fails, whatever the timing.
pub fn try_map<'a, T: Sync, R: Send>(
    items: &'a [T],
    map: impl Fn(&'a T) -> Result<R> + Sync + Send,
) -> Result<Vec<R>> {
    let results: Vec<_> = items.par_iter().map(map).collect();
    results.into_iter().collect()
}

fn scan(file: &'static File, use_fat: bool) -> Result<(Container, Vec<Found>)> {
    let found = |bytes: &'static [u8], member, label: &dyn Fn() -> String| {
        let bitcode = bitcode_in(bytes, use_fat).with_context(label)?;
        Ok(bitcode.map(|bytes| Found {
            label: label(),
            bytes,
            member,
        }))
    };
    if !archive::is_archive(&file.contents) {
        let found = found(&file.contents, None, &|| file.path.display().to_string())?;
        return Ok((Container { file, members: &[] }, Vec::from_iter(found)));
    }
    let members: &[Member] = archive::members(&file.path, &file.contents)?.leak();
    let numbered: Vec<_> = members.iter().enumerate().collect();
    let found = try_map(&numbered, |&(index, member)| {
        found(member, Some(index), &|| member.label(&file.name))
    })?;
    let found = found.into_iter().flatten().collect();
    Ok((Container { file, members }, found))
}

/// A damaged native object is left for lld to report.
fn bitcode_in(bytes: &[u8], use_fat: bool) -> Result<Option<&[u8]>> {
    if is_bitcode(bytes) {
        return Ok(Some(bytes));
    }
    let Ok(elf) = ElfFile64::<Endianness>::parse(bytes) else {
        return Ok(None);
    };
    if elf.kind() != object::ObjectKind::Relocatable {
        return Ok(None);
    }
    let is_slim = elf
        .symbols()
        .any(|symbol| symbol.is_common() && symbol.name_bytes() == Ok(b"__gnu_lto_slim"));
    ensure!(
        !is_slim,
        "holds only gcc's own LTO data, so its code would be lost; compile it with clang, \
         or give gcc -ffat-lto-objects"
    );
    if !use_fat {
        return Ok(None);
    }
    Ok(embedded::section(bytes, &[FAT_LTO_SECTION]).unwrap_or(None))
}

fn with_table(found: &Found, upgrade: &Upgrade) -> Result<(&'static [u8], SymbolTable<'static>)> {
    let read = |bytes| SymbolTable::read(bytes).with_context(|| found.label.clone());
    let major = llvm_major(found.bytes);
    if let Some(newer) = major.filter(|&major| major > LLVM_MAJOR) {
        bail!(
            "{}: made by LLVM {newer}, but Sinter uses LLVM {LLVM_MAJOR}; use an older compiler, \
             or hand the link to a newer lld with --sinter-use-lld=PATH",
            found.label
        );
    }
    if major == Some(LLVM_MAJOR)
        && let Some(table) = read(found.bytes)?
    {
        return Ok((found.bytes, table));
    }
    let bytes = &*upgrade(&found.label, found.bytes)?.leak();
    let table = read(bytes)?.with_context(|| {
        format!(
            "{}: has no data layout, or no target that LLVM knows",
            found.label
        )
    })?;
    Ok((bytes, table))
}
