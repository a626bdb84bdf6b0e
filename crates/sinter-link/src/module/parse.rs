//! Reads the module block.

use super::{
    APPENDING_LIMIT, Constants, FunctionBlock, Module, NAME_EXPANSION_LIMIT, NESTING_LIMIT,
    Pipeline, TABLE_LIMIT, TypeTable, metadata,
};
use crate::names;
use sinter_bitcode::codes::{block, module};
use sinter_bitcode::file::ModuleLocation;
use sinter_bitcode::schema::body::Types;
use sinter_bitcode::schema::global::{ComdatKind, Global, Kind, Linkage, Text};
use sinter_bitcode::stream::{Block, BlockInfo, Entry, Extent};
use sinter_bitcode::{Error, Result};
use std::sync::{Arc, OnceLock};

/// Block infos seen lately. One compiler writes few different ones.
#[derive(Default)]
pub(super) struct InfoCache<'a>(Vec<(&'a [u8], u32, Arc<BlockInfo>)>);

impl<'a> InfoCache<'a> {
    const CAPACITY: usize = 16;

    fn read(&mut self, bytes: &'a [u8], extent: Extent) -> Result<Arc<BlockInfo>> {
        let contents = extent.bytes(bytes);
        if let Some((_, _, info)) = self
            .0
            .iter()
            .find(|(other, width, _)| (*other, *width) == (contents, extent.width))
        {
            return Ok(Arc::clone(info));
        }
        let info = Arc::new(BlockInfo::read(bytes, extent)?);
        self.0.truncate(Self::CAPACITY - 1);
        self.0
            .insert(0, (contents, extent.width, Arc::clone(&info)));
        Ok(info)
    }
}

impl<'a> Module<'a> {
    pub(super) fn parse(
        &mut self,
        location: ModuleLocation<'a>,
        modules_in_file: usize,
        cache: &mut InfoCache<'a>,
    ) -> Result<()> {
        (self.bytes, self.strtab, self.producer) =
            (location.bytes, location.strtab, location.producer);
        let mut reader = Block::open(self.bytes, location.extent, BlockInfo::NONE);
        let mut operands = Vec::with_capacity(256);
        let mut blocks_seen = 0u32;
        let mut function_blocks = Vec::new();
        loop {
            match reader.next_entry()? {
                Entry::End => break,
                Entry::Record(id) => {
                    let code = reader.read(id, &mut operands)?;
                    self.read_record(code, &operands, blocks_seen & 1 << block::CONSTANTS != 0)?;
                }
                Entry::Block(extent) if extent.id == block::FUNCTION => {
                    function_blocks.push(extent)
                }
                Entry::Block(extent) => {
                    self.read_block(extent, cache, &mut operands)?;
                    if blocks_seen & 1 << extent.id != 0 {
                        return Err(Error::malformed(format_args!(
                            "a module has block {} twice",
                            extent.id
                        )));
                    }
                    blocks_seen |= 1 << extent.id;
                }
            }
        }
        self.attach_bodies(function_blocks)?;
        self.check()?;
        let own_size = location.extent.bytes(self.bytes).len();
        self.check_expansion(own_size + self.strtab.len() / modules_in_file)?;
        self.definitions = self
            .globals
            .iter()
            .filter(|global| global.head.defined)
            .count();
        self.name_hashes = self.names().map(names::hash).collect();
        self.globals.shrink_to_fit();
        Ok(())
    }

    fn read_block(
        &mut self,
        extent: Extent,
        cache: &mut InfoCache<'a>,
        operands: &mut Vec<u64>,
    ) -> Result<()> {
        let info = Arc::clone(&self.info);
        let reader = Block::open(self.bytes, extent, &info);
        match extent.id {
            block::INFO => self.info = cache.read(self.bytes, extent)?,
            block::TYPES => self.types = TypeTable::read(reader, operands)?,
            block::CONSTANTS => self.constants = Constants::read(reader, operands)?,
            block::METADATA => metadata::read_module_block(self, reader, operands)?,
            block::ATTRIBUTE_GROUPS
            | block::ATTRIBUTE_LISTS
            | block::METADATA_KINDS
            | block::BUNDLE_TAGS
            | block::SYNC_SCOPES => {
                self.unread.push(extent);
            }
            block::THIN_SUMMARY => self.pipeline = Pipeline::ThinLto,
            block::FULL_SUMMARY => self.pipeline = Pipeline::FullLto,
            // These go stale in any link.
            block::USE_LISTS | block::VALUE_NAMES | block::MODULE_PATHS => {}
            other => {
                return Err(Error::malformed(format_args!(
                    "unknown block {other} in a module"
                )));
            }
        }
        Ok(())
    }

    fn read_record(&mut self, code: u32, operands: &[u64], after_constants: bool) -> Result<()> {
        let text = || {
            operands
                .iter()
                .map(|&letter| letter as u8)
                .collect::<Vec<u8>>()
        };
        let mut global = |kind| {
            if after_constants {
                return Err(Error::malformed("a global follows the constants"));
            }
            self.globals
                .push(Global::decode(kind, operands, self.strtab)?);
            Ok(())
        };
        match (code, operands) {
            (module::VARIABLE, _) => global(Kind::Variable)?,
            (module::FUNCTION, _) => global(Kind::Function)?,
            (module::ALIAS, _) => global(Kind::Alias)?,
            (module::IFUNC, _) => global(Kind::IFunc)?,
            (module::COMDAT, &[offset, length, kind]) => {
                let kind =
                    ComdatKind::decode(kind).ok_or_else(|| Error::bad_record("module", code))?;
                self.comdats
                    .push((Text::decode(offset, length, self.strtab)?, kind));
            }
            (module::TRIPLE, _) => self.triple = text(),
            (module::DATA_LAYOUT, _) => self.data_layout = text(),
            (module::ASM, _) => self.assembly = text(),
            (module::SOURCE_NAME, _) => self.source_name = text(),
            (module::SECTION, _) => self.sections.push(text()),
            (module::GC, _) => self.collectors.push(text()),
            (module::VERSION, [2]) | (module::NAMES_OFFSET | module::HASH, _) => {}
            _ => return Err(Error::unknown_record("module", code)),
        }
        Ok(())
    }

    fn attach_bodies(&mut self, extents: Vec<Extent>) -> Result<()> {
        let defined = (0..)
            .zip(&self.globals)
            .filter(|(_, global)| global.head.kind == Kind::Function && global.head.defined);
        if defined.clone().count() != extents.len() {
            return Err(Error::malformed(
                "functions and their bodies differ in number",
            ));
        }
        self.bodies = Vec::with_capacity(extents.len());
        self.bodies.extend(
            defined
                .zip(extents)
                .map(|((global, _), extent)| FunctionBlock {
                    global,
                    extent,
                    scan: OnceLock::new(),
                }),
        );
        Ok(())
    }

    /// Checks the indexes that resolution follows. Interning checks the rest.
    fn check(&self) -> Result<()> {
        let values = self.value_count();
        if values.max(self.types.len()).max(self.metadata.end()) >= TABLE_LIMIT {
            return Err(Error::new(format_args!(
                "a table has more than the limit of {TABLE_LIMIT} entries"
            )));
        }
        let sound = |global: &Global| {
            let typed = match global.head.kind {
                Kind::Function => self.types.signature(global.ty).is_some(),
                _ => self.types.code(global.ty).is_some(),
            };
            typed
                && global.comdat as usize <= self.comdats.len()
                && global.section as usize <= self.sections.len()
                && global
                    .operands
                    .iter()
                    .all(|&operand| operand as usize <= values)
        };
        if !self.globals.iter().all(sound)
            || self
                .constants
                .all_values()
                .iter()
                .chain(&self.metadata.values)
                .any(|&value| value as usize >= values)
            || self
                .attachments
                .iter()
                .any(|attachment| attachment.global as usize >= self.globals.len())
        {
            return Err(Error::malformed("a reference lies outside its table"));
        }
        if self.has_alias_cycle() {
            return Err(Error::new(format_args!(
                "aliases form a cycle, or a chain longer than the limit of {NESTING_LIMIT}"
            )));
        }
        Ok(())
    }

    /// `size` counts the module's share of the string table.
    fn check_expansion(&self, size: usize) -> Result<()> {
        let mut letters: usize = self
            .comdats
            .iter()
            .map(|comdat| comdat.0.length as usize)
            .sum();
        let mut appending = 0;
        for global in &self.globals {
            letters += global.name.length as usize + global.partition.length as usize;
            appending += usize::from(global.head.linkage == Linkage::Appending);
        }
        if letters / NAME_EXPANSION_LIMIT > size {
            Err(Error::new(format_args!(
                "the names of the globals take more than the limit of {NAME_EXPANSION_LIMIT} times the module's size"
            )))
        } else if appending > APPENDING_LIMIT {
            Err(Error::new(format_args!(
                "the module has more than the limit of {APPENDING_LIMIT} appending globals"
            )))
        } else {
            Ok(())
        }
    }

    fn has_alias_cycle(&self) -> bool {
        let next = |&value: &u32| match self.globals.get(value as usize) {
            Some(global) => (global.head.kind == Kind::Alias).then(|| global.operands[0] - 1),
            None => self.parts_of(value).first().copied(),
        };
        (0..self.globals.len() as u32).any(|index| {
            std::iter::successors(Some(index), next)
                .nth(NESTING_LIMIT)
                .is_some()
        })
    }
}
