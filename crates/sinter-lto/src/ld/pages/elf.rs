//! Takes sections out of the Jobs' objects, and writes the object that has them in pages.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, ensure};
use object::elf::{self, FileHeader64, Rela64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};
use object::write::{self, SymbolSection};
use object::{Architecture, BinaryFormat, Endianness, LittleEndian as LE, pod};
use object::{SectionFlags, SectionKind, SymbolFlags, SymbolKind, SymbolScope};
use sinter_job::pages::Area;

use super::pack::{Block, Shape};

type Header = FileHeader64<LE>;

/// Every object must have these, or the output loses protections such as BTI.
const PROPERTY_SECTIONS: [&[u8]; 3] = [
    b".note.gnu.property",
    b".ARM.attributes",
    b".note.GNU-stack",
];

/// A section with one global that may be moved.
pub struct Piece {
    pub job: usize,
    pub name: Vec<u8>,
    section: usize,
    area: Area,
    size: u64,
    alignment: u64,
    is_mergeable: bool,
    /// Empty for zeroed data.
    bytes: Vec<u8>,
    symbols: Vec<(Vec<u8>, Sym64<LE>)>,
}

impl Piece {
    pub fn shape(&self) -> Shape<'_> {
        Shape {
            area: self.area,
            size: self.size,
            alignment: self.alignment,
            contents: self.is_mergeable.then_some(&self.bytes),
        }
    }
}

/// The name of an area's section of pages, and of the symbol at its start.
pub fn base_symbol(area: Area) -> String {
    format!("{}pages", area.prefix())
}

fn sections(object: &[u8]) -> Result<SectionTable<'_, Header>> {
    Ok(Header::parse(object)?.sections(LE, object)?)
}

pub fn pieces(object: &[u8], job: usize) -> Result<Vec<Piece>> {
    let sections = sections(object)?;
    let (mut pieces, mut positions) = (Vec::new(), HashMap::new());
    for (index, section) in sections.enumerate() {
        let name = sections.section_name(LE, section)?;
        let is_own = |area: &Area| name.starts_with(area.prefix().as_bytes());
        if let Some(area) = Area::ALL.into_iter().find(is_own) {
            positions.insert(index, pieces.len());
            pieces.push(Piece {
                job,
                name: name.to_vec(),
                section: index.0,
                area,
                size: section.sh_size(LE),
                alignment: section.sh_addralign(LE).max(1),
                is_mergeable: section.sh_flags(LE).contains(elf::SHF_MERGE),
                bytes: section.data(LE, object)?.to_vec(),
                symbols: Vec::new(),
            });
        }
    }
    let symbols = sections.symbols(LE, object, elf::SHT_SYMTAB)?;
    for (index, symbol) in symbols.enumerate() {
        let section = symbols.symbol_section(LE, symbol, index)?;
        if let Some(&position) = section.and_then(|section| positions.get(&section)) {
            let name = symbols.symbol_name(LE, symbol)?;
            // Labels and mapping symbols.
            let is_noise = name.is_empty() || name.starts_with(b".L") || name == b"$d";
            if !(symbol.is_local() && is_noise) {
                pieces[position].symbols.push((name.to_vec(), *symbol));
            }
        }
    }
    Ok(pieces)
}

fn table<T: pod::Pod>(object: &mut [u8], (offset, size): (u64, u64)) -> Result<&mut [T]> {
    let bytes = object.get_mut(offset as usize..(offset + size) as usize);
    (bytes.and_then(|bytes| pod::slice_from_all_bytes_mut(bytes).ok()))
        .ok_or_else(|| anyhow!("a Job's object has a damaged table"))
}

fn extent(section: &SectionHeader64<LE>) -> (u64, u64) {
    (section.sh_offset(LE), section.sh_size(LE))
}

/// Copies a section to the end of the file, with more bytes after its own.
fn extend(object: &mut Vec<u8>, section: &mut SectionHeader64<LE>, more: &[u8]) {
    let (offset, size) = extent(section);
    object.resize(object.len().next_multiple_of(8), 0);
    section.sh_offset.set(LE, object.len() as u64);
    section.sh_size.set(LE, size + more.len() as u64);
    object.extend_from_within(offset as usize..(offset + size) as usize);
    object.extend(more);
}

/// Excludes the sections of some pieces, which are now at these offsets in their areas' pages.
/// Their global symbols become undefined. References to local ones go by the areas' symbols.
pub fn redirect(mut object: Vec<u8>, moves: &[(&Piece, u64)]) -> Result<Vec<u8>> {
    let moved: HashMap<usize, (Area, u64)> = (moves.iter())
        .map(|&(piece, offset)| (piece.section, (piece.area, offset)))
        .collect();
    let sections = sections(&object)?;
    let symbols = sections.symbols(LE, &object[..], elf::SHT_SYMTAB)?;
    let (symtab, strtab, shndx) = (
        symbols.section().0,
        symbols.string_section().0,
        symbols.shndx_section().0,
    );
    let mut headers: Vec<SectionHeader64<LE>> = sections.iter().copied().collect();
    let (mut globals, mut locals, mut areas) = (Vec::new(), vec![None; symbols.len()], Vec::new());
    for (index, symbol) in symbols.enumerate() {
        let section = symbols.symbol_section(LE, symbol, index)?;
        match section.and_then(|section| moved.get(&section.0)) {
            Some(&(area, offset)) if symbol.is_local() => {
                areas.extend((!areas.contains(&area)).then_some(area));
                let base =
                    areas.iter().position(|&known| known == area).unwrap_or(0) + symbols.len();
                locals[index.0] = Some((base as u32, (offset + symbol.st_value(LE)) as i64));
            }
            Some(_) => globals.push(index.0),
            None => {}
        }
    }

    for section in headers
        .iter()
        .filter(|section| section.sh_type(LE) == elf::SHT_RELA)
    {
        ensure!(
            !moved.contains_key(&(section.sh_info(LE) as usize)),
            "a merged global holds an address"
        );
        for relocation in table::<Rela64<LE>>(&mut object, extent(section))? {
            if let Some(&Some((base, offset))) = locals.get(relocation.r_sym(LE, false) as usize) {
                relocation.set_r_info(LE, false, base, relocation.r_type(LE, false));
                relocation
                    .r_addend
                    .set(LE, relocation.r_addend.get(LE) + offset);
            }
        }
    }
    let symbols = table::<Sym64<LE>>(&mut object, extent(&headers[symtab]))?;
    for index in globals {
        let Sym64 {
            st_name,
            st_info,
            st_other,
            ..
        } = symbols[index];
        symbols[index] = Sym64 {
            st_name,
            st_info,
            st_other,
            ..Sym64::default()
        };
    }
    for &section in moved.keys() {
        headers[section].sh_flags.set(LE, elf::SHF_EXCLUDE);
    }

    let (mut names, mut bases) = (Vec::new(), Vec::new());
    for &area in &areas {
        let mut base = Sym64::<LE>::default();
        base.st_name.set(
            LE,
            (headers[strtab].sh_size(LE) + names.len() as u64) as u32,
        );
        base.set_st_info(elf::STB_GLOBAL, elf::STT_NOTYPE);
        names.extend(base_symbol(area).bytes().chain([0]));
        bases.push(base);
    }
    extend(&mut object, &mut headers[strtab], &names);
    extend(
        &mut object,
        &mut headers[symtab],
        pod::bytes_of_slice(&bases),
    );
    if shndx != 0 {
        extend(&mut object, &mut headers[shndx], &vec![0; 4 * bases.len()]);
    }
    let (start, headers) = (
        Header::parse(&object[..])?.e_shoff(LE),
        pod::bytes_of_slice(&headers),
    );
    table::<u8>(&mut object, (start, headers.len() as u64))?.copy_from_slice(headers);
    Ok(object)
}

/// `model` is an object of one of the Jobs.
pub fn write_pages(blocks: &[Block], pieces: &[Piece], model: &[u8]) -> Result<Vec<u8>> {
    let mut object =
        write::Object::new(BinaryFormat::Elf, Architecture::Aarch64, Endianness::Little);
    object.add_file_symbol(b"ld-temp.o".to_vec());
    for block in blocks {
        let kind = match block.area {
            Area::ReadOnly => SectionKind::ReadOnlyData,
            Area::Data => SectionKind::Data,
            Area::Zeroed => SectionKind::UninitializedData,
        };
        let name = base_symbol(block.area).into_bytes();
        let section = object.add_section(Vec::new(), name.clone(), kind);
        if block.area == Area::Zeroed {
            object.append_section_bss(section, block.size, block.alignment);
        } else {
            let mut bytes = vec![0; block.size as usize];
            for &(piece, offset) in &block.offsets {
                let own = &pieces[piece].bytes;
                bytes[offset as usize..][..own.len()].copy_from_slice(own);
            }
            object.set_section_data(section, bytes, block.alignment);
        }
        let symbol = |name: Vec<u8>, value, size, scope, flags| write::Symbol {
            name,
            value,
            size,
            kind: SymbolKind::Data,
            scope,
            weak: false,
            section: SymbolSection::Section(section),
            flags,
        };
        let base = SymbolFlags::Elf {
            st_info: elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_NOTYPE),
            st_other: elf::STV_HIDDEN.into(),
        };
        object.add_symbol(symbol(name, 0, 0, SymbolScope::Linkage, base));
        for &(piece, offset) in &block.offsets {
            for (name, old) in &pieces[piece].symbols {
                let scope = if old.is_local() {
                    SymbolScope::Compilation
                } else {
                    SymbolScope::Dynamic
                };
                let flags = SymbolFlags::Elf {
                    st_info: old.st_info,
                    st_other: old.st_other,
                };
                object.add_symbol(symbol(
                    name.clone(),
                    offset + old.st_value(LE),
                    old.st_size(LE),
                    scope,
                    flags,
                ));
            }
        }
    }

    let sections = sections(model)?;
    for name in PROPERTY_SECTIONS {
        if let Some((_, old)) = sections.section_by_name(LE, name) {
            let new = object.add_section(Vec::new(), name.to_vec(), SectionKind::Other);
            object.set_section_data(new, old.data(LE, model)?, old.sh_addralign(LE).max(1));
            object.section_mut(new).flags = SectionFlags::Elf {
                sh_type: old.sh_type(LE),
                sh_flags: old.sh_flags(LE),
            };
        }
    }
    object
        .write()
        .context("cannot write the pages of merged globals")
}
