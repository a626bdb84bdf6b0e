//! Tells gdb and `perf` the names of compiled functions.

use std::fs::File;
use std::io::Write;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result};
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, Sym};
use object::write::{Object, Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, LittleEndian as LE, SectionFlags, SectionKind,
    SymbolFlags, SymbolKind, SymbolScope,
};

use crate::layout::{CONSTANTS, DEBUG_ENTRIES, DEBUG_ENTRY_COUNT, DEBUG_ENTRY_SIZE};
use crate::loader::Loaded;
use crate::shared::Segment;
use crate::symbols::{SUFFIX, object_name};

pub struct Observers {
    arena: Segment,
    entry_count: usize,
    perf_map: Option<File>,
}

pub fn is_traced(process: u32) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let tracer = status
        .lines()
        .find_map(|line| line.strip_prefix("TracerPid:"));
    tracer.is_some_and(|tracer| tracer.trim() != "0")
}

/// Makes the file in which `perf` looks for the names of a process's code.
pub fn create_perf_map(process: u32) -> Result<File> {
    let path = format!("/tmp/perf-{process}.map");
    // One that is there is of an earlier process.
    let _ = std::fs::remove_file(&path);
    File::create_new(&path).with_context(|| format!("cannot write {path}"))
}

impl Observers {
    pub fn new(arena: Segment, perf_map: Option<File>) -> Self {
        Self {
            arena,
            entry_count: 0,
            perf_map,
        }
    }

    pub fn name_for_perf(&mut self, name: &[u8], address: u64, size: u64) {
        if let Some(file) = &mut self.perf_map {
            let name = object_name(name).escape_ascii();
            // The program matters more than its profile.
            let _ = file.write_all(format!("{address:x} {size:x} {name}\n").as_bytes());
        }
    }

    /// `place` is room in the arena for the object, and `base` the arena's address in the program.
    pub fn describe(
        &mut self,
        name: &[u8],
        loaded: &Loaded,
        mut object: Vec<u8>,
        place: Option<usize>,
        base: u64,
    ) -> Result<()> {
        self.name_for_perf(name, loaded.address, loaded.size);
        let entry = DEBUG_ENTRIES + self.entry_count * DEBUG_ENTRY_SIZE;
        let Some(place) = place.filter(|_| entry < CONSTANTS) else {
            return Ok(());
        };
        prepare_for_debugger(&mut object, loaded)?;
        self.arena.write(place, &object);
        // The list's entries hold the next, the one before, an object and its size.
        let earlier = (self.entry_count > 0).then(|| entry - DEBUG_ENTRY_SIZE);
        let words = [
            0,
            earlier.map_or(0, |it| base + it as u64),
            base + place as u64,
            object.len() as u64,
        ];
        self.arena
            .write(entry, words.map(u64::to_le_bytes).as_flattened());
        if let Some(earlier) = earlier {
            self.arena
                .word(earlier)
                .store(base + entry as u64, Ordering::Release);
        }
        self.entry_count += 1;
        (self.arena.half(DEBUG_ENTRY_COUNT)).store(self.entry_count as u32, Ordering::Release);
        Ok(())
    }
}

/// An object that tells a debugger no more than a function's name, size and frames.
pub fn outline(name: &[u8], size: u64, frames: &[u8]) -> Result<Vec<u8>> {
    let mut object = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    let text = object.add_section(Vec::new(), b".text".into(), SectionKind::UninitializedData);
    object.append_section_bss(text, size, 1);
    *object.section_flags_mut(text) = SectionFlags::Elf {
        sh_type: elf::SHT_NOBITS,
        sh_flags: elf::SHF_ALLOC | elf::SHF_EXECINSTR,
    };
    let section = object.add_section(Vec::new(), b".eh_frame".into(), SectionKind::ReadOnlyData);
    object.set_section_data(section, frames, 8);
    object.add_symbol(Symbol {
        name: name.to_vec(),
        value: 0,
        size,
        kind: SymbolKind::Text,
        scope: SymbolScope::Dynamic,
        weak: false,
        section: SymbolSection::Section(text),
        flags: SymbolFlags::None,
    });
    Ok(object.write()?)
}

/// Gives the sections their addresses, and the functions the names that the source has.
fn prepare_for_debugger(object: &mut [u8], loaded: &Loaded) -> Result<()> {
    let header = FileHeader64::<LE>::parse(&*object)?;
    let sections = header.sections(LE, &*object)?;
    let mut edits: Vec<(usize, Vec<u8>)> = Vec::new();
    let offset = |part: &[u8]| part.as_ptr().addr() - object.as_ptr().addr();
    for section in sections.iter() {
        let name = sections.section_name(LE, section)?;
        if let Some((_, address, _)) = loaded.sections.iter().find(|it| it.0 == name) {
            edits.push((
                offset(object::bytes_of(&section.sh_addr)),
                address.to_le_bytes().into(),
            ));
        }
    }
    let symbols = sections.symbols(LE, &*object, elf::SHT_SYMTAB)?;
    for symbol in symbols.iter().filter(|it| !it.is_undefined(LE)) {
        let name = symbols.symbol_name(LE, symbol)?;
        let end = name.windows(SUFFIX.len()).position(|it| it == SUFFIX);
        edits.extend(end.map(|end| (offset(name) + end, vec![0])));
    }
    for (start, bytes) in edits {
        object[start..start + bytes.len()].copy_from_slice(&bytes);
    }
    Ok(())
}
