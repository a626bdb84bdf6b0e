//! Indexes a metadata block, of a module or of a function, without decoding most of its nodes.
//!
//! Most of a C++ module's metadata describes types that an earlier module has already defined,
//! and is never reached. Only values and the heads of composite types are read here.

use super::{Attachment, Module};
use sinter_bitcode::codes::metadata;
use sinter_bitcode::schema::tables::debug::composite;
use sinter_bitcode::stream::{Block, Cursor, RecordIndex};
use sinter_bitcode::{Error, Result};
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_128;

#[derive(Debug, Default)]
pub struct MetadataBlock {
    /// The number of the first string. Nodes are numbered after the strings.
    pub first: usize,
    /// Where the letters of the strings start in the module's bytes, and where each string ends.
    letters: usize,
    string_ends: Vec<u32>,
    pub nodes: RecordIndex,
    /// The module-level values that nodes wrap.
    pub values: Vec<u32>,
    pub claims: Vec<Claim>,
    /// The numbers of the nodes that only mean something inside their function.
    pub locals: Vec<u32>,
}

/// A composite type with an ODR identifier.
#[derive(Debug, Clone, Copy)]
pub struct Claim {
    /// The hash of the identifier.
    pub identifier: [u64; 2],
    pub number: u32,
    pub tag: u16,
    pub is_definition: bool,
}

impl MetadataBlock {
    pub fn first_node(&self) -> usize {
        self.first + self.string_ends.len()
    }

    pub fn end(&self) -> usize {
        self.first_node() + self.nodes.positions.len()
    }

    /// Where in the module's bytes the string with this number is.
    #[inline]
    pub fn string(&self, number: usize) -> Option<Range<usize>> {
        let index = number.checked_sub(self.first)?;
        let end = *self.string_ends.get(index)?;
        let start = index
            .checked_sub(1)
            .map_or(0, |last| self.string_ends[last]);
        Some(self.letters + start as usize..self.letters + end as usize)
    }
}

struct Indexer<'m, 'a> {
    module: &'m Module<'a>,
    block: MetadataBlock,
    positions: Vec<u64>,
    /// The first value that is local to a function.
    local_values: u64,
}

impl Indexer<'_, '_> {
    fn read_strings(&mut self, operands: &[u64], blob: &[u8]) -> Result<()> {
        let bad = || Error::bad_record("metadata", metadata::STRINGS);
        let &[count, offset] = operands else {
            return Err(bad());
        };
        let (lengths, letters) = blob.split_at_checked(offset as usize).ok_or_else(bad)?;
        if count > lengths.len() as u64 * 8 / 6
            || blob.is_empty()
            || !self.block.string_ends.is_empty()
            || !self.positions.is_empty()
        {
            return Err(bad());
        }
        let mut cursor = Cursor::new(lengths, 0);
        let mut end = 0u64;
        self.block.string_ends.extend((0..count).map(|_| {
            end = end.saturating_add(cursor.vbr6());
            end as u32
        }));
        self.block.letters = letters.as_ptr().addr() - self.module.bytes.as_ptr().addr();
        if end > letters.len().min(u32::MAX as usize) as u64 {
            Err(bad())
        } else {
            Ok(())
        }
    }

    /// Notes what matters of the `index`th node. Returns whether that consumed its record.
    #[inline]
    fn note(
        &mut self,
        reader: &mut Block<'_, '_>,
        id: u32,
        code: u32,
        index: usize,
        operands: &mut Vec<u64>,
    ) -> Result<bool> {
        if !matches!(
            code,
            metadata::VALUE | metadata::COMPOSITE_TYPE | metadata::ARGUMENT_LIST
        ) || code == metadata::COMPOSITE_TYPE && self.module.hides_debug_info
        {
            return Ok(false);
        }
        reader.read(id, operands)?;
        let number = (self.block.first_node() + index) as u32;
        match (code, operands.as_slice()) {
            (metadata::VALUE, &[_, value]) if value < self.local_values => {
                self.block.values.push(value as u32)
            }
            (metadata::VALUE, [_, _]) | (metadata::ARGUMENT_LIST, _) => {
                self.block.locals.push(number)
            }
            (metadata::COMPOSITE_TYPE, operands) if operands.len() > composite::IDENTIFIER => {
                if let Some(string) = (operands[composite::IDENTIFIER] as usize).checked_sub(1) {
                    let range = self
                        .block
                        .string(string)
                        .or_else(|| self.module.metadata.string(string));
                    let range = range.ok_or_else(|| Error::bad_record("metadata", code))?;
                    let hash = xxh3_128(&self.module.bytes[range]);
                    self.block.claims.push(Claim {
                        identifier: [hash as u64, (hash >> 64) as u64],
                        number,
                        tag: operands[composite::TAG] as u16,
                        is_definition: operands[composite::FLAGS] & composite::DECLARATION == 0,
                    });
                }
            }
            _ => return Err(Error::bad_record("metadata", code)),
        }
        Ok(true)
    }

    /// Takes the positions of all nodes from the block's own index, and moves past it.
    fn follow_index(&mut self, reader: &mut Block<'_, '_>, operands: &mut Vec<u64>) -> Result<()> {
        let bad = || Error::malformed("invalid metadata index");
        let (&[low, high], true) = (operands.as_slice(), self.positions.is_empty()) else {
            return Err(bad());
        };
        let mut position = reader.position();
        let index_position = position.saturating_add(high << 32 | low);
        let id = reader.seek(index_position)?;
        let mut positions = Vec::new();
        if reader.read(id, &mut positions)? != metadata::INDEX {
            return Err(bad());
        }
        let after = reader.position();
        for (index, slot) in positions.iter_mut().enumerate() {
            // Positions must advance, or one huge record could be decoded many times.
            position = position.saturating_add(*slot);
            if position >= index_position || index > 0 && position < reader.position() {
                return Err(bad());
            }
            *slot = position;
            let id = reader.seek(position)?;
            self.note(reader, id, reader.peek(id)?, index, operands)?;
        }
        self.positions = positions;
        reader.resume(after);
        Ok(())
    }

    /// Indexes the block. `other` gets the records that are not nodes.
    fn run(
        mut self,
        mut reader: Block<'_, '_>,
        operands: &mut Vec<u64>,
        mut other: impl FnMut(u32, &[u64]) -> Result<()>,
    ) -> Result<MetadataBlock> {
        while let Some(id) = reader.next_record()? {
            match reader.peek(id)? {
                code @ (metadata::STRINGS
                | metadata::INDEX_OFFSET
                | metadata::NAME
                | metadata::NAMED
                | metadata::GLOBAL_ATTACHMENT) => {
                    reader.read(id, operands)?;
                    match code {
                        metadata::STRINGS => self.read_strings(operands, reader.blob())?,
                        metadata::INDEX_OFFSET => self.follow_index(&mut reader, operands)?,
                        _ => other(code, operands)?,
                    }
                }
                code @ (metadata::KIND | metadata::INDEX) => {
                    return Err(Error::unknown_record("metadata", code));
                }
                code => {
                    self.positions.push(reader.entry_position());
                    if !self.note(&mut reader, id, code, self.positions.len() - 1, operands)? {
                        reader.skip(id)?;
                    }
                }
            }
        }
        self.block.nodes = reader.into_index(self.positions);
        Ok(self.block)
    }
}

pub(super) fn read_module_block(
    module: &mut Module<'_>,
    reader: Block<'_, '_>,
    operands: &mut Vec<u64>,
) -> Result<()> {
    let mut named: Vec<(Vec<u8>, Vec<u32>)> = Vec::new();
    let mut attachments = Vec::new();
    let narrow = |&operand: &u64| u32::try_from(operand).unwrap_or(u32::MAX);
    let indexer = Indexer {
        module,
        block: MetadataBlock::default(),
        positions: Vec::new(),
        local_values: u32::MAX.into(),
    };
    let block = indexer.run(reader, operands, |code, operands| {
        match (code, operands, named.last_mut()) {
            (metadata::NAME, _, _) => named.push((
                operands.iter().map(|&letter| letter as u8).collect(),
                Vec::new(),
            )),
            (metadata::NAMED, _, Some((_, nodes))) => nodes.extend(operands.iter().map(narrow)),
            (metadata::GLOBAL_ATTACHMENT, [global, pairs @ ..], _) if pairs.len() % 2 == 0 => {
                let attachment = |pair: &[u64]| Attachment {
                    global: narrow(global),
                    kind: narrow(&pair[0]),
                    node: narrow(&pair[1]),
                };
                attachments.extend(pairs.chunks(2).map(attachment));
            }
            _ => return Err(Error::bad_record("metadata", code)),
        }
        Ok(())
    })?;
    if !block.locals.is_empty() {
        return Err(Error::malformed(
            "function-local metadata outside a function",
        ));
    }
    attachments.sort_by_key(|attachment| attachment.global);
    (module.metadata, module.named_metadata, module.attachments) = (block, named, attachments);
    Ok(())
}

pub(super) fn read_function_block(
    module: &Module<'_>,
    reader: Block<'_, '_>,
    operands: &mut Vec<u64>,
) -> Result<MetadataBlock> {
    let block = MetadataBlock {
        first: module.metadata.end(),
        ..MetadataBlock::default()
    };
    let indexer = Indexer {
        module,
        block,
        positions: Vec::with_capacity(16),
        local_values: module.value_count() as u64,
    };
    indexer.run(reader, operands, |code, _| {
        Err(Error::unknown_record("function metadata", code))
    })
}

impl Module<'_> {
    /// The values that a module-level tuple wraps directly, as `!associated` does.
    pub fn values_in_tuple(&self, node: u32) -> Vec<u32> {
        let read = |number: u64| {
            let index = (number as usize).checked_sub(self.metadata.first_node())?;
            self.metadata.nodes.positions.get(index)?;
            let mut operands = Vec::new();
            Some((
                self.metadata
                    .nodes
                    .read(self.bytes, &self.info, index, &mut operands)
                    .ok()?,
                operands,
            ))
        };
        let Some((metadata::TUPLE | metadata::DISTINCT_TUPLE, operands)) = read(node.into()) else {
            return Vec::new();
        };
        let wrapped = |operand: u64| match read(operand.checked_sub(1)?)? {
            (metadata::VALUE, operands) => Some(operands[1] as u32),
            _ => None,
        };
        operands.into_iter().filter_map(wrapped).collect()
    }
}
