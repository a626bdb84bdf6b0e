//! Finds the bitcode in the link's files, and reads its symbol tables.
//!
//! Files stay mapped until the process ends, which is why everything here is `'static`.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail, ensure};
use object::elf::SHT_LLVM_DEPENDENT_LIBRARIES;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol};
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

enum Scanned {
    Bitcode(Found),
    /// `wanted` lists the libraries of its `#pragma comment(lib, ...)`, with a zero after each.
    Native {
        wanted: &'static [u8],
    },
}

/// Rewrites named bitcode in today's dialect, with a symbol table.
pub type Upgrade<'a> = dyn Fn(&str, &[u8]) -> Result<Vec<u8>> + Sync + 'a;

impl Inputs {
    /// Takes the files out of `search`. With `use_fat`, a fat object counts as its bitcode.
    pub fn load(search: &mut Search, use_fat: bool, upgrade: &Upgrade) -> Result<Self> {
        let mut inputs = Self::default();
        while !search.files.is_empty() {
            let known = inputs.bitcode.len();
            let files = std::mem::take(&mut search.files).leak();
            let of_natives = inputs.add(files, use_fat, upgrade)?;
            let tables = inputs.bitcode[known..].iter().map(|input| &input.table);
            let of_bitcode = tables.flat_map(|table| &table.dependent_libraries);
            for library in of_bitcode.chain(&of_natives) {
                search.add_dependent_library(OsStr::from_bytes(library));
            }
        }
        let names: HashSet<_> = inputs.containers.iter().map(|one| &one.file.name).collect();
        let names_bitcode = |script: &mut Script| script.inputs.iter().any(|n| names.contains(n));
        inputs.scripts = search.scripts.extract_if(.., names_bitcode).collect();
        Ok(inputs)
    }

    /// Returns the libraries that the native objects ask for.
    fn add(
        &mut self,
        files: &'static [File],
        use_fat: bool,
        upgrade: &Upgrade,
    ) -> Result<Vec<&'static [u8]>> {
        let (mut found, mut libraries) = (Vec::new(), Vec::new());
        for (container, objects) in try_map(files, |file| scan(file, use_fat))? {
            let mut inside = Vec::new();
            for object in objects {
                match object {
                    Scanned::Bitcode(one) => inside.push(one),
                    Scanned::Native { wanted } => libraries
                        .extend((wanted.split(|&byte| byte == 0)).filter(|name| !name.is_empty())),
                }
            }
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
        Ok(libraries)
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

/// Examines an object, or each member of an archive.
fn scan(file: &'static File, use_fat: bool) -> Result<(Container, Vec<Scanned>)> {
    let examine = |bytes: &'static [u8], member, label: &dyn Fn() -> String| {
        let found = |bytes| Found {
            label: label(),
            bytes,
            member,
        };
        examine(bytes, use_fat, found).with_context(label)
    };
    if !archive::is_archive(&file.contents) {
        let object = examine(&file.contents, None, &|| file.path.display().to_string())?;
        return Ok((Container { file, members: &[] }, vec![object]));
    }
    let members: &[Member] = archive::members(&file.path, &file.contents)?.leak();
    let numbered: Vec<_> = members.iter().enumerate().collect();
    let objects = try_map(&numbered, |&(index, member)| {
        examine(member, Some(index), &|| member.label(&file.name))
    })?;
    Ok((Container { file, members }, objects))
}

/// A damaged native object is left for lld to report.
fn examine(
    bytes: &'static [u8],
    use_fat: bool,
    found: impl Fn(&'static [u8]) -> Found,
) -> Result<Scanned> {
    if is_bitcode(bytes) {
        return Ok(Scanned::Bitcode(found(bytes)));
    }
    let elf = ElfFile64::<Endianness>::parse(bytes).ok();
    let Some(elf) = elf.filter(|elf| elf.kind() == object::ObjectKind::Relocatable) else {
        return Ok(Scanned::Native { wanted: b"" });
    };
    let is_slim = elf
        .symbols()
        .any(|symbol| symbol.is_common() && symbol.name_bytes() == Ok(b"__gnu_lto_slim"));
    ensure!(
        !is_slim,
        "holds only gcc's own LTO data, so its code would be lost; compile it with clang, \
         or give gcc -ffat-lto-objects"
    );
    if use_fat && let Ok(Some(bitcode)) = embedded::section(bytes, &[FAT_LTO_SECTION]) {
        return Ok(Scanned::Bitcode(found(bitcode)));
    }
    let section = elf.sections().find(|section| {
        section.elf_section_header().sh_type.get(elf.endian()) == SHT_LLVM_DEPENDENT_LIBRARIES
    });
    let wanted = section.and_then(|section| section.data().ok());
    Ok(Scanned::Native {
        wanted: wanted.unwrap_or_default(),
    })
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
