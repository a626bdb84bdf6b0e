//! Finds the functions and source lines at the addresses of one file.

use std::borrow::Cow;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use addr2line::gimli::{self, AttributeValue, DebugInfoOffset, EndianSlice, LittleEndian};
use addr2line::{Context, LookupResult};
use anyhow::{Context as _, Result};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use sinter_profile::{Name, Place, SamplesBuilder};

use crate::binary::{Binary, Elf, with_elf};

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// An inlined copy refers to the function, and that to its declaration. Damage may make a cycle.
const MOST_REFERENCES: usize = 4;

/// The places of each offset, from the outermost function. There are none where it has no symbol.
pub fn look_up(
    binary: &Binary,
    offsets: impl Iterator<Item = u64>,
    builder: &mut SamplesBuilder,
) -> Result<Vec<Vec<Place>>> {
    with_elf(&binary.path, |elf| {
        let symbols = functions(elf)?;
        let sections = gimli::DwarfSections::load(|id| match elf.section_by_name(id.name()) {
            Some(section) if id != gimli::SectionId::DebugLocLists => section.uncompressed_data(),
            _ => Ok(Cow::default()),
        })?;
        let mut debug = DebugInfo::new(sections.borrow(|data| Reader::new(data, LittleEndian)))?;
        let places = offsets.map(|offset| {
            let Some(address) = binary.address(offset) else {
                return Ok(Vec::new());
            };
            let before = symbols.partition_point(|(range, _)| range.start <= address);
            let Some((_, symbol)) = symbols[..before]
                .last()
                .filter(|(range, _)| range.contains(&address))
            else {
                return Ok(Vec::new());
            };
            let mut found = debug.places(address)?;
            if found.is_empty() {
                found.push(Default::default());
            }
            // Line tables alone give a C++ function only its short name.
            found[0].0.symbol = symbol.to_vec();
            let intern = |(name, place)| Place {
                name: builder.name(name),
                ..place
            };
            Ok(found.into_iter().map(intern).collect())
        });
        places.collect()
    })
}

/// The addresses and names of the functions, in order.
fn functions<'a>(elf: &Elf<'a>) -> Result<Vec<(Range<u64>, &'a [u8])>> {
    let mut functions = Vec::new();
    for symbol in elf.symbols().chain(elf.dynamic_symbols()) {
        if symbol.kind() == SymbolKind::Text && symbol.is_definition() && symbol.size() > 0 {
            let start = symbol.address();
            functions.push((
                start..start.saturating_add(symbol.size()),
                symbol.name_bytes()?,
            ));
        }
    }
    functions.sort_by_key(|(range, name)| (range.start, *name));
    Ok(functions)
}

struct DebugInfo<'a> {
    dwarf: Arc<gimli::Dwarf<Reader<'a>>>,
    context: Context<Reader<'a>>,
    /// Where each unit starts, in order.
    starts: Vec<DebugInfoOffset>,
    units: HashMap<DebugInfoOffset, gimli::Unit<Reader<'a>>>,
}

impl<'a> DebugInfo<'a> {
    fn new(dwarf: gimli::Dwarf<Reader<'a>>) -> Result<Self> {
        let mut starts = Vec::new();
        for header in dwarf.units() {
            starts.extend(header?.debug_info_offset());
        }
        let dwarf = Arc::new(dwarf);
        Ok(Self {
            context: Context::from_arc_dwarf(dwarf.clone())?,
            dwarf,
            starts,
            units: HashMap::new(),
        })
    }

    /// From the outermost function. Their `name`s are yet to be filled in.
    fn places(&mut self, address: u64) -> Result<Vec<(Name, Place)>> {
        // Anything else asks for a file of split debug info.
        let LookupResult::Output(Some(unit)) = self.context.find_dwarf_and_unit(address) else {
            return Ok(Vec::new());
        };
        let header = unit.header;
        let mut frames = self.context.find_frames(address).skip_all_loads()?;
        let mut found = Vec::new();
        while let Some(frame) = frames.next()? {
            let entry = frame
                .dw_die_offset
                .and_then(|at| at.to_debug_info_offset(&header));
            let (line, column) = frame
                .location
                .map_or((None, None), |it| (it.line, it.column));
            let symbol = frame.function.map(|function| function.name.to_vec());
            found.push((entry, symbol.unwrap_or_default(), line, column));
        }
        let places = found
            .into_iter()
            .rev()
            .map(|(entry, symbol, line, column)| {
                let (unit, start) = match entry {
                    Some(entry) => self.origin(entry)?,
                    None => Default::default(),
                };
                let (line, column) = (line.unwrap_or(0), column.unwrap_or(0));
                Ok((
                    Name { symbol, unit },
                    Place {
                        name: 0,
                        start,
                        line,
                        column,
                    },
                ))
            });
        places.collect()
    }

    /// The last part of the name of the unit that defines a function, and its first line.
    fn origin(&mut self, mut at: DebugInfoOffset) -> Result<(Vec<u8>, u32)> {
        let mut home = Vec::new();
        let mut is_definition = true;
        for _ in 0..MOST_REFERENCES {
            let unit = self.unit(at)?;
            let offset = at.to_unit_offset(&unit.header);
            let entry = unit.entry(offset.context("a reference leads nowhere")?)?;
            if is_definition {
                let path = unit.name.map_or(&[][..], |name| name.slice());
                home = path
                    .rsplit(|&byte| byte == b'/')
                    .next()
                    .unwrap_or(path)
                    .to_vec();
            }
            if let Some(line) = entry.attr_value(gimli::DW_AT_decl_line) {
                return Ok((home, line.udata_value().unwrap_or(0) as u32));
            }
            let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
            is_definition = origin.is_some();
            at = match origin.or(entry.attr_value(gimli::DW_AT_specification)) {
                Some(AttributeValue::DebugInfoRef(next)) => next,
                Some(AttributeValue::UnitRef(next)) => {
                    next.to_debug_info_offset(&unit.header).unwrap_or(at)
                }
                _ => break,
            };
        }
        Ok((home, 0))
    }

    fn unit(&mut self, inside: DebugInfoOffset) -> Result<&gimli::Unit<Reader<'a>>> {
        let before = self.starts.partition_point(|&start| start <= inside);
        let start = *self.starts[..before]
            .last()
            .context("a reference leads nowhere")?;
        Ok(match self.units.entry(start) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(self.dwarf.unit(self.dwarf.unit_header(start)?)?),
        })
    }
}
