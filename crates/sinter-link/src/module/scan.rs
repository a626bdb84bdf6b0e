//! Lists what a function body refers to, once each and in order of first use.

use super::{MetadataBlock, Module, TABLE_LIMIT, TypeTable, metadata};
use sinter_bitcode::codes::metadata::VALUE;
use sinter_bitcode::schema::body::{self, Types, Visitor};
use sinter_bitcode::schema::{Space, tables};
use sinter_bitcode::stream::{Block, Extent};
use sinter_bitcode::{Error, Result};
use std::cell::RefCell;

#[derive(Debug)]
pub struct Scan {
    pub uses: Box<[LocalUse]>,
    pub metadata: Option<Box<MetadataBlock>>,
}

/// An index into one of the module's tables, packed with which table it is.
#[derive(Debug, Clone, Copy)]
pub struct LocalUse(u32);

/// The pseudo-table of values that debug records use.
const DEBUG_VALUE: usize = Space::ALL.len();

impl LocalUse {
    fn table(self) -> usize {
        self.0 as usize / TABLE_LIMIT
    }

    pub fn space(self) -> Space {
        Space::ALL
            .get(self.table())
            .copied()
            .unwrap_or(Space::Value)
    }

    pub fn index(self) -> u32 {
        self.0 % TABLE_LIMIT as u32
    }

    pub fn is_debug_value(self) -> bool {
        self.table() == DEBUG_VALUE
    }
}

/// For each table entry, the last scan on this thread that saw it.
#[derive(Default)]
struct Scratch {
    seen: [Vec<u32>; DEBUG_VALUE + 1],
    scans: u32,
    uses: Vec<LocalUse>,
    operands: Vec<u64>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

struct Scanner<'s, 'a> {
    module: &'s Module<'a>,
    module_values: u32,
    scratch: &'s mut Scratch,
    metadata: Option<Box<MetadataBlock>>,
    out_of_range: bool,
}

impl Scanner<'_, '_> {
    #[inline(always)]
    fn note(&mut self, table: usize, index: u32) {
        match self.scratch.seen[table].get_mut(index as usize) {
            Some(seen) if *seen == self.scratch.scans => {}
            Some(seen) => {
                *seen = self.scratch.scans;
                self.scratch
                    .uses
                    .push(LocalUse((table * TABLE_LIMIT) as u32 + index));
            }
            None => self.grow_and_note(table, index),
        }
    }

    #[cold]
    fn grow_and_note(&mut self, table: usize, index: u32) {
        // No table has more entries than the file has pairs of bits.
        if index as usize >= TABLE_LIMIT.min(self.module.bytes.len() * 4) {
            self.out_of_range = true;
        } else {
            self.scratch.seen[table].resize((index as usize + 1).next_power_of_two(), 0);
            self.note(table, index);
        }
    }

    /// Local nodes stay in the function, so what they refer to is the function's own use.
    fn note_local_nodes(&mut self, block: &MetadataBlock, operands: &mut Vec<u64>) -> Result<()> {
        for &number in &block.locals {
            let code = block.nodes.read(
                self.module.bytes,
                &self.module.info,
                number as usize - block.first_node(),
                operands,
            )?;
            tables::metadata_fields(code, operands, |field| {
                if code != VALUE || field.space == Space::Type {
                    self.index(field.space, operands[field.at] as u32);
                }
            })?;
        }
        Ok(())
    }
}

impl Visitor for Scanner<'_, '_> {
    const NAMES: bool = true;

    #[inline(always)]
    fn index(&mut self, space: Space, index: u32) -> u32 {
        if space != Space::SyncScope || index >= FIXED_SYNC_SCOPES {
            self.note(space as usize, index);
        }
        index
    }

    #[inline(always)]
    fn value(&mut self, index: u32) -> u32 {
        if index < self.module_values {
            self.note(Space::Value as usize, index);
        }
        index
    }

    #[inline]
    fn debug_value(&mut self, index: u32) -> u32 {
        if index < self.module_values {
            self.note(DEBUG_VALUE, index);
        }
        index
    }

    fn metadata_block(&mut self, extent: Extent) -> Result<()> {
        if self.metadata.is_some() {
            return Err(Error::malformed("a function has two metadata blocks"));
        }
        let mut operands = Vec::with_capacity(32);
        let reader = Block::open(self.module.bytes, extent, &self.module.info);
        let block = metadata::read_function_block(self.module, reader, &mut operands)?;
        self.note_local_nodes(&block, &mut operands)?;
        self.metadata = Some(Box::new(block));
        Ok(())
    }
}

/// Every module has the same first two scopes, `singlethread` and the system.
pub const FIXED_SYNC_SCOPES: u32 = 2;

impl Module<'_> {
    /// The `index`th of [`Self::bodies`], for decoding.
    pub fn body(&self, index: usize) -> body::Body<'_, TypeTable> {
        let block = &self.bodies[index];
        let signature = self
            .types
            .signature(self.globals[block.global as usize].ty)
            .expect("checked when parsed");
        let first_value = (self.value_count() + signature.parameters.len()) as u32;
        body::Body {
            bytes: self.bytes,
            extent: block.extent,
            info: &self.info,
            types: &self.types,
            first_value,
            hides_debug_info: self.hides_debug_info,
        }
    }

    /// Scans the `index`th body, unless that has been done.
    pub fn scan(&self, index: usize) -> crate::Result<&Scan> {
        let scan = self.bodies[index]
            .scan
            .get_or_init(|| SCRATCH.with_borrow_mut(|scratch| self.run_scan(index, scratch)));
        scan.as_ref().map_err(|cause| self.error(cause))
    }

    fn run_scan(&self, index: usize, scratch: &mut Scratch) -> Result<Scan> {
        scratch.scans += 1;
        scratch.uses.clear();
        let mut operands = std::mem::take(&mut scratch.operands);
        let module_values = self.value_count() as u32;
        let mut scanner = Scanner {
            module: self,
            module_values,
            scratch,
            metadata: None,
            out_of_range: false,
        };
        body::walk(&self.body(index), &mut operands, &mut scanner)?;
        if scanner.out_of_range {
            return Err(Error::malformed("a reference lies outside its table"));
        }
        let metadata = scanner.metadata;
        scratch.operands = operands;
        Ok(Scan {
            uses: scratch.uses.as_slice().into(),
            metadata,
        })
    }
}
